"""The concatenated hypotheses of several utterances, which each model processes as one batch."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from math import log

import numpy as np

from slu_prob.data import Hypothesis, Record

type WeightedRecords = Sequence[tuple[Record, float]]

_MIN_WEIGHT = 1e-300  # replaces a weight that has underflowed to zero


class HypothesisBatch:
    """The flattened n-best lists of several utterances.

    Parameters
    ----------
    nbest_lists : iterable of sequences of (Record, float)
        Each utterance's hypotheses and weights, most probable first. Its weights sum to 1.

    Attributes
    ----------
    records : list of Record
        Every hypothesis, as a plain-text record.
    weights : list of float
        The weight of each entry of ``records``.
    rows : list of range
        Each utterance's indices in ``records``.
    """

    def __init__(self, nbest_lists: Iterable[WeightedRecords]) -> None:
        groups = list(nbest_lists)
        self.records = [record for record, _ in chain(*groups)]
        self.weights = [weight for _, weight in chain(*groups)]
        self.rows = [range(*bounds) for bounds in pairwise(accumulate(map(len, groups), initial=0))]

    def repeat_per_hypothesis[Item](self, items: Iterable[Item]) -> list[Item]:
        """Repeat each utterance's item once for each of its hypotheses."""
        return [item for item, rows in zip(items, self.rows, strict=True) for _ in rows]

    def sum_by_utterance(self, values: np.ndarray) -> np.ndarray:
        """Compute the weighted sum of ``values`` over each utterance's hypotheses.

        Parameters
        ----------
        values : ndarray of shape (n_draws, n_hypotheses, n_labels)
            Values for every entry of ``records``.

        Returns
        -------
        ndarray of shape (n_draws, n_utterances, n_labels)
            The weighted sums.
        """
        weighted = values * np.array(self.weights)[:, None]
        return np.add.reduceat(weighted, [rows.start for rows in self.rows], axis=1)


def as_nbest(hypotheses: Iterable[tuple[str, float]]) -> tuple[Hypothesis, ...]:
    """Convert weighted texts to an n-best list.

    Parameters
    ----------
    hypotheses : iterable of (str, float)
        Texts and their weights.

    Returns
    -------
    tuple of Hypothesis
        The texts, each scored by the logarithm of its weight.
    """
    return tuple(
        Hypothesis(text=text, score=log(weight or _MIN_WEIGHT)) for text, weight in hypotheses
    )
