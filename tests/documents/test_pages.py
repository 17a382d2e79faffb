"""What is spoken of an HTML page, what is set aside, and what is dropped."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.epubs import xhtml
from vox_tts.documents import parse_document, read_document
from vox_tts.text.segmenting import WholeText

CONTENTS = "a list of contents"
HEADER = "Project Gutenberg's header"
LICENCE = "Project Gutenberg's licence"


def read(body):
    return parse_document(xhtml(body).encode(), "a.html")


def spoken(body):
    return WholeText([section for section in read(body).sections if not section.left_out]).spoken


def kinds(body):
    return [(section.left_out, " ".join(each.text for each in section.paragraphs)) for section in read(body).sections]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("<mfrac><mn>1</mn><mn>2</mn></mfrac>", "1/2"),
        ("<mn>2</mn><mfrac><mn>1</mn><mn>2</mn></mfrac>", "2 1/2"),
        ("<mfrac><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow><mn>2</mn></mfrac>", "(a+b)/2"),
        ("<m:msup><m:mi>x</m:mi><m:mn>2</m:mn></m:msup>", "x²"),
        ("<msup><mn>10</mn><mn>12</mn></msup>", "10^12"),
        ("<msub><mi>x</mi><mn>1</mn></msub>", "x 1"),
        ("<msqrt><mn>2</mn></msqrt>", "√2"),
        ("<mroot><mn>8</mn><mn>3</mn></mroot>", "8^(1/3)"),
        ("<mfenced><mn>1</mn><mn>2</mn></mfenced>", "(1, 2)"),
        ("<mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd></mtr><mtr><mtd>3</mtd></mtr></mtable>", "1, 2; 3"),
        ("<mn>1</mn><mn>7</mn>", "17"),
        ("<mn>1</mn><mo>&#x2062;</mo><mn>7</mn>", "1 7"),
        ("<mi>sin</mi><mo>&#x2061;</mo><mi>x</mi><mphantom><mn>0</mn></mphantom>", "sin x"),
        ("<semantics><mi>y</mi><annotation>why</annotation></semantics>", "y"),
        ("<semantics><mrow/><annotation>\\frac{1}{3}</annotation></semantics>", "1/3"),
        pytest.param("<mrow>" * 900 + "<mn>4</mn>" + "</mrow>" * 900, "4", id="deep"),
    ],
)
def test_a_formula_is_read_in_symbols(formula, expected):
    assert spoken(f"<p>Take <math>{formula}</math> cup</p>") == f"Take {expected} cup"


@pytest.mark.parametrize(
    "mark",
    [
        "<sup>5</sup>",
        "<sup>5,6</sup>",
        "<sup>5–7</sup>",
        "<sup>[4]</sup>",
        "<sup>†</sup>",
        '<span style="vertical-align: super">12</span>',
        '<sup><a href="#a">5</a>,<a href="#b">6</a></sup>',
        '<a href="#fn1">1</a>',
        '<a role="doc-noteref" href="#a">see</a>',
        '<span class="lnum">10</span>',
        '<span class="line-number">10</span>',
    ],
)
def test_a_mark_leaves_the_word_alone(mark):
    assert spoken(f"<p>The tide{mark} turned.</p>") == "The tide turned."


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("x<sup>2</sup> and mc<sup>2</sup>", "x² and mc²"),
        ("5 km<sup>2</sup> or 9 metres<sup>3</sup>", "5 km² or 9 metres³"),
        ("10<sup>-3</sup> and 2<sup><i>n</i></sup>", "10⁻³ and 2^n"),
        ("(a+b)<sup>n+1</sup>", "(a+b)^(n+1)"),
        ("side<sup>2</sup> = area", "side² = area"),
        ("2<sup>1</sup>/<sub>2</sub> cups", "2 1/2 cups"),
        ('<style>.c5 {vertical-align: super}</style>10<span class="c5">6</span>', "10⁶"),
        (r'Take <span class="math inline">\(\frac{1}{2}\)</span> of 2<sup>3</sup>', "Take 1/2 of 2³"),
        ("M<sup>me</sup> Roux", "Mme Roux"),
        ("<sup>14</sup>C decays. <sup>15</sup>Then it is gone.", "¹⁴C decays. Then it is gone."),
        ("It sank in 1912<sup>4</sup>.", "It sank in 1912."),
    ],
)
def test_a_power_stays_a_power(written, expected):
    assert kinds(f"<p>{written}</p>") == [(None, expected)]


def test_numbers_that_count_preformatted_lines_are_dropped():
    lines = [f"Wave{f'     {number}' if number % 5 == 0 else ''}" for number in range(1, 17)]
    document = read("<pre>" + "\n".join(lines) + "</pre>")
    assert document.sections[0].paragraphs[0].text.split() == ["Wave"] * 16
    assert document.left_out == {"page and line numbers": 3}
    assert kinds("<pre>Rope     5\nSalt     10\nTar     15</pre>") == [(None, "Rope 5\nSalt 10\nTar 15")]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<p>See rule <a href="#e">(3)</a> first.</p>', "See rule (3) first."),
        ('<p>As in <a href="#e">[2]</a>, it is.</p>', "As in [2], it is."),
        ('<p><a href="#a">Go north.</a> <a href="#b">Go south.</a> <a href="#c">Wait.</a></p>', None),
        ('<ul><li><a href="#a">Go north.</a><li><a href="#b">Go south.</a><li><a href="#c">Wait.</a></ul>', None),
    ],
)
def test_links_that_are_the_text(body, expected):
    assert kinds(body) == [(None, expected or "Go north. Go south. Wait.")]


@pytest.mark.parametrize(
    "entries",
    [
        "<p>" + '<a href="#a">The Start</a><br/>' * 3 + "</p>",
        "<p>" + '<a href="#a">Scene I.</a> A street.<br/>' * 3 + "</p>",
        "<table>" + '<tr><td>How it began</td><td><a href="#a">7</a></td></tr>' * 3 + "</table>",
        '<div role="doc-toc">The Start</div>',
    ],
)
def test_a_list_of_contents_is_set_aside_with_its_caption(entries):
    (kind, text), book = kinds(f"<h2>Contents</h2>{entries}<h2>One</h2><p>It began.</p>")
    assert (kind, text.split()[0], book) == (CONTENTS, "Contents", (None, "One It began."))


def test_a_book_in_a_table_is_no_list_of_contents():
    row = f'<tr><td>{"It went on. " * 30}<a href="#top">Back</a></td></tr>'
    assert spoken(f"<h2>Contents</h2><table>{row * 3}</table>").count("It went on.") == 90


@pytest.mark.parametrize(
    ("css", "is_hidden"),
    [
        (".h {display: none}", True),
        ("/* a */ P > .h, a:unknown { DISPLAY : None !important } #i {display: inline}", True),
        ("#i {visibility: hidden}", True),
        ('@namespace epub "e"; [epub|type~="x"] {display: none}', True),
        ("@media print, screen {.h {display: none}}", True),
        (".h {display: none} @media amzn-mobi {.h {display: inline}}", True),
        (".h {display: none} #i {display: inline}", False),
        (".h {display: none} .h {display: inline}", False),
        (".h {display: none} @media (min-width: 9em) {.h {display: inline}}", False),
        (".h {visibility: hidden} b {visibility: visible}", False),
        ("@media print {.h {display: none}}", False),
        ("@media screen and (max-width: 9em) {.h {display: none}}", False),
        ("@supports (color: red) {.h {display: none}}", False),
        ("div .h, .h::before, .h:hover, .H, .hh {display: none}", False),
        ("/* .h {display: none} */ body {display: none}", False),
        pytest.param(".h {display: " + "(" * 5000, False, id="deep"),
    ],
)
def test_what_a_stylesheet_hides(css, is_hidden):
    document = read(f'<style>{css}</style><p>Go <span class="h" id="i" epub:type="x"><b>far</b></span> on</p>')
    assert WholeText(document.sections).spoken == ("Go on" if is_hidden else "Go far on")
    assert document.left_out == ({"hidden text": 1} if is_hidden else {})


def test_a_page_that_its_script_reveals_is_read():
    assert spoken("<style>p {display: none}</style><script/>Hi.<p>It began at sea.</p>") == "Hi. It began at sea."


def test_only_a_stylesheet_that_was_saved_with_the_page_is_opened(tmp_path):
    page = tmp_path / "saved" / "a.html"
    page.parent.mkdir()
    (page.parent / "a.css").write_text("b {display: none}")
    (tmp_path / "a.css").write_text("i {display: none}")
    links = [f'<link rel="stylesheet" href="{link}"/>' for link in ("a.css?v=2", "../a.css", tmp_path / "a.css", "b")]
    page.write_text("".join(links) + "<p>Go <b>far</b> <i>on</i></p>")
    assert WholeText(read_document(page).sections).spoken == "Go on"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<ruby><img src="a.png"/><rt>あかり</rt></ruby>が', "あかりが"),
        ('<ruby><img alt="灯"/><rt>あかり</rt></ruby>が', "灯が"),
        ('<ruby><img alt="※(「火＋丁」、第3水準)"/>台<rt>とうだい</rt></ruby>が', "とうだいが"),
        ('I <img alt="love"/> you', "I love you"),
        ('I <img alt="icon"/> do', "I do"),
        ('Take <img alt="$\\frac{1}{2}$"/> cup', "Take 1/2 cup"),
        ('<img alt="T"/><span style="display: none">T</span>he end', "The end"),
        ('<img alt=""/><span style="display: none">T</span>he end', "The end"),
        ("<svg><title>Map</title><desc>Blue</desc><text>North</text><text>South</text></svg>", "North South"),
        ("<svg><switch><foreignObject><p>Once</p></foreignObject><text>Twice</text></switch></svg>", "Once"),
        ("<canvas><p>A chart.</p></canvas>", "A chart."),
    ],
)
def test_text_in_pictures(body, expected):
    assert kinds(f"<div>{body}</div>") == [(None, expected)]


@pytest.mark.parametrize(("namespace", "expected"), [("http://www.w3.org/1998/Math/MathML", "x"), ("urn:a", "ex")])
def test_one_branch_of_a_switch_is_read(namespace, expected):
    case = f'<epub:case required-namespace="{namespace}"><math><mi>x</mi></math></epub:case>'
    assert spoken(f"<epub:switch>{case}<epub:default>ex</epub:default></epub:switch>") == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<p>Rope<br/>Salt<br/>Tar</p>", "Rope. Salt. Tar"),
        ("<style>span {display: block}</style><p><span>Rope</span><br/><span>Salt</span></p>", "Rope. Salt"),
        ('<p style="white-space: pre-line">Rope\nSalt</p>', "Rope. Salt"),
        ('<p><span style="display: block; float: left">R</span>ope</p>', "Rope"),
        ("<table><tr><td>Anna</td><td><i>Sits down.</i> Where is Tom?</td></tr></table>", None),
        ('<p><b class="speaker">Anna</b> <i epub:type="z3998:stage-direction">Sits down.</i> Where is Tom?</p>', None),
        ('<p><b epub:type="z3998:persona">Anna</b> sits down.</p>', "Anna sits down."),
        (
            "<table><tr><td>Anna</td><td>It is out<br/>And so is Tom.</td></tr></table>",
            "Anna. It is out, And so is Tom.",
        ),
    ],
)
def test_lines_end_in_pauses(body, expected):
    assert spoken(body) == (expected or "Anna. Sits down. Where is Tom?")


@pytest.mark.parametrize(
    ("label", "kind"),
    [
        ('epub:type="frontmatter imprint"', "an imprint"),
        ('epub:type="copyright-page"', "a copyright page"),
        ('role="doc-colophon"', "a colophon"),
        ('role="doc-endnotes"', "notes"),
        ('role="doc-footnote" hidden=""', "notes"),
        ('role="doc-index"', "an index"),
        ('role="doc-pagelist"', "navigation"),
        ('class="pg-boilerplate" id="pg-footer"', LICENCE),
    ],
)
def test_what_is_set_aside_splits_no_chapter(label, kind):
    assert kinds(f"<p>One.</p><section {label}><p>Aside.</p></section><p>Two.</p>") == [
        (None, "One. Two."),
        (kind, "Aside."),
    ]


@pytest.mark.parametrize(
    "header",
    [
        "<pre>Free to all.\n\nTitle: The Tide\n\nAuthor: Ann Lee\n*** START OF THE PROJECT GUTENBERG EBOOK 1 ***</pre>",
        '<div class="pg-boilerplate"><p><b>Title</b>: The Tide</p><p><b>Author</b>: Ann Lee</p></div>',
        "<pre>Title: The Tide\n\nAuthor: Ann Lee\n*** START OF THE PROJECT GUTENBERG EBOOK 1 ***</pre>"
        "<p>An Anonymous Volunteer, and Tom Day</p>",
    ],
)
def test_project_gutenberg_names_the_book_and_is_set_aside(header):
    document = read(f"{header}<p>It began.</p><p>*** END OF THE PROJECT GUTENBERG EBOOK 1 ***</p><h2>Terms</h2>")
    assert (document.title, document.author) == ("The Tide", "Ann Lee")
    assert [section.left_out for section in document.sections] == [HEADER, None, LICENCE]
    assert WholeText(document.sections[1:2]).spoken == "It began."


_TAGS = ["p", "div", "h2", "pre", "td", "li", "sup", "nav", "ruby", "rt", "b hidden", 'a href="#a"', "button"]
_TAGS += ['i class="speaker"', 'aside role="doc-footnote"', 'b style="display: block"', 'div role="doc-toc"']
_MARKUP = st.recursive(
    st.sampled_from([" word ", "<br/>", "<hr/>"]),
    lambda inner: st.builds(
        lambda tag, parts: f"<{tag}>{''.join(parts)}</{tag.split()[0]}>", st.sampled_from(_TAGS), st.lists(inner)
    ),
    max_leaves=12,
)


@settings(max_examples=300)
@given(st.lists(_MARKUP, max_size=4).map("".join))
def test_every_word_is_in_a_section_or_is_counted(body):
    document = read(body)
    kept = sum(paragraph.text.count("word") for section in document.sections for paragraph in section.paragraphs)
    assert kept + sum(document.left_out.values()) == body.count("word")


@pytest.mark.parametrize(
    "place",
    [
        '<h2 id="{}">{}</h2>',
        '<h2><a name="{}"></a>{}</h2>',
        '<p>Before. <span class="pagenum" id="{}">[3]</span></p><hr/><h2>{}</h2>',
    ],
)
def test_a_page_has_the_chapters_that_its_contents_imply(place):
    title_page = "<h1>Tides</h1><h2>by</h2><h2>Anna Berg</h2>"
    contents = "".join(f'<li><a href="#{name}">{name}</a></li>' for name in ("Ebb", "Slack", "Flood"))
    chapters = [place.format(name, name) + "<h3>Dawn</h3><p>Text.</p>" for name in ("Ebb", "Slack", "Neap", "Flood")]
    sections = read(f"{title_page}<ul>{contents}</ul>{''.join(chapters)}").sections
    text = WholeText([section for section in sections if not section.left_out])
    assert [segment.chapter for segment in text.all if segment.chapter] == ["Ebb", "Slack", "Neap", "Flood"]
    assert text.spoken.startswith("Tides")


def test_links_into_paragraphs_choose_no_chapters():
    contents = "".join(f'<li><a href="#{name}">{name}</a></li>' for name in "abc")
    chapters = "".join(f'<h2>{name}</h2><p>The <a id="{name}"></a>tide.</p><h3>Dawn</h3><p>Text.</p>' for name in "abc")
    text = WholeText([section for section in read(f"<ul>{contents}</ul>{chapters}").sections if not section.left_out])
    assert [segment.chapter for segment in text.all if segment.chapter] == ["a", "Dawn", "b", "Dawn", "c", "Dawn"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Pi times radius<sup>2</sup> is it.", "Pi times radius² is it."),
        ("The tide<sup>1</sup> and the moon<sup>2</sup> rose.", "The tide and the moon rose."),
        ("Pay $19.<sup>99</sup> now.", "Pay $19.99 now."),
        ("Take 10<sup><span>-</span><span><i>3</i></span></sup> of it.", "Take 10⁻³ of it."),
        ('See Eq. <a href="#e">(3)</a> first.', "See Eq. (3) first."),
        ("See <math><mtext>R&amp;D</mtext></math> first.", "See R&D first."),
        ('<p class="page-break">1984</p>', "1984"),
    ],
)
def test_what_only_looks_like_apparatus_is_read(body, expected):
    assert spoken(body) == expected


def test_a_list_of_links_to_a_site_is_no_list_of_contents():
    items = "".join(f'<li>2 <a href="/{name}">{name}</a></li>' for name in ("eggs", "pears", "figs"))
    assert kinds(f"<ul>{items}</ul>") == [(None, "2 eggs 2 pears 2 figs")]
