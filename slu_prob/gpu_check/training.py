"""Jobs for the training kernels, on synthetic data."""

from typing import Any

import jax
import numpy as np
from scipy.sparse import csr_array

from slu_prob.gpu_check.comparison import KernelJob
from slu_prob.gpu_check.inputs import sample_normal, sample_zipf
from slu_prob.gpu_check.tagging import N_STEPS, build_tagged_batches, sample_tagger_weights
from slu_prob.inference.optimization import boosting
from slu_prob.inference.optimization.adagrad import (
    SEQUENCE_SCALING,
    Batches,
    OptimiserConfig,
    train_weights,
)
from slu_prob.inference.runtime.feature_table import TableWeights, sum_rows
from slu_prob.inference.runtime.profile import get_device_profile, simulate_accelerator
from slu_prob.inference.structured.semi_crf import TrainingBatch, compute_complete_loss

N_SEQUENCES = 8


def build_tagger_epoch(generator: np.random.Generator, is_large: bool) -> KernelJob:
    n_sequences = 4096 if is_large else 64
    batches, weights = (
        _build_training_batches(generator, n_sequences, N_SEQUENCES),
        sample_tagger_weights(generator, 0),
    )

    # `train_weights` takes host arrays and supports only float32.
    def run() -> TableWeights:
        with simulate_accelerator():  # the CPU must take the same steps to reach the same weights
            return train_weights(
                compute_complete_loss,
                weights,
                batches,
                OptimiserConfig(dropout=0.1),
                n_epochs=1,
                seed=0,
                example_axis=1,
                scaling=SEQUENCE_SCALING,
            )

    return KernelJob(f"{n_sequences * N_STEPS:,} steps", run, (), tolerance=1e-2, has_float64=False)


def build_tagger_gradient(generator: np.random.Generator, is_large: bool) -> KernelJob:
    n_sequences = 256 if is_large else 8
    batch = jax.tree.map(
        lambda leaf: leaf[0], _build_training_batches(generator, n_sequences, n_sequences)
    )

    def compute_loss(weights: TableWeights, batch: Batches) -> Any:
        scores = jax.tree.map(lambda rows: sum_rows(weights.table, rows), batch.rows)
        return compute_complete_loss(scores, weights.dense, batch.data)

    inputs = sample_tagger_weights(generator, 0.3), batch
    return KernelJob(
        f"{n_sequences * N_STEPS:,} steps", jax.jit(jax.value_and_grad(compute_loss)), inputs, 1e-4
    )


def _build_training_batches(
    generator: np.random.Generator, n_sequences: int, batch_size: int
) -> Batches:
    rows, layout = build_tagged_batches(generator, n_sequences, batch_size)
    weight, cost = (
        np.ones(shape, np.float32)
        for shape in (layout.first_position.shape, len(layout.first_position))
    )
    return Batches(rows, jax.device_get(TrainingBatch(layout, *jax.device_put((weight, cost)))))


def build_boosting_rounds(generator: np.random.Generator, is_large: bool) -> KernelJob:
    """Build a boosting job that is compared by each label's loss.

    Two nearly tied stumps may be selected in either order.
    """
    n_examples, n_cells = (1 << 16, 1 << 15) if is_large else (1024, 512)
    n_labels, n_rounds, length = 16, 64, 16
    entries = (
        np.arange(n_examples).repeat(length),
        sample_zipf(generator, n_cells, n_examples * length),
    )
    by_example = csr_array((np.ones(n_examples * length), entries), (n_examples, n_cells))
    by_cell = by_example.tocsc()
    arrays = by_example.indices, by_example.indptr, by_cell.indices, by_cell.indptr
    cells = boosting.CellMatrix(*jax.device_put((*arrays, np.arange(n_cells))))
    targets = by_example @ sample_normal(generator, 1, n_cells, n_labels) > 1
    tile = boosting.Tile(*get_device_profile().boosting_tile)

    def run(
        cells: boosting.CellMatrix, targets: Any, weights: Any, margins: Any, rates: Any
    ) -> Any:
        margins, _ = boosting.run_boosting(
            (1, 1), tile, cells, targets, weights, margins, 1e-5, rates
        )
        return np.exp(np.where(targets, -1, 1) * np.asarray(margins, float)).mean(axis=0)

    weights, rates = np.ones(n_examples, np.float32), np.ones(n_rounds, np.float32)
    inputs = cells, targets, weights, np.zeros(targets.shape, np.float32), rates
    return KernelJob(f"{n_examples:,} examples, {n_rounds} rounds", run, inputs, tolerance=5e-3)
