"""The range of values that "around 20" or "about 5 pm" accepts."""

from datetime import date, datetime, time, timedelta

from slu_prob.models.values.grammar.times import format_time
from slu_prob.models.values.ranges import ParsedValue, Range, Scale, get_time_extent

_NUMBER_TOLERANCE = 0.1  # relative
_YEAR_TOLERANCE = 2
_CLOCK_TOLERANCE = timedelta(minutes=30)


def add_tolerances(parsed: ParsedValue, scale: Scale) -> ParsedValue:
    """Return ``parsed`` with a further candidate around each single number, year or clock time."""
    values = [low for low, high, *_ in parsed.candidates if low == high]
    ranges = filter(None, (_widen_value(value, scale) for value in values if value))
    return parsed._replace(candidates=(*parsed.candidates, *ranges))


def _widen_value(value: float | str, scale: Scale) -> Range | None:
    if isinstance(value, str):
        return _widen_clock(value)
    margin = _YEAR_TOLERANCE if scale == "year" else abs(value) * _NUMBER_TOLERANCE
    low, high = (float(f"{end:.12g}") for end in (value - margin, value + margin))
    return Range(int(low) if low.is_integer() else low, int(high) if high.is_integer() else high)


def _widen_clock(value: str) -> Range | None:
    if ":" not in value or not (extent := get_time_extent(value)):
        return None
    start = extent[0]
    center = datetime.combine(date(2000, 1, 2), start) if isinstance(start, time) else start
    low, high = (center + sign * _CLOCK_TOLERANCE for sign in (-1, 1))
    return Range(format_time(low, center is start), format_time(high, center is start))
