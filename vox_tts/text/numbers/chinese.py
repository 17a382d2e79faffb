"""The rules for numbers in Chinese text. Each tells a kind of number by its form and its neighbours, and spells it."""

import regex

from vox_tts.text.numbers import chinese_cues as cues
from vox_tts.text.numbers import chinese_words as words
from vox_tts.text.numbers.chinese_words import CURRENCIES, UNITS, cardinal, digits
from vox_tts.text.numbers.grammar import (
    DAY,
    INTEGER,
    MINUS,
    MONTH_NUMBER,
    NUMBER,
    TO,
    YEAR,
    Grammar,
    Span,
    fails_to_rise,
    is_plainly_an_amount,
    range_ends,
    value_of,
)

# What is part of a token, if it touches one.
_CLINGS = r"""(?x:
    [\p{Latin}\p{Greek}\p{N}\p{Sc}%％‰°℃+\-−–~～/\\*×÷=^_#@&＊＃]
    # Punctuation counts only between two other parts.
    | (?<=[\p{Latin}\d]) [.:] (?=[\p{Latin}\d])
    | \. (?=\d)
    | (?<=\d) (?:
        [：．] (?=\d)
        | [,，] (?= \d{3} (?!\d) )  # a comma that could part thousands
        | [ ] (?=\d)
        | (?: [ ] [-–+*/=×÷:] [ ] | —{1,2} ) (?=\d)
    )
)"""
CHINESE = Grammar(token=f"{_CLINGS}++", end=f"(?!{_CLINGS})")

_UNIT = "|".join(sorted(UNITS, key=len, reverse=True))
_TIME = r"(?P<hour>[01]?[0-9]|2[0-4])[:：](?P<minute>[0-5][0-9])"
# After most characters a dash is no minus, since it may also join a name, or two ends of a range: 歼-20, 8点-17点.
_SIGN = rf"(?P<minus>(?<=^|[\s\p{{P}}是为為温溫至到达達约約了低])(?<!\d\p{{Han}}{{1,2}} ){MINUS})?"
_LOW = rf"(?P<low>{NUMBER})(?P<low_unit>[%％℃]|°C?)?(?:{TO}| {TO} |—{{1,2}})"
_NUMBER_OR_RANGE = rf"(?:{_LOW})?(?P<number>{NUMBER})"

_MOBILE_NUMBER = regex.compile("1[3-9][0-9]{9}(?<!0000)")
_NETWORK_OR_MEMORY = regex.compile("(?:[2-5]|64|128|256|512)g")
_RECENT_YEAR = regex.compile(rf"(?:19[1-9][0-9]|20(?!00)[0-9]{{2}})(?:\.(?:{MONTH_NUMBER}))?")  # 2024, or 2024.5
_MONTH_AND_DAY = regex.compile(rf"(?:{MONTH_NUMBER})\.(?:{DAY})")


@CHINESE.rule(r"[0-9]{3,20}(?:[- ][0-9]{3,8}){0,4}")
def _code(span: Span) -> str | None:
    """A telephone number, in which 1 is 幺, or another code: 验证码是482913."""
    is_telephone = cues.after_telephone(span) or _MOBILE_NUMBER.fullmatch(span[0])
    if cues.measuring(span) or not (is_telephone or cues.after_code(span)):
        return None
    spelled = digits(span[0]).replace("-", " ")
    if is_telephone:
        return spelled.replace("一", "幺")
    return spelled


@CHINESE.rule(rf"(?P<year>{YEAR})(?P<mark>[-/.])(?P<month>{MONTH_NUMBER})(?P=mark)(?P<day>{DAY})[日号號]?")
def _date(span: Span) -> str:
    """A date: 2031-04-17."""
    return words.date(span["year"], span["month"], span["day"])


@CHINESE.rule(r"0(?P<number>[1-9])(?= ?[月日号號])|(?<=[点點时時分] ?)0[1-9](?= ?[分秒])")
def _padded(span: Span) -> str:
    """A leading zero, which is dropped in a date and said in a time: 04月, 3点05分."""
    return digits(span["number"] or span[0])


@CHINESE.rule(rf"{_TIME}(?: ?{TO} ?{_TIME})?")
def _time(span: Span) -> str | None:
    """A time of day, or a range of two: 下午3:15, 9:00-17:00."""
    if cues.ratio(span) or cues.after_stopwatch(span):
        return None
    hours = span.captures("hour")
    minutes = span.captures("minute")
    is_range = len(hours) > 1
    is_padded = hours[0].startswith("0") or minutes[0].startswith("0")
    is_half_past = minutes[0] == "30" and int(hours[0]) > 1
    if is_range or is_padded or is_half_past or cues.after_time_of_day(span):
        return "到".join(map(words.clock, hours, minutes))
    return None


@CHINESE.rule(rf"(?P<left>{INTEGER})[:：](?P<right>{INTEGER})")
def _ratio(span: Span) -> str | None:
    """A ratio or a score: 3:2."""
    if cues.ratio(span) or len(span["right"]) == 1:
        return f"{cardinal(span['left'])}比{cardinal(span['right'])}"
    return None


@CHINESE.rule("[1-9]0(?= ?年代)")
def _decade(span: Span) -> str:
    return cardinal(span[0])


@CHINESE.rule(rf"(?:(?P<low>{INTEGER}) ?(?:{TO}|—{{1,2}}) ?)?(?P<number>{INTEGER})(?={cues.OR_SO}年(?![级級]))")
def _years(span: Span) -> str | None:
    """A number before 年. A date is read digit by digit, and a duration as an amount."""
    years = range_ends(span)
    first = value_of(years[0])
    is_round = years[0].endswith("00")
    if not regex.fullmatch(YEAR, years[0]):
        if _is_duration(span, first, is_round):
            return _amount(span, counts=not cues.after_ordinal(span))
        return None

    may_be_duration = is_round or first < 1900
    if cues.before_duration(span):
        return _amount(span, counts=True) if may_be_duration else None
    if may_be_duration and (cues.after_duration(span) or cues.before_ago(span)):
        return None
    if not is_round or first == 2000 or cues.before_month(span) or cues.after_when(span):
        return "到".join(digits(year) for year in years)
    return None


def _is_duration(span: Span, years: float, is_round: bool) -> bool:
    """Whether a number before 年, which is outside 1000 to 2099, is certainly a length of time."""
    if cues.before_month(span) or cues.after_era(span):
        return False
    if cues.before_duration(span) or cues.after_duration(span):
        return True
    is_length = cues.as_length(span) or cues.before_ago(span) or cues.after_ordinal(span)
    if "2" in range_ends(span) and not is_length:  # an era's second year is 二年, and two years are 两年
        return False
    may_be_date = cues.after_when(span) or (years < 100 and cues.before_event(span))  # 到2100年, 15年毕业
    if years >= 10 and may_be_date and not cues.before_ago(span):
        return False
    return years <= 12 or years >= 3000 or is_round or (years < 60 and years % 5 == 0)  # not 98年, 618年


@CHINESE.rule(rf"{_SIGN}{_NUMBER_OR_RANGE} ?(?P<unit>[%％‰])")
@CHINESE.rule(rf"{_SIGN}(?P<low>{NUMBER})(?P<low_unit>) ?[到至] ?(?P<number>{NUMBER}) ?(?P<unit>[%％‰])")
def _percentage(span: Span) -> str | None:
    """A share of a hundred or a thousand: 25%, 10-15%, 10到15%."""
    amount = _amount(span, counts=False)
    if not amount or (span["minus"] and span["low"]):
        return None
    share = "千分之" if span["unit"] == "‰" else "百分之"
    if span["low_unit"]:
        amount = amount.replace("到", f"到{share}")
    return _sign(span) + share + amount


@CHINESE.rule(rf"{_SIGN}{_NUMBER_OR_RANGE} ?(?P<unit>{_UNIT})")
def _measure(span: Span) -> str | None:
    """An amount with its unit: 5kg, -3℃."""
    if _NETWORK_OR_MEMORY.fullmatch(span[0]) or cues.before_data(span):  # that g is no gram
        return None
    unit = UNITS[span["unit"]]
    amount = _amount(span, counts="度" not in unit)
    if not amount:
        return None
    is_temperature = "氏" in unit
    if span["minus"] and is_temperature:
        return "零下" + amount + unit
    return _sign(span) + amount + unit


@CHINESE.rule(rf"(?P<currency>[¥￥$€£]){_NUMBER_OR_RANGE}(?P<scale>[百千]?[万萬亿億]{{0,2}}+)(?![百千万萬亿億])")
def _money(span: Span) -> str | None:
    """Money whose currency no word nearby names as well: ¥1,200, $5万."""
    if cues.before_currency(span) or cues.after_currency(span):
        return None
    amount = _amount(span, counts=True)
    if not amount:
        return None
    return amount + span["scale"] + CURRENCIES[span["currency"]]


@CHINESE.rule(r"(?P<above>[1-9][0-9]?)/(?P<below>[1-9][0-9]?|1000?)")
def _fraction(span: Span) -> str | None:
    """A fraction, as in 约1/3. Without a cue it may be a date, or a page."""
    above = span["above"]
    below = span["below"]
    is_share = cues.after_share(span) or (cues.before_share(span) and int(below) <= 10)
    if int(above) >= int(below) or not is_share:
        return None
    return f"{cardinal(below)}分之{cardinal(above)}"


@CHINESE.rule(rf"(?<=\d ?(?P<measure>\p{{Han}}{{1,2}}) ?){TO}(?P<number>{INTEGER})(?= ?(?:(?P=measure)|月))")
def _end_of_range(span: Span) -> str | None:
    """The dash and the second number of a range whose ends each have their measure word: 8点-17点."""
    number = span["number"]
    if span["measure"] == "年" and regex.fullmatch(YEAR, number) and not cues.before_duration(span):
        return "到" + digits(number)
    return "到" + cardinal(number, counts=cues.counting(span))


@CHINESE.rule(rf"{_SIGN}{_NUMBER_OR_RANGE}")
def _number(span: Span) -> str | None:
    """A bare number, or a range of two: 第2名, 3-5天."""
    is_ordinal = cues.after_ordinal(span)
    if _may_be_another_kind(span, is_ordinal) or not (is_ordinal or _is_amount(span)):
        return None
    amount = _amount(span, counts=cues.counting(span) and not is_ordinal)
    if not amount:
        return None
    return _sign(span) + amount


def _may_be_another_kind(span: Span, is_ordinal: bool) -> bool:
    """Whether a bare number's neighbours show that it may be a year, a name or a code."""
    if span["low_unit"] or cues.before_year(span) or cues.before_latin(span):
        return True
    if (span["low"] or span["number"] == "2") and cues.after_label(span):
        return True
    if is_ordinal:
        return False
    if cues.in_digits(span):
        return True
    # A year may come before any word: 2024台北.
    return bool(_RECENT_YEAR.fullmatch(span["number"])) and not cues.after_total(span) and not cues.before_yuan(span)


def _is_amount(span: Span) -> bool:
    """Whether a bare number is certainly an amount, and if it is 2, certainly either 两 or 二."""
    number = span["number"]
    has_measure_word = cues.measuring(span) or (cues.ranking(span) and len(number) <= 2)
    if has_measure_word:
        return "2" not in range_ends(span) or cues.counting(span) or cues.ranking(span)  # not 2层
    if span["low"]:
        return False
    if cues.before_han(span):  # not 3.15晚会, 985高校 or 2室
        return is_plainly_an_amount(number) and number != "2" and not _MONTH_AND_DAY.fullmatch(number)
    return is_plainly_an_amount(number) or cues.after_total(span)  # not 房间302


def _amount(span: Span, counts: bool) -> str | None:
    """Spell a number, or a range of two. One that fails to rise is something else."""
    if fails_to_rise(span):
        return None
    return "到".join(cardinal(end, counts) for end in range_ends(span))


def _sign(span: Span) -> str:
    return "负" if span["minus"] else ""
