from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import csr_array, csr_matrix
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

import slu_prob
from slu_prob.data import DataError
from slu_prob.inference.runtime.profile import simulate_accelerator
from slu_prob.models.base.folds import make_validation_masks
from slu_prob.models.boosting import BoostedStumps
from slu_prob.models.calibration import Calibrator


def compute_reference_margins(X, Y, weights, offset, n_rounds, learning_rate, smoothing):
    """Run real AdaBoost.MH with an exhaustive search over splits in each round."""
    splits = [x > (a + b) / 2 for x in X.T for a, b in pairwise(np.unique(x))]
    epsilon, margins = smoothing / (weights.sum() * Y.shape[1]), offset.copy()
    for _ in range(n_rounds):
        distribution = weights[:, None] * np.exp(np.where(Y, -margins, margins))
        distribution /= distribution.sum()

        def sum_weights(side, distribution=distribution):
            return side @ (distribution * Y), side @ (distribution * ~Y)

        def compute_normaliser(split):
            return sum(np.sqrt(np.multiply(*sum_weights(side))).sum() for side in (split, ~split))

        best = min(splits, key=compute_normaliser)
        for side in best, ~best:
            positive, negative = sum_weights(side)
            margins[side] += learning_rate * np.log((positive + epsilon) / (negative + epsilon)) / 2
    return margins


def make_mixed_data(n=150, seed=0):
    """Return binary columns of varying density and numeric ones with negatives, zeros and ties."""
    rng = np.random.default_rng(seed)
    indicators = rng.random((n, 40)) < np.linspace(0.05, 0.9, 40)
    X = np.hstack([indicators, rng.integers(-6, 7, (n, 2)) / 4, rng.poisson(0.7, (n, 1))])
    log_odds = (X - X.mean(axis=0)) @ np.random.default_rng(1).normal(size=(43, 3)) / 2
    return X, rng.random((n, 3)) < expit(log_odds), expit(log_odds)


@pytest.mark.parametrize(("learning_rate", "uses_defaults"), [(1.0, True), (0.5, False)])
def test_margins_match_the_reference(learning_rate, uses_defaults):
    X, Y, _ = make_mixed_data()
    rng = np.random.default_rng(2)
    weights = np.ones(len(X)) if uses_defaults else rng.uniform(0.2, 3, len(X))
    offset = np.zeros(Y.shape) if uses_defaults else rng.normal(size=Y.shape) / 3
    model = BoostedStumps(60, learning_rate=learning_rate, smoothing=0.5).fit(X, Y, weights, offset)
    expected = compute_reference_margins(X, Y, weights, offset, 60, learning_rate, 0.5)
    np.testing.assert_allclose(model.decision_function(X, offset), expected, atol=1e-3)


def test_margins_match_the_reference_when_the_loss_vanishes():
    """On separable data the running sums shrink until rounding errors dominate them."""
    X, _, _ = make_mixed_data()
    Y = X[:, [5, 20, 35]] > 0
    model = BoostedStumps(60, learning_rate=1, calibrate=False).fit(X, Y)
    expected = compute_reference_margins(X, Y, np.ones(len(X)), np.zeros(Y.shape), 60, 1, 0.1)
    np.testing.assert_allclose(model.decision_function(X), expected, rtol=0.02)


@pytest.mark.parametrize("sparse", [csr_array, csr_matrix])
def test_sparse_equals_dense(sparse):
    X, Y, _ = make_mixed_data()
    tiled = np.tile(X, (15, 1))
    expected = np.tile(BoostedStumps(20).fit(X, Y).decision_function(X), (15, 1))
    actual = BoostedStumps(20).fit(sparse(X), sparse(Y)).decision_function(sparse(tiled))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_weight_equals_repetition():
    X, Y, _ = make_mixed_data()
    copies = np.arange(len(X)) % 3
    weighted = BoostedStumps(20).fit(X, Y, copies)
    repeated = BoostedStumps(20).fit(X.repeat(copies, axis=0), Y.repeat(copies, axis=0))
    np.testing.assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), atol=1e-4
    )


def test_quantiles_find_thresholds_in_the_middle_and_in_either_tail():
    x = np.random.default_rng(0).normal(size=(1000, 1))
    Y = np.hstack([x > 0.3, x > 2, x < -2])
    assert ((BoostedStumps(30).fit(x, Y).predict(x) == Y).mean(axis=0) > 0.985).all()


def test_validation_data_stop_overfitting_and_calibrate():
    X, Y, _ = make_mixed_data()
    new_X, _, true_probabilities = make_mixed_data(2000, seed=5)
    early_stopped, overfitted = (
        BoostedStumps().fit(X, Y),
        BoostedStumps(1000, calibrate=False).fit(X, Y),
    )
    errors = [
        ((model.predict_proba(new_X) - true_probabilities) ** 2).mean()
        for model in (early_stopped, overfitted)
    ]
    assert early_stopped.n_rounds_ < 500
    assert errors[0] < 0.6 * errors[1]


def test_fixed_rounds_are_calibrated_and_keep_their_margins():
    X, Y, _ = make_mixed_data()
    new_X, _, true_probabilities = make_mixed_data(2000, seed=5)
    calibrated, raw = (
        BoostedStumps(1000, calibrate=calibrate).fit(X, Y) for calibrate in (True, False)
    )
    margins = raw.decision_function(new_X)
    np.testing.assert_array_equal(calibrated.decision_function(new_X), margins)
    np.testing.assert_allclose(raw.predict_proba(new_X), expit(2 * margins), atol=1e-6)
    errors = [
        ((model.predict_proba(new_X) - true_probabilities) ** 2).mean()
        for model in (calibrated, raw)
    ]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize("settings", [{"n_rounds": 7}, {"n_rounds": 70}, {"max_rounds": 7}])
def test_calibration_uses_weighted_out_of_fold_margins(settings):
    X, Y, _ = make_mixed_data()
    X, weights = X[:, :40], np.random.default_rng(2).uniform(0.2, 3, len(X))
    model = BoostedStumps(**settings).fit(X, Y, weights)
    margins = np.zeros(Y.shape)
    for validation in make_validation_masks(len(X), 5, 0):
        train_weights = weights * ~validation
        margins[validation] = compute_reference_margins(
            X, Y, train_weights, margins * 0, model.n_rounds_, 0.5, 0.1
        )[validation]
    expected = Calibrator(scale=2).fit(margins, Y, weights).predict_proba
    actual = model.predict_proba(X)
    np.testing.assert_allclose(actual, expected(model.decision_function(X)), atol=2e-3)


def test_a_loaded_model_gives_the_same_predictions_and_explanations(tmp_path):
    X, Y, _ = make_mixed_data()
    model = clone(BoostedStumps(20)).fit(X, Y)
    slu_prob.save(model, tmp_path / "model")
    loaded = slu_prob.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_equal(loaded.explain(X), model.explain(X))
    assert loaded.explain(X[:0]) == []


def test_a_true_offset_needs_no_rounds():
    X, Y, true_probabilities = make_mixed_data()
    offset = np.log(true_probabilities / (1 - true_probabilities)) / 2
    model = BoostedStumps().fit(X, Y, offset=offset)
    assert model.n_rounds_ == 0
    np.testing.assert_allclose(model.decision_function(X, offset), offset)


@pytest.mark.parametrize("X", [np.zeros((4, 2)), np.full((4, 2), 7.0), np.zeros((4, 0))])
def test_uninformative_features_give_the_base_rates(X):
    Y = np.array([[1, 0, 1], [0, 0, 1], [0, 0, 1], [0, 0, 1]])
    actual = BoostedStumps(30, calibrate=False).fit(X, Y).predict_proba(X[:1])
    np.testing.assert_allclose(actual, [[0.25, 0, 1]], atol=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[np.nan]], [[1]]), "finite"),
        (([["a"]], [[1]]), "finite"),
        (([[1]], [1]), "Y must be a matrix"),
        (([[1]], [[2]]), "Y must be a matrix"),
        (([[1]], [[1], [0]]), "1 examples, but Y has 2"),
        (([[1]], [[1]], [0]), "sample_weight"),
        (([[1]], [[1]], None, [0]), "offset"),
    ],
)
def test_bad_data_are_rejected(arguments, message):
    with pytest.raises(DataError, match=message):
        BoostedStumps(1).fit(*arguments)


@pytest.mark.parametrize("name", ["n_rounds", "max_rounds", "learning_rate", "smoothing", "n_bins"])
def test_bad_settings_are_rejected(name):
    with pytest.raises(ValueError, match=name):
        BoostedStumps(**{name: 0}).fit([[1]], [[1]])


def test_predicting_needs_a_fit_with_the_same_column_count():
    X, Y, _ = make_mixed_data()
    with pytest.raises(NotFittedError):
        BoostedStumps().decision_function(X)
    with pytest.raises(DataError, match="42 columns, not 43"):
        BoostedStumps(1).fit(X, Y).decision_function(X[:, 1:])


def test_a_contribution_is_the_margin_change_from_ablating_the_feature():
    X, Y, _ = make_mixed_data()
    offset = np.random.default_rng(3).normal(size=Y.shape) / 3
    model = BoostedStumps(60).fit(X, Y, offset=offset)
    margins, explanations = model.decision_function(X, offset), model.explain(csr_array(X), offset)
    actual = np.zeros((*X.shape, Y.shape[1]))
    for row, (base, columns, contributions) in enumerate(explanations):
        np.testing.assert_allclose(base + contributions.sum(axis=0), margins[row], atol=1e-12)
        assert (np.diff(np.abs(contributions).max(axis=1)) <= 0).all()
        actual[row, columns] = contributions
    assert actual[:, :40].any()
    assert actual[:, 40:].any()
    for column, baseline in enumerate([0] * 40 + [*np.median(X[:, 40:], axis=0)]):
        ablated = X.copy()
        ablated[:, column] = baseline
        difference = margins - model.decision_function(ablated, offset)
        np.testing.assert_allclose(actual[:, column], difference, atol=1e-12)


def test_the_accelerator_path_finds_the_same_stumps():
    X, Y, _ = make_mixed_data()
    cpu_model = BoostedStumps(60, calibrate=False).fit(X, Y)
    with simulate_accelerator():
        accelerator_model = clone(cpu_model).fit(X, Y)
    np.testing.assert_allclose(
        accelerator_model.decision_function(X), cpu_model.decision_function(X), atol=1e-3
    )
    assert accelerator_model.score(X, Y) == accuracy_score(Y, accelerator_model.predict(X))
