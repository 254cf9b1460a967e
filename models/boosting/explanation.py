"""Additive feature attributions for boosted margins."""

from typing import NamedTuple

import numpy as np


class MarginExplanation(NamedTuple):
    """An exact decomposition of one example's margins into ``base + contributions.sum(axis=0)``.

    Attributes
    ----------
    base : ndarray of shape (n_labels,)
        Margins with every feature absent, including any offset. Absent means 0 for a binary
        column, and the training median for any other.
    columns : ndarray of shape (n_active,)
        Columns with an active stump, in descending order of largest absolute contribution.
    contributions : ndarray of shape (n_active, n_labels)
        Decrease in each margin if that column were absent. Each stump tests only one column.
    """

    base: np.ndarray
    columns: np.ndarray
    contributions: np.ndarray


def aggregate_votes(base: np.ndarray, columns: np.ndarray, votes: np.ndarray) -> MarginExplanation:
    """Sum the ``votes`` (stump, label) of the active stumps by the column that each one tests."""
    unique_columns, inverse = np.unique(columns, return_inverse=True)
    contributions = np.zeros((len(unique_columns), len(base)))
    np.add.at(contributions, inverse, votes)
    order = np.argsort(-np.abs(contributions).max(axis=1), kind="stable")
    return MarginExplanation(base, unique_columns[order], contributions[order])
