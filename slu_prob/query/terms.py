"""The values that a request requires or excludes, before they are matched to columns."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from slu_prob.data import DataError, words
from slu_prob.models.exclusions.mentions import find_mention
from slu_prob.query.names import find_matching_name
from slu_prob.query.schema import Role
from slu_prob.results import FacetValue, ScoredSlot, Unmatched

if TYPE_CHECKING:
    from slu_prob.models import ValueResolver

type Facets = Mapping[str, Sequence[str]]
type Slots = Sequence[tuple[str, str]]
type FacetConstraints = Mapping[str, Sequence[FacetValue]] | None

_MIN_FACET_PROBABILITY = 0.5


class QueryConstraints(Protocol):
    """The values of one utterance, or those that a dialogue has accumulated."""

    @property
    def slots(self) -> Sequence[ScoredSlot] | None: ...
    @property
    def facets(self) -> FacetConstraints: ...
    @property
    def excluded(self) -> FacetConstraints: ...


@dataclass(frozen=True)
class Term:
    """A ``value`` of the facet or slot type ``name``. A ``slot`` has offsets into ``utterance``.

    ``other_spans`` are the offsets of that utterance's slots of other types. ``phrase_span`` also
    covers the words around the slot that belong to its value, as in "under [20] dollars".
    ``guess_probability`` is set for an improbable facet value that the request does not name.
    """

    role: Role
    name: str
    value: str
    is_negated: bool = False
    slot: ScoredSlot | None = field(default=None, hash=False)
    utterance: str | None = None
    other_spans: tuple[tuple[int, int], ...] = ()
    guess_probability: float | None = None
    phrase_span: tuple[int, int] | None = None

    @property
    def span(self) -> tuple[int, int]:
        """The offsets of the phrase, or else of the slot."""
        assert self.slot is not None
        return self.phrase_span or (self.slot.start, self.slot.end)

    @property
    def text(self) -> str:
        return self.slot.text if self.slot else self.value

    def to_unmatched(self, reason: str) -> Unmatched:
        return Unmatched(self.role.removesuffix("s"), self.name, self.text, reason)


def list_request_terms(
    constraints: QueryConstraints, texts: Sequence[str], resolver: "ValueResolver"
) -> list[Term]:
    """Return the terms of a parse or a dialogue, whose utterances are ``texts``, latest first."""
    slots = [
        (slot, next((text for text in texts if text[slot.start : slot.end] == slot.text), None))
        for slot in constraints.slots or ()
    ]
    slot_terms = [
        Term(
            "slots",
            slot.type,
            _normalize_value(str(resolver.resolve_synonym(slot.type, slot.text))),
            slot.negated,
            slot,
            utterance,
            tuple(
                (s.start, s.end) for s, text in slots if text == utterance and s.type != slot.type
            ),
        )
        for slot, utterance in slots
    ]
    phrases = list(map(words, [*texts, *(term.value for term in slot_terms)]))

    def get_guess_probability(choice: FacetValue) -> float | None:
        is_certain = choice.probability >= _MIN_FACET_PROBABILITY or any(
            find_mention(choice.value, phrase) for phrase in phrases
        )
        return None if is_certain else choice.probability

    facet_terms = [
        Term("facets", facet, choice.value, guess_probability=get_guess_probability(choice))
        for facet, choices in (constraints.facets or {}).items()
        for choice in choices
    ]
    excluded_terms = [
        Term("facets", facet, choice.value, is_negated=True)
        for facet, choices in (constraints.excluded or {}).items()
        for choice in choices
    ]
    return _remove_excluded([*facet_terms, *slot_terms, *excluded_terms])


def list_argument_terms(
    facets: Facets, slots: Slots, excluded: Facets, excluded_slots: Slots, facet_names: list[str]
) -> list[Term]:
    """Return the terms of `Catalogue.query`, without the slot types in ``facet_names``."""

    def iter_terms(
        role: Role, name: str, values: Sequence[str], is_negated: bool
    ) -> Iterator[Term]:
        if isinstance(values, str) or not all(isinstance(value, str) for value in values):
            raise DataError(f"{name}: expected a list of strings, not {reprlib.repr(values)}")
        for value in filter(None, map(_normalize_value, values)):
            yield Term(role, name, value, is_negated)

    terms: list[Term] = []
    for is_negated, by_facet, pairs in (False, facets, slots), (True, excluded, excluded_slots):
        for name, values in by_facet.items():
            terms += iter_terms("facets", name, values, is_negated)
        for name, text in pairs:
            if not find_matching_name(name, facet_names):
                terms += iter_terms("slots", name, [text], is_negated)
    return _remove_excluded(terms)


def group_by_utterance(terms: Sequence[Term]) -> list[list[Term]]:
    """Return the slots of each utterance, in order of offset."""
    utterances = dict.fromkeys(term.utterance for term in terms if term.utterance is not None)
    return [
        sorted((term for term in terms if term.utterance == utterance), key=lambda term: term.span)
        for utterance in utterances
    ]


def _remove_excluded(terms: list[Term]) -> list[Term]:
    """Remove the requested values that a facet also excludes."""
    excluded = {(t.name, t.value.lower()) for t in terms if t.is_negated and t.role == "facets"}
    return [t for t in terms if t.is_negated or (t.name, t.value.lower()) not in excluded]


def _normalize_value(value: str) -> str:
    # Databases treat NUL as a string terminator, or reject it.
    return " ".join(value.replace("\0", " ").split())
