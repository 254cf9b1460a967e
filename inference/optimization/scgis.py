"""SCGIS for the classifier of `maxent`, with a Gaussian prior.

Goodman, "Sequential Conditional Generalized Iterative Scaling". It updates one weight at a time.
The rows of a one-feature block never co-occur in an example, so updating them together is
equivalent. In a block of k features they can co-occur, and the GIS bound divides their steps by k.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from slu_prob.inference.optimization.maxent import MaxentExamples
from slu_prob.inference.runtime.compilation import guarded_jit
from slu_prob.inference.runtime.feature_table import ABSENT, sum_rows

_NEWTON_STEPS = 4


class _FeatureBlock(NamedTuple):
    """A block with its own table. ``is_feature`` is false for the row that was `ABSENT`."""

    rows: Int[Array, "example feature"]
    is_feature: Bool[Array, " row"]


def fit_by_scgis(
    examples: MaxentExamples, n_rows: int, variance: float, *, n_epochs: int
) -> np.ndarray:
    """Fit the classifier by SCGIS.

    Parameters
    ----------
    examples : MaxentExamples
        The training data.
    n_rows : int
        The number of rows of the feature table.
    variance : float
        The variance of the Gaussian prior on each weight.
    n_epochs : int
        The number of updates of every weight.

    Returns
    -------
    ndarray of shape (n_rows, n_classes)
        The feature table.
    """
    n_classes = examples.legal.shape[1]
    used_rows, local_rows = zip(
        *(np.unique(b, return_inverse=True) for b in examples.blocks), strict=True
    )
    blocks = [
        _FeatureBlock(*fields)
        for fields in zip(local_rows, (r != ABSENT for r in used_rows), strict=True)
    ]
    blocks, legal, target, weight = jax.device_put(
        (blocks, examples.legal, examples.target, examples.weight)
    )
    block_tables = jax.device_put(
        [np.zeros((n_classes, len(rows)), np.float32) for rows in used_rows]
    )
    for _ in range(n_epochs):
        block_tables = _run_epoch(block_tables, blocks, legal, target, weight, variance)
    table = np.zeros((n_rows, n_classes), np.float32)
    table[np.concatenate(used_rows)] = np.hstack(jax.device_get(block_tables)).T
    return table


@guarded_jit
def _run_epoch(
    block_tables: list[Float[Array, "class _row"]],
    blocks: list[_FeatureBlock],
    legal: Bool[Array, "example class"],
    target: Int[Array, " example"],
    weight: Float[Array, " example"],
    variance: float,
) -> list[Float[Array, "class _row"]]:
    """Update each class in turn.

    The other classes' total comes from prefix and suffix sums, since subtraction would cancel.
    """
    total = sum(
        sum_rows(block_table.T, block.rows)
        for block_table, block in zip(block_tables, blocks, strict=True)
    )
    scores = jnp.where(legal, total, -jnp.inf).T
    log_zero = jnp.full(len(target), -jnp.inf)
    _, suffix_totals = lax.scan(
        lambda a, b: (jnp.logaddexp(a, b), a), log_zero, scores, reverse=True
    )

    def update_class(
        prefix_total: Array, inputs: tuple[Array, Array, Array, list[Array]]
    ) -> tuple[Array, list[Array]]:
        class_index, score, suffix_total, old_weights = inputs
        other_total, observed, new_weights = (
            jnp.logaddexp(prefix_total, suffix_total),
            weight * (target == class_index),
            [],
        )
        for block, weights in zip(blocks, old_weights, strict=True):
            expected = weight * jax.nn.sigmoid(score - other_total)
            step = _solve_step(block, weights, observed, expected, variance)
            score += step[block.rows].sum(axis=1)
            new_weights.append(weights + step)
        return jnp.logaddexp(prefix_total, score), new_weights

    return lax.scan(
        update_class, log_zero, (jnp.arange(len(scores)), scores, suffix_totals, block_tables)
    )[1]


def _solve_step(
    block: _FeatureBlock, weights: Array, observed: Array, expected: Array, variance: float
) -> Array:
    """Solve ``observed = expected * exp(k * step) + (weight + step) / variance`` for each row."""
    k = block.rows.shape[1]
    # Near the optimum the two counts nearly cancel, so accumulate their difference.
    residual, expected = (
        jnp.zeros_like(weights).at[block.rows].add(values[:, None])
        for values in (observed - expected, expected)
    )
    step = jnp.zeros_like(weights)
    for _ in range(_NEWTON_STEPS):
        expected_increase = expected * jnp.expm1(k * step)
        gradient = residual - expected_increase - (weights + step) / variance
        # The function is exponential, so a positive Newton step can overshoot without bound.
        step += jnp.minimum(gradient / (k * (expected + expected_increase) + 1 / variance), 1 / k)
    return jnp.where(block.is_feature, step, 0)
