"""Both maxent trainers, against scikit-learn's logistic regression and optimality conditions."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from slu_prob.inference.optimization.maxent import MaxentExamples, fit_by_gradient
from slu_prob.inference.optimization.scgis import fit_by_scgis

N, N_ROWS, N_CLASSES, VARIANCE = 500, 24, 4, 0.5

TRAINERS = {
    "scgis": lambda examples: fit_by_scgis(examples, N_ROWS, VARIANCE, n_epochs=1000),
    "gradient": lambda examples: fit_by_gradient(examples, N_ROWS, VARIANCE, n_epochs=1500, seed=0),
}
TOLERANCE = {"scgis": 0.003, "gradient": 0.03}


def make_examples(masked):
    """Build two one-hot feature blocks, the second sometimes absent, and one multi-hot block."""
    rng = np.random.default_rng(0)
    multi_hot = rng.permuted(np.tile(np.arange(18, N_ROWS), (N, 1)), axis=1)[:, :3]
    blocks = [
        rng.integers(1, 10, (N, 1)),
        rng.integers(10, 18, (N, 1)) * (rng.random((N, 1)) < 0.7),
        multi_hot * (rng.random((N, 3)) < 0.8),
    ]
    legal = rng.random((N, N_CLASSES)) < (0.6 if masked else 1)
    legal[:, 1] = True
    true_scores = rng.normal(size=(N_ROWS, N_CLASSES))[np.hstack(blocks)].sum(axis=1)
    target = np.where(legal, true_scores + rng.gumbel(size=true_scores.shape), -np.inf).argmax(
        axis=1
    )
    return MaxentExamples(blocks, legal, target, rng.uniform(0.2, 3, N))


def build_design_matrix(examples):
    matrix = np.eye(N_ROWS)[np.hstack(examples.blocks)].sum(axis=1)
    matrix[:, 0] = 0
    return matrix


def compute_scores(examples, table):
    return np.where(examples.legal, build_design_matrix(examples) @ table, -np.inf)


def fit_logistic_regression(examples, variance):
    reference = LogisticRegression(
        alpha=1 / variance, fit_intercept=False, tol=1e-10, max_iter=1000
    )
    return reference.fit(build_design_matrix(examples), examples.target, examples.weight).coef_.T


@pytest.mark.parametrize("name", TRAINERS)
def test_the_optimum_is_that_of_logistic_regression(name):
    examples = make_examples(masked=False)
    table = TRAINERS[name](examples)
    assert np.abs(table - fit_logistic_regression(examples, VARIANCE)).max() < TOLERANCE[name]
    # The bound is tight enough to detect a prior variance that is wrong by a factor of two.
    assert (
        np.abs(table - fit_logistic_regression(examples, 2 * VARIANCE)).max() > 5 * TOLERANCE[name]
    )


def test_with_illegal_classes_both_reach_the_point_where_the_gradient_vanishes():
    examples = make_examples(masked=True)
    table = TRAINERS["scgis"](examples)
    residuals = np.eye(N_CLASSES)[examples.target] - softmax(
        compute_scores(examples, table), axis=1
    )
    expected = VARIANCE * build_design_matrix(examples).T @ (examples.weight[:, None] * residuals)
    np.testing.assert_allclose(table, expected, atol=TOLERANCE["scgis"])
    np.testing.assert_allclose(TRAINERS["gradient"](examples), table, atol=TOLERANCE["gradient"])


def test_every_epoch_of_scgis_lowers_the_objective():
    examples, variance = make_examples(masked=True), 200.0

    def compute_objective(n_epochs):
        table = fit_by_scgis(examples, N_ROWS, variance, n_epochs=n_epochs)
        log_probs = log_softmax(compute_scores(examples, table), axis=1)[
            np.arange(N), examples.target
        ]
        return (table**2).sum() / (2 * variance) - examples.weight @ log_probs

    assert (np.diff([compute_objective(n) for n in range(10)]) < 0).all()
