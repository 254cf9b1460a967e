"""Mentions of facet values: a value's name, or words that co-occur with it in labelled records."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from slu_prob.data import Record, words

type Value = tuple[str, str]  # a facet, and one of its values

# A word in a record with exclusions may be the cue, so those counts are down-weighted.
_EXCLUSION_WEIGHT = 0.2
MIN_STRENGTH = 0.5  # minimum association strength for a word to count as a mention
_MAX_VALUELESS_FRACTION = 0.25  # a slot type is neutral if more of its records have no facet value


def find_mention(value: str, tokens: Sequence[str]) -> range:
    """Return the first token range that matches ``value`` or its plural, or an empty range."""
    if name := words(value.replace("_", " ")):
        *stem, last = name
        endings = {last, f"{last}s", f"{last}es", f"{last.removesuffix('y')}ies"}
        for end in range(len(stem), len(tokens)):
            if tokens[end] in endings and list(tokens[end - len(stem) : end]) == stem:
                return range(end - len(stem), end + 1)
    return range(0)


def flatten_labels(labels: dict[str, tuple[str, ...]]) -> list[Value]:
    return [(facet, value) for facet, values in labels.items() for value in values]


def find_neutral_slots(records: Sequence[Record]) -> dict[str, list[str]]:
    """Return, by facet, the slot types that imply no value, such as an actor or a price."""
    counts = Counter(
        (facet, slot_type, bool(values))
        for record in records
        if not flatten_labels(record.excluded)
        for facet, values in record.facets.items()
        for slot_type in {slot.type for slot in record.slots or ()}
    )
    pairs = _find_uninformative_slots(records) | {
        (facet, slot_type)
        for (facet, slot_type, has_value), n in counts.items()
        if not has_value and n > _MAX_VALUELESS_FRACTION * (n + counts[facet, slot_type, True])
    }
    neutral: dict[str, list[str]] = {}
    for facet, slot_type in sorted(pairs):
        neutral.setdefault(facet, []).append(slot_type)
    return neutral


def _find_uninformative_slots(records: Iterable[Record]) -> set[tuple[str, str]]:
    """Return the (facet, slot type) pairs for which most slots' texts have no majority value."""
    labels: dict[tuple[str, str, str], list[tuple[str, ...]]] = defaultdict(list)
    for record in records:
        for slot in () if flatten_labels(record.excluded) else record.slots or ():
            for facet, values in record.facets.items():
                labels[facet, slot.type, record.text[slot.start : slot.end].lower()].append(values)
    margins = Counter[tuple[str, str]]()
    for (facet, slot_type, _), rows in labels.items():
        max_count = max(Counter(value for row in rows for value in row).values(), default=0)
        margins[facet, slot_type] += len(rows) if 2 * max_count < len(rows) else -len(rows)
    return {pair for pair, margin in margins.items() if margin > 0}


class Associations:
    """Word-value association strengths from co-occurrence counts, requiring no fitted model."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._word_counts = Counter[tuple[str, bool]]()
        self._pair_counts = Counter[tuple[str, bool, Value]]()
        for record in records:
            excluded = flatten_labels(record.excluded)
            for word in set(words(record.text)):
                self._word_counts[word, bool(excluded)] += 1
                self._pair_counts.update(
                    (word, bool(excluded), value)
                    for value in excluded or flatten_labels(record.facets)
                )

    def find_strongest(self, value: Value, tokens: Sequence[str]) -> tuple[float, range]:
        """Return the highest association with ``value``, from 0 to 1, and its token range."""
        if span := find_mention(value[1], tokens):
            return 1.0, span
        strengths = [self._compute_strength(token, value) for token in tokens]
        best = max(strengths)
        start = strengths.index(best)
        # Extend over adjacent associated tokens, for unspaced scripts and multi-word names.
        stop = start + 1
        while stop < len(tokens) and strengths[stop] >= MIN_STRENGTH:
            stop += 1
        while start and strengths[start - 1] >= MIN_STRENGTH:
            start -= 1
        return best, range(start, stop)

    def _compute_strength(self, word: str, value: Value) -> float:
        requested, excluded = (
            self._pair_counts[word, is_excluded, value] / (self._word_counts[word, is_excluded] + 1)
            for is_excluded in (False, True)
        )
        return max(requested, _EXCLUSION_WEIGHT * excluded)
