"""Expands amounts of money. Currency names come from the Unicode CLDR data in Babel."""

import re

from l2s_dub.text.number_words import NUMBER, SCALE_SUFFIXES, SCALE_WORD, spell_decimal, spell_integer, spell_number

CURRENCY_SYMBOLS = {"$": "USD", "£": "GBP", "€": "EUR", "¥": "JPY", "₹": "INR", "₩": "KRW", "₽": "RUB", "₦": "NGN"}
CURRENCY_CODES = [*CURRENCY_SYMBOLS.values(), "AUD", "CAD", "CHF", "CNY", "MXN", "NZD"]
MINOR_UNIT_NAMES = {"USD": ("cent", "cents"), "EUR": ("cent", "cents"), "GBP": ("penny", "pence")}

CURRENCY = f"(?:[{''.join(CURRENCY_SYMBOLS)}]|(?:{'|'.join(CURRENCY_CODES)}) (?=[0-9]))"  # "$", or "USD " in "USD 5"
PREFIXED_AMOUNT = (
    rf"(?:US)?(?P<currency>{CURRENCY}) ?(?P<amount>{NUMBER})"  # US$5
    rf"(?:-{CURRENCY}?(?P<range_end>{NUMBER}))?"  # $5-$10
    rf"(?P<scale>(?i:{'|'.join(SCALE_SUFFIXES)})|{SCALE_WORD})?"  # $5bn
    r"(?![A-Za-z0-9])"
)
SUFFIXED_AMOUNT = rf"(?P<amount>{NUMBER})(?P<currency>{CURRENCY})"  # 20€


def is_currency(word: str) -> bool:
    """Return whether `word` is a currency's symbol or ISO 4217 code."""
    return word in CURRENCY_SYMBOLS or word in CURRENCY_CODES


def get_currency_code(currency: str) -> str:
    """Return the ISO 4217 code of `currency`, which is a symbol or a code."""
    return CURRENCY_SYMBOLS.get(currency, currency.strip())


def get_currency_name(currency: str, is_singular: bool = False) -> str:
    """Return the name of `currency` without its country: "dollars", not "US dollars"."""
    from babel import numbers

    full_name = numbers.get_currency_name(get_currency_code(currency), count=1 if is_singular else 2, locale="en")
    return full_name.split()[-1]


def spell_major_and_minor_units(amount: str, currency: str) -> str:
    """Return the words for an `amount` of `currency` with two decimals, such as "one dollar fifty cents"."""
    major_digits, _, minor_digits = amount.partition(".")
    major_words = f"{spell_integer(major_digits or '0')} {get_currency_name(currency, major_digits == '1')}"
    if minor_digits == "00":
        return major_words
    singular, plural = MINOR_UNIT_NAMES[get_currency_code(currency)]
    minor_words = f"{spell_number(int(minor_digits))} {singular if minor_digits == '01' else plural}"
    return f"{major_words} {minor_words}" if major_digits.strip("0") else minor_words


def expand_prefixed_amount(match: re.Match[str], next_word: str, is_attributive: bool) -> str:
    """Expand a `match` of PREFIXED_AMOUNT. The currency is singular if `is_attributive`: "a five dollar bill".

    If `next_word` is a scale such as "million", the currency is omitted here, since it is spoken after that word.
    """
    currency, amount, range_end, scale = match.groups("")
    amount_words = spell_decimal(amount)
    if range_end:
        amount_words += f" to {spell_decimal(range_end)}"
    if re.match(SCALE_WORD, next_word):
        return amount_words
    has_two_decimals = len(amount.partition(".")[2]) == 2
    if has_two_decimals and not scale and not range_end and get_currency_code(currency) in MINOR_UNIT_NAMES:
        return spell_major_and_minor_units(amount, currency)
    is_singular = is_attributive or (amount_words == "one" and not scale)
    return f"{amount_words} {SCALE_SUFFIXES.get(scale.lower(), scale)} {get_currency_name(currency, is_singular)}"


def expand_suffixed_amount(match: re.Match[str]) -> str:
    """Expand a `match` of SUFFIXED_AMOUNT."""
    name = get_currency_name(match["currency"], is_singular=match["amount"] == "1")
    return f"{spell_decimal(match['amount'])} {name}"
