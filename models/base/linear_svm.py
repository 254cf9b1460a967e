"""One-vs-rest linear support vector machines, represented as a coefficient matrix."""

import warnings
from threading import Lock

import numpy as np
from scipy.sparse import csr_array, hstack

_LIBLINEAR_LOCK = Lock()  # LIBLINEAR has one random generator for all threads


def fit_svm(features: csr_array, targets: np.ndarray, costs: np.ndarray, seed: int) -> np.ndarray:
    """Fit coefficients for `compute_svm_margins` to boolean ``targets`` of shape (item, label).

    ``costs`` weights each item's squared hinge loss; an item with cost 0 is excluded.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    features = hstack([features, csr_array(_compute_intercept_column(features))], format="csr")
    coefficients = np.zeros((features.shape[1], targets.shape[1]), np.float32)
    # One all-zero row per class leaves the solution unchanged and allows single-class labels.
    indices = np.flatnonzero(costs)
    rows = features[indices].astype(float)
    rows.resize(len(indices) + 2, rows.shape[1])
    weights = np.append(costs[indices], [1, 1])
    svm = LinearSVC(dual=True, fit_intercept=False, tol=0.1, max_iter=200, random_state=seed)
    with _LIBLINEAR_LOCK, warnings.catch_warnings():
        # Very large costs slow convergence, but the residual error does not affect predictions.
        warnings.simplefilter("ignore", ConvergenceWarning)
        for label, column in enumerate(targets[indices].T):
            svm.fit(rows, np.append(column, [True, False]), weights)
            coefficients[:, label] = svm.coef_[0]
    return coefficients


def compute_svm_margins(features: csr_array, coefficients: np.ndarray) -> np.ndarray:
    """Return margins of shape (item, label): about 1 if positive, -1 if negative, 0 if unknown."""
    return np.asarray(
        features @ coefficients[:-1] + _compute_intercept_column(features) * coefficients[-1]
    )


def _compute_intercept_column(features: csr_array) -> np.ndarray:
    """Return a quarter of each row's squared norm.

    Unlike a constant intercept, this gives a margin of 0 to a row with no known feature.
    """
    n_rows = features.shape[0]
    rows = np.arange(n_rows).repeat(features.indptr[1:] - features.indptr[:-1])
    return np.bincount(rows, features.data**2, n_rows)[:, None] / 4
