"""Merging of the slots that express one value, such as "[tomorrow] from [11 pm] to [2 am]"."""

from collections.abc import Iterator
from dataclasses import replace

from slu_prob.data import words
from slu_prob.data.english.comparisons import COMPARISON_NEGATORS
from slu_prob.query.resolution import TermResolver
from slu_prob.query.terms import Term, group_by_utterance

_MAX_JOINED_SLOTS = 5


def merge_phrases(terms: list[Term], resolver: TermResolver) -> list[Term]:
    """Return one term per value, with ``phrase_span`` set if its column is not text."""
    merged = [term for term in terms if term.utterance is None]
    for slots in group_by_utterance(terms):
        expanded = [
            replace(term, phrase_span=resolver.find_phrase(term))
            for term in _join_periods(slots, resolver)
        ]
        merged += _remove_covered(expanded, resolver)
    return merged


def _join_periods(terms: list[Term], resolver: TermResolver) -> list[Term]:
    """Join the slots that are one period of one column, such as a date and its time.

    A date and a time stay separate if the column has a further slot, to which either may apply:
    "[Thursday] or [Friday] at [5 pm]".
    """
    runs = list(_iter_periods(terms, resolver))
    singles = [run[0] for run in runs if len(run) == 1]
    joined: list[Term] = []
    for first, *rest in runs:
        is_shared = any(term.name != first.name for term in rest) and any(
            resolver.has_same_column(first, single) for single in singles
        )
        if is_shared or not rest:
            joined += first, *rest
        else:
            joined.append(_merge_negation(_join_terms(first, rest[-1]), rest))
    return joined


def _iter_periods(terms: list[Term], resolver: TermResolver) -> Iterator[list[Term]]:
    """Partition ``terms`` into the longest runs that are one period, and single terms."""
    while terms:
        first, length = terms[0], 1
        for count, last in enumerate(terms[1:_MAX_JOINED_SLOTS], 2):
            candidate = _join_terms(first, last)
            if "or" in words(candidate.value) or not resolver.has_same_column(first, last):
                break
            if resolver.is_period(candidate):
                length = count
        yield terms[:length]
        terms = terms[length:]


def _join_terms(first: Term, last: Term) -> Term:
    assert first.slot is not None
    assert first.utterance is not None
    text = first.utterance[first.span[0] : last.span[1]]
    return replace(first, value=text, slot=replace(first.slot, end=last.span[1], text=text))


def _remove_covered(terms: list[Term], resolver: TermResolver) -> list[Term]:
    """Remove the slots inside another's phrase: a range's end, or a tagged comparator or unit."""
    for term in sorted(terms, key=lambda term: term.span[0] - term.span[1]):
        if term.phrase_span is None or term not in terms:
            continue
        start, end = term.phrase_span
        covered = [
            other
            for other in terms
            if other != term and start <= other.span[0] and other.span[1] <= end
            if not resolver.is_stored(other)
        ]
        merged = _merge_negation(term, covered)
        terms = [merged if other == term else other for other in terms if other not in covered]
    return terms


def _merge_negation(term: Term, parts: list[Term]) -> Term:
    """Negate ``term`` if one of its ``parts`` is negated by a word outside of it."""
    phrase = words((term.utterance or "")[slice(*term.span)])
    if any(part.is_negated for part in parts) and set(phrase).isdisjoint(COMPARISON_NEGATORS):
        return replace(term, is_negated=True)
    return term
