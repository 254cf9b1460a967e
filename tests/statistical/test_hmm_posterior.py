"""The sampler against enumeration of every hidden path and every seating."""

from collections import defaultdict
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpyro.distributions import LogNormal
from numpyro.infer import MCMC, NUTS, HMCGibbs
from oracles.hmm import Franchise, enumerate_segmentations, make_letter_record

from slu_prob.inference.samplers.hmm import backoff
from slu_prob.inference.samplers.hmm import kernel as hmm
from slu_prob.inference.structured import linear_chain
from slu_prob.models.taggers import HMMTagger

TYPES = ["x", "y"]
LABELLED = [("ab", [("x", 1, 2)]), ("ab", [("x", 1, 2)]), ("ca", [("y", 0, 2)])]
PINNED = ("y", 0, 1)
RECORDS = [
    make_letter_record(*LABELLED[0], weight=2),
    make_letter_record(*LABELLED[2]),
    make_letter_record("cb", [PINNED], partial=True),
    "a b",
]
MEDIAN, SPREAD, N_PRIOR_DRAWS = 4.0, 0.7, 50_000
TOLERANCE = 4  # Monte Carlo standard errors
TRACED = [("word", "begin:x"), ("bigram", "before:x"), ("first_order", "slot")]


def compute_statistics(n_slots, get_log_concentration):
    """Return indicators of the hidden slot counts by type, and the `TRACED` log concentrations."""
    indicators = [n_slots[0] == 1, n_slots[0] == 2, n_slots[1] == 1]
    return [*indicators, *map(get_log_concentration, TRACED)]


@pytest.fixture(scope="module")
def exact_means():
    """Concentrations are integrated over prior draws, with error far below the sampler's."""
    rng = np.random.default_rng(0)
    alpha = defaultdict(lambda: rng.lognormal(np.log(MEDIAN), SPREAD, N_PRIOR_DRAWS))
    franchise = Franchise(LABELLED, "abc", TYPES, alpha)
    partial = [spans for spans in enumerate_segmentations(2, TYPES) if PINNED in spans]
    total, sums = 0, 0
    for first, second in product(partial, enumerate_segmentations(2, TYPES)):
        weight = franchise.compute_likelihood([*LABELLED, ("cb", first), ("ab", second)])
        n_slots = [sum(span[0] == name for span in first + second) for name in TYPES]
        values = compute_statistics(n_slots, lambda name: np.log(alpha[name]))
        total += weight.sum()
        sums += np.array([(weight * value).sum() for value in values])
    return sums / total


def make_tagger():
    return HMMTagger(
        concentration_median=MEDIAN,
        concentration_spread=SPREAD,
        unknown_share=0.5,
        n_sweeps=10_000,
        random_state=0,
    )


def compute_z_scores(exact_means, tree=None):
    posterior = (tree or make_tagger().fit(RECORDS).to_datatree()).posterior

    def get_log_concentration(name):
        trace = posterior[f"{name[0]}_concentration"]
        return np.log(trace.sel({trace.dims[-1]: name[1]}).values)

    values = compute_statistics(
        np.moveaxis(posterior["hidden_slots"].values, -1, 0), get_log_concentration
    )
    values = np.array(values, float)
    return np.abs(values.mean(axis=(1, 2)) - exact_means) / array_stats.mcse(values)


def test_the_sampler_matches_enumeration(exact_means):
    assert compute_z_scores(exact_means).max() < TOLERANCE


@pytest.mark.full
def test_the_kernel_under_numpyro_matches_enumeration(exact_means):
    mcmc = MCMC(
        make_tagger().mcmc_kernel(RECORDS), num_warmup=100, num_samples=4000, progress_bar=False
    )
    mcmc.run(jax.random.key(0))
    tree = make_tagger().from_mcmc(mcmc, RECORDS)
    assert compute_z_scores(exact_means, tree).max() < TOLERANCE


@pytest.mark.full
def test_nuts_around_the_gibbs_step_matches_enumeration(exact_means):
    """The tagger's prior is misspecified, so this passes only if ``priors`` overrides it."""
    block = HMMTagger(concentration_median=100).gibbs_block(RECORDS)
    priors = dict.fromkeys(block.labels, LogNormal(np.log(MEDIAN), SPREAD))
    kernel = HMCGibbs(NUTS(lambda: block.model(**priors)), block.step, block.sites)
    mcmc = MCMC(kernel, num_warmup=200, num_samples=3000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    draws = mcmc.get_samples(group_by_chain=True)
    names = [(f"{level}_concentration", label) for level, label in TRACED]
    log_draws = np.log([draws[name][..., block.labels[name].index(label)] for name, label in names])
    errors = log_draws.mean(axis=(1, 2)) - exact_means[-len(TRACED) :]
    assert np.abs(errors / array_stats.mcse(log_draws.astype(float))).max() < TOLERANCE


def count_one_table_per_cell(key, customers, pseudocounts, backend):
    return jnp.minimum(customers, 1)


def sample_biased_path(sequences, forward_messages, uniforms):
    return linear_chain.sample_path(sequences, forward_messages, uniforms**2)


@pytest.mark.parametrize(
    ("module", "name", "faulty_function"),
    [
        (backoff, "count_tables", count_one_table_per_cell),
        pytest.param(hmm, "sample_path", sample_biased_path, marks=pytest.mark.full),
    ],
)
@pytest.mark.usefixtures("isolated_artifacts")
def test_enumeration_detects_an_injected_bug(
    exact_means, monkeypatch, module, name, faulty_function
):
    kernel = hmm.kernel
    monkeypatch.setattr(module, name, faulty_function)
    monkeypatch.setattr(hmm, "kernel", lambda *arguments: kernel(*arguments))  # forces a retrace
    assert compute_z_scores(exact_means).max() > TOLERANCE
