import pytest

from experiments.accuracy.sbc_tree import BROKEN, CASES
from slu_prob.models.bayesian.sbc import calibrate

N_REPLICATIONS = 100


@pytest.mark.parametrize(
    "name", ["constrained tree", pytest.param("supervised tree", marks=pytest.mark.full)]
)
def test_the_ranks_of_the_true_values_are_uniform(name):
    calibration = calibrate(CASES[name], N_REPLICATIONS, n_draws=9)
    assert calibration.passed, calibration.p_values


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_kernel_fails(name):
    assert not calibrate(BROKEN[name], N_REPLICATIONS, n_draws=9).passed
