"""Stacked model of one facet: two log-linear combiners followed by the booster."""

from collections.abc import Collection, Mapping
from typing import Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse import csr_array
from scipy.special import expit, logit, softmax
from sklearn.base import clone

from slu_prob.data import build_vocabulary, encode
from slu_prob.models.base import Model
from slu_prob.models.boosting import BoostedStumps
from slu_prob.models.features.ngrams import build_count_matrix
from slu_prob.models.interpreter.combiner import Channels, LogLinearCombiner, TextFeatures
from slu_prob.models.interpreter.evidence import Evidence
from slu_prob.models.interpreter.features import count_slots

ModelScores = Mapping[str, Channels]

_MIN_FEATURE_COUNT = 3  # occurrences for an n-gram or slot value to be a booster feature
_MAX_INPUT_LABELS = 32  # labels whose scores are booster inputs; avoids a cost quadratic in labels
_SCORE_WEIGHT = 2.0  # prior mean of the sum of all score weights
_BIAS = 2.0  # the constant text feature, hence the prior standard deviation of each label's bias
_PROBABILITY_EPSILON = 1e-4  # minimum distance of the softmax combiner's posterior from 0 and 1
_FIXED_WEIGHTS = (1.0, 0.0, 0.0)  # prior means for the log prior, NONE bias and shared bias


class Stack(Model):
    """Stacked classifier from `Evidence` to label probabilities.

    Parameters
    ----------
    features : collection of str
        Which of "lexical", "slot_type" and "slot_value" to use. All scores are always used.
    booster : BoostedStumps
        Booster template, which is cloned.

    Attributes
    ----------
    softmax_combiner_, sigmoid_combiner_ : LogLinearCombiner
        First and second stage.
    booster_ : BoostedStumps
        Third stage.
    log_prior_ : ndarray of shape (n_labels,)
        Log prior of each label.
    is_trained_ : ndarray of bool, shape (n_labels,)
        True for `NONE` and for the values that have training examples.
    is_booster_input_ : ndarray of bool, shape (n_labels,)
        True for the labels whose scores are booster inputs.
    score_means_ : dict of str to ndarray of shape (n_labels, n_channels)
        Each upstream model's mean training scores.
    vocabulary_ : dict of str to int
        Index of each binary feature.

    Notes
    -----
    The first combiner is a softmax over labels, in which an utterance's values share its loss
    equally. The second maps that posterior and the same scores to per-label log-odds under a
    sigmoid loss, so that several labels can be predicted. The booster starts from those log-odds,
    and its inputs include the scores of the 32 most frequent labels.
    """

    def __init__(self, features: Collection[str], booster: BoostedStumps) -> None:
        self.features = features
        self.booster = booster

    def fit(
        self,
        evidence: Evidence,
        targets: Bool[np.ndarray, "texts labels"],
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """Fit the combiners and the booster.

        Values without examples are omitted from training. They are predicted from the shared
        channel weights and the other values' mean text feature weights.

        Parameters
        ----------
        evidence : Evidence
            Scores from models that were not fitted on its texts.
        targets : ndarray of bool, shape (n_texts, n_labels)
            Label indicators, with `NONE` in the last column.
        weights : ndarray of shape (n_texts,), optional
            Sample weights.
        groups : ndarray of shape (n_texts,), optional
            Group ids for the booster's cross-validation.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        weights = np.ones(len(targets)) if weights is None else weights
        self.is_trained_ = is_trained = np.append(targets[:, :-1].any(axis=0), True)
        self.log_prior_ = _estimate_log_prior(weights @ targets, weights.sum(), is_trained)
        top_labels = np.argsort(-(weights @ targets), kind="stable")[:_MAX_INPUT_LABELS]
        self.is_booster_input_ = is_trained & np.isin(np.arange(len(is_trained)), top_labels)
        indicators = (text.extract_indicators(self.features) for text in evidence.texts)
        self.vocabulary_ = build_vocabulary(indicators, _MIN_FEATURE_COUNT)
        scores = evidence.average_draws()
        # Centre per label: the domain shift from documents to utterances biases each label's score.
        self.score_means_ = {
            name: np.average(model_scores, axis=0, weights=weights).astype(np.float32)
            for name, model_scores in scores.items()
        }

        channels, text_features = (
            self.build_channels(scores, len(targets))[:, is_trained],
            self.build_text_features(evidence),
        )
        n_scores = channels.shape[2] - len(_FIXED_WEIGHTS)
        prior_mean = np.append(_FIXED_WEIGHTS, np.full(n_scores, _SCORE_WEIGHT / max(n_scores, 1)))
        # Score weights are non-negative, so a higher score never lowers a label's logit.
        lower_bounds = np.append(np.full(len(_FIXED_WEIGHTS), -np.inf), np.zeros(n_scores))
        fit_arguments = text_features, targets[:, is_trained], weights
        softmax_combiner = LogLinearCombiner(True, prior_mean, lower_bounds).fit(
            channels, *fit_arguments
        )
        sigmoid_combiner = LogLinearCombiner(
            False, np.append(0 * prior_mean, 1), np.append(lower_bounds, 0)
        )
        sigmoid_combiner.fit(
            np.dstack(
                [
                    channels,
                    compute_log_odds(softmax_combiner.compute_logits(channels, text_features)),
                ]
            ),
            *fit_arguments,
        )
        self.softmax_combiner_, self.sigmoid_combiner_ = (
            softmax_combiner.expand_labels(is_trained),
            sigmoid_combiner.expand_labels(is_trained),
        )

        offset = self.compute_offset(scores, text_features)
        features = self.build_booster_inputs(scores, offset, self.build_static_features(evidence))
        self.booster_: BoostedStumps = clone(self.booster).fit(
            features, targets[:, is_trained], weights, offset[:, is_trained], groups
        )
        return self

    def predict_draws(self, evidence: Evidence) -> Float[np.ndarray, "draws texts labels"]:
        """Predict label probabilities under each joint draw of the upstream models.

        Parameters
        ----------
        evidence : Evidence
            Upstream scores of the input texts.

        Returns
        -------
        ndarray of shape (n_draws, n_texts, n_labels)
        """
        self._require_fitted()
        text_features, static_features = (
            self.build_text_features(evidence),
            self.build_static_features(evidence),
        )
        draws = []
        for scores in evidence.iter_draws():
            margins = self.compute_offset(scores, text_features).astype(float)
            margins[:, self.is_trained_] = self.booster_.decision_function(
                self.build_booster_inputs(scores, margins, static_features),
                margins[:, self.is_trained_],
            )
            draws.append(self.booster_.calibrator_.compute_logits(margins))
        probabilities: np.ndarray = expit(draws)
        is_blank = np.array([text.is_blank for text in evidence.texts], bool)
        probabilities[:, is_blank] = np.exp(self.log_prior_)
        return probabilities

    def predict_proba(self, evidence: Evidence) -> Float[np.ndarray, "texts labels"]:
        """Predict label probabilities, averaged over draws.

        Parameters
        ----------
        evidence : Evidence
            Upstream scores of the input texts.

        Returns
        -------
        ndarray of shape (n_texts, n_labels)
            Probabilities, with `NONE` in the last column.
        """
        return np.asarray(self.predict_draws(evidence).mean(axis=0))

    # The `explanation` module also calls the methods below, to attribute the logit to each input.

    def build_channels(self, scores: ModelScores, n_texts: int) -> Channels:
        """Stack the log prior, a `NONE` bias, a shared bias and the centred scores."""
        is_none = np.arange(len(self.log_prior_)) == len(self.log_prior_) - 1
        fixed = np.stack([self.log_prior_, is_none, np.ones_like(is_none)], 1, dtype=np.float32)
        centred = [scores[name] - mean for name, mean in self.score_means_.items()]
        return np.dstack([np.broadcast_to(fixed, (n_texts, *fixed.shape)), *centred])

    def build_text_features(self, evidence: Evidence) -> TextFeatures:
        """Return a constant column and the expected slot count of each type."""
        slot_types = evidence.slot_types if "slot_type" in self.features else []
        counts = count_slots(evidence.texts, slot_types)
        return np.hstack([np.full((len(counts), 1), _BIAS), counts], dtype=np.float32)

    def compute_offset(
        self, scores: ModelScores, text_features: TextFeatures
    ) -> Float[np.ndarray, "texts labels"]:
        """Return the booster's initial margins: half the sigmoid combiner's log-odds."""
        channels = self.build_channels(scores, len(text_features))
        log_odds = compute_log_odds(self.softmax_combiner_.compute_logits(channels, text_features))
        return np.asarray(
            self.sigmoid_combiner_.compute_logits(np.dstack([channels, log_odds]), text_features)
            / 2
        )

    def build_static_features(self, evidence: Evidence) -> csr_array:
        """Return the draw-independent features: slot counts and ``vocabulary_`` indicators."""
        indicators = [text.extract_indicators(self.features) for text in evidence.texts]
        indicator_matrix = build_count_matrix(
            encode(indicators, self.vocabulary_), len(self.vocabulary_)
        )
        return _concatenate_columns(self.build_text_features(evidence)[:, 1:], indicator_matrix)

    def build_booster_inputs(
        self, scores: ModelScores, offset: np.ndarray, static_features: csr_array
    ) -> csr_array:
        """Concatenate the frequent labels' offsets and channel 0 scores with the static inputs."""
        blocks = [offset, *(scores[name][..., 0] for name in self.score_means_)]
        dense = np.hstack([block[:, self.is_booster_input_] for block in blocks])
        return _concatenate_columns(dense, static_features)


def compute_log_odds(logits: np.ndarray) -> np.ndarray:
    """Return each label's one-versus-rest log-odds under the clipped softmax of ``logits``."""
    posterior = softmax(logits.astype(float), axis=1).clip(
        _PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON
    )
    return np.asarray(logit(posterior), np.float32)


def _concatenate_columns(dense: np.ndarray, sparse: csr_array) -> csr_array:
    """Stack ``dense`` and ``sparse`` horizontally. SciPy's `hstack` is slow for a single row."""
    n_rows, width = dense.shape
    offsets = sparse.indptr + width * np.arange(n_rows + 1)
    is_dense = np.zeros(offsets[-1], bool)
    is_dense[offsets[:-1, None] + np.arange(width)] = True
    values = np.empty(offsets[-1], np.result_type(dense.dtype, sparse.dtype))
    columns = np.empty(offsets[-1], offsets.dtype)
    values[is_dense], values[~is_dense] = dense.ravel(), sparse.data
    columns[is_dense] = np.tile(np.arange(width), n_rows)
    columns[~is_dense] = sparse.indices + width
    return csr_array((values, columns, offsets), shape=(n_rows, width + sparse.shape[1]))


def _estimate_log_prior(counts: np.ndarray, total: float, is_trained: np.ndarray) -> np.ndarray:
    """Estimate the log prior. Values without examples share that of the rarest trained value."""
    prior = (counts + 1) / (total + 2)
    if is_trained[:-1].any() and not is_trained.all():
        prior[~is_trained] = prior[:-1][is_trained[:-1]].min() / (~is_trained).sum()
    return np.asarray(np.log(prior))
