"""Assembly of several back-off models into the sampler's single padded hierarchy."""

from typing import NamedTuple, cast

import jax
import numpy as np

from slu_prob.inference.runtime.profile import get_device_profile
from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket
from slu_prob.inference.samplers.hmm.backoff import BackoffHierarchy, BackoffLevel

N_LEVELS = 4
MIN_BUCKET_SIZE = 128
MASS_TOLERANCE = 1e-9  # a row's remainder is treated as empty if its prior mass is below this


class ConcentrationPrior(NamedTuple):
    """A log-normal prior on a concentration. ``spread=0`` fixes it at ``median``."""

    median: float
    spread: float


class LevelSlices(NamedTuple):
    """The index ranges of one model's cells, rows and groups at one level of the hierarchy."""

    cells: slice
    rows: slice
    groups: slice


class HierarchyBuilder:
    """A builder of the hierarchy, which also accumulates the observed events.

    With ``backoff=False`` the hierarchy has one level. ``weights`` has one entry per utterance.
    """

    def __init__(self, backoff: bool, weights: np.ndarray) -> None:
        self.weights = weights
        self.n_levels = N_LEVELS if backoff else 1
        self._cells = [np.zeros((3, 0))] * self.n_levels
        self._group = np.zeros(0, int)
        self._priors: list[ConcentrationPrior] = []
        self._observed: list[tuple[np.ndarray, np.ndarray]] = []

    def add_cells(
        self,
        depth: int,
        row: np.ndarray,
        parent: np.ndarray,
        fraction: np.ndarray,
        group: np.ndarray,
        priors: list[ConcentrationPrior],
    ) -> LevelSlices:
        """Add cells to level ``depth``. ``row`` and ``group`` index new rows and groups from 0."""
        starts = self._cells[depth].shape[1], len(self._group), len(self._priors)
        cells = np.stack([len(self._group) + row, parent, fraction])
        self._cells[depth] = np.hstack([self._cells[depth], cells])
        self._group = np.r_[self._group, len(self._priors) + group]
        self._priors += priors
        stops = self._cells[depth].shape[1], len(self._group), len(self._priors)
        return LevelSlices(*map(slice, starts, stops))

    def record_events(self, cells: np.ndarray, utterances: np.ndarray) -> None:
        self._observed.append((cells, utterances))

    def count_events(self, excluded: np.ndarray | tuple[()] = ()) -> jax.Array:
        """Return each cell's weighted count of observed events, without ``excluded`` utterances."""
        cells, utterances = map(np.concatenate, zip(*self._observed, strict=True))
        weights = self.weights[utterances] * ~np.isin(utterances, excluded)
        size = self.n_levels * self._n_cells + 2
        return cast(jax.Array, jax.device_put(np.bincount(cells, weights, size).astype(int)))

    def log_observed(self, log_cell: np.ndarray) -> np.ndarray:
        """Return the log probability of each utterance's observed events, times its weight."""
        cells, utterances = map(np.concatenate, zip(*self._observed, strict=True))
        totals = np.bincount(utterances, log_cell[cells], len(self.weights))
        return np.asarray(self.weights * totals)

    def build_hierarchy(self) -> BackoffHierarchy:
        """Return the hierarchy, padded to bucket sizes so that similar corpora share shapes."""
        row, parent, fraction = np.stack(
            [pad_array(c, self._n_cells, axis=1) for c in self._cells], axis=1
        )
        row, parent = row.astype(int), parent.astype(int)
        group = pad_array(self._group, round_to_bucket(len(self._group), MIN_BUCKET_SIZE))
        mean, has_remainder = np.ones(self._n_cells), []
        for depth in range(self.n_levels):
            mean = fraction[depth] * mean[parent[depth]]
            has_remainder.append(np.bincount(row[depth], mean, len(group)) < 1 - MASS_TOLERANCE)
        with np.errstate(divide="ignore"):
            levels = BackoffLevel(
                *jax.device_put((row, parent, np.log(fraction), np.array(has_remainder)))
            )
        n_padding = round_to_bucket(len(self._priors), MIN_BUCKET_SIZE) - len(self._priors)
        median, spread = np.array(self._priors + [ConcentrationPrior(1, 0)] * n_padding, float).T
        group, log_median, spread = jax.device_put((group, np.log(median), spread))
        return BackoffHierarchy(levels, group, log_median, spread, get_device_profile())

    @property
    def _n_cells(self) -> int:
        return round_to_bucket(max(cells.shape[1] for cells in self._cells), MIN_BUCKET_SIZE)
