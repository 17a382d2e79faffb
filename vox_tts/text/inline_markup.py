"""The stage that strips the markup inside a paragraph: Markdown's emphasis, links and code, HTML, and SSML.

Whatever could as well be plain text is left as it is. The patterns here are all in verbose form.
"""

import html
from collections.abc import Iterator
from html.entities import html5

import regex

from vox_tts.text.block_markup import BULLETS
from vox_tts.text.characters import CELL, KEYCAP, OMISSION, PARAGRAPH, visible
from vox_tts.text.citations import CITATION, OPEN_CITATION, numbers_rise
from vox_tts.text.links import LABEL, REACH, SPAN, TARGET, TITLE, URL
from vox_tts.text.pauses_and_voices import SSML_TAGS, MarkReader
from vox_tts.text.superscripts import is_raised_mark, read_superscript
from vox_tts.text.writing_systems import LONGEST_DIRECTIVE, STOPS, UNSPACED, is_unspaced

_PARTNER_REACH = 100  # characters: how far to look for the marks that close an emphasis in doubt
_LONG_SPAN = "{0,1000}+"  # for what is struck out or highlighted
_CONTEXT = 12  # characters that a pattern may look back at

_PARAGRAPH = regex.escape(PARAGRAPH)
_LINE_START = rf"(?<=[\n{PARAGRAPH}])"
_MORE_TO_COME = rf"(?<!{_PARAGRAPH}) \Z"  # the end of the text so far, in mid-paragraph

# Aozora Bunko's ruby and notes: ｜灯台守《とうだいもり》, ［＃改ページ］. A reading is in kana, unlike a Chinese title.
# Without its ｜, one in katakana must be short, since a foreign title is written alike: 漫画《ワンピース》.
_KANA = r"\p{Hiragana}\p{Katakana}"
_KANA_MARKS = "ー・゛゜／＼″"
_RUBY_BASE = rf"[^｜《》\\\n{PARAGRAPH}{STOPS}]{{0,40}}+"
RUBY_OR_NOTE = rf"""
    ｜ (?P<base>{_RUBY_BASE}) 《 [{_KANA}{_KANA_MARKS}\ ]{{1,60}}+ 》
    | (?<= [\p{{Han}}〆ヶ\p{{Latin}}] )
      《 (?: [\p{{Hiragana}}{_KANA_MARKS}]{{1,60}}+ | [\p{{Katakana}}{_KANA_MARKS}]{{1,4}}+ ) 》
    | ※? ［＃ (?: [^［］] | ［ [^［］]{SPAN} ］ ){SPAN} ］
"""
OPEN_RUBY_OR_NOTE = rf"｜ {_RUBY_BASE} | ※? ［＃ [^［］]{SPAN}"

# Pairs of marks, which touch their words: not "a == b == c".
_OPEN_STRUCK = rf"(?<!~) ~~ (?![\s~]) (?: \\. | (?!~~) . ){_LONG_SPAN}"
_HIGHLIGHT_START = r"(?<![a-zA-Z0-9=)\]]) == (?![\s=])"
_HIGHLIGHTED = rf"(?: \\. | (?!==) . ){_LONG_SPAN}"

# Tags.
_BLOCK_TAGS = "answer|blockquote|br|d[dlt]|details|div|h[1-6r]|li|media|[ou]l|p|pre|summary|table|tbody|thead|tr"
_INLINE_TAGS = (
    "a|abbr|b|center|cite|code|del|em|font|i|img|ins|kbd|mark|r[bpt]|ruby|s|small|span|strike|strong|su[bp]|u"
)
_ATTRIBUTES = r"""
    # An attribute needs its value, or "a<b and c>d" would hold a tag.
    (?: \s++ [\w:\-]++ \ ? = \ ? (?: "[^"<]*+" | '[^'<]*+' | [^\s"'<>]++ )
      | \s open
    )*+
    \s*+ /?
"""
_SPECIAL_TOKEN = r"(?: <\| \w{1,40}+ \|> | < (?:start|end)_of_turn > )"  # of a chat model
_RESPELLING_TAG = rf"< (?i: say-as | sub (?= [^<>]{{0,{REACH}}}? \s alias \ ? = ) ) {_ATTRIBUTES} (?<!/) >"

# In mid-sentence, a star may be a footnote's or a pointer's. It is emphasis if it has a partner.
_DOUBTFUL_STAR = regex.compile(r"(?<=[\p{L}\p{N},]\s)\*(?=\p{L})")
_CLOSING_STAR = regex.compile(r"(?<=[^\s*])\*(?![\d#])")

# Each kind of markup. At any one place, the first that matches counts.
_CONSTRUCTS = {
    "escaped": rf"\\ [!-/:-@\[-`{{-~【《［◁{regex.escape(BULLETS)}]",
    "entity": r"& (?: \#[0-9]{1,7} | \#[xX][0-9a-fA-F]{1,6} | [a-zA-Z][a-zA-Z0-9]{1,31} ) ;",
    "code": rf"""
        (?P<ticks> `++ )
        (?P<literal> (?: [^`] | (?! (?P=ticks) (?!`) ) `++ ){SPAN} )
        (?P=ticks)
    """,
    # [pause:2s], unless it is the label of a link
    "mark": rf"\[ (?P<kind> (?i:pause|voice) ) [:：] (?P<value> [^\[\]{PARAGRAPH}]{{0,101}}+ ) \] (?!{TARGET})",
    # [1]: https://example.org "Title"
    "definition": rf"""
        {_LINE_START} \[ [^\[\]^]{SPAN} \]: \ *+
        (?: <? {URL} >? | (?: \.*+/ | mailto: ) [!-~]++ )
        {TITLE} \ *+ (?=[\n{PARAGRAPH}])
    """,
    "citation": CITATION,
    "ruby": RUBY_OR_NOTE,
    # Tildes after a word, and again at the paragraph's end, are a tone of voice: 好的~~谢谢~~
    "struck": rf"(?! (?<=\p{{L}}) ~~ [^~]{SPAN} ~~ {_PARAGRAPH} ) {_OPEN_STRUCK} (?<!\s) ~~",
    "highlight": rf"{_HIGHLIGHT_START} (?P<highlighted>{_HIGHLIGHTED}) (?<!\s) == (?![a-zA-Z0-9=])",
    # One that opens after a line's text.
    "fence": rf"(?<= [:：.)] \ ? ) ```++ [a-z][a-z0-9+#\-]*+ \ *+ (?={_PARAGRAPH})",
    "footnote": rf"""
        {_LINE_START} \[\^ [\w\-]{{1,30}} \]:
        | \[\^ (?: \d{{1,4}} \^? | \w{{2,30}} (?: -\w{{2,30}} )? ) \]
    """,
    "alert": rf"{_LINE_START} \[! (?P<title> [a-zA-Z]{{3,12}}+ ) \]",  # GitHub's: > [!NOTE]
    "checkbox": rf"(?: {_LINE_START} | (?<= \d[.)]\ ) ) \[ [\ xX] \] (?=\s)",
    # [label](target), or an image
    "link": rf"(?: (?<![\p{{L}}\p{{N}}]) ! )? \[ (?P<label>{LABEL}) \] {TARGET}",
    # [shown][name]
    "reference": rf"""
        (?<![a-zA-Z0-9\]])                                 # not a[i][j]
        \[ (?! \d++\] | [a-zA-Z\-]++ \]\[ [a-zA-Z\-]++ \] )  # nor two citations, nor two of the model's tags
        (?P<shown>{LABEL}) \] \[ [\w\-]*+ \]
    """,
    "url": rf"< {URL} > | {URL}",
    "comment": r"<!-- (?: (?! <!-- | --> ) . ){0,2000}+ -->",
    # A tag that stands in a sentence as a word does, and is not closed: "the <div> element".
    "mention": rf"""
        (?: (?<= [\p{{L}}\p{{N}},:(] \s? ) (?<!{_PARAGRAPH})  # after a word
          | (?= <\w++> \ \p{{Ll}} ) (?! <speak )              # or before one
        )
        < (?! (?i:[bh]r) > ) (?P<element> \w++ ) >
        (?= [\s.,;:!?){UNSPACED}] )
        (?! \s*+ < | .{{0,{REACH}}}? </ (?P=element) > )
    """,
    # Unless it stands as a word does: "the <|end|> token".
    "special_token": rf"(?! (?<=[\ \"'“(]) {_SPECIAL_TOKEN} [\ .,\"'”)] ) {_SPECIAL_TOKEN}",
    "superscript": rf"(?i: <sup {_ATTRIBUTES} > (?P<raised> (?: (?! </?sup ) . ){SPAN} ) </sup> )",
    "respelling": rf"(?P<opening>{_RESPELLING_TAG}) (?P<words> [^<\[]{SPAN} ) </ (?i:say-as|sub) >",
    "unfinished_respelling": rf"{_RESPELLING_TAG} [^<\[]{SPAN} {_MORE_TO_COME}",
    "line_break": rf"\\\n | </s> \s*+ <s> | </? (?i:{_BLOCK_TAGS}) {_ATTRIBUTES} >",
    "cell": rf"</? (?i:t[dh]) {_ATTRIBUTES} >",
    # These may stand inside a word, and leave nothing.
    "inline_tag": rf"</? (?i:{_INLINE_TAGS}|{SSML_TAGS}) {_ATTRIBUTES} >",
    # These part the words on either side.
    "parting_tag": rf"</? (?:break|mark|bookmark) {_ATTRIBUTES} > | <\?xml [^<>]{SPAN} >",
    # What the next fragment may complete.
    "unfinished": rf"""
        (?: !? \[ {LABEL} (?: \]\( [^()]{SPAN} )?                          # a link
          | `++ [^`]{SPAN}                                                  # code
          | \{{ [^{{}}]{{0,{LONGEST_DIRECTIVE}}}+                            # phonemes
          | {OPEN_CITATION} | {OPEN_RUBY_OR_NOTE}
          | {_OPEN_STRUCK} | {_HIGHLIGHT_START} {_HIGHLIGHTED}
          | < (?: !-- | \?? [\w:\-]++ \s++ [\w:\-]++ \ ? = ) [^<>]{SPAN}    # a comment, or a tag with attributes
          | {_DOUBTFUL_STAR.pattern} (?: (?!{_CLOSING_STAR.pattern}) . ){SPAN}
        )
        {_MORE_TO_COME}
    """,
    "stray_ticks": r"``++ | (?<!\p{L}) ` | ` (?!\p{L})",
    # A telephone's service code, such as *#06# or *#*#4636#*#*, but not **123#** in bold.
    "dial_code": r"""
        (?! \*\* [*\#\d]{1,40}? \*\* )
        \* [*\#\d]{0,40}? \d \# (?: [*\d]{0,20}+ \# ){0,10}+ (?: (?<=\*\#) \* )?
    """,
    "emphasis": rf"\*++ (?!{KEYCAP}) | _++ | ~~++",
}
# Each ends in an empty group, so that `lastgroup` names it. That fails if two of them share a group's name.
_MARKUP = regex.compile("(?V1sx)" + "|".join(f"(?:{pattern})(?P<{name}>)" for name, pattern in _CONSTRUCTS.items()))
# Outside SSML, <s> strikes out. But several in a row are sentences, even without their <speak>.
_STRUCK_ELEMENT = regex.compile(
    rf"""(?V1sxi)
    (?<! </s> \s* ) <s {_ATTRIBUTES} > (?! \ \p{{L}} ) (?: (?! </?s> ) . ){_LONG_SPAN}
    (?: (?: </s> \s*+ )? {_MORE_TO_COME} (?P<unfinished>) | </s> (?! \s*+ <s> ) (?P<struck>) )
    """
)
# Where markup may start. This is far quicker to search for.
_POSSIBLE_MARKUP = regex.compile(r"(?x) [\\&`\[!(（【<{*_~｜《［※] | == | :con | [hH][tT][tT] | [fF][tT][pP] | [wW]{3}")

_BARE_URL = regex.compile(f"(?V1x){URL}")
_HOST = regex.compile(
    r"""(?ix)
    <? (?: \w++:// )? (?: [^/@]*+ @ )? (?: www\. )?
    (?P<host> (?: [\w\-]++ \.? )*+ (?<!\.) | )
    """
)
_NEEDS_ESCAPE = regex.compile(
    rf"""(?x)
    [\\`*_~\[<◁&$] | = (?==)
    | ^ [{BULLETS}#>|]               # a line's marker
    | 【 (?=[\d:])                   # a citation
    | 《 (?=[{_KANA}{_KANA_MARKS}\ ]) | ［ (?=＃)  # a ruby or a note
    | : (?=//) | (?<=(?i:www)) \.    # a URL
    """
)


def escape(text: str) -> str:
    """Protect a segment's text, so that cleaning it a second time changes nothing."""
    return _NEEDS_ESCAPE.sub(r"\\\g<0>", text)


class InlineParser:
    """Strips the markup from a text's fragments in turn.

    Where one ends inside a link, a tag or code, that part is held, and is finished with the next.
    """

    def __init__(self, marks: MarkReader) -> None:
        self._marks = marks
        self._before = PARAGRAPH  # the last characters that were read
        self._held = ""
        self._open_emphasis: set[str] = set()  # which of *, _ and ~ wait for their partner
        self._has_note_marks = False

    @property
    def is_holding(self) -> bool:
        """Whether the end of the last fragment has yet to be given out."""
        return bool(self._held)

    def feed(self, fragment: str) -> str:
        text = self._before + self._held + fragment
        position = len(self._before)
        end = len(text)  # of what can be read now
        parts = []
        for found in self._find_markup(text, position):
            if found.lastgroup in ("unfinished", "unfinished_respelling"):
                end = found.start()
                break
            parts.append(text[position : found.start()])
            parts.append(self._replacement(found))
            position = found.end()
        parts.append(text[position:end])

        self._before = text[:end][-_CONTEXT:]
        self._held = text[end:]
        if fragment.endswith(PARAGRAPH):
            self._open_emphasis.clear()
        return "".join(parts)

    def _find_markup(self, text: str, position: int) -> Iterator[regex.Match[str]]:
        while possible := _POSSIBLE_MARKUP.search(text, position):
            found = None
            if possible[0] == "<" and not self._marks.in_speak:
                found = _STRUCK_ELEMENT.match(text, possible.start())
            found = found or _MARKUP.match(text, possible.start())
            if found:
                yield found
                position = found.end()
            else:
                position = possible.start() + 1

    def _replacement(self, found: regex.Match[str]) -> str:
        """Return what takes the place of one of `_CONSTRUCTS`."""
        source = found[0]
        match found.lastgroup:
            case "escaped":
                return source[1]
            case "entity":
                return _decode_entity(source)
            case "code":
                return _BARE_URL.sub(_host, found["literal"])
            case "mark":
                return self._marks.read_bracket(source, found["kind"], found["value"])
            case "link":
                return self._strip_nested(found["label"]) or OMISSION
            case "reference":
                return self._strip_nested(found["shown"]) or OMISSION
            case "highlight":
                return self._strip_nested(found["highlighted"])
            case "ruby":
                return self._strip_nested(found["base"])
            case "superscript":
                return self._read_raised(found)
            case "alert":
                return found["title"].capitalize() + ":"
            case "citation" if not numbers_rise(source):  # then it is a list, as [2, 1] is
                return source
            case "url":
                return _host(found)
            case "mention" | "dial_code":
                return source
            case "respelling":
                return self._marks.read_respelling(found["opening"], self._strip_nested(found["words"]))
            case "line_break":
                return self._marks.read_tag(source, otherwise=PARAGRAPH)
            case "cell":
                return CELL
            case "inline_tag":
                return self._marks.read_tag(source, otherwise="")
            case "parting_tag":
                return self._marks.read_tag(source, otherwise=OMISSION)
            case "stray_ticks":
                return ""
            case "emphasis":
                return "" if self._is_emphasis(found) else source
            case _:  # a definition, a citation, a fence, a footnote, a checkbox, a comment, a token, or struck-out text
                return OMISSION

    def _strip_nested(self, text: str) -> str:
        """Strip a label or an element's words, as a paragraph of its own, in which nothing waits for more."""
        if not text:
            return ""
        stripped = InlineParser(self._marks).feed(f" {text}{PARAGRAPH}")  # with the space, it is at no line's start
        return stripped[1:-1]

    def _read_raised(self, found: regex.Match[str]) -> str:
        """Return a superscript's text as a book's is read: a power stays one, and a note's mark goes."""
        text = self._strip_nested(found["raised"])
        start, end = found.span()
        before = found.string[max(0, start - _CONTEXT) : start]
        after = found.string[end : end + _CONTEXT]
        if is_raised_mark(text, before, after, follows_marks=self._has_note_marks):
            self._has_note_marks = True
            return OMISSION
        return read_superscript(text, before, after)

    def _is_emphasis(self, found: regex.Match[str]) -> bool:
        """Whether a run of *, _ or ~ opens or closes an emphasis, which is then noted.

        It is judged by its neighbours, since its partner may be sentences away.
        """
        run = found[0]
        symbol = run[0]
        left, right = _neighbours(found)
        is_snake_case = symbol == "_" and _is_in_spaced_word(left) and _is_in_spaced_word(right)
        if len(run) > 3 or is_snake_case:
            return False

        is_double = len(run) > 1
        is_between_digits = (left + right).isdigit()
        may_close = (is_double or not left.isspace()) and not is_between_digits
        if may_close and symbol in self._open_emphasis:
            self._open_emphasis.remove(symbol)
            return True
        if right.isspace():  # it opens nothing, and may close what was never seen to open
            return is_double and not left.isspace()
        if _opens_emphasis(found, left, right):
            self._open_emphasis.add(symbol)
            return True
        return False


def _neighbours(found: regex.Match[str]) -> tuple[str, str]:
    """Return the characters on both sides of a match. The end of the text counts as a space."""
    left = found.string[found.start() - 1]
    right = found.string[found.end() : found.end() + 1]
    return left, right or " "


def _opens_emphasis(found: regex.Match[str], left: str, right: str) -> bool:
    """Whether a run of *, _ or ~ that has no space after it opens an emphasis."""
    text = found.string
    run = found[0]
    is_double = len(run) > 1
    has_partner = text.find(run, found.end(), found.end() + _PARTNER_REACH) >= 0

    after_term = _is_in_spaced_word(left) or left == ")"
    before_term = _is_in_spaced_word(right) or right == "("
    if after_term and before_term:  # un**believ**able, but not a*b*c or 2**3
        return is_double and has_partner and right.isalpha()

    if run == "*":  # not *67, *.txt or *args
        if _CLOSING_STAR.search(text, found.end(), found.end() + REACH + 1):
            return True
        starts_word = not left.isalnum() and (right.isalpha() or right in "\"'“‘「([")
        return starts_word and not _DOUBTFUL_STAR.match(text, found.start())

    ends_word = left.isalnum() or right in ".,)"
    return is_double or has_partner or not ends_word


def _is_in_spaced_word(character: str) -> bool:
    return character.isalnum() and not is_unspaced(character)


def _host(url: regex.Match[str]) -> str:
    """Return a URL as people say it: without its scheme, its www and its path."""
    found = _HOST.match(url[0])
    if found and found["host"]:
        return found["host"]
    return OMISSION


def _decode_entity(entity: str) -> str:
    # Given an unknown name, `unescape` would take "&notes;" for "¬es;".
    is_known = entity.startswith("&#") or entity.removeprefix("&") in html5
    if not is_known:
        return entity
    return visible(html.unescape(entity))
