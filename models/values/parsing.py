"""Parsing of numbers, years and times. A value accounts for every token of its text."""

import re
from collections.abc import Iterator
from datetime import date, datetime
from functools import cache, lru_cache

from slu_prob.models.values.approximation import add_tolerances
from slu_prob.models.values.grammar import (
    clocks,
    comparisons,
    date_ranges,
    dates,
    durations,
    numerals,
    quantities,
    times,
    years,
)
from slu_prob.models.values.grammar.chart import Grammar, Item
from slu_prob.models.values.grammar.context import Context, TimeOfDayRequiredError
from slu_prob.models.values.lexer import Token, list_terminals, split_tokens
from slu_prob.models.values.lexicons import has_word_lists, load_conventions, load_lexicon
from slu_prob.models.values.ranges import ParsedValue, Range, Scale
from slu_prob.models.values.translation import translate_time

_MAX_LENGTH = 100  # characters; longer values are implausible and slow to parse
_CACHE_SIZE = 1 << 14
_MAX_COST_GAP = 0.75  # a rule of cost 1 applies only if no cheaper parse exists
_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)")


def parse_value(
    text: str, scale: Scale, language: str = "en", now: datetime | None = None
) -> ParsedValue | None:
    """Return the meaning of the whole of ``text`` on ``scale``, or None if it has none.

    Relative times count from ``now``, which defaults to the local time.
    """
    if len(text) > _MAX_LENGTH:
        return None
    now = get_wall_clock(now)
    try:
        return _parse_for_day(text, scale, language, now.date())
    except TimeOfDayRequiredError:
        return _parse_text(text, scale, language, now.date(), now)


def parse_unit(text: str, language: str = "en") -> str | None:
    """Return the code of the unit or currency that ``text`` names, such as "min" or "USD"."""
    lexicon = load_lexicon(language, is_for_numbers=True)
    words = tuple(token.word for token in split_tokens(text, lexicon, language))
    return dict(lexicon.terminals.get(words, ())).get("UNIT")


def get_wall_clock(now: datetime | None) -> datetime:
    """Return the wall-clock time as a naive datetime, truncated to seconds.

    Parameters
    ----------
    now : datetime or None
        The speaker's local time. None means the system's local time.

    Returns
    -------
    datetime
    """
    if not isinstance(now, datetime | None):
        raise ValueError(f"now must be a datetime, not {now!r}")
    return (now or datetime.now()).replace(microsecond=0, tzinfo=None)


def scan_text(text: str, scale: Scale, language: str) -> tuple[list[Token], list[Item]]:
    """Return the tokens of ``text``, and their terminals."""
    lexicon = load_lexicon(language, is_for_numbers=scale == "number")
    tokens = split_tokens(text, lexicon, language)
    return tokens, list_terminals(text, tokens, lexicon, language)


@lru_cache(_CACHE_SIZE)
def is_known_word(word: str, scale: Scale, language: str) -> bool:
    """Return whether each token of ``word`` is a numeral or occurs in a phrase of the lexicon."""
    tokens, terminals = scan_text(word, scale, language)
    vocabulary = load_lexicon(language, is_for_numbers=scale == "number").vocabulary
    matched = _list_covered_indices(terminals)
    return all(i in matched or token.word in vocabulary for i, token in enumerate(tokens))


def _list_covered_indices(terminals: list[Item]) -> set[int]:
    return {index for item in terminals for index in range(item.start, item.end)}


def _parse_text(
    text: str, scale: Scale, language: str, today: date, now: datetime | None = None
) -> ParsedValue | None:
    context = Context(scale, load_conventions(language), today, now)
    if scale != "number" and _ISO_TIMESTAMP.fullmatch(text):
        return _parse_timestamp(text, scale)
    if scale != "number" and not has_word_lists(language):
        text, language = translate_time(text, language), "en"
    tokens, terminals = scan_text(text, scale, language)
    if len(_list_covered_indices(terminals)) < len(tokens):
        return None
    parses = _build_grammar(scale == "number").parse(terminals, len(tokens), context)
    parsed = _combine_parses(dict(_convert_to_years(parses)) if scale == "year" else parses, scale)
    is_approximate = any(item.symbol == "approximately" for item in terminals)
    return add_tolerances(parsed, scale) if parsed and is_approximate else parsed


_parse_for_day = lru_cache(_CACHE_SIZE)(_parse_text)


@cache
def _build_grammar(is_for_numbers: bool) -> Grammar:
    time_modules = [durations, years, dates, date_ranges, clocks, times]
    modules = [quantities] if is_for_numbers else time_modules
    return Grammar(rule for module in (numerals, comparisons, *modules) for rule in module.RULES)


def _parse_timestamp(text: str, scale: Scale) -> ParsedValue | None:
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        return None
    value = timestamp.year if scale == "year" else times.format_time(timestamp)
    return ParsedValue((Range(value, value),))


def _combine_parses(costs: dict[ParsedValue, float], scale: Scale) -> ParsedValue | None:
    """Merge the cheapest parse with those that have its unit and nearly its cost."""
    if scale == "duration":
        costs = {value: cost for value, cost in costs.items() if is_duration(value)} or costs
    if not costs:
        return None
    best, *others = sorted(costs, key=costs.__getitem__)
    max_cost = costs[best] + _MAX_COST_GAP
    alternatives = [
        value for value in others if costs[value] < max_cost and value.unit == best.unit
    ]
    if scale == "time" and len(best.candidates) > 1 and any(map(_is_whole_hours, alternatives)):
        return None  # "trois heures" is as likely a length as a time of day
    ranges = (bounds for value in (best, *alternatives) for bounds in value.candidates)
    return ParsedValue(tuple(dict.fromkeys(ranges)), best.unit)


def is_duration(parsed: ParsedValue) -> bool:
    return any(str(end).startswith("P") for end in parsed.candidates[0][:2])


def _is_whole_hours(parsed: ParsedValue) -> bool:
    return str(parsed.candidates[0].low).endswith("H")


def _convert_to_years(costs: dict[ParsedValue, float]) -> Iterator[tuple[ParsedValue, float]]:
    """Widen each date to its year, and drop the parses that have none, the cheapest last."""
    for parsed, cost in sorted(costs.items(), key=lambda pair: -pair[1]):
        ends = [str(end) for bounds in parsed.candidates for end in bounds[:2] if end is not None]
        if all(end[:4].isdecimal() for end in ends):
            yield ParsedValue(tuple(map(_widen_to_years, parsed.candidates))), cost


def _widen_to_years(bounds: Range) -> Range:
    """Include the year of an excluded month or day, since the rest of that year may match."""
    low, high = (None if end is None else int(str(end)[:4]) for end in bounds[:2])
    return Range(
        low,
        high,
        bounds.includes_low or str(low) != bounds.low,
        bounds.includes_high or str(high) != bounds.high,
    )
