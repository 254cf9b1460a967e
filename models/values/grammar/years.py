"""Years and decades."""

from datetime import date

from slu_prob.models.values.grammar.chart import Rule
from slu_prob.models.values.grammar.context import Context
from slu_prob.models.values.grammar.numerals import Integer
from slu_prob.models.values.grammar.periods import Period

_MAX_YEARS_AHEAD = 15  # a two-digit year beyond this is in the previous century
_DECADE_PARTS = {None: (0, 9), "early": (0, 3), "mid": (3, 6), "late": (6, 9)}


def read_year(context: Context, integer: Integer) -> int | None:
    earliest = 1900 if context.scale == "clock" else 1000  # "1700" is then a time of day
    return integer.value if integer.width == 4 and earliest <= integer.value < 3000 else None


def expand_year(context: Context, integer: Integer) -> int | None:
    """Return the year of which ``integer`` is the last two digits."""
    latest = context.today.year + _MAX_YEARS_AHEAD
    return latest - (latest - integer.value) % 100 if integer.width == 2 else None


def build_year_period(first: int, last: int) -> Period:
    return Period(date(first, 1, 1), date(last, 12, 31), "year")


def _join_halves(context: Context, century: Integer, rest: Integer) -> int | None:
    """Read "nineteen eighty four", which the lexer splits into 19 and 84."""
    is_clock = context.scale == "clock" and rest.value % 15 == 0 and rest.value < 60
    is_year = century.is_spelled and 15 <= century.value <= 20 and rest.width == 2
    return 100 * century.value + rest.value if is_year and not is_clock else None


def _read_decade(context: Context, integer: Integer) -> int | None:
    if integer.value % 10:
        return None
    return integer.value if integer.width == 2 else read_year(context, integer)


def _read_full_decade(_: Context, year: int) -> int | None:
    """Read "1990s", which is not a number of seconds, although "90s" may be."""
    return None if year % 10 else year


def _build_decade(_: Context, part: str | None, decade: int) -> Period:
    if decade < 100:
        decade += 2000 if decade < 20 else 1900
    first, last = _DECADE_PARTS[part]
    return build_year_period(decade + first, decade + last)


def _build_current_decade(context: Context, part: str | None, decade: int) -> Period | None:
    """Read "the 20s" as this century's too, once that decade has begun."""
    has_begun = 20 <= decade <= context.today.year - 2000
    return _build_decade(context, part, 2000 + decade) if has_begun else None


def _build_abbreviated_range(context: Context, first: int, suffix: Integer) -> Period | None:
    """Read "1980-85". On the time scale, "2010-12" is a month."""
    last = first + (suffix.value - first) % 100
    is_month = context.scale != "year" and suffix.value <= 12
    is_range = suffix.width == 2 and 0 < last - first <= 50 and not is_month
    return build_year_period(first, last) if is_range else None


RULES = [
    Rule("INTEGER", "oh INTEGER", lambda _, n: Integer(n.value, 2, True) if n.width == 1 else None),
    Rule("YEAR", "INTEGER", read_year),
    Rule("YEAR", "INTEGER INTEGER", _join_halves),
    Rule("YEAR", "apostrophe INTEGER", expand_year),
    Rule("YEAR", "INTEGER", lambda c, n: expand_year(c, n) if c.scale == "year" else None, cost=1),
    Rule("YEAR", "the? TIME_UNIT YEAR", lambda _, unit, year: year if unit == "year" else None),
    Rule("PERIOD", "YEAR", lambda _, year: build_year_period(year, year)),
    Rule("DECADE", "apostrophe? INTEGER plural_suffix", _read_decade),
    Rule("DECADE", "YEAR plural_suffix", _read_full_decade, cost=-0.5),
    Rule("DECADE", "the? decade_prefix INTEGER", _read_decade),
    Rule(
        "DECADE", "INTEGER DECADE", lambda _, n, d: 100 * n.value + d if 17 < n.value < 21 else None
    ),
    Rule("PERIOD", "the? STAGE? DECADE", _build_decade),
    Rule("PERIOD", "the? STAGE? DECADE", _build_current_decade, cost=0.1),
    Rule("PERIOD", "from? YEAR to|dash apostrophe? INTEGER", _build_abbreviated_range),
]
