"""Candidate decision stumps, and the examples that satisfy each one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, hstack


class StumpCandidates(NamedTuple):
    """The candidate stumps. Stump ``c`` tests ``signs[c] * X[:, columns[c]] > thresholds[c]``.

    ``members`` has shape (example, cell), with one cell per stump. The cells begin with
    ``n_threshold_groups`` groups, each of descending thresholds on one column. Within a group, a
    cell contains only the examples that satisfy its stump but not the previous one.
    """

    members: csc_array
    columns: np.ndarray
    signs: np.ndarray
    thresholds: np.ndarray
    n_threshold_groups: int


def find_candidates(features: csc_array, n_bins: int) -> StumpCandidates:
    """Return a presence stump per binary column, and up to two threshold groups per other column.

    Thresholds are unweighted quantiles, spaced more densely in the tails.
    """
    n_examples, n_columns = features.shape
    sizes = np.diff(features.indptr)
    is_score = np.zeros(n_columns, bool)
    is_score[np.repeat(np.arange(n_columns), sizes)[features.data != 1]] = True

    blocks, splits = [], []
    for column in np.flatnonzero(is_score):
        entries = slice(*features.indptr[column : column + 2])
        values = np.zeros(n_examples, features.dtype)
        values[features.indices[entries]] = features.data[entries]
        for sign, thresholds in _iter_threshold_groups(values, n_bins):
            bins = np.searchsorted(-thresholds, -sign * values, side="right")
            (rows,) = np.nonzero(bins < n_bins)
            cells = np.ones(len(rows), bool), (rows, bins[rows])
            blocks.append(csc_array(cells, shape=(n_examples, n_bins)))
            splits.append(np.broadcast_arrays(column, sign, thresholds))

    binary_columns = np.flatnonzero(~is_score & (sizes > 0))
    members = hstack([*blocks, features[:, binary_columns].astype(bool)], format="csc")
    columns, signs, thresholds = np.hstack([*splits, np.broadcast_arrays(binary_columns, 1, 0.5)])
    return StumpCandidates(members, columns.astype(np.int32), signs, thresholds, len(blocks))


def _iter_threshold_groups(values: np.ndarray, n_bins: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield thresholds from each extreme to the median, so no stump covers most examples."""
    sorted_values = np.sort(values).astype(float)
    for sign in (1, -1):
        descending = (sign * sorted_values)[::-sign]
        # Each index at which the value decreases, which is the number of examples above it.
        boundaries = 1 + np.flatnonzero(np.diff(descending[: len(descending) // 2 + 1]))
        if not len(boundaries):
            continue
        if len(boundaries) > n_bins:
            # Quantiles are denser in the tail, which contains the examples of rare labels.
            target_ranks = boundaries[-1] * np.linspace(0, 1, n_bins + 1)[1:] ** 1.5
            boundaries = boundaries[np.searchsorted(boundaries, target_ranks)]
        thresholds = (descending[boundaries - 1] + descending[boundaries]) / 2
        yield sign, np.pad(thresholds, (0, n_bins - len(boundaries)), mode="edge")
