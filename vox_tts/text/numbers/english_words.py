"""The English words for a number whose kind is known, and the names of months, currencies and units."""

from typing import NamedTuple

from unicode_rbnf import RbnfEngine

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}


class Noun(NamedTuple):
    singular: str
    plural: str

    def for_count(self, number: str) -> str:
        return self.singular if number == "1" else self.plural


def _nouns(entries: str) -> dict[str, Noun]:
    """Return each symbol's noun, from a list of entries such as `km kilometer(s)`."""
    nouns = {}
    for entry in entries.split(","):
        symbol, name = entry.strip().split(" ", 1)
        nouns[symbol] = Noun(name.replace("(s)", ""), name.replace("(s)", "s"))
    return nouns


CURRENCIES = _nouns("$ dollar(s), € euro(s), £ pound(s), ₹ rupee(s)")
CENTS = {"$": Noun("cent", "cents"), "€": Noun("cent", "cents"), "£": Noun("penny", "pence")}
# Not m, s, in, L, W or V, which have other meanings.
UNITS = {"ft": Noun("foot", "feet")} | _nouns("""
    % percent, ° degree(s), °C degree(s) Celsius, ℃ degree(s) Celsius, °F degree(s) Fahrenheit,
    mg milligram(s), g gram(s), kg kilogram(s), oz ounce(s), lb pound(s), lbs pound(s),
    mm millimeter(s), cm centimeter(s), km kilometer(s), mi mile(s), mph mile(s) per hour, km/h kilometer(s) per hour,
    ml milliliter(s), mL milliliter(s), tsp teaspoon(s), tbsp tablespoon(s), ms millisecond(s), min minute(s),
    hr hour(s), Hz hertz, kHz kilohertz, MHz megahertz, GHz gigahertz, KB kilobyte(s), MB megabyte(s), GB gigabyte(s),
    TB terabyte(s), kW kilowatt(s), kWh kilowatt hour(s), mAh milliamp hour(s)
""")

_RULES = RbnfEngine.for_language("en")  # Unicode's CLDR


def cardinal(number: str) -> str:
    whole, point, decimals = number.replace(",", "").partition(".")
    words = _spell(whole, "numbering")
    if point:
        words += f" point {digits(decimals)}"
    return words


def ordinal(number: str) -> str:
    return _spell(number.replace(",", ""), "ordinal")


def year(number: str) -> str:
    return _spell(number, "numbering-year")


def digits(number: str) -> str:
    """Spell a number digit by digit."""
    return " ".join(cardinal(digit) for digit in number)


def clock(hour: str, minute: str | None) -> str:
    if minute is None or minute == "00":
        return cardinal(hour)
    if minute.startswith("0"):
        return f"{cardinal(hour)} oh {cardinal(minute)}"
    return f"{cardinal(hour)} {cardinal(minute)}"


def fraction(numerator: str, denominator: str) -> str:
    """Spell a proper fraction."""
    part = {"2": "half", "4": "quarter"}.get(denominator) or ordinal(denominator)
    if numerator != "1":
        part += "s"
    return f"{cardinal(numerator)} {part}"


def _spell(integer: str, rules: str) -> str:
    spelled = _RULES.format_number(int(integer), ruleset_names=[f"spellout-{rules}"])
    return spelled.text.replace("-", " ")
