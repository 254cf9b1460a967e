"""Lengths of time."""

from fractions import Fraction
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from slu_prob.models.values.grammar.chart import Rule
from slu_prob.models.values.grammar.context import Context

_ALIASES = {"fortnight": (2, "week"), "quarter": (3, "month"), "decade": (10, "year")}
_SUBDIVISIONS = {
    "year": (12, "month"),
    "week": (7, "day"),
    "day": (24, "hour"),
    "hour": (60, "minute"),
    "minute": (60, "second"),
}


class Duration(NamedTuple):
    """The count of each unit. Only months and seconds can be fractional."""

    year: Fraction | int = 0
    month: Fraction | int = 0
    week: Fraction | int = 0
    day: Fraction | int = 0
    hour: Fraction | int = 0
    minute: Fraction | int = 0
    second: Fraction | int = 0

    @property
    def has_time(self) -> bool:
        return bool(self.hour or self.minute or self.second)

    def to_delta(self) -> relativedelta:
        """Raise ValueError for a fraction of a month, which has no fixed length."""
        return relativedelta(**{f"{unit}s": float(n) for unit, n in self._asdict().items()})  # type: ignore[arg-type]

    def to_iso(self) -> str:
        counts = list(self)
        if self.week and sum(map(bool, self)) > 1:  # ISO 8601 has weeks only on their own
            counts[2:4] = 0, 7 * self.week + self.day
        parts = [f"{float(n):.15g}{u}" if n else "" for n, u in zip(counts, "YMWDHMS", strict=True)]
        return f"P{''.join(parts[:4])}T{''.join(parts[4:])}".rstrip("T") if any(self) else "PT0S"


def build_duration(count: Fraction | int, unit: str) -> Duration:
    """Return ``count`` times ``unit``, carrying any fraction into smaller units."""
    if unit in _ALIASES:
        factor, unit = _ALIASES[unit]
        count *= factor
    counts: dict[str, Fraction | int] = {}
    while count % 1 and unit in _SUBDIVISIONS:
        counts[unit], fraction = divmod(count, 1)
        factor, unit = _SUBDIVISIONS[unit]
        count = fraction * factor
    return Duration(**counts, **{unit: count})


def _append_duration(_: Context, larger: Duration, smaller: Duration) -> Duration | None:
    """Join "2 weeks" and "3 days", whose units must descend."""
    used = [[index for index, count in enumerate(part) if count] for part in (larger, smaller)]
    return Duration(*map(max, larger, smaller)) if max(used[0]) < min(used[1]) else None


def _append_minutes(context: Context, count: Fraction, unit: str, minutes: Fraction) -> object:
    """Read "2h30", where the unit of the second number is implied."""
    is_valid = unit == "hour" and count < 100 and minutes < 60 and not (count % 1 or minutes % 1)
    return Duration(hour=count, minute=minutes) if is_valid else None


RULES = [
    # A plural needs a count: "the coming days" is not tomorrow.
    Rule("COUNTED_UNIT", "TIME_UNIT|PLURAL_UNIT"),
    Rule("COUNT", "UNSIGNED"),
    Rule("COUNT", "a", lambda _: Fraction(1)),
    Rule("DURATION", "COUNT of? a? COUNTED_UNIT", lambda _, n, unit: build_duration(n, unit)),
    Rule(
        "DURATION", "COUNT COUNTED_UNIT and FRACTION", lambda _, n, u, f: build_duration(n + f, u)
    ),
    Rule("DURATION", "COUNT COUNTED_UNIT CARDINAL", _append_minutes, cost=0.1),
    Rule("DURATION", "COUNT? MINUTES", lambda _, n, m: build_duration((n or 1) * m, "minute")),
    Rule("DURATION", "COUNT nights", lambda _, count: build_duration(count, "day")),
    Rule("DURATION", "all the? TIME_UNIT", lambda _, unit: build_duration(1, unit)),
    Rule("DURATION", "DURATION and? DURATION", _append_duration),
]
