"""A driver that runs the boosting kernel in fixed-size chunks of rounds."""

from typing import NamedTuple

import jax
import numpy as np

from slu_prob.inference.optimization.boosting import (
    CellMatrix,
    Stump,
    Tile,
    run_boosting,
)
from slu_prob.inference.runtime.profile import get_device_profile
from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket, round_to_fine_bucket
from slu_prob.models.boosting.candidates import StumpCandidates
from slu_prob.models.progress import Advance

ROUNDS_PER_CHUNK = 50


def build_rate_schedule(n_rounds: int, learning_rate: float) -> np.ndarray:
    """Return learning rates (chunk, round), zero-padded so that all chunks have one shape."""
    rates = np.full(n_rounds, learning_rate, np.float32)
    return pad_array(rates, max(-(-n_rounds // ROUNDS_PER_CHUNK), 1) * ROUNDS_PER_CHUNK).reshape(
        -1, ROUNDS_PER_CHUNK
    )


class _KernelShapes(NamedTuple):
    """The padded sizes that the kernel is compiled for."""

    n_examples: int
    n_labels: int
    n_entries: int
    n_threshold_cells: int
    n_presence_cells: int


# Below these sizes compilation takes longer than boosting, so all such data sets share one shape.
_MIN_SHAPES = _KernelShapes(256, 8, 1 << 15, 1024, 1024)


def _choose_shapes(sizes: _KernelShapes, n_bins: int) -> _KernelShapes:
    min_shapes = _MIN_SHAPES._replace(
        n_threshold_cells=_MIN_SHAPES.n_threshold_cells // n_bins * n_bins
    )
    if all(size <= limit for size, limit in zip(sizes, min_shapes, strict=True)):
        return min_shapes
    n_cells = round_to_fine_bucket(sizes.n_threshold_cells + sizes.n_presence_cells)
    return sizes._replace(
        n_examples=round_to_fine_bucket(sizes.n_examples),
        n_entries=round_to_bucket(sizes.n_entries),
        n_presence_cells=n_cells - sizes.n_threshold_cells,
    )


class BoostingTrainer:
    """One data set, padded to reusable shapes, that can be boosted under any example weights."""

    def __init__(
        self, candidates: StumpCandidates, n_bins: int, targets: np.ndarray, smoothing: float
    ) -> None:
        """Pad and transfer the data. ``smoothing`` is in (example, label) pairs of weight 1."""
        members, n_threshold_cells = candidates.members, candidates.n_threshold_groups * n_bins
        n_presence_cells = members.shape[1] - n_threshold_cells
        n_examples, n_labels = targets.shape
        sizes = _KernelShapes(
            n_examples, n_labels, members.nnz, n_threshold_cells, n_presence_cells
        )
        self._shapes = shapes = _choose_shapes(sizes, n_bins)
        self._threshold_groups = shapes.n_threshold_cells // n_bins, n_bins
        self._targets = jax.device_put(self._pad_matrix(targets, False))
        self._smoothing = smoothing

        # Threshold and presence cells are padded separately. Padding maps to an invalid index.
        n_cells = shapes.n_threshold_cells + shapes.n_presence_cells
        cell_indices = np.arange(members.shape[1])
        cell_indices[n_threshold_cells:] += shapes.n_threshold_cells - n_threshold_cells
        self._candidate_indices = np.full(n_cells, members.shape[1])
        self._candidate_indices[cell_indices] = np.arange(members.shape[1])
        cell_sizes = np.bincount(cell_indices, np.diff(members.indptr), n_cells)

        by_example, group_starts = members.tocsr(), np.arange(n_cells)
        group_starts[: shapes.n_threshold_cells] -= (
            group_starts[: shapes.n_threshold_cells] % n_bins
        )
        arrays = (
            pad_array(cell_indices[by_example.indices], shapes.n_entries),
            pad_array(by_example.indptr, shapes.n_examples + 1, members.nnz),
            pad_array(members.indices, shapes.n_entries),
            np.append(0, cell_sizes.cumsum()),
            group_starts,
        )
        self._cells = CellMatrix(*(jax.device_put(array.astype(np.int32)) for array in arrays))

    def run(
        self,
        weights: np.ndarray,
        margins: np.ndarray,
        rates: np.ndarray,
        advance: Advance = lambda steps: None,
    ) -> tuple[np.ndarray, Stump]:
        """Run one round per entry of ``rates``; return the updated margins and the stumps."""
        n_examples, n_labels = margins.shape
        epsilon = float(self._smoothing / (weights.sum() * n_labels))
        scaled_weights = pad_array(
            (weights / weights.max()).astype(np.float32), self._shapes.n_examples
        )
        # Padding labels are always negative, so a margin of -inf makes their loss and weight zero.
        padded = self._pad_matrix(margins.astype(np.float32), -np.inf)
        scaled_weights, current_margins, schedule = jax.device_put(
            (scaled_weights, padded, list(rates))
        )
        settings = (
            self._threshold_groups,
            Tile(*get_device_profile().boosting_tile),
        )
        chunks = list[Stump]()
        for chunk_rates in schedule:
            current_margins, stumps = run_boosting(
                *settings,
                self._cells,
                self._targets,
                scaled_weights,
                current_margins,
                epsilon,
                chunk_rates,
            )
            # Dispatch one chunk ahead, so the device stays busy and progress stays accurate.
            if chunks:
                chunks[-1].cell.block_until_ready()
            chunks.append(stumps)
            advance(1)
        cells, inside, outside = map(np.concatenate, zip(*jax.device_get(chunks), strict=True))
        stump_fields = self._candidate_indices[cells], inside[:, :n_labels], outside[:, :n_labels]
        return np.asarray(current_margins)[:n_examples, :n_labels], Stump._make(stump_fields)

    def _pad_matrix(self, matrix: np.ndarray, label_fill: float) -> np.ndarray:
        """Pad an (example, label) matrix. Padding examples get zeros for the real labels."""
        return pad_array(
            pad_array(matrix, self._shapes.n_examples), self._shapes.n_labels, label_fill, axis=1
        )
