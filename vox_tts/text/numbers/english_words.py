"""English for a number whose kind is known."""

from unicode_rbnf import RbnfEngine

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}


def _forms(names: str) -> dict[str, tuple[str, str]]:
    """Each symbol's singular and plural, from entries such as `km kilometer(s)`."""
    entries = (entry.strip().split(" ", 1) for entry in names.split(","))
    return {symbol: (name.replace("(s)", ""), name.replace("(s)", "s")) for symbol, name in entries}


CURRENCIES = _forms("$ dollar(s), € euro(s), £ pound(s), ₹ rupee(s)")
# Not m, s, in, L, W or V, which have other meanings.
UNITS = {"ft": ("foot", "feet")} | _forms("""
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
    return _spell(whole, "numbering") + (point and f" point {digits(decimals)}")


def ordinal(number: str) -> str:
    return _spell(number.replace(",", ""), "ordinal")


def year(number: str) -> str:
    return _spell(number, "numbering-year")


def digits(number: str) -> str:
    return " ".join(map(cardinal, number))


def clock(hour: str, minute: str | None) -> str:
    if minute in (None, "00"):
        return cardinal(hour)
    return f"{cardinal(hour)} {'oh ' * minute.startswith('0')}{cardinal(minute)}"


def fraction(numerator: str, denominator: str) -> str:
    part = {"2": "half", "4": "quarter"}.get(denominator) or ordinal(denominator)
    return f"{cardinal(numerator)} {part}{'s' * (numerator != '1')}"


def _spell(integer: str, rules: str) -> str:
    return _RULES.format_number(int(integer), ruleset_names=[f"spellout-{rules}"]).text.replace("-", " ")
