"""Reading one line as the label of a chapter: "Chapter 5: The Gate", "IV", "Erstes Buch", "第十二章", "Prologue"."""

from typing import NamedTuple

import regex

from vox_tts.documents.plain.numerals import CHINESE_NUMERALS, letters_of, value_of, value_of_words

# In characters.
LONGEST_LINE = 100
_LONGEST_IN_SMALL_LETTERS = 15

# The kinds of label that have no word.
DIGITS = "1"
NUMERAL = "I"  # Roman or Chinese, or a number in words

# One line with such a word is a heading. Any other word has to recur with a rising number.
_DIVISIONS = """
    chapter part book volume act scene canto letter stave kapitel teil buch akt aufzug szene chapitre partie livre acte
    scène capítulo capitulo capítol capitolo parte libro livro acto atto hoofdstuk rozdział kapitola luku fejezet bölüm
    bab chương глава часть розділ κεφάλαιο अध्याय الفصل פרק บทที่ 章 回 节 節 卷 巻 部 篇 话 話 幕 番外 장 화 부
"""
_KNOWN_KINDS = frozenset(map(letters_of, _DIVISIONS.split()))

# Other things that are counted on lines of their own.
_NO_DIVISIONS = """
    page pg seite página pagina стр 页 頁 figure fig plate table abbildung note footnote line step item question answer
    example exercise option rule speaker voice
"""
_OTHER_KINDS = frozenset(_NO_DIVISIONS.split())

_UNNUMBERED = regex.compile(
    r"""(?x)
    (?: (?=\p{Lu})
        (?i: (?: the \s )?
             (?P<word> prologue | epilogue | preface | foreword | afterword | introduction | conclusion | interlude
               | appendix | prolog | epilog | vorwort | vorrede | nachwort | einleitung | préface | épilogue
               | avant-propos | pr[óo]logo | ep[íi]logo | pref[aá]cio | prefazione | пролог | эпилог | предисловие
             )
        )
        (?: \.? | (?: [.:] | \s*+ [-–—]{1,2} ) \s*+ (?P<title> \p{Lu} [^.!?]*+ ) )
      | (?: 正文 \s++ )?
        (?P<word> 楔\s*子 | 引\s*子 | 序\s*[章言幕曲]? | 前\s*言 | 尾\s*[声聲] | [终終]章 | [后後]\s*[记記]
          | 番外篇? | 大[结結]局 | プロローグ | エピローグ | まえがき | あとがき | 프롤로그 | 에필로그 | 서장
        )
        (?: [\s:：·—]++ (?P<title> [^。]{1,30} ) )?
    )
    """
)

_NUMBER = rf"(?P<number> \d{{1,5}} | [{CHINESE_NUMERALS}]{{1,8}} )"
_EAST_ASIAN = regex.compile(
    rf"""(?x)
    # The book's or the volume's name may come first: 正文 第一章, 第一部分第001回.
    (?: [\p{{Han}}《》]{{1,12}} \s++ | 第 \w{{1,5}}? (?: [卷部篇] | 部分 ) (?: \s*+ \w{{1,12}} \s )? \s*+ )?
    [第제] \s?+ {_NUMBER} \s?+ (?P<word> [\p{{Han}}\p{{Hangul}}] ) (?: (?<=部) 分 )?+ (?P<rest> .{{0,45}} )
    | (?P<word> [卷巻] | 番外 ) [之第篇]? \s?+ {_NUMBER} (?P<rest> .{{0,45}} )
    | (?P<number> \d{{1,4}} ) (?P<word> [장화章] ) (?P<rest> \W .{{0,45}} | )
    """
)
_SENTENCE_MARKS = regex.compile(r"[，。；！？“”]")

_WORD = r"(?P<word> [\p{L}\p{M}]{2,15}+ )"
_NUMERAL = rf"(?P<number> \d{{1,4}}+ | [IVXLCⅠ-Ⅻ]{{1,9}}+ | (?<=\s) [ivx]{{1,7}}+ | [{CHINESE_NUMERALS}]{{1,5}}+ )"
_REST = r"(?P<rest> (?! [.,:\-–] \d ) [\s.:：、)）\-–—] .* | )"  # 1.5 and 10:30 are other numbers
_WITH_NUMERAL = [
    regex.compile(rf"(?x) {_WORD} \.? \s{{1,3}}+ {_NUMERAL} {_REST}"),  # a page number is further off
    regex.compile(rf"(?x) {_NUMERAL} \.? \s++ (?P<word> \p{{L}}++ ) (?P<rest> [.:] .* | )"),  # 3. Kapitel
    regex.compile(rf"(?x) (?P<word>) [(（]? {_NUMERAL} {_REST}"),
    regex.compile(rf"(?x) (?P<word> \p{{Lu}} [\p{{L}}\ ,.]{{2,30}}+ ) (?<=\S\ ) \#? {_NUMERAL} (?P<rest> \.? )"),
]
_WORDS = r"(?P<number> \p{L}++ (?: [\ \-] \p{L}++ ){0,2} )"
_AFTER_WORDS = r"(?P<rest> (?: [.:,] | \s*+ (?: [–—] | -- | -\s ) ) .* | )"
_WITH_WORDS = [
    regex.compile(rf"(?x) {_WORD} \s++ (?i: the \s )?+ {_WORDS} {_AFTER_WORDS}"),
    regex.compile(rf"(?x) (?i: the \s )?+ (?=\p{{Lu}}) {_WORDS} \s (?P<word> \p{{L}}++ ) {_AFTER_WORDS}"),
    regex.compile(rf"(?x) (?P<word>) (?=\p{{Lu}}) {_WORDS} (?P<rest> \.? )"),
]
_RUNS_ON = regex.compile(
    r"[\p{Lu}\p{Ll}'’]++(?<![IVXLC])(?:,? (?![ivx]++\b)[\p{Ll}'’]++){4}"
)  # as most lines do, and no label
_SENTENCE = regex.compile(r"\b\p{Ll}{2,}+[.!?]|[。！？]")
_WRAPPING = " \t\r\n\f\xa0\u3000\ufeff*_=~【】"
_SEPARATORS = " \t\xa0\u3000.,:：、·)）-–—】"


class Label(NamedTuple):
    """What a line would be as a heading. Only the lines around it can tell whether it is one.

    Attributes:
        kind: What the labels of one series share: their word, or `DIGITS` or `NUMERAL`.
        number: None for a name such as "Prologue", and for a number that can't be read.
        is_known: Whether its word is one that books are divided by.
    """

    kind: str
    number: int | None
    title: str
    is_known: bool
    is_spelled: bool = False

    @property
    def has_word(self) -> bool:
        return self.kind not in (DIGITS, NUMERAL)


def follows(before: Label | None, after: Label | None) -> bool:
    """Whether two labels are of one kind, and the second has the next number."""
    if before is None or after is None or before.number is None:
        return False
    return (after.kind, after.number) == (before.kind, before.number + 1)


def is_sentence(text: str) -> bool:
    """Whether a text is punctuated as prose is, and as few titles are."""
    return bool(_SENTENCE.search(text))


def read_label(line: str) -> Label | None:
    """Return the label that a line is, if it has the shape of one."""
    text = line.strip(_WRAPPING)
    if not text or len(text) > (_LONGEST_IN_SMALL_LETTERS if text[0].islower() else LONGEST_LINE):
        return None
    if _RUNS_ON.match(text):
        return None
    name = _UNNUMBERED.fullmatch(text)
    if name:
        return Label(letters_of(name["word"]), None, name["title"] or "", is_known=True)
    label = _read_east_asian(text) or _read_numbered(text) or _read_uncounted(text)
    return None if label and label.kind in _OTHER_KINDS else label


def _read_east_asian(text: str) -> Label | None:
    found = _EAST_ASIAN.fullmatch(text)
    if not found:
        return None
    title = found["rest"].lstrip(_SEPARATORS)
    is_glued = bool(title) and title == found["rest"]
    if is_glued and _SENTENCE_MARKS.search(title):  # 第二天，他走了。
        return None
    is_known = found["word"] in _KNOWN_KINDS
    if is_glued and not is_known:
        return None
    # 第一回合 and 第二部电影 are words, so a glued title needs a series, except after 章.
    is_sure = not is_glued or found["word"] == "章"
    return Label(found["word"], value_of(found["number"]), title, is_known and is_sure)


def _read_numbered(text: str) -> Label | None:
    for shape in (*_WITH_NUMERAL, *_WITH_WORDS):
        found = shape.fullmatch(text)
        if not found:
            continue
        is_spelled = shape in _WITH_WORDS
        word = letters_of(found["word"])
        is_known = word in _KNOWN_KINDS
        if shape is _WITH_NUMERAL[1] and not is_known:  # "3. Salt" has a title
            continue
        number = value_of_words(found["number"]) if is_spelled else value_of(found["number"])
        title = found["rest"].lstrip(_SEPARATORS)
        is_introduced = is_known and found["rest"].lstrip().startswith((":", "-", "–", "—"))
        if number is None or (title[:1].islower() and not is_introduced):  # "Chapter 2 was lost" is a sentence
            continue
        wordless = DIGITS if found["number"].isdecimal() else NUMERAL
        return Label(word or wordless, number, title, is_known and not text[0].islower(), is_spelled)
    return None


def _read_uncounted(text: str) -> Label | None:
    """Read a known word beside what may be a rare or misspelt number. It is a heading if a series lacks one."""
    words = text.split()
    if len(words) != 2 or not text.rstrip(".")[-1:].isalpha():
        return None
    kinds = _KNOWN_KINDS.intersection(map(letters_of, words))
    return Label(min(kinds), None, "", is_known=False) if kinds else None
