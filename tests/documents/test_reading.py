"""What is read in a file, and which files are refused."""

import gzip
import struct
import tracemalloc
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.epubs import make_epub, make_zip, unzip, xhtml
from vox_tts import InvalidRequestError
from vox_tts.documents import Document, archive, parse_document, read_document, tree
from vox_tts.text.structure import Heading, Markdown, Prose, Row, SceneBreak, Section

TWO = [("One", "<p>First.</p>"), ("Two", "<p>Second.</p>")]
OPF = "OPS/book.opf"
PAGE = "OPS/text/0.xhtml"
BREAK = SceneBreak()


def chapters(data):
    sections = parse_document(data, "a.epub").sections
    return [(section.title, *simplified(section)) for section in sections if not section.left_out]


def paragraphs(body):
    sections = parse_document(xhtml(body).encode(), "a.html").sections
    return [each for section in sections if not section.left_out for each in simplified(section)]


def simplified(section):
    """Its paragraphs, with plain strings for prose."""
    return [each.text if isinstance(each, Prose) else each for each in section.paragraphs]


def edited(path, old, new):
    files = unzip(make_epub(TWO))
    assert old.encode() in files[path]
    return files | {path: files[path].replace(old.encode(), new.encode())}


def refusal(data, name="a.epub"):
    with pytest.raises(InvalidRequestError) as error:
        parse_document(data, name)
    assert name in str(error.value)
    return str(error.value)


def with_encrypted(path):
    listed = f'<encryption><enc:EncryptedData><enc:CipherReference URI="{path}"/></enc:EncryptedData></encryption>'
    return make_zip(unzip(make_epub(TWO, cover=b"picture")) | {"META-INF/encryption.xml": listed})


@pytest.mark.parametrize("text", ["# One\r\n\r\n*Hi* <b>you</b>\n", "", "1\n2\n", "<p>Hi</p>", "PK is a name."])
def test_text_is_unchanged(text):
    assert parse_document(text.encode(), "a.md") == Document((Section(None, (Markdown(text),)),))


@pytest.mark.parametrize(
    ("fields", "title", "author"),
    [
        ('title: "It: a tale"\nauthor: Ann O\'Hara # me', "It: a tale", "Ann O'Hara"),
        ("title: 'C#'\r\nauthor: Ann\r", "C#", "Ann"),
        ("title: >\n  Long\nauthor: [A, B]", "Long", "A, B"),
        ("title: Dune: Messiah # the second\nauthor:\n  name: Ann", "Dune: Messiah", None),
        ("title: 007\nauthor: No\ndate: 2020-13-45\n...\nText", "007", "No"),
        ("A scene between two rules.", None, None),
    ],
)
def test_front_matter_names_the_book(fields, title, author):
    text = f"---\n{fields}\n---\ntitle: No\n"
    assert parse_document(text.encode(), "a.md") == Document.from_text(text, title, author)


def test_front_matter_may_have_any_line_ends():
    assert parse_document(b"---\rtitle: It\r---\rHi.", "a.md").title == "It"


@pytest.mark.parametrize(
    "title", ["Dune: Messiah", "[Draft] Dune", '"Dune" again', "*Dune*", "@dune", pytest.param("[" * 3000, id="deep")]
)
def test_a_title_that_is_no_yaml_is_taken_as_typed_and_spoils_no_other_field(title):
    text = f"---\ntitle: {title}\ntags: [a\nauthor:\n- 'A'\n\n- B\nsee-also: a: b\n---\nHi."
    assert parse_document(text.encode(), "a.md") == Document.from_text(text, title, "A, B")


def test_a_path_is_read_or_refused_by_name(tmp_path):
    path = tmp_path / "a.txt"
    with pytest.raises(InvalidRequestError, match=r"a\.txt can't be read: No such file"):
        read_document(path)
    with pytest.raises(InvalidRequestError, match="is a folder"):
        read_document(tmp_path)
    path.write_bytes("Привет".encode("cp1251"))
    assert read_document(path, "cp1251") == Document.from_text("Привет")


@pytest.mark.parametrize(("start", "name"), [("", "A.HTM"), ("<!-- saved -->\n<!DOCTYPE html>", "Standard input")])
def test_html_is_known_by_its_name_or_its_start(start, name):
    page = f'{start}<title>A &amp; B</title><meta name=Author content="Ann"><h1>One</h1><p>Hi<p>you</html>too'
    section = Section(None, (Heading("One"), Prose("Hi"), Prose("you"), Prose("too")))
    assert parse_document(page.encode(), name) == Document((section,), "A & B", "Ann")


@pytest.mark.parametrize(
    ("declared", "actual", "text"),
    [
        ("ISO-8859-1", "cp1252", "“café”"),
        ("latin1", "cp1252", "It’s"),
        ("gb2312", "gbk", "朱镕基"),
        ("x-gbk", "gb18030", "𠮷"),
        ("windows-874", "cp874", "ไทย"),
        ("Windows-31J", "cp932", "①"),
        ("x-sjis", "cp932", "日本"),
        ("iso-2022-kr", "iso-2022-kr", "한국"),
        ("cp437", "cp437", "café"),
        ("iso-2022-jp", "iso-2022-jp", "日本"),
        ("windows-1252", "utf-8", "café"),
        ("utf-8", "utf-16", "café"),
    ],
)
def test_html_encodings(declared, actual, text):
    page = f'<html><meta http-equiv="Content-Type" content="text/html; charset={declared}"><p>{text}'
    assert simplified(parse_document(page.encode(actual), "a").sections[0]) == [text]


@pytest.mark.parametrize(("named", "actual"), [("latin1", "cp1252"), ("utf-16", "utf-16-be"), ("utf-32", "utf-32-le")])
def test_a_named_encoding(named, actual):
    bom = "\ufeff" if actual.startswith("utf") else ""
    assert parse_document(f"{bom}It’s".encode(actual), "a.txt", named) == Document.from_text("It’s")


def test_a_zero_byte_is_refused_with_its_line():
    assert "a zero byte on line 2" in refusal(b"The boat came in.\nIt was\0late.", "a.txt")


def test_an_encoding_is_not_guessed():
    page = "<p>Привет".encode("cp1251")
    assert "--encoding" in refusal(page, "a.html")
    assert simplified(parse_document(page, "a.html", "cp1251").sections[0]) == ["Привет"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<h2>Chapter 1<br/>The <i>End</i></h2>Go\n on", [Heading("Chapter 1 The End", level=2), "Go on"]),
        (
            '<h1><img alt="One"/></h1><h1><img alt="leaf"/>Two</h1><img alt="fig.png"/>',
            [Heading("One"), Heading("Two")],
        ),
        ('<p><span class="drop">T</span>he</p><p><img alt="O"/>nce</p>', ["The", "Once"]),
        ("a<hr/>b<p>* * *</p>c<p>⁂</p>d<p>…</p>", ["a", BREAK, "b", BREAK, "c", BREAK, "d", "…"]),
        ("<p>A rose<br/>\n is red<br/> <br/>Next</p>", ["A rose\nis red", "Next"]),
        ("<p>你\n好。<br/>\u3000\u3000再见。</p>", ["你好。", "再见。"]),
        ("<pre># one\n  two\n\nthree</pre>", ["# one\ntwo", "three"]),
        ('<ol start="3"><li><p>a</p><ul><li>b</li></ul></li><li>c</li></ol>', ["3. a", "b", "4. c"]),
        ("<table><tr><th>a|b</th><td/><td>c</td></tr><tr><td>d</td></tr></table>", [Row(("a|b", "c")), "d"]),
        ("<p><ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp></ruby>字</p>", ["漢字"]),
        ("<p>10<sup>6</sup> on the 1<sup>st</sup>.<sup>2</sup></p>", ["10⁶ on the 1st."]),
        ("<p>hy&shy;phen&nbsp;<![CDATA[a > b]]></p>", ["hyphen a > b"]),
        ("<p>[voice:old_man]Hi [pause:2s] [x]</p>", ["[voice:old_man]Hi [pause:2s] [x]"]),
        ('<p class="pagebreak">Yes.</p><h1 class="pagebreak">II</h1>', ["Yes.", Heading("II")]),
        ('<p>See <a href="b.xhtml#c">2</a>, <a href="#d">this</a></p>', ["See 2, this"]),
    ],
)
def test_html_becomes_paragraphs(body, expected):
    assert paragraphs(body) == expected


@pytest.mark.parametrize(
    "part",
    [
        '<span epub:type="pagebreak" title="7"/>',
        '<span role="doc-pagebreak">7</span>',
        '<span class="pagenum"><a id="p7"/>[Pg 7]</span>',
        '<a epub:type="noteref" href="#n">note</a>',
        '<sup><a href="notes.xhtml#n">12</a></sup>',
        '<a href="#n"><sup>a</sup></a>',
        '<a href="#n">[3]</a>',
        '<a href="#n">*</a>',
        '<aside epub:type="footnote"><p>A note.</p></aside>',
        '<script src="a.js"/><style>p {}</style><!-- note -->',
        '<b hidden="">x</b><b style="display: none">x</b>',
        "<nav>Home</nav>",
        "<ul>" + '<li>1. <a href="#a">Part</a></li>' * 3 + "</ul>",
    ],
)
def test_what_a_narrator_leaves_out(part):
    assert paragraphs(f"<div>Before{part} after.</div>") == ["Before after."]


@pytest.mark.parametrize(
    ("part", "left_out"),
    [
        ('<a href="#n">[3]</a><p class="footnote">A <b hidden="">b c</b>.</p>', {"note marks": 1, "hidden text": 2}),
        ('<p hidden="">他来了。</p><span class="pagenum">7</span>', {"hidden text": 3, "page and line numbers": 1}),
        ("<ruby>灯<rt>あか</rt></ruby><button>Buy</button>", {"ruby": 2, "controls and embedded media": 1}),
        ('<img alt="A boat"/><h1><img alt="A bird"/>One</h1>', {"descriptions of pictures": 4}),
        ('<h1><img alt="The Start"/></h1><img alt="O"/>nce<script>let a</script><nav/>', {}),
    ],
)
def test_what_is_left_out_is_counted_in_words(part, left_out):
    assert parse_document(xhtml(f"<p>Text.</p>{part}").encode(), "a.html").left_out == left_out


@pytest.mark.parametrize("version", [2, 3])
def test_an_epub(version):
    data = make_epub(TWO, title="Tom & Jerry", cover=b"picture", version=version)
    sections = (Section("One", (Prose("First."),)), Section("Two", (Prose("Second."),)))
    if version == 3:
        links = (Heading("Contents"), Prose("1. One"), Prose("2. Two"))
        sections = (Section("Contents", links, "a list of contents"), *sections)
    expected = Document(sections, "Tom & Jerry", "Ann Author", b"picture")
    assert parse_document(data, "Standard input") == expected


@pytest.mark.parametrize("version", [2, 3])
def test_the_contents_cut_the_spine_into_chapters(version):
    pages = [
        'Motto<h1>A<a id="é"/></h1>a<hr/><hr/><span epub:type="pagebreak" id="b"/>b',
        "more",
        '<img src="c.png"/>',
        "<hr/>c<hr/>",
        '<img src="map.png"/>',
        "d",
    ]
    links = {"D": "5.xhtml#lost", "A": "0.xhtml#%C3%A9", "B": "0.xhtml#b", "C": "../text/2.xhtml", "Map": "4.xhtml"}
    contents = [(title, f"text/{link}") for title, link in links.items()]
    data = make_epub([(None, page) for page in pages], contents=contents, version=version)
    assert chapters(data) == [(None, "Motto"), ("A", Heading("A"), "a"), ("B", "b", "more"), ("C", "c"), ("D", "d")]


def test_a_book_without_contents_has_no_titles():
    assert chapters(make_epub(TWO, contents=[])) == [(None, "First.", "Second.")]


def test_a_page_is_found_however_its_name_is_spelled():
    files = edited(OPF, "text/0.xhtml", "caf%C3%A9%20a.xhtml")
    files["OPS/cafe\u0301 a.xhtml"] = files.pop(PAGE)
    assert chapters(make_zip(files))[0] == (None, "First.")


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"%PDF-1.7\n", "a PDF"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a Word file (.doc)"),
        (make_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "a Word file (.docx)"),
        (make_zip({"META-INF/manifest.xml": ""}), "an OpenDocument file"),
        (rb"{\rtf1\ansi Hi}", "an RTF document"),
        (bytes(60) + b"BOOKMOBI", "a Kindle book"),
        (b"[Script Info]\n", "a subtitle file (ASS or SSA)"),
        (b'<?xml version="1.0"?>\n<FictionBook>', "a FictionBook"),
        (gzip.compress(b"Hi", mtime=0), "a compressed archive"),
        (make_zip({"a.txt": "Hi"}), "a zip archive, but no EPUB"),
        (make_epub([("One", '<img src="scan.png"/>')]), "an EPUB without text"),
        (with_encrypted(PAGE), "locked with DRM"),
        (make_epub(TWO)[:-100], "damaged"),
        (make_zip(edited(OPF, "text/0.xhtml", "lost.xhtml")), "'OPS/lost.xhtml' is missing"),
        (make_zip(edited(OPF, 'idref="p0"', 'idref="lost"')), "damaged"),
        (make_zip(unzip(make_epub(TWO)), zipfile.ZIP_STORED).replace(b"First", b"Worst"), "can't be unpacked"),
        (make_zip(unzip(make_epub(TWO)), zipfile.ZIP_BZIP2), "compressed in a way"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_what_the_file_is(data, kind):
    assert kind in refusal(data, "a.txt")


def test_a_failed_download_is_no_book():
    assert "damaged" in refusal(b"<html>Not found</html>")


def test_a_password_is_a_lock():
    data = bytearray(make_epub(TWO))
    data[data.rindex(OPF.encode()) - 38] |= 1  # the flags, in the zip's directory
    assert "password" in refusal(bytes(data))


@pytest.mark.parametrize("path", ["OPS/font.otf", "OPS/cover"])
def test_an_obfuscated_font_or_picture_is_no_lock(path):
    assert len(chapters(with_encrypted(path))) == 2


def test_nothing_outside_the_book_is_read(tmp_path):
    secret = tmp_path / "secret.xhtml"
    secret.write_text("Secret")
    for link in (secret, f"../../../../..{secret}", secret.as_uri()):
        assert "is missing" in refusal(make_zip(edited(OPF, "text/0.xhtml", str(link))))
    page = f'<!DOCTYPE html [<!ENTITY a SYSTEM "{secret.as_uri()}"><!ENTITY b "Grown">]><html><p>&a; &b;</p></html>'
    assert chapters(make_zip(unzip(make_epub(TWO)) | {PAGE: page}))[0] == ("One", "&a; &b;")


def test_the_unpacked_size_is_bounded_in_sum(monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED", 10_000)
    page = ("One", "word " * 1200)
    assert chapters(make_epub([page], cover=bytes(20_000)))
    assert "unpacks to more than" in refusal(make_epub([page, page]))


def test_a_size_that_lies_unpacks_no_more():
    data = bytearray(make_epub([("One", " " * 20_000_000)]))
    struct.pack_into("<I", data, data.rindex(PAGE.encode()) - 22, 100)  # the size, in the zip's directory
    tracemalloc.start()
    try:
        assert "damaged" in refusal(bytes(data))
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_elements_are_bounded_in_depth_and_number(monkeypatch):
    assert paragraphs("<div>" * 990 + "Deep") == ["Deep"]
    assert "deep" in refusal(b"<div>" * 100_000, "a.html")
    monkeypatch.setattr(tree, "MAX_ELEMENTS", 100)
    assert "more than 100 elements" in refusal(b"<br>" * 101, "a.html")


@settings(max_examples=200)
@given(st.data())
def test_damage_ends_in_a_book_or_a_refusal(data):
    def damage(content):
        start = data.draw(st.integers(0, len(content)))
        new = data.draw(st.binary(max_size=4) | st.sampled_from([b"<", b'"', b"</a>", b"\xff\xff\xff\xff"]))
        return content[:start] + new + content[start + data.draw(st.sampled_from([len(new), 40])) :]

    whole = make_epub(TWO, cover=b"picture", version=data.draw(st.sampled_from([2, 3])))
    files = unzip(whole)
    path = data.draw(st.sampled_from(sorted(files)))
    for book in (damage(whole), make_zip(files | {path: damage(files[path])})):
        with suppress(InvalidRequestError):
            assert parse_document(book, "a.epub").sections
