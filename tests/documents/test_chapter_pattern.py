"""`--chapter-pattern`: lines that match are headings too."""

import pytest

from vox_tts import InvalidRequestError
from vox_tts.documents import Document
from vox_tts.documents.headings import with_headings
from vox_tts.text.segmenting import WholeText
from vox_tts.text.structure import Heading, Prose, Section


def chapters(document):
    return [segment.chapter for segment in WholeText(document.sections).all if segment.chapter]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_lines_of_a_text_become_headings(line_end):
    text = "# Log\nWe left.\n  Day one\nRain.\n\n**Day two**\n\nSun.\n## Day three\nFog.".replace("\n", line_end)
    document = with_headings(Document.from_text(text), r"Day \w+")
    assert chapters(document) == ["Log", "Day one", "Day two", "Day three"]
    assert WholeText(document.sections).spoken == "Log We left. Day one Rain. Day two Sun. Day three Fog."


@pytest.mark.parametrize(
    "text",
    ["---\ntitle: Day 1\n---\nHi.", "```\nDay 1\n```\nHi.", "| Day 1 | a |\n| b | c |", "Day 1 | a\n--|--\nb | c"],
)
def test_front_matter_code_and_tables_stay_whole(text):
    document = Document.from_text(text)
    assert with_headings(document, "Day") == document


def test_a_line_of_prose_becomes_a_heading():
    document = Document((Section(None, (Prose("We left.\nDay *1\nRain."),)),))
    assert with_headings(document, "^Day").sections[0].paragraphs == (
        Prose("We left."),
        Heading("Day *1"),
        Prose("Rain."),
    )


def test_among_titled_sections_a_match_starts_another():
    contents = Section(None, (Prose("Day 1\nDay 2"),), "a list of contents")
    log = Section("Log", (Heading("Day 1"), Prose("Rain."), Heading("Day 2", 3), Prose("Sun."), Prose("Day 3")))
    assert with_headings(Document((contents, log)), "^Day").sections == (
        contents,
        Section("Log", (Heading("Day 1"), Prose("Rain."))),
        Section("Day 2", (Heading("Day 2", 3), Prose("Sun."))),
        Section("Day 3", (Heading("Day 3"),)),
    )


@pytest.mark.parametrize("pattern", ["(Day", "*", "", "Day|"])
def test_a_bad_pattern_is_refused_by_its_flag(pattern):
    with pytest.raises(InvalidRequestError, match="--chapter-pattern"):
        with_headings(Document.from_text("Hi."), pattern)
