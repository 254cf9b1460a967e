"""Out-of-scope detection for the intent classifier."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, compress
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from slu_prob.data.english.function_words import FUNCTION_WORDS
from slu_prob.models.base import Model
from slu_prob.models.features.ngrams import is_blank
from slu_prob.models.intent.features import FeatureRows, IntentFeatureExtractor
from slu_prob.models.intent.scorers import IntentScorer, MarginScorer

OUT_OF_SCOPE = ("out_of_scope", "oos")

_REJECTION_QUANTILE = 0.02  # fraction of validation utterances allowed below the threshold
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.1, 0.85  # bounds on the fitted relevance threshold
_HALF_SATURATION_WORDS = 120  # vocabulary size at which the upper bound is halved
# Relevance required of a text whose only known words are function words.
_MIN_PHRASE_RELEVANCE, _MIN_SENTENCE_RELEVANCE = 0.6, 1.0
_STEM_LENGTH = 5  # letters
_MAX_PHRASE_LENGTH = 4  # tokens
_MIN_OUT_OF_SCOPE_RATIO = 0.1  # of total out-of-scope weight to total in-scope weight
# The out-of-scope SVM margin above which relevance is penalised, and the penalty's slope.
_SIMILARITY_MARGIN, _SIMILARITY_PENALTY = -0.4, 2.0


def is_out_of_scope(intent: str | None) -> bool:
    """Return whether ``intent`` is an out-of-scope label: "out_of_scope" or "oos"."""
    return intent in OUT_OF_SCOPE


class ScopeDetector(Model):
    """A relevance model: the best intent's support plus its coverage of the text's n-grams.

    Support (`IntentScorer.compute_support`) alone would reject a request that is ambiguous between
    two intents, and coverage alone one that contains a long unseen name. State features are
    masked, since a known state would otherwise make any text relevant.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(
        self, rows: FeatureRows, targets: np.ndarray, weights: np.ndarray, n_ngrams: int
    ) -> Self:
        """Fit the detector. A row with no true entry in ``targets`` is an out-of-scope example."""
        out_of_scope = np.asarray(~targets.any(axis=1))
        in_scope = ~out_of_scope & (weights > 0)
        self.words_ = sorted(set(chain.from_iterable(compress(rows.token_lists, in_scope))))
        self.ngram_intent_mask_ = rows.features[:, :n_ngrams].T @ (targets & in_scope[:, None]) > 0
        self.similarity_scorer_ = None
        if (out_of_scope_weight := weights[out_of_scope].sum()) > 0:
            weight_factor = max(
                _MIN_OUT_OF_SCOPE_RATIO * weights[in_scope].sum() / out_of_scope_weight, 1
            )
            self.similarity_scorer_ = MarginScorer(seed=self.seed).fit(
                rows.features,
                out_of_scope[:, None],
                np.where(out_of_scope, weight_factor * weights, weights),
            )
        return self

    def compute_threshold(self, validation_relevance: np.ndarray) -> float:
        """Compute the threshold from the out-of-fold relevance of in-scope utterances.

        The upper bound is lower for a small vocabulary, whose few phrasings are more similar to
        each other than to new requests.
        """
        max_threshold = (
            _MAX_THRESHOLD * len(self.words_) / (len(self.words_) + _HALF_SATURATION_WORDS)
        )
        # Utterances with zero relevance are rejected at any fitted threshold.
        positive = validation_relevance[validation_relevance > 0]
        quantile = np.quantile(positive, _REJECTION_QUANTILE) if positive.size else 0
        return float(max(min(quantile, max_threshold), _MIN_THRESHOLD))

    def compute_relevance(
        self,
        rows: FeatureRows,
        scores: np.ndarray,
        extractor: IntentFeatureExtractor,
        scorer: IntentScorer,
    ) -> np.ndarray:
        """Return each row's relevance. ``scores`` is the output of ``scorer`` for ``rows``."""
        features = extractor.mask_state_features(rows.features)
        if features is not rows.features:
            scores = scorer.compute_scores(features)
        relevance = scorer.compute_support(scores) + self._compute_ngram_coverage(
            features, scores.argmax(axis=1)
        )
        if features is not rows.features:
            # A short phrase such as "to Seattle" is in scope as the reply to a prompt.
            has_state = (rows.features - features).sum(axis=1) > 0
            is_short = np.array([len(tokens) <= _MAX_PHRASE_LENGTH for tokens in rows.token_lists])
            relevance[has_state & is_short] += 1
        if self.similarity_scorer_ is not None:
            relevance -= _SIMILARITY_PENALTY * np.maximum(
                self.similarity_scorer_.compute_scores(features)[:, 0] - _SIMILARITY_MARGIN, 0
            )
        min_relevance = np.array(list(map(self._get_min_relevance, rows.token_lists)))
        return np.where(relevance >= min_relevance, relevance, 0)

    def _compute_ngram_coverage(self, features: csr_array, intents: np.ndarray) -> np.ndarray:
        """Return the squared norm of the n-grams seen with the intent, over the maximum of 2."""
        row = np.arange(len(intents)).repeat(features.indptr[1:] - features.indptr[:-1])
        is_ngram = features.indices < len(self.ngram_intent_mask_)
        row, column, value = row[is_ngram], features.indices[is_ngram], features.data[is_ngram]
        return (
            np.bincount(row, value**2 * self.ngram_intent_mask_[column, intents[row]], len(intents))
            / 2
        )

    def _get_min_relevance(self, tokens: Sequence[str]) -> float:
        """Return the cutoff below which the relevance of this text is set to 0."""
        known_tokens = [token for token in tokens if token in self._words]
        if is_blank(known_tokens):
            return float("inf")
        if len(known_tokens) == len(tokens) or not self._stems.isdisjoint(
            _iter_content_stems(tokens)
        ):
            return 0
        # No content word is known, which is more plausible in a phrase such as "with Gong Li".
        return (
            _MIN_PHRASE_RELEVANCE if len(tokens) <= _MAX_PHRASE_LENGTH else _MIN_SENTENCE_RELEVANCE
        )

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(self.words_)

    @cached_property
    def _stems(self) -> frozenset[str]:
        return frozenset(_iter_content_stems(self.words_))


def _iter_content_stems(tokens: Sequence[str]) -> Iterator[str]:
    """Yield truncated stems of content words: "songs" matches "song", "reminder" "remind"."""
    content = (word for word in tokens if word not in FUNCTION_WORDS and not is_blank([word]))
    return (word.removesuffix("s")[:_STEM_LENGTH] for word in content)
