"""Times of day that pass midnight, combined with dates of the same timestamp column."""

from dataclasses import replace
from datetime import datetime, time, timedelta
from itertools import permutations

from slu_prob.query.plan import AllOf, AnyOf, InRange, Predicate

_DAY = timedelta(days=1)


def resolve_overnight_ranges(filters: list[Predicate]) -> list[Predicate]:
    """Make "11 pm to 2 am" on Friday end on Saturday, instead of including early Friday."""
    for date_filter, clock_filter in permutations(filters, 2):
        dates, clocks = _list_ranges(date_filter, datetime), _list_ranges(clock_filter, time)
        if not (dates and clocks and dates[0].target.column is clocks[0].target.column):
            continue
        next_day = [clock for clock in clocks if clock.interval.is_next_day]
        if next_day:
            same_day = AnyOf(tuple(clock for clock in clocks if clock not in next_day))
            next_dates = AnyOf(tuple(map(_add_day, dates)))
            anchored = AnyOf(
                (AllOf((date_filter, same_day)), AllOf((next_dates, AnyOf(tuple(next_day)))))
            )
            others = [other for other in filters if other not in (date_filter, clock_filter)]
            return [anchored, *resolve_overnight_ranges(others)]
    return filters


def _list_ranges(predicate: Predicate, bound_type: type) -> list[InRange]:
    """Return the alternatives of ``predicate`` if all are ranges of ``bound_type``."""
    alternatives = predicate.alternatives if isinstance(predicate, AnyOf) else (predicate,)
    ranges = [
        alternative
        for alternative in alternatives
        if isinstance(alternative, InRange)
        and isinstance(alternative.interval.first_bound, bound_type)
    ]
    return ranges if len(ranges) == len(alternatives) else []


def _add_day(dates: InRange) -> InRange:
    low, high = dates.interval.low, dates.interval.high
    interval = replace(dates.interval, low=low and low + _DAY, high=high and high + _DAY)
    return replace(dates, interval=interval)
