"""The result of parsing a value: ranges of numbers, years or times."""

from datetime import date, datetime, time, timedelta
from typing import Literal, NamedTuple

# "clock" and "duration" are "time" with a preference: "7" is an hour, and "2h30" is a length.
type Scale = Literal["number", "year", "time", "clock", "duration"]
type Relation = Literal["=", "<", "<=", ">", ">="]
type Endpoint = int | float | str


class Range(NamedTuple):
    """The values from ``low`` to ``high``, where None is unbounded. A single value has equal ends.

    An endpoint is a number, a year, or ISO 8601 text at its stated precision. An inclusive ``high``
    of "2027-03" therefore includes all of March, and an exclusive ``low`` excludes all of it. A
    range of times of day with ``low`` after ``high`` passes midnight.
    """

    low: Endpoint | None
    high: Endpoint | None
    includes_low: bool = True
    includes_high: bool = True


class ParsedValue(NamedTuple):
    """The ``candidates`` for the meaning of a text, most likely first, and their ``unit``."""

    candidates: tuple[Range, ...]
    unit: str | None = None


def get_time_extent(endpoint: str) -> tuple[datetime, datetime] | tuple[time, time] | None:
    """Return the half-open period that an ISO 8601 ``endpoint`` covers, or None for a duration.

    A time of day gives two times, of which the second is 00:00 after the last minute of the day.
    """
    if endpoint.startswith("P"):
        return None
    if ":" in endpoint:
        day, _, clock = endpoint.rpartition("T")
        start = datetime.combine(date.fromisoformat(day or "2000-01-01"), time.fromisoformat(clock))
        end = start + timedelta(seconds=1 if clock[5:6] == ":" else 60)
        return (start, end) if day else (start.timetz(), end.timetz())
    if "W" in endpoint or endpoint.count("-") == 2:
        start = datetime.fromisoformat(endpoint)
        return start, start + timedelta(days=7 if "W" in endpoint else 1)
    year, _, month = endpoint.partition("-")
    next_year, next_month = divmod(12 * int(year) + int(month or 12), 12)
    return datetime(int(year), int(month or 1), 1), datetime(next_year, next_month + 1, 1)
