"""Stochastic gradient training of any loss over a feature table and some dense weights.

Dense weights are updated by optax. The table uses AdaGrad (Duchi, Hazan and Singer, "Adaptive
Subgradient Methods for Online Learning and Stochastic Optimization") on only the rows that a batch
indexes. The result is the mean of the weights after each epoch of the second half.

With several devices, each computes the gradient of one shard of a step's examples. The weights are
replicated, and every device applies the same update. An accelerator merges several batches into
one step.
"""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Float

from slu_prob.inference.runtime import devices
from slu_prob.inference.runtime.compilation import exported_jit, guarded_jit
from slu_prob.inference.runtime.feature_table import (
    ABSENT,
    TableWeights,
    compute_table_capacity,
    sum_rows,
)
from slu_prob.inference.runtime.profile import get_device_profile
from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket

type Loss = Callable[[Any, Any, Any], Array]
"""A function from the scores, the dense weights and one batch's data to the batch's total loss."""

# Lets a small corpus and its folds share one compilation.
_MIN_BATCH_CAPACITY = 32


class Batches(NamedTuple):
    """Training data, as arrays whose first axis is the batch.

    ``rows`` is an array of table row indices of shape (batch, ..., feature), or a pytree of them.
    The loss receives scores of shape (..., width) in the same structure. ``data`` is any pytree.
    """

    rows: Any
    data: Any


class OptimiserConfig(NamedTuple):
    """The learning rates, AdaGrad's initial sum of squares, and the feature dropout probability."""

    table: float = 0.3
    dense: float = 0.1
    damping: float = 0.01
    dropout: float = 0.0


class BatchScaling(NamedTuple):
    """The rule for merging batches into larger steps on an accelerator.

    A step has up to ``max_batches`` batches, provided that an epoch keeps ``min_steps`` steps. The
    table's learning rate is multiplied by ``batches_per_step ** power``.
    """

    max_batches: int
    min_steps: int
    power: float

    def get_batches_per_step(self, n_batches: int) -> int:
        """Return the number of batches per step: 1 on a CPU, and otherwise a power of two."""
        max_batches = (
            min(n_batches // self.min_steps, self.max_batches)
            if get_device_profile().merges_training_batches
            else 1
        )
        return round_to_bucket(max_batches + 1, 2) // 2

    def scale_epochs(self, n_cpu_epochs: int, n_batches: int) -> int:
        """Return this device's epoch count: merged batches need 1.5 times ``n_cpu_epochs``."""
        return n_cpu_epochs if self.get_batches_per_step(n_batches) == 1 else n_cpu_epochs * 3 // 2


# Classifiers' learning rates are already high, so the summed updates of many batches overshoot.
SEQUENCE_SCALING, CLASSIFIER_SCALING = BatchScaling(32, 12, 0.25), BatchScaling(4, 64, -0.25)


class _TrainingState(NamedTuple):
    weights: TableWeights
    sum_of_squares: Float[Array, " row"]
    optimiser_state: Any


class _EpochNoise(NamedTuple):
    """An epoch's random numbers: each step's batch indices and its offset in the dropout mask."""

    n_steps: Any
    order: Any
    is_dropped: Any
    offsets: Any


class _StepSharding(NamedTuple):
    """The axis of a step's arrays that is sharded across the devices."""

    mesh: Mesh
    axis: int

    def shard_array(self, array: Array) -> Array:
        if array.ndim <= self.axis or array.shape[self.axis] < self.mesh.size:
            return array
        return self._constrain_sharding(array, *[None] * self.axis, devices.AXIS)

    def replicate_array(self, array: Array) -> Array:
        return self._constrain_sharding(array)

    def _constrain_sharding(self, array: Array, *axes: str | None) -> Array:
        sharding = NamedSharding(self.mesh, PartitionSpec(*axes))
        return jnp.asarray(lax.with_sharding_constraint(array, sharding))


def train_weights(
    loss: Loss,
    weights: TableWeights,
    batches: Batches,
    config: OptimiserConfig,
    *,
    n_epochs: int,
    seed: int,
    variance: float | None = None,
    n_holdout: int = 0,
    example_axis: int = 0,
    scaling: BatchScaling = CLASSIFIER_SCALING,
    after_epoch: Callable[[int, TableWeights], None] = lambda n_done, weights: None,
) -> TableWeights:
    """Minimise the total loss over ``batches``.

    Parameters
    ----------
    loss : Loss
        If it is a module-level function of this package, its compiled epoch is cached on disk.
    weights : TableWeights
        The initial weights.
    batches : Batches
        The training data, as NumPy arrays.
    config : OptimiserConfig
        The learning rates and the dropout probability.
    n_epochs : int
        The number of passes over ``batches``.
    seed : int
        The seed of the batch order and the dropout mask.
    variance : float, optional
        The variance of a zero-mean Gaussian prior on the weights. With None there is no prior.
    n_holdout : int
        The number of trailing batches withheld from the first ``n_epochs // 2`` epochs, so that
        ``after_epoch`` can validate on them. To compensate, later epochs use them twice.
    example_axis : int
        The axis of a batch that is sharded across devices.
    scaling : BatchScaling
        The rule for merging batches on an accelerator.
    after_epoch : callable
        Called after each epoch with the number of completed epochs and the current weights.

    Returns
    -------
    TableWeights
        The mean weights of the epochs after the first ``n_epochs // 2``, as NumPy arrays.
    """
    n_rows, n_batches = len(weights.table), len(jax.tree.leaves(batches)[0])
    _check_hosts_match(batches, n_rows, n_epochs, n_holdout, seed)
    capacity = compute_table_capacity(*weights.table.shape)
    prior = None if variance is None else _distribute_prior(variance, batches, capacity)
    weights = TableWeights(pad_array(np.asarray(weights.table), capacity), weights.dense)
    sum_of_squares = np.full(capacity, config.damping, np.float32)
    state = _TrainingState._make(
        (weights, sum_of_squares, _build_dense_optimiser(config).init(weights.dense))
    )

    n_burn_in, n_early, batches_per_step = (
        n_epochs // 2,
        n_batches - n_holdout,
        scaling.get_batches_per_step(n_batches),
    )
    epoch_batches = [np.arange(n_early)] * n_burn_in
    epoch_batches += [np.r_[:n_batches, n_early:n_batches]] * (n_epochs - n_burn_in)
    config = config._replace(table=config.table * batches_per_step**scaling.power)
    generator = np.random.default_rng(seed)
    epochs = [
        _draw_epoch_noise(generator, batch_indices, batches, batches_per_step, config.dropout)
        for batch_indices in epoch_batches
    ]
    batches = jax.tree.map(
        lambda leaf: pad_array(leaf, round_to_bucket(n_batches, _MIN_BATCH_CAPACITY)), batches
    )

    # All inputs are transferred here, and the weights only after the last epoch.
    sharding = _choose_sharding(batches_per_step, example_axis)
    put_on_device = devices.put_on_mesh if sharding else jax.device_put
    state, batches, epochs, config, prior = put_on_device((state, batches, epochs, config, prior))
    total = state.weights
    for n_done, noise in enumerate(epochs, 1):
        previous, state = state, _run_epoch(loss, sharding, state, batches, noise, config, prior)
        total = _add_weights(total, state.weights) if n_done > n_burn_in + 1 else state.weights
        # Dispatch at most one epoch ahead, so that reported progress is accurate.
        previous.sum_of_squares.block_until_ready()
        after_epoch(n_done, devices.get_local_copy(state.weights) if sharding else state.weights)
    mean: TableWeights = jax.tree.map(
        lambda weight_sum: weight_sum / (n_epochs - n_burn_in), devices.fetch_to_host(total)
    )
    return mean._replace(table=mean.table[:n_rows])


def _check_hosts_match(batches: Batches, *settings: int) -> None:
    """Raise `ValueError` if hosts differ in ``batches`` or ``settings``.

    JAX does not verify that replicas are equal, so a difference would silently corrupt the fit.
    """
    if not devices.get_mesh().is_multi_process:
        return
    digest = hashlib.sha256(repr(list(map(int, settings))).encode())
    for array in map(np.ascontiguousarray, jax.tree.leaves(batches)):
        if array.dtype.kind != "f":  # processors may round differently
            digest.update(array.data)
    if not devices.is_same_on_all_hosts(digest.hexdigest()):
        raise ValueError("every host must fit the same data, with the same random_state")


def _draw_epoch_noise(
    generator: np.random.Generator,
    batch_indices: np.ndarray,
    batches: Batches,
    batches_per_step: int,
    dropout: float,
) -> _EpochNoise:
    """Sample the batch order and dropout mask. An incomplete last step reuses the first batches."""
    rows = jax.tree.leaves(batches.rows)
    n_steps, n_features = (
        -(-len(batch_indices) // batches_per_step),
        batches_per_step * sum(leaf[0].size for leaf in rows),
    )
    order = np.resize(
        generator.permutation(batch_indices),
        (n_steps, batches_per_step) if batches_per_step > 1 else n_steps,
    )
    is_dropped = generator.random(2 * n_features, np.float32) < dropout
    offsets = generator.integers(n_features, size=2 * round_to_bucket(len(rows[0])))
    capacity = 2 * round_to_bucket(len(rows[0]), _MIN_BATCH_CAPACITY)
    return _EpochNoise(
        n_steps, pad_array(order, capacity), is_dropped, pad_array(offsets, capacity)
    )


def _choose_sharding(batches_per_step: int, example_axis: int) -> _StepSharding | None:
    """Shard whole batches if a step has at least one per device, and otherwise their examples."""
    if (mesh := devices.get_mesh()).size == 1:
        return None
    return _StepSharding(
        mesh, 0 if batches_per_step >= mesh.size else example_axis + (batches_per_step > 1)
    )


@guarded_jit
def _add_weights(total: TableWeights, weights: TableWeights) -> TableWeights:
    return cast(TableWeights, jax.tree.map(jnp.add, total, weights))


class _PriorPrecision(NamedTuple):
    """The prior precision, divided by a row's occurrence count, or by the batch count if dense."""

    by_row: Any
    dense: float


def _distribute_prior(variance: float, batches: Batches, n_rows: int) -> _PriorPrecision:
    rows = jax.tree.leaves(batches.rows)
    counts = sum(np.bincount(leaf.ravel(), minlength=n_rows) for leaf in rows)
    return _PriorPrecision(1 / (variance * np.maximum(counts, 1)), 1 / (variance * len(rows[0])))


def _build_dense_optimiser(config: OptimiserConfig) -> Any:
    import optax  # slow to import, and not needed for prediction

    return optax.adagrad(config.dense, initial_accumulator_value=1.0)


@exported_jit(n_static=2)
def _run_epoch(
    loss: Loss,
    sharding: _StepSharding | None,
    state: _TrainingState,
    batches: Batches,
    noise: _EpochNoise,
    config: OptimiserConfig,
    prior: _PriorPrecision | None,
) -> _TrainingState:
    batches_per_step = noise.order[0].size

    def compute_step_loss(scores: Any, dense: Any, data: Any) -> Array:
        loss_function = jax.vmap(loss, (0, None, 0)) if batches_per_step > 1 else loss
        return loss_function(scores, dense, data).sum()

    def step(step_index: Array, state: _TrainingState) -> _TrainingState:
        rows, data = jax.tree.map(lambda leaf: leaf[noise.order[step_index]], batches)
        rows = _apply_dropout(rows, noise.is_dropped, noise.offsets[step_index])
        (table, dense), sum_of_squares, optimiser_state = state
        local_rows, data = (
            jax.tree.map(sharding.shard_array, (rows, data)) if sharding else (rows, data)
        )
        scores = jax.tree.map(lambda leaf: sum_rows(table, leaf) / (1 - config.dropout), local_rows)
        score_grad, dense_grad = jax.grad(compute_step_loss, argnums=(0, 1))(scores, dense, data)
        if sharding:  # the scores' gradient is far smaller than the table's
            score_grad = jax.tree.map(sharding.shard_array, score_grad)
            rows, score_grad, dense_grad = jax.tree.map(
                sharding.replicate_array, (rows, score_grad, dense_grad)
            )

        for leaf, gradient in zip(*map(jax.tree.leaves, (rows, score_grad)), strict=True):
            table, sum_of_squares = _update_rows(
                table, sum_of_squares, leaf, gradient, config.table, prior
            )
        if prior is not None:
            dense_grad = jax.tree.map(
                lambda g, w: g + batches_per_step * prior.dense * w, dense_grad, dense
            )
        updates, optimiser_state = _build_dense_optimiser(config).update(
            dense_grad, optimiser_state
        )
        return _TrainingState(
            TableWeights(table, jax.tree.map(jnp.add, dense, updates)),
            sum_of_squares,
            optimiser_state,
        )

    final: _TrainingState = lax.fori_loop(0, noise.n_steps, step, state)
    return jax.tree.map(sharding.replicate_array, final) if sharding else final


def _apply_dropout(rows: Any, is_dropped: Array, offset: Array) -> Any:
    """Mask ``rows`` with a window of the epoch's dropout mask, which is cheaper than sampling."""
    leaves, structure = jax.tree.flatten(rows)
    masked_leaves = []
    for leaf in leaves:
        window = lax.dynamic_slice_in_dim(is_dropped, offset, leaf.size).reshape(leaf.shape)
        masked_leaves.append(jnp.where(window, ABSENT, leaf))
        offset += leaf.size
    return jax.tree.unflatten(structure, masked_leaves)


def _update_rows(
    table: Array,
    sum_of_squares: Array,
    rows: Array,
    gradient: Array,
    rate: float,
    prior: _PriorPrecision | None,
) -> tuple[Array, Array]:
    """Apply an AdaGrad update. One sum of squares per row halves the memory traffic of a step."""
    gradient = gradient[..., None, :]
    if prior is not None:
        gradient = gradient + prior.by_row[rows][..., None] * table[rows]
    rows = jnp.where(rows == ABSENT, len(table), rows)  # out of bounds, and so skipped
    sum_of_squares = sum_of_squares.at[rows].add(jnp.square(gradient).sum(axis=-1))
    return table.at[rows].add(
        -rate * lax.rsqrt(sum_of_squares[rows])[..., None] * gradient
    ), sum_of_squares
