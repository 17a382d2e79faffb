"""Books in plain text: their chapters, contents, boilerplate, notes and verse."""

import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vox_tts.documents import Document, parse_document
from vox_tts.documents.gutenberg import HEADER, LICENCE
from vox_tts.documents.plain.numerals import value_of, value_of_words
from vox_tts.text.segmenting import WholeText
from vox_tts.text.structure import Heading, Prose

SENTENCE = "The tide came in over the sand, and Anna watched it from the wall until the light had gone."
LONG = textwrap.fill(" ".join([SENTENCE] * 12), 70)


def read(text):
    return parse_document(text.encode(), "book.txt")


def spoken(text):
    return WholeText([section for section in read(text).sections if not section.left_out])


def chapters(text):
    return [segment.chapter for segment in spoken(text).all if segment.chapter]


def texts_of(kind, text):
    sections = [section for section in read(text).sections if not section.left_out]
    return [paragraph.text for section in sections for paragraph in section.paragraphs if isinstance(paragraph, kind)]


def left_out(text):
    return [
        (section.left_out, section.paragraphs[0].text.strip()) for section in read(text).sections if section.left_out
    ]


def book(headings, body=SENTENCE, gap="\n\n"):
    return "".join(f"{heading}{gap}{body}{gap}" for heading in headings)


KNOWN = [
    *["Prologue", "EPILOGUE", "Letter 1", "ACT I", "CHAPTER 5 THE GATE", "Kapitel 3", "Chapitre 3", "Capítulo 1"],
    *["Chapter Twenty-One", "Erstes Kapitel", "3. Kapitel", "CHAPITRE PREMIER", "Глава 2", "BOOK THE SECOND"],
    *[
        "제1장",
        "楔子",
        "序章",
        "尾声",
        "番外一 春天",
        "正文 第一章 开始",
        "第十二章 他来了，她走了。",
        "第3章开始",
        "卷二",
    ],
]


@pytest.mark.parametrize("gap", ["\n\n", "\n", "\r\n\r\n", "\r\r"])
@pytest.mark.parametrize("heading", KNOWN)
def test_a_known_heading_needs_no_other(heading, gap):
    assert chapters(f"It was late.{gap}" + book([heading], gap=gap)) == [heading]


@pytest.mark.parametrize("gap", ["\n\n", "\n"])
@pytest.mark.parametrize(
    "headings",
    [
        ["IV", "V"],
        ["I.", "II.", "III."],
        ["1", "2", "3"],
        ["一", "二"],
        ["Sura 1", "Sura 2"],
        ["Poglavlje 7", "Poglavlje 8"],
        ["باب ١", "باب ٢"],
        ["第一夜", "第二夜"],
        ["chapter 1", "chapter 2"],
        ["Chapter iv", "Chapter v"],
        ["Chapitre 1 : le départ", "Chapitre 2 : la mer"],
    ],
)
def test_any_line_that_recurs_with_a_rising_number_is_a_heading(headings, gap):
    assert texts_of(Heading, book(headings, gap=gap)) == headings


@pytest.mark.parametrize(
    "headings", [["IV"], ["ONE", "TWO"], ["Log No. 1", "Log No. 2"], ["I. THE GATE", "II. THE WALL"], KNOWN]
)
def test_headings_between_blank_lines(headings):
    assert texts_of(Heading, book(headings)) == headings


@pytest.mark.parametrize("headings", [["1. The Gate", "2. The Wall"], ["One", "Two"], ["First Night", "Second Night"]])
def test_what_could_be_an_item_or_a_reply_needs_a_chapter_of_text(headings):
    assert texts_of(Heading, book(headings)) == []
    assert texts_of(Heading, book(headings, LONG)) == headings


@pytest.mark.parametrize(
    "text",
    [
        "Take:\n\n1. Salt\n2. Tar\n3. Rope\n\nThen go.",
        book(["1. Mix the salt with water.", "2. Leave it to stand."], LONG),
        book(["Page 1", "Page 2", "Page 3"], LONG),
        book(["17", "18", "19"], LONG),
        book(["1", "2", "3", "4", "5"], LONG + "\n" + LONG),
        book(["1", "2", "3"], "and so the tide came in over"),
        book(["FIRST SAILOR", "SECOND SAILOR"]),
        book(["Sailor 1", "Sailor 2"] * 3),
        book(["ANNA", "TOM", "I", "No.", "“Two.”", "“Three.”", "XXX"]),
        "He had read as far as\nLetter 1\nand no further.",
        "It was late.\nLetter 1 was lost.\nLetter 2 was burnt.",
        "第一天，他走了。\n第二天，他来了。\n第一回合他就输了。\n第二节课很长。",
        "```\nKapitel 1\n\nText[1]\n\nKapitel 2\n```\n",
        "<!--\n\nKapitel 1\n\nA draft.\n\n-->\nHi.",
    ],
    ids=lambda text: text[:20],
)
def test_other_short_lines_are_no_headings(text):
    assert chapters(text) == []


def test_the_numbers_of_stanzas_inside_chapters_are_no_headings():
    assert chapters(book(["Canto 1", "I", "II", "III", "Canto 2"])) == ["Canto 1", "Canto 2"]


@pytest.mark.parametrize(
    ("typed", "headings"),
    [
        (["Chapter 1\nThe Gate", "Chapter 2\nThe Wall"], ["Chapter 1. The Gate", "Chapter 2. The Wall"]),
        (["I\n\nTHE\nGATE.", "II\n\nCONCLUSION"], ["I. THE GATE.", "II. CONCLUSION"]),
        (["Chapter 1\n\nThe gate.\n"], ["Chapter 1. The gate."]),
        (["Chapter 1\n\nIt rained."], ["Chapter 1"]),
        (["Chapter 1\n\nDear Tom,"], ["Chapter 1"]),
        (["Chapter 1\n\nAt sea", "Chapter 2", "Chapter 3"], ["Chapter 1", "Chapter 2", "Chapter 3"]),
        (["PART ONE\n\nKapitel 1\n========="], ["PART ONE", "Kapitel 1"]),
    ],
)
def test_a_title_under_a_number_belongs_to_it(typed, headings):
    assert texts_of(Heading, book(typed)) == headings


def test_a_heading_keeps_its_markup_unspoken():
    assert chapters(book(["**Kapitel 1**", "_Kapitel 2_"])) == ["Kapitel 1", "Kapitel 2"]


@pytest.mark.parametrize(
    ("numeral", "value"),
    [("12", 12), ("१२", 12), ("XLIV", 44), ("Ⅻ", 12), ("一百零二", 102), ("一〇二", 102), ("十", 10)],
)
def test_numerals(numeral, value):
    assert value_of(numeral) == value


def test_numbers_in_words():
    assert list(map(value_of_words, ["Twenty One", "ZWEITES", "tercero", "Gate"])) == [21, 2, 3, None]


@pytest.mark.parametrize(
    ("contents", "headings"),
    [
        ("Chapter 1\nChapter 2\nChapter 3", ["Chapter 1", "Chapter 2", "Chapter 3"]),
        ("Chapter 1\nChapter 2\nChapter 3", ["Chapter 1", "Chapter 2"]),
        ("Prologue\n\nChapter 1\n\nChapter 2\n\nEpilogue", ["Prologue", "Chapter 1", "Chapter 2", "Epilogue"]),
        ("CONTENTS\n\nLetter 1\nChapter 1\nChapter 2", ["Preface", "Letter 1", "Chapter 1", "Chapter 2"]),
        ("Contents\n\nI. The Gate .... 1\nII. The Wall .... 9", ["CHAPTER I", "CHAPTER II"]),
        ("Contents\n\nThe Gate\nThe Wall", ["THE GATE", "THE WALL"]),
        (
            "Contents\nPart 1\nChapter 1\nChapter 2\nPart 2\nChapter 1",
            ["Part 1", "Chapter 1", "Chapter 2", "Part 2", "Chapter 1"],
        ),
        ("Contents\n\nI. The Gate, and\nthe Wall,\nand more .... 1\nII. The Sea .... 9", ["CHAPTER I", "CHAPTER II"]),
        ("Contents\n\nChapter 1\n\nAnna waits.\n\nChapter 2", ["Chapter 1", "Chapter 2"]),
        ("Contents\n\nThe Gate      1\nNight        20", ["THE GATE", "NIGHT"]),
        ("Chapter 1: The Gate\nChapter 2: The Wall", ["Chapter 1", "Chapter 2"]),
        ("Contents\n\nThe Gate\nTwo Brothers", ["THE GATE", "TWO BROTHERS"]),
        ("目录\n第一章 开始\n第二章 结束", ["第一章 开始", "第二章 结束"]),
    ],
)
def test_a_list_of_contents_is_left_out_and_starts_no_chapter(contents, headings):
    text = f"The Tide\n\n{contents}\n\n{book(headings)}"
    assert left_out(text) == [("a list of contents", contents.replace("\n\n", "\n"))]
    assert texts_of(Heading, text) == headings
    assert spoken(text).spoken.count(SENTENCE) == len(headings)


def test_contents_without_blank_lines():
    text = "第一章 开始\n第二章 结束\n第一章 开始\n他来了。\n第二章 结束\n她走了。"
    assert spoken(text).spoken == "第一章 开始他来了。第二章 结束她走了。"


@pytest.mark.parametrize(
    "text",
    [
        "Contents\n\n1. Salt\n2. Tar\n\nKeep the box dry.",
        "ACT I. A kitchen.\nACT II. A garden.\n\n" + book(["ACT I", "ACT II"]),
        book(["Chapter 1", "Chapter 2"] * 2, "Hi.", "\n"),
    ],
)
def test_other_lists_are_read(text):
    assert left_out(text) == []


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_project_gutenberg_s_boilerplate_is_left_out_and_names_the_book(line_end):
    header = (
        "The Project Gutenberg eBook\n\nTitle: The Tide\n\nAuthor: Ann Lee\n\n"
        "*** START OF THIS PROJECT GUTENBERG EBOOK THE\nTIDE ***\n\nProduced by Tom Day"
    ).replace("\n", line_end)
    licence = (
        f"End of Project Gutenberg's The Tide{line_end}*** END OF THIS PROJECT GUTENBERG EBOOK ***{line_end}Terms."
    )
    text = (line_end * 2).join([header, SENTENCE, licence])
    assert (read(text).title, read(text).author) == ("The Tide", "Ann Lee")
    assert left_out(text) == [(HEADER, header), (LICENCE, licence)]
    assert spoken(text).spoken == SENTENCE


def test_two_books_in_one_file_are_both_read():
    one = "Title: A\n*** START OF THE PROJECT GUTENBERG EBOOK\n{}\n*** END OF THE PROJECT GUTENBERG EBOOK\nTerms.\n"
    assert spoken(one.format("Hi.") + one.format("Bye.")).spoken == "Hi. Bye."


@pytest.mark.parametrize(
    ("text", "said", "counts"),
    [
        ("The tide[1] rose.[A][2] 潮水[3]。", "The tide rose. 潮水。", {"note marks": 3}),
        ("The tide [Pg 12]rose\n[Pg xiii]\nand fell.", "The tide rose and fell.", {"page and line numbers": 4}),
        ("Hi.\n\n[Illustration: A boat]\n\nBye.", "Hi. Bye.", {"descriptions of pictures": 3}),
    ],
)
def test_brackets_that_are_not_for_the_ear_are_counted(text, said, counts):
    assert (spoken(text).spoken, read(text).left_out) == (said, counts)


@pytest.mark.parametrize(
    ("text", "said", "notes"),
    [
        ("Hi.\n\n[Footnote 1: A\n\nnote [sic].]\n\nBye.", "Hi. Bye.", ["[Footnote 1: A\n\nnote [sic].]"]),
        ("Tide[1], sea[2].\n\n[1] High.\n[2] Wet.\n\nBye.", "Tide, sea. Bye.", ["[1] High.", "[2] Wet."]),
        ("Tide(*).\n\n   (*) High.\n\nBye.", "Tide. Bye.", ["(*) High."]),
        ("Tide[A].\n\n[A] High.\n\n[A] Stir.", "Tide. [A] Stir.", ["[A] High."]),
    ],
)
def test_notes_are_gathered_at_the_end_and_left_out(text, said, notes):
    last = read(text).sections[-1]
    assert (last.left_out, [note.text for note in last.paragraphs]) == ("notes", notes)
    assert spoken(text).spoken == said


def test_the_numbers_in_a_poem_s_margin_are_counted_and_a_list_s_are_read():
    lines = ["The tide is high,"] * 4
    poem = "\n".join([*lines, "And so am I.      5", *lines, "And so are you.      10", *lines, "Bye.   15"])
    assert not re.search(r"\d", spoken(poem).spoken)
    assert read(poem).left_out == {"page and line numbers": 3}
    assert re.findall(r"\d+", spoken("Rope    5\nSalt    10\nTar    15").spoken) == ["5", "10", "15"]


def test_markdown_with_headings_of_its_own_is_left_whole():
    text = "# Notes\n\nPrologue\n\nThe tide[1] rose\nOver the sand\nAt night."
    assert parse_document(text.encode(), "notes.md") == Document.from_text(text)
    assert chapters(text) == ["Notes", "Prologue"]


def test_a_heading_that_fills_its_line_goes_on_in_the_next():
    titles = [f"Capítulo {n}. De lo que le sucedió a la barca cuando bajó la marea, y de otras cosas" for n in (1, 2)]
    assert chapters(book([textwrap.fill(title, 70) for title in titles], LONG)) == titles


def test_a_number_that_can_t_be_read_fills_the_gap_in_a_series():
    headings = ["Fünftes Kapitel", "Sechstes Kapitel", "Siebentes Kapitel", "Achtes Kapitel"]
    assert chapters(book(headings, LONG)) == headings
    assert chapters(book(["ACT I", "ACT DROP", "ACT II", "ACT DROP"])) == ["ACT I", "ACT II"]


@pytest.mark.parametrize(
    "text",
    [
        "Take a[1] and `items[1]` now.",
        "total = items[1] + 2",
        "Wait[pause:1s] now [sigh] and [he sits] down.",
        "See this[1](https://example.org), [that][1] and [Illustration](./a.png).\n\n[1]: https://example.org",
        "Do this.\n\n[1] Stir.\n\n[2] Wait.",
        "[Footnote 1: it never closes.\n\nMore.",
        LONG,
        textwrap.fill(SENTENCE * 3, 30),
        "She walked along the top of the wall for an hour, and there she met\nTom, who had been waiting.",
        "- Rope\n- Salt\n- Tar",
        textwrap.fill(SENTENCE * 2, 40) + "\n\nShe walked on the wall until she met\nTom, who had been waiting.",
        "<think>The PIN\n\nIs four\nAnd eight",
        "The PIN\nIs four\n\n</think>No.",
        "<tool_call>\n\nPrologue\n\n</tool_call>",
    ],
    ids=lambda text: text[:20],
)
def test_other_text_stays_as_it_was_typed(text):
    assert read(text) == Document.from_text(text)


@pytest.mark.parametrize(
    ("text", "prose"),
    [
        ("  The tide is _high_\n  And so am I", "The tide is high\nAnd so am I"),
        (
            "the tide comes in over the sand\nand goes\nand we\nstay",
            "the tide comes in over the sand\nand goes\nand we\nstay",
        ),
        ("The tide is high\nand so am I\nand off I go", "The tide is high\nand so am I\nand off I go"),
        ("潮水来了\n潮水走了", "潮水来了\n潮水走了"),
        ("ANNA\nWhere is Tom?", "ANNA\nWhere is Tom?"),
        (f"Anna\n{LONG}", "Anna"),
    ],
    ids=lambda text: text[:20],
)
def test_verse_and_speakers_keep_their_line_ends(text, prose):
    assert texts_of(Prose, f"{LONG}\n\n{text}\n\n{LONG}") == [prose]


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_front_matter_with_other_line_ends(line_end):
    text = "---\ntitle: The Tide\nauthor: Ann Lee\nPart: One\n---\nPrologue\n\nHi.".replace("\n", line_end)
    assert (read(text).title, read(text).author, spoken(text).spoken) == ("The Tide", "Ann Lee", "Prologue. Hi.")


LINES = [*KNOWN[:8], "Chapter 1", "Chapter 2", "I", "II", "1", "2", "Contents", "THE GATE", "Anna", SENTENCE, "and on"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*LINES, "Gate    3", "=====", "```", *[""] * 12]), max_size=25))
def test_every_word_is_in_a_section_once_and_in_order(lines):
    text = "\n".join(lines)
    kept = " ".join(paragraph.text for section in read(text).sections for paragraph in section.paragraphs)
    assert re.findall(r"\w+", kept) == re.findall(r"\w+", text)


@pytest.mark.parametrize(
    "text",
    [
        "答案是[A]，不是[B]。请看第[3]条。",
        "She chose option[A] and he chose plan[B].",
        "Turn to [page 12] to go north.",
        "Use argv\\[1] for the name.",
        "今天：\n第一节 语文\n第二节 数学\n第三节 英语\n\n明天：\n第一节 物理\n第二节 化学\n第三节 体育",
        "Book 1 - Dune\nBook 2 - Emma\nBook 3 - Ulysses\n\nNext year:\n\nBook 1 - Beloved\nBook 2 - Ubik",
        f"Chapter 1: The key\nChapter 2: The door\nChapter 3: The room\n\nChapter 1: The key\n\n{SENTENCE}",
        "Contents:\n1. Two bandages\n2. Scissors\n3. Tape\n\nHow to use:\n1. Clean the wound\n2. Cover it\n3. Tape",
        "Item     Qty\nEggs     10\nMilk     some\nSalt     pinch\nOil      some\nHerbs    some\nFlour    15",
    ],
)
def test_what_only_looks_like_apparatus_is_read(text):
    assert left_out(text) == []
    assert not read(text).left_out


def test_a_list_after_the_contents_is_read():
    steps = "Before you start\n\n1. Wash your hands\n2. Heat the oven\n\n"
    text = "Contents\n\n1. Soup\n2. Bread\n\n" + steps + book(["Soup", "Bread"])
    assert left_out(text) == [("a list of contents", "Contents\n1. Soup\n2. Bread")]


@pytest.mark.parametrize(
    ("opening", "note", "story"),
    [
        ("他说[1]。", "这是注释。" * 9, "第二天他离开了家，" * 5),
        ("He left.[1] It rained.", SENTENCE, "Then he came back."),
    ],
)
def test_a_note_ends_with_its_line_where_lines_are_paragraphs(opening, note, story):
    assert left_out(f"{opening}\n[1] {note}\n{story}\n") == [("notes", f"[1] {note}")]


def test_a_letter_is_a_mark_if_it_has_a_note():
    assert spoken("The tide[A] rose.\n\n[Footnote A: In May.]\n").spoken == "The tide rose."


def test_verse_loses_only_marks_of_emphasis_that_pair():
    assert texts_of(Prose, "Price is 4 only\nC* is _great_ fun") == ["Price is 4 only\nC* is great fun"]
