"""Which kind a number in English text is of, from its form and its neighbours."""

import regex

from vox_tts.text.numbers import english_cues as cues
from vox_tts.text.numbers import english_words as words
from vox_tts.text.numbers.english_cues import DAY, MONTH
from vox_tts.text.numbers.english_words import CURRENCIES, MONTHS, SCALES, UNITS, cardinal
from vox_tts.text.numbers.grammar import INTEGER, MINUS, NUMBER, TO, Grammar, Span, is_plainly_an_amount, value_of

_CLINGS = r"""[^\s()\[\]{}"“”‘;—…]"""
_WORD = rf"(?={_CLINGS}*?\d){_CLINGS}++"
# A space doesn't part two numbers, nor does a sign between them: 10 000, 5 - 3, (555) 1234.
_JOINT = r"(?<=[\d%])\)? (?:[-–+*/=×x÷:^] )?(?=\p{Sc}?\d)"
ENGLISH = Grammar(
    token=rf"(?:\((?=\d{{3}}\) ?\d)|(?<!{_CLINGS})){_WORD}(?:(?:{_JOINT}|(?<=\d)\)(?=\d)){_CLINGS}++)*+",
    end=rf"(?=[.,:!?'’]{{0,5}}+(?!{_CLINGS}))(?!{_JOINT}|\)\d)",
)

_YEAR, _RECENT = "1[0-9]{3}|20[0-9]{2}", "19[0-9]{2}|20(?!00)[0-9]{2}"
_TIME = r"(?P<hour>[01]?[0-9]|2[0-3])(?::(?P<minute>[0-5][0-9]))?(?P<half> ?[aApP](?:\.[mM](?=\.)|[mM]\b))?"
_SIGN = rf"(?P<sign>{MINUS}|[+~])?"
_SCALED = rf"(?P<number>{NUMBER})(?P<scale>[kKmMbBT]|bn| (?:thousand|[mb]illion|trillion))?"
_UNIT = f"(?: ?(?P<unit>{'|'.join(map(regex.escape, sorted(UNITS, key=len, reverse=True)))}))"
_PER = r"(?:/(?P<per>second|minute|hour|day|night|week|month|year|mile|gallon|person|user|seat|hr|mo|yr|kg|lb))?"
_PERIODS = {"hr": "hour", "mo": "month", "yr": "year", "kg": "kilogram", "lb": "pound"}
_SIGNS = {"-": "minus ", "\u2212": "minus ", "+": "plus ", "~": "about ", None: ""}
_MEASURED = regex.compile(r"-(?:year|day|hour|page|word|mile|foot|meter|metre|pound|acre|seat|room|member|point)\b")


@ENGLISH.rule(r"(?:\+?1[-. ])?(?:\([0-9]{3}\) ?|[0-9]{3}[-.])[0-9]{3}[-.][0-9]{4}")
@ENGLISH.rule(r"\+(?=[-0-9 ]{12})[0-9]{1,3}(?:[- ][0-9]{2,4}){2,5}")
def _telephone(span: Span) -> str:
    return "plus " * span[0].startswith("+") + ", ".join(map(words.digits, regex.findall("[0-9]+", span[0])))


@ENGLISH.rule(r"[0-9]{3,20}(?:[- ][0-9]{3,6}){0,4}")
def _code(span: Span) -> str | None:
    return _telephone(span) if cues.after_code(span) and not (cues.counting(span) or cues.before_symbol(span)) else None


@ENGLISH.rule(rf"(?P<year>{_YEAR})(?P<mark>[-/])(?P<month>0?[1-9]|1[0-2])(?P=mark)(?P<day>{DAY})")
@ENGLISH.rule(rf"(?P<month>0?[1-9]|1[0-2])/(?P<day>1[3-9]|2[0-9]|3[01])/(?P<year>{_YEAR})")
@ENGLISH.rule(rf"(?P<day>1[3-9]|2[0-9]|3[01])/(?P<month>0?[1-9]|1[0-2])/(?P<year>{_YEAR})")
def _date(span: Span) -> str:
    article, month = "" if cues.after_determiner(span) else "the ", MONTHS[int(span["month"]) - 1]
    return f"{article}{words.ordinal(span['day'])} of {month} {words.year(span['year'])}"


@ENGLISH.rule(rf"(?P<day>{DAY})(?:st|nd|rd|th)? (?P<month>{MONTH})(?! \p{{Lu}}\p{{L}})")
def _day_and_month(span: Span) -> str | None:
    if cues.before_noun(span) and not cues.after_on(span):  # 3 March babies
        return None
    return f"{'' if cues.after_determiner(span) else 'the '}{words.ordinal(span['day'])} of {span['month']}"


@ENGLISH.rule(rf"(?P<day>{DAY})(?:(?:[-–]| to )(?P<day>{DAY}))?")
def _days_of_month(span: Span) -> str | None:
    may_count = cues.after_in_month(span) or (cues.before_noun(span) and not cues.after_on_month(span))  # by May 5 died
    is_day = cues.after_month(span) and not may_count
    return " to ".join(map(words.ordinal, span.captures("day"))) if is_day else None


@ENGLISH.rule(_TIME)
def _time(span: Span) -> str | None:
    hour, minute, half = span["hour"], span["minute"], span["half"]
    if half:
        return f"{words.clock(hour, minute)} {half.strip() if ' ' in half or '.' in half else half.upper()}"
    if not (minute and int(hour) and cues.after_time_word(span)) or cues.after_ratio(span):
        return None
    return words.clock(hour, minute) + ("" if minute != "00" else " o'clock" if int(hour) <= 12 else " hundred")


@ENGLISH.rule(r"(?P<decade>1[1-9][0-9]0|20[0-9]0)['’]?s|['’](?P<decade>[2-9]0)s")
def _decade(span: Span) -> str:
    return regex.sub("y$", "ie", words.year(span["decade"])) + "s"


@ENGLISH.rule(r"(?P<decade>[2-9]0)['’]?s")
def _decade_or_seconds(span: Span) -> str | None:
    return _decade(span) if cues.after_period_word(span) and not cues.before_noun(span) else None


@ENGLISH.rule(rf"(?P<year>{_YEAR})(?: ?[-–] ?(?P<year>{_YEAR}))?")
def _years(span: Span) -> str | None:
    years = span.captures("year")
    if years != sorted(set(years)) or cues.before_plural(span) or cues.before_symbol(span):
        return None
    first, counts = int(years[0]), cues.counting(span)
    if first in (1024, 2048) or cues.as_quantity(span) or (counts and first < 1800):
        return None
    is_likely = first >= 1800 and (len(years) > 1 or cues.near_year(span)) and not counts
    return " to ".join(map(words.year, years)) if is_likely or cues.after_year_word(span) else None


@ENGLISH.rule(rf"(?P<number>{INTEGER})(?:st|nd|rd|th)(?P<compound>(?:-[a-z]{{2,20}}){{0,4}})")
def _ordinal(span: Span) -> str:
    return words.ordinal(span["number"]) + span["compound"].replace("-", " ")


@ENGLISH.rule(rf"{_SIGN}(?P<currency>[$€£])(?P<number>{INTEGER})\.(?P<cents>[0-9]{{2}}){_PER}")
def _price(span: Span) -> str | None:
    if cues.before_more_money(span) or _may_describe(span):
        return None
    whole, cents, currency = span["number"], str(int(span["cents"])), span["currency"]
    large = f"{cardinal(whole)} {CURRENCIES[currency][whole != '1']}"
    small = f"{cardinal(cents)} {(('penny', 'pence') if currency == '£' else ('cent', 'cents'))[cents != '1']}"
    both = f"{large} and {small}" if currency == "$" or len(cents) == 1 else f"{large} {cardinal(cents)}"
    return _SIGNS[span["sign"]] + (large if cents == "0" else small if whole == "0" else both) + _per(span)


@ENGLISH.rule(rf"{_SIGN}(?P<currency>[$€£₹])(?:(?P<low>{NUMBER})(?: ?{TO} ?(?P=currency)|{TO}))?{_SCALED}{_PER}")
def _money(span: Span) -> str | None:
    scale = span["scale"]
    has_cents = not scale and regex.search(r"\.[0-9]{2}", span[0])
    if has_cents or cues.before_more_money(span) or cues.before_symbol(span) or not (amount := _amount(span)):
        return None
    if scale:
        amount += f" {SCALES.get(scale.lower(), scale.strip())}"
    return _with_unit(span, amount, *CURRENCIES[span["currency"]])


# A dash between spaces may follow a label instead: Step 1 - 200 g.
@ENGLISH.rule(
    rf"(?![2-5]g){_SIGN}(?:(?P<low>{NUMBER})(?:(?P<same>%|°[CF]?) ?{TO} ?|{TO}))?(?P<number>{NUMBER}){_UNIT}{_PER}"
)
def _measure(span: Span) -> str | None:
    if span["same"] not in (None, span["unit"]) or cues.before_own_stop(span) or not (amount := _amount(span)):
        return None
    return _with_unit(span, amount, *UNITS[span["unit"]])


@ENGLISH.rule(rf"{_SIGN}(?P<low>{NUMBER})(?P<mark>{TO})(?P<number>{NUMBER})")
def _range(span: Span) -> str | None:
    """Else it may be a date, a score or a name: 12-25, 2-3, 7-11."""
    counts = cues.counting(span) and not cues.after_determiner(span)  # a 2-3 defeat leaves
    is_range = span["mark"] in "~～" or counts or cues.after_range_word(span)
    is_doubtful = cues.before_symbol(span) or cues.after_month(span) or regex.fullmatch(_RECENT, span["low"])
    return _amount(span) if is_range and not is_doubtful else None


@ENGLISH.rule(r"(?:(?P<whole>[1-9][0-9]?) )?(?P<above>[1-9])/(?P<below>[2-9]|10|16)")
def _fraction(span: Span) -> str | None:
    """Else it may be a date, or a rating."""
    whole, above, below = span["whole"], span["above"], span["below"]
    is_share = cues.before_whole(span) or (cues.after_roughly(span) and int(below) < 5)
    if int(above) >= int(below) or not is_share or cues.after_on(span):
        return None
    fraction = words.fraction(above, below)
    return f"{cardinal(whole)} and {regex.sub('^one (?!e)', 'a ', fraction)}" if whole else fraction


@ENGLISH.rule("50/50")
def _even_split(_: Span) -> str:
    return "fifty fifty"


@ENGLISH.rule(rf"{_SIGN}(?P<number>{NUMBER})(?P<scale>[MB]|bn)")
def _scaled(span: Span) -> str | None:
    """Else it may be a name or a unit: 3M, seat 12B, 1.5M saline. K is too often one: 401k plans, 14K rings."""
    number = span["number"]
    is_amount = len(number) > 1 and (cues.counting(span) or ("." in number and not cues.before_noun(span)))
    amount = f"{_SIGNS[span['sign']]}{cardinal(number)} {SCALES[span['scale'].lower()]}"
    return amount if is_amount and value_of(number) > 1 else None


@ENGLISH.rule(rf"(?P<number>{NUMBER})(?P<compound>(?:-(?=[a-z]*[aeiouy])[a-z]{{3,20}}){{1,4}})")
def _compound(span: Span) -> str | None:
    is_amount = is_plainly_an_amount(number := span["number"]) or _MEASURED.match(span["compound"])
    return cardinal(number) + span["compound"].replace("-", " ") if is_amount and not cues.after_month(span) else None


@ENGLISH.rule(rf"{_SIGN}(?P<number>{NUMBER})(?P<more>\+)?")
def _cardinal(span: Span) -> str | None:
    if cues.before_symbol(span) or cues.in_date(span) or cues.in_notation(span):
        return None
    if not (span["sign"] == "~" or (span["more"] and "." not in span[0]) or _is_amount(span, span["number"])):
        return None
    return _SIGNS[span["sign"]] + cardinal(span["number"]) + (" plus" if span["more"] else "")


def _is_amount(span: Span, number: str) -> bool:
    """Whether a bare number is read as one, and not as a name, a code, a version, a time or a year."""
    is_named = cues.after_name(span) or cues.after_label(span)
    if decimals := number.partition(".")[2]:
        is_padded = decimals.endswith("0") and not cues.counting(span)  # upgrade to 3.10
        return len(decimals) == 1 or not (is_named or is_padded or cues.at_hour(span))  # Python 3.11, at 3.45
    if len(number) <= 2 or "," in number or regex.fullmatch("[1-9]00|[0-9]+000", number):
        return not (cues.after_label(span) and len(number) > 4)
    if is_named or number in ("404", "911") or cues.before_name(span) or cues.after_a(span):
        return False
    if regex.fullmatch(_YEAR, number):
        may_be_year = int(number) >= 1900 or cues.after_year_word(span) or cues.after_determiner(span)
        return number.startswith("200") or (cues.counting(span) and not may_be_year)
    stands_alone = cues.after_opener(span) and not (cues.after_determiner(span) or cues.at_hour(span))  # not chmod 755
    return cues.counting(span) or (stands_alone if len(number) == 3 else len(number) < 6 and number.endswith("00"))


def _amount(span: Span) -> str | None:
    """A signed number, or a range of two. One that falls is something else."""
    low, number = span["low"], span["number"]
    if low and value_of(low) >= value_of(number) and span["sign"] in (None, "+", "~"):
        return None
    return _SIGNS[span["sign"]] + " to ".join(cardinal(each) for each in (low, number) if each)


def _with_unit(span: Span, amount: str, singular: str, plural: str) -> str | None:
    """It is singular in "a $5 bill", but could be either in "the $5 left"."""
    if singular == plural or amount == _SIGNS[span["sign"]] + "one" or cues.after_a(span):
        return f"{amount} {singular}{_per(span)}"
    return None if _may_describe(span) else f"{amount} {plural}{_per(span)}"


def _may_describe(span: Span) -> bool:
    """Whether it may stand before a noun as an adjective does: the $5 bill, a new 5 km road, two $5 bills."""
    is_introduced = cues.after_determiner(span) or cues.after_adjective(span)
    return (is_introduced and cues.before_noun(span)) or ("currency" in span.re.groupindex and cues.before_plural(span))


def _per(span: Span) -> str:
    return f" per {_PERIODS.get(span['per'], span['per'])}" if span["per"] else ""
