"""What is said in a subtitle's cue: its text without markup or descriptions of sounds, as its speakers' turns."""

import html
from collections import Counter
from collections.abc import Iterator
from html.entities import html5

import regex

from vox_tts.documents.document import Turn
from vox_tts.documents.paragraphs import count_left_out
from vox_tts.text.characters import visible
from vox_tts.text.writing_systems import SPEAKABLE, is_punctuated, join

_SOUNDS = "descriptions of sounds"
_RUBY = "ruby"

_CLASSES = r"(?: \.[^\s<>]*+ )?"
_ATTRIBUTES = r"(?: \s++ [\w\-]++ \s*+ = [^<>]*+ )?"
_VOICE = regex.compile(rf"(?ix) <v {_CLASSES} (?: \s (?P<name> [^<>]*+ ) )? > | </v>")
_READING = regex.compile(rf"(?isx) <r[tp] {_CLASSES} > (?P<text> .{{0,200}}? ) (?: </r[tp]> | (?=</ruby>) )")
# Only the tags that subtitles use, since other text may stand between < and >.
_TAG = regex.compile(
    rf"""(?ix)
    < /? (?: [ibusc] | em | strong | font | span | ruby | r[btp] ) {_CLASSES} {_ATTRIBUTES} \ ? >
    | < /? lang {_CLASSES} (?: \s [^<>]*+ )? >
    | < [0-9]++ : [0-9:]++ [.,] [0-9]++ >  # karaoke
    | \{{ \\an[1-9] \}}  # a position
    """
)
_BREAK = regex.compile(r"(?i)<br ?/?>")
# What converters leave in SRT of other formats' markup. In WebVTT it is text, which has no way to escape it.
_STYLE_CODE = regex.compile(r"(?i)\{(?:\\|[ycfsp]:)[^{}]*+\}|\{/?[ibu]\}")
_ESCAPE = regex.compile(r"\\[Nh](?<!\b[A-Z]:\\\S{1,100})")  # a line break or a hard space, but not in a path
_ENTITY = regex.compile(r"&(?:#[0-9]{1,8};|#[xX][0-9a-fA-F]{1,8};|(?P<name>\w++;))")

_DASH = regex.compile(r"(?:[-‐‑–—―－](?!\p{Pd})|>>++) ?")  # television's captions have >>
_TIGHT_DASH = regex.compile(r"[-–－]\p{L}")
_MINUS = regex.compile(r"[-–－][.\p{Sc}]?\d")
_WRAP_AT_DASH = regex.compile(r"(?<=\w-)\n(?=\p{Ll})|(?<=\w—)\n|\n(?=—\w)")  # where there was no space
_BRACKETS = r"(?:\[[^\[\]]*+\]|[(（][^()（）.!?…。！？]*+[)）])"  # a sentence in round ones is an aside, and is said
_ONLY_BRACKETS = regex.compile(rf"(?m)^(?:{_BRACKETS} ?)++$")
_SOUND = regex.compile(rf"(?!\[(?i:pause|voice)[:：]){_BRACKETS}")


def read_turns(text: str, left_out: Counter[str], *, is_vtt: bool) -> tuple[Turn, ...]:
    """Return the turns in a cue's text. The words that are not said are added to `left_out`, by kind."""
    if not is_vtt:
        text = _STYLE_CODE.sub("", text)
        text = _ESCAPE.sub(lambda escape: " " if escape[0] == r"\h" else "\n", text)
    for reading in _READING.finditer(text):
        count_left_out(left_out, _RUBY, without_tags(reading["text"]))
    text = _READING.sub("", text)

    turns = []
    for speaker, span in _voice_spans(text):
        for lines in _split_at_dashes(without_tags(span).splitlines()):
            said = _without_sounds("\n".join(lines), left_out)
            if SPEAKABLE.search(said):
                turns.append(Turn(speaker, _unwrapped(said)))
    return tuple(turns)


def without_tags(text: str) -> str:
    """Return the text as a player shows it, with single spaces and no blank lines."""
    text = _TAG.sub("", text)
    text = _BREAK.sub("\n", text)
    text = _ENTITY.sub(_decode_entity, text)
    # Last, since SRT has no other escape than an invisible character inside what would be markup.
    lines = visible(text).splitlines()
    return "\n".join(" ".join(line.split()) for line in lines if line.strip())


def _decode_entity(entity: regex.Match[str]) -> str:
    if entity["name"]:
        return html5.get(entity["name"], entity[0])
    return html.unescape(entity[0])


def _voice_spans(text: str) -> Iterator[tuple[str | None, str]]:
    """Yield each part of the text with its speaker. A `<v>` lasts until it is closed, or until the next."""
    speaker = None
    position = 0
    for tag in _VOICE.finditer(text):
        yield speaker, text[position : tag.start()]
        speaker = " ".join(without_tags(tag["name"] or "").split()) or None
        position = tag.end()
    yield speaker, text[position:]


def _split_at_dashes(lines: list[str]) -> list[list[str]]:
    """Return the lines of each turn, without the dash that opens it."""
    # Beside "-How many?", the line "-5" has a dash. Anywhere else it has a minus sign.
    has_tight_dashes = any(_TIGHT_DASH.match(line) for line in lines)
    turns: list[list[str]] = [[]]
    for index, line in enumerate(lines):
        dash = _DASH.match(line)
        is_minus = _MINUS.match(line) and not has_tight_dashes
        # A sentence may be wrapped before a long dash of its own.
        is_wrapped = index and line[0] in "–—" and not _DASH.match(lines[0]) and not is_punctuated(lines[index - 1])
        if dash and not is_minus and not is_wrapped:
            turns.append([line[dash.end() :]])
        else:
            turns[-1].append(line)
    return turns


def _without_sounds(text: str, left_out: Counter[str]) -> str:
    """Remove the descriptions from lines that have nothing outside brackets."""

    def keep_marks(line: regex.Match[str]) -> str:
        count_left_out(left_out, _SOUNDS, " ".join(_SOUND.findall(line[0])))
        return _SOUND.sub("", line[0])

    return _ONLY_BRACKETS.sub(keep_marks, text)


def _unwrapped(text: str) -> str:
    lines = _WRAP_AT_DASH.sub("", text).splitlines()
    return join(line.strip() for line in lines)
