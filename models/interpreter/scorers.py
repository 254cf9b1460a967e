"""Adapters that convert upstream models into per-label scores of a text."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Self

import numpy as np
from scipy.sparse import csc_array, csr_array, eye_array, hstack
from sklearn.base import clone

from slu_prob.models.base import Model
from slu_prob.models.base.linear_svm import compute_svm_margins, fit_svm
from slu_prob.models.features.ngrams import TfIdf, TokenLists
from slu_prob.models.interpreter.features import (
    Examples,
    TokenizedText,
    compute_slot_coverage,
    flatten_hypotheses,
)
from slu_prob.models.lm import BackoffLM
from slu_prob.models.topic_tree import TopicTree

_STOP_WORD_FRACTION, _STOP_WORD_COUNT = 0.1, 10  # a stop word's text count exceeds both
# From this text count on, character n-grams and rare words are not worth their cost.
_LARGE_CORPUS_SIZE = 20_000


class FacetScorer(Model, ABC):
    """Base class of models that give one or more scores per training label; zero is neutral."""

    labels_: list[str]

    @abstractmethod
    def fit(self, examples: Examples) -> Self: ...

    @abstractmethod
    def _score(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        """Return scores of shape (text, label in ``labels_``, channel). Channel 0 is primary.

        A model with a posterior adds a leading draw axis.
        """

    def score(self, texts: Sequence[TokenizedText], labels: Sequence[str]) -> np.ndarray:
        """Score each text against each label.

        Parameters
        ----------
        texts : sequence of TokenizedText
            Input texts.
        labels : sequence of str
            Labels to score. Those not in ``labels_`` get zero.

        Returns
        -------
        ndarray of shape (n_draws, n_texts, n_labels, n_channels)
        """
        return self._align_labels(
            np.array(self._score_hypotheses(texts), copy=None, ndmin=4), labels
        )

    def _score_hypotheses(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        """Apply `_score`, taking the weighted sum over the hypotheses of a text that has them."""
        if not any(text.hypotheses for text in texts):
            return self._score(texts)
        plain_texts, weights = flatten_hypotheses(texts)
        scores = np.array(self._score(plain_texts), copy=None, ndmin=4)
        sums = np.stack([weights @ draw.reshape(len(plain_texts), -1) for draw in scores])
        return sums.reshape(len(scores), len(texts), *scores.shape[2:])

    def _align_labels(self, source_scores: np.ndarray, labels: Sequence[str]) -> np.ndarray:
        """Reindex axis -2 of ``source_scores`` from ``labels_`` to ``labels``."""
        label_columns = {label: index for index, label in enumerate(self.labels_)}
        known_indices = [index for index, label in enumerate(labels) if label in label_columns]
        scores = np.zeros(
            (*source_scores.shape[:-2], len(labels), source_scores.shape[-1]), np.float32
        )
        scores[..., known_indices, :] = source_scores[
            ..., [label_columns[labels[index]] for index in known_indices], :
        ]
        return scores


class LanguageModelScorer(FacetScorer):
    """Scorer of the log likelihood ratio of each label's language model to the pooled model.

    Channel 0 covers the whole text. Each slot type has a further channel, in which a word is
    weighted by its posterior probability of being in a slot of that type.

    Parameters
    ----------
    template : BackoffLM
        Language model to clone and fit.
    slot_types : list of str
        Slot types, in channel order.

    Attributes
    ----------
    model_ : BackoffLM
        Fitted language model.
    labels_ : list of str
        Training labels.
    """

    def __init__(self, template: BackoffLM, slot_types: list[str]) -> None:
        self.template = template
        self.slot_types = slot_types

    def fit(self, examples: Examples) -> Self:
        self._reset_fitted_state()
        self.model_: BackoffLM = clone(self.template).fit(examples.tokens, examples.labels)
        self.labels_ = self.model_.labels_
        return self

    def score_words(self, text: TokenizedText, labels: Sequence[str]) -> np.ndarray:
        """Decompose the scores of a text by word.

        Parameters
        ----------
        text : TokenizedText
            Input text.
        labels : sequence of str
            Labels to score.

        Returns
        -------
        ndarray of shape (n_words, n_labels, n_channels)
            Each word's additive term, averaged over draws.
        """
        ratios = np.mean(list(self._iter_log_ratios([text])), axis=0)
        return self._align_labels(
            ratios[..., None] * self._compute_word_weights([text])[:, None], labels
        )

    def _score(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        weights = self._compute_word_weights(texts)
        (n_words, n_channels), (word, channel) = weights.shape, np.nonzero(weights)
        text_indices = np.repeat(np.arange(len(texts)), [len(text.tokens) for text in texts])
        offsets = word.searchsorted(np.arange(n_words + 1))
        sum_matrix = csc_array(
            (weights[word, channel], text_indices[word] * n_channels + channel, offsets),
            shape=(len(texts) * n_channels, n_words),
        )
        sums = np.stack([sum_matrix @ ratios for ratios in self._iter_log_ratios(texts)])
        return sums.reshape(len(sums), len(texts), n_channels, len(self.labels_)).swapaxes(2, 3)

    def _compute_word_weights(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        """Return the weight of each word in each channel."""
        lengths = np.array([len(text.tokens) for text in texts], int)
        # Words are not independent evidence, so an undamped sum would be overconfident.
        damping = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths)[:, None]
        coverage = compute_slot_coverage(texts, self.slot_types)
        return np.hstack([damping, damping * coverage], dtype=np.float32)

    def _iter_log_ratios(self, texts: Sequence[TokenizedText]) -> Iterator[np.ndarray]:
        """Yield each draw's log likelihood ratios (word, label) of the words in context."""
        model, token_lists = self.model_, [text.tokens for text in texts]
        # An unknown word would favour rare labels, whose models reserve the most unseen mass.
        is_known = np.array([word in model.vocabulary_ for word in chain(*token_lists)], bool)
        for draw in range(model.n_draws):
            scores = model.score_words(token_lists, boundaries=False, draw=draw)
            yield is_known[:, None] * _smooth_log_ratios(np.exp(scores[:, 1:] - scores[:, :1]))


class TreeScorer(FacetScorer):
    """Scorer of the topic tree output that the tree's ``features`` parameter selects.

    A posterior is divided by the prior, and a similarity by the text's mean similarity.

    Parameters
    ----------
    template : TopicTree
        Topic tree to clone and fit.

    Attributes
    ----------
    model_ : TopicTree
        Fitted tree.
    labels_ : list of str
        Training labels.
    prior_ : ndarray of shape (n_labels,)
        Label probabilities of an empty text.

    Notes
    -----
    Words that occur in over a tenth of the texts, and in more than ten, are omitted. From 20,000
    texts on, so are words that occur in fewer than five.
    """

    def __init__(self, template: TopicTree) -> None:
        self.template = template

    def fit(self, examples: Examples) -> Self:
        self._reset_fitted_state()
        texts = examples.tokens + [text.tokens for text in examples.unlabelled]
        text_counts = Counter(chain.from_iterable(map(set, texts)))
        max_count = compute_stop_word_threshold(len(texts))
        min_count = 5 if len(texts) >= _LARGE_CORPUS_SIZE else 1
        content_words = {
            word for word, count in text_counts.items() if min_count <= count <= max_count
        } or text_counts
        token_lists = [[word for word in tokens if word in content_words] for tokens in texts]
        labels = [*examples.labels, *[None] * len(examples.unlabelled)]
        self.model_: TopicTree = clone(self.template).fit(token_lists, labels)
        self.labels_ = list(self.model_.labels_)
        self.prior_ = self.model_.predict_proba([[]])[0]
        return self

    def _score(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        # The tree ignores out-of-vocabulary words.
        draws = self.model_.transform_draws([text.tokens for text in texts])
        is_posterior = self.model_.features == "posterior"
        baseline = self.prior_ if is_posterior else draws.mean(axis=2, keepdims=True)
        return _smooth_log_ratios(
            np.divide(draws, baseline, np.ones_like(draws), where=baseline > 0)
        )[..., None]


class LinearScorer(FacetScorer):
    """Scorer of the margins of a linear SVM on TF-IDF n-grams and the dialogue state.

    An n-best list is one example: the weighted sum of its hypothesis vectors. A model fitted on
    n-best lists also adds boundary tokens to each hypothesis.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, examples: Examples) -> Self:
        self._reset_fitted_state()
        self.uses_hypotheses_ = any(text.hypotheses for text in examples.texts)
        token_lists, tags, weights = self._prepare_inputs(examples.texts)
        is_large = len(token_lists) >= _LARGE_CORPUS_SIZE
        self.labels_ = examples.unique_labels
        self.tfidf_ = TfIdf(characters=not is_large, min_count=2 if is_large else 1)
        features = _sum_hypothesis_vectors(self.tfidf_.fit_transform(token_lists, tags), weights)
        self.coef_ = fit_svm(features, examples.targets(self.labels_), examples.weights, self.seed)
        return self

    def _score(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        token_lists, tags, weights = self._prepare_inputs(texts)
        features = _sum_hypothesis_vectors(self.tfidf_.transform(token_lists, tags), weights)
        return compute_svm_margins(features, self.coef_)[..., None]

    def _score_hypotheses(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        return self._score(texts) if self.uses_hypotheses_ else super()._score_hypotheses(texts)

    def _prepare_inputs(
        self, texts: Sequence[TokenizedText]
    ) -> tuple[TokenLists, TokenLists, csr_array | None]:
        """Return tokens and tags to vectorise, and for n-best lists the per-text sum matrix."""
        states = [text.state for text in texts]
        if not self.uses_hypotheses_:
            return [text.tokens for text in texts], states, None
        plain_texts, weights = flatten_hypotheses(texts)
        token_lists = [["<s>", *text.tokens, "</s>"] for text in plain_texts] + [[]] * len(texts)
        state_weights = eye_array(len(texts), dtype=np.float32, format="csr")
        return (
            token_lists,
            [()] * len(plain_texts) + states,
            hstack([weights, state_weights], format="csr"),
        )


def _sum_hypothesis_vectors(vectors: csr_array, weights: csr_array | None) -> csr_array:
    return vectors if weights is None else weights @ vectors


def compute_stop_word_threshold(n_texts: int) -> float:
    """Return the document frequency above which a word is treated as a stop word."""
    return max(_STOP_WORD_FRACTION * n_texts, _STOP_WORD_COUNT)


def _smooth_log_ratios(ratios: np.ndarray) -> np.ndarray:
    """Return ``log((ratios + 1) / 2)``, which bounds the penalty from any single feature."""
    return np.asarray(np.log((ratios + 1) / 2))
