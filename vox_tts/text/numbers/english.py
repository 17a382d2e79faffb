"""The rules for numbers in English text. Each tells a kind of number by its form and its neighbours, and spells it."""

import regex

from vox_tts.text.numbers import english_cues as cues
from vox_tts.text.numbers import english_words as words
from vox_tts.text.numbers.english_cues import MONTH
from vox_tts.text.numbers.english_words import CENTS, CURRENCIES, MONTHS, SCALES, UNITS, Noun, cardinal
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

_CLINGS = r"""[^\s()\[\]{}"“”‘;—…]"""  # a character that is part of a token, if it touches one
_WORD_WITH_DIGIT = rf"(?={_CLINGS}*?\d){_CLINGS}++"
# A space doesn't part two numbers, nor does a sign between them: 10 000, 5 - 3, (555) 1234.
_JOINT = r"(?<=[\d%])\)? (?:[-–+*/=×x÷:^] )?(?=\p{Sc}?\d)"
_AREA_CODE_OPENS = r"\((?=\d{3}\) ?\d)"
_AREA_CODE_CLOSES = r"(?<=\d)\)(?=\d)"
_TOKEN_START = f"(?:{_AREA_CODE_OPENS}|(?<!{_CLINGS}))"
_ONLY_PUNCTUATION_FOLLOWS = rf"(?=[.,:!?'’]{{0,5}}+(?!{_CLINGS}))"
ENGLISH = Grammar(
    token=f"{_TOKEN_START}{_WORD_WITH_DIGIT}(?:(?:{_JOINT}|{_AREA_CODE_CLOSES}){_CLINGS}++)*+",
    end=rf"{_ONLY_PUNCTUATION_FOLLOWS}(?!{_JOINT}|\)\d)",
)

_RECENT_YEAR = "19[0-9]{2}|20(?!00)[0-9]{2}"
_DAY_THAT_IS_NO_MONTH = "1[3-9]|2[0-9]|3[01]"
_AM_OR_PM = r" ?[aApP](?:\.[mM](?=\.)|[mM]\b)"
_SIGN = rf"(?P<sign>{MINUS}|[+~])?"
_SCALED = rf"(?P<number>{NUMBER})(?P<scale>[kKmMbBT]|bn| (?:thousand|[mb]illion|trillion))?"
_UNIT_SYMBOL = "|".join(regex.escape(symbol) for symbol in sorted(UNITS, key=len, reverse=True))
_UNIT = f" ?(?P<unit>{_UNIT_SYMBOL})"
_PER = r"(?:/(?P<per>second|minute|hour|day|night|week|month|year|mile|gallon|person|user|seat|hr|mo|yr|kg|lb))?"
_MEASURE_SUFFIX = regex.compile(
    r"-(?:year|day|hour|page|word|mile|foot|meter|metre|pound|acre|seat|room|member|point)\b"
)

_PER_WORDS = {"hr": "hour", "mo": "month", "yr": "year", "kg": "kilogram", "lb": "pound"}
_SIGN_WORDS = {"-": "minus ", "\u2212": "minus ", "+": "plus ", "~": "about ", None: ""}


@ENGLISH.rule(r"(?:\+?1[-. ])?(?:\([0-9]{3}\) ?|[0-9]{3}[-.])[0-9]{3}[-.][0-9]{4}")
@ENGLISH.rule(r"\+(?=[-0-9 ]{12})[0-9]{1,3}(?:[- ][0-9]{2,4}){2,5}")
def _telephone(span: Span) -> str:
    """A North American or an international number: (555) 123-4567, +44 20 7946 0958."""
    groups = regex.findall("[0-9]+", span[0])
    spelled = ", ".join(words.digits(group) for group in groups)
    if span[0].startswith("+"):
        return f"plus {spelled}"
    return spelled


@ENGLISH.rule(r"[0-9]{3,20}(?:[- ][0-9]{3,6}){0,4}")
def _code(span: Span) -> str | None:
    """Digits that the word before them shows to be a code: Call 911, PIN 4821."""
    if not cues.after_code(span) or cues.counting(span) or cues.before_symbol(span):
        return None
    return _telephone(span)


@ENGLISH.rule(rf"(?P<year>{YEAR})(?P<mark>[-/])(?P<month>{MONTH_NUMBER})(?P=mark)(?P<day>{DAY})")
@ENGLISH.rule(rf"(?P<month>{MONTH_NUMBER})/(?P<day>{_DAY_THAT_IS_NO_MONTH})/(?P<year>{YEAR})")
@ENGLISH.rule(rf"(?P<day>{_DAY_THAT_IS_NO_MONTH})/(?P<month>{MONTH_NUMBER})/(?P<year>{YEAR})")
def _date(span: Span) -> str:
    """A date whose order is certain: 2031-04-17, 4/17/2031, 17/4/2031."""
    month = MONTHS[int(span["month"]) - 1]
    return f"{_the_day(span)} of {month} {words.year(span['year'])}"


@ENGLISH.rule(rf"(?P<day>{DAY})(?:st|nd|rd|th)? (?P<month>{MONTH})(?! \p{{Lu}}\p{{L}})")
def _day_and_month(span: Span) -> str | None:
    """A day before its month: 3 March."""
    if cues.before_noun(span) and not cues.after_on(span):  # 3 March babies
        return None
    return f"{_the_day(span)} of {span['month']}"


@ENGLISH.rule(rf"(?P<day>{DAY})(?:(?:[-–]| to )(?P<day>{DAY}))?")
def _days_of_month(span: Span) -> str | None:
    """A day or days after their month: May 5, May 5-7."""
    if not cues.after_month(span) or cues.after_in_month(span):
        return None
    if cues.before_noun(span) and not cues.after_on_month(span):  # by May 5 died
        return None
    return " to ".join(words.ordinal(day) for day in span.captures("day"))


@ENGLISH.rule(rf"(?P<hour>[01]?[0-9]|2[0-3])(?::(?P<minute>[0-5][0-9]))?(?P<am_or_pm>{_AM_OR_PM})?")
def _time(span: Span) -> str | None:
    """A time of day: 3pm, at 3:05."""
    hour = span["hour"]
    minute = span["minute"]
    am_or_pm = span["am_or_pm"]
    if am_or_pm:
        if am_or_pm.isalpha():  # with no space and no stop, as in 3pm
            am_or_pm = am_or_pm.upper()
        return f"{words.clock(hour, minute)} {am_or_pm.strip()}"
    if not minute or int(hour) == 0 or not cues.after_time_word(span) or cues.after_ratio(span):
        return None
    if minute != "00":
        return words.clock(hour, minute)
    if int(hour) <= 12:
        return f"{cardinal(hour)} o'clock"
    return f"{cardinal(hour)} hundred"


@ENGLISH.rule(r"(?P<decade>1[1-9][0-9]0|20[0-9]0)['’]?s|['’](?P<decade>[2-9]0)s")
def _decade(span: Span) -> str:
    """A decade: the 1990s, the '90s."""
    return regex.sub("y$", "ie", words.year(span["decade"])) + "s"


@ENGLISH.rule(r"(?P<decade>[2-9]0)['’]?s")
def _short_decade(span: Span) -> str | None:
    """A decade that could be seconds, but for the word before it: her 30s."""
    if not cues.after_period_word(span) or cues.before_noun(span):
        return None
    return _decade(span)


@ENGLISH.rule(rf"(?P<year>{YEAR})(?: ?[-–] ?(?P<year>{YEAR}))?")
def _years(span: Span) -> str | None:
    """A year, or a range of them: in 1984, 1914-1918."""
    years = span.captures("year")
    first = int(years[0])
    is_range = len(years) > 1
    if is_range and int(years[1]) <= first:
        return None
    if first in (1024, 2048) or cues.before_plural(span) or cues.before_symbol(span) or cues.as_quantity(span):
        return None
    counts = cues.counting(span)
    if counts and first < 1800:
        return None
    is_likely = first >= 1800 and not counts and (is_range or cues.near_year(span))
    if not is_likely and not cues.after_year_word(span):
        return None
    return " to ".join(words.year(year) for year in years)


@ENGLISH.rule(rf"(?P<number>{INTEGER})(?:st|nd|rd|th)(?P<compound>(?:-[a-z]{{2,20}}){{0,4}})")
def _ordinal(span: Span) -> str:
    """An ordinal: 21st, 3rd-largest."""
    return words.ordinal(span["number"]) + span["compound"].replace("-", " ")


@ENGLISH.rule(rf"{_SIGN}(?P<currency>[$€£])(?P<number>{INTEGER})\.(?P<cents>[0-9]{{2}}){_PER}")
def _price(span: Span) -> str | None:
    """Money with its cents: $3.50."""
    if cues.before_more_money(span) or _may_be_adjective(span):
        return None
    currency = span["currency"]
    whole = span["number"]
    cents = str(int(span["cents"]))
    whole_words = f"{cardinal(whole)} {CURRENCIES[currency].for_count(whole)}"
    cent_words = f"{cardinal(cents)} {CENTS[currency].for_count(cents)}"
    if cents == "0":
        price = whole_words
    elif whole == "0":
        price = cent_words
    elif currency == "$" or len(cents) == 1:
        price = f"{whole_words} and {cent_words}"
    else:  # four euros fifty
        price = f"{whole_words} {cardinal(cents)}"
    return _sign(span) + price + _per(span)


@ENGLISH.rule(rf"{_SIGN}(?P<currency>[$€£₹])(?:(?P<low>{NUMBER})(?: ?{TO} ?(?P=currency)|{TO}))?{_SCALED}{_PER}")
def _money(span: Span) -> str | None:
    """Money without cents: $20, $5-$10, $1.5 billion."""
    scale = span["scale"]
    has_cents = not scale and regex.search(r"\.[0-9]{2}", span[0])
    if has_cents or cues.before_more_money(span) or cues.before_symbol(span):
        return None
    amount = _amount(span)
    if not amount:
        return None
    if scale:
        amount += " " + SCALES.get(scale.lower(), scale.strip())
    return _with_unit(span, amount, CURRENCIES[span["currency"]])


# A dash between spaces needs a unit before it, since it may follow a label instead: Step 1 - 200 g.
_LOW_MEASURE = rf"(?P<low>{NUMBER})(?:(?P<low_unit>%|°[CF]?) ?{TO} ?|{TO})"
_NO_NETWORK = "(?![2-5]g)"  # 5g may be no weight


@ENGLISH.rule(rf"{_NO_NETWORK}{_SIGN}(?:{_LOW_MEASURE})?(?P<number>{NUMBER}){_UNIT}{_PER}")
def _measure(span: Span) -> str | None:
    """An amount with its unit: 5 kg, 10-15%."""
    if span["low_unit"] not in (None, span["unit"]) or cues.before_own_stop(span):
        return None
    amount = _amount(span)
    if not amount:
        return None
    return _with_unit(span, amount, UNITS[span["unit"]])


@ENGLISH.rule(rf"{_SIGN}(?P<low>{NUMBER})(?P<mark>{TO})(?P<number>{NUMBER})")
def _range(span: Span) -> str | None:
    """A range, as in pages 10-20. Without a cue it may be a date, a score or a name: 12-25, 2-3, 7-11."""
    if cues.before_symbol(span) or cues.after_month(span) or regex.fullmatch(_RECENT_YEAR, span["low"]):
        return None
    counts = cues.counting(span) and not cues.after_determiner(span)  # a 2-3 defeat leaves
    if span["mark"] in "~～" or counts or cues.after_range_word(span):
        return _amount(span)
    return None


@ENGLISH.rule(r"(?:(?P<whole>[1-9][0-9]?) )?(?P<above>[1-9])/(?P<below>[2-9]|10|16)")
def _fraction(span: Span) -> str | None:
    """A fraction, as in 1 1/2 cups. Without a cue it may be a date, or a rating."""
    above = span["above"]
    below = span["below"]
    is_share = cues.before_whole(span) or (cues.after_roughly(span) and int(below) < 5)
    if int(above) >= int(below) or not is_share or cues.after_on(span):
        return None
    fraction = words.fraction(above, below)
    if not span["whole"]:
        return fraction
    fraction = regex.sub("^one (?!e)", "a ", fraction)  # and a half, but and one eighth
    return f"{cardinal(span['whole'])} and {fraction}"


@ENGLISH.rule("50/50")
def _even_split(_: Span) -> str:
    return "fifty fifty"


@ENGLISH.rule(rf"{_SIGN}(?P<number>{NUMBER})(?P<scale>[MB]|bn)")
def _scaled(span: Span) -> str | None:
    """Millions or billions, as in 10M users.

    Without a cue it may be a name or a unit: 3M, seat 12B, 1.5M saline. K is too often one: 401k plans, 14K rings.
    """
    number = span["number"]
    if len(number) == 1 or value_of(number) <= 1:
        return None
    if cues.counting(span) or ("." in number and not cues.before_noun(span)):
        return f"{_sign(span)}{cardinal(number)} {SCALES[span['scale'].lower()]}"
    return None


@ENGLISH.rule(rf"(?P<number>{NUMBER})(?P<compound>(?:-(?=[a-z]*[aeiouy])[a-z]{{3,20}}){{1,4}})")
def _compound(span: Span) -> str | None:
    """A number that is joined to words: 2,000-year-old."""
    is_amount = is_plainly_an_amount(span["number"]) or _MEASURE_SUFFIX.match(span["compound"])
    if not is_amount or cues.after_month(span):
        return None
    return cardinal(span["number"]) + span["compound"].replace("-", " ")


@ENGLISH.rule(rf"{_SIGN}(?P<number>{NUMBER})(?P<plus>\+)?")
def _cardinal(span: Span) -> str | None:
    """A bare number: 12, ~350, 50+."""
    if cues.before_symbol(span) or cues.in_date(span) or cues.in_notation(span):
        return None
    number = span["number"]
    is_estimate = span["sign"] == "~" or (span["plus"] and "." not in number)
    if not is_estimate and not _is_amount(span, number):
        return None
    spelled = _sign(span) + cardinal(number)
    if span["plus"]:
        spelled += " plus"
    return spelled


def _is_amount(span: Span, number: str) -> bool:
    """Whether a bare number is read as an amount, and not as a name, a code, a version, a time or a year."""
    is_named = cues.after_name(span) or cues.after_label(span)
    decimals = number.partition(".")[2]
    if decimals:
        is_padded = decimals.endswith("0") and not cues.counting(span)  # upgrade to 3.10
        return len(decimals) == 1 or not (is_named or is_padded or cues.at_hour(span))  # Python 3.11, at 3.45

    is_round = regex.fullmatch("[1-9]00|[0-9]+000", number)
    if len(number) <= 2 or "," in number or is_round:
        return len(number) <= 4 or not cues.after_label(span)
    if is_named or number in ("404", "911") or cues.before_name(span) or cues.after_a(span):
        return False
    if cues.counting(span) and cues.as_kind(span) and not number.startswith("200"):
        return False
    if regex.fullmatch(YEAR, number):
        if number.startswith("200"):  # a year is then read in the same way
            return True
        may_be_year = int(number) >= 1900 or cues.after_year_word(span) or cues.after_determiner(span)
        return cues.counting(span) and not may_be_year
    if cues.counting(span):
        return True
    if len(number) == 3:  # not chmod 755
        return cues.after_opener(span) and not cues.after_determiner(span) and not cues.at_hour(span)
    return len(number) < 6 and number.endswith("00")


def _amount(span: Span) -> str | None:
    """Spell a signed number, or a range of two. One that fails to rise is something else, unless it is negative."""
    is_negative = span["sign"] in ("-", "\u2212")
    if fails_to_rise(span) and not is_negative:
        return None
    return _sign(span) + " to ".join(cardinal(end) for end in range_ends(span))


def _with_unit(span: Span, amount: str, unit: Noun) -> str | None:
    """Add the unit to an amount. It is singular in "a $5 bill", but could be either in "the $5 left"."""
    is_one = amount == _sign(span) + "one"
    if is_one or unit.singular == unit.plural or cues.after_a(span):
        return f"{amount} {unit.singular}{_per(span)}"
    if _may_be_adjective(span):
        return None
    return f"{amount} {unit.plural}{_per(span)}"


def _may_be_adjective(span: Span) -> bool:
    """Whether an amount may describe the noun after it: 35mm film, the $5 bill, two $5 bills."""
    if not cues.before_noun(span):
        return False
    if cues.after_determiner(span) or cues.after_adjective(span):
        return True
    if "currency" in span.re.groupindex:
        return cues.before_plural(span)
    return not cues.before_adverb(span)


def _the_day(span: Span) -> str:
    day = words.ordinal(span["day"])
    if cues.after_determiner(span):
        return day
    return f"the {day}"


def _sign(span: Span) -> str:
    return _SIGN_WORDS[span["sign"]]


def _per(span: Span) -> str:
    per = span["per"]
    if not per:
        return ""
    return f" per {_PER_WORDS.get(per, per)}"
