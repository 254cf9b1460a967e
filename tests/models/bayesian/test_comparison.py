"""LOO against its closed form for normal data with a normal prior on the mean."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from slu_prob.data import DataError
from slu_prob.models.bayesian import Pointwise, compare

VALUES = np.random.default_rng(0).normal(1, 1, 12)


@dataclass
class NormalModel:
    scale: float
    n_draws: int = 2000
    vocabulary: str = ""

    def compute_posterior(self, values):
        precision = 1 + len(values) / self.scale**2
        return values.sum() / self.scale**2 / precision, precision**-0.5

    def pointwise(self, values):
        means = np.random.default_rng(1).normal(
            *self.compute_posterior(values), (2, self.n_draws, 1)
        )
        log_likelihood = norm.logpdf(values, means, self.scale)
        constant = np.full_like(means, -1)
        return Pointwise("loo", np.dstack([log_likelihood, constant]), "", self.vocabulary)

    def compute_exact_loo(self):
        means, stds = np.transpose(
            [self.compute_posterior(np.delete(VALUES, i)) for i in range(12)]
        )
        return np.append(norm.logpdf(VALUES, means, np.hypot(stds, self.scale)), -1)


def test_loo_matches_the_exact_value_and_the_worse_model_has_a_negative_difference():
    ranking = compare({"overdispersed": NormalModel(3), "correct": NormalModel(1)}, VALUES)
    assert_allclose(ranking.pointwise["correct"], NormalModel(1).compute_exact_loo(), atol=0.03)
    best, worst = ranking.standings
    differences = NormalModel(3).compute_exact_loo() - NormalModel(1).compute_exact_loo()
    assert (best.name, best.difference, best.n_unreliable) == ("correct", 0, 0)
    assert_allclose(worst.difference, differences.sum(), atol=0.1)
    assert_allclose(worst.difference_error, differences.std(ddof=1) * 13**0.5, atol=0.03)
    assert str(ranking).splitlines()[1].startswith("correct")


def test_an_item_that_dominates_the_posterior_is_counted_as_unreliable():
    ranking = compare({"a": NormalModel(1), "b": NormalModel(1.1)}, np.append(VALUES, 20))
    assert [row.n_unreliable for row in ranking.standings] == [1, 1]


@pytest.mark.parametrize(
    ("others", "error", "message"),
    [
        ({}, ValueError, "at least two models"),
        ({"b": object()}, ValueError, "must all have the same class"),
        ({"b": NormalModel(1, vocabulary="other")}, DataError, "different vocabularies"),
        ({"b": NormalModel(1, n_draws=20)}, ValueError, "at least 100 draws"),
    ],
)
def test_incomparable_models_are_rejected(others, error, message):
    with pytest.raises(error, match=message):
        compare({"a": NormalModel(1), **others}, VALUES)
