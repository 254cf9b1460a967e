"""Calendar arithmetic: periods of whole days, and recurring dates whose year is not stated."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.easter import easter
from dateutil.relativedelta import relativedelta

from slu_prob.models.values.ranges import Range

ONE_DAY = timedelta(days=1)
UNIT_MONTHS = {"month": 1, "quarter": 3, "half": 6, "year": 12, "decade": 120}
# The offsets from Monday of the first and last day.
_WEEK_PARTS = {"week": (0, 6), "weekend": (5, 6), "workweek": (0, 4)}
_MAX_MONTHS_SEARCHED = 100  # 29 February recurs within eight years


class Period(NamedTuple):
    """The days from ``first`` to ``last``. ``unit`` determines the precision of the ISO form."""

    first: date
    last: date
    unit: str = "day"

    def to_range(self) -> Range:
        return Range(self._format_day(self.first), self._format_day(self.last))

    def _format_day(self, day: date) -> str:
        if self.unit == "week":
            return "{:04}-W{:02}".format(*day.isocalendar())
        months = UNIT_MONTHS.get(self.unit, 0)
        return day.isoformat()[: 4 if months >= 12 else 7 if months else 10]


def get_period(day: date, unit: str, shift: int = 0) -> Period:
    """Return the ``unit`` that contains ``day``, moved by ``shift`` units."""
    if unit == "day":
        day += shift * ONE_DAY
        return Period(day, day)
    if unit in _WEEK_PARTS:
        monday = day + (7 * shift - day.weekday()) * ONE_DAY
        first, last = (monday + offset * ONE_DAY for offset in _WEEK_PARTS[unit])
        return Period(first, last, unit)
    if (length := UNIT_MONTHS.get(unit)) is None:
        raise ValueError(f"{unit!r} is not a calendar period")
    year, month = divmod(((12 * day.year + day.month - 1) // length + shift) * length, 12)
    next_year, next_month = divmod(12 * year + month + length, 12)
    return Period(date(year, month + 1, 1), date(next_year, next_month + 1, 1) - ONE_DAY, unit)


class Recurrence(NamedTuple):
    """The dates with the given fields. Monday is ``weekday`` 0.

    With a ``month`` and no ``day``, each occurrence is the ``unit`` that starts in that month.
    ``is_floating`` means the first ``weekday`` on or after the day, as for Thanksgiving.
    """

    month: int | None = None
    day: int | None = None
    weekday: int | None = None
    unit: str = "month"
    easter_offset: int | None = None
    is_floating: bool = False

    @property
    def is_yearly(self) -> bool:
        return self.month is not None or self.easter_offset is not None

    @property
    def is_weekly(self) -> bool:
        return self.weekday is not None and self.day is None

    def find_occurrence(self, anchor: date, step: int = 1) -> Period:
        """Return the nearest occurrence on or after ``anchor``, or before it if ``step`` is -1."""
        for period in self._iterate_occurrences(anchor, step):
            if period.last >= anchor if step > 0 else period.first <= anchor:
                if self.weekday in (None, period.first.weekday()):
                    return period
                if self.is_yearly:  # "Tuesday 9 May" does not mean a May several years away
                    break
        raise ValueError(f"{self} does not occur near {anchor}")

    def find_upcoming(self, today: date) -> Period:
        """Return the next occurrence. A weekday alone excludes ``today``.

        A date with its weekday, as in "Tuesday the 4th", may instead have passed recently.
        """
        if self.is_weekly:
            return self.find_occurrence(today + ONE_DAY)
        if self.weekday is not None and not self.is_yearly:
            return self.find_occurrence(today.replace(day=1))
        try:
            return self.find_occurrence(today)
        except ValueError:
            return self.find_occurrence(today, -1)

    def find_within(self, period: Period) -> Period:
        """Return the only occurrence in ``period``."""
        occurrence = self.find_occurrence(period.first)
        if occurrence.last > period.last or occurrence != self.find_occurrence(period.last, -1):
            raise ValueError(f"{self} does not occur exactly once in {period}")
        return occurrence

    def _iterate_occurrences(self, anchor: date, step: int) -> Iterator[Period]:
        if self.weekday is not None and self.day is None:
            yield get_period(anchor, "day", step * (step * (self.weekday - anchor.weekday()) % 7))
            return
        stride = 12 if self.is_yearly else 1
        for offset in range(0, step * _MAX_MONTHS_SEARCHED, step * stride):
            year, month = divmod(12 * anchor.year + anchor.month - 1 + offset, 12)
            with suppress(ValueError):  # the month is too short
                yield self._build_occurrence(year, self.month or month + 1)

    def _build_occurrence(self, year: int, month: int) -> Period:
        if self.easter_offset is not None:
            return get_period(easter(year), "day", self.easter_offset)
        if self.day is None:
            return get_period(date(year, month, 1), self.unit)
        day = date(year, month, self.day)
        return get_period(
            day + relativedelta(weekday=self.weekday) if self.is_floating else day, "day"
        )
