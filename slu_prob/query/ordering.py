"""Detection of the phrases that request an order or a limit, such as "cheapest first" and "top 3".

It reads the utterance itself, since training data rarely label these words.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from slu_prob.data.english import numbers, ordering
from slu_prob.data.english.function_words import FUNCTION_WORDS
from slu_prob.results import ScoredSlot


def _join_patterns(phrases: Iterable[str]) -> str:
    longest_first = sorted(phrases, key=len, reverse=True)
    return f"(?:{'|'.join(longest_first)})".replace(" ", r"[\s-]+")


_SUPERLATIVES = {word: key for key, words in ordering.SUPERLATIVES.items() for word in words}
_DIRECTIONS = {word: key for key, words in ordering.DIRECTIONS.items() for word in words}
_EXTREMES = ordering.EXTREMES | ordering.QUANTIFIERS
_COUNTS = {word: n for n, word in enumerate(numbers.CARDINALS, 1)} | {
    f"{tens} {unit}".strip(): 10 * n + remainder
    for n, tens in enumerate(numbers.TENS, 2)
    for remainder, unit in enumerate(("", *numbers.CARDINALS[:9]))
}
_SUPERLATIVE, _DIRECTION = _join_patterns(_SUPERLATIVES), _join_patterns(_DIRECTIONS)
_SORT_PREFIX = _join_patterns(ordering.SORT_PREFIXES)
_EXTREME = _join_patterns(_EXTREMES)
_STOP_WORD = _join_patterns([*FUNCTION_WORDS, *ordering.LIMIT_PREFIXES, "then", "but", "last"])
_LAST = r"last(?![\s-]*\w)"  # but not "cheapest last minute flight"
_NAME_WORD = rf"(?!(?:{_DIRECTION}|{_SUPERLATIVE}|{_STOP_WORD})\b)[^\W\d]\w*"
_NAME = rf"(?P<name>{_NAME_WORD}(?: {_NAME_WORD}){{0,2}})"
_TRAILING_DIRECTION = rf",?\s+(?:in |from )?(?P<direction>{_DIRECTION})(?: order)?"
# Where matches overlap, the earlier pattern wins.
_SORT_PATTERNS = [
    re.compile(rf"\b{pattern}\b", re.IGNORECASE)
    for pattern in (
        rf"(?:(?P<leading>{_DIRECTION}) )?(?P<prefix>{_SORT_PREFIX}) (?:the )?"
        rf"(?!{_EXTREME}\b)(?:(?P<inner>{_DIRECTION}) )?{_NAME}(?:{_TRAILING_DIRECTION})?",
        rf"(?:(?P<prefix>{_SORT_PREFIX}) )?(?P<superlative>{_SUPERLATIVE})"
        rf"(?: to {_SUPERLATIVE})?(?P<suffix>(?: ones?)? (?:first|{_LAST}))?",
        rf"(?:(?P<prefix>{_SORT_PREFIX}) )?(?P<extreme>{_EXTREME}) {_NAME}"
        rf"(?P<suffix> first| {_LAST})?",
        rf"(?:by )?(?P<name>{_NAME_WORD}){_TRAILING_DIRECTION}",
    )
]
_NON_ORDER_PREFIX = re.compile(
    rf"(?:\b|(?=n't)){_join_patterns(ordering.NON_ORDER_PREFIXES)} (?:the )?(?:very )?$",
    re.IGNORECASE,
)
_MEASURE = _join_patterns([*ordering.MEASURE_WORDS, *numbers.NUMBERS_EXCEPT_TENS])
_COUNT = (
    rf"(?P<count>[1-9]\d{{0,2}}|{_join_patterns(_COUNTS)})\b"
    rf"(?![.,:]\d|%|[\s-]+{_MEASURE}\b)"
)
_NOUN = re.compile(rf"[ -]{_NAME_WORD}", re.IGNORECASE)
_LIMIT_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<phrase>\b(?P<prefix>{_join_patterns(ordering.LIMIT_PREFIXES)})[\s-]+{_COUNT})",
        rf"(?P<phrase>\b{_COUNT} (?P<suffix>{_join_patterns(ordering.LIMIT_SUFFIXES)})\b)",
        rf"(?:^|\b{_join_patterns(ordering.COUNT_PREFIXES)} )(?P<phrase>{_COUNT})"
        rf"(?: of the)? (?:{_SUPERLATIVE}|{_join_patterns(ordering.EXTREMES)})\b",
        rf"\b{_SUPERLATIVE} (?P<phrase>{_COUNT})",
    )
]


@dataclass(frozen=True)
class OrderPhrase:
    """A phrase that requests a sort by ``attribute``, or else a ``limit``.

    Attributes
    ----------
    text : str
        The utterance from ``start`` to ``end``.
    start, end : int
        Character offsets in the utterance.
    attribute : str or None
        Words that name the sort column, such as "price".
    is_descending : bool or None
        The direction, or None for the attribute's default.
    limit : int or None
        The number of rows.
    is_optional : bool
        Whether the columns decide what the words mean. "most reviews" is an order only if there is
        such a column, and the number in "cheapest 2 adult tickets" a limit unless its slot has one.
    slots : tuple of ScoredSlot
        The slots that overlap the phrase.
    covered_slots : tuple of ScoredSlot
        Those of ``slots`` that have no content words outside such phrases.
    """

    text: str
    start: int
    end: int
    attribute: str | None = None
    is_descending: bool | None = None
    limit: int | None = None
    is_optional: bool = False
    slots: tuple[ScoredSlot, ...] = ()
    covered_slots: tuple[ScoredSlot, ...] = ()


def find_order_phrases(text: str, slots: Sequence[ScoredSlot]) -> list[OrderPhrase]:
    """Return the order and limit phrases of ``text``, except in names like "The Longest Day"."""
    candidates: dict[OrderPhrase, bool] = {}
    for phrase, is_explicit in *_iter_sort_phrases(text, slots), *_iter_limit_phrases(text):
        if not any(_has_overlap(phrase, other) for other in candidates):
            candidates[phrase] = is_explicit

    def is_covered(slot: ScoredSlot) -> bool:
        return all(
            word[0].lower() in FUNCTION_WORDS
            or any(p.start <= slot.start + word.start() < p.end for p in candidates)
            for word in re.finditer(r"\w+", slot.text)
        )

    phrases = []
    for phrase, is_explicit in candidates.items():
        overlapping = tuple(slot for slot in slots if _has_overlap(phrase, slot))
        covered = tuple(filter(is_covered, overlapping))
        # Capitals mark a name, unless they only begin the utterance.
        is_name = overlapping and not text.isupper() and not _is_lowercase(text, phrase)
        if not is_name and (is_explicit or covered == overlapping):
            phrases.append(replace(phrase, slots=overlapping, covered_slots=covered))
    return sorted(phrases, key=lambda phrase: phrase.start)


def _iter_sort_phrases(
    text: str, slots: Sequence[ScoredSlot]
) -> Iterator[tuple[OrderPhrase, bool]]:
    """Yield each sort phrase, and whether it is too explicit to be part of a description."""
    for pattern in _SORT_PATTERNS:
        for match in pattern.finditer(text):
            groups = {name: _normalize_phrase(g) for name, g in match.groupdict().items() if g}
            is_explicit = not groups.keys().isdisjoint({"prefix", "suffix"})
            if not is_explicit and _NON_ORDER_PREFIX.search(text[: match.start()]):
                continue
            start, end = match.span()
            is_descending: bool | None
            if superlative := groups.get("superlative"):
                attribute, is_descending = _SUPERLATIVES[superlative]
                is_explicit, is_optional = is_explicit or " " in superlative, False
            else:
                direction = groups.get("direction") or groups.get("leading") or groups.get("inner")
                is_descending = _EXTREMES.get(
                    groups.get("extreme", ""), _DIRECTIONS.get(direction or "")
                )
                is_optional = not is_explicit and groups.get("extreme") not in ordering.EXTREMES
                if end == match.end("name"):  # the name ends where a separate slot starts
                    end = min([end, *(s.start - 1 for s in slots if s.start > match.start("name"))])
                attribute = text[match.start("name") : min(end, match.end("name"))].lower()
            if groups.get("suffix", "").endswith("last"):
                is_descending = not is_descending
            phrase = OrderPhrase(text[start:end], start, end, attribute, is_descending)
            yield replace(phrase, is_optional=is_optional), is_explicit


def _iter_limit_phrases(text: str) -> Iterator[tuple[OrderPhrase, bool]]:
    for pattern in _LIMIT_PATTERNS:
        for match in pattern.finditer(text):
            count = _normalize_phrase(match["count"])
            limit = _COUNTS.get(count) or int(count)
            phrase = OrderPhrase(match["phrase"], *match.span("phrase"), limit=limit)
            is_optional = pattern is _LIMIT_PATTERNS[-1] and _NOUN.match(text, phrase.end)
            yield replace(phrase, is_optional=bool(is_optional)), match["phrase"] != match["count"]


def _normalize_phrase(text: str) -> str:
    # Case-insensitive patterns also match the Turkish forms of "i" and the long "s".
    return re.sub(r"[\s-]+", " ", text).replace("İ", "i").replace("ı", "i").casefold()


def _is_lowercase(text: str, phrase: OrderPhrase) -> bool:
    rest = text[max(phrase.start, 1) : phrase.end]
    return rest == rest.lower()


def _has_overlap(phrase: OrderPhrase, other: OrderPhrase | ScoredSlot) -> bool:
    return phrase.start < other.end and other.start < phrase.end
