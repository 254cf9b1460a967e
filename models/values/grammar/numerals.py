"""Numbers: signs, separators, fractions, multipliers and ordinals. Arithmetic is exact."""

import re
from fractions import Fraction
from typing import NamedTuple

from slu_prob.models.values.grammar.chart import Rule
from slu_prob.models.values.grammar.context import Context

_MAX_DIGITS = 15  # a longer integer is an identifier, which a JSON reader might round
_MAX_EXPONENT = 30
# After translation to a decimal point. Groups have three digits, or two in Indian numbers.
_DECIMAL = re.compile(r"(?:0|[1-9]\d*|[1-9]\d{0,2}(?:(?:,\d\d)*|(?:,\d{3})*),\d{3})?(?:\.\d+)?")
_FRACTION = re.compile(r"([1-9]\d*)/([1-9]\d*)")
_SWAPPED_SEPARATORS = str.maketrans(",.", ".,")


class Integer(NamedTuple):
    """An unsigned integer, with its number of digits including leading zeros."""

    value: int
    width: int
    is_spelled: bool = False


_ONE = Integer(1, 1, is_spelled=True)


def _read_integer(_: Context, integer: Integer) -> Fraction | None:
    """Reject identifiers such as "007", which conversion would corrupt."""
    is_number = integer.width == len(str(integer.value)) <= _MAX_DIGITS
    return Fraction(integer.value) if is_number else None


def _read_decimal(context: Context, literal: str) -> Fraction | None:
    """Apply the language's separators, or else the opposite ones if only they fit, as in "2,5"."""
    spellings = [literal, literal.translate(_SWAPPED_SEPARATORS)]
    if context.conventions.has_decimal_comma:
        spellings.reverse()
    elif not re.search(r"\.|,\d\d$", literal):  # "1,2" may be a list
        spellings.pop()
    for spelling in spellings:
        if _DECIMAL.fullmatch(spelling := spelling.replace(" ", ",")):
            digits = spelling.replace(",", "")
            return Fraction(digits) if len(digits.partition(".")[0]) <= _MAX_DIGITS else None
    return None


def _read_grouped_ordinal(context: Context, literal: str) -> int | None:
    number = _read_decimal(context, literal)
    return int(number) if number and number.denominator == 1 else None


def _read_fraction(_: Context, literal: str) -> Fraction | None:
    """Reject most improper fractions, since "24/7" and "10/10" are not quotients."""
    match = _FRACTION.fullmatch(literal)
    is_quotient = match and (int(match[1]) < int(match[2]) <= 100 or match[2] in ("2", "4", "8"))
    return Fraction(literal) if is_quotient else None


def _join_decimals(_: Context, whole: Integer | None, decimals: Integer) -> Fraction:
    """Read "point twenty five", whose decimals are not single digits."""
    return (whole.value if whole else 0) + Fraction(decimals.value, 10**decimals.width)


def _read_ratio(_: Context, part: Fraction, whole: Fraction) -> Fraction | None:
    """Read "one out of three", but not a rating such as "4 out of 5"."""
    return part / whole if part < whole and whole not in (5, 10, 100) else None


def _build_fraction(_: Context, numerator: Integer, denominator: int) -> Fraction | None:
    """Reject a compound ``denominator``, which has absorbed words of the numerator."""
    is_simple = denominator < 100 or str(denominator).rstrip("0") == "1"
    return Fraction(numerator.value, denominator) if is_simple else None


def _read_unit_fraction(context: Context, ordinal: int) -> Fraction | None:
    """Read "a third", but not "a second" or "a hundred and first"."""
    return _build_fraction(context, _ONE, ordinal) if ordinal > 2 else None


def _read_one_over_ordinal(_: Context, numerator: Integer, ordinal: int) -> Fraction | None:
    return Fraction(1, ordinal) if numerator == _ONE and ordinal > 2 else None


def _add_fraction(_: Context, whole: Integer, fraction: Fraction) -> Fraction | None:
    return whole.value + fraction if fraction < 1 and whole.value < 1000 else None


def _raise_to_power(
    _: Context, base: Fraction, sign: int | None, power: Integer
) -> Fraction | None:
    return base ** ((sign or 1) * power.value) if power.value <= _MAX_EXPONENT else None


def _scale_by_power(
    context: Context, number: Fraction, sign: int | None, power: Integer
) -> Fraction | None:
    factor = _raise_to_power(context, Fraction(10), sign, power)
    return factor and number * factor


def _add_remainder(_: Context, multiple: Fraction, remainder: Fraction) -> Fraction | None:
    """Add a ``remainder`` that fits in the trailing zeros: "2 million and 300"."""
    fits = (
        0 < remainder < multiple
        and remainder.denominator == 1
        and multiple % 10 ** len(str(remainder)) == 0
    )
    return multiple + remainder if fits else None


RULES = [
    # A full stop after digits may end the sentence, or mark an ordinal.
    Rule("INTEGER", "INTEGER dot", cost=1),
    Rule("LITERAL", "LITERAL dot", cost=1),
    Rule("ORDINAL", "INTEGER dot", lambda c, n: n.value if c.conventions.has_ordinal_dot else None),
    Rule("ORDINAL", "INTEGER ordinal_suffix", lambda _, integer: integer.value),
    Rule("ORDINAL", "LITERAL ordinal_suffix", _read_grouped_ordinal),
    Rule("CARDINAL", "INTEGER", _read_integer),
    Rule("CARDINAL", "LITERAL", _read_decimal),
    Rule("CARDINAL", "a? DECIMAL"),
    Rule("CARDINAL", "INTEGER? point INTEGER", _join_decimals, cost=1),
    Rule("CARDINAL", "a HUNDREDS", lambda _, integer: Fraction(integer)),
    # Powers do not nest, since "9^30^30^30^30" has a million digits.
    Rule("UNSIGNED", "CARDINAL exponent SIGN? INTEGER", _scale_by_power),
    Rule("UNSIGNED", "CARDINAL power SIGN? INTEGER", _raise_to_power, cost=1),
    Rule("FRACTION", "INTEGER over INTEGER", lambda _, a, b: Fraction(a.value, b.value), cost=1),
    Rule("FRACTION", "CARDINAL out_of CARDINAL", _read_ratio),
    Rule("FRACTION", "LITERAL", _read_fraction),
    Rule("FRACTION", "a? DENOMINATOR", lambda _, n: Fraction(1, n) if n <= 4 else None, cost=1),
    Rule(
        "FRACTION",
        "INTEGER DENOMINATOR",
        lambda c, n, d: _build_fraction(c, n, d) if n.value < d else None,
    ),
    Rule("FRACTION", "INTEGER DENOMINATOR", _build_fraction, cost=1),
    Rule("FRACTION", "a ORDINAL", _read_unit_fraction),
    Rule("FRACTION", "INTEGER ORDINAL", _read_one_over_ordinal),
    Rule("UNSIGNED", "CARDINAL|FRACTION|MULTIPLE"),
    Rule("UNSIGNED", "INTEGER and? FRACTION", _add_fraction, cost=-0.1),
    Rule("MULTIPLE", "UNSIGNED of? a? MULTIPLIER", lambda _, number, factor: number * factor),
    Rule(
        "UNSIGNED",
        "INTEGER and MULTIPLE",
        lambda c, n, rest: _add_remainder(c, Fraction(n.value), rest),
    ),
    Rule("MULTIPLE", "a? MULTIPLIER_WORD", lambda _, factor: Fraction(factor)),
    Rule("UNSIGNED", "MULTIPLE and? CARDINAL|MULTIPLE", _add_remainder, cost=1),
    Rule("MULTIPLIER", "MULTIPLIER_WORD|MULTIPLIER_SUFFIX"),
    Rule("NUMBER", "SIGN? UNSIGNED", lambda _, sign, number: (sign or 1) * number),
]
