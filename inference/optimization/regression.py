"""Softmax regression as a NumPyro model, and a variational fit of its weights."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import optax
from jax import Array, lax
from jax.typing import ArrayLike
from numpyro.infer import SVI, TraceMeanField_ELBO

from slu_prob.inference.runtime.compilation import guarded_jit
from slu_prob.inference.runtime.numerics import matmul

_LEARNING_RATE = 0.02  # Adam's initial step size, as a fraction of the prior scale


def softmax_regression(
    features: ArrayLike,
    labels: ArrayLike,
    powers: ArrayLike,
    n_classes: int,
    prior_scale: ArrayLike,
) -> None:
    """Define softmax regression as a NumPyro model.

    The weights, of shape (n_features, n_classes), are independent zero-mean normals. They are
    sampled in units of ``prior_scale``, so that one step size suits every prior.

    Parameters
    ----------
    features : array of shape (n_items, n_features)
        The design matrix.
    labels : array of shape (n_items,)
        Each item's class index.
    powers : float or array of shape (n_items,)
        The exponent of each item's likelihood.
    n_classes : int
        The number of classes.
    prior_scale : float
        The prior standard deviation of each weight.
    """
    n_items, n_features = jnp.shape(features)
    unit = numpyro.sample("unit", dist.Normal().expand((n_features, n_classes)).to_event(2))
    weights = numpyro.deterministic("weights", prior_scale * unit)
    logits = matmul(jnp.asarray(features), weights)
    with numpyro.plate("item", n_items), numpyro.handlers.scale(scale=powers):
        numpyro.sample("label", dist.Categorical(logits=logits), obs=labels)


def _mean_field_guide(
    features: Array, labels: Array, powers: Array, n_classes: int, prior_scale: Array
) -> None:
    shape = features.shape[1], n_classes
    mean = numpyro.param("mean", jnp.zeros(shape))
    log_scale = numpyro.param("log_scale", jnp.full(shape, -2.0))
    numpyro.sample("unit", dist.Normal(mean, jnp.exp(log_scale)).to_event(2))


@partial(guarded_jit, static_argnames="n_classes")
def fit_weights(
    seed: int,
    features: ArrayLike,
    labels: ArrayLike,
    batches: ArrayLike,
    power: float,
    n_classes: int,
    prior_scale: float,
) -> tuple[Array, Array]:
    """Fit a mean-field normal posterior to the weights of `softmax_regression` by SVI.

    Parameters
    ----------
    seed : int
        The seed of the Monte Carlo gradients.
    features, labels, n_classes, prior_scale
        As in `softmax_regression`.
    batches : array of shape (n_steps, batch_size)
        The item indices of each step.
    power : float
        The exponent of the likelihood of each item in a batch.

    Returns
    -------
    mean, std : Array of shape (n_features, n_classes)
        Each weight's posterior mean and standard deviation.
    """
    rows = jnp.asarray(batches)
    optimiser = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, len(rows)))
    svi = SVI(softmax_regression, _mean_field_guide, optimiser, TraceMeanField_ELBO())

    def get_model_arguments(batch: Array) -> tuple[Any, ...]:
        batch_features, batch_labels = jnp.asarray(features)[batch], jnp.asarray(labels)[batch]
        return batch_features, batch_labels, power, n_classes, prior_scale

    start = svi.init(jax.random.key(seed), *get_model_arguments(rows[0]))
    state, _ = lax.scan(
        lambda state, batch: svi.update(state, *get_model_arguments(batch)), start, rows
    )
    params = svi.get_params(state)
    return prior_scale * params["mean"], prior_scale * jnp.exp(params["log_scale"])
