"""Which kind a number in Chinese text is of, from its form and its neighbours, and how that is read."""

import regex
from cn2an import an2cn

from vox_tts.text.numbers import chinese_cues as cues
from vox_tts.text.numbers.grammar import INTEGER, MINUS, NUMBER, TO, Grammar, Span, is_plainly_an_amount, value_of

# A mark is part of a token only between other parts of it, and a comma only where it could part thousands.
_CLINGS = (
    r"(?:[\p{Latin}\p{Greek}\p{N}\p{Sc}%％‰°℃+\-−–~～/\\*×÷=^_#@&]"
    r"|(?<=[\p{Latin}\d])[.:](?=[\p{Latin}\d])|\.(?=\d)|(?<=\d)(?:[：．](?=\d)|[,，](?=\d{3}(?!\d))| (?=\d)"
    r"|(?: [-–+*/=×÷:] |—{1,2})(?=\d)))"
)
CHINESE = Grammar(token=f"{_CLINGS}++", end=f"(?!{_CLINGS})")

_CURRENCIES = {"¥": "元", "￥": "元", "$": "美元", "€": "欧元", "£": "英镑"}
_UNITS = {
    **{"mg": "毫克", "g": "克", "kg": "千克", "mm": "毫米", "cm": "厘米", "km": "公里", "km/h": "公里每小时"},
    **{"ml": "毫升", "mL": "毫升", "ms": "毫秒", "Hz": "赫兹", "kW": "千瓦", "kWh": "千瓦时", "mAh": "毫安时"},
    **{"°": "度", "°C": "摄氏度", "℃": "摄氏度", "°F": "华氏度"},
}
_UNIT = "|".join(sorted(_UNITS, key=len, reverse=True))
_YEAR, _MONTH, _DAY = "1[0-9]{3}|20[0-9]{2}", "0?[1-9]|1[0-2]", "0?[1-9]|[12][0-9]|3[01]"
_TIME = r"(?P<hour>[01]?[0-9]|2[0-4])[:：](?P<minute>[0-5][0-9])"


def _cardinal(number: str, counts: bool = False) -> str:
    whole, point, decimals = number.replace(",", "").partition(".")
    if number == "2" and counts:
        return "两"
    return regex.sub("^二(?=[千万亿])", "两", an2cn(whole)) + (point and f"点{_digits(decimals)}")


def _digits(number: str) -> str:
    return number.translate(str.maketrans("0123456789", "零一二三四五六七八九"))


def _amount(span: Span, counts: bool) -> str | None:
    """A number, or a range of two. One that falls is something else."""
    low, number = span["low"], span["number"]
    if low and value_of(low) >= value_of(number):
        return None
    return "到".join(_cardinal(each, counts) for each in (low, number) if each)


@CHINESE.rule(r"[0-9]{3,20}(?:[- ][0-9]{3,8}){0,4}")
def _code(span: Span) -> str | None:
    is_telephone = cues.after_telephone(span) or regex.fullmatch("1[3-9][0-9]{9}(?<!0000)", span[0])
    if cues.measuring(span) or not (is_telephone or cues.after_code(span)):
        return None
    digits = _digits(span[0]).replace("-", " ")
    return digits.replace("一", "幺") if is_telephone else digits


@CHINESE.rule(rf"(?P<year>{_YEAR})(?P<mark>[-/.])(?P<month>{_MONTH})(?P=mark)(?P<day>{_DAY})[日号號]?")
def _date(span: Span) -> str:
    return f"{_digits(span['year'])}年{an2cn(int(span['month']))}月{an2cn(int(span['day']))}日"


@CHINESE.rule(r"0(?P<number>[1-9])(?= ?[月日号號])|(?<=[点點时時分] ?)0[1-9](?= ?[分秒])")
def _padded(span: Span) -> str:
    return _digits(span["number"] or span[0])


@CHINESE.rule(rf"{_TIME}(?: ?{TO} ?{_TIME})?")
def _time(span: Span) -> str | None:
    hours, minutes = span.captures("hour"), span.captures("minute")
    is_time = len(hours) > 1 or cues.after_time_of_day(span) or "0" in (hours[0][0], minutes[0][0])
    if not (is_time or (minutes == ["30"] and int(hours[0]) > 1)) or cues.ratio(span) or cues.after_timing(span):
        return None
    return "到".join(map(_clock, hours, minutes))


def _clock(hour: str, minute: str) -> str:
    past = "" if minute == "00" else (_digits(minute) if minute[0] == "0" else _cardinal(minute)) + "分"
    return f"{_cardinal(str(int(hour)), counts=True)}点{past}"


@CHINESE.rule(rf"(?P<left>{INTEGER})[:：](?P<right>{INTEGER})")
def _ratio(span: Span) -> str | None:
    is_ratio = cues.ratio(span) or len(span["right"]) == 1
    return f"{_cardinal(span['left'])}比{_cardinal(span['right'])}" if is_ratio else None


@CHINESE.rule("[1-9]0(?= ?年代)")
def _decade(span: Span) -> str:
    return _cardinal(span[0])


@CHINESE.rule(rf"(?:(?P<low>{INTEGER}) ?(?:{TO}|—{{1,2}}) ?)?(?P<number>{INTEGER})(?={cues.NEXT}年(?![级級]))")
def _years(span: Span) -> str | None:
    """A date is read digit by digit, and a duration as an amount."""
    years = [each for each in (span["low"], span["number"]) if each]
    first, is_round = value_of(years[0]), years[0].endswith("00")
    is_long = cues.before_duration(span) or cues.after_duration(span)
    if not regex.fullmatch(_YEAR, years[0]):
        is_plain = first <= 12 or first >= 3000 or (first < 60 and first % 5 == 0) or is_round  # not 98年, 618年
        if first >= 10 and not cues.before_ago(span):  # nor 15年毕业, 到2100年
            is_plain = is_plain and not (cues.after_when(span) or (first < 100 and cues.before_event(span)))
        is_duration = not cues.before_month(span) and (is_long or is_plain) and not cues.after_era(span)
        return _amount(span, counts=not cues.after_ordinal(span)) if is_duration else None
    if cues.before_duration(span) and (is_round or first < 1900):
        return _amount(span, counts=True)
    is_doubtful = cues.before_duration(span) or ((is_round or first < 1900) and (is_long or cues.before_ago(span)))
    is_dated = cues.before_month(span) or cues.after_when(span) or not is_round or first == 2000
    return "到".join(map(_digits, years)) if is_dated and not is_doubtful else None


# After a character, a dash may also join a name, or two ends of a range: 歼-20, 8点-17点.
_SIGN = rf"(?P<minus>(?<=^|[\s\p{{P}}是为為温溫至到达達约約了低])(?<!\d\p{{Han}}{{1,2}} ){MINUS})?"
_RANGE = rf"(?:(?P<low>{NUMBER})(?P<same>[%％℃]|°C?)?(?:{TO}| {TO} |—{{1,2}}))?(?P<number>{NUMBER})"


@CHINESE.rule(rf"{_SIGN}{_RANGE} ?(?P<unit>[%％‰])")
@CHINESE.rule(rf"{_SIGN}(?P<low>{NUMBER})(?P<same>) ?[到至] ?(?P<number>{NUMBER}) ?(?P<unit>[%％‰])")
def _percentage(span: Span) -> str | None:
    if not (amount := _amount(span, counts=False)) or (span["minus"] and span["low"]):
        return None
    share = "千分之" if span["unit"] == "‰" else "百分之"
    return ("负" if span["minus"] else "") + share + (amount.replace("到", f"到{share}") if span["same"] else amount)


@CHINESE.rule(rf"{_SIGN}{_RANGE} ?(?P<unit>{_UNIT})")
def _measure(span: Span) -> str | None:
    unit = _UNITS[span["unit"]]
    is_giga = regex.fullmatch("(?:[2-5]|64|128|256|512)g", span[0]) or cues.before_data(span)  # networks, memory
    if is_giga or not (amount := _amount(span, counts="度" not in unit)):
        return None
    return ("" if not span["minus"] else "零下" if "氏" in unit else "负") + amount + unit


@CHINESE.rule(rf"(?P<currency>[¥￥$€£]){_RANGE}(?P<scale>[百千]?[万萬亿億]{{0,2}}+)(?![百千万萬亿億])")
def _money(span: Span) -> str | None:
    amount = None if cues.before_currency(span) or cues.after_currency(span) else _amount(span, counts=True)
    return amount and amount + span["scale"] + _CURRENCIES[span["currency"]]


@CHINESE.rule(r"(?P<above>[1-9][0-9]?)/(?P<below>[1-9][0-9]?|1000?)")
def _fraction(span: Span) -> str | None:
    """Else it may be a date, or a page."""
    above, below = span["above"], span["below"]
    is_fraction = int(above) < int(below) and (cues.after_share(span) or (cues.share(span) and int(below) <= 10))
    return f"{_cardinal(below)}分之{_cardinal(above)}" if is_fraction else None


@CHINESE.rule(rf"(?<=\d ?(?P<measure>\p{{Han}}{{1,2}}) ?){TO}(?P<number>{INTEGER})(?= ?(?:(?P=measure)|月))")
def _end_of_range(span: Span) -> str | None:
    number = span["number"]
    is_year = span["measure"] == "年" and regex.fullmatch(_YEAR, number) and not cues.before_duration(span)
    return "到" + (_digits(number) if is_year else _cardinal(number, cues.counting(span)))


@CHINESE.rule(rf"{_SIGN}{_RANGE}")
def _number(span: Span) -> str | None:
    low, number, is_ordinal = span["low"], span["number"], cues.after_ordinal(span)
    has_measure = is_ordinal or cues.measuring(span) or (cues.ranking(span) and len(number) <= 2)
    if span["same"] or cues.before_year(span) or cues.before_latin(span) or (cues.in_digits(span) and not is_ordinal):
        return None
    may_be_year = regex.fullmatch(rf"(?:19[1-9][0-9]|20(?!00)[0-9]{{2}})(?:\.(?:{_MONTH}))?", number)
    if may_be_year and not (is_ordinal or cues.after_total(span) or cues.before_yuan(span)):
        return None  # a year may come before any word: 2024台北
    if (low or number == "2") and cues.after_label(span):
        return None
    if has_measure:
        is_certain = is_ordinal or "2" not in (low, number) or cues.counting(span) or cues.ranking(span)  # not 2层
    elif "." in number:
        is_certain = not low and not (cues.before_han(span) and regex.fullmatch(rf"(?:{_MONTH})\.(?:{_DAY})", number))
    else:  # not 985高校, 房间302 or 2室
        is_amount = is_plainly_an_amount(number) or (cues.after_total(span) and not cues.before_han(span))
        is_certain = not low and is_amount and not (number == "2" and cues.before_han(span))
    amount = _amount(span, cues.counting(span) and not is_ordinal) if is_certain else None
    return amount and ("负" if span["minus"] else "") + amount
