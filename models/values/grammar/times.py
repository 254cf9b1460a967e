"""Combination of dates, parts of the day and clock times into ISO 8601 values."""

from datetime import datetime, time, timedelta, timezone
from typing import NamedTuple

from slu_prob.models.values.grammar.chart import Rule
from slu_prob.models.values.grammar.clocks import (
    DAY,
    DAY_PARTS,
    HOUR,
    MINUTE,
    Clock,
    ClockRange,
    DayPart,
)
from slu_prob.models.values.grammar.comparisons import apply_relation
from slu_prob.models.values.grammar.context import Context
from slu_prob.models.values.grammar.date_ranges import resolve_ends
from slu_prob.models.values.grammar.dates import Date, add_year, resolve_date, select_stage
from slu_prob.models.values.grammar.durations import Duration, build_duration
from slu_prob.models.values.grammar.periods import ONE_DAY, Period, Recurrence, get_period
from slu_prob.models.values.ranges import ParsedValue, Range, Relation

_END_OF_DAY = Clock(23, HOUR - 1)
_WEEKS_AHEAD = 8
_MIRRORED = str.maketrans("<>", "><")


class _Moment(NamedTuple):
    """The components of a time that a text states, in any order. ``zone`` is in minutes."""

    date: Date | None = None
    part: DayPart | None = None
    clock: Clock | ClockRange | None = None
    zone: int | None = None


def _merge_moments(_: Context, left: _Moment, right: _Moment) -> _Moment | None:
    """Merge components that do not overlap, or a weekday and its week."""
    weekday, week = left.date, right.date
    if isinstance(weekday, Recurrence) and weekday.is_weekly and isinstance(week, Period):
        left, right = left._replace(date=None), right._replace(date=weekday.find_within(week))
    if any(a is not None and b is not None for a, b in zip(left, right, strict=True)):
        return None
    return _Moment(*(b if a is None else a for a, b in zip(left, right, strict=True)))  # type: ignore[arg-type]


def format_time(timestamp: datetime, has_date: bool = True) -> str:
    value = timestamp if has_date else timestamp.timetz()
    return value.isoformat(timespec="seconds" if timestamp.second else "minutes")


def _list_ranges(context: Context, moment: _Moment) -> list[Range]:
    period = moment.date and resolve_date(context, moment.date)
    part, clock = moment.part, moment.clock
    if clock is None and part is None:
        return [period.to_range()] if period and moment.zone is None else []
    if period and period.first != period.last:  # "next week at 5" is not one interval
        return []
    zone = None if moment.zone is None else timezone(timedelta(minutes=moment.zone))
    midnight = datetime.combine(period.first if period else context.today, time(), zone)

    def format_seconds(seconds: int | None) -> str | None:
        if seconds is None:
            return None
        return format_time(midnight + timedelta(seconds=seconds), period is not None)

    if isinstance(clock, Clock):
        times = clock.list_times(part)
        if period and clock == Clock(0) and not part:  # midnight starts or ends the day
            times.append(DAY)
        return [Range(text, text) for text in map(format_seconds, times)]
    if clock is None:
        extents = part.extents if part else ()
        pairs = [(low * HOUR, min(high * HOUR, DAY - MINUTE)) for low, high in extents]
        return [Range(*map(format_seconds, pair)) for pair in pairs]  # type: ignore[arg-type]
    ranges = []
    for low, high in clock.list_times(part):
        includes = low is None or not clock.is_strict, high is None or not clock.is_strict
        if period and low is None:  # "tomorrow before 5" stays within tomorrow
            low, high = 0, high or DAY
        elif period and high is None:
            high = max(DAY - MINUTE, low or 0)
        ranges.append(Range(format_seconds(low), format_seconds(high), *includes))
    return ranges


def _resolve_moment(context: Context, moment: _Moment) -> ParsedValue | None:
    """Return the candidates. Today's weekday may mean today, and does if its time is to come."""
    ranges = _list_ranges(context, moment)
    if moment.date == Recurrence(weekday=context.today.weekday()):
        today = _list_ranges(context, moment._replace(date=get_period(context.today, "day")))
        upcoming = [
            r for r in today if "T" in str(r.high) and str(r.high) > format_time(context.get_now())
        ]
        ranges = list(dict.fromkeys(upcoming + ranges + today))
    return ParsedValue(tuple(ranges)) if ranges else None


def _build_point(context: Context, moment: _Moment) -> ParsedValue | None:
    return None if isinstance(moment.clock, ClockRange) else _resolve_moment(context, moment)


def _read_bare_hour(context: Context, hour: Clock) -> ParsedValue | None:
    return _build_point(context, _Moment(clock=hour)) if context.scale == "clock" else None


def _read_clock_after_article(context: Context, clock: Clock) -> ParsedValue | None:
    """Read "the 7 pm", whose number is not a day of the month."""
    is_whole_hour = not (clock.is_ambiguous or clock.seconds)
    return _build_point(context, _Moment(clock=clock)) if is_whole_hour else None


def _build_interval(context: Context, moment: _Moment) -> ParsedValue | None:
    return _resolve_moment(context, moment) if isinstance(moment.clock, ClockRange) else None


def _join_moments(context: Context, start: _Moment, end: _Moment) -> ParsedValue | None:
    """Read a range whose ends each have a clock time: "Monday 9 am to Friday 5 pm"."""
    if not (isinstance(start.clock, Clock) and isinstance(end.clock, Clock)):
        return None
    start_has_part = start.part and (end.part or not end.clock.is_ambiguous)
    if start.date and end.date:
        first, last = resolve_ends(context, start.date, end.date)
        start, end = start._replace(date=first), end._replace(date=last)
    elif not start_has_part:
        return None  # a range of clock times, which `clocks` reads
    else:
        start, end = (moment._replace(date=start.date or end.date) for moment in (start, end))
    lows, highs = (_list_ranges(context, m._replace(zone=end.zone)) for m in (start, end))
    pairs = [Range(low.low, high.high) for low in lows for high in highs]
    ranges = tuple(pair for pair in pairs if str(pair.low) < str(pair.high))
    return ParsedValue(ranges) if ranges and start.zone in (None, end.zone) else None


def _build_single_value(text: str) -> ParsedValue:
    return ParsedValue((Range(text, text),))


def _offset_now(context: Context, length: Duration, sign: int = 1) -> ParsedValue | None:
    if not length.has_time:
        return None
    return _build_single_value(format_time(context.get_now() + sign * length.to_delta()))


def _build_trailing_interval(context: Context, shift: int | None, length: Duration) -> object:
    """Read "the next two hours" or "within ten minutes"."""
    if not length.has_time or shift not in (None, 1, -1):
        return None
    now = context.get_now()
    ends = sorted([now, now + (shift or 1) * length.to_delta()])
    return ParsedValue((Range(*map(format_time, ends)),))  # type: ignore[arg-type]


def _build_duration_value(context: Context, length: Duration) -> ParsedValue | None:
    """Reject hours in translated text, where "at 8 hours" has lost its preposition."""
    if context.scale == "year" or (context.conventions.is_translated and length.hour):
        return None
    return _build_single_value(length.to_iso())


def _compare_with_date(context: Context, relation: Relation, value: Date) -> ParsedValue:
    return apply_relation(
        context, relation, ParsedValue((resolve_date(context, value).to_range(),))
    )


def _compare_with_edge(context: Context, relation: Relation, value: Date) -> ParsedValue | None:
    """Accept "until the end of May". "Since the end of May" has no definite start."""
    return _compare_with_date(context, relation, value) if relation != ">=" else None


def _compare_with_year(context: Context, relation: Relation, period: Period) -> object:
    """Accept "over 1990", but not "over the weekend"."""
    return _compare_with_date(context, relation, period) if period.unit == "year" else None


def _compare_with_past(context: Context, relation: Relation, point: ParsedValue) -> ParsedValue:
    return apply_relation(context, relation.translate(_MIRRORED), point)  # type: ignore[arg-type]


def _compare_with_age(context: Context, relation: Relation, age: Duration) -> ParsedValue | None:
    """Read "more than 2 days ago" or "older than 2 days"."""
    if context.scale == "duration":
        return None
    day = get_period(context.today - age.to_delta(), "day") if not age.has_time else None
    point = ParsedValue((day.to_range(),)) if day else _offset_now(context, age, -1)
    return point and _compare_with_past(context, relation, point)


def _limit_duration(context: Context, length: ParsedValue) -> ParsedValue | None:
    """Read "within two hours" as a maximum, if the slot is a duration."""
    return apply_relation(context, "<=", length) if context.scale == "duration" else None


def _apply_since(context: Context, moment: _Moment) -> ParsedValue | None:
    """Look backwards: "since March" starts in the most recent March."""
    if not isinstance(value := moment.date, Recurrence):
        return None
    anchor = context.today - ONE_DAY if value.is_weekly else context.today
    point = _build_point(context, moment._replace(date=value.find_occurrence(anchor, -1)))
    return point and apply_relation(context, ">=", point)


def _apply_since_stage(context: Context, stage: str, month: Recurrence) -> ParsedValue | None:
    period = select_stage(context, stage, month.find_occurrence(context.today, -1))
    return period and _compare_with_date(context, ">=", period)


def _read_log_timestamp(context: Context, value: Date, clock: Clock, year: int) -> _Moment | None:
    """Read "Wed Oct 26 15:50:06 2016"."""
    period = add_year(context, value, year) if isinstance(value, Recurrence) else None
    return period and _Moment(period, None, clock)


def _add_hour_range(context: Context, value: Date, hours: ClockRange) -> _Moment | None:
    """Read "Friday 9-5", unless the numbers could be that Friday's date."""
    if isinstance(value, Recurrence) and value.is_weekly and hours.low and hours.high:
        day = resolve_date(context, value).first
        numbers = {hours.low.hour, hours.high.hour}
        days = (day + 7 * weeks * ONE_DAY for weeks in range(-1, _WEEKS_AHEAD))
        if any({other.month, other.day} == numbers for other in days):
            return None
    return _Moment(value, None, hours)


def _add_part(_: Context, value: Date, name: str) -> _Moment:
    return _Moment(value, DAY_PARTS[name])


def _build_shifted_part(context: Context, shift: int, part: DayPart | None) -> _Moment:
    return _Moment(get_period(context.today, "day", shift), part)


RULES = [
    Rule("COMPONENT", "DATE", lambda _, value: _Moment(value)),
    Rule("COMPONENT", "CLOCK|CLOCK_RANGE|CLOCK_BOUND", lambda _, clock: _Moment(clock=clock)),
    Rule("NAMED_PART", "PART", lambda _, name: DAY_PARTS[name]),
    Rule(
        "DAY_PART",
        "the? STAGE DAY_PART",
        lambda _, stage, m: m._replace(part=m.part.select_half(stage)) if stage != "mid" else None,
    ),
    Rule("DAY_PART", "in|on|at? the? NAMED_PART", lambda _, part: _Moment(part=part)),
    Rule("DAY_PART", "the? SHIFT NAMED_PART", _build_shifted_part),
    Rule("DAY_PART", "TODAY_PART", lambda c, name: _build_shifted_part(c, 0, DAY_PARTS[name])),
    Rule("DAY_PART", "LAST_PART", lambda c, name: _build_shifted_part(c, -1, DAY_PARTS[name])),
    Rule("COMPONENT", "DAY_PART"),
    Rule(
        "COMPONENT",
        "RELATIVE_DAY HOUR",
        lambda c, shift, hour: _build_shifted_part(c, shift, None)._replace(clock=hour),
        cost=1,
    ),
    Rule("COMPONENT", "DATE HOUR_RANGE", _add_hour_range, cost=0.5),
    Rule(
        "COMPONENT", "HOUR_RANGE on? DATE", lambda _, hours, value: _Moment(value, None, hours), 0.5
    ),
    Rule(
        "COMPONENT",
        "HOUR_RANGE",
        lambda c, hours: _Moment(clock=hours) if c.scale == "clock" else None,
    ),
    # A homonym such as German "Morgen" is a part of the day only after a date.
    Rule("COMPONENT", "DATE HOMONYM_PART", _add_part, cost=1.5),
    Rule(
        "COMPONENT",
        "WEEKDAY HOMONYM_PART",
        lambda context, weekday, name: _add_part(context, Recurrence(weekday=weekday), name),
        cost=-1,
    ),
    Rule(
        "COMPONENT",
        "HOUR|HOUR_RANGE of? DAY_PART",
        lambda _, hour, m: m._replace(clock=hour),
        cost=0.5,
    ),
    Rule(
        "COMPONENT",
        "HOUR RELATIVE_DAY NAMED_PART?",
        lambda c, hour, shift, part: _build_shifted_part(c, shift, part)._replace(clock=hour),
    ),
    Rule(
        "COMPONENT",
        "the? end of? DATE",
        lambda _, value: _Moment(value, None, _END_OF_DAY),
    ),
    Rule(
        "COMPONENT",
        "the? end_of_day",
        lambda c: _Moment(get_period(c.today, "day"), None, _END_OF_DAY),
    ),
    Rule("COMPONENT", "in DATE", lambda _, value: _Moment(value)),
    Rule("MOMENT", "on|for? COMPONENT"),
    Rule("MOMENT", "MOMENT on|of|at|time_separator? COMPONENT", _merge_moments),
    Rule(
        "MOMENT",
        "MOMENT ZONE",
        lambda c, moment, zone: _merge_moments(c, moment, _Moment(zone=zone)),
    ),
    Rule("MOMENT", "DATE dash CLOCK", lambda _, value, clock: _Moment(value, None, clock), cost=1),
    Rule("MOMENT", "DATE CLOCK YEAR", _read_log_timestamp, cost=1),
    # "Before 9 on Thursday" lies within that day.
    Rule("MOMENT", "CLOCK_BOUND on DATE", lambda _, bound, value: _Moment(value, None, bound), -1),
    Rule("POINT", "MOMENT", _build_point),
    Rule("POINT", "the CLOCK", _read_clock_after_article),
    Rule("POINT", "DURATION DIRECTION now", _offset_now),
    Rule("POINT", "in? MONTH_PART", lambda _, period: ParsedValue((period.to_range(),))),
    Rule("POINT", "now", lambda context: _build_single_value(format_time(context.get_now()))),
    Rule("POINT", "in_prefix DURATION later?", _offset_now),
    Rule("POINT", "DURATION later", _offset_now),
    Rule("POINT", "DURATION ago", lambda context, length: _offset_now(context, length, -1)),
    Rule("POINT", "ago_prefix DURATION", lambda context, length: _offset_now(context, length, -1)),
    Rule("POINT", "from YEAR", lambda _, year: _build_single_value(str(year)), cost=1),
    Rule("LENGTH", "DURATION", _build_duration_value),
    Rule("VALUE", "for? approximately? LENGTH", cost=0.3),
    Rule("VALUE", "for_duration approximately? LENGTH", cost=-1),
    Rule("VALUE", "HOUR", _read_bare_hour, cost=-0.1),
    Rule("INTERVAL", "MOMENT", _build_interval),
    Rule("INTERVAL", "in|on|for? DATE_RANGE", lambda _, period: ParsedValue((period.to_range(),))),
    Rule("INTERVAL", "from? MOMENT to|to_clock|dash MOMENT", _join_moments),
    Rule("INTERVAL", "between MOMENT and MOMENT", _join_moments),
    Rule("INTERVAL", "in|within|for? the? SHIFT|NEAREST DURATION", _build_trailing_interval),
    Rule("INTERVAL", "within DURATION", lambda c, length: _build_trailing_interval(c, 1, length)),
    Rule(
        "INTERVAL",
        "in|within|for? the? UNSIGNED SHIFT|NEAREST COUNTED_UNIT",
        lambda c, n, shift, unit: _build_trailing_interval(c, shift, build_duration(n, unit)),
    ),
    Rule(
        "INTERVAL",
        "in|within|for? the? SHIFT|NEAREST TIME_UNIT",
        lambda c, shift, unit: _build_trailing_interval(c, shift, build_duration(1, unit)),
    ),
    Rule("TIME_RELATION", "HOMONYM_RELATION"),
    Rule("BOUND", "TIME_RELATION POINT", apply_relation),
    Rule("BOUND", "by POINT", lambda context, point: apply_relation(context, "<=", point)),
    Rule("BOUND", "from POINT SUFFIX_RELATION", lambda c, point, r: apply_relation(c, r, point)),
    Rule("BOUND", "TIME_RELATION RANGE_START", _compare_with_date, cost=0.1),
    Rule("BOUND", "since MOMENT", _apply_since, cost=-1),
    Rule("BOUND", "since the? STAGE of? RECURRENCE", _apply_since_stage, cost=-1),
    Rule("BOUND", "TIME_RELATION RANGE_END", _compare_with_edge, cost=0.1),
    Rule("BOUND", "by RANGE_END", lambda c, value: _compare_with_date(c, "<=", value), cost=0.1),
    Rule("BOUND", "SIZE_RELATION|YEAR_RELATION PERIOD", _compare_with_year),
    Rule("BOUND", "AGE_RELATION POINT", _compare_with_past),
    Rule("BOUND", "AGE_RELATION DURATION", _compare_with_age),
    Rule("BOUND", "SIZE_RELATION DURATION ago", _compare_with_age),
    Rule("BOUND", "within LENGTH", _limit_duration),
    Rule("BOUND", "POINT AGE_SUFFIX_RELATION", lambda c, point, r: _compare_with_past(c, r, point)),
    Rule("BOUND", "from POINT on", lambda context, point: apply_relation(context, ">=", point)),
    Rule("BOUND", "SIZE_RELATION LENGTH", apply_relation),
    Rule("BOUND", "LENGTH SUFFIX_RELATION", lambda c, length, r: apply_relation(c, r, length)),
]
