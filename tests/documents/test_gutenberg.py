"""Project Gutenberg's header and licence."""

import pytest

from vox_tts.documents import gutenberg


@pytest.mark.parametrize(
    ("line", "is_start", "is_end"),
    [
        ("*** START OF THE PROJECT GUTENBERG EBOOK THE TIDE ***", True, False),
        (" ***START OF THIS PROJECT GUTENBERG EBOOK THE TIDE***\r\n", True, False),
        ("*END*THE SMALL PRINT! FOR PUBLIC DOMAIN ETEXTS*Ver.04.29.93*END*", True, False),
        ("*** END OF THE PROJECT GUTENBERG EBOOK 12 ***", False, True),
        ("End of the Project Gutenberg EBook of The Tide, by Ann Lee", False, True),
        ("End of Project Gutenberg's The Tide, by Ann Lee", False, True),
        ("End of Project Gutenberg Etext of The Tide", False, True),
        ("*** START: FULL LICENSE ***", False, False),
        ("It was not the end of Project Gutenberg's work.", False, False),
    ],
)
def test_the_lines_around_the_book(line, is_start, is_end):
    assert (gutenberg.is_start(line), gutenberg.is_end(line)) == (is_start, is_end)


@pytest.mark.parametrize(
    ("header", "title", "author"),
    [
        (
            "Title: The Tide\r\n       A Tale\r\n\r\nAuthor: Ann Lee\r\n        Tom Day",
            "The Tide A Tale",
            "Ann Lee, Tom Day",
        ),
        ("  Title: The Tide\n  Language: English", "The Tide", None),
        ("**The Project Gutenberg Etext of The Tide, by Ann Lee**\nMore.", "The Tide", "Ann Lee"),
        ("Nothing here.", None, None),
    ],
)
def test_the_header_names_the_book(header, title, author):
    assert gutenberg.title_and_author(header) == (title, author)


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        ("Produced by: Tom Day", True),
        ("E-text prepared by volunteers", True),
        ("Prepared by Tom Day", True),
        ("Prepared by long habit, she rose at dawn.", False),
    ],
)
def test_a_credit_is_told_from_a_books_first_words(paragraph, expected):
    assert gutenberg.is_credit(paragraph) == expected
