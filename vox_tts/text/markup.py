"""The markup inside a paragraph. Whatever could as well be plain text is left as it is."""

import html
from collections.abc import Iterator
from html.entities import html5

import regex

from vox_tts.text.blocks import BULLETS
from vox_tts.text.characters import CELL, OMISSION, PARAGRAPH, visible
from vox_tts.text.embedded import REASONING_TAGS
from vox_tts.text.marks import SSML_TAGS, Marks
from vox_tts.text.writing import LONGEST_DIRECTIVE, THAI_OR_LAO, UNSPACED, is_unspaced

_SPAN = "{0,300}+"  # how far to look for the end of a link's label, a code span or a tag
_CONTEXT = 3  # characters that a pattern may look back at

# In these scripts, the next word or a particle follows a URL without a space.
_AFTER_URL = rf"{UNSPACED}{THAI_OR_LAO}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}\p{{Hangul}}"
_URL_CHARACTER = rf"[[\w/#%&=+@$\-]--[{_AFTER_URL}]]"
_URL = (
    r"(?<![a-zA-Z0-9])(?i:(?:https?|ftp)://|www\.(?=\w))"
    rf"(?:[.,;:!?~]*+(?:{_URL_CHARACTER}|\([[\w%.,\-]--[{_AFTER_URL}]]*+\)))++"
)
_LABEL = rf"(?:\\.|[^\[\]\\]|\[[^\[\]]{_SPAN}\]){_SPAN}"
_TITLE = rf"""(?:\ ++(?:"[^"]{_SPAN}"|'[^']{_SPAN}'))?"""
_TARGET = rf"\((?:<[^<>]{_SPAN}>|(?:[^()\s]|\([^()\s]*+\))*+){_TITLE}\)"
# A bare word in parentheses is no address: [laughs](softly).
_IS_ADDRESS = r"(?=\((?:[<)]|[^()\s]*?(?:[/#]|[.:][a-zA-Z0-9])))"
_CITATION = rf"【[\d:]{{1,20}}+†[^【】]{_SPAN}"
_LINE_START = rf"(?<=[\n{PARAGRAPH}])"

_BLOCK_TAGS = "blockquote|br|d[dlt]|details|div|h[1-6r]|li|[ou]l|p|pre|summary|table|tbody|thead|tr"
_INLINE_TAGS = "a|abbr|b|center|cite|code|del|em|font|i|img|ins|kbd|mark|s|small|span|strong|su[bp]|u"
# An attribute needs its value, or "a<b and c>d" would hold a tag.
_ATTRIBUTES = r"""(?:\s++[\w:\-]++\ ?=\ ?(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++)|\sopen)*+\s*+/?"""
_RESPELLING = rf"<(?i:say-as|sub(?=[^<>]{{0,300}}?\salias\ ?=)){_ATTRIBUTES}(?<!/)>"
# A tag that stands in a sentence as a word does, and is not closed: "the <div> element".
_MENTION = (
    r"(?:(?<=[\p{L}\p{N},:(]\s?)(?<!\u2029)|(?=<\w++>\ \p{Ll})(?!<(?:speak|think)))"
    rf"<(?!(?i:[bh]r)>)(?P<element>\w++)>(?=[\s.,;:!?){UNSPACED}])(?!\s*+<|.{{0,300}}?</(?P=element)>)"
)

# In mid-sentence, a star may be a footnote's or a pointer's. It is emphasis if it has a partner.
_DOUBTFUL_STAR = r"(?<=[\p{L}\p{N},]\s)\*(?=\p{L})"
_CLOSING_STAR = r"(?<=[^\s*])\*(?!\d)"

# At any one place, the first that matches counts.
_CONSTRUCTS = {
    "escaped": rf"\\[!-/:-@\[-`{{-~【{regex.escape(BULLETS)}]",
    "entity": r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,31});",
    "code": rf"(?P<ticks>`++)(?P<literal>(?:[^`]|(?!(?P=ticks)(?!`))`++){_SPAN})(?P=ticks)",
    "mark": rf"\[(?P<kind>(?i:pause|voice))[:：](?P<value>[^\[\]{PARAGRAPH}]{{0,101}}+)\](?!{_IS_ADDRESS}{_TARGET})",
    "definition": (
        rf"{_LINE_START}\[[^\[\]^]{_SPAN}\]:\ *+(?:<?{_URL}>?|(?:\.*+/|mailto:)[!-~]++){_TITLE}\ *+(?=[\n{PARAGRAPH}])"
    ),
    "citation": rf"{_CITATION}】",
    "fence": rf"(?<=[:：.)]\ ?)```++[a-z][a-z0-9+#\-]*+\ *+(?={PARAGRAPH})",  # one that opens after a line's text
    "footnote": rf"{_LINE_START}\[\^[\w\-]{{1,30}}\]:|\[\^(?:\d{{1,4}}|[\w]{{2,30}}(?:-\w{{2,30}})?)\]",
    "task": rf"(?:{_LINE_START}|(?<=\d[.)]\ ))\[[\ xX]\](?=\s)",
    "link": rf"(?:(?<![\p{{L}}\p{{N}}])!)?\[(?P<label>{_LABEL})\]{_IS_ADDRESS}{_TARGET}",
    # But not two tags in a row, two citations, or a[i][j].
    "reference": rf"(?<![a-zA-Z0-9\]])\[(?!\d++\]|[a-zA-Z\-]++\]\[[a-zA-Z\-]++\])(?P<name>{_LABEL})\]\[[\w\-]*+\]",
    "url": rf"<{_URL}>|{_URL}",
    "comment": r"<!--(?:(?!<!--|-->).){0,2000}+-->",
    "mention": _MENTION,
    "respelling": rf"(?P<opening>{_RESPELLING})(?P<words>[^<\[]{_SPAN})</(?i:say-as|sub)>",
    "unfinished_respelling": rf"{_RESPELLING}[^<\[]{_SPAN}(?<!{PARAGRAPH})\Z",
    "line_break": rf"\\\n|</s>\s*+<s>|</?(?i:{_BLOCK_TAGS}){_ATTRIBUTES}>",
    "cell": rf"</?(?i:t[dh]){_ATTRIBUTES}>",
    "tag": rf"</?(?i:{_INLINE_TAGS}|{SSML_TAGS}){_ATTRIBUTES}>",
    "gap": rf"</?(?:break|mark|bookmark|{REASONING_TAGS}){_ATTRIBUTES}>|<\?xml{_ATTRIBUTES}\?>",
    "unfinished": (
        rf"(?:!?\[{_LABEL}(?:\]\([^()]{_SPAN})?|`++[^`]{_SPAN}|\{{[^{{}}]{{0,{LONGEST_DIRECTIVE}}}+"
        rf"|{_CITATION}|<(?:!--|\??[\w:\-]++\s++[\w:\-]++\ ?=)[^<>]{_SPAN}"
        rf"|{_DOUBTFUL_STAR}(?:(?!{_CLOSING_STAR}).){_SPAN})(?<!{PARAGRAPH})\Z"
    ),
    "stray_ticks": r"``++|(?<!\p{L})`|`(?!\p{L})",
    "emphasis": r"\*++(?!\u20e3)|_++|~~++",
}
# Each ends in an empty group, so that `lastgroup` names it.
_MARKUP = regex.compile("(?V1s)" + "|".join(f"(?:{pattern})(?P<{name}>)" for name, pattern in _CONSTRUCTS.items()))
_POSSIBLE_MARKUP = regex.compile(r"[\\&`\[!(（【<{*_~]|[hH][tT][tT]|[fF][tT][pP]|[wW]{3}")  # far quicker to search for
_BARE_URL = regex.compile(f"(?V1){_URL}")
_HOST = regex.compile(r"(?i)<?(?:\w++://)?(?:[^/@]*+@)?(?:www\.)?((?:[\w\-]++\.?)*+(?<!\.)|)")
_IS_DOUBTFUL_STAR, _FIND_CLOSING_STAR = regex.compile(_DOUBTFUL_STAR).match, regex.compile(_CLOSING_STAR).search
_NEEDS_ESCAPE = regex.compile(rf"[\\`*_~\[<&$]|^[{BULLETS}#>|]|【(?=[\d:])|:(?=//)|(?<=(?i:www))\.")


def escape(text: str) -> str:
    """Protect a segment's text, so that cleaning it a second time changes nothing."""
    return _NEEDS_ESCAPE.sub(r"\\\g<0>", text)


class Markup:
    """Strips the fragments of a text in turn. One that ends inside a link, a tag or code is finished with the next."""

    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        self._before = PARAGRAPH
        self._held = ""
        self._open_emphasis: set[str] = set()

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def feed(self, fragment: str) -> str:
        text = self._before + self._held + fragment
        plain, end = self._strip(text, len(self._before))
        self._before, self._held = text[:end][-_CONTEXT:], text[end:]
        if fragment.endswith(PARAGRAPH):
            self._open_emphasis.clear()
        return plain

    def _strip(self, text: str, position: int) -> tuple[str, int]:
        """The plain text from `position` on, and how far it could be read."""
        parts, end = [], len(text)
        for found in _find_markup(text, position):
            if found.lastgroup in ("unfinished", "unfinished_respelling"):
                end = found.start()
                break
            parts += [text[position : found.start()], self._read(found)]
            position = found.end()
        return "".join(parts) + text[position:end], end

    def _read(self, found: regex.Match[str]) -> str:
        match found.lastgroup:
            case "escaped":
                return found[0][1]
            case "mention":
                return found[0]
            case "code":
                return _BARE_URL.sub(_host, found["literal"])
            case "url":
                return _host(found)
            case "entity":
                return _decode(found[0])
            case "link" | "reference":
                return self._inside(found["label"] or found["name"]) or OMISSION
            case "mark":
                return self._marks.bracket(found[0], found["kind"], found["value"])
            case "respelling":
                return self._marks.element(found["opening"], self._inside(found["words"]))
            case "emphasis":
                return "" if self._is_emphasis(found) else found[0]
            case "line_break":
                return self._marks.tag(found[0], otherwise=PARAGRAPH)
            case "cell":
                return CELL
            case "tag":
                return self._marks.tag(found[0], otherwise="")
            case "gap":
                return self._marks.tag(found[0], otherwise=OMISSION)
            case "stray_ticks":
                return ""
            case _:
                return OMISSION

    def _inside(self, text: str | None) -> str:
        """As a paragraph of its own, in which nothing waits for more."""
        return Markup(self._marks).feed(f" {text}{PARAGRAPH}")[1:-1] if text else ""

    def _is_emphasis(self, found: regex.Match[str]) -> bool:
        """Judges a run of marks by its neighbours, as its partner may be sentences away."""
        marks, text = found[0], found.string
        left, right = text[found.start() - 1], text[found.end() : found.end() + 1] or " "
        if len(marks) > 3 or (marks[0] == "_" and _is_in_spaced_word(left) and _is_in_spaced_word(right)):
            return False
        is_double = len(marks) > 1
        if marks[0] in self._open_emphasis and (is_double or not left.isspace()) and not (left + right).isdigit():
            self._open_emphasis.remove(marks[0])
            return True
        if right.isspace():
            return is_double and not left.isspace()
        has_partner = text.find(marks, found.end(), found.end() + 100) >= 0
        if (_is_in_spaced_word(left) or left == ")") and (_is_in_spaced_word(right) or right == "("):
            opens = is_double and has_partner and right.isalpha()  # un**believ**able, but not a*b*c or 2**3
        elif marks == "*":  # not *67, *.txt or *args
            is_closed = bool(_FIND_CLOSING_STAR(text, found.end(), found.end() + 301))
            may_open = not left.isalnum() and (right.isalpha() or right in "\"'“‘「([")
            opens = is_closed or (may_open and not _IS_DOUBTFUL_STAR(text, found.start()))
        else:
            opens = is_double or has_partner or not (left.isalnum() or right in ".,)")
        if opens:
            self._open_emphasis.add(marks[0])
        return opens


def _find_markup(text: str, position: int) -> Iterator[regex.Match[str]]:
    while possible := _POSSIBLE_MARKUP.search(text, position):
        position = possible.start() + 1
        if found := _MARKUP.match(text, possible.start()):
            position = found.end()
            yield found


def _host(url: regex.Match[str]) -> str:
    """As people say an address: without its scheme, its www and its path."""
    host = _HOST.match(url[0])
    return (host and host[1]) or OMISSION


def _is_in_spaced_word(character: str) -> bool:
    return character.isalnum() and not is_unspaced(character)


def _decode(entity: str) -> str:
    # Given an unknown name, `unescape` would take "&notes;" for "¬es;".
    return visible(html.unescape(entity)) if entity[1] == "#" or entity[1:] in html5 else entity
