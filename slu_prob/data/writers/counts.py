"""Counts of the records written and of the data that a format cannot represent."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.lexicon import drop_lexicon
from slu_prob.data.records import Record

_ALWAYS_WRITTEN_KEYS = ("text", "intent", "slots", "partial")


@dataclass
class WriteStats:
    n_records: int = 0
    has_lexicon: bool = False
    losses: Counter[str] = field(default_factory=Counter)
    _first_examples: dict[str, str] = field(default_factory=dict)

    def count_loss(self, description: str, example: str, count: int = 1) -> None:
        if count:
            self.losses[description] += count
            self._first_examples.setdefault(description, example)

    def count_record(self, record: Record, extra_keys: Collection[str] = ()) -> None:
        """Count a record, and a loss for each field except text, intent, slots and `extra_keys`."""
        self.n_records += 1
        for key in serialize_record(drop_lexicon(record)):
            if key not in _ALWAYS_WRITTEN_KEYS and key not in extra_keys:
                self.count_loss(f"the key {key!r}", record.text)
        if record.slots is None or record.partial:
            self.count_loss("unlabelled words, which now count as outside every slot", record.text)

    def format_losses(self) -> Iterator[str]:
        for description, count in self.losses.items():
            yield f"{description}: {count:,}, first in {self._first_examples[description][:60]!r}"


def serialize_record(record: Record) -> dict[str, Any]:
    try:
        return record.to_dict()
    except ValueError as error:
        raise DataError(f"{record.text[:60]!r} cannot be written: {error}") from None
