"""Names of units of measurement, from the Unicode CLDR data in Babel."""

import re
from functools import cache

from l2s_dub.text.number_words import NUMBER, spell_decimal

# The CLDR symbols that are unambiguous after a number. "1 in 5", "5 pm" and "4K" contain no unit.
UNIT_SYMBOLS = frozenset(
    "nm μm mm cm m km ft yd mi ha m2 km2 m3 cm3 mL L gal tsp Tbsp μg mg g kg lb oz ms sec min hr yr yrs wks mph mpg "
    "km/h m/s kB MB GB TB Hz kHz MHz GHz W kW MW GW kWh hp V mA kJ kcal psi kPa ppm px dpi °C °F".split()
)
UNIT_ALIASES = {"ml": "mL", "l": "L", "tbsp": "Tbsp", "KB": "kB", "kph": "km/h", "KM": "km", "KG": "kg", "MPH": "mph"}
MEASUREMENT = rf"(?P<amount>{NUMBER})-?(?P<symbol>[°μA-Za-z][A-Za-z/]*[23]?)\b"  # 70mph, 5-km, 20m2


@cache
def load_unit_names() -> dict[str, tuple[str, str]]:
    """Return the singular and plural name of each of UNIT_SYMBOLS."""
    from babel import Locale
    from babel.units import format_unit

    locale = Locale("en")
    names = {}
    for unit in map(str, locale.unit_display_names):
        for count in (1, 2):
            short_form = format_unit(count, unit, "short", locale=locale)
            symbol = short_form[1:].strip().replace("²", "2").replace("³", "3")  # [1:] drops the count
            if symbol in UNIT_SYMBOLS:
                singular = format_unit(1, unit, "long", locale=locale).removeprefix("1 ")
                plural = format_unit(2, unit, "long", locale=locale).removeprefix("2 ")
                names[symbol] = (singular, plural)
    return names


def get_unit_name(symbol: str, is_singular: bool) -> str | None:
    """Return the singular or plural name of the unit `symbol`, or None if it is not a unit."""
    symbol = UNIT_ALIASES.get(symbol, symbol)
    if symbol not in UNIT_SYMBOLS and len(symbol) > 2:
        symbol = symbol.removesuffix("s")  # lbs, mins
    if symbol not in UNIT_SYMBOLS:
        return None
    singular, plural = load_unit_names()[symbol]
    return singular if is_singular else plural


def expand_measurement(match: re.Match[str], is_attributive: bool) -> str:
    """Expand a `match` of MEASUREMENT. The unit is singular if `is_attributive`, as in "a five kilometer run"."""
    is_singular = match["amount"] == "1" or is_attributive or "-" in match[0]
    name = get_unit_name(match["symbol"], is_singular)
    return f"{spell_decimal(match['amount'])} {name}" if name else match[0]
