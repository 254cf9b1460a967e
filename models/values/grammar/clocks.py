"""Times of day, their ranges, and the parts of the day that disambiguate them."""

import re
from fractions import Fraction
from typing import NamedTuple

from slu_prob.models.values.grammar.chart import Rule
from slu_prob.models.values.grammar.context import Context
from slu_prob.models.values.grammar.durations import Duration
from slu_prob.models.values.grammar.numerals import Integer
from slu_prob.models.values.ranges import Relation

MINUTE, HOUR, DAY = 60, 3600, 86_400
_MAX_OVERNIGHT = 16 * HOUR  # a longer range that passes midnight is more likely a slip
_CLOCK = re.compile(r"(\d\d?)([:.])([0-5]\d)(?::([0-5]\d)(?:\.0+)?)?")


class DayPart(NamedTuple):
    """A part of the day, in hours. Those from 24 are on the following day.

    ``extents`` are its candidate ranges: that of the TIMEX3 resolvers, then a wider one. A time
    that is qualified by it lies in the half-open ``window``.
    """

    extents: tuple[tuple[int, int], ...]
    window: tuple[int, int]

    def select_half(self, stage: str) -> "DayPart":
        """Return the "early" or "late" half of each extent."""
        halves = [(low, (low + high) // 2, high) for low, high in self.extents]
        extents = tuple((a, b) if stage == "early" else (b, c) for a, b, c in halves)
        return self._replace(extents=extents)


DAY_PARTS = {
    "morning": DayPart(((8, 12), (5, 12)), (0, 13)),
    "afternoon": DayPart(((12, 16), (12, 18)), (12, 24)),
    "evening": DayPart(((16, 20), (18, 24)), (13, 25)),
    "afternoon_or_evening": DayPart(((16, 20), (12, 21)), (12, 24)),
    "night": DayPart(((20, 24), (18, 24)), (18, 30)),
    "lunchtime": DayPart(((11, 13), (12, 14)), (10, 16)),
    "daytime": DayPart(((8, 18),), (6, 18)),
}


class Clock(NamedTuple):
    """``seconds`` after ``hour``, negative in "ten to five". It may lack "am" or "pm"."""

    hour: int
    seconds: int = 0
    is_ambiguous: bool = False

    def list_times(self, part: DayPart | None = None) -> list[int]:
        """Return the candidates in seconds after midnight, the literal one first."""
        hours = [self.hour]
        if self.is_ambiguous and self.hour < 12:
            hours += [self.hour + 12]
        times = [hour * HOUR + self.seconds for hour in hours]
        if part is None:
            if self.is_ambiguous and times[0] < HOUR:  # "quarter to one" is 12:45 first
                times.reverse()
            return [time % DAY if time < 0 else time for time in times]
        start, end = (hour * HOUR for hour in part.window)
        if self.is_ambiguous and self.hour == 12:
            times = [self.seconds, *times]
        times += [time + DAY for time in times]
        return [time for time in times if start <= time < end][:1]


class ClockRange(NamedTuple):
    """The times from ``low`` to ``high``. One of them is None in a comparison."""

    low: Clock | None
    high: Clock | None
    is_strict: bool = False

    def list_times(self, part: DayPart | None = None) -> list[tuple[int | None, int | None]]:
        """Return the candidate pairs. A range is as short as its ends allow."""
        if self.low is None or self.high is None:
            lows, highs = (end.list_times(part) if end else [None] for end in (self.low, self.high))
            return [(low, high) for low in lows for high in highs]
        highs = self.high.list_times() + [self.high.seconds] * (self.high[::2] == (12, True))
        pairs = [
            (low, low + min((high - low - 1) % DAY + 1 for high in highs))
            for low in self.low.list_times(part) or self.low.list_times()
        ]
        if part and not (self.low.list_times(part) or self.high.list_times(part)):
            return []
        shortest = min(high - low for low, high in pairs)
        return [
            (low, high)
            for low, high in pairs
            if high - low == shortest and (high <= DAY or shortest <= _MAX_OVERNIGHT)
        ]


def _read_hour(_: Context, integer: Integer) -> Clock | None:
    if integer.width > 2 or integer.value > 24:
        return None
    is_padded = integer.width > len(str(integer.value))
    return Clock(integer.value, 0, 1 <= integer.value <= 12 and not is_padded)


def _read_literal(context: Context, literal: str) -> Clock | None:
    """Read "7:30". As a duration, it could be hours or minutes, so it has no value."""
    if context.scale == "duration" or not (match := _CLOCK.fullmatch(literal)):
        return None
    hour = _read_hour(context, Integer(int(match[1]), len(match[1])))
    return hour and _add_seconds(hour, int(match[3]) * MINUTE + int(match[4] or 0))


def _read_compact_clock(context: Context, integer: Integer) -> Clock | None:
    """Read "730" or "1700"."""
    hour, minute = divmod(integer.value, 100)
    is_year = 1900 <= integer.value < 2100 and context.scale != "clock"
    is_clock = integer.width in (3, 4) and not (integer.is_spelled or is_year)
    return _read_literal(context, f"{hour:0{integer.width - 2}}:{minute:02}") if is_clock else None


def _add_seconds(clock: Clock, seconds: int) -> Clock | None:
    is_valid = not clock.seconds and abs(seconds) < HOUR and clock.hour * HOUR + seconds <= DAY
    return clock._replace(seconds=seconds) if is_valid else None


def _append_minutes(context: Context, hour: Clock, minutes: Integer) -> Clock | None:
    """Read "seven thirty". A translated text may have lost an "and" between the numbers."""
    is_clock = minutes.width == 2 and not context.conventions.is_translated
    return _add_seconds(hour, minutes.value * MINUTE) if is_clock else None


def _join_hour_and_minutes(context: Context, hour: Clock, minutes: Integer) -> Clock | None:
    """Reject "twenty twenty seven", which is more likely a year."""
    is_year = minutes.is_spelled and hour.hour in (19, 20) and context.scale != "clock"
    return None if is_year else _append_minutes(context, hour, minutes)


def _read_military_time(context: Context, integer: Integer, unit: str) -> Clock | None:
    """Read "0700 hours" or "eighteen hundred hours"."""
    if unit != "hour" or integer.width != 4:
        return None
    return _read_literal(context, "{:02}:{:02}".format(*divmod(integer.value, 100)))


def _offset_clock(_: Context, seconds: int, sign: int, clock: Clock) -> Clock | None:
    if clock.seconds == -HOUR // 2:  # "zehn vor halb acht"
        return _add_seconds(clock._replace(seconds=0), clock.seconds + sign * seconds)
    return _add_seconds(clock, sign * seconds)


def _read_minutes(_: Context, count: Fraction, unit: str) -> int | None:
    return int(count) * MINUTE if unit == "minute" and not count % 1 and count else None


def _apply_meridiem(_: Context, clock: Clock, first_hour: int) -> Clock | None:
    if not 1 <= clock.hour <= 12 and first_hour != clock.hour // 12 * 12:  # allows "15:00 pm"
        return None
    return Clock(clock.hour % 12 + first_hour, clock.seconds)


def _apply_leading_meridiem(context: Context, first_hour: int, clock: Clock) -> Clock | None:
    """Read "pm 3:00", the word order of translated Korean and Japanese."""
    is_translated = context.conventions.is_translated
    return _apply_meridiem(context, clock, first_hour) if is_translated else None


def _compare_with_clock(_: Context, relation: Relation, clock: Clock) -> ClockRange:
    low, high = (None, clock) if "<" in relation else (clock, None)
    return ClockRange(low, high, is_strict="=" not in relation)


def _extend_clock(_: Context, start: Clock, length: Duration) -> ClockRange | None:
    seconds = int(length.hour * HOUR + length.minute * MINUTE + length.second)
    if any(length[:4]) or not 0 < seconds < DAY // 2:
        return None
    return ClockRange(start, start._replace(seconds=start.seconds + seconds))


def _build_range(_: Context, low: Clock, high: Clock) -> ClockRange:
    return ClockRange(low, high)


def _read_offset(_: Context, sign: int, clock: Clock) -> int | None:
    return sign * (clock.hour * 60 + clock.seconds // MINUTE) if clock.hour <= 14 else None


RULES = [
    # A bare HOUR is a time of day only next to words that say so. A CLOCK is one on its own.
    Rule("HOUR", "INTEGER", _read_hour),
    Rule("HOUR", "INTEGER", _read_compact_clock),
    Rule("HOUR", "clock_article HOUR"),
    Rule("CLOCK", "LITERAL", _read_literal, cost=0.1),
    Rule("CLOCK", "NAMED_HOUR", lambda _, hour: Clock(hour)),
    Rule("CLOCK", "HOUR NAMED_HOUR", lambda _, n, hour: Clock(hour) if n[:2] == (12, 0) else None),
    Rule("CLOCK", "clock_article HOUR|CLOCK"),
    Rule("CLOCK", "HOUR oclock", lambda _, hour: None if hour.hour == 24 else hour),
    Rule("CLOCK", "HOUR|CLOCK oclock", cost=1.5),  # "8h-10h" is a range, rather than "8h10 h"
    Rule("CLOCK", "LITERAL oclock", _read_literal, cost=-0.5),  # "8.30 uur" is not 8.3 hours
    Rule("CLOCK", "INTEGER PLURAL_UNIT", _read_military_time, cost=-0.5),
    Rule("CLOCK", "HOUR INTEGER", _join_hour_and_minutes, cost=0.2),
    Rule("CLOCK", "HOUR INTEGER", _append_minutes, cost=1),
    Rule("CLOCK", "HOUR oclock MINUTE_COUNT", lambda _, hour, n: _add_seconds(hour, n), cost=0.7),
    Rule("CLOCK", "HOUR oclock INTEGER", _append_minutes),
    Rule("CLOCK", "HOUR colon INTEGER", _append_minutes),
    Rule("CLOCK", "CLOCK MERIDIEM_LETTER", _apply_meridiem, cost=1),
    Rule("CLOCK", "HOUR|CLOCK MERIDIEM", _apply_meridiem),
    Rule("CLOCK", "MERIDIEM CLOCK", _apply_leading_meridiem),
    # "Five to six" is more likely a time than a range, unlike "three to six" and "5 to 6".
    Rule("MINUTE_COUNT", "CARDINAL COUNTED_UNIT", _read_minutes, cost=0.3),
    Rule("MINUTE_COUNT", "CARDINAL", lambda c, count: _read_minutes(c, count, "minute"), cost=1),
    Rule("MINUTE_COUNT", "INTEGER", lambda _, n: None if n.value % 5 else n.value * MINUTE, 0.5),
    Rule(
        "MINUTE_COUNT",
        "INTEGER",
        lambda _, n: n.value * MINUTE if n.is_spelled and n.value % 5 == 0 else None,
    ),
    Rule("MINUTE_COUNT", "the|a? CLOCK_FRACTION", lambda _, minutes: minutes * MINUTE),
    Rule("CLOCK", "MINUTE_COUNT MINUTES_BEFORE_HOUR HOUR|CLOCK", _offset_clock, cost=0.2),
    Rule(
        "CLOCK",
        "HOUR|CLOCK MINUTES_AFTER_HOUR MINUTE_COUNT",
        lambda context, clock, sign, seconds: _offset_clock(context, seconds, sign, clock),
        cost=0.2,
    ),
    Rule("CLOCK", "HOUR_PREFIX HOUR", lambda _, minutes, h: _add_seconds(h, minutes * MINUTE)),
    Rule("CLOCK", "at|approximately HOUR|CLOCK"),
    Rule("CLOCK", "HOUR ish"),
    Rule("CLOCK_END", "HOUR|CLOCK"),
    Rule("CLOCK_RANGE", "from? CLOCK_END to|to_clock CLOCK_END", _build_range, cost=0.4),
    Rule("CLOCK_RANGE", "from|at CLOCK_END dash CLOCK_END", _build_range, cost=0.4),
    Rule("CLOCK_RANGE", "CLOCK dash CLOCK_END", _build_range, cost=0.4),
    Rule("CLOCK_RANGE", "HOUR dash CLOCK", _build_range, cost=0.4),
    Rule("HOUR_RANGE", "HOUR dash HOUR", _build_range, cost=0.4),  # or a date, or a score
    Rule("CLOCK_RANGE", "between CLOCK_END and|to|dash CLOCK_END", _build_range, cost=0.4),
    Rule("CLOCK_RANGE", "from? CLOCK for DURATION", _extend_clock),
    Rule(
        "CLOCK_RANGE", "for DURATION from CLOCK", lambda c, length, t: _extend_clock(c, t, length)
    ),
    Rule("CLOCK_BOUND", "TIME_RELATION CLOCK_END", _compare_with_clock, cost=0.1),
    Rule("CLOCK_BOUND", "by CLOCK_END", lambda c, clock: _compare_with_clock(c, "<=", clock), 0.1),
    Rule("CLOCK_BOUND", "from CLOCK", lambda c, clock: _compare_with_clock(c, ">=", clock), 1),
    Rule(
        "CLOCK_BOUND",
        "from? CLOCK SUFFIX_RELATION",
        lambda context, clock, relation: _compare_with_clock(context, relation, clock),
    ),
    Rule("ZONE", "utc", lambda _: 0),
    Rule("ZONE", "utc SIGN CLOCK_END", _read_offset),
]
