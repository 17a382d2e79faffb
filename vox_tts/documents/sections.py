"""Gathering a book's paragraphs into its chapters, and into the sections that are read only on request."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

import regex

from vox_tts.text.structure import Heading, Paragraph, Prose, SceneBreak, Section

# What a section that is left out is called.
CONTENTS = "a list of contents"
NAVIGATION = "navigation"
INDEX = "an index"
NOTES = "notes"
IMPRINT = "an imprint"
COLOPHON = "a colophon"
COPYRIGHT = "a copyright page"

_FEWEST_LISTED = 3  # headings, for a page's list of links to count as its table of contents

CONTENTS_CAPTION = (
    r"(?:table\sof\s)?contents|inhalt(?:sverzeichnis)?|table\sdes\smatières|sommaire|[íi]ndice|contenido|sum[aá]rio"
    r"|inhoud|содержание|оглавление|目\s*[次录錄]|목차|차례"
)
_CAPTIONS = {
    CONTENTS: rf"{CONTENTS_CAPTION}|(?:list of )?illustrations",
    INDEX: r"index|register|索\s?引",
    NOTES: r"(?:foot|end)?notes?|notas|anmerkungen|fußnoten|примечания|[注註][释釋]?|脚注",
    IMPRINT: r"imprint|impressum",
    COLOPHON: r"colophon|奥付",
    COPYRIGHT: r"copyright(?: page| notice)?|版[权權](?:信息|页|頁)",
}
_CAPTION_PATTERNS = {kind: regex.compile(rf"(?i)(?:{words})[.:：]?") for kind, words in _CAPTIONS.items()}


class Block(NamedTuple):
    """A paragraph in its place on a page.

    Attributes:
        left_out: What it is a part of, if it is read only on request.
        is_listed: Whether it is a heading that a list of contents on the same page links to.
    """

    paragraph: Paragraph
    left_out: str | None = None
    is_listed: bool = False


class Entry(NamedTuple):
    """The place that an entry in the table of contents leads to."""

    title: str | None


Part = Block | Entry


def is_caption(text: str, kind: str) -> bool:
    """Whether the text is what books print above that kind of section, as "Contents" is."""
    return kind in _CAPTION_PATTERNS and bool(_CAPTION_PATTERNS[kind].fullmatch(text.strip()))


def with_captions(parts: list[Part]) -> list[Part]:
    """Return the parts, with each caption left out along with what follows it."""
    captioned = []
    following = None  # the kind of the next block that has text
    for part in reversed(parts):
        if isinstance(part, Entry):
            following = None
        elif part.paragraph.text:
            if following and not part.left_out and is_caption(part.paragraph.text, following):
                part = Block(part.paragraph, following)
            following = part.left_out
        captioned.append(part)
    return captioned[::-1]


def with_listed_chapters(parts: list[Part]) -> list[Part]:
    """Give a page an entry for each heading, down to the deepest level that its own list of contents links to.

    The links themselves are often incomplete. A heading before the list with no text under it is a title page's line.
    """
    blocks = [part for part in parts if isinstance(part, Block)]
    levels = [block.paragraph.level for block in blocks if block.is_listed and isinstance(block.paragraph, Heading)]
    if len(levels) < _FEWEST_LISTED:
        return parts
    deepest = max(levels)
    result: list[Part] = []
    is_front = True
    for block, following in zip_longest(blocks, blocks[1:], fillvalue=Block(SceneBreak())):
        is_front = is_front and not block.is_listed and block.left_out not in (CONTENTS, NAVIGATION)
        has_text = isinstance(following.paragraph, Prose) and not following.left_out
        is_chapter = isinstance(block.paragraph, Heading) and block.paragraph.level <= deepest and not block.left_out
        if is_chapter and (has_text or not is_front):
            result.append(Entry(block.paragraph.text))
        result.append(block)
    return result


def gather_sections(parts: list[Part]) -> tuple[Section, ...]:
    """Return the sections that hold any text. What is left out never splits a chapter, but comes before or after it."""
    runs: list[tuple[str | None, str | None, list[Paragraph]]] = []
    for title, blocks in _chapters(parts):
        for run_title, left_out, paragraphs in _runs(title, blocks):
            if runs and run_title is None and runs[-1][1] == left_out:
                runs[-1][2].extend(paragraphs)
            else:
                runs.append((run_title, left_out, paragraphs))
    sections = []
    for title, left_out, paragraphs in runs:
        kept = _without_stray_breaks(paragraphs)
        if left_out and title is None and isinstance(kept[0], Heading):
            title = kept[0].text
        sections.append(Section(title, kept, left_out))
    return tuple(sections)


def _chapters(parts: list[Part]) -> Iterator[tuple[str | None, list[Block]]]:
    """Cut the parts at each entry of the contents, or in a book without any, at each heading that is read."""
    has_contents = any(isinstance(part, Entry) for part in parts)
    title = None
    blocks: list[Block] = []
    for part in parts:
        if isinstance(part, Entry):
            yield title, blocks
            title = part.title
            blocks = []
        elif not has_contents and isinstance(part.paragraph, Heading) and not part.left_out:
            yield None, blocks
            blocks = [part]
        else:
            blocks.append(part)
    yield title, blocks


def _runs(title: str | None, blocks: list[Block]) -> Iterator[tuple[str | None, str | None, list[Paragraph]]]:
    """Yield a chapter's paragraphs by kind, in the order in which the kinds start, each with its title and kind."""
    by_kind: dict[str | None, list[Paragraph]] = {}
    for paragraph, left_out, _ in blocks:
        if paragraph.text or left_out in by_kind:
            by_kind.setdefault(left_out, []).append(paragraph)
    if not by_kind:
        return
    titled = next(iter(by_kind))
    if None in by_kind and by_kind[titled][0].text.casefold() != (title or "").casefold():
        titled = None
    kinds = list(by_kind)
    if kinds[:2] == [NOTES, None] and titled is None:  # a note may stand before the paragraph that it belongs to
        kinds[:2] = [None, NOTES]
    for kind in kinds:
        yield (title if kind == titled else None), kind, by_kind[kind]


def _without_stray_breaks(paragraphs: Iterable[Paragraph]) -> tuple[Paragraph, ...]:
    """Keep scene breaks only between other paragraphs, and one at a time."""
    kept: list[Paragraph] = []
    for paragraph in paragraphs:
        if paragraph.text or (kept and kept[-1].text):
            kept.append(paragraph)
    if kept and kept[-1] == SceneBreak():
        kept.pop()
    return tuple(kept)
