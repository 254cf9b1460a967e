"""The accumulated request of a dialogue, and the rules for merging a turn into it."""

from dataclasses import dataclass, field, replace
from typing import Self

from slu_prob.data import words
from slu_prob.query.ordering import OrderPhrase, find_order_phrases
from slu_prob.results import FacetValue, Parse, ScoredSlot

type Facets = dict[str, list[FacetValue]]

# Required to replace a facet's values: "with Bill Murray" suggests comedy without requesting it.
_MIN_REPLACEMENT_PROBABILITY = 0.6


@dataclass(frozen=True)
class Request:
    """The values accumulated over the turns on one topic.

    Attributes
    ----------
    intent : str or None
        Current intent.
    slots : list of ScoredSlot
        Slots, each with offsets into the turn that contained it.
    facets, excluded : dict of str to list of FacetValue
        Requested and excluded values, by facet.
    turns : list of str
        Texts of the turns, latest first.
    order : list of OrderPhrase
        Phrases that request an order or a limit, such as "cheapest first".
    """

    intent: str | None = None
    slots: list[ScoredSlot] = field(default_factory=list)
    facets: Facets = field(default_factory=dict)
    excluded: Facets = field(default_factory=dict)
    turns: list[str] = field(default_factory=list, compare=False)
    order: list[OrderPhrase] = field(default_factory=list)

    @classmethod
    def from_parse(cls, parse: Parse) -> Self:
        """Create the request of a single parsed turn."""
        intent = parse.intent.name if parse.intent else None
        slots = parse.slots or []
        order = find_order_phrases(parse.text, slots)
        return cls(intent, slots, parse.facets or {}, parse.excluded or {}, [parse.text], order)

    @property
    def requested_names(self) -> set[str]:
        """The slot types and facets that have a value."""
        facets = {facet for facet, values in self.facets.items() if values}
        return facets | {slot.type for slot in self.slots if not slot.negated}

    @property
    def names(self) -> set[str]:
        """`requested_names`, plus the slot types and facets that have only excluded values."""
        facets = {facet for facet, values in self.excluded.items() if values}
        return facets | {slot.type for slot in self.slots} | self.requested_names

    def merge_turn(self, turn: "Request", is_disjunction: bool = False) -> Self:
        """Merge a later turn into the request.

        Exclusions accumulate, and are removed when the excluded value is requested. An order or a
        limit replaces the earlier one. A bound keeps a compatible opposite bound.

        Parameters
        ----------
        turn : Request
            Request of the later turn.
        is_disjunction : bool
            Whether its values are added to the earlier ones, instead of replacing them.

        Returns
        -------
        Request
        """
        # "cheapest" may be tagged as a price, but does not replace "under 20 dollars".
        order_slots = [slot for phrase in turn.order for slot in phrase.covered_slots]
        types = {slot.type for slot in turn.slots if not slot.negated and slot not in order_slots}
        replaced_kinds = {phrase.limit is None for phrase in turn.order}
        retained_order = [p for p in self.order if (p.limit is None) not in replaced_kinds]
        replaced_slots = [s for p in self.order if p not in retained_order for s in p.covered_slots]
        outdated = set() if is_disjunction else set(types)
        facets, excluded = dict(self.facets), dict(self.excluded)
        for facet, requested in turn.facets.items():
            previous, rejected = facets.get(facet, []), turn.excluded.get(facet, [])
            if previous and not (
                facet in types
                or any(value.probability >= _MIN_REPLACEMENT_PROBABILITY for value in requested)
            ):
                requested = []
            retained = (
                _remove_values(previous, requested + rejected)
                if is_disjunction or not requested
                else []
            )
            facets[facet] = retained + requested
            excluded[facet] = (
                _remove_values(excluded.get(facet, []), requested + rejected) + rejected
            )
            if facets[facet] != previous and not is_disjunction:
                outdated.add(facet)  # drop the slot "scary" along with the genre that it implied
        turn_slot_keys = set(map(_get_slot_key, turn.slots))
        retained_slots = [
            slot
            for slot in self.slots
            if _get_slot_key(slot) not in turn_slot_keys
            and slot not in replaced_slots
            and (slot.negated or slot.type not in outdated or self._is_opposite_bound(slot, turn))
        ]
        # A negated slot such as "no horror" is redundant with the facet's exclusions.
        added_slots = [
            slot for slot in turn.slots if not (slot.negated and turn.excluded.get(slot.type))
        ]
        turns = turn.turns + self.turns
        return replace(
            self,
            slots=retained_slots + added_slots,
            facets=facets,
            excluded=excluded,
            turns=turns,
            order=turn.order + retained_order,
        )

    def drop_name(self, name: str) -> Self:
        """Remove all requested and excluded values of a slot type or facet.

        Parameters
        ----------
        name : str
            Slot type or facet.

        Returns
        -------
        Request
        """

        def clear_facet(facets: Facets) -> Facets:
            return {facet: [] if facet == name else values for facet, values in facets.items()}

        slots = [slot for slot in self.slots if slot.type != name]
        return replace(
            self, slots=slots, facets=clear_facet(self.facets), excluded=clear_facet(self.excluded)
        )

    def _is_opposite_bound(self, slot: ScoredSlot, turn: "Request") -> bool:
        """Return whether ``turn`` adds the opposite bound to ``slot``: "over 5" to "under 20"."""
        added = [other for other in turn.slots if other.type == slot.type and not other.negated]
        if len(added) != 1 or any("instead" in words(text) for text in turn.turns):
            return False
        text = next((t for t in self.turns if t[slot.start : slot.end] == slot.text), "")
        # The end of a range such as "between 10 and 20" would bring back the other end.
        is_range_end = any(
            other != slot
            and other.type == slot.type
            and text[other.start : other.end] == other.text
            for other in self.slots
        )
        return not is_range_end and (_is_range(slot, added[0]) or _is_range(added[0], slot))


def _is_range(lower: ScoredSlot, upper: ScoredSlot) -> bool:
    """Return whether the slots are a lower and an upper bound with values between them."""
    if lower.relation not in (">", ">=") or upper.relation not in ("<", "<="):
        return False
    if isinstance(lower.value, int | float) and isinstance(upper.value, int | float):
        has_same_unit = lower.unit == upper.unit or None in (lower.unit, upper.unit)
        return has_same_unit and lower.value < upper.value
    low, high = str(lower.value), str(upper.value)
    return len(low) == len(high) and low < high  # ISO 8601 of the same precision


def _remove_values(values: list[FacetValue], removed: list[FacetValue]) -> list[FacetValue]:
    return [value for value in values if all(value.value != other.value for other in removed)]


def _get_slot_key(slot: ScoredSlot) -> tuple[str | None, ...]:
    return slot.type, str(slot.value).casefold(), slot.unit, slot.relation
