"""The `SemiCRFTagger` estimator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from numbers import Real
from typing import Self, cast

import jax
import numpy as np

from slu_prob.data import DataError, Record
from slu_prob.inference.optimization.adagrad import (
    SEQUENCE_SCALING,
    Batches,
    OptimiserConfig,
    train_weights,
)
from slu_prob.inference.runtime.feature_table import TableWeights, compute_table_capacity
from slu_prob.inference.runtime.packed_buffer import pack_buffer
from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket
from slu_prob.inference.structured import semi_crf as crf
from slu_prob.inference.structured.semi_crf import (
    FIRST_TYPE,
    DecodingBatch,
    DenseWeights,
    FeatureChannel,
    SegmentFeatures,
    SegmentLayout,
    TrainingBatch,
)
from slu_prob.inference.structured.semi_markov import Segmentation
from slu_prob.models.annotation.segmentation import encode_segmentation
from slu_prob.models.annotation.spans import (
    CalibrationData,
    TokenFrames,
    TokenSpans,
    evaluate_spans,
)
from slu_prob.models.annotation.utterances import Annotation, Utterances
from slu_prob.models.base import as_seed, check_count
from slu_prob.models.base.concurrency import map_in_threads
from slu_prob.models.base.folds import shuffle_groups
from slu_prob.models.features.dictionaries import Dictionaries, Source, read_dictionaries
from slu_prob.models.features.gazetteer import Gazetteer
from slu_prob.models.features.patterns import Patterns, extract_names
from slu_prob.models.features.token_features import TokenFeatures, TokenStream
from slu_prob.models.progress import start_task
from slu_prob.models.taggers.base import TokenTagger
from slu_prob.models.taggers.calibration import CALIBRATION_FLOOR
from slu_prob.models.taggers.packing import PADDING, assign_boundaries
from slu_prob.models.taggers.semicrf.batching import (
    pack_for_decoding,
    pack_for_training,
    pack_separately,
)
from slu_prob.models.taggers.semicrf.decoding import extract_spans, find_spans
from slu_prob.models.taggers.semicrf.encoding import (
    TEMPLATES,
    EncodedUtterances,
    Encoder,
)

MIN_EPOCHS, MAX_EPOCHS, MIN_UPDATES = 6, 40, 600
HOLDOUT_BATCHES, HOLDOUT_SPANS = 8, 1200  # sufficient for span calibration
MIN_BATCHES_TO_REFIT = 4  # so that the validation set includes a full batch
MIN_PAIR_COUNT = 2


class SemiCRFTagger(TokenTagger):
    """A semi-Markov conditional random field, which scores each slot as one segment.

    Parameters
    ----------
    dictionaries : mapping of str to Source, or None
        Phrase lists or paths of UTF-8 files (one phrase per line), by name.
    patterns : sequence of str
        Regular expressions, in which ``{NAME}`` denotes a slot type or dictionary.
    trust : float
        Initial weight of a dictionary or pattern for the slot type it names.
    n_lengths : int
        Number of distinct segment lengths; increase it for long dictionary entries.
    n_epochs : int or None
        Training epochs; None uses 6 to 40 by corpus size (1.5 times that with large GPU batches).
    learning_rate : float
        AdaGrad step size for the feature weights.
    dropout : float
        Probability of dropping each feature of a token during training.
    margin : float
        Softmax-margin cost per mislabelled token; 0 gives the plain likelihood.
    random_state : int, RandomState or None
        Seed for the data order and the dropout.

    Attributes
    ----------
    table_ : ndarray of shape (n_features, n_labels)
        The feature weights.
    transitions_ : ndarray of shape (n_labels, n_labels)
        The weights by previous label and label.
    lengths_ : ndarray of shape (n_lengths, n_labels)
        The weights by segment length and label.
    values_, pairs_, gazetteer_, entries_, patterns_, states_, n_depths_
        The feature vocabularies and settings.

    Notes
    -----
    The tagger fits labelled and partly labelled records with any positive weights. Slots can have
    any length: segments of ``n_lengths`` tokens or more share one length feature.

    AdaGrad updates are row-sparse, and the weights of the second half of the epochs are averaged.

    From about 8,000 tokens, an eighth of the data is withheld from the first half of the epochs for
    calibration, or less if that provides 8,000 tokens and 1,200 spans. From 3,000 to 8,000 tokens,
    calibration uses a shorter second fit that excludes a third to a half of the data.
    """

    def __init__(
        self,
        *,
        dictionaries: Mapping[str, Source] | None = None,
        patterns: Sequence[str] = (),
        trust: float = 2.0,
        n_lengths: int = 4,
        n_epochs: int | None = None,
        learning_rate: float = 0.15,
        dropout: float = 0.25,
        margin: float = 1.0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.dictionaries = dictionaries
        self.patterns = patterns
        self.trust = trust
        self.n_lengths = n_lengths
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.margin = margin
        self.random_state = random_state

    def clone_for_fold(self, fold: Sequence[Record], records: Sequence[Record]) -> Self:
        """Return an unfitted clone without the patterns that name slot types ``fold`` lacks."""
        copy, dictionary_names = (
            super().clone_for_fold(fold, records),
            map(str.casefold, self.dictionaries or ()),
        )
        if missing := _collect_slot_types(records).difference(
            _collect_slot_types(fold), dictionary_names
        ):
            copy.patterns = [
                pattern for pattern in self.patterns if missing.isdisjoint(extract_names(pattern))
            ]
        return copy

    def _fit(self, annotation: Annotation, slot_types: list[str]) -> CalibrationData | None:
        self._check_settings()
        generator = np.random.default_rng(as_seed(self.random_state))
        annotation = _shuffle_labelled(annotation, generator)
        encoded, gold = self._fit_features(annotation)
        tokens = pack_for_training(annotation.lengths)
        rows, layout = encoded.to_batches(tokens, gold)
        weight = np.append(annotation.weights[annotation.utterances.row], 0)[
            assign_boundaries(tokens)
        ]

        default_epochs = int(np.clip(MIN_UPDATES / len(tokens), MIN_EPOCHS, MAX_EPOCHS))
        default_epochs = SEQUENCE_SCALING.scale_epochs(default_epochs, len(tokens))
        n_epochs, n_holdout = (
            self.n_epochs or default_epochs,
            _count_holdout_batches(len(tokens), annotation),
        )
        advance, calibration_data = start_task("Training the slot tagger", n_epochs), None

        def evaluate_holdout(weights: TableWeights, n_last: int) -> CalibrationData:
            """Evaluate the spans decoded from the last ``n_last`` batches."""
            first = tokens[-n_last, 0, 0]
            row, group_ids = annotation.utterances.row[first], annotation.utterances.group_ids
            holdout_tokens = pack_for_decoding(annotation.lengths[row:])
            holdout_tokens[holdout_tokens != PADDING] += first
            spans = self._decode_spans(weights, encoded, holdout_tokens, CALIBRATION_FLOOR)
            is_unseen = group_ids > group_ids[row - 1]  # the split may divide a fold group
            return evaluate_spans(
                spans, replace(annotation, complete=annotation.complete & is_unseen)
            )

        def handle_epoch_end(n_done: int, weights: TableWeights) -> None:
            nonlocal calibration_data
            if n_holdout and n_done == n_epochs // 2:
                calibration_data = evaluate_holdout(weights, n_holdout)
            advance(1)

        targets = TrainingBatch._make((layout, weight, np.full(len(tokens), float(self.margin))))
        batches = Batches(rows, targets)
        fit_weights = partial(
            train_weights,
            crf.compute_complete_loss if annotation.complete.all() else crf.compute_partial_loss,
            self._init_weights(),
            config=OptimiserConfig(table=float(self.learning_rate), dropout=float(self.dropout)),
            seed=int(generator.integers(2**31)),
            example_axis=1,
            scaling=SEQUENCE_SCALING,
        )
        self.table_, (self.transitions_, self.lengths_) = fit_weights(
            batches, n_epochs=n_epochs, n_holdout=n_holdout, after_epoch=handle_epoch_end
        )
        if not n_holdout and n_epochs > 1 and len(tokens) >= MIN_BATCHES_TO_REFIT:
            # A small corpus has too few batches to withhold, but a second, shorter fit is cheap.
            n_last = -(-len(tokens) // 3)
            train_batches = jax.tree.map(lambda leaf: leaf[:-n_last], batches)
            holdout_weights = fit_weights(train_batches, n_epochs=n_epochs // 2)
            calibration_data = evaluate_holdout(_to_device(holdout_weights), n_last)
        return calibration_data

    def _fit_features(self, annotation: Annotation) -> tuple[EncodedUtterances, Segmentation]:
        """Fit the feature vocabularies; return the encoded utterances and gold segmentation."""
        utterances, stream = (
            annotation.utterances,
            TokenStream.from_utterances(annotation.utterances),
        )
        self.entries_ = read_dictionaries(self.dictionaries)
        self.patterns_, self.n_depths_ = self.patterns, self.n_lengths
        self.states_ = sorted({state for states in utterances.states for state in states})
        features = TokenFeatures.from_stream(TEMPLATES, stream, MIN_PAIR_COUNT)
        self.values_, self.pairs_ = features.values, features.pairs
        gold = encode_segmentation(
            annotation.spans, annotation.complete[utterances.row], self.n_depths_
        )
        gazetteer, classes = Gazetteer.fit_transform(
            annotation, stream, np.asarray(gold.label)[:-1], self._encoder.n_labels
        )
        self.gazetteer_ = {
            field.name: getattr(gazetteer, field.name) for field in fields(gazetteer)
        }
        return self._encoder.encode_utterances(utterances, stream, classes), gold

    def _decode(self, utterances: Utterances, min_probability: float) -> TokenSpans:
        encoded, tokens = self._encode_utterances(utterances), pack_for_decoding(utterances.lengths)
        return self._decode_spans(self._weights, encoded, tokens, min_probability)

    def _decode_spans(
        self,
        weights: TableWeights,
        encoded: EncodedUtterances,
        tokens: np.ndarray,
        min_probability: float,
    ) -> TokenSpans:
        def decode_batch(pair: tuple[np.ndarray, DecodingBatch]) -> TokenSpans:
            batch_tokens, batch = pair
            return find_spans(
                batch_tokens, *crf.decode_batch(*pack_buffer(batch), weights), min_probability
            )

        batches = self._iter_decoding_batches(encoded, tokens)
        return TokenSpans.from_parts(
            list(map_in_threads(decode_batch, zip(tokens, batches, strict=True)))
        )

    def _k_best(self, utterances: Utterances, k: int) -> TokenFrames:
        return self._decode_frames(
            utterances, k, partial(crf.decode_k_best, round_to_bucket(k, 4), self._weights)
        )

    def _sample(self, utterances: Utterances, n: int, seed: int) -> TokenFrames:
        generator = np.random.default_rng(seed)

        def sample_batch(batch: DecodingBatch) -> tuple[Segmentation, jax.Array]:
            return crf.sample_segmentations(
                round_to_bucket(n, 1), int(generator.integers(2**31)), self._weights, batch
            )

        return self._decode_frames(utterances, n, sample_batch)

    def _log_normaliser(self, utterances: Utterances) -> np.ndarray:
        tokens = pack_for_decoding(utterances.lengths)
        batches = self._iter_decoding_batches(self._encode_utterances(utterances), tokens)
        log_scales = np.array([crf.log_scales(self._weights, batch) for batch in batches])
        step_tokens = assign_boundaries(tokens)
        return np.bincount(
            utterances.row[step_tokens[step_tokens != PADDING]], log_scales[step_tokens != PADDING]
        )

    def _decode_frames(
        self,
        utterances: Utterances,
        n: int,
        decode_batch: Callable[[DecodingBatch], tuple[Segmentation, jax.Array]],
    ) -> TokenFrames:
        """Return the first ``n`` segmentations that ``decode_batch`` gives for each utterance."""
        encoded, columns = self._encode_utterances(utterances), []
        log_probs = np.empty((len(utterances), n))
        for packed in pack_separately(utterances, round_to_bucket(n, 1)):
            for tokens, batch in zip(
                packed, self._iter_decoding_batches(encoded, packed), strict=True
            ):
                segmentations, log_probability = jax.tree.map(
                    lambda a: np.asarray(a)[:n], decode_batch(batch)
                )
                rank, sequence, step, length, slot_type = extract_spans(segmentations)
                first = tokens[step, sequence]
                exists = log_probability[rank, sequence] > -np.inf
                columns.append(np.array([first, first + length - 1, slot_type, rank])[:, exists])
                used = tokens[0] != PADDING
                log_probs[utterances.row[tokens[0, used]]] = log_probability.T[used]
        first, last, slot_type, rank = np.concatenate(columns, axis=1)
        return TokenFrames(first, last, slot_type, rank, log_probs)

    def _encode_utterances(self, utterances: Utterances) -> EncodedUtterances:
        stream = TokenStream.from_utterances(utterances)
        return self._encoder.encode_utterances(
            utterances, stream, self._gazetteer.classify_stream(stream)
        )

    def _iter_decoding_batches(
        self, encoded: EncodedUtterances, tokens: np.ndarray
    ) -> Iterator[DecodingBatch]:
        utterances, encoder = encoded.utterances, self._encoder
        pins = encode_segmentation(
            utterances.pins, np.zeros(len(utterances.ids), bool), encoder.n_depths
        )
        allowed = np.zeros((len(utterances), encoder.n_labels), bool)
        allowed[:, :FIRST_TYPE] = True
        allowed[:, FIRST_TYPE : FIRST_TYPE + len(self.slot_types_)] = utterances.allowed
        rows, layout = encoded.to_batches(tokens, pins)
        layouts = map(SegmentLayout, *layout[:-1], map(Segmentation, *layout.observed))
        return map(
            DecodingBatch,
            map(SegmentFeatures, *rows),
            layouts,
            allowed.take(utterances.row[tokens], 0),
        )

    def _init_weights(self) -> TableWeights:
        """Return zero weights, except ``trust`` for match features named after a slot type."""
        encoder = self._encoder
        table = np.zeros((encoder.n_rows, encoder.n_labels), np.float32)
        label = {name.casefold(): n for n, name in enumerate(self.slot_types_, FIRST_TYPE)}
        for kind, (name, channel) in enumerate(encoder.match_features):
            if name.casefold() in label:
                for target_channel in (
                    FeatureChannel if channel == FeatureChannel.WHOLE else [channel]
                ):
                    table[encoder.get_match_row(kind, target_channel), label[name.casefold()]] = (
                        self.trust
                    )
        sizes = encoder.n_labels, encoder.n_depths
        return TableWeights(
            table, DenseWeights._make(np.zeros((n, encoder.n_labels), np.float32) for n in sizes)
        )

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(
            TokenFeatures(TEMPLATES, self.values_, self.pairs_),
            Dictionaries(self.entries_),
            Patterns(self.patterns_, list(self.entries_), self.slot_types_),
            self.states_,
            len(self.intents_),
            n_labels=-(-(FIRST_TYPE + len(self.slot_types_)) // 8) * 8,
            n_depths=self.n_depths_,
        )

    @cached_property
    def _gazetteer(self) -> Gazetteer:
        return Gazetteer(**self.gazetteer_)

    @cached_property
    def _weights(self) -> TableWeights:
        return _to_device(TableWeights(self.table_, DenseWeights(self.transitions_, self.lengths_)))

    def _check_settings(self) -> None:
        limits = {"trust": np.inf, "learning_rate": np.inf, "margin": np.inf, "dropout": 1}
        for name, limit in limits.items():
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < limit):
                raise ValueError(f"{name} must be a number in [0, {limit}), not {value!r}")
        if not self.learning_rate:
            raise ValueError(f"learning_rate must be positive, not {self.learning_rate!r}")
        check_count("n_lengths", self.n_lengths, 2)
        check_count("n_epochs", self.n_epochs, allow_none=True)


def _to_device(weights: TableWeights) -> TableWeights:
    table = pad_array(weights.table, compute_table_capacity(*weights.table.shape))
    return cast(TableWeights, jax.device_put(weights._replace(table=table)))


def _count_holdout_batches(n_batches: int, annotation: Annotation) -> int:
    """Return the batch count that meets both holdout targets, capped at an eighth of the data."""
    n_for_spans = HOLDOUT_SPANS * n_batches // max(len(annotation.spans), 1)
    return min(max(HOLDOUT_BATCHES, n_for_spans), n_batches // 8)


def _collect_slot_types(records: Sequence[Record]) -> set[str]:
    return {slot.type.casefold() for record in records for slot in record.slots or ()}


def _shuffle_labelled(annotation: Annotation, generator: np.random.Generator) -> Annotation:
    """Return the utterances that have labels, shuffled, with a random subset of intents masked."""
    has_labels = annotation.complete.copy()
    has_labels[annotation.utterances.row[annotation.spans[:, 0]]] = True
    if not has_labels.any():
        raise DataError("no labels to fit: every record with 'slots' is partial and has no slots")
    rows = np.flatnonzero(has_labels)
    labelled = annotation.select_rows(
        rows[shuffle_groups(annotation.utterances.group_ids[rows], generator)]
    )
    return labelled.mask_random_intents(generator)
