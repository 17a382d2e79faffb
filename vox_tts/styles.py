"""Telling a description of a voice or a manner from an aside, by its words, in English and Chinese.

In doubt it is an aside, and so is spoken: a listener notices a description at once, and never notices a loss.
"""

import re
from typing import NamedTuple

# Words that are about speaking itself.
_VOICE = """
    accent alto asmr baritone breathy diction drawl falsetto gravelly hoarse husky intonation lilt monotone mumble
    murmur mutter narrate narration nasal pace paced pitch pitched raspy scream shout sing soprano speak spoken tempo
    tenor timbre tone toned vocal voice voiced whisper yell
"""
_SPEAKERS = """
    adult anchor announcer boy child commentator female gentleman girl grandfather grandma grandmother grandpa kid
    lady male man narrator newscaster newsreader pirate presenter robot speaker storyteller teen teenager villain
    woman
"""
_MANNERS = """
    afraid aggressive airy amused anger angry animated annoyed anxious apologetic articulate authoritative bitter
    booming bored breathless brisk calm casual cheerful cheery chuckle commanding confident conversational crisp cry
    curious deadpan depressed desperate disappointed disgusted dramatic dreamy eager elderly emotional empathetic
    energetic enthusiasm enthusiastic excited excitement expressive fast fearful firm formal friendly frightened
    frustrated furious gasp gentle gently giggle gloomy grief gruff grumpy happy hesitant hurried hushed impatient
    ironic joy joyful laugh lively loud melancholic melancholy mellow melodic menacing mischievous mocking mysterious
    nervous neutral panicked passion passionate playful polite quick quiet reassuring relaxed resonant robotic sad
    sarcastic scared seductive serious shaky shocked shy sigh sleepy slow smile smooth sob soft solemn somber sombre
    soothing sorrowful stern sultry surprised sweet tearful tears tender tense terrified thoughtful tired tremble
    upbeat urgent velvety warm weary wistful worried
"""
# These describe much else, so one of them alone shows nothing.
_QUALITIES = """
    aged american australian beat bright british captain clear cold dark deep documentary dry fifties flat forties
    french guide high host indian irish kind light little low mature measured middle music natural news old piano pop
    professional radio rich rough scottish seventies sharp sixties song southern steady strong style teacher thin
    thirties twenties volume wise year young
"""
_FILLERS = """
    a an and at bit but every extremely for gradually her his in less more much of on or please quite rather say
    slightly somewhat the their this through to very with without yet
"""

_LONGEST = 1_000  # characters

_ENGLISH_WORD = re.compile(r"[^\W\d_]+")
_ENDING = re.compile(r"(?:ing|ed|ly|er|s)$")
_REMARKS = {"clearly", "naturally", "seriously"}  # on what is said, and not on how
_STATEMENT = re.compile(
    r"^\W*(?:the|his|her|my|our|their|your|this|that|these|those)\b"
    r"|\b(?:i|you|he|she|it|we|they|is|are|was|were|has|had|have|said|did|will|would|could|from|by|see)\b"
    r"|[我你您他她了]|[?？!！]|\d{3}"
    r"|\A(?=.*\.\s*$).*\w(?:s|ed)\b"  # a full stop, and what may be a verb
)
_COMPARISON = re.compile(r"\b(?:like|as if|as though)\b.*|(?:像|仿佛|如同|宛如)[^，。；,;]*", re.DOTALL)

_CHINESE_VOICE = (
    "[声聲嗓尾口鼻颤]音|音[色质域量强调高]|[语語][气氣速调調]|口吻|腔调|[男女童轻低小大高柔气]声|[男女][高中低]音|耳语|方言|朗读|朗诵"
    "|(?:四川|东北|广东|河南|上海|天津|山东|陕西|闽南|普通|北京|台湾)[话腔]|[粤吴]语|背景噪[声音]"
)
_CHINESE_MANNER = (
    "[男女]性|[男女][生孩人士]|少[年女]|[青中老]年|老[人者]|年[轻輕]|[儿孩]童|小孩|大叔|御姐|萝莉|爷爷|奶奶|主播|主持人|播音员|旁白|解说|相声演员"
    "|[温溫][柔暖和]|低沉|沙哑|浑厚|磁性|清[脆澈晰亮冷]|甜美|明亮|苍老|[沉稳]稳|沉郁|从容|慈祥|知性|[严嚴]肃|威严|活泼|可爱|俏皮|慵懒|亲切|热情"
    "|冷[漠淡静酷]|平[静靜淡和缓]|[开開]心|高[兴興]|快乐|欢快|喜悦|兴奋|激动|愤怒|生气|悲[伤痛]|伤心|难过|哽咽|哭[腔泣]|颤抖|害怕|恐惧|紧张|焦急|着急"
    "|惊[讶喜]|疲惫|无奈|委屈|害羞|撒娇|[微大苦冷]笑|笑着|叹[气息]|嘲讽|坚定|自信|深情|神秘|轻[柔快松]|[缓舒]慢|舒缓|[快慢]速|[偏稍很较][快慢]|急促"
)
_CHINESE_FILLERS = re.compile("一[位个個名点些]|非常|有点|略微|略带|带[着有]|[的地得很而又且用说]")
_CHINESE_TERM = re.compile(f"(?P<voice>{_CHINESE_VOICE})|{_CHINESE_MANNER}")
_HAN = re.compile("[\u3400-\u9fff]")


class _Term(NamedTuple):
    """A word, or a Chinese character that belongs to no known word."""

    weight: float  # how surely it describes a voice: 0, 0.5 or 1
    is_about_speaking: bool = False
    length: float = 1  # in words


def describes_voice(text: str) -> bool:
    """Whether it states nothing, and most of its words describe a voice, or some do and one names it."""
    if len(text) > _LONGEST:
        return False
    text = _COMPARISON.sub("", text.casefold())
    if _STATEMENT.search(text):
        return False
    terms = _chinese_terms(text) + _english_terms(text)
    weight = sum(term.weight for term in terms)
    if weight < 1:
        return False
    share = sum(term.length for term in terms if term.weight) / sum(term.length for term in terms)
    is_named = any(term.is_about_speaking for term in terms)
    return share > 0.5 or (is_named and weight >= 2 and share > 0.2)


def _chinese_terms(text: str) -> list[_Term]:
    known = [_Term(1, bool(found["voice"]), len(found[0]) / 2) for found in _CHINESE_TERM.finditer(text)]
    others = _HAN.findall(_CHINESE_FILLERS.sub("", _CHINESE_TERM.sub(" ", text)))
    return known + [_Term(0, length=0.5)] * len(others)


def _english_terms(text: str) -> list[_Term]:
    words = _ENGLISH_WORD.findall(_HAN.sub(" ", text))
    return [_english_term(word) for word in words if word not in _FILLER_WORDS]


def _english_term(word: str) -> _Term:
    stem = _ENDING.sub("", word)
    # As in smiling, sobbing and happily.
    forms = (
        () if word in _REMARKS else (word, stem, f"{stem}e", re.sub(r"(.)\1$", r"\1", stem), re.sub("i$", "y", stem))
    )
    return next((_TERMS[form] for form in forms if form in _TERMS), _Term(0))


_FILLER_WORDS = frozenset(_FILLERS.split())
_TERMS = (
    dict.fromkeys(_QUALITIES.split(), _Term(0.5))
    | dict.fromkeys(_SPEAKERS.split() + _MANNERS.split(), _Term(1))
    | dict.fromkeys(_VOICE.split(), _Term(1, is_about_speaking=True))
)
