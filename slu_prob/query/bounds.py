"""Conversion of a term to intervals on the scale of its column."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import MAXYEAR, datetime, time, timedelta
from typing import Any, NamedTuple

from slu_prob.data import words
from slu_prob.data.english.catalogue import BOOLEANS, LOWER_BOUND_WORDS, UPPER_BOUND_WORDS
from slu_prob.data.english.comparisons import COMPARISON_NEGATORS
from slu_prob.data.english.dates import WEEKDAYS
from slu_prob.models.values import (
    ParsedValue,
    Range,
    Scale,
    convert_unit,
    expand_span,
    get_time_extent,
    is_currency,
    parse_value,
)
from slu_prob.query.intervals import Candidates, Interval
from slu_prob.query.names import find_matching_name, split_identifier
from slu_prob.query.targets import Target
from slu_prob.query.terms import Term

_IDENTIFIER = re.compile(r"0\d{1,18}|\d{16,19}")  # no quantity, but valid in an integer column
_COUNT_UNITS = ("star",)
_DAY = timedelta(days=1)
_WEEKDAYS = WEEKDAYS[:7]
_CYCLES = (timedelta(weeks=1), timedelta(days=365))


class ConversionError(Exception):
    """A term cannot be compared with its column. The message is the reason."""


class Bounds(NamedTuple):
    """The ``candidates`` for a term, and whether rows whose ``target`` is in them are excluded."""

    target: Target
    candidates: Candidates
    is_negated: bool


class Phrase(NamedTuple):
    """A term's ``text`` with its qualifiers, their ``span`` in the utterance, and its ``value``."""

    text: str
    span: tuple[int, int] | None
    value: ParsedValue


def parse_phrase(term: Term, target: Target, language: str, now: datetime | None) -> Phrase | None:
    """Parse ``term``, with the words around its slot, on the first scale that accepts it."""
    for scale in _list_scales(target):
        text, span = _expand_phrase(term, scale, language)
        if (value := parse_value(text, scale, language, now)) is None:
            continue
        if target.holds_past_events and scale == "time":
            value = _select_past_occurrence(value, text, term.value, language, now)
        return Phrase(text, span, value)
    return None


def convert_term(term: Term, target: Target, language: str, now: datetime | None) -> Bounds:
    """Parse ``term``, with any comparison around its slot, as intervals of the column's values."""
    if (flag := _parse_boolean(term, target)) is not None:
        return Bounds(target, (Interval(flag, flag),), term.is_negated)
    if (
        target.scale == "number"
        and target.storage == "native"
        and _IDENTIFIER.fullmatch(term.value)
    ):
        return Bounds(target, (Interval(int(term.value), int(term.value)),), term.is_negated)
    if phrase := parse_phrase(term, target, language, now):
        value = phrase.value
        intervals = [_apply_bound_name(i, target) for i in _convert_candidates(value, target)]
        # The negator of "no later than 1985" is already part of the range.
        has_negator = words(phrase.text)[0] in COMPARISON_NEGATORS
        return Bounds(target, tuple(intervals), term.is_negated and not has_negator)
    raise ConversionError(f"it is not a {target.scale}, which column {target.column.name!r} holds")


def list_equivalent_names(
    term: Term, target: Target, language: str, now: datetime | None
) -> list[str]:
    """Return other texts that a text column may store for ``term``: "2" for "two", or weekdays."""
    value = parse_value(term.value, "number", language)
    numbers = (
        [r.low for r in value.candidates if r.low == r.high] if value and not value.unit else []
    )
    return [*map(str, numbers), *_list_weekdays(term, target, language, now)]


def _list_weekdays(term: Term, target: Target, language: str, now: datetime | None) -> list[str]:
    """Return the weekdays of a period such as "tomorrow", if the column stores weekday names."""
    if not any(
        weekday in str(cell).lower() for cell in target.column.sample for weekday in _WEEKDAYS
    ):
        return []
    value = parse_value(term.value, "time", language, now)
    weekdays: list[str] = []
    for period in value.candidates if value else ():
        with suppress(ConversionError):
            low, high = _get_boundary(period.low, False), _get_boundary(period.high, True)
            if isinstance(low, datetime) and isinstance(high, datetime):
                day_count = ((high - timedelta.resolution).date() - low.date()).days + 1
                weekdays += (2 * _WEEKDAYS)[low.weekday() :][: min(day_count, len(_WEEKDAYS))]
    return weekdays


def _list_scales(target: Target) -> list[Scale]:
    """Return the scales on which to parse a term, in order. The year scale widens a date."""
    match target.scale:
        case "number" | "year":
            return [target.scale]
        case "time":
            return ["clock"]
        case "date" | "timestamp" if target.requests_years:
            return ["year"]
        case "date":
            return ["time", "year"]
        case "timestamp":
            return ["time", "clock", "year"]
    return []


def _select_past_occurrence(
    value: ParsedValue, phrase: str, period: str, language: str, now: datetime | None
) -> ParsedValue:
    """Return ``value`` with a recurring ``period``, such as "Monday", at its last occurrence."""
    now = now or datetime.now()

    def is_future(parsed: ParsedValue) -> bool:
        extents = [get_time_extent(str(bound)) for bound in parsed.candidates[0][:2] if bound]
        return all(e and isinstance(e[0], datetime) and e[0].date() > now.date() for e in extents)

    # "since" looks back from a recurring period, but not from "tomorrow" or "next Monday".
    if is_future(value) and (since := parse_value(f"since {period}", "time", language, now)):
        for cycle in _CYCLES if not is_future(since) else ():
            earlier = parse_value(phrase, "time", language, now - cycle)
            if earlier and not is_future(earlier):
                return earlier
    return value


def _convert_candidates(value: ParsedValue, target: Target) -> list[Interval]:
    """Convert the candidates that fit the column, and have the same type of bound as the first."""
    if target.scale in ("number", "year"):
        return [_convert_quantity(quantity, value.unit, target) for quantity in value.candidates]
    intervals, errors = [], []
    for period in value.candidates:
        try:
            intervals += _convert_period(period, target)
        except ConversionError as error:
            errors.append(error)
    if not intervals:
        raise errors[0]
    return [interval for interval in intervals if interval.bound_type == intervals[0].bound_type]


def _parse_boolean(term: Term, target: Target) -> int | None:
    """Parse yes or no for a column of flags. A slot that names the column means yes."""
    is_flag = target.scale == "number" and set(target.column.sample) <= {0, 1}
    if target.scale != "boolean" and not is_flag:
        return None
    if find_matching_name(term.value, [target.name, *split_identifier(target.column.name)]):
        return 1
    return (BOOLEANS | {"1": 1, "0": 0}).get(term.value.lower())


def _expand_phrase(term: Term, scale: Scale, language: str) -> tuple[str, tuple[int, int] | None]:
    """Return the value with the words around its slot that belong to it: "under [20] dollars"."""
    if term.slot is None or (text := term.utterance) is None:
        return term.value, None
    start, end = term.slot.start, term.slot.end
    text, shift = text[:start] + term.value + text[end:], len(term.value) - (end - start)
    barriers = [(a, b) if a < start else (a + shift, b + shift) for a, b in term.other_spans]
    start, end = expand_span(text, start, end + shift, scale, language, barriers)
    return text[start:end], (start, end - shift)


def _apply_bound_name(interval: Interval, target: Target) -> Interval:
    """Make one value a bound if its slot type is named like max_price and its column is not."""
    name_words = set(split_identifier(target.name)) - set(split_identifier(target.column.name))
    if interval.low == interval.high and name_words.intersection(LOWER_BOUND_WORDS):
        return replace(interval, high=None)
    if interval.low == interval.high and name_words.intersection(UPPER_BOUND_WORDS):
        return replace(interval, low=None)
    return interval


def _convert_quantity(quantity: Range, unit: str | None, target: Target) -> Interval:
    if unit is None or unit == target.unit:
        return Interval(*quantity)
    column = target.column.name
    if target.unit is None:
        if is_currency(unit) or unit in _COUNT_UNITS:
            return Interval(*quantity)
        raise ConversionError(
            f"it is in {unit}, but the unit of column {column!r} is unknown; set unit in a mapping"
        )

    def convert_bound(bound: Any) -> float | None:
        if bound is None:
            return None
        if (converted := convert_unit(bound, unit, target.unit or unit)) is None:
            raise ConversionError(f"it is in {unit}, but column {column!r} is in {target.unit}")
        return converted

    return replace(
        Interval(*quantity), low=convert_bound(quantity.low), high=convert_bound(quantity.high)
    )


def _convert_period(period: Range, target: Target) -> list[Interval]:
    """Return the half-open intervals of the column's values that fall in ``period``."""
    low = _get_boundary(period.low, is_end=not period.includes_low)
    high = _get_boundary(period.high, is_end=period.includes_high)
    column, bounds = target.column, [bound for bound in (low, high) if bound is not None]
    if not bounds:
        raise ConversionError(f"it is not a bounded period, which column {column.name!r} needs")
    is_clock = isinstance(bounds[0], time)
    if (is_clock and target.scale == "date") or len(set(map(type, bounds))) > 1:
        raise ConversionError(
            f"it is a time of day, but column {column.name!r} holds {target.scale}s"
        )
    if zone := next((bound.tzinfo for bound in bounds if bound.tzinfo), None):
        if target.scale == "date":
            zone = None
        elif is_clock or not getattr(column.sql_type, "timezone", False):
            raise ConversionError(f"its time zone cannot be compared with column {column.name!r}")
        low, high = (b and b.replace(tzinfo=zone and (b.tzinfo or zone)) for b in (low, high))
    is_whole_years = not is_clock and all(bound == datetime(bound.year, 1, 1) for bound in bounds)
    if target.parser.has_ambiguous_dates and not (is_clock or is_whole_years):
        raise ConversionError(
            f"the dates in column {column.name!r} may be day first or month first"
        )
    if target.scale == "date":
        low, high = (
            low and _floor_to_day(low),
            high and _floor_to_day(high - timedelta.resolution) + _DAY,
        )
    elif target.scale == "time" and not is_clock:
        is_within_day = len(bounds) == 1 or high - low < _DAY
        if not is_within_day or all(bound.time() == time() for bound in bounds):
            raise ConversionError(f"it is a date, but column {column.name!r} holds times of day")
        low, high, is_clock = low and low.time(), high and high.time(), True
    if is_clock and low is not None and high is not None and high <= low:  # it crosses midnight
        after_midnight = (
            [Interval(time(), high, True, False, is_next_day=True)] if high != time() else []
        )
        return [Interval(low, time.max, True, False), *after_midnight]
    if is_clock and high == time():  # "before midnight"
        high = time.max
    return [Interval(low, high, True, False)]


def _get_boundary(endpoint: Any, is_end: bool) -> Any:
    """Return the start or end of the year or ISO 8601 period ``endpoint``, or None if unbounded."""
    if endpoint is None:
        return None
    if isinstance(endpoint, int):
        return datetime(max(1, min(endpoint + is_end, MAXYEAR)), 1, 1)
    if (extent := get_time_extent(endpoint)) is None:
        raise ConversionError("it is a duration, but its column holds dates or times")
    return extent[is_end]


def _floor_to_day(timestamp: datetime) -> datetime:
    return datetime.combine(timestamp, time())
