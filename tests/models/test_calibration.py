import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from slu_prob.models.base.folds import make_validation_masks
from slu_prob.models.calibration import Calibrator


def test_platt_scaling_agrees_with_logistic_regression():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=5000)
    targets = rng.random(5000) < expit(2.5 * scores - 1)
    weights = rng.integers(1, 4, 5000)
    reference = LogisticRegression(alpha=0).fit(scores[:, None], targets, weights)
    actual = Calibrator(scale=2).fit(scores, targets, weights).predict_proba(scores)
    np.testing.assert_allclose(actual, reference.predict_proba(scores[:, None])[:, 1], atol=2e-3)


def test_each_source_recovers_its_true_scale():
    rng = np.random.default_rng(0)
    scores, scales = rng.normal(size=(4000, 5, 3)), np.array([2.0, 0.5, 0.0])
    probabilities = softmax(scores @ scales, axis=1)
    calibrator = Calibrator(exclusive=True, scale=2).fit(scores, rng.multinomial(1, probabilities))
    centred = scores - np.einsum("ic,ics->is", probabilities, scores)[:, None]
    information = np.einsum("ic,ics,ict->st", probabilities, centred, centred)
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    assert (abs(calibrator.scales_ - scales) < 4 * errors).all()


def test_no_data_gives_the_prior():
    calibrator = Calibrator(scale=3).fit([], [])
    np.testing.assert_allclose(calibrator.predict_proba([-1, 0.5]), expit([-3, 1.5]))


def test_two_separable_items_do_not_give_certainty():
    assert 0.6 < Calibrator().fit([-9, 9], [0, 1]).predict_proba([9])[0] < 0.9


def test_misleading_scores_are_flattened_but_never_reversed():
    scores = np.tile([1.0, -1.0], (200, 1))
    first, second = Calibrator(exclusive=True).fit(scores, scores < 0).predict_proba(scores)[0]
    assert second < first < 0.51


@pytest.mark.parametrize(("scores", "targets"), [([1, np.nan], [0, 1]), ([1, 2], [1])])
def test_bad_scores_are_rejected(scores, targets):
    with pytest.raises(ValueError, match="scores must be finite"):
        Calibrator().fit(scores, targets)


def test_folds_are_disjoint_and_stop_at_the_requested_size():
    assert (make_validation_masks(23, 5, seed=0).sum(axis=0) == 1).all()
    assert make_validation_masks(3, 5, seed=0).shape == (3, 3)
    assert make_validation_masks(100, 5, seed=0, target_size=30).sum(axis=1).tolist() == [20, 20]


def test_folds_never_split_a_group():
    groups = np.repeat([7, 3, 9, 4, 8, 5], [1, 4, 2, 3, 1, 2])
    folds = make_validation_masks(groups, 3, seed=0)
    assert (folds.sum(axis=0) == 1).all()
    assert [len(set(groups[validation_mask])) for validation_mask in folds] == [2, 2, 2]
