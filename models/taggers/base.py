"""The base class of the taggers: tokenisation, calibration and conversion to character offsets."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from slu_prob.data import DataError, RecordLike, as_records, words
from slu_prob.data.limits import MAX_SLOT_TYPES, check_label_count
from slu_prob.models.annotation.conversion import Pins, Schema, TextBatch, iter_batches
from slu_prob.models.annotation.literals import (
    find_literal_candidates,
    find_literals,
    find_split_separators,
    is_labelled_by_part,
    needs_merging,
)
from slu_prob.models.annotation.spans import (
    CalibrationData,
    Frame,
    Span,
    Tagging,
    TokenFrames,
    TokenSpans,
    is_complete,
)
from slu_prob.models.annotation.utterances import NO_INTENT, Annotation, Utterances
from slu_prob.models.base import as_seed, check_count
from slu_prob.models.base.concurrency import map_pipelined
from slu_prob.models.base.folds import get_fold_groups
from slu_prob.models.features.lexicon import apply_lexicon
from slu_prob.models.taggers.calibration import (
    calibrate_probability,
    fit_calibrator,
    invert_threshold,
)
from slu_prob.models.taggers.interface import Tagger

# The minimum raw probability of the spans that `needs_merging` considers.
_MIN_SPLIT_PROBABILITY = 0.2


class TokenTagger(Tagger):
    """A tagger whose subclasses fit and decode flat arrays of tokens.

    Subclasses implement `_fit`, `_decode`, `_k_best`, `_sample` and `_log_normaliser`.

    Attributes
    ----------
    calibrator_ : Calibrator or None
        The map from raw span probabilities to calibrated ones. None disables calibration.
    split_separators_ : list of str or None
        The characters at which training slots split number literals, such as ":" for hour and
        minute slots. No span splits another literal. If None, as in older model files, a time,
        date or fraction may be split only into slots of different types.
    """

    split_separators_: list[str] | None

    def fit(self, records: Iterable[RecordLike], y: None = None) -> Self:
        self._reset_fitted_state()
        try:
            all_records = as_records(records)
            annotation = self._annotate_records(all_records)
            with apply_lexicon(self, all_records):
                calibration_data = self._fit(annotation, self.slot_types_)
        except BaseException:
            self._reset_fitted_state()
            raise
        self.calibrator_ = fit_calibrator(calibration_data)
        return self

    def predict(
        self, records: Iterable[RecordLike], *, pins: Pins | None = None
    ) -> list[list[Span]]:
        return [
            spans
            for batch, token_spans in self._decode_batches(records, pins, min_probability=1)
            for spans in batch.to_spans(token_spans, token_spans.is_best)
        ]

    def tag(
        self,
        records: Iterable[RecordLike],
        min_probability: float = 0.05,
        *,
        pins: Pins | None = None,
    ) -> list[Tagging]:
        check_threshold(min_probability)
        return [
            tagging
            for batch, token_spans in self._decode_batches(records, pins, min_probability)
            for tagging in batch.to_taggings(token_spans, min_probability)
        ]

    def k_best(
        self, records: Iterable[RecordLike], k: int = 5, *, pins: Pins | None = None
    ) -> list[list[Frame]]:
        check_count("k", k)
        frames = []
        for batch in self._iter_batches(records, pins):
            utterances = batch.utterances
            token_frames = (
                self._k_best(utterances, _count_candidate_frames(batch, k))
                if utterances.allowed.size
                else _make_empty_frames(len(utterances), 1)
            )
            ranked = batch.to_frames(token_frames)
            has_words = np.isin(np.arange(batch.size), batch.rows)
            frames += [
                row[: k if is_nonempty else 1]
                for row, is_nonempty in zip(ranked, has_words, strict=True)
            ]
        return frames

    def sample(
        self,
        records: Iterable[RecordLike],
        n: int = 1,
        random_state: int | np.random.RandomState | None = None,
        *,
        pins: Pins | None = None,
    ) -> list[list[Frame]]:
        check_count("n", n)
        generator, frames = np.random.default_rng(as_seed(random_state)), []
        for batch in self._iter_batches(records, pins):
            utterances, seed = batch.utterances, int(generator.integers(2**31))
            token_frames = (
                self._sample(utterances, _count_candidate_frames(batch, n), seed)
                if utterances.allowed.size
                else _make_empty_frames(len(utterances), n)
            )
            frames += [row[:n] for row in batch.to_frames(token_frames)]
        return frames

    def log_allowed(
        self,
        records: Iterable[RecordLike],
        intents: Sequence[str] | None = None,
        *,
        pins: Pins | None = None,
    ) -> np.ndarray:
        self._require_fitted()
        intent_ids = self._schema.encode_intents(self.intents_ if intents is None else intents)
        # Intents that allow the same types share a pass. The last mask allows every type.
        masks, column = np.unique(
            self._schema.allowed[np.r_[intent_ids, NO_INTENT]], axis=0, return_inverse=True
        )
        parts = [np.zeros((0, len(intent_ids)))]
        for batch in map(self._add_token_features, iter_batches(records, pins, self._schema)):
            totals = np.zeros((batch.size, len(masks)))
            if batch.utterances.allowed.size and len(masks) > 1:
                unconstrained = replace(
                    batch.utterances, intents=np.full(len(batch.rows), NO_INTENT)
                )
                totals[batch.rows] = self._log_masked_normalisers(unconstrained, masks)
            parts.append(np.minimum(totals[:, column[:-1]] - totals[:, column[-1:]], 0))
        return np.concatenate(parts)

    @abstractmethod
    def _fit(self, annotation: Annotation, slot_types: list[str]) -> CalibrationData | None:
        """Set the fitted attributes. No weight is zero, and ``slot_types`` may be empty.

        Return `evaluate_spans` of the spans decoded from held-out utterances with
        ``min_probability=CALIBRATION_FLOOR``, or None to leave probabilities uncalibrated.
        """

    # The methods below receive at least one utterance and one slot type. Their results must satisfy
    # ``utterances.allowed`` and ``utterances.pins``, and probabilities are conditional on both.

    @abstractmethod
    def _decode(self, utterances: Utterances, min_probability: float) -> TokenSpans:
        """Return the best segmentation's spans, and all with at least ``min_probability``.

        If ``min_probability`` is 1, only the best segmentation's spans are required.
        """

    @abstractmethod
    def _k_best(self, utterances: Utterances, k: int) -> TokenFrames:
        """Return the ``k`` most probable segmentations of each utterance, best first."""

    @abstractmethod
    def _sample(self, utterances: Utterances, n: int, seed: int) -> TokenFrames:
        """Sample ``n`` independent segmentations of each utterance."""

    @abstractmethod
    def _log_normaliser(self, utterances: Utterances) -> np.ndarray:
        """Return each utterance's log total score over the permitted segmentations."""

    def _log_masked_normalisers(self, utterances: Utterances, masks: np.ndarray) -> np.ndarray:
        """Return `_log_normaliser` with each mask as ``allowed``, in shape (utterance, mask)."""
        chunk_size, parts = max(2**14 // len(masks), 1), []
        for first in range(0, len(utterances), chunk_size):
            rows = np.arange(first, min(first + chunk_size, len(utterances)))
            copies = utterances.select_rows(np.repeat(rows, len(masks)))
            parts.append(
                self._log_normaliser(replace(copies, allowed=np.tile(masks, (len(rows), 1))))
            )
        return np.concatenate(parts).reshape(-1, len(masks))

    @cached_property
    def _schema(self) -> Schema:
        all_allowed = np.ones((1, len(self.slot_types_)), bool)
        return Schema(self.slot_types_, self.intents_, np.vstack([self.allowed_, all_allowed]))

    def _annotate_records(self, inputs: Iterable[RecordLike]) -> Annotation:
        """Fit the label sets, and tokenize so that every slot boundary is a token boundary."""
        records = [record for record in as_records(inputs) if record.weight and words(record.text)]
        if all(record.slots is None for record in records):
            raise DataError(
                "cannot fit: no record with words and a positive weight has 'slots';"
                " use an empty list to label an utterance that has no slots"
            )
        slots = [record.slots or () for record in records]
        self.slot_types_ = sorted({slot.type for row in slots for slot in row})
        check_label_count(self.slot_types_, MAX_SLOT_TYPES, "slot types")
        self.split_separators_ = find_split_separators(records)
        # Only a complete record can show that an intent lacks a slot type.
        self.intents_ = sorted({r.intent for r in records if r.intent and is_complete(r)})
        self.allowed_ = np.ones((len(self.intents_), len(self.slot_types_)), bool)
        utterances = TextBatch(records, slots, self._schema).utterances
        seen = np.zeros_like(self._schema.allowed)
        first, _, slot_type = utterances.pins.T
        seen[utterances.intents[utterances.row[first]], slot_type] = True
        self.allowed_ = seen[:-1]
        del self._schema
        allowed = self._schema.allowed[utterances.intents]
        return Annotation(
            replace(
                utterances,
                allowed=allowed,
                pins=utterances.pins[:0],
                groups=get_fold_groups(records),
            ),
            utterances.pins,
            np.array(list(map(is_complete, records))),
            np.array([record.weight for record in records]),
        )

    def _iter_batches(
        self, records: Iterable[RecordLike], pins: Pins | None
    ) -> Iterable[TextBatch]:
        self._require_fitted()
        return map(self._protect_literals, iter_batches(records, pins, self._schema))

    def _add_token_features(self, batch: TextBatch) -> TextBatch:
        """Return ``batch`` with any optional fields of `Utterances` that the subclass needs."""
        return batch

    def _protect_literals(self, batch: TextBatch) -> TextBatch:
        """Return a batch for decoding in which no span can start or end inside a number literal.

        A first pass decodes the texts that have literals. If it splits one, that text's literals
        become single tokens. The others keep their tokens, which are informative to a tagger that
        was trained on such literals, and the batch discards their improbable splitting spans.
        """
        literals = {
            row: row_literals
            for row in find_literal_candidates(batch.texts)
            if (row_literals := find_literals(batch.texts[row], self.split_separators_ or ()))
        }
        if not (literals and self.slot_types_):
            return self._add_token_features(batch)
        pins = [batch.pins[row] if batch.pins else () for row in literals]
        subset = TextBatch([batch.items[row] for row in literals], pins, self._schema)
        spans = self._decode(self._add_token_features(subset).utterances, _MIN_SPLIT_PROBABILITY)
        taggings, merged = subset.to_taggings(spans, _MIN_SPLIT_PROBABILITY), {}
        for row, row_pins, tagging in zip(literals, pins, taggings, strict=True):
            literals[row] = [
                literal
                for literal in literals[row]
                if not any(literal.is_split_by(pin.start, pin.end) for pin in row_pins)
                and not (
                    self.split_separators_ is None and is_labelled_by_part(literal, tagging.best)
                )
            ]
            if any(needs_merging(literal, tagging) for literal in literals[row]):
                merged[row] = literals[row]
        if merged:
            batch = TextBatch(batch.items, batch.pins, self._schema, merged)
        batch.literals = {row: literals[row] for row in literals.keys() - merged if literals[row]}
        return self._add_token_features(batch)

    def _decode_batches(
        self, records: Iterable[RecordLike], pins: Pins | None, min_probability: float
    ) -> Iterator[tuple[TextBatch, TokenSpans]]:
        def decode_batch(batch: TextBatch) -> tuple[TextBatch, TokenSpans]:
            return batch, self._decode_calibrated(self._decode, batch.utterances, min_probability)

        return map_pipelined(decode_batch, self._iter_batches(records, pins))

    def _decode_calibrated(
        self,
        decode: Callable[[Utterances, float], TokenSpans],
        utterances: Utterances,
        min_probability: float,
    ) -> TokenSpans:
        """Call ``decode`` and calibrate its spans. A pinned span has probability 1."""
        if not utterances.allowed.size:
            return TokenSpans._make([*np.zeros((4, 0), int), np.zeros(0, bool)])
        spans = decode(utterances, invert_threshold(self.calibrator_, min_probability))
        probability = calibrate_probability(self.calibrator_, spans.probability)
        if len(utterances.pins):
            first, _, slot_type = utterances.pins.T
            probability[np.isin(spans.first, first[slot_type >= 0])] = 1
        return spans._replace(probability=probability)


def check_threshold(min_probability: float) -> None:
    if not 0 < min_probability <= 1:
        raise ValueError(f"min_probability must be in (0, 1], not {min_probability}")


def _count_candidate_frames(batch: TextBatch, n_frames: int) -> int:
    """Return how many frames to decode, given that those that split a literal are discarded."""
    return 4 * n_frames + 12 if batch.literals else n_frames


def _make_empty_frames(n_utterances: int, n_ranks: int) -> TokenFrames:
    return TokenFrames._make([*np.zeros((4, 0), int), np.zeros((n_utterances, n_ranks))])
