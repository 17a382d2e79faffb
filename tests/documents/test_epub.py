"""Which of an EPUB's pages are read, and what its chapters are called."""

import pytest

from helpers.epubs import make_epub, make_zip, unzip, xhtml
from vox_tts.documents import parse_document

OPF = "OPS/book.opf"
NAV = "OPS/nav.xhtml"
PAGE = "OPS/text/0.xhtml"
TWO = ("Two", None, "Second.")
NONLINEAR = (OPF, 'idref="p0"', 'idref="p0" linear="no"')


def sections(title, body, *edits, files=None):
    """The title, kind and text of each section after the contents, in a book whose first page is given."""
    book = unzip(make_epub([(title, body), ("Two", "<p>Second.</p>")])) | (files or {})
    for path, old, new in edits:
        assert old.encode() in book[path]
        book[path] = book[path].replace(old.encode(), new.encode())
    _, *others = parse_document(make_zip(book), "a.epub").sections
    return [(each.title, each.left_out, " ".join(part.text for part in each.paragraphs)) for each in others]


def test_a_page_outside_the_reading_order_is_read_if_the_contents_list_it():
    assert sections("One", "First.", NONLINEAR) == [("One", None, "First."), TWO]
    assert sections(None, "First.", NONLINEAR) == [(None, "a page outside the reading order", "First."), TWO]


def test_a_book_is_whole_without_a_damaged_page_outside_the_reading_order():
    assert sections(None, "<b>" * 2_000, NONLINEAR) == [TWO]


@pytest.mark.parametrize(
    "attributes",
    [
        'media-type="image/png"',
        'media-type="application/json"',
        'media-type="application/xhtml+xml" properties="scripted"',
    ],
)
def test_a_fallback_stands_in_for_its_item(attributes):
    items = (
        f'href="text/0.xhtml" {attributes} fallback="a"/>'
        '<item id="a" href="a.psd" media-type="image/psd" fallback="b"/>'
        '<item id="b" href="b.xhtml" media-type="application/xhtml+xml"'
    )
    edit = (OPF, 'href="text/0.xhtml" media-type="application/xhtml+xml"', items)
    assert sections("One", "No.", edit, files={"OPS/b.xhtml": xhtml("Yes.")}) == [("One", None, "Yes."), TWO]


def test_a_picture_whose_fallbacks_run_in_a_circle_is_no_page():
    edit = (OPF, '0.xhtml" media-type="application/xhtml+xml"', '0.xhtml" media-type="image/png" fallback="p0"')
    assert sections("One", "No.", edit) == [TWO]


def test_a_page_may_be_svg():
    edit = (OPF, '0.xhtml" media-type="application/xhtml+xml"', '0.xhtml" media-type="image/svg+xml"')
    page = '<svg><title>Page 1</title><text><tspan y="1">It was</tspan><tspan y="2">late.</tspan></text></svg>'
    assert sections("One", "", edit, files={PAGE: page}) == [("One", None, "It was late."), TWO]


@pytest.mark.parametrize(
    ("label", "title"),
    [
        (">One<br/>The Tide<", "One The Tide"),
        ("><ruby>灯<rp>(</rp><rt>あかり</rt><rp>)</rp></ruby>台<", "灯台"),
        ('><img alt="The Tide"/><', "The Tide"),
        (' title="The Tide"><img/><', "The Tide"),
    ],
)
def test_a_label_in_the_contents(label, title):
    assert sections("One", "First.", (NAV, ">One<", label))[0] == (title, None, "First.")


def test_the_contents_may_have_an_aria_role():
    assert sections("One", "First.", (NAV, 'epub:type="toc"', 'role="doc-toc"'))[0] == ("One", None, "First.")


def test_a_linked_stylesheet_and_its_imports_hide_text():
    files = {
        "OPS/css/a.css": '@import url("b.css"); @import "lost.css";',
        "OPS/css/b.css": "@import 'a.css'; b {display:none}",
    }
    body = '<link rel="stylesheet" href="../css/a.css"/>First<b> draft</b>.'
    assert sections("One", body, files=files)[0] == ("One", None, "First.")


@pytest.mark.parametrize(
    ("title", "body", "kind"),
    [
        ("Copyright", "<p>© 1920 Ann Lee</p>", "a copyright page"),
        (None, "<p>Copyright 1920 Ann Lee</p><p>All rights reserved.</p>", "a copyright page"),
        ("Impressum", "<p>Ein Verlag, Kiel</p>", "an imprint"),
        ("Notes", "<p>1. See the chart.</p><p>2. It is lost.</p>" * 5, "notes"),
        ("Index", "<p>Rope, 4</p><p>Salt, 7</p>", "an index"),
        ("Notes", "<p>She left him notes in the boat.</p>", None),
        ("Imprint", "<p>His boot had left it in the sand.</p>", None),
        ("Copyright", f"<p>{'They would publish it anyway. ' * 100}</p>", None),
        ("One", "<p>Copyright 1920, it said. All rights reserved.</p>", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_page_is_boilerplate_by_its_name_and_its_words(title, body, kind):
    first, second = sections(title, body)
    assert (first[:2], second) == ((title, kind), TWO)


@pytest.mark.parametrize(("body", "is_read"), [("The Tide", False), ("A preface. " * 30, True)], ids=["short", "long"])
def test_the_guides_page_of_contents_is_set_aside_unless_it_holds_more(body, is_read):
    edit = (OPF, "</spine>", '</spine><guide><reference type="toc" href="text/0.xhtml"/></guide>')
    assert sections("One", body, edit)[0][1] == (None if is_read else "a list of contents")


def test_project_gutenbergs_licence_runs_over_pages():
    pages = ["*** START OF THE PROJECT GUTENBERG EBOOK 1 ***", "Tide.", "*** END OF THE PROJECT GUTENBERG EBOOK 1 ***"]
    book = make_epub([(None, "Free."), *[(None, page) for page in pages], ("Terms", "Many.")], version=2)
    read = [section.paragraphs for section in parse_document(book, "a.epub").sections if not section.left_out]
    assert [paragraph.text for paragraphs in read for paragraph in paragraphs] == ["Tide."]


@pytest.mark.parametrize(
    ("title", "body"),
    [
        (None, "<p>Copyright 2020 Ann Lee. All rights reserved.</p><h1>Prologue</h1><p>It began.</p>"),
        ("Notes", "<ol><li>Use cold butter.</li><li>Never overmix.</li></ol>"),
        ("Imprint", "<p>Her footprint was still in the sand.</p>"),
    ],
)
def test_a_page_that_only_resembles_boilerplate_is_read(title, body):
    assert [kind for _, kind, _ in sections(title, body)] == [None, None]
