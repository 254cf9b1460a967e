"""Numbers with units, money, and their comparisons and ranges."""

from fractions import Fraction
from typing import Any, NamedTuple

from slu_prob.models.values.grammar.chart import Rule
from slu_prob.models.values.grammar.comparisons import (
    apply_relation,
    get_common_unit,
    join_alternatives,
)
from slu_prob.models.values.grammar.context import Context
from slu_prob.models.values.grammar.numerals import Integer
from slu_prob.models.values.ranges import ParsedValue, Range
from slu_prob.models.values.units import convert_unit, is_currency

_MAX_EXACT_FLOAT = 2**53
_SPELLED_FACTORS = 10**9, 10**6, 1000, 100


class _Quantity(NamedTuple):
    number: Fraction
    unit: str | None = None


type _Multiple = tuple[_Quantity, int]  # a quantity and its multiplier


def _to_point(_: Context, quantity: _Quantity) -> ParsedValue:
    number = quantity.number
    is_integer = number.denominator == 1 and abs(number) < _MAX_EXACT_FLOAT
    value = int(number) if is_integer else float(number)
    return ParsedValue((Range(value, value),), quantity.unit)


def _attach_currency(
    _: Context, sign: int | None, prefix: str, number: Fraction, suffix: str | None
) -> _Quantity | None:
    """Read "-$5", or "$20 CAD", where the ``suffix`` says which dollar is meant."""
    if not is_currency(prefix) or (suffix not in (None, prefix) and not is_currency(suffix or "")):
        return None
    return _Quantity((sign or 1) * number, suffix or prefix)


def _multiply_money(_: Context, amount: _Quantity, factor: int) -> _Quantity | None:
    is_money = is_currency(amount.unit or "")
    return amount._replace(number=amount.number * factor) if is_money else None


def _add_cents(_: Context, amount: _Quantity, cents: Integer) -> _Quantity | None:
    is_money = is_currency(amount.unit or "") and amount.number.denominator == 1
    if not is_money or amount.number < 0 or cents.value > 99:
        return None
    return amount._replace(number=amount.number + Fraction(cents.value, 100))


def _add_smaller_unit(_: Context, larger: _Quantity, smaller: _Quantity) -> _Quantity | None:
    """Read "1 hour 30 minutes" or "3 dollars 50 cents" in the first unit."""
    if not (larger.unit and smaller.unit) or min(larger.number, smaller.number) < 0:
        return None
    part = convert_unit(float(smaller.number), smaller.unit, larger.unit)
    if part is None or part >= 1:
        return None
    return larger._replace(number=larger.number + Fraction(part).limit_denominator(10**6))


def _add_fraction(_: Context, quantity: _Quantity, fraction: Fraction) -> _Quantity | None:
    return quantity._replace(number=quantity.number + fraction) if fraction < 1 else None


def _build_interval(context: Context, first: _Quantity, last: _Quantity) -> ParsedValue | None:
    low, high = _to_point(context, first), _to_point(context, last)
    if first.number >= last.number:
        return None
    bounds = Range(low.candidates[0].low, high.candidates[0].high)
    return ParsedValue((bounds,), get_common_unit(low, high))


def _split_spelled_multiple(_: Context, integer: Integer) -> _Multiple | None:
    """Split "three hundred", which the lexer reads as one integer."""
    factor = next((factor for factor in _SPELLED_FACTORS if integer.value % factor == 0), None)
    if not (factor and integer.is_spelled):
        return None
    return _Quantity(Fraction(integer.value // factor)), factor


def _distribute_multiplier(
    first: _Quantity, multiple: _Multiple, unit: str | None
) -> tuple[_Quantity, _Quantity]:
    """Return two million and three million for "2 to 3 million"."""
    last, factor = multiple
    if first.number >= last.number:
        raise ValueError(f"{first} is too large to share the multiplier of {last}")
    first = first._replace(number=first.number * factor)
    return first, _Quantity(last.number * factor, unit or last.unit)


def _build_scaled_interval(context: Context, *values: Any) -> ParsedValue | None:
    return _build_interval(context, *_distribute_multiplier(*values))


def _build_scaled_alternatives(context: Context, *values: Any) -> ParsedValue:
    first, last = (_to_point(context, quantity) for quantity in _distribute_multiplier(*values))
    return join_alternatives(context, first, last)


RULES = [
    Rule("QUANTITY", "NUMBER", lambda _, number: _Quantity(number)),
    Rule("QUANTITY", "the? ORDINAL one?", lambda _, ordinal: _Quantity(Fraction(ordinal))),
    Rule("QUANTITY", "the? ORDINAL_FROM_END one?", lambda _, n: _Quantity(Fraction(-n))),
    Rule("QUANTITY", "the? ORDINAL to|from? the? final one?", lambda _, n: _Quantity(Fraction(-n))),
    Rule("QUANTITY", "MEASURE"),
    Rule("MEASURE", "NUMBER of|a? UNIT", lambda _, number, unit: _Quantity(number, unit)),
    Rule("MEASURE", "a UNIT", lambda _, unit: _Quantity(Fraction(1), unit)),
    Rule("MEASURE", "SIGN? UNIT NUMBER UNIT?", _attach_currency),
    Rule("MEASURE", "MEASURE MULTIPLIER|MONEY_MULTIPLIER", _multiply_money, cost=0.5),
    Rule(
        "MEASURE",
        "NUMBER MONEY_MULTIPLIER UNIT",
        lambda c, number, factor, unit: _multiply_money(c, _Quantity(number, unit), factor),
    ),
    Rule("MEASURE", "NUMBER CURRENCY_MILLIONS", lambda _, n, code: _Quantity(n * 10**6, code)),
    Rule("MEASURE", "CURRENCY_MILLIONS NUMBER", lambda _, code, n: _Quantity(n * 10**6, code)),
    Rule("MEASURE", "NUMBER CENTS", lambda _, number, currency: _Quantity(number / 100, currency)),
    Rule("MEASURE", "MEASURE and? INTEGER CENTS", lambda c, a, n, _: _add_cents(c, a, n)),
    Rule("MEASURE", "MEASURE and? INTEGER", _add_cents, cost=1),
    Rule("MEASURE", "MEASURE and? MEASURE", _add_smaller_unit, cost=0.5),
    Rule("MEASURE", "MEASURE and FRACTION", _add_fraction),
    Rule("POINT", "QUANTITY", _to_point),
    Rule("BOUND", "SIZE_RELATION|TIME_RELATION|AGE_RELATION POINT", apply_relation),
    Rule("BOUND", "POINT AGE_SUFFIX_RELATION", lambda c, point, r: apply_relation(c, r, point)),
    Rule("BOUND", "within POINT", lambda context, point: apply_relation(context, "<=", point)),
    Rule(
        "BOUND",
        "NUMBER SUFFIX_RELATION UNIT",
        lambda c, n, relation, unit: apply_relation(c, relation, _to_point(c, _Quantity(n, unit))),
    ),
    Rule("INTERVAL", "range_prefix? from? QUANTITY to|dash QUANTITY", _build_interval, cost=1),
    Rule("INTERVAL", "between QUANTITY and|to|dash QUANTITY", _build_interval, cost=1),
    Rule("SCALED", "QUANTITY MULTIPLIER", lambda _, quantity, factor: (quantity, factor)),
    Rule("SCALED", "INTEGER", _split_spelled_multiple),
    Rule("INTERVAL", "from? QUANTITY to|dash SCALED UNIT?", _build_scaled_interval),
    Rule("INTERVAL", "between QUANTITY and SCALED UNIT?", _build_scaled_interval),
    Rule("VALUE", "QUANTITY or SCALED UNIT?", _build_scaled_alternatives, cost=-0.5),
]
