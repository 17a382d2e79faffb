"""Project Gutenberg's boilerplate: the lines that part its header and licence from the book, and what it names."""

import regex

# What the two are called, as sections that are left out.
HEADER = "Project Gutenberg's header"
LICENCE = "Project Gutenberg's licence"

_START = regex.compile(
    r"""(?ix)
    \*{3} \s*+ START \s OF \s (?: TH(?:E|IS) \s )? (?: COPYRIGHTED \s )? PROJECT \s GUTENBERG
    | \* \s? END \W{1,2} THE \s SMALL \s PRINT  # in the oldest books the licence comes first, and ends so
    """
)
_END = regex.compile(
    r"""(?ix)
    \*{3} \s*+ END \s OF \s (?: TH(?:E|IS) \s )? (?: COPYRIGHTED \s )? PROJECT \s GUTENBERG
    | \** \s*+ (?: The \s )? End \s of \s (?: th(?:e|is) \s )? Project \s Gutenberg (?: ['’]s | \W++ E-?(?:book|text) )
    """
)
_CREDIT = regex.compile(
    r"""(?isx)
    \s*+ (?: (?: this \s )? (?: e-?text | e-?book | file ) \s (?: was \s )? )?
    (?: (?: produced | scanned | transcribed | digitized ) \s (?: by | from ) \b
      | (?<= \w \s ) prepared \s (?: by | from ) \b
      | prepared \s by \s (?-i: \p{Lu} )  # a story may open "Prepared by long habit"
      | credits:
    )
    | .*? (?: distributed \s++ proofread | anonymous \s++ volunteer )
    """
)
_FIELD = r"(?m)^[^\S\n]*+{}:[^\S\n]*+(\S.*+(?:\n[^\S\n]++(?![\w ]{{1,20}}:\s)\S.*+)*+)"  # indented lines continue it
_TITLE = regex.compile(_FIELD.format("Title"))
_AUTHOR = regex.compile(_FIELD.format("Authors?"))
_BANNER = regex.compile(
    r"(?im)Project Gutenberg(?:['’]s| E-?(?:book|text)(?: of|,)?) "
    r"(?P<title>.{1,200}?)(?:,? by (?P<author>.{1,200}?))?[* ]{0,80}+$"
)


def is_start(line: str) -> bool:
    """Whether the line is the header's last, after which the book starts."""
    return bool(_START.match(line.strip()))


def is_end(line: str) -> bool:
    """Whether the line comes after the book's last, and opens the licence."""
    return bool(_END.match(line.strip()))


def is_credit(paragraph: str) -> bool:
    """Whether the paragraph after the header names who made the transcription, and so is not yet the book."""
    return bool(_CREDIT.match(paragraph))


def title_and_author(header: str) -> tuple[str | None, str | None]:
    """Return what a header's `Title:` and `Author:` lines say, or in a header without them, its banner."""
    header = "\n".join(header.splitlines())
    title = _TITLE.search(header)
    author = _AUTHOR.search(header)
    if title or author:
        return _one_line(title[1] if title else "", " "), _one_line(author[1] if author else "", ", ")
    banner = _BANNER.search(header)
    if banner:
        return banner["title"], banner["author"]
    return None, None


def _one_line(value: str, joint: str) -> str | None:
    return joint.join(" ".join(line.split()) for line in value.splitlines()) or None
