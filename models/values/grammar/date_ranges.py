"""Ranges between two dates, and ranges that start or end today."""

from functools import partial

from slu_prob.models.values.grammar.chart import Rule
from slu_prob.models.values.grammar.context import Context
from slu_prob.models.values.grammar.dates import Date, resolve_date
from slu_prob.models.values.grammar.durations import Duration
from slu_prob.models.values.grammar.periods import UNIT_MONTHS, Period, Recurrence, get_period


def _select_edge(context: Context, value: Date, index: int) -> Period | None:
    """Return the first or last day, for the end of a range: "until the end of May"."""
    period = resolve_date(context, value)
    day = (period.first, period.last)[index]
    return Period(day, day) if period.first < period.last else None


def resolve_ends(context: Context, start: Date, end: Date) -> tuple[Period, Period]:
    """Resolve the more specific end of a range, then the other end next to it."""

    def rank_specificity(value: Date) -> int:
        return 2 if isinstance(value, Period) else value.is_yearly

    is_weekly = isinstance(start, Recurrence) and start.is_weekly
    if rank_specificity(start) + is_weekly > rank_specificity(end):
        first = resolve_date(context, start)
        last = end if isinstance(end, Period) else end.find_occurrence(first.first)
    else:
        last = resolve_date(context, end)
        first = start if isinstance(start, Period) else start.find_occurrence(last.last, -1)
    return first, last


def _build_range(context: Context, start: Date, end: Date) -> Period | None:
    first, last = resolve_ends(context, start, end)
    if first.first >= last.first:
        return None
    if first.unit in UNIT_MONTHS and last.unit in UNIT_MONTHS:
        return Period(
            first.first, last.last, min(first.unit, last.unit, key=UNIT_MONTHS.__getitem__)
        )
    return Period(first.first, last.last, "week" if first.unit == last.unit == "week" else "day")


def _build_day_range(context: Context, start: int | Date, end: int | Date) -> Period | None:
    """Read "9 to 12 June" or "June 9 to 12", where one end is a bare day of the month."""
    value = end if isinstance(start, int) else start
    if isinstance(value, int) or (period := resolve_date(context, value)).first != period.last:
        return None
    if isinstance(value, Recurrence) and not (value.day and value.month):
        return None
    if isinstance(start, Period):  # "today until 8" ends at an hour
        return None
    ends = (Recurrence(day=day) if isinstance(day, int) else day for day in (start, end))
    return _build_range(context, *ends)


def _build_range_within(context: Context, shift: int | None, length: Duration) -> Period | None:
    """Read "within 3 days" or "within the last 3 days", which include today."""
    if length.has_time or shift not in (None, 1, -1):
        return None
    first, last = sorted([context.today, context.today + (shift or 1) * length.to_delta()])
    return Period(first, last)


def _select_remainder(context: Context, period: Period) -> Period | None:
    """Read "the rest of the week"."""
    is_current = period.first <= context.today < period.last
    return Period(context.today, period.last) if is_current else None


RULES = [
    Rule("RANGE_START", "DATE"),
    Rule("RANGE_START", "now", lambda context: get_period(context.today, "day"), cost=0.5),
    Rule("RANGE_START", "the? start of? DATE", partial(_select_edge, index=0)),
    Rule("RANGE_END", "RANGE_START"),
    Rule("RANGE_END", "the? end of? DATE", partial(_select_edge, index=1)),
    Rule("DATE_RANGE", "from? RANGE_START to|dash RANGE_END", _build_range, cost=0.1),
    Rule("DATE_RANGE", "between RANGE_START and|to|dash RANGE_END", _build_range, cost=0.1),
    Rule("DATE_RANGE", "from? DAY to|dash DATE", _build_day_range, cost=0.3),
    Rule("DATE_RANGE", "between DAY and|to|dash DATE", _build_day_range, cost=0.3),
    Rule("DATE_RANGE", "from? DATE to|dash DAY", _build_day_range, cost=0.3),
    Rule("DATE_RANGE", "between DATE and|to|dash DAY", _build_day_range, cost=0.3),
    Rule("DATE_RANGE", "within the? SHIFT|NEAREST? DURATION", _build_range_within),
    Rule("DATE_RANGE", "the? rest of? PERIOD", _select_remainder),
]
