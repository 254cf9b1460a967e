"""Base class of the n-gram estimators: corpus validation and scoring with back-off tables."""

import reprlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from slu_prob.data import DataError
from slu_prob.data.files import StrPath
from slu_prob.models.base import Model
from slu_prob.models.lm.arpa import write_arpa
from slu_prob.models.lm.counts import NgramIndex
from slu_prob.models.lm.stream import MARKERS, as_stream, build_stream
from slu_prob.models.lm.table import BackoffTable, score_stream

MAX_ORDER = 5

type TokenLists = Iterable[Sequence[str]]
type Labels = Iterable[Sequence[str] | None]


class BackoffLM(Model, ABC):
    """Base class for a pooled language model and one model per label, on a shared vocabulary.

    Attributes
    ----------
    vocabulary_ : dict of str to int
        Word ids. Ids 0 to 2 are reserved for ``<unk>``, ``<s>`` and ``</s>``.
    labels_ : list of str
        Sorted labels.
    """

    order: int
    vocabulary_: dict[str, int]
    labels_: list[str]

    @abstractmethod
    def fit(self, token_lists: TokenLists, labels: Labels | None = None) -> Self:
        """Fit the pooled model and one model per label.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised training texts.
        labels : iterable of (sequence of str or None), optional
            Labels of each text. A text counts in full under each of its labels, and once in the
            pooled model.

        Returns
        -------
        self
        """

    @property
    @abstractmethod
    def _tables(self) -> list[BackoffTable]:
        """One table per stored draw. In each table, the pooled model precedes the label models."""

    @property
    def n_draws(self) -> int:
        """Number of stored draws, which is 1 for Kneser-Ney."""
        self._require_fitted()
        return len(self._tables)

    def score_samples(
        self, token_lists: TokenLists, boundaries: bool = True, draw: int | None = None
    ) -> Float[np.ndarray, " texts"]:
        """Return the natural-log probability of each text under the pooled model.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised texts. Unknown words are scored as ``<unk>``.
        boundaries : bool
            Whether to condition on ``<s>`` and score ``</s>``. If False, each text is a fragment.
        draw : int, optional
            Index of a stored draw. By default, each word's probability is averaged over all draws.

        Returns
        -------
        ndarray of shape (n_texts,)
        """
        return self._score_texts(token_lists, boundaries, draw, n_models=1)[:, 0]

    def score_labels(
        self, token_lists: TokenLists, boundaries: bool = True, draw: int | None = None
    ) -> Float[np.ndarray, "texts labels"]:
        """Return the natural-log probability of each text under each label's model.

        Parameters
        ----------
        token_lists, boundaries, draw
            See `score_samples`.

        Returns
        -------
        ndarray of shape (n_texts, n_labels)
            Columns follow ``labels_``.
        """
        self._require_fitted()
        return self._score_texts(token_lists, boundaries, draw, 1 + len(self.labels_))[:, 1:]

    def score_words(
        self, token_lists: TokenLists, boundaries: bool = True, draw: int | None = None
    ) -> Float[np.ndarray, "words 1+labels"]:
        """Return the natural-log probability of each word under every model.

        Parameters
        ----------
        token_lists, boundaries, draw
            See `score_samples`.

        Returns
        -------
        ndarray of shape (n_words, 1 + n_labels)
            The texts are concatenated; with ``boundaries``, each ends with a row for ``</s>``.
            Column 0 is the pooled model, and the other columns follow ``labels_``.
        """
        tables = self._select_tables(draw)
        stream = as_stream(token_lists, self.vocabulary_, boundaries)
        scores = np.empty((len(stream.values), 1 + len(self.labels_)), np.float32)
        for start, window in score_stream(tables, stream, scores.shape[1]):
            scores[start : start + window.shape[1]] = window.T
        return np.delete(scores, stream.offsets[:-1], axis=0)

    def score(self, token_lists: TokenLists, labels: object = None) -> float:
        """Return the total log probability under the pooled model, for `GridSearchCV`.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised texts.
        labels : object
            Ignored.

        Returns
        -------
        float
            Sum of `score_samples`.
        """
        return float(self.score_samples(token_lists).sum())

    def to_arpa(self, path: StrPath, label: str | None = None, draw: int | None = None) -> None:
        """Write one model to an ARPA file.

        Parameters
        ----------
        path : str or path-like
            Output file, compressed if its name ends in ``.gz``.
        label : str, optional
            Label whose model is written. By default, the pooled model.
        draw : int, optional
            Index of a stored draw. By default, the weights are averaged over all draws, which only
            approximates the scores of a model that has several.
        """
        self._require_fitted()
        models = [None, *self.labels_]
        if label not in models:
            raise ValueError(
                f"no model for {label!r}; `label` must be None or in {reprlib.repr(self.labels_)}"
            )
        table = self._get_mean_table() if draw is None else self._select_tables(draw)[0]
        write_arpa(path, self.vocabulary_, table.select_model(models.index(label)))

    def _get_mean_table(self) -> BackoffTable:
        """Return a single table that represents all stored draws."""
        return self._tables[0]

    def _select_tables(self, draw: int | None) -> list[BackoffTable]:
        n_draws = self.n_draws
        if draw is None:
            return self._tables
        if not (isinstance(draw, Integral) and 0 <= draw < n_draws):
            raise ValueError(f"draw must be None or from 0 to {n_draws - 1}, not {draw!r}")
        return [self._tables[draw]]

    def _score_texts(
        self, token_lists: TokenLists, boundaries: bool, draw: int | None, n_models: int
    ) -> Float[np.ndarray, "texts n_models"]:
        tables = self._select_tables(draw)
        stream = as_stream(token_lists, self.vocabulary_, boundaries)
        totals = np.zeros((len(stream.offsets) - 1, n_models))
        for start, scores in score_stream(tables, stream, n_models):
            first = np.searchsorted(stream.offsets, start, side="right") - 1
            end = np.searchsorted(stream.offsets, start + scores.shape[1])
            offsets = np.maximum(stream.offsets[first:end] - start, 0)
            totals[first:end] += np.add.reduceat(scores, offsets, axis=1, dtype=np.float64).T
        return totals


class NgramCorpus(NamedTuple):
    """Indexed training texts.

    ``subsets`` holds the text indices of the pooled model, then those of each label.
    """

    vocabulary: dict[str, int]
    labels: list[str]
    subsets: list[np.ndarray]
    ngrams: NgramIndex


def read_corpus(token_lists: TokenLists, labels: Labels | None, order: int) -> NgramCorpus:
    if not (isinstance(order, Integral) and 1 <= order <= MAX_ORDER):
        raise ValueError(f"order must be an integer from 1 to {MAX_ORDER}, not {order!r}")
    texts = list(token_lists)
    if not texts:
        raise DataError("`token_lists` is empty; a language model needs at least one text")
    vocabulary, stream = build_stream(texts)
    if not all(isinstance(word, str) for word in vocabulary):
        raise DataError("every token in `token_lists` must be a string")
    labelled = _group_texts_by_label(labels, len(texts))
    index = NgramIndex(stream, len(MARKERS) + len(vocabulary), order)
    return NgramCorpus(
        vocabulary, list(labelled), [np.arange(len(texts)), *labelled.values()], index
    )


def _group_texts_by_label(labels: Labels | None, n_texts: int) -> dict[str, np.ndarray]:
    """Return the text indices of each label, in sorted label order."""
    rows = [None] * n_texts if labels is None else list(labels)
    if len(rows) != n_texts:
        raise DataError(
            f"`labels` has {len(rows)} entries for {n_texts} texts; pass one entry per text"
        )
    texts = defaultdict(list)
    for index, row in enumerate(rows):
        if row is None:
            continue
        is_list = isinstance(row, Iterable) and not isinstance(row, str)
        if not (is_list and all(isinstance(label, str) for label in row)):
            raise DataError(
                f"labels of text {index}: expected a list of strings or None,"
                f" not {reprlib.repr(row)}"
            )
        for label in set(row):
            texts[str(label)].append(index)
    return {label: np.array(texts[label]) for label in sorted(texts)}
