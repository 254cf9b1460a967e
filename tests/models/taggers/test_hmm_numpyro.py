"""The NumPyro model of the HMM against `log_joint`, and NUTS against the Gibbs sampler."""

import jax
import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpyro import handlers
from numpyro.distributions import Gamma, Normal
from numpyro.infer import MCMC, NUTS, init_to_median
from numpyro.infer.util import log_density
from oracles.hmm import make_letter_record

from slu_prob.inference.samplers.hmm import kernel as hmm
from slu_prob.inference.samplers.hmm import numpyro_models as hmm_numpyro
from slu_prob.models.taggers import HMMTagger
from slu_prob.models.taggers.hmm.problem import HMMProblem

RECORDS = [
    make_letter_record("ab", [("x", 1, 2)], weight=2),
    make_letter_record("cab", [("x", 0, 2)]),
    make_letter_record("cb", [("x", 0, 1)], partial=True),
    "a b c a",
    "b b",
]


@pytest.mark.parametrize("backoff", [False, pytest.param(True, marks=pytest.mark.full)])
def test_the_numpyro_model_has_the_density_of_log_joint(backoff):
    tagger = HMMTagger(backoff=backoff, concentration_median=2000, concentration_spread=0.1)
    training_data = HMMProblem(tagger._annotate_records(RECORDS), ["x"], tagger._build_config())
    data, key = training_data.data, jax.random.key(0)
    (draw, _), info = jax.jit(hmm.kernel)(key, hmm.init(key, data), data)

    sites = {
        level.name: info["concentration"][level.group_slice]
        for level in training_data.concentrations
    }
    # `log_joint` is a density over log concentrations and the rows' log ratios.
    jacobian = draw.log_concentration.sum()
    for depth, level in enumerate(hmm_numpyro.split_levels(data.hierarchy)):
        log_probs = np.r_[draw.log_cell[depth], draw.log_rest[depth]]
        for outcomes in hmm_numpyro.group_rows_by_width(level):
            sites[f"rows_{depth}_{outcomes.shape[1]}"] = np.exp(log_probs[outcomes])
            jacobian += log_probs[outcomes].sum()
    model = tagger.numpyro_model(RECORDS)
    density = jax.jit(lambda sites: log_density(model, (), {}, sites)[0])(sites)
    expected = float(jax.jit(hmm.log_joint)(draw, data))
    assert float(density + jacobian) == pytest.approx(expected, abs=0.1)
    assert float(info["lp"]) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"word": Gamma(2.0)}, "unknown concentration 'word'; choose from move_concentration"),
        ({"move_concentration": 3.0}, r"shape \(\) or \(3,\)"),
        ({"move_concentration": Gamma(np.ones(2))}, r"shape \(\) or \(3,\)"),
        ({"move_concentration": Normal()}, "negative"),
    ],
)
def test_an_incompatible_prior_is_rejected(priors, message):
    with pytest.raises(ValueError, match=message), handlers.seed(rng_seed=0):
        HMMTagger().gibbs_block(RECORDS).model(**priors)


@pytest.mark.full
def test_nuts_and_gibbs_agree_on_every_row():
    settings = {"transition_concentration": 4, "emission_concentration": 8, "random_state": 0}
    tagger = HMMTagger(backoff=False, trace_rows=True, n_sweeps=4000, **settings)
    kernel = NUTS(tagger.numpyro_model(RECORDS), init_strategy=init_to_median)
    mcmc = MCMC(kernel, num_warmup=300, num_samples=3000, progress_bar=False)
    mcmc.run(jax.random.key(0))

    def compute_max_z_score(traces):
        sample_sets = [
            np.concatenate([samples["transition"], samples["emission"]], axis=-1).transpose(2, 0, 1)
            for samples in (traces, mcmc.get_samples(group_by_chain=True))
        ]
        difference = sample_sets[0].mean(axis=(1, 2)) - sample_sets[1].mean(axis=(1, 2))
        return np.abs(
            difference / np.hypot(*(array_stats.mcse(s.astype(float)) for s in sample_sets))
        ).max()

    assert compute_max_z_score(tagger.fit(RECORDS).traces_) < 4
    assert compute_max_z_score(tagger.set_params(emission_concentration=5).fit(RECORDS).traces_) > 4
