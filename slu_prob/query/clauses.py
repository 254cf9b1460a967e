"""Alternatives across slot types, such as "[thai] in the [north] or [indian] in the [south]"."""

from itertools import chain, pairwise, takewhile

from slu_prob.data import words
from slu_prob.data.english.function_words import FUNCTION_WORDS
from slu_prob.models.exclusions.mentions import find_mention
from slu_prob.query.names import find_matching_name, split_identifier
from slu_prob.query.terms import Term, group_by_utterance

type Clause = list[Term]

# Any other word after "or" may be an untagged value, as in "[thai] or korean in the [north]".
_CLAUSE_OPENERS = {*FUNCTION_WORDS, "something", "anything", "somewhere", "anywhere", "else"} - {
    *("so", "not"),
}
_STEM_LENGTH = 3  # "rated" introduces a rating


def split_disjunctions(terms: list[Term]) -> tuple[list[Term], list[list[Clause]]]:
    """Return the terms that always apply, and the clauses of each disjunction."""
    values = [term for term in terms if term.role == "facets" and not term.is_negated]
    disjunctions = [
        _add_facet_values(clauses, values)
        for slots in group_by_utterance(terms)
        if (clauses := _split_clauses(slots))
    ]
    assigned = {term for clauses in disjunctions for term in chain(*clauses)}
    return [term for term in terms if term not in assigned], disjunctions


def _split_clauses(terms: list[Term]) -> list[Clause]:
    """Split at each "or" between different slot types, and trim the ends to parallel clauses."""
    clauses = [terms[:1]]
    for left, right in pairwise(terms):
        if _is_clause_boundary(left, right):
            clauses.append([])
        clauses[-1].append(right)
    if len(clauses) == 1:
        return []
    first, *middle, last = ([term for term in c if not term.is_negated] for c in clauses)
    names = [term.name for term in first]
    opening_name = (middle[0] if middle else last)[0].name
    first = first[names.index(opening_name if opening_name in names else names[-1]) :]
    shared_names = {term.name for term in chain(first, *middle, last[:1])}
    return [first, *middle, list(takewhile(lambda term: term.name in shared_names, last))]


def _is_clause_boundary(left: Term, right: Term) -> bool:
    gap = words((left.utterance or "")[left.span[1] : right.span[0]])
    if left.name == right.name or left.is_negated or right.is_negated or "or" not in gap:
        return False
    stems = {word[:_STEM_LENGTH] for word in split_identifier(right.name)}
    opening = gap[gap.index("or") + 1 :]
    return all(word in _CLAUSE_OPENERS or word[:_STEM_LENGTH] in stems for word in opening)


def _add_facet_values(clauses: list[Clause], values: list[Term]) -> list[Clause]:
    """Give each slot the values of its facet that it mentions, or else those that none does."""

    def list_mentioned(slot: Term) -> list[Term]:
        return [value for value in values if find_mention(value.value, words(slot.value))]

    mentioned = {value for slot in chain(*clauses) for value in list_mentioned(slot)}
    implied = [value for value in values if value not in mentioned]
    return [
        [
            value
            for slot in clause
            for value in list_mentioned(slot) or implied
            if find_matching_name(slot.name, [value.name])
        ]
        + clause
        for clause in clauses
    ]
