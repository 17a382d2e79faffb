"""From a document's structure to segments. Kept speech is found by its text, so none of this may change by accident."""

import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.epubs import make_epub, xhtml
from vox_tts.documents import Document, parse_document
from vox_tts.text.segmenting import WholeText


def read(body, **options):
    return WholeText(parse_document(xhtml(body).encode(), "a.html").sections, **options)


def outline(text):
    return [(segment.text, segment.chapter, segment.opens_scene) for segment in text.all]


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*"*_`#>|[]()<&$\\~- ", "<b>", "&amp;", "<think>", "```", "word"]), max_size=12))
def test_text_stays_text(pieces):
    text = " ".join(f"Go {''.join(pieces)} on.".split())
    assert read(f"<p>{html.escape(text)}</p>").spoken == text


@pytest.mark.parametrize("line", ["# one", "- one", "> one", "```one", "| one", "[one]: ./a"])
def test_a_line_starts_no_markup(line):
    assert read(f"<p>Go<br/>{html.escape(line)}</p>").spoken == f"Go {line}"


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
        "It is in\nChapter 2\nof the book",
        "Take\n1. salt\n2. tar\n😀 and smile",
        "He was\n45. Then he left. Take:\n7) rope",
        "Title\n=====\nOne\n◆ ◆ ◆\nTwo\n==\nThree.\n===\nFour",
        "See https://www.example.com:8080/a(b), or http://example.org/a_b.",
        "[voice:Dr. Who]Wait [pause:2s] now. [pause:soon]",
        "等一下[pause：1s]好了。",
    ],
)
def test_lines_marks_and_addresses_are_read_as_in_a_text_file(text):
    assert read(f"<pre>{text}</pre>", layout="paragraphs").all == WholeText(text, layout="paragraphs").all


def test_the_contents_give_the_chapters_and_a_voice_goes_on():
    book = make_epub([(None, "<p>Motto</p>"), ("One", "<h1>I</h1><p>[voice:anna]Hi.</p>"), ("Two", "<p>Bye.</p>")])
    text = WholeText(parse_document(book, "a.epub").sections)
    assert outline(text) == [("Motto", None, True), ("I", "One", True), ("Hi.", None, False), ("Bye.", "Two", True)]
    assert [segment.voice for segment in text.all] == [None, None, "anna", "anna"]


def test_without_contents_the_headings_give_the_chapters():
    book = make_epub([(None, "<h1>One</h1><p>Hi.</p>")])
    assert outline(WholeText(parse_document(book, "a.epub").sections)) == [("One", "One", True), ("Hi.", None, False)]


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
