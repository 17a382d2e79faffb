"""The stage that drops a chat model's reasoning and tool calls.

Each model has its own tags for these, but all are made alike: a subject, and a sign that it begins or ends. So
`<think>`, `[THINK]`, `<|begin_of_thought|>` and `<｜tool▁calls▁begin｜>` are read by one pattern.
"""

import regex

from vox_tts.text.writing_systems import CLOSERS, STOPS

CUT_OFF = "input ends inside reasoning or a tool call, which is not spoken"
NEVER_OPENED = "input closes reasoning that it never opened, so what comes before that is not spoken"

_JOINT = r"[_▁\-]"
_BAR = "[|｜]"
_REASONING_TAGS = "think(?:ing)?|thoughts?|reasoning|reflection|scratch_?pad|inner_monologue"
_TOOL_TAGS = rf"(?:tool|function) {_JOINT}? (?:call|use|code|request|response|result|output) s?"
_NAME = rf"""
    (?: (?: begin | start | (?P<closes>end) ) {_JOINT} (?: of {_JOINT} )? )?
    (?P<subject> (?P<reasoning>{_REASONING_TAGS}) | {_TOOL_TAGS} | (?<= (?:start|end)_ ) action )
    (?: {_JOINT} section )?
    (?: {_JOINT} (?: begin | start | (?P<closes>end) ) )?
"""
_VALUES = r"= [^<>]{0,2000}+ (?: (?<=/) (?P<empty>) )?"
_ATTRIBUTES = rf"\s{{1,20}}+ [\w:\-]{{1,40}}+ \ ? {_VALUES}"

# No tag is the start of another, so a partial match shows when more text is needed.
_TAG = regex.compile(
    rf"""(?xi)
    < (?P<closes>/)? (?: \w{{1,20}}+ : | ｜DSML｜ )? {_NAME} (?: {_ATTRIBUTES} | \s{{0,20}}+ (?P<empty>/)? ) >
    | < (?P<closes>/)? {_BAR} (?P<closes>/)? {_NAME} {_BAR}? >
    | < {_NAME} (?P<closes>\|) >
    | ◁ (?P<closes>/)? {_NAME} ▷
    # Mistral's are in capitals, unlike a sound such as [thinking].
    | (?-i: \[ (?P<closes> / | END_ )? (?P<subject> (?P<reasoning>THINK) | TOOL_ (?:CALL|REQUEST|RESULT) S? ) \] )
    # Common words, which hide nothing without their attributes. <details> is Open WebUI's.
    | < (?P<subject>function|invoke) (?: \ name )? {_VALUES} >
    | < (?P<subject>details) \s [^<>]{{0,300}}? type= ["'] (?:reasoning|tool_calls) ["']
    | < (?P<closes>/) (?P<subject> (?P<common> function | invoke | details ) ) >
    # Of gpt-oss's and Gemma's channels, only the final one is for the user.
    | (?<=final) (?P<ends_any> <\|message\|> )
    | <\| (?P<subject> start | channel | python_tag ) \|? >
    | < (?P<subject>channel) (?P<closes>\|) >
    # The tags around an answer, and the end of a turn.
    | <\| (?P<ends_any> (?:start|end)_response | (?:begin|end)_of_solution ) \|>
    | < {_BAR} (?P<ends_any> end | call | return | eo[mt]_id | im_end | endoftext | end▁of▁sentence ) {_BAR} >
    """
)
_POSSIBLE_TAG_OR_CODE = regex.compile(r"(?<!\\) (?: [<\[◁] | (?P<marks> `{1,10} | ~{1,10} ) ) | \n", regex.VERBOSE)

# The neighbours of a tag that is only talked about.
_GOES_ON = regex.compile(r"""\*{0,2}\ \p{Ll}|[.,;:!?)"'”’]""")
_AFTER_WORD = regex.compile(r"""(?<=[\p{L},]\ |\s["'(]|[“‘]|(?<!\S)\*\*?)""")
_CALLED_A_TAG = regex.compile(r" (?:tag|token|block|element)s?[ .,]|标[签记]|標[籤記]|タグ")
_ENDS_SENTENCE = regex.compile(rf"(?r)[{STOPS}][{CLOSERS}]*\s*")

_FENCE = 3  # the fewest marks in one
_CODE_REACH = 4_000  # characters: how far after a tag to look for the end of the code that it seems to be in
_CONTEXT = len("final")  # characters that a pattern may look back at


class ReasoningFilter:
    """Drops a stream's reasoning and tool calls. A tag that is in code, or is only talked about, hides nothing.

    Attributes:
        retractions: How many tags have closed reasoning that never opened, as when a prompt ends with the opening tag.
            Each takes back all the text before it. A call leaves out its own share of that, and the caller must drop
            what earlier calls gave.
        warnings: What was dropped in doubt, as an ordered set.
    """

    def __init__(self) -> None:
        self.retractions = 0
        self.warnings: dict[str, None] = {}
        self._before = ""  # the last characters that were read
        self._held = ""  # what can't be read until more has come
        self._hidden = ""  # the subject of the block that is open
        self._code_marks = ""  # the ticks or tildes of the code that is open
        self._mentioned: set[str] = set()  # the subjects whose tags were talked about
        self._parts: list[str] = []  # what this call gives out

    def feed(self, text: str) -> str:
        return self._read(text, is_last=False)

    def finish(self, text: str = "") -> str:
        """End the stream, after any last `text`. A block that never closed was cut off, and stays hidden."""
        rest = self._read(text, is_last=True)
        if self._hidden:
            self.warnings[CUT_OFF] = None
        self._hidden = ""
        self._code_marks = ""
        return rest

    def flush(self) -> str:
        """Give out the marks of code, in the middle of a text. What may be a tag stays held."""
        return self._read("", is_last=self._held.startswith(("`", "~")))

    def _read(self, more: str, is_last: bool) -> str:
        """Read as far as is certain, and hold the rest."""
        text = self._before + self._held + more
        position = len(self._before)
        self._parts = []
        while found := _POSSIBLE_TAG_OR_CODE.search(text, position):
            self._give(text[position : found.start()])
            position = found.start()
            end = self._read_at(found, is_last)
            if end is None:
                break
            position = end
        else:
            self._give(text[position:])
            position = len(text)
        self._before = text[max(0, position - _CONTEXT) : position]
        self._held = text[position:]
        return "".join(self._parts)

    def _give(self, text: str) -> None:
        if not self._hidden:
            self._parts.append(text)

    def _read_at(self, found: regex.Match[str], is_last: bool) -> int | None:
        """Read what may start a tag or code. Return where it ends, or None if more text is needed."""
        if found["marks"] and found.end() == len(found.string) and not is_last:
            return None
        tag = _TAG.match(found.string, found.start(), partial=not is_last)
        if tag is None:
            if not self._hidden:
                self._follow_code(found)
            self._give(found[0])
            return found.end()
        if tag.partial:
            return None
        if self._hidden:
            self._read_hidden(tag)
            return tag.end()

        is_quoted = self._is_quoted(tag, is_last)
        if is_quoted is None:
            return None
        if is_quoted or tag["common"]:
            self._give(tag[0])
        else:
            self._obey(tag)
        return tag.end()

    def _read_hidden(self, tag: regex.Match[str]) -> None:
        if tag["ends_any"] or (tag["closes"] and _subject(tag) == self._hidden):
            self._hidden = ""
            self._give(" ")

    def _obey(self, tag: regex.Match[str]) -> None:
        """Act on a tag that is outside any block."""
        self._code_marks = ""
        if tag["closes"] and tag["reasoning"]:
            self._parts.clear()
            self.retractions += 1
            self.warnings[NEVER_OPENED] = None
        elif tag["closes"] or tag["ends_any"] or tag["empty"] is not None:
            self._give(" ")
        else:
            if _is_after_sentence(tag):  # end its paragraph, so that it need not wait for the next one
                self._give("\n\n")
            self._hidden = _subject(tag)

    def _follow_code(self, found: regex.Match[str]) -> None:
        """Note where code opens and closes. Only a fence outlasts its line."""
        marks = found["marks"]
        if not self._code_marks:
            if marks and _opens_code(found):
                self._code_marks = marks
        elif len(self._code_marks) >= _FENCE:
            if found[0].startswith(self._code_marks):
                self._code_marks = ""
        elif found[0] in (self._code_marks, "\n"):
            self._code_marks = ""

    def _is_quoted(self, tag: regex.Match[str], is_last: bool) -> bool | None:
        """Whether a tag is in code that closes, or stands in a sentence as a word does. None if that is yet to show."""
        text = tag.string
        if self._code_marks:
            ahead = text[tag.end() : tag.end() + _CODE_REACH]
            line_end = ""
            if len(self._code_marks) < _FENCE:
                ahead, line_end, _ = ahead.partition("\n")
            if self._code_marks in ahead:
                return True
            if not (is_last or line_end or len(ahead) == _CODE_REACH):
                return None

        if "=" in tag[0]:  # nobody talks about a tag with its attributes
            return False
        signs = []
        if _AFTER_WORD.match(text, tag.start()) or (tag["closes"] and _subject(tag) in self._mentioned):
            signs.append(_GOES_ON)
        if not _is_after_sentence(tag):
            signs.append(_CALLED_A_TAG)
        for sign in signs:
            after = sign.match(text, tag.end(), partial=not is_last)
            if after and after.partial:
                return None
            if after:
                self._mentioned.add(_subject(tag))
                return True
        return False


def _subject(tag: regex.Match[str]) -> str:
    """Return what an opening tag and its closing tag have in common. Models mix up `think` and `thinking`."""
    return (tag["subject"] or "").lower().removesuffix("ing")


def _is_after_sentence(tag: regex.Match[str]) -> bool:
    return bool(_ENDS_SENTENCE.match(tag.string, max(0, tag.start() - _CONTEXT), tag.start()))


def _opens_code(marks: regex.Match[str]) -> bool:
    """Whether a run of ticks or tildes opens code. A tick may be an apostrophe, and bare tildes part two scenes."""
    text = marks.string
    start, end = marks.span()
    if marks[0].startswith("~"):
        return len(marks[0]) >= _FENCE and text[end : end + 1].islower()
    return len(marks[0]) >= _FENCE or not text[start - 1 : start].islower()
