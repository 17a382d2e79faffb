"""Telling a style, such as "(A calm old man)", from an aside, such as "(Reuters)", in English and Chinese.

A style describes a voice or a manner, and is known by its words.
In doubt it is an aside, and so is spoken: a listener notices a description at once, and never notices a loss.
"""

import re
from collections import defaultdict
from typing import Literal

_Kind = Literal["voice", "speaker", "manner", "quality", "other"]

# Words that are about speaking itself.
_VOICE = """
    accent alto asmr baritone breathy diction drawl falsetto gravelly hoarse husky intonation lilt monotone mumble
    murmur mutter narrate narration nasal pace paced pitch pitched raspy scream shout sing soprano speak spoken tempo
    tenor timbre tone toned vocal voice voiced whisper yell
"""
# Who speaks.
_SPEAKERS = """
    adult anchor announcer boy child commentator gentleman girl grandfather grandma grandmother grandpa kid lady man
    narrator newscaster newsreader pirate presenter robot speaker storyteller teen teenager villain woman
"""
# How they speak.
_MANNERS = """
    afraid aggressive airy amused anger angry animated annoyed anxious apologetic articulate authoritative bitter
    booming bored breathless brisk calm casual cheerful cheery chuckle commanding confident conversational crisp cry
    curious deadpan depressed desperate disappointed disgusted dramatic dreamy eager elderly emotional empathetic
    energetic enthusiasm enthusiastic excited excitement expressive fast fearful female firm formal friendly
    frightened frustrated furious gasp gentle gently giggle gloomy grief gruff grumpy happy hesitant hurried hushed
    impatient ironic joy joyful laugh lively loud male melancholic melancholy mellow melodic menacing mischievous
    mocking mysterious nervous neutral panicked passion passionate playful polite quick quiet reassuring relaxed
    resonant robotic sad sarcastic scared seductive serious shaky shocked shy sigh sleepy slow smile smooth sob soft
    solemn somber sombre soothing sorrowful stern sultry surprised sweet tearful tears tender tense terrified
    thoughtful tired tremble upbeat velvety warm weary wistful worried
"""
# These describe much else, so one of them alone shows nothing.
_QUALITIES = """
    aged american australian beat bright british captain clear cold dark deep documentary dry fifties flat forties
    guide high host indian irish kind light little low mature measured middle music natural news old piano pop
    professional radio rich rough scottish seventies sharp sixties song southern steady strong style teacher thin
    thirties twenties urgent volume wise year young
"""
# These count for nothing.
_FILLERS = """
    a an and at bit but every extremely for gradually her his in less more much of on or quite rather slightly
    somewhat the their through to very with without yet
"""

_REMARKS = {"clearly", "naturally", "seriously"}  # on what is said, and not on how

_SPEAKER_WORDS = frozenset(_SPEAKERS.split())
_FILLER_WORDS = frozenset(_FILLERS.split())
_KINDS: dict[str, _Kind] = {
    **dict.fromkeys(_QUALITIES.split(), "quality"),
    **dict.fromkeys(_MANNERS.split(), "manner"),
    **dict.fromkeys(_VOICE.split(), "voice"),
}

_CHINESE_VOICE = (
    "[声聲嗓尾口鼻颤]音|音[色质域量强调高]|[语語][气氣速调調]|口吻|腔调|[男女童轻低小大高柔气]声|[男女][高中低]音|耳语|方言|朗读|朗诵"
    "|(?:四川|东北|广东|河南|上海|天津|山东|陕西|闽南|普通|北京|台湾)[话腔]|[粤吴]语|背景噪[声音]"
)
_CHINESE_SPEAKERS = (
    "[男女]性|[男女][生孩人士]|少[年女]|[青中老]年|老[人者]|[儿孩]童|小孩|大叔|御姐|萝莉|爷爷|奶奶"
    "|主播|主持人|播音员|旁白|解说"
)
_CHINESE_MANNERS = (
    "年[轻輕]|相声演员|[快慢]一?点"
    "|[温溫][柔暖和]|低沉|沙哑|浑厚|磁性|清[脆澈晰亮冷]|甜美|明亮|苍老|[沉稳]稳|沉郁|从容|慈祥|知性|[严嚴]肃|威严|活泼|可爱|俏皮|慵懒|亲切|热情"
    "|冷[漠淡静酷]|平[静靜淡和缓]|[开開]心|高[兴興]|快乐|欢快|喜悦|兴奋|激动|愤怒|生气|悲[伤痛]|伤心|难过|哽咽|哭[腔泣]|颤抖|害怕|恐惧|紧张|焦急|着急"
    "|惊[讶喜]|疲惫|无奈|委屈|害羞|撒娇|[微大苦冷]笑|笑着|叹[气息]|嘲讽|坚定|自信|深情|神秘|轻[柔快松]|[缓舒]慢|舒缓|[快慢]速|[偏稍很较][快慢]|急促"
)
_CHINESE_FILLERS = re.compile("一[位个個名点些]|非常|有点|略微|略带|带[着有]|[的地得很而又且用说]")
_CHINESE_TERM = re.compile(  # each group is named for its kind
    f"(?P<voice>{_CHINESE_VOICE})|(?P<speaker>{_CHINESE_SPEAKERS})|(?P<manner>{_CHINESE_MANNERS})"
)

_LONGEST = 1_000  # characters

_HAN = re.compile("[\u3400-\u9fff]")
_ENGLISH_WORD = re.compile(r"[^\W\d_]+")
_SUFFIX = re.compile(r"(?:ing|ed|(?<=ic)ally|ly|er|s)$")
_PREAMBLE = re.compile(r"^\s*(?:(?:read|say|speak) (?:it|this)|like|the(?= voice of))\b")
_COMPARISON = re.compile(r"(?:\b(?:like|as if|as though)\b|像|仿佛|如同|宛如)[^，。；,;]*")  # to the end of its clause
_SIGN_OF_STATEMENT = re.compile(
    r"""(?x)
    ^ \W* (?:the|his|her|my|our|their|your|this|that|these|those) \b
    | \b (?:i|you|he|she|it|we|they|is|are|was|were|has|had|have|said|did|will|would|could|from|by|see) \b
    | [我你您他她了?？]
    | [人者孩] [很在]
    | \d (?! \d* (?: .year | s\b | 多?岁 ) )  # a number that is no age
    """
)
_POSSIBLE_SUBJECT_AND_VERB = re.compile(
    r"""(?x)
    \b (?P<subject> [a-z]+ ) (?<!ly) [ ]
    (?= (?P<verb> [a-z]+ (?: ed | (?<![su])s ) ) \b )
    """
)
_NAMED_VOICE = re.compile(r"\W*(?:\w+\W+){1,3}(?:voice|accent|tone)\W*")  # Texan accent


def describes_voice(text: str) -> bool:
    """Whether the words inside a leading bracket are a style.

    They are if they state nothing, and most of them describe a voice, or some do and one is about speaking.
    """
    if len(text) > _LONGEST:
        return False
    text = _PREAMBLE.sub("", text.casefold())
    literal = _COMPARISON.sub("", text)  # a voice may be compared with anything
    counts = _count_kinds(literal)
    if not counts["voice"] and not counts["manner"]:  # a speaker alone must be all that there is
        return counts["speaker"] > 0 and not _count_kinds(text)["other"] and not _is_statement(text)

    is_exclamation = "!" in literal or "！" in literal
    if _is_statement(literal) or (is_exclamation and counts["other"]):
        return False
    descriptive_share = 1 - counts["other"] / sum(counts.values())
    if descriptive_share > 0.5:
        return True
    telling_words = counts["voice"] + counts["manner"] + counts["speaker"]
    if counts["voice"] and telling_words >= 2 and descriptive_share > 0.2:
        return True
    return bool(_NAMED_VOICE.fullmatch(literal))


def _is_statement(text: str) -> bool:
    """Whether the text tells of something, as "A woman sighs" and "Tom shouted" do."""
    for subject, verb in _POSSIBLE_SUBJECT_AND_VERB.findall(text):
        kind = _kind_of(subject)
        may_be_name = kind == "other" and subject not in _FILLER_WORDS
        if kind == "speaker" or (may_be_name and _kind_of(verb) != "other"):
            return True
    return bool(_SIGN_OF_STATEMENT.search(text))


def _count_kinds(text: str) -> defaultdict[str, float]:
    """Count the words of each kind. Two Chinese characters that belong to no known word count as one "other"."""
    counts: defaultdict[str, float] = defaultdict(float)
    for term in _CHINESE_TERM.finditer(text):
        counts[str(term.lastgroup)] += 1
    unknown = _CHINESE_FILLERS.sub("", _CHINESE_TERM.sub(" ", text))
    counts["other"] += len(_HAN.findall(unknown)) / 2

    for word in _ENGLISH_WORD.findall(_HAN.sub(" ", text)):
        if word not in _FILLER_WORDS:
            counts[_kind_of(word)] += 1
    return counts


def _kind_of(word: str) -> _Kind:
    if word in _SPEAKER_WORDS:
        return "speaker"
    if word in _REMARKS:
        return "other"
    stem = _SUFFIX.sub("", word)
    forms = [
        word,
        stem,
        stem + "e",  # smiling
        re.sub(r"(.)\1$", r"\1", stem),  # sobbing
        re.sub("i$", "y", stem),  # happily
    ]
    for form in forms:
        if form in _KINDS:
            return _KINDS[form]
    return "other"
