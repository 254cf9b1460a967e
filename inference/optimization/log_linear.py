"""MAP estimation of a dense softmax or sigmoid model with a Gaussian prior, by L-BFGS-B."""

from contextlib import nullcontext

import numpy as np
from jaxtyping import Float
from scipy.special import expit

type ClassMatrix = Float[np.ndarray, "items classes"]

_MIN_THREADED_SIZE = 400_000  # BLAS runs a smaller matrix-vector product on one thread


def fit_log_linear(
    targets: ClassMatrix,
    sample_weight: Float[np.ndarray, " items"],
    *,
    exclusive: bool,
    shared_features: Float[np.ndarray, "items classes shared"] | None = None,
    item_features: Float[np.ndarray, "items features"] | None = None,
    offset: Float[np.ndarray, " classes"] | None = None,
    prior_mean: np.ndarray | float = 0.0,
    prior_precision: np.ndarray | float = 1.0,
    lower_bounds: np.ndarray | None = None,
    step_scale: np.ndarray | float = 1.0,
    dtype: type[np.floating] = np.float64,
    **options: float,
) -> tuple[Float[np.ndarray, " shared"], Float[np.ndarray, "features classes"]]:
    """Return the ``shared_weights`` and ``class_weights`` of maximum posterior density.

    The logits are ``shared_features @ shared_weights + item_features @ class_weights + offset``,
    without the terms that are None; at least one feature array is required. The search starts at
    ``prior_mean``.

    Parameters
    ----------
    targets, exclusive
        As in `compute_log_loss`. Each item's loss is multiplied by its ``sample_weight``.
    prior_mean, prior_precision, lower_bounds, step_scale
        An array has one entry per parameter: ``shared_weights``, then ``class_weights.ravel()``.
        ``step_scale`` is a diagonal preconditioner: L-BFGS-B works on ``parameters / step_scale``.
    dtype
        The precision of the weights and of the matrix products. The features should have it too.
    options
        SciPy's options for L-BFGS-B, such as ``maxiter`` and ``ftol``.
    """
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    n_classes = targets.shape[1]
    n_shared = 0 if shared_features is None else shared_features.shape[2]
    n_features = 0 if item_features is None else item_features.shape[1]
    flat_features = None if shared_features is None else shared_features.reshape(-1, n_shared)
    targets, weight_column = targets.astype(dtype), sample_weight[:, None].astype(dtype)

    def split_parameters(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = parameters.astype(dtype)
        return weights[:n_shared], weights[n_shared:].reshape(n_features, n_classes)

    def compute_objective(scaled_parameters: np.ndarray) -> tuple[float, np.ndarray]:
        shared_weights, class_weights = split_parameters(
            parameters := scaled_parameters * step_scale
        )
        terms = [] if offset is None else [offset]
        if flat_features is not None:
            terms.append((flat_features @ shared_weights).reshape(targets.shape))
        if item_features is not None:
            terms.append(item_features @ class_weights)
        losses, logit_gradients = compute_log_loss(sum(terms[1:], terms[0]), targets, exclusive)
        logit_gradients = logit_gradients.astype(dtype, copy=False)
        logit_gradients *= weight_column
        deviation = parameters - prior_mean
        gradient = prior_precision * deviation
        loss = sample_weight @ losses + deviation @ gradient / 2
        if flat_features is not None:
            gradient[:n_shared] += logit_gradients.ravel() @ flat_features
        if item_features is not None:
            gradient[n_shared:] += (item_features.T @ logit_gradients).ravel()
        return loss, gradient * step_scale

    start = np.full(n_shared + n_features * n_classes, prior_mean / step_scale)
    bounds = None if lower_bounds is None else [(b, None) for b in lower_bounds / step_scale]
    # NumPy and SciPy have separate BLAS thread pools, whose idle threads busy-wait. Setting the
    # limit is process-wide and takes longer than a small fit.
    uses_threads = n_features > 0 or targets.size * n_shared >= _MIN_THREADED_SIZE
    with threadpool_limits(1) if uses_threads else nullcontext():
        result = minimize(
            compute_objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
    return split_parameters(result.x * step_scale)


def compute_log_loss(
    logits: ClassMatrix, targets: ClassMatrix, exclusive: bool
) -> tuple[Float[np.ndarray, " items"], ClassMatrix]:
    """Return each item's cross-entropy, and its gradient with respect to ``logits``.

    If ``exclusive``, the link is a softmax and each row of ``targets`` must sum to 1. Otherwise
    each logit has a sigmoid, and each target is in [0, 1].
    """
    if exclusive:
        log_p = logits - logits.max(axis=1, keepdims=True)  # faster than SciPy's log_softmax
        log_p -= np.log(np.exp(log_p).sum(axis=1, keepdims=True))
        return -(targets * log_p).sum(axis=1), np.exp(log_p) - targets
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    return (softplus - targets * logits).sum(axis=1), expit(logits) - targets
