"""Interpolated modified Kneser-Ney smoothing, as KenLM's ``lmplz`` defines it.

See Heafield, Pouzyrevsky, Clark and Koehn, "Scalable Modified Kneser-Ney Language Model
Estimation", after Chen and Goodman.
"""

import logging
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from slu_prob.data.files import StrPath
from slu_prob.models.lm.arpa import read_arpa
from slu_prob.models.lm.base import BackoffLM, Labels, TokenLists, read_corpus
from slu_prob.models.lm.counts import NgramCounts
from slu_prob.models.lm.table import BackoffTable, ModelEntries, interpolate_entries
from slu_prob.models.progress import start_task

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)

logger = logging.getLogger(__name__)


class KneserNeyLM(BackoffLM):
    """Interpolated Kneser-Ney n-gram models, pooled and per label.

    Parameters
    ----------
    order : int
        Maximum n-gram length, from 1 to 5.
    modified : bool
        If False, each order subtracts its first discount from every count.

    Attributes
    ----------
    vocabulary_ : dict of str to int
        Word ids. Ids 0 to 2 are reserved for ``<unk>``, ``<s>`` and ``</s>``.
    labels_ : list of str
        Sorted labels.
    table_ : dict of str to ndarray
        Fields of the `BackoffTable`.
    discounts_ : ndarray of shape (1 + n_labels, order, 3)
        Discounts for counts of 1, 2, and 3 or more. The pooled model is first.
    fell_back_ : ndarray of bool, of shape (1 + n_labels, order)
        Whether the fallback discounts were used. The pooled model is first.

    Notes
    -----
    All models share one vocabulary, as with ``lmplz --vocab_pad``. ``modified=False`` uses a single
    discount per order, as in Kneser and Ney's original method.

    An order falls back to the discounts 0.5, 1 and 1.5 if any of the counts 1, 2 and 3 does not
    occur, or if an estimate is not positive. This is logged as a warning for the pooled model and
    at INFO level for label models.
    """

    table_: dict[str, np.ndarray]
    discounts_: np.ndarray
    fell_back_: np.ndarray

    def __init__(self, order: int = 3, modified: bool = True) -> None:
        self.order = order
        self.modified = modified

    def fit(self, token_lists: TokenLists, labels: Labels | None = None) -> Self:
        """Estimate the pooled model and one model per label.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised training texts.
        labels : iterable of (sequence of str or None), optional
            Labels of each text.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        vocabulary, names, subsets, index = read_corpus(token_lists, labels, self.order)
        advance = start_task("Language models", len(subsets))
        discounts = np.empty((len(subsets), self.order, 3))
        used_fallback = np.zeros((len(subsets), self.order), bool)
        models = []
        for model, subset in enumerate(subsets):
            ngrams = _adjust_counts(index.count_ngrams(subset))
            for length, level in enumerate(ngrams.levels):
                estimate = _estimate_discounts(ngrams.counts[level])
                used_fallback[model, length] = estimate is None
                discounts[model, length] = FALLBACK_DISCOUNTS if estimate is None else estimate
            if not self.modified:
                discounts[model] = discounts[model, :, :1]
            models.append(_smooth_counts(ngrams, discounts[model], index.trie.n_outcomes))
            advance(1)

        table = BackoffTable.from_entries(index.trie, models)
        self.vocabulary_, self.labels_, self.table_ = vocabulary, names, table.to_arrays()
        self.discounts_, self.fell_back_ = discounts, used_fallback
        self._report_fallback()
        return self

    @classmethod
    def from_arpa(cls, path: StrPath) -> Self:
        """Load a back-off model from an ARPA file.

        Parameters
        ----------
        path : str or path-like
            ARPA file, which may be pruned, and compressed if its name ends in ``.gz``.

        Returns
        -------
        KneserNeyLM
            A fitted model with no labels, and without ``discounts_`` and ``fell_back_``.
        """
        vocabulary, table = read_arpa(path)
        model = cls(table.order)
        model.vocabulary_, model.labels_, model.table_ = vocabulary, [], table.to_arrays()
        return model

    @cached_property
    def _tables(self) -> list[BackoffTable]:
        return [BackoffTable(**self.table_)]

    def _report_fallback(self) -> None:
        pooled, *labels = map(np.any, self.fell_back_)
        message = "insufficient data to estimate Kneser-Ney discounts for %s; falling back to %s"
        if pooled:
            orders = ", ".join(str(length + 1) for length in np.flatnonzero(self.fell_back_[0]))
            logger.warning(message, f"order {orders}", FALLBACK_DISCOUNTS)
        if any(labels):  # INFO only, because most corpora have a rare label
            logger.info(message, f"{sum(labels)} of {len(labels)} labels", FALLBACK_DISCOUNTS)


def _adjust_counts(ngrams: NgramCounts) -> NgramCounts:
    """Replace each count with the number of distinct words that precede the n-gram.

    Highest-order and sentence-initial n-grams have no predecessors, and keep their raw counts.
    """
    longer_than_one = slice(ngrams.levels[0].stop, None)
    n_before = np.bincount(ngrams.suffixes[longer_than_one], minlength=len(ngrams.counts))
    return ngrams._replace(counts=np.where(n_before > 0, n_before, ngrams.counts))


def _estimate_discounts(counts: Int[np.ndarray, " ngrams"]) -> Float[np.ndarray, " 3"] | None:
    """Return Chen and Goodman's discounts, or None if any is undefined or not positive."""
    n_with_count = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if not n_with_count[:3].all():
        return None
    scale = n_with_count[0] / (n_with_count[0] + 2 * n_with_count[1])
    count = np.arange(1, 4)
    discounts = count - (count + 1) * scale * n_with_count[1:] / n_with_count[:3]
    return discounts if (discounts > 1e-9).all() else None


def _smooth_counts(
    ngrams: NgramCounts, discounts: Float[np.ndarray, "order 3"], n_outcomes: int
) -> ModelEntries:
    n_seen = len(ngrams.counts)
    discount_mass = np.zeros(n_seen)
    for level, by_count in zip(ngrams.levels, discounts, strict=True):
        discount_mass[level] = np.append(0, by_count).take(ngrams.counts[level], mode="clip")
    totals = np.bincount(ngrams.prefixes, ngrams.counts, n_seen)
    backoff_mass = np.bincount(ngrams.prefixes, discount_mass, n_seen)
    discounted = (ngrams.counts - discount_mass) / totals[ngrams.prefixes]
    backoff_weights = np.divide(backoff_mass, totals, out=np.ones(n_seen), where=totals > 0)
    return interpolate_entries(ngrams, discounted, backoff_weights, n_outcomes)
