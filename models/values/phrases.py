"""The words around a slot that qualify its value, since taggers often leave them out."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from slu_prob.models.values.grammar.chart import Item
from slu_prob.models.values.lexicons import has_word_lists
from slu_prob.models.values.parsing import is_duration, is_known_word, parse_value, scan_text
from slu_prob.models.values.ranges import ParsedValue, Range, Scale
from slu_prob.models.values.resolution import Resolution, build_resolution, get_relation

type Span = tuple[int, int]

_CONTEXT_LENGTH = 48  # characters on each side of the slot
_MAX_ENDPOINT_TOKENS = 6
_WORD = re.compile(r"\S+")
_PREFIXES = {
    *("SIZE_RELATION", "TIME_RELATION", "AGE_RELATION", "YEAR_RELATION", "COMPARATIVE", "negator"),
    *("or", "equal", "by", "within", "from", "between", "at", "the", "clock_article", "apostrophe"),
    *("STAGE", "SIGN", "UNIT", "SHIFT", "NEAREST", "TRAILING", "TIME_UNIT", "HOMONYM_RELATION"),
    "approximately",
}
_OPEN_SUFFIXES = {"SUFFIX_RELATION", "AGE_SUFFIX_RELATION"}
_FINAL_SUFFIXES = {"on", "SHIFT", "NEAREST"}  # only at the end of a clause
_SUFFIXES = _OPEN_SUFFIXES | {
    *("UNIT", "CENTS", "MULTIPLIER_WORD", "MULTIPLIER_SUFFIX", "MERIDIEM", "oclock", "ZONE"),
    *("plural_suffix", "TIME_UNIT", "PLURAL_UNIT", *_FINAL_SUFFIXES),
}
_CONNECTORS = {"to", "to_clock", "and", "but", "dash"}
# These join a slot to the rest of its date or time: "half past [six]", "[the 5th] of March".
_LEFT_JOINERS = {"DIRECTION", "MINUTES_BEFORE_HOUR", "HOUR_PREFIX", "MONTH"}
_RIGHT_JOINERS = {"MINUTES_AFTER_HOUR", "MONTH", "of"}
_DAY_PARTS = {"PART", "TODAY_PART", "LAST_PART"}
_NUMERALS = {"INTEGER", "LITERAL", "DECIMAL"}


class Phrase(NamedTuple):
    """A span that contains a slot.

    ``side`` is -1 or 1 if the slot is a range's start or end. ``is_completion`` is true if the span
    adds the rest of the slot's own date or time.
    """

    start: int
    end: int
    side: int = 0
    is_completion: bool = False


class SlotContext(NamedTuple):
    """A slot in its utterance.

    ``other_spans`` are the slots of other types. They cannot be the other end of a range, as in
    "from [Monday](departure) to [Friday](return)".
    """

    text: str
    start: int
    end: int
    other_spans: Sequence[Span] = ()


def expand_span(
    text: str,
    start: int,
    end: int,
    scale: Scale,
    language: str = "en",
    other_spans: Iterable[Span] = (),
) -> Span:
    """Return the longest span around a slot that is one value, with any comparison and unit."""
    slot = SlotContext(text, start, end, tuple(other_spans))
    return _find_phrase(slot, scale, language, None)[:2]


def resolve_in_context(
    slot: SlotContext, words: str, scale: Scale, language: str, now: datetime | None
) -> Resolution | None:
    """Resolve ``words``, the slot's text or its synonym, with the relation and unit around it.

    The value stays that of the slot itself: "after [5 pm]" is 17:00, with the relation ">".
    """
    shift = len(words) - (slot.end - slot.start)
    slot = SlotContext(
        slot.text[: slot.start] + words + slot.text[slot.end :],
        slot.start,
        slot.end + shift,
        [(a + shift, b + shift) if a >= slot.end else (a, b) for a, b in slot.other_spans],
    )
    parsed = parse_value(words, scale, language, now)
    start, end, side, _ = _find_phrase(slot, scale, language, now)
    whole = parse_value(slot.text[start:end], scale, language, now)
    if whole is None:
        return None
    whole = _apply_day_part(whole, slot._replace(start=start, end=end), scale, language, now)
    if (start, end) == (slot.start, slot.end) or (whole == parsed and not side):
        return build_resolution(whole)
    if side:
        whole = _select_side(whole, side)
    relation = get_relation(whole.candidates[0])
    if parsed is None or None not in parsed.candidates[0][:2]:
        whole = _remove_comparison(whole, parsed)
    return build_resolution(whole)._replace(relation=relation)


def _apply_day_part(
    parsed: ParsedValue, slot: SlotContext, scale: Scale, language: str, now: datetime | None
) -> ParsedValue:
    """Keep the candidates that an adjacent part of the day allows: "tonight at [8:30]"."""
    text, start, end, _ = slot
    is_ambiguous_clock = len(parsed.candidates) > 1 and ":" in str(parsed.candidates[0][:2])
    if not (is_ambiguous_clock and has_word_lists(language)) or end - start == len(text):
        return parsed
    offset = max(0, start - _CONTEXT_LENGTH)
    tokens, terminals = scan_text(text[offset : end + _CONTEXT_LENGTH], scale, language)
    for item in reversed([item for item in terminals if item.symbol in _DAY_PARTS]):
        first, last = offset + tokens[item.start].start, offset + tokens[item.end - 1].end
        if qualified := parse_value(text[min(first, start) : max(last, end)], scale, language, now):
            allowed = [
                bounds
                for bounds in parsed.candidates
                if any(_has_same_clocks(bounds, other) for other in qualified.candidates)
            ]
            if 0 < len(allowed) < len(parsed.candidates):
                return parsed._replace(candidates=tuple(allowed))
    return parsed


def _has_same_clocks(bounds: Range, dated: Range) -> bool:
    """Return whether each end of ``bounds`` is that of ``dated``, which may add a date."""
    pairs = zip(bounds[:2], dated[:2], strict=True)
    return all(end is None or str(other).endswith(str(end)) for end, other in pairs)


def _select_side(parsed: ParsedValue, side: int) -> ParsedValue:
    """Return the bound that the start (``side`` -1) or the end (1) of a range contributes."""
    unbounded = (
        {"high": None, "includes_high": True} if side < 0 else {"low": None, "includes_low": True}
    )
    return parsed._replace(candidates=tuple(r._replace(**unbounded) for r in parsed.candidates))  # type: ignore[arg-type]


def _remove_comparison(whole: ParsedValue, slot_value: ParsedValue | None) -> ParsedValue:
    """Replace each open range by its bound, or by the period of the slot that has that bound."""
    periods = slot_value.candidates if slot_value else ()

    def close_range(bounds: Range) -> Range:
        if bounds.low is not None and bounds.high is not None:
            return bounds
        bound = bounds.high if bounds.low is None else bounds.low
        return next((period for period in periods if bound in period[:2]), Range(bound, bound))

    return whole._replace(candidates=tuple(map(close_range, whole.candidates)))


def _find_phrase(slot: SlotContext, scale: Scale, language: str, now: datetime | None) -> Phrase:
    text, start, end, other_spans = slot
    if end - start == len(text) or not (scale == "number" or has_word_lists(language)):
        return Phrase(start, end)

    def overlaps_other_value(phrase: Phrase) -> bool:
        return any(
            parse_value(text[left:right], scale, language, now)
            for left, right in other_spans
            if phrase.start < right and left < phrase.end and (left, right) != (start, end)
        )

    def is_replacement(phrase: Phrase) -> bool:
        """Recognise "move it from [3 pm] to [5 pm]"."""
        _, terminals = scan_text(text[: phrase.start][-_CONTEXT_LENGTH:], scale, language)
        _, inner = scan_text(text[phrase.start : phrase.end], scale, language)
        has_from = any(item.symbol == "from" for item in inner)
        return has_from and any(item.symbol == "change_verb" for item in terminals)

    def has_slot_form(value: str) -> bool:
        """Return whether ``value`` is a date, a time of day or both, as the slot alone is."""
        slot_value = parse_value(text[start:end], scale, language, now)
        sample = str(slot_value.candidates[0].low) if slot_value else "00:00"
        return all((mark in value) == (mark in sample) for mark in "-:")

    left = _take_known_words(text[:start][::-1], -1, scale, language)
    right = _take_known_words(text[end:], 1, scale, language)
    if not (left or right):
        return Phrase(start, end)
    is_continued = text[end + len(right) :].lstrip()[:1].isalnum()
    window, offset = left + text[start:end] + right, start - len(left)
    for relative in _list_phrases(
        window, start - offset, end - offset, is_continued, scale, language
    ):
        phrase = relative._replace(start=offset + relative.start, end=offset + relative.end)
        if parsed := parse_value(text[phrase.start : phrase.end], scale, language, now):
            if scale == "duration" and not is_duration(parsed):  # "after [10 minutes]"
                continue
            low, high = parsed.candidates[0][:2]
            is_range = None not in (low, high) and low != high
            if phrase.is_completion and not (low == high and has_slot_form(str(low))):
                continue
            if phrase.side and is_range and is_replacement(phrase):
                break
            if not phrase.side or (is_range and not overlaps_other_value(phrase)):
                return phrase
    return Phrase(start, end)


def _take_known_words(text: str, step: int, scale: Scale, language: str) -> str:
    """Return the leading words of ``text`` that a value can contain. ``step`` -1 reverses both."""
    length = 0
    for match in _WORD.finditer(text, 0, _CONTEXT_LENGTH):
        is_cut_off = match.end() == _CONTEXT_LENGTH
        if is_cut_off or not is_known_word(match[0][::step], scale, language):
            break
        length = match.end()
    return text[:length][::step]


@lru_cache(maxsize=1 << 14)
def _list_phrases(
    window: str, start: int, end: int, is_continued: bool, scale: Scale, language: str
) -> list[Phrase]:
    """Return the slot's extensions by qualifiers or by a range's other end, longest first.

    ``is_continued`` is true if a word follows ``window``.
    """
    tokens, terminals = scan_text(window, scale, language)
    if not (inside := [i for i, token in enumerate(tokens) if start <= token.start < end]):
        return []

    idioms = [range(item.start, item.end) for item in terminals if item.symbol == "idiom"]
    terminals = [item for item in terminals if not any(item.start in idiom for idiom in idioms)]

    def list_symbols_at(index: int) -> set[str]:
        return {item.symbol for item in terminals if item.start == index}

    def can_start_phrase(item: Item) -> bool:
        """Reject "adults - [2]", "any day after [Friday]" and "een tafel voor [morgen]"."""
        if item.symbol == "SIGN" and "dash" in list_symbols_at(item.start):
            return not window[tokens[item.start].end :][:1].isspace()
        if item.symbol == "TIME_UNIT":
            return "the" in list_symbols_at(item.start - 1)
        return item.symbol != "HOMONYM_RELATION" or scale == "year"

    def can_end_phrase(item: Item) -> bool:
        """Reject "[2] plus 3 children" and "from [1990] on Netflix"."""
        if item.symbol in ("TIME_UNIT", "PLURAL_UNIT"):  # "[10] minutes", but not "[5] second show"
            return scale in ("clock", "duration") and "ORDINAL" not in list_symbols_at(item.start)
        if item.symbol not in _FINAL_SUFFIXES:
            return not (item.symbol in _OPEN_SUFFIXES and list_symbols_at(item.end) & _NUMERALS)
        if item.end == len(tokens):
            return not is_continued or not window[-1].isalnum()
        return bool(list_symbols_at(item.end) & {"clause_opener", "and", "but"})

    starts, ends = {inside[0]}, {inside[-1] + 1}
    for item in sorted(terminals, key=lambda item: -item.start):
        is_adjacent = any(item.start < index <= item.end for index in starts)
        if item.symbol in _PREFIXES and is_adjacent and can_start_phrase(item):
            starts.add(item.start)
    for item in sorted(terminals, key=lambda item: item.end):
        is_adjacent = any(item.start <= index < item.end for index in ends)
        if item.symbol in _SUFFIXES and is_adjacent and can_end_phrase(item):
            ends.add(item.end)

    lengths = range(1, _MAX_ENDPOINT_TOKENS + 1)
    spans = list(product(starts, ends, [0], [False]))
    for _, first, last, *_ in (item for item in terminals if item.symbol in _CONNECTORS):
        if first in ends:
            far_ends = [last + n for n in lengths if last + n <= len(tokens)]
            spans += product(starts, far_ends, [-1], [False])
        if last in starts:
            far_starts = [first - n for n in lengths if n <= first]
            spans += product(far_starts, ends, [1], [False])
    for symbol, first, last, *_ in terminals:
        if symbol in _LEFT_JOINERS and last in starts:
            far_starts = [
                index
                for index in range(max(0, first - lengths[-1]), first + 1)
                if not index or "TIME_UNIT" not in list_symbols_at(index)  # "any day after"
            ]
            spans += product(far_starts, ends, [0], [True])
        if symbol in _RIGHT_JOINERS and first in ends:
            far_ends = list(range(last, min(len(tokens), last + lengths[-1]) + 1))
            spans += product(starts, far_ends, [0], [True])
    phrases = {
        Phrase(min(start, tokens[first].start), max(end, tokens[last - 1].end), side, is_completion)
        for first, last, side, is_completion in spans
        if scale in ("time", "clock") or not is_completion
    }
    phrases.discard(Phrase(start, end))
    return sorted(phrases, key=lambda phrase: (phrase.start - phrase.end, phrase))
