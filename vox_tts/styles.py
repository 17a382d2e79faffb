"""Telling a description of a voice or a manner from an aside, by its words, in English and Chinese.

In doubt it is an aside, and so is spoken: a listener notices a description at once, and never notices a loss.
"""

import re
from collections import defaultdict

# Words that are about speaking itself.
_VOICE = """
    accent alto asmr baritone breathy diction drawl falsetto gravelly hoarse husky intonation lilt monotone mumble
    murmur mutter narrate narration nasal pace paced pitch pitched raspy scream shout sing soprano speak spoken tempo
    tenor timbre tone toned vocal voice voiced whisper yell
"""
_SPEAKERS = """
    adult anchor announcer boy child commentator gentleman girl grandfather grandma grandmother grandpa kid lady man
    narrator newscaster newsreader pirate presenter robot speaker storyteller teen teenager villain woman
"""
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
_FILLERS = """
    a an and at bit but every extremely for gradually her his in less more much of on or quite rather slightly
    somewhat the their through to very with without yet
"""

_LONGEST = 1_000  # characters

_ENGLISH_WORD = re.compile(r"[^\W\d_]+")
_ENDING = re.compile(r"(?:ing|ed|(?<=ic)ally|ly|er|s)$")
_REMARKS = {"clearly", "naturally", "seriously"}  # on what is said, and not on how
_PREAMBLE = re.compile(r"^\s*(?:(?:read|say|speak) (?:it|this)|like|the(?= voice of))\b")
_COMPARISON = re.compile(r"(?:\b(?:like|as if|as though)\b|像|仿佛|如同|宛如)[^，。；,;]*")
_STATEMENT = re.compile(
    r"^\W*(?:the|his|her|my|our|their|your|this|that|these|those)\b"
    r"|\b(?:i|you|he|she|it|we|they|is|are|was|were|has|had|have|said|did|will|would|could|from|by|see)\b"
    r"|[我你您他她了?？]|[人者孩][很在]"
    r"|\d(?!\d*(?:.year|s\b|多?岁))"  # a number that is no age
)
_POSSIBLE_VERB = re.compile(r"\b([a-z]+)(?<!ly) (?=([a-z]+(?:ed|(?<![su])s))\b)")  # after its subject
_NAMED_VOICE = re.compile(r"\W*(?:\w+\W+){1,3}(?:voice|accent|tone)\W*")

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
_CHINESE_TERM = re.compile(
    f"(?P<voice>{_CHINESE_VOICE})|(?P<speaker>{_CHINESE_SPEAKERS})|(?P<manner>{_CHINESE_MANNERS})"
)
_HAN = re.compile("[\u3400-\u9fff]")

_FILLER_WORDS = frozenset(_FILLERS.split())
_KINDS = (
    dict.fromkeys(_QUALITIES.split(), "quality")
    | dict.fromkeys(_MANNERS.split(), "manner")
    | dict.fromkeys(_VOICE.split(), "voice")
)


def describes_voice(text: str) -> bool:
    """Whether it states nothing, and its words mostly describe a voice, or some do and one is about speaking."""
    if len(text) > _LONGEST:
        return False
    text = _PREAMBLE.sub("", text.casefold())
    plain = _COMPARISON.sub("", text)
    words = _count_words(plain)
    if not (words["voice"] or words["manner"]):  # a speaker alone must be all that there is
        return bool(words["speaker"]) and not (_count_words(text)["other"] or _is_statement(text))
    if _is_statement(plain) or (words["other"] and re.search("[!！]", plain)):
        return False
    share = 1 - words["other"] / sum(words.values())
    has_more = words["voice"] + words["manner"] + words["speaker"] >= 2
    return share > 0.5 or bool(words["voice"] and has_more and share > 0.2) or bool(_NAMED_VOICE.fullmatch(plain))


def _is_statement(text: str) -> bool:
    for subject, verb in _POSSIBLE_VERB.findall(text):
        is_unknown = _kind_of(subject) == "other" and subject not in _FILLER_WORDS
        if _kind_of(subject) == "speaker" or (is_unknown and _kind_of(verb) != "other"):
            return True
    return bool(_STATEMENT.search(text))


def _count_words(text: str) -> defaultdict[str, float]:
    """By kind. Two Chinese characters that belong to no known word count as one other."""
    words = defaultdict[str, float](float)
    for found in _CHINESE_TERM.finditer(text):
        words[str(found.lastgroup)] += 1
    words["other"] += len(_HAN.findall(_CHINESE_FILLERS.sub("", _CHINESE_TERM.sub(" ", text)))) / 2
    for word in _ENGLISH_WORD.findall(_HAN.sub(" ", text)):
        if word not in _FILLER_WORDS:
            words[_kind_of(word)] += 1
    return words


def _kind_of(word: str) -> str:
    if word in _SPEAKERS.split():
        return "speaker"
    if word in _REMARKS:
        return "other"
    stem = _ENDING.sub("", word)
    # As in smiling, sobbing and happily.
    forms = word, stem, f"{stem}e", re.sub(r"(.)\1$", r"\1", stem), re.sub("i$", "y", stem)
    return next((_KINDS[form] for form in forms if form in _KINDS), "other")
