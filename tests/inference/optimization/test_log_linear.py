"""The log-linear fit, against scikit-learn and a derivative-free optimiser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, softmax, xlogy
from sklearn.linear_model import LogisticRegression

from slu_prob.inference.optimization.log_linear import compute_log_loss, fit_log_linear


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exclusive", [True, False])
def test_class_weights_match_logistic_regression(exclusive, dtype):
    rng = np.random.default_rng(0)
    features, sample_weight = rng.normal(size=(200, 4)), rng.uniform(0.5, 2, 200)
    labels = (features @ rng.normal(size=(4, 3)) + rng.gumbel(size=(200, 3))).argmax(axis=1)
    targets = np.eye(3, dtype=bool)[labels]
    reference = LogisticRegression(alpha=5, fit_intercept=False, tol=1e-8)
    expected = np.vstack(
        [
            reference.fit(features, column, sample_weight).coef_
            for column in ([labels] if exclusive else targets.T)
        ]
    )
    shared_weights, class_weights = fit_log_linear(
        targets,
        sample_weight,
        exclusive=exclusive,
        item_features=features.astype(dtype),
        prior_precision=5.0,
        dtype=dtype,
    )
    assert shared_weights.shape == (0,)
    assert class_weights.dtype == dtype
    assert_allclose(class_weights, expected.T, atol=1e-3)


@pytest.mark.parametrize("step_scale", [1.0, np.array([0.1, 0.5, 2, 1, 0.3])])
@pytest.mark.parametrize("exclusive", [True, False])
def test_all_terms_together_match_a_derivative_free_optimiser(exclusive, step_scale):
    rng = np.random.default_rng(0)
    shared_features, item_features = rng.normal(size=(50, 3, 2)), rng.normal(size=(50, 1))
    targets = softmax(shared_features @ [2, -1] + item_features * [1, 0, -1], axis=1)
    sample_weight, offset = rng.uniform(0.5, 2, 50), np.array([0.5, -1, 0])
    prior_mean, prior_precision = rng.uniform(0.3, 1, 5), rng.uniform(1, 10, 5)
    lower_bounds = np.array([0.25, 0.25, -np.inf, -np.inf, -np.inf])

    def compute_loss(point):
        logits = shared_features @ point[:2] + item_features * point[2:] + offset
        if exclusive:
            log_likelihood = xlogy(targets, softmax(logits, axis=1))
        else:
            log_likelihood = xlogy(targets, expit(logits)) + xlogy(1 - targets, expit(-logits))
        penalty = prior_precision @ (point - prior_mean) ** 2 / 2
        return penalty - sample_weight @ log_likelihood.sum(axis=1)

    bounds = [(bound, None) for bound in lower_bounds]
    expected = minimize(compute_loss, prior_mean, method="COBYQA", bounds=bounds, tol=1e-6).x
    shared_weights, class_weights = fit_log_linear(
        targets,
        sample_weight,
        exclusive=exclusive,
        shared_features=shared_features,
        item_features=item_features,
        offset=offset,
        prior_mean=prior_mean,
        prior_precision=prior_precision,
        lower_bounds=lower_bounds,
        step_scale=step_scale,
    )
    assert_allclose(np.append(shared_weights, class_weights), expected, atol=1e-3)
    assert shared_weights[1] == pytest.approx(lower_bounds[1])


@pytest.mark.parametrize("exclusive", [True, False])
def test_no_items_give_the_prior_mean(exclusive):
    shared_weights, class_weights = fit_log_linear(
        np.zeros((0, 3)),
        np.zeros(0),
        exclusive=exclusive,
        shared_features=np.zeros((0, 3, 2)),
        prior_mean=np.array([2.0, -1.0]),
    )
    assert shared_weights.tolist() == [2, -1]
    assert class_weights.shape == (0, 3)


@pytest.mark.parametrize("exclusive", [True, False])
def test_the_loss_does_not_overflow_for_large_logits(exclusive):
    logits, targets = np.array([[1e4, -1e4], [1e4, -1e4]]), np.eye(2)
    losses, gradients = compute_log_loss(logits, targets, exclusive)
    assert_allclose(losses, [0, 2e4])
    assert_allclose(gradients, [[0, 0], [1, -1]])
