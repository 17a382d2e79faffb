"""From a document's structure to segments. Kept speech is found by its text, so none of this may change by accident."""

import html
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.epubs import make_epub, xhtml
from vox_tts.documents import Document, parse_document
from vox_tts.text.segmenting import WholeText
from vox_tts.text.structure import Prose, Row, Section


def read(body, **options):
    return WholeText(parse_document(xhtml(body).encode(), "a.html").sections, **options)


def read_book(book):
    return WholeText([section for section in parse_document(book, "a.epub").sections if not section.left_out])


def outline(text):
    return [(segment.text, segment.chapter, segment.opens_scene) for segment in text.all]


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*"*_`#>|[]()<&$\\~- ", "<b>", "&amp;", "<think>", "```", "word"]), max_size=12))
def test_text_stays_text(pieces):
    text = " ".join(f"Go {''.join(pieces)} on.".split())
    assert read(f"<p>{html.escape(text)}</p>").spoken == text


@pytest.mark.parametrize("line", ["# one", "- one", "> one", "```one", "| one", "[one]: ./a"])
def test_a_line_starts_no_markup(line):
    assert read(f"<p>Go:<br/>{html.escape(line)}</p>").spoken == f"Go: {line}"


@pytest.mark.parametrize("layout", ["sections", "paragraphs"])
@pytest.mark.parametrize(
    ("body", "markdown"),
    [
        ("<h2>One #</h2><p>a</p><p>b</p><hr/><p>c</p>", "## One\n\na\n\nb\n\n* * *\n\nc"),
        ("<table><tr><td>a</td><td>b</td></tr><tr><td>c.</td><td>d</td></tr></table>", "| a | b |\n| c. | d |"),
        ("<ol><li>a</li><li>b</li></ol>", "1. a\n2. b"),
    ],
)
def test_tags_are_spoken_as_their_markdown_is(body, markdown, layout):
    assert read(body, layout=layout).all == WholeText(markdown, layout=layout).all


@pytest.mark.parametrize(
    "text",
    [
        "Chapter 1\nIt began.\n第二章 开始\nIt went on.",
        "The tale of the rope, the salt and the tar that\nthe keeper of the light tells at such length in\nChapter 2",
        "Take\n1. salt\n2. tar\n😀 and smile",
        "His age:\nhe was, I think,\n45. Then he left. Take:\n7) rope",
        "Title\n=====\nOne\n◆ ◆ ◆\nTwo\n==\nThree.\n===\nFour",
        "See https://www.example.com:8080/a(b), or http://example.org/a_b.",
        "[voice:Dr. Who]Wait [pause:2s] now. [pause:soon]",
        "等一下[pause：1s]好了。",
    ],
)
def test_lines_marks_and_addresses_are_read_as_in_a_text_file(text):
    assert read(f"<pre>{text}</pre>", layout="paragraphs").all == WholeText(text, layout="paragraphs").all


@pytest.mark.parametrize(
    ("paragraph", "spoken"),
    [
        (Prose("Rope\nSalt\nTar"), "Rope. Salt. Tar"),
        (Prose("Rope\nsalt\n2 tins of tar"), "Rope, salt, 2 tins of tar"),
        (
            Prose("The tide is out\nAnd gulls are in,\n“Come home!”\nThey cry—\nNo"),
            "The tide is out, And gulls are in, “Come home!” They cry— No",
        ),
        (Prose("OLD ANNA\nSits down.\nWhere is Tom?"), "OLD ANNA. Sits down. Where is Tom?"),
        (Prose("It is in\nChapter 2"), "It is in, Chapter 2"),
        (Prose("It was abso-\nlutely dark"), "It was absolutely dark"),
        (Prose("See http://example.org/a\nor ask 😀\nme"), "See example.org, or ask, me"),
        (Prose("[voice:anna]\nCome in[pause:1s]\nand sit"), "Come in and sit"),
        (Prose("潮水退去了\n海鸥飞回来。\n灯还亮着"), "潮水退去了，海鸥飞回来。灯还亮着"),
        (Prose("安娜\n「トムはどこ？」\nと言った"), "安娜。「トムはどこ？」と言った"),
        (Row(("Anna", "Sits down.", "Where is Tom?")), "Anna. Sits down. Where is Tom?"),
        (Row(("Anna", "The tide is out\nAnd so is Tom.")), "Anna. The tide is out, And so is Tom."),
        (Row(("安娜", "坐下。", "汤姆呢？")), "安娜。坐下。汤姆呢？"),
        (Row(("Anna", "Lisbon", "34")), "Anna, Lisbon, 34"),
    ],
)
def test_a_line_ends_in_a_pause(paragraph, spoken):
    assert WholeText([Section(None, (paragraph,))]).spoken == spoken


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("The keeper told Anna that I had gone to see Tom in Lisbon, and so she sat down. " * 9, 70),
        ("守塔的人说他已经走了。" * 9, 30),
    ],
    ids=["English", "Chinese"],
)
def test_wrapped_prose_gets_no_pauses(text, width):
    assert read(f"<p>{'<br/>'.join(textwrap.wrap(text, width))}</p>").all == read(f"<p>{text}</p>").all


def test_the_contents_give_the_chapters_and_a_voice_goes_on():
    book = make_epub([(None, "<p>Motto</p>"), ("One", "<h1>I</h1><p>[voice:anna]Hi.</p>"), ("Two", "<p>Bye.</p>")])
    text = read_book(book)
    assert outline(text) == [("Motto", None, True), ("1", "One", True), ("Hi.", None, False), ("Bye.", "Two", True)]
    assert [segment.voice for segment in text.all] == [None, None, "anna", "anna"]


def test_without_contents_the_headings_give_the_chapters():
    book = make_epub([(None, "<h1>One</h1><p>Hi.</p>")])
    assert outline(read_book(book)) == [("One", "One", True), ("Hi.", None, False)]


@pytest.mark.parametrize(
    ("body", "style", "spoken"),
    [
        ("<p>(calm voice)</p><p>Hi.</p>", "(calm voice)", "Hi."),
        ("<p>(calm voice)</p>", "", "calm voice"),
        ("<h1>(calm voice)</h1><p>Hi.</p>", "", "calm voice Hi."),
        ("", "", ""),
    ],
)
def test_a_leading_style(body, style, spoken):
    text = read(body)
    assert (text.style, text.spoken) == (style, spoken)


def test_a_text_file_is_read_as_a_request_is():
    source = "(calm voice) *Hi*.\n\n# Two\n```py\ncode\n```\n[pause:1s]"
    document, request = WholeText(Document.from_text(source).sections), WholeText(source)
    assert (document.all, document.style, document.skipped_lines) == (request.all, "(calm voice)", 1)
