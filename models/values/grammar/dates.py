"""Dates. A ``DATE`` is a ``PERIOD``, or a ``RECURRENCE`` that still needs an anchor."""

import re
from collections.abc import Callable
from datetime import date
from fractions import Fraction
from functools import partial
from typing import Any

from slu_prob.models.values.grammar.chart import Rule
from slu_prob.models.values.grammar.context import Context
from slu_prob.models.values.grammar.durations import Duration, build_duration
from slu_prob.models.values.grammar.holidays import HOLIDAYS
from slu_prob.models.values.grammar.numerals import Integer
from slu_prob.models.values.grammar.periods import (
    ONE_DAY,
    UNIT_MONTHS,
    Period,
    Recurrence,
    get_period,
)
from slu_prob.models.values.grammar.years import build_year_period, expand_year, read_year

type Date = Period | Recurrence

_NUMERIC_DATE = re.compile(r"\d+([./])\d+(?:\1\d+)?")
_THURSDAY = 3  # a week belongs to the month and the year of its Thursday, as in ISO 8601
_WEEKS_PER_QUARTER = 13
_MONTH_STAGES = {"early": (1, 15), "mid": (10, 20), "late": (16, 31)}


def resolve_date(context: Context, value: Date) -> Period:
    return value if isinstance(value, Period) else value.find_upcoming(context.today)


def _build_date(context: Context, year: Integer | None, month: int, day: int) -> Date | None:
    recurrence = Recurrence(month, date(2000, month, day).day)  # validated in a leap year
    if year is None:
        return recurrence
    number = read_year(context, year) or expand_year(context, year)
    return get_period(date(number, month, day), "day") if number else None


def _read_fields(context: Context, *fields: Integer, is_swapped: bool = False) -> Date | None:
    """Read a numeric date in the language's order, or with day and month swapped."""
    order = "YMD" if fields[0].width == 4 else context.conventions.date_order
    if len(fields) == 3 and fields[2].width == 4 and order == "YMD":
        order = "DMY"
    named = dict(zip(order if len(fields) == 3 else order.replace("Y", ""), fields, strict=True))
    month, day = named["M"], named["D"]
    if max(month.width, day.width) > 2:
        return None
    if is_swapped:
        # Only month-first English has a rival order. Elsewhere, a swap needs an impossible month.
        if order == "YMD" or (order == "DMY" and month.value <= 12):
            return None
        month, day = day, month
    return _build_date(context, named.get("Y"), month.value, day.value)


def _read_spaced_fields(context: Context, *fields: Integer) -> Date | None:
    """Read "2027 03 05", but not "March twenty twenty seven"."""
    is_date = 4 in (fields[0].width, fields[2].width) and not any(n.is_spelled for n in fields)
    return _read_fields(context, *fields) if is_date else None


def _read_month_and_year(context: Context, first: Integer, second: Integer) -> Period | None:
    year, month = (first, second) if first.width == 4 else (second, first)
    number = read_year(context, year)
    return get_period(date(number, month.value, 1), "month") if number else None


def _read_literal(context: Context, literal: str, is_swapped: bool = False) -> Date | None:
    if not (match := _NUMERIC_DATE.fullmatch(literal)):
        return None
    fields = [Integer(int(part), len(part)) for part in literal.split(match[1])]
    if len(fields) == 2 and 4 in (fields[0].width, fields[1].width):
        return _read_month_and_year(context, *fields)
    is_clock = is_swapped or not context.conventions.has_ordinal_dot
    if len(fields) == 2 and match[1] == "." and is_clock:
        return None  # "6.12" in English, or "8.30" in German
    return _read_fields(context, *fields, is_swapped=is_swapped)


def _read_compact_date(context: Context, integer: Integer) -> Date | None:
    """Read "20270305"."""
    year, month_and_day = divmod(integer.value, 10_000)
    is_date = integer.width == 8 and 1900 <= year < 2100
    return _build_date(context, Integer(year, 4), *divmod(month_and_day, 100)) if is_date else None


def _read_day(_: Context, integer: Integer) -> int | None:
    return integer.value if integer.width <= 2 and 1 <= integer.value <= 31 else None


def _read_ordinal_day(_: Context, day: int) -> Recurrence | None:
    return Recurrence(day=day) if 1 <= day <= 31 else None


def _read_ordinal_pair(context: Context, day: int, month: int) -> Date | None:
    """Read "der erste Fünfte" or "1. 5."."""
    return _build_date(context, None, month, day) if context.conventions.has_ordinal_dot else None


def _read_weekday_and_day(context: Context, weekday: int, day: int) -> Recurrence | None:
    """Read "vendredi 5". In English, the number of "Friday five" may be an hour."""
    may_be_hour = day <= 12 and context.conventions.date_order == "MDY"
    return None if may_be_hour else Recurrence(None, day, weekday)


def _add_weekday(_: Context, weekday: int, value: Date) -> Date | None:
    """Read "Friday the 13th", or "Friday next week"."""
    if isinstance(value, Period):
        return Recurrence(weekday=weekday).find_within(value)
    return value._replace(weekday=weekday) if value.day and value.weekday is None else None


def _add_short_year(context: Context, value: Recurrence, year: Integer) -> Date | None:
    """Read "15 April 87". A smaller number could be an hour."""
    if value.month and value.day and value.weekday is None and 31 < year.value < 100:
        return _build_date(context, year, value.month, value.day)
    return None


def add_year(_: Context, value: Recurrence, year: int) -> Period | None:
    """Read "Sep-23-2020" or "Q1-2019"."""
    return value.find_within(build_year_period(year, year)) if value.is_yearly else None


def _offset_weekday(context: Context, weekday: int, length: Duration) -> Period | None:
    """Read "Monday in two weeks"."""
    is_in_weeks = length == Duration(week=length.week)
    return _shift_by_week(context, int(length.week), weekday) if is_in_weeks else None


def select_stage(context: Context, stage: str, value: Date) -> Period | None:
    """Read "mid-November"."""
    month = resolve_date(context, value)
    if month.unit != "month" or month.first.month != month.last.month:
        return None
    first, last = (min(day, month.last.day) for day in _MONTH_STAGES[stage])
    return Period(month.first.replace(day=first), month.first.replace(day=last))


def _shift_period(context: Context, shift: int, unit: str) -> Period:
    return get_period(context.today, unit, shift)


def _shift_by_week(context: Context, shift: int, weekday: int) -> Period:
    return Recurrence(weekday=weekday).find_within(get_period(context.today, "week", shift))


def _shift_weekday(context: Context, shift: int, weekday: int) -> Period | None:
    """Reject "this Monday" on a Wednesday, which is more likely the coming one."""
    period = _shift_by_week(context, shift, weekday)
    return period if shift or period.first >= context.today else None


def _shift_by_year(context: Context, shift: int, value: Recurrence) -> Period | None:
    return value.find_within(get_period(context.today, "year", shift)) if value.is_yearly else None


def _find_nearest(context: Context, shift: int, value: Recurrence) -> Period | None:
    """Return the occurrence just after or before today. A ``shift`` of 0 includes today."""
    if abs(shift) > 1 or (value.day and not value.is_yearly and value.weekday is not None):
        return None
    period = value.find_occurrence(context.today, shift or 1)
    if not shift and value.is_yearly:  # "this August" may have just ended
        previous = value.find_occurrence(context.today, -1)
        return min(period, previous, key=lambda other: abs(other.first - context.today))
    if shift and period.first <= context.today <= period.last:
        return value.find_occurrence(
            (period.last if shift > 0 else period.first) + shift * ONE_DAY, shift
        )
    return period


def _find_nth_day(period: Period, index: int, weekday: int) -> date:
    """Return the ``index``-th ``weekday`` of ``period``, counting from 1, or from the end if -1."""
    anchor, step = (period.first, 1) if index > 0 else (period.last, -1)
    day = (
        Recurrence(weekday=weekday).find_occurrence(anchor, step).first
        + 7 * (index - step) * ONE_DAY
    )
    if not period.first <= day <= period.last:
        raise ValueError(f"{period} has no weekday {weekday} at index {index}")
    return day


def _find_nth_part(context: Context, index: int, part: str | int, value: Date) -> Period | None:
    """Read "the first Monday of March", "the last week of 2026" or "the third quarter of 2026"."""

    def select_part(period: Period) -> Period:
        if isinstance(part, int):
            return get_period(_find_nth_day(period, index, part), "day")
        if part in ("week", "weekend"):
            return get_period(_find_nth_day(period, index, 5 if "end" in part else _THURSDAY), part)
        anchor, shift = (period.first, index - 1) if index > 0 else (period.last, 0)
        selected = get_period(anchor, part, shift)
        if selected.first < period.first or selected.last > period.last:
            raise ValueError(f"{period} has no {part} at index {index}")
        return selected

    period = resolve_date(context, value)
    selected = select_part(period)
    if isinstance(value, Recurrence) and selected.last < context.today:
        selected = select_part(value.find_occurrence(period.last + ONE_DAY))
    return selected if period.first < period.last else None


def _build_year_part(_: Context, index: int, unit: str) -> Recurrence | None:
    if unit not in ("quarter", "half") or not 0 < index * UNIT_MONTHS[unit] <= 12:
        return None
    return Recurrence((index - 1) * UNIT_MONTHS[unit] + 1, unit=unit)


def _build_week(context: Context, unit: str, number: Integer, year: Period | None) -> object:
    """Read "week 12". Without a ``year``, "week 1" in December is that of the next year."""
    if unit != "week" or (year and year.unit != "year"):
        return None
    is_next_year = context.today.month == 12 and number.value <= _WEEKS_PER_QUARTER
    year_number = year.first.year if year else context.today.year + is_next_year
    return get_period(date.fromisocalendar(year_number, number.value, 1), "week")


def _build_week_of(context: Context, unit: str, value: Date) -> Period | None:
    period = resolve_date(context, value)
    is_valid = unit in ("week", "weekend") and period.first == period.last
    return get_period(period.first, unit) if is_valid else None


def _offset_date(context: Context, duration: Duration, sign: int, value: Date | None) -> object:
    """Read "two days after tomorrow", or "in two weeks" if ``value`` is None."""
    period = resolve_date(context, value) if value else get_period(context.today, "day")
    if duration.has_time or not any(duration) or period.first != period.last:
        return None
    return get_period(period.first + sign * duration.to_delta(), "day")


def _find_adjacent_day(context: Context, unit: str, sign: int, value: Date) -> object:
    """Read "the day after tomorrow"."""
    return _offset_date(context, Duration(day=1), sign, value) if unit == "day" else None


def _build_trailing_unit(context: Context, shift: int, unit: str) -> object:
    """Read "the past week", which ends today, unlike "last week"."""
    is_rolling = unit in ("week", "month", "year")
    return _build_trailing_period(context, shift, Fraction(1), unit) if is_rolling else None


def _build_trailing_period(context: Context, shift: int, count: Fraction, unit: str) -> object:
    """Read "the next 3 days", which start tomorrow, or "the last 3 months", which end today."""
    if abs(shift) != 1 or count % 1 or not count:
        return None
    if unit in ("quarter", "decade"):
        ends = [get_period(context.today, unit, shift * n) for n in (1, int(count))]
        return Period(min(ends).first, max(ends).last, unit)
    if (duration := build_duration(count, unit)).has_time:
        return None
    end = context.today + shift * duration.to_delta()
    return Period(context.today + ONE_DAY, end) if shift > 0 else Period(end, context.today)


def _reverse_arguments(action: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, *values: action(context, *reversed(values))


def _build_both_orders(
    symbol: str, pattern: str, action: Callable[..., Any], cost: float = 0
) -> list[Rule]:
    """Return the rules for both word orders, as in "next Monday" and "lundi prochain"."""
    reversed_pattern = " ".join(reversed(pattern.split()))
    return [
        Rule(symbol, f"the? {pattern}", action, cost),
        Rule(symbol, f"the? {reversed_pattern}", _reverse_arguments(action), cost),
    ]


RULES = [
    Rule("DATE", "RECURRENCE|PERIOD"),
    Rule("RECURRENCE", "DATE", lambda _, value: value if isinstance(value, Recurrence) else None),
    Rule("PERIOD", "DATE", lambda _, value: value if isinstance(value, Period) else None),
    Rule("DAY", "INTEGER", _read_day),
    Rule("DAY", "ORDINAL", lambda _, ordinal: ordinal if 1 <= ordinal <= 31 else None),
    Rule("DATE", "the? LITERAL", _read_literal),
    Rule("DATE", "the? LITERAL", partial(_read_literal, is_swapped=True), cost=0.5),
    Rule("DATE", "the? LITERAL dot", _read_literal),
    Rule("DATE", "INTEGER dash INTEGER dash INTEGER", _read_fields),
    Rule("DATE", "INTEGER dash INTEGER dash INTEGER", partial(_read_fields, is_swapped=True), 0.5),
    Rule("DATE", "INTEGER dot INTEGER dot INTEGER dot?", _read_fields),
    Rule("DATE", "INTEGER INTEGER INTEGER", _read_spaced_fields, cost=1),
    Rule(
        "PERIOD",
        "YEAR glued|dash DAY glued MONTH",
        lambda _, y, d, m: get_period(date(y, m, d), "day"),
    ),
    Rule("DATE", "INTEGER", _read_compact_date),
    Rule(
        "DATE",
        "INTEGER dash INTEGER",
        lambda c, a, b: (c.scale != "year" and _read_month_and_year(c, a, b)) or None,
    ),
    Rule(
        "DATE",
        "the? INTEGER dash INTEGER",
        lambda c, *fields: _read_fields(c, *fields) if c.conventions.has_date_hyphen else None,
        cost=1,
    ),
    Rule("RECURRENCE", "MONTH", lambda _, month: Recurrence(month)),
    Rule("RECURRENCE", "the? WEEKDAY", lambda _, weekday: Recurrence(weekday=weekday)),
    Rule("RECURRENCE", "the? HOLIDAY", lambda _, name: HOLIDAYS[name]),
    Rule("RECURRENCE", "MONTH the? DAY", lambda c, month, day: _build_date(c, None, month, day)),
    Rule(
        "RECURRENCE", "the? DAY of? MONTH", lambda c, day, month: _build_date(c, None, month, day)
    ),
    Rule("RECURRENCE", "the? ORDINAL ORDINAL", _read_ordinal_pair),
    Rule("RECURRENCE", "the ORDINAL", _read_ordinal_day),
    Rule("RECURRENCE", "ORDINAL", _read_ordinal_day, cost=1),  # "cuarto para las ocho" has no day
    Rule("RECURRENCE", "the DAY", lambda _, day: Recurrence(day=day) if day > 1 else None),
    Rule("RECURRENCE", "WEEKDAY DAY", _read_weekday_and_day, cost=0.1),
    Rule("RECURRENCE", "the? ORDINAL TIME_UNIT|YEAR_PART", _build_year_part),
    Rule("RECURRENCE", "YEAR_PART INTEGER", lambda c, u, n: _build_year_part(c, n.value, u)),
    Rule("DATE", "the? WEEKDAY of|on|in? DATE", _add_weekday),
    Rule("DATE", "DATE on? WEEKDAY", _reverse_arguments(_add_weekday)),
    Rule("DATE", "RECURRENCE of? INTEGER", _add_short_year),
    Rule("DATE", "DAY glued MONTH glued INTEGER", lambda c, d, m, y: _build_date(c, y, m, d)),
    Rule("PERIOD", "RECURRENCE of|in? PERIOD", lambda _, value, period: value.find_within(period)),
    Rule("PERIOD", "RECURRENCE dash YEAR", add_year, cost=-0.1),
    Rule("PERIOD", "WEEKDAY in_prefix? DURATION later?", _offset_weekday, cost=0.1),
    Rule("MONTH_PART", "the? STAGE of|in? DATE", select_stage),
    Rule("PERIOD", "PERIOD on? RECURRENCE", lambda _, period, value: value.find_within(period)),
    Rule("PERIOD", "RELATIVE_DAY", lambda context, shift: _shift_period(context, shift, "day")),
    Rule("PERIOD", "the? PERIOD_NAME", lambda context, unit: _shift_period(context, 0, unit)),
    Rule(
        "PERIOD",
        "the TIME_UNIT",
        lambda c, unit: _shift_period(c, 0, unit) if unit in ("week", "month", "year") else None,
    ),
    *_build_both_orders("PERIOD", "SHIFT|NEAREST TIME_UNIT|PERIOD_NAME", _shift_period),
    *_build_both_orders("PERIOD", "NEAREST RECURRENCE", _find_nearest),
    # "Next Friday" is the Friday of next week to some speakers, and the coming one to others.
    *_build_both_orders("PERIOD", "SHIFT WEEKDAY", _shift_weekday, cost=0.1),
    *_build_both_orders("PERIOD", "SHIFT RECURRENCE", _find_nearest, cost=0.2),
    *_build_both_orders("PERIOD", "SHIFT RECURRENCE", _shift_by_year, cost=0.3),
    Rule("PERIOD", "the? SHIFT|NEAREST UNSIGNED COUNTED_UNIT", _build_trailing_period),
    Rule(
        "PERIOD",
        "the? UNSIGNED SHIFT|NEAREST COUNTED_UNIT",
        lambda context, count, shift, unit: _build_trailing_period(context, shift, count, unit),
    ),
    Rule(
        "PERIOD",
        "the? UNSIGNED PLURAL_UNIT SHIFT|NEAREST",
        lambda context, count, unit, shift: _build_trailing_period(context, shift, count, unit),
    ),
    Rule("PERIOD", "TRAILING TIME_UNIT", _build_trailing_unit, cost=-1),
    Rule("INDEX", "ORDINAL"),
    Rule("INDEX", "final", lambda _: -1),
    Rule("PERIOD", "the? INDEX WEEKDAY|TIME_UNIT|PERIOD_NAME|YEAR_PART of|in DATE", _find_nth_part),
    Rule("PERIOD", "the? TIME_UNIT INTEGER of? PERIOD?", _build_week),
    Rule("PERIOD", "the? TIME_UNIT|PERIOD_NAME of DATE", _build_week_of),
    Rule("PERIOD", "in_prefix DURATION later?", lambda c, length: _offset_date(c, length, 1, None)),
    Rule("PERIOD", "DURATION later", lambda c, length: _offset_date(c, length, 1, None)),
    Rule("PERIOD", "DURATION ago", lambda c, length: _offset_date(c, length, -1, None)),
    Rule("PERIOD", "ago_prefix DURATION", lambda c, length: _offset_date(c, length, -1, None)),
    Rule("PERIOD", "in_prefix? DURATION DIRECTION DATE", _offset_date),
    Rule("PERIOD", "the? TIME_UNIT DIRECTION DATE", _find_adjacent_day),
]
