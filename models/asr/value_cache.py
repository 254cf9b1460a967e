"""Comparison of slots by value, since offsets differ between hypotheses and the transcript."""

from collections.abc import Hashable, Iterable
from datetime import datetime

from slu_prob.data import words
from slu_prob.models.annotation.spans import SpanLike
from slu_prob.models.values import Resolution, ValueResolver, get_wall_clock


class SlotValueCache:
    """A resolver with one reference time, and a cache for the slot texts that hypotheses repeat.

    Parameters
    ----------
    resolver : ValueResolver
        Fitted resolver.
    now : datetime, optional
        Reference time for relative dates. Defaults to the local time.
    """

    def __init__(self, resolver: ValueResolver, now: datetime | None = None) -> None:
        self.resolver, self._now = resolver, get_wall_clock(now)
        self._resolutions: dict[tuple[str, str], Resolution] = {}

    def resolve_slot(self, text: str, slot: SpanLike, slots: Iterable[SpanLike]) -> Resolution:
        """Resolve ``slot`` in the context of ``text``, whose predicted spans are ``slots``."""
        slot_type = str(slot.type)
        if self.resolver.kinds_.get(slot_type, "text") == "text":
            return self._resolve_text(slot_type, text[slot.start : slot.end])
        others = [(other.start, other.end) for other in slots if other.type != slot.type]
        return self.resolver.resolve_span(slot_type, text, slot.start, slot.end, self._now, others)

    def get_value_key(self, text: str, slot: SpanLike) -> Hashable:
        """Return the type and meaning of ``slot``, independent of its offsets, case and spacing."""
        resolution = self._resolve_text(str(slot.type), text[slot.start : slot.end].strip())
        value, unit, relation, _ = resolution
        return slot.type, tuple(words(value)) if isinstance(value, str) else value, unit, relation

    def _resolve_text(self, slot_type: str, text: str) -> Resolution:
        if (resolution := self._resolutions.get((slot_type, text))) is None:
            resolution = self.resolver.resolve_span(slot_type, text, 0, len(text), self._now)
            self._resolutions[slot_type, text] = resolution
        return resolution
