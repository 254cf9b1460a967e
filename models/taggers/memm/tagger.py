"""The `MEMMTagger` estimator."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Literal, Self

import numpy as np
from sklearn.base import clone

from slu_prob.data import DataError, Record, RecordLike, as_records
from slu_prob.data.lexicon import share_lexicons
from slu_prob.inference.optimization.maxent import (
    MaxentExamples,
    count_gradient_epochs,
    fit_by_gradient,
)
from slu_prob.inference.optimization.scgis import fit_by_scgis
from slu_prob.models.annotation.spans import CalibrationData, evaluate_spans, is_complete
from slu_prob.models.annotation.utterances import Annotation, Utterances, shift_right
from slu_prob.models.base import as_seed, check_count, check_positive
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.base.folds import make_validation_masks
from slu_prob.models.features.dictionaries import Dictionaries, Source, read_dictionaries
from slu_prob.models.features.token_features import TokenFeatures, TokenStream, build_design_matrix
from slu_prob.models.progress import start_task
from slu_prob.models.taggers.calibration import CALIBRATION_FLOOR
from slu_prob.models.taggers.decoding import ChainTagger, Graph, Scorer
from slu_prob.models.taggers.memm.context import TEMPLATES, ContextFeatures
from slu_prob.models.taggers.memm.counts import collect_sources, reweight_records
from slu_prob.models.taggers.memm.history import IOB2, HistoryFeatures, find_frequent_pairs
from slu_prob.models.taggers.tags import Role, States

_N_FOLDS = 5  # one fold is held out for calibration
_MIN_CALIBRATION_UTTERANCES = 100
_TOKEN_BUDGET = 400_000  # a small corpus needs more epochs to approach the optimum


class MEMMTagger(ChainTagger):
    """A maximum-entropy Markov tagger that predicts IOB-2 tags from words and two previous tags.

    Parameters
    ----------
    variance : float
        Variance of the Gaussian prior on every weight.
    chunk : float
        An utterance seen n times has weight ``max(1, n / chunk)``.
    source_weights : mapping of str to float, or None
        Weight multiplier for each value of the records' ``source`` key.
    dictionaries : mapping of str to Source, or None
        Phrase lists or file paths, by name; entries are stored in the model.
    features : {"rich", "paper"}
        "paper" is the paper's Table 1; "rich" adds a wider window, suffixes and shapes.
    max_pairs : int
        Number of most frequent pairs of previous tags that are features.
    trainer : {"gradient", "scgis"}
        "gradient" (AdaGrad), or the paper's much slower "scgis".
    n_epochs : int or None
        Training epochs; None uses 8, or up to 100 on a small corpus.
    calibrate : bool
        Calibrate spans with an extra fit that holds out a fifth; needs 100 distinct labelled
        utterances.
    random_state : int, RandomState or None
        Random seed.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features, n_tags)
        The weights. The tags are the boundary, O, then each slot type's B and I.
    features_, values_, word_pairs_, dictionaries_, states_, tag_pairs_
        The feature set and its vocabularies.
    dev_scores_ : list of tuple
        The (variance, chunk, F1) of each candidate. Set by `tune`.

    Notes
    -----
    The default ``variance`` is the paper's. With ``chunk=inf``, duplicates count once. Sources
    missing from ``source_weights`` have weight 1. The previous tag alone is always a feature.

    Each tag's probability is normalised over the tags that IOB-2 allows at that position. The
    objective is convex, so both trainers have the same optimum, but SCGIS needs many more epochs.
    The default epochs stop before the optimum, which reduces the effect of a large ``variance``.

    A partly labelled record contributes only the tokens in its slots, and the tags before a slot
    are taken to be O.
    """

    def __init__(
        self,
        *,
        variance: float = 200.0,
        chunk: float = 1.0,
        source_weights: Mapping[str, float] | None = None,
        dictionaries: Mapping[str, Source] | None = None,
        features: Literal["rich", "paper"] = "rich",
        max_pairs: int = 64,
        trainer: Literal["gradient", "scgis"] = "gradient",
        n_epochs: int | None = None,
        calibrate: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.variance = variance
        self.chunk = chunk
        self.source_weights = source_weights
        self.dictionaries = dictionaries
        self.features = features
        self.max_pairs = max_pairs
        self.trainer = trainer
        self.n_epochs = n_epochs
        self.calibrate = calibrate
        self.random_state = random_state

    def fit(self, records: Iterable[RecordLike], y: None = None) -> Self:
        """Fit the tagger.

        Parameters
        ----------
        records : iterable of RecordLike
            Training records. Those without ``slots`` are ignored.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._check_settings()
        weighted = reweight_records(
            share_lexicons(as_records(records)), self.chunk, self.source_weights or {}
        )
        return super().fit(record for record in weighted if record.slots or is_complete(record))

    def tune(
        self,
        records: Iterable[RecordLike],
        dev: Iterable[RecordLike],
        variances: Sequence[float] = (2.0, 20.0, 200.0),
        chunks: Sequence[float] = (1.0, 10.0, 100.0),
    ) -> Self:
        """Select the ``variance`` and ``chunk`` with the best F1 on ``dev``, then call `fit`.

        Parameters
        ----------
        records : iterable of RecordLike
            Training records.
        dev : iterable of RecordLike
            Validation records. At least one must be fully labelled.
        variances, chunks : sequence of float
            The search grid. Ties go to the first candidate. Chunks that give identical record
            weights are evaluated once.

        Returns
        -------
        self
            The tagger, fitted on ``records`` only, with ``dev_scores_`` set.
        """
        train, validation = as_records(records), as_records(dev)
        if not any(map(is_complete, validation)):
            raise DataError("dev must contain a record that is fully labelled with 'slots'")
        if not (len(variances) and len(chunks)):
            raise ValueError(f"variances and chunks must be non-empty, not {variances}, {chunks}")
        chunk_by_weights: dict[tuple[float, ...], float] = {}
        for chunk in chunks:
            _check_chunk(chunk)
            chunk_by_weights.setdefault(
                tuple(record.weight for record in reweight_records(train, chunk, {})), chunk
            )
        template = clone(self).set_params(calibrate=False, random_state=as_seed(self.random_state))
        pairs = list(product(map(float, variances), map(float, chunk_by_weights.values())))

        def score_candidate(pair: tuple[float, float]) -> tuple[float, float, float]:
            copy = clone(template).set_params(variance=pair[0], chunk=pair[1])
            return *pair, copy.fit(train).score(validation)

        scores = map_jobs(score_candidate, pairs, start_task("Tuning the slot tagger", len(pairs)))
        self.variance, self.chunk, _ = max(scores, key=lambda score: score[2])
        self.fit(train)
        self.dev_scores_ = scores
        return self

    def clone_for_fold(self, fold: Sequence[Record], records: Sequence[Record]) -> Self:
        """Return an unfitted clone without the weights of sources that ``fold`` lacks."""
        self._check_settings()
        copy, missing = (
            super().clone_for_fold(fold, records),
            collect_sources(records) - collect_sources(fold),
        )
        weights = self.source_weights or {}
        copy.source_weights = {name: weights[name] for name in weights if name not in missing}
        return copy

    def _fit(self, annotation: Annotation, slot_types: list[str]) -> CalibrationData | None:
        seed, calibration_data = as_seed(self.random_state), None
        annotation = annotation.mask_random_intents(np.random.default_rng(seed))
        self.dictionaries_ = read_dictionaries(self.dictionaries)
        if (
            self.calibrate
            and slot_types
            and annotation.complete.sum() >= _MIN_CALIBRATION_UTTERANCES
        ):
            is_holdout = make_validation_masks(annotation.utterances.group_ids, _N_FOLDS, seed)[0]
            holdout = annotation.select_rows(np.flatnonzero(is_holdout))
            holdout_model = self.from_state(*self.export_state())
            holdout_model._fit_weights(annotation.select_rows(np.flatnonzero(~is_holdout)), seed)
            calibration_data = evaluate_spans(
                holdout_model._decode(holdout.utterances, CALIBRATION_FLOOR), holdout
            )
        self._fit_weights(annotation, seed)
        return calibration_data

    def _fit_weights(self, annotation: Annotation, seed: int) -> None:
        utterances = annotation.utterances
        stream = TokenStream.from_utterances(utterances)
        tokens = TokenFeatures.from_stream(TEMPLATES[self.features], stream, min_pair_count=2)
        self.features_, self.values_, self.word_pairs_ = self.features, tokens.values, tokens.pairs
        self.states_ = sorted({state for states in utterances.states for state in states})
        tags = IOB2(len(self.slot_types_)).encode_annotation(annotation)
        self.tag_pairs_ = find_frequent_pairs(tags, annotation.lengths, self.max_pairs)

        examples = self._build_examples(annotation, tags)
        n_rows = self._context.n_rows + self._history.states.n_reachable
        default_epochs = int(np.clip(_TOKEN_BUDGET / max(len(utterances.ids), 1), 8, 100))
        if self.trainer == "scgis":
            n_epochs = self.n_epochs or default_epochs
            self.weights_ = fit_by_scgis(examples, n_rows, self.variance, n_epochs=n_epochs)
        else:
            n_epochs = self.n_epochs or count_gradient_epochs(default_epochs, examples)
            self.weights_ = fit_by_gradient(
                examples, n_rows, self.variance, n_epochs=n_epochs, seed=seed
            )

    def _build_examples(self, annotation: Annotation, tags: np.ndarray) -> MaxentExamples:
        """Build one example per token; in a partly labelled utterance, only per slot token."""
        utterances, lengths = annotation.utterances, annotation.lengths
        blocks = self._context.compute_blocks(utterances)
        is_labelled = annotation.complete[utterances.row] | (tags != Role.OUTSIDE)
        return MaxentExamples(
            [block[is_labelled] for block in blocks + self._history.compute_blocks(tags, lengths)],
            self._history.states.tags.legal[shift_right(tags, lengths, Role.BOUNDARY)[is_labelled]],
            tags[is_labelled],
            annotation.weights[utterances.row[is_labelled]],
        )

    def _graph(self) -> Graph:
        states = self._history.states
        transitions = states.to_state_matrix(self._history.compute_scores(self.weights_), -np.inf)
        transitions[:, Role.BOUNDARY] = 0  # the utterance length is observed, so it is not scored
        return Graph(transitions, states.tags.role[states.tag], states.tags.slot_type[states.tag])

    def _scorer(self, utterances: Utterances) -> Scorer:
        """Return the token scorer.

        A state's score includes the next token's local normaliser. At an utterance's first token it
        also includes that token's normaliser.
        """
        rows = np.hstack(self._context.compute_blocks(utterances))
        design_matrix = build_design_matrix(rows, len(self.weights_))
        is_first = np.zeros(len(rows) + 1, bool)
        is_first[utterances.starts] = is_first[-1] = True

        def score_tokens(tokens: np.ndarray) -> np.ndarray:
            has_next = ~is_first[tokens + 1]
            positions, inverse = np.unique(np.r_[tokens, tokens + has_next], return_inverse=True)
            current, following = inverse.reshape(2, -1)
            by_tag = design_matrix[positions] @ self.weights_
            by_tag -= by_tag.max(axis=1, keepdims=True)
            totals = np.exp(by_tag) @ self._next_tag_factors
            normalisers = np.log(np.maximum(totals, np.finfo(np.float32).tiny))
            scores: np.ndarray = by_tag[current].take(self._history.states.tag, axis=1)
            scores -= has_next[:, None] * normalisers[following]
            scores -= is_first[tokens, None] * normalisers[current, :1]
            return scores

        return score_tokens

    @cached_property
    def _context(self) -> ContextFeatures:
        tokens = TokenFeatures(TEMPLATES[self.features_], self.values_, self.word_pairs_)
        return ContextFeatures(
            tokens, Dictionaries(self.dictionaries_), self.states_, len(self.intents_)
        )

    @cached_property
    def _history(self) -> HistoryFeatures:
        return HistoryFeatures(
            States(IOB2(len(self.slot_types_)), self.tag_pairs_), self._context.n_rows
        )

    @cached_property
    def _next_tag_factors(self) -> np.ndarray:
        """The exponentiated history scores, of shape (tag, previous state)."""
        return np.asarray(np.exp(self._history.compute_scores(self.weights_)).T)

    def _check_settings(self) -> None:
        check_positive("variance", self.variance)
        _check_chunk(self.chunk)
        for name, choices in [("features", tuple(TEMPLATES)), ("trainer", ("gradient", "scgis"))]:
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        check_count("max_pairs", self.max_pairs, 0)
        check_count("n_epochs", self.n_epochs, allow_none=True)
        weights = self.source_weights or {}
        if not isinstance(weights, Mapping) or not all(
            isinstance(weight, Real) and 0 <= weight < np.inf for weight in weights.values()
        ):
            raise ValueError(
                f"source_weights must map names to finite numbers >= 0, not {weights!r}"
            )


def _check_chunk(chunk: float) -> None:
    if not (isinstance(chunk, Real) and chunk >= 1):
        raise ValueError(f"chunk must be a number >= 1, not {chunk!r}")
