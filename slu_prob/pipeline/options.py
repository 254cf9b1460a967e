"""Parse options, and batching of utterances with their known intents and pins."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from slu_prob.data import DataError, Record, RecordLike, iter_records
from slu_prob.data.records import check_utterance
from slu_prob.models.annotation.spans import SpanLike

if TYPE_CHECKING:
    from slu_prob.query import Catalogue


BATCH_SIZE = 2048
# In characters plus lattice arcs. It bounds memory for long utterances and large lattices.
MAX_BATCH_LENGTH = 1 << 18


class ParseKwargs(TypedDict, total=False):
    """The keyword arguments shared by `Pipeline.parse` and `Pipeline.parse_many`."""

    topic: str | None
    k_best: int
    ranking: int
    alternatives: float | None
    spread: bool
    explain: bool
    now: datetime | None


@dataclass(frozen=True, kw_only=True)
class ParseOptions:
    """The options common to all utterances: a catalogue and validated `ParseKwargs`."""

    catalogue: "Catalogue | None" = None
    topic: str | None = None
    k_best: int = 0
    ranking: int = 0
    alternatives: float | None = None
    spread: bool = False
    explain: bool = False
    now: datetime | None = None

    def __post_init__(self) -> None:
        if self.alternatives is not None and not 0 < self.alternatives <= 1:
            raise ValueError(
                f"alternatives must be a probability in (0, 1], not {self.alternatives!r}"
            )


class UtteranceBatch(NamedTuple):
    """A batch of utterances, with optional per-utterance intents and pins."""

    records: list[Record]
    intents: list[str | None] | None
    pins: list[Sequence[SpanLike]] | None


def iter_batches(
    utterances: Iterable[RecordLike],
    intents: Iterable[str | None] | None,
    pins: Iterable[Sequence[SpanLike]] | None,
    batch_size: int,
) -> Iterator[UtteranceBatch]:
    """Validate the arguments eagerly, and return a lazy iterator of batches."""
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}")
    records = iter_records(utterances)
    intent_reader, pin_reader = _ArgumentReader("intents", intents), _ArgumentReader("pins", pins)

    def generate_batches() -> Iterator[UtteranceBatch]:
        for chunk in filter(None, _iter_chunks(records, batch_size)):
            yield UtteranceBatch(
                chunk, intent_reader.read_entries(len(chunk)), pin_reader.read_entries(len(chunk))
            )
        intent_reader.check_exhausted()
        pin_reader.check_exhausted()

    return generate_batches()


class RecordBuffer:
    """A buffer that accumulates records until a batch is full."""

    def __init__(self, capacity: int = BATCH_SIZE) -> None:
        self._capacity, self._total_length = capacity, 0
        self._records: list[Record] = []

    @property
    def is_full(self) -> bool:
        return len(self._records) >= self._capacity or self._total_length >= MAX_BATCH_LENGTH

    def add_record(self, record: Record) -> None:
        """Append ``record``. A lattice arc counts as one character, as it uses similar memory."""
        self._records.append(record)
        self._total_length += len(record.text) + (len(record.lattice.arcs) if record.lattice else 0)

    def pop_records(self) -> list[Record]:
        records, self._records, self._total_length = self._records, [], 0
        return records


def _iter_chunks(records: Iterator[Record], batch_size: int) -> Iterator[list[Record]]:
    """Yield batches of records. Those before an invalid record are yielded before its error."""
    buffer = RecordBuffer(batch_size)
    try:
        for record in records:
            check_utterance(record)
            buffer.add_record(record)
            if buffer.is_full:
                yield buffer.pop_records()
    except DataError:
        yield buffer.pop_records()
        raise
    yield buffer.pop_records()


class _ArgumentReader[Item]:
    """A reader of an optional per-utterance argument, consumed in step with the utterances."""

    def __init__(self, name: str, entries: Iterable[Item] | None) -> None:
        self._mismatch_message = f"{name} must have one entry for each utterance"
        if isinstance(entries, str):
            raise DataError(self._mismatch_message)
        self._entries = None if entries is None else iter(entries)

    def read_entries(self, count: int) -> list[Item] | None:
        if self._entries is None:
            return None
        if len(entries := list(islice(self._entries, count))) < count:
            raise DataError(self._mismatch_message)
        return entries

    def check_exhausted(self) -> None:
        if list(islice(self._entries or (), 1)):
            raise DataError(self._mismatch_message)
