"""Routing computations for any second stage that is conditioned on the intent."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from slu_prob.data import Record

_MIN_PROBABILITY_RATIO = 0.02  # of a candidate intent to the best intent
_MAX_CANDIDATES = 4


class Routes(NamedTuple):
    """The passes of the second stage, one per pair of a record and an intent, sorted by record.

    `best` and `likely` select the passes, `records` builds their inputs, and `gather` groups
    their outputs.

    Attributes
    ----------
    row, intent : ndarray of shape (n_passes,)
        Record index and intent index of each pass.
    weight : ndarray of shape (n_passes,)
        Weight of each pass.
    """

    row: np.ndarray
    intent: np.ndarray
    weight: np.ndarray

    @classmethod
    def from_mask(cls, probabilities: np.ndarray, mask: np.ndarray) -> Self:
        """Create a pass for each true entry of ``mask``, weighted by ``probabilities``."""
        return cls(*mask.nonzero(), probabilities[mask])  # type: ignore[call-arg]

    @classmethod
    def best(cls, probabilities: np.ndarray) -> Self:
        """Create one pass per record, for its most probable intent.

        Parameters
        ----------
        probabilities : ndarray of shape (n_records, n_intents)
            Intent probabilities.

        Returns
        -------
        Routes
            Passes of weight 1.
        """
        n_records = len(probabilities)
        return cls(np.arange(n_records), probabilities.argmax(axis=1), np.ones(n_records))

    @classmethod
    def likely(cls, probabilities: np.ndarray) -> Self:
        """Create passes for up to four intents per record, each at least 2% as likely as the best.

        Parameters
        ----------
        probabilities : ndarray of shape (n_records, n_intents)
            Intent probabilities.

        Returns
        -------
        Routes
            Passes whose weights sum to 1 within each record.
        """
        mask = _select_candidates(probabilities)
        return cls.from_mask(probabilities / (probabilities * mask).sum(1, keepdims=True), mask)

    def records(self, records: Sequence[Record], names: Sequence[str | None]) -> list[Record]:
        """Build the input record of each pass.

        Parameters
        ----------
        records : sequence of Record
            Records that ``row`` indexes.
        names : sequence of str or None
            Intent names that ``intent`` indexes.

        Returns
        -------
        list of Record
            Copies with the intent of the pass, and without slots or a tree.
        """
        return [
            records[row].model_copy(update={"intent": names[intent], "slots": None, "tree": None})
            for row, intent in zip(self.row.tolist(), self.intent.tolist(), strict=True)
        ]

    def gather[Item](
        self, answers: Iterable[Item], n_records: int
    ) -> list[list[tuple[float, Item]]]:
        """Group the outputs of the passes by record.

        Parameters
        ----------
        answers : iterable
            One output per pass.
        n_records : int
            Number of records.

        Returns
        -------
        list of list of tuple
            The ``(weight, output)`` pairs of each record.
        """
        groups: list[list[tuple[float, Item]]] = [[] for _ in range(n_records)]
        for row, weight, item in zip(self.row.tolist(), self.weight.tolist(), answers, strict=True):
            groups[row].append((weight, item))
        return groups


def revise(
    probabilities: np.ndarray, log_evidence: Callable[[np.ndarray, int], np.ndarray]
) -> np.ndarray:
    """Redistribute each record's probability among its likely intents by Bayes' rule.

    Parameters
    ----------
    probabilities : ndarray of shape (n_records, n_intents)
        Prior intent probabilities.
    log_evidence : callable
        ``log_evidence(rows, intent)`` returns the log-likelihood of each of ``rows`` under that
        intent index. It is called only for records with several likely intents.

    Returns
    -------
    ndarray of shape (n_records, n_intents)
        Revised probabilities; those of unlikely intents are unchanged.
    """
    ambiguous = _select_candidates(probabilities)
    ambiguous &= ambiguous.sum(axis=1, keepdims=True) > 1
    scores = np.log(probabilities, where=ambiguous, out=np.full(ambiguous.shape, -np.inf))
    for intent in np.flatnonzero(ambiguous.any(axis=0)).tolist():
        rows = np.flatnonzero(ambiguous[:, intent])
        scores[rows, intent] += log_evidence(rows, intent)
    revised, is_revised = probabilities.copy(), ambiguous.any(axis=1)
    posterior = softmax(scores[is_revised], axis=1) * (probabilities * ambiguous)[is_revised].sum(
        1, keepdims=True
    )
    revised[ambiguous] = posterior[ambiguous[is_revised]]
    return revised


def best_readings[Item](
    probabilities: np.ndarray,
    k_best: Callable[[Routes], Sequence[Sequence[tuple[Item, float]]]],
    k: int,
) -> list[list[tuple[int, Item, float]]]:
    """Find each record's ``k`` most probable pairs of an intent and a segmentation.

    Parameters
    ----------
    probabilities : ndarray of shape (n_records, n_intents)
        Intent probabilities.
    k_best : callable
        ``k_best(routes)`` returns each pass's ``k`` best ``(segmentation, probability)`` pairs.
    k : int
        Maximum number of results per record.

    Returns
    -------
    list of list of tuple
        Per record, ``(intent index, segmentation, joint probability)``, best first.
    """
    best: list[list[tuple[int, Item, float]]] = [[] for _ in probabilities]

    def merge_candidates(mask: np.ndarray) -> None:
        routes = Routes.from_mask(probabilities, mask)
        passes = zip(*(column.tolist() for column in routes), k_best(routes), strict=True)
        for row, intent, weight, analyses in passes:
            merged = best[row] + [(intent, item, weight * p) for item, p in analyses]
            best[row] = sorted(merged, key=lambda entry: -entry[2])[:k]

    # An intent's probability bounds its joint probabilities, so intents below the k-th result are
    # pruned. Intents are decoded best first in doubling groups, each of which raises the threshold.
    ranks = (-probabilities).argsort(axis=1, kind="stable").argsort(axis=1)
    mask, n_decoded = ranks == 0, 1
    while mask.any():
        merge_candidates(mask)
        threshold = np.array([entries[-1][2] if len(entries) == k else 0 for entries in best])
        mask = (n_decoded <= ranks) & (ranks < 2 * n_decoded) & (probabilities > threshold[:, None])
        n_decoded *= 2
    return best


def _select_candidates(probabilities: np.ndarray) -> np.ndarray:
    mask = probabilities >= _MIN_PROBABILITY_RATIO * probabilities.max(axis=1, keepdims=True)
    [over_limit] = (mask.sum(axis=1) > _MAX_CANDIDATES).nonzero()
    if len(over_limit):
        ranked = (-probabilities[over_limit]).argsort(axis=1, kind="stable")
        mask[over_limit[:, None], ranked[:, _MAX_CANDIDATES:]] = False
    return np.asarray(mask)
