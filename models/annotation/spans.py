"""Tagger outputs: character spans for the public API, and token-level columns for internal use."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from slu_prob.data import DataError, Record, Slot
from slu_prob.models.annotation.utterances import Annotation


class Span(NamedTuple):
    """A predicted slot, with the probability of this exact extent and type.

    Attributes
    ----------
    type : str
        Slot type.
    start, end : int
        Character offsets; the slot is ``text[start:end]``.
    probability : float
        Marginal probability of the span.
    """

    type: str
    start: int
    end: int
    probability: float


class Pin(NamedTuple):
    """A constraint that fixes the slot type of ``text[start:end]`` during decoding.

    Parameters
    ----------
    type : str or None
        Type of the single slot spanning the range; None excludes all slots.
    start, end : int
        Character offsets; `end` is exclusive.
    """

    type: str | None
    start: int
    end: int


class Tagging(NamedTuple):
    """The predicted spans of one utterance.

    Attributes
    ----------
    best : list of Span
        Spans of the best segmentation, sorted by position.
    likely : list of Span
        All spans that reach the probability threshold, sorted by position. They may overlap.
    """

    best: list[Span]
    likely: list[Span]


class Frame(NamedTuple):
    """One complete segmentation of an utterance.

    Attributes
    ----------
    slots : tuple of Slot
        Slots of the segmentation.
    probability : float
        Model probability of the segmentation, conditional on any pins.
    """

    slots: tuple[Slot, ...]
    probability: float


class TokenSpans(NamedTuple):
    """Spans in columnar form. Token indices are global to the batch, and ``last`` is inclusive."""

    first: np.ndarray
    last: np.ndarray
    type: np.ndarray
    probability: np.ndarray
    is_best: np.ndarray

    @classmethod
    def from_parts(cls, parts: Sequence["TokenSpans"]) -> "TokenSpans":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select_rows(self, indices: np.ndarray) -> "TokenSpans":
        return TokenSpans(*[column[indices] for column in self])


class TokenFrames(NamedTuple):
    """The spans of several segmentations per utterance, in columnar form and in any order.

    ``rank`` identifies a span's segmentation. ``log_probability`` has shape (utterance, rank),
    and is -inf where an utterance has fewer segmentations than ranks.
    """

    first: np.ndarray
    last: np.ndarray
    type: np.ndarray
    rank: np.ndarray
    log_probability: np.ndarray


class CalibrationData(NamedTuple):
    """The probability, correctness and weight of each span predicted on validation data."""

    probability: np.ndarray
    is_correct: np.ndarray
    weight: np.ndarray


def evaluate_spans(predicted: TokenSpans, gold: Annotation) -> CalibrationData:
    """Compare predicted spans with ``gold``, ignoring utterances that are not fully labelled."""
    gold_by_first = np.full((len(gold.utterances.ids), 2), -1)
    gold_by_first[gold.spans[:, 0]] = gold.spans[:, 1:]
    is_correct = (gold_by_first[predicted.first] == np.c_[predicted.last + 1, predicted.type]).all(
        axis=1
    )
    row = gold.utterances.row[predicted.first]
    is_counted = gold.complete[row]
    return CalibrationData(
        predicted.probability[is_counted], is_correct[is_counted], gold.weights[row[is_counted]]
    )


class SpanLike(Protocol):
    """Any object with a type and character offsets, such as a `Slot`, `Span` or `Pin`."""

    @property
    def type(self) -> str | None: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


class SpanCounts(NamedTuple):
    """Counts of correct, predicted and gold spans. A correct span matches in extent and type."""

    n_correct: int
    n_predicted: int
    n_gold: int

    @property
    def precision(self) -> float:
        return self.n_correct / max(self.n_predicted, 1)

    @property
    def recall(self) -> float:
        return self.n_correct / max(self.n_gold, 1)

    @property
    def f1(self) -> float:
        """The F1 score, which is 1 if there are neither predicted nor gold spans."""
        return (
            2 * self.n_correct / (self.n_predicted + self.n_gold)
            if self.n_predicted + self.n_gold
            else 1.0
        )


def count_spans(gold: Iterable[Record], predicted: Iterable[Sequence[SpanLike]]) -> SpanCounts:
    """Count correct, predicted and gold spans for micro-averaged scores.

    Parameters
    ----------
    gold : iterable of Record
        Reference records. Only fully labelled ones count, since precision needs every slot.
    predicted : iterable of sequence of SpanLike
        Predicted spans of each record.

    Returns
    -------
    SpanCounts
        Totals over the records.
    """
    gold_keys, predicted_keys = set(), set()
    for row, (record, spans) in enumerate(zip(gold, predicted, strict=True)):
        if is_complete(record):
            gold_keys |= {(row, s.type, *trim_offsets(s, record.text)) for s in record.slots or ()}
            predicted_keys |= {(row, span.type, span.start, span.end) for span in spans}
    return SpanCounts(len(gold_keys & predicted_keys), len(predicted_keys), len(gold_keys))


def check_spans_length(spans: Sequence[Sequence[Span]] | None, n_records: int) -> None:
    """Raise `DataError` unless ``spans`` is None or has one list per record."""
    if spans is not None and len(spans) != n_records:
        raise DataError(
            f"got spans for {len(spans)} records, not for {n_records};"
            " pass one list of spans per record"
        )


def is_complete(record: Record) -> bool:
    return record.slots is not None and not record.partial


def trim_offsets(slot: SpanLike, text: str) -> tuple[int, int]:
    """Return the slot's offsets without leading and trailing whitespace."""
    value = text[slot.start : slot.end]
    return slot.end - len(value.lstrip()), slot.start + len(value.rstrip())
