"""A maximum-entropy classifier over binary features, and its gradient trainer.

A class's score is the sum of its weights in the rows of an example's features. Training minimises
the weighted log loss plus ``sum(table ** 2) / (2 * variance)``.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from slu_prob.inference.optimization import adagrad
from slu_prob.inference.runtime.feature_table import TableWeights
from slu_prob.inference.runtime.shapes import pad_array

BATCH_SIZE = 128
# Dropout would change the optimum.
OPTIMISER_CONFIG = adagrad.OptimiserConfig(table=0.8, damping=1.0, dropout=0.0)


class MaxentExamples(NamedTuple):
    """Weighted training examples.

    Each of ``blocks`` holds table row indices of shape (example, feature), and no two blocks share
    a row. ``legal`` masks the classes that each example can take, and always includes ``target``.
    """

    blocks: list[np.ndarray]
    legal: np.ndarray
    target: np.ndarray
    weight: np.ndarray


def count_gradient_epochs(n_cpu_epochs: int, examples: MaxentExamples) -> int:
    """Return the epoch count on this device that is equivalent to ``n_cpu_epochs`` on a CPU."""
    return adagrad.CLASSIFIER_SCALING.scale_epochs(
        n_cpu_epochs, -(-len(examples.target) // BATCH_SIZE)
    )


def fit_by_gradient(
    examples: MaxentExamples, n_rows: int, variance: float, *, n_epochs: int, seed: int
) -> np.ndarray:
    """Fit the classifier by sparse AdaGrad, which converges to the optimum as ``n_epochs`` grows.

    Parameters
    ----------
    examples : MaxentExamples
        The training data.
    n_rows : int
        The number of rows of the feature table.
    variance : float
        The variance of the Gaussian prior on each weight.
    n_epochs : int
        The number of passes over ``examples``.
    seed : int
        The seed of the example and batch order.

    Returns
    -------
    ndarray of shape (n_rows, n_classes)
        The feature table.
    """
    order = np.random.default_rng(seed).permutation(len(examples.target))
    size = -(-len(order) // BATCH_SIZE) * BATCH_SIZE

    def to_batches(values: np.ndarray, dtype: type, fill: int = 0) -> np.ndarray:
        padded = pad_array(values.astype(dtype)[order], size, fill)
        return padded.reshape(-1, BATCH_SIZE, *values.shape[1:])

    batches = adagrad.Batches(
        to_batches(np.hstack(examples.blocks), np.int32),
        (
            to_batches(examples.legal, bool, True),
            to_batches(examples.target, np.int32),
            to_batches(examples.weight, np.float32),
        ),
    )
    start = TableWeights(jnp.zeros((n_rows, examples.legal.shape[1]), jnp.float32), ())
    fitted = adagrad.train_weights(
        _log_loss, start, batches, OPTIMISER_CONFIG, n_epochs=n_epochs, seed=seed, variance=variance
    )
    return np.asarray(fitted.table)


def _log_loss(
    scores: Float[Array, "example class"], dense: tuple[()], data: tuple[Array, Array, Array]
) -> Array:
    legal, target, weight = data
    log_probability = jax.nn.log_softmax(jnp.where(legal, scores, -jnp.inf))
    is_target = target[:, None] == jnp.arange(scores.shape[1])
    return -(weight[:, None] * jnp.where(is_target, log_probability, 0)).sum()
