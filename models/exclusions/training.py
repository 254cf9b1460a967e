"""Learning of negation cues, their reliability and the language from training records."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

from slu_prob.data import Record, words
from slu_prob.data.english.negation import LANGUAGE_MARKERS
from slu_prob.models.exclusions.clauses import Grammar
from slu_prob.models.exclusions.mentions import MIN_STRENGTH, Associations, flatten_labels
from slu_prob.models.exclusions.separation import mask_extents
from slu_prob.models.features.ngrams import extract_word_ngrams

_MAX_CUE_LENGTH, _MAX_GAP = 3, 3  # tokens
_MIN_RECORDS = 2  # one example cannot distinguish a cue from adjacent words
_GAP_DISCOUNT = 0.8  # for each token between a cue and what it negates
_MARKER_RATE = 0.3  # minimum number of `LANGUAGE_MARKERS`, per square root of the vocabulary size
_MIN_VOCABULARY_SIZE = 10  # a smaller vocabulary cannot identify the language
_MAX_SAMPLE_SIZE = 1000  # records from which to identify the language
_MAX_SINGLETON_FRACTION = 0.25  # of a closed type's slots; it estimates the rate of unseen values


class _CueCandidate(NamedTuple):
    cue: str
    is_trailing: bool
    gap: tuple[str, ...]


def infer_word_lists(
    records: Sequence[Record], grammar: Grammar, associations: Associations
) -> dict[str, list[str]]:
    """Infer additions to the word lists from the exclusions in which ``grammar`` finds no clause.

    A cue is an n-gram near an excluded value that is rare in records without exclusions. The words
    between the cue and the value become fillers, and a word between two values a conjunction.
    """
    texts = [words(record.text) for record in records]
    request_counts, exclusion_counts = Counter[str](), Counter[str]()
    for record, tokens in zip(records, texts, strict=True):
        counts = exclusion_counts if flatten_labels(record.excluded) else request_counts
        counts.update(set(extract_word_ngrams(tokens, _MAX_CUE_LENGTH)))
    unmatched = [
        (tokens, _find_mentions(record, tokens, associations))
        for record, tokens in zip(records, texts, strict=True)
        if flatten_labels(record.excluded) and tokens and not grammar.find_clauses(tokens)
    ]
    value_words = {tokens[k] for tokens, spans in unmatched for span in spans for k in span}

    def is_plausible(candidate: _CueCandidate) -> bool:
        parts = candidate.cue.split()
        return (
            exclusion_counts[candidate.cue] >= max(_MIN_RECORDS, 2 * request_counts[candidate.cue])
            and value_words.isdisjoint(parts)
            and any(map(grammar.is_content, parts))
        )

    def score_candidate(candidate: _CueCandidate) -> tuple[float, int]:
        hits, misses = exclusion_counts[candidate.cue], request_counts[candidate.cue]
        return hits / (hits + misses + 1) * _GAP_DISCOUNT ** len(candidate.gap), -len(candidate.cue)

    learned: dict[str, set[str]] = {
        name: set() for name in ("cues", "trailing_cues", "fillers", "conjunctions")
    }
    candidates = [
        list(filter(is_plausible, _iter_candidates(tokens, spans[0].start, spans[-1].stop)))
        for tokens, spans in unmatched
    ]
    first_choices = Counter(max(row, key=score_candidate).cue for row in candidates if row)

    def is_redundant(candidate: _CueCandidate, row: list[_CueCandidate]) -> bool:
        """Detect a word that only accompanies another cue, like "viel" in "ohne viel Grusel"."""
        return any(
            first_choices[other.cue]
            and exclusion_counts[other.cue] > exclusion_counts[candidate.cue]
            and set(candidate.cue.split()) <= set(other.gap)
            for other in row
        )

    for (tokens, spans), row in zip(unmatched, candidates, strict=True):
        distinct = [candidate for candidate in row if not is_redundant(candidate, row)]
        if best := max(distinct, key=score_candidate, default=None):
            learned["trailing_cues" if best.is_trailing else "cues"].add(best.cue)
            learned["fillers"].update(set(best.gap) - value_words)
            between = (tokens[first.stop : second.start] for first, second in pairwise(spans))
            learned["conjunctions"].update(gap[0] for gap in between if len(gap) == 1)
    learned["conjunctions"] = set(filter(grammar.is_content, learned["conjunctions"]))
    return {name: sorted(entries) for name, entries in learned.items()}


def count_outcomes(
    records: Sequence[Record], grammar: Grammar, associations: Associations
) -> tuple[Counter[str], Counter[str]]:
    """Count each cue's true positives and false positives against the labels."""
    hits, misses = Counter[str](), Counter[str]()
    for record in records:
        tokens = words(record.text)
        for clause in grammar.find_clauses(tokens):
            scope = [tokens[position] for phrase in clause.phrases for position in phrase.core]
            if flatten_labels(record.excluded):
                hits[clause.cue] += 1
            elif any(
                associations.find_strongest(v, scope)[0] >= MIN_STRENGTH
                for v in flatten_labels(record.facets)
            ):
                misses[clause.cue] += 1
    return hits, misses


def is_english(records: Sequence[Record]) -> bool:
    """Return whether the words outside slots are English, or too few to identify a language."""
    sample = records[:: len(records) // _MAX_SAMPLE_SIZE + 1]
    texts = (mask_extents(r.text, [(s.start, s.end) for s in r.slots or ()]) for r in sample)
    vocabulary = set(words(" ".join(texts)))
    min_count = min(_MARKER_RATE * sqrt(len(vocabulary)), 0.75 * len(LANGUAGE_MARKERS))
    n_markers = len(vocabulary.intersection(LANGUAGE_MARKERS))
    return len(vocabulary) < _MIN_VOCABULARY_SIZE or n_markers >= min_count


def find_closed_slots(records: Sequence[Record], grammar: Grammar) -> list[str]:
    """Return the slot types whose texts recur and never contain a cue, unlike titles."""
    texts: dict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        for slot in record.slots or ():
            texts[slot.type][record.text[slot.start : slot.end].lower()] += 1
    return sorted(
        slot_type
        for slot_type, counts in texts.items()
        if sum(n == 1 for n in counts.values()) <= _MAX_SINGLETON_FRACTION * counts.total()
        and not any(grammar.has_cue(words(text)) for text in counts)
    )


def _find_mentions(record: Record, tokens: list[str], associations: Associations) -> list[range]:
    spans = [
        associations.find_strongest(value, tokens)[1] for value in flatten_labels(record.excluded)
    ]
    return sorted(spans, key=lambda span: span.start)


def _iter_candidates(tokens: list[str], start: int, stop: int) -> Iterator[_CueCandidate]:
    """The n-grams shortly before ``start``, and shortly after ``stop``."""
    for gap in range(_MAX_GAP + 1):
        for length in range(1, _MAX_CUE_LENGTH + 1):
            end, first = start - gap, stop + gap
            if end - length >= 0:
                cue = " ".join(tokens[end - length : end])
                yield _CueCandidate(cue, False, tuple(tokens[end:start]))
            if first + length <= len(tokens):
                cue = " ".join(tokens[first : first + length])
                yield _CueCandidate(cue, True, tuple(tokens[stop:first]))
