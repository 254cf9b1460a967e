"""The kernel against enumeration, against its own joint density, and against its prior."""

from collections import defaultdict
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles.pitman_yor import Franchise, iter_events
from scipy.special import gammaln

from slu_prob.inference.mcmc.driver import Schedule, run_chain
from slu_prob.inference.runtime.shapes import pad_array
from slu_prob.inference.samplers.pitman_yor import kernel
from slu_prob.inference.samplers.pitman_yor.franchise import (
    FranchiseBounds,
    FranchiseLayer,
    pack_franchise,
)
from slu_prob.inference.samplers.pitman_yor.initialization import build_pitman_yor_sampler
from slu_prob.inference.samplers.pitman_yor.joint import (
    PitmanYorData,
    PitmanYorPriors,
    PitmanYorState,
    log_joint,
)
from slu_prob.inference.samplers.pitman_yor.kernel import PitmanYorKernel
from slu_prob.inference.samplers.pitman_yor.stirling import log_table_prob
from slu_prob.models.lm.base import read_corpus
from slu_prob.models.lm.restaurants import build_layers

DISCOUNT, STRENGTH = 0.6, 0.8
PRIORS = PitmanYorPriors((3.0, 3.0), (1.0, 0.7))
N_BATCHES = 40
# Under Student's t, 35 statistics from 40 batches pass with probability 0.999. The true rate is
# slightly lower: a run that undersamples a rare state also underestimates its standard error.
# Injected bugs give z-scores over 20.
MAX_Z_SCORE = 4.75
# "a" follows several contexts, in the pooled model and in two label models.
SHARED = [list("aaaaba"), list("aba"), list("cd")], [[], [], []], 3
LABELLED = [list("aaa"), list("ab")], [["x"], ["x", "y"]], 2


def prepare_data(texts, labels, order):
    vocabulary, _, subsets, index = read_corpus(texts, labels, order)
    layers = build_layers(list(map(index.count_ngrams, subsets)))
    franchise, bounds, _ = pack_franchise(layers, len(vocabulary) + 2, min_size=4)
    return PitmanYorData(franchise, PRIORS), bounds


def enumerate_table_totals(texts, labels, order, discount=DISCOUNT, strength=STRENGTH):
    """Return each vector of table counts by layer, and its joint probability with ``texts``."""
    oracle = Franchise(order, discount, strength, len(set().union(*texts)) + 2)
    totals = defaultdict(float)
    for seating, weight in oracle.enumerate_seatings(iter_events(texts, labels, order)):
        totals[oracle.count_tables(seating, order * (1 + any(labels)))] += weight
    return np.array(list(totals)), np.array(list(totals.values()))


def compute_max_z_score(chain, expected, expected_variance=0):
    batches = np.reshape(chain, (N_BATCHES, -1, len(expected))).mean(axis=1)
    error = np.sqrt(batches.var(axis=0, ddof=1) / N_BATCHES + expected_variance)
    return np.abs((batches.mean(axis=0) - expected) / error).max()


def compute_enumeration_z_score(corpus):
    data, bounds = prepare_data(*corpus)
    sampler = build_pitman_yor_sampler(PitmanYorKernel(bounds, DISCOUNT, STRENGTH), data)
    chunks = run_chain(sampler, Schedule(20_100, 100, 1), seed=0)
    draws = np.concatenate([chunk.info["n_tables"] for chunk in chunks if not chunk.is_warmup])
    totals, weights = enumerate_table_totals(*corpus)
    weights /= weights.sum()

    def compute_statistics(rows):
        is_state = (rows[:, None] == totals[weights > 0.01]).all(axis=2)
        return np.hstack([rows, rows[:, :1] * rows, is_state])

    return compute_max_z_score(compute_statistics(draws), weights @ compute_statistics(totals))


@pytest.mark.parametrize("corpus", [pytest.param(SHARED, marks=pytest.mark.full), LABELLED])
def test_table_counts_match_enumeration(corpus):
    assert compute_enumeration_z_score(corpus) < MAX_Z_SCORE


@pytest.mark.full
@pytest.mark.usefixtures("isolated_artifacts")
@pytest.mark.parametrize("corpus", [SHARED, LABELLED])
def test_treating_the_parent_as_a_dirichlet_is_detected(corpus, monkeypatch):
    monkeypatch.setattr(kernel, "_accept_changes", lambda *args: jnp.isfinite(args[-1]))
    jax.clear_caches()
    assert compute_enumeration_z_score(corpus) > 2 * MAX_Z_SCORE
    jax.clear_caches()


def enumerate_states(franchise):
    """Return all feasible table and customer counts, enumerating layers from the leaves up."""
    states = [(np.zeros_like(franchise.parents), franchise.fixed_customers)]
    for k in reversed(range(len(franchise.n_cells))):
        earlier, states = states, []
        for tables, customers in earlier:
            for layer_tables in product(*(range(min(n, 1), n + 1) for n in customers[k])):
                t, n = tables.copy(), customers.copy()
                t[k] = layer_tables
                np.add.at(n[franchise.parent_layer[k]], franchise.parents[k], t[k] * (k > 0))
                states.append((t, n))
    return np.swapaxes(states, 0, 1)


@pytest.mark.full
def test_the_joint_density_sums_to_the_evidence():
    data, bounds = prepare_data(*LABELLED)
    states = enumerate_states(jax.device_get(data.franchise))

    @jax.jit
    def compute_log_joints(discount, strength):
        hyper = jnp.full(4, discount), jnp.full(4, strength)
        return jax.lax.map(
            lambda counts: log_joint(PitmanYorState(*counts, *hyper), data, bounds), tuple(states)
        )

    for d, strength in (DISCOUNT, STRENGTH), (0.1, 30.0):
        log_prior = 4 * (3 * np.log(d * (1 - d)) - 0.5 * (np.log(strength) / 0.7) ** 2)
        evidence = np.log(enumerate_table_totals(*LABELLED, d, strength)[1].sum())
        assert_allclose(
            np.logaddexp.reduce(compute_log_joints(d, strength)), evidence + log_prior, atol=1e-3
        )


@pytest.mark.full
def test_a_sweep_reports_the_joint_density_of_its_state():
    data, bounds = prepare_data(*LABELLED)
    sampler = build_pitman_yor_sampler(PitmanYorKernel(bounds, DISCOUNT, STRENGTH), data)
    joint = jax.jit(log_joint, static_argnums=2)
    for chunk in run_chain(sampler, Schedule(20, 0, 20), seed=0):
        assert_allclose(chunk.info["lp"][-1], joint(chunk.state, data, bounds), atol=1e-3)


@pytest.mark.parametrize("d", [0.05, 0.9])
def test_stirling_numbers_keep_their_precision_for_many_customers(d):
    n, t, bounds = 20_000, np.arange(1, 200), FranchiseBounds(1 << 15, 64)
    logs = np.where(t == 1, 0, -np.inf)
    for m in range(1, n):
        joined = logs + np.log(np.maximum(m - t * d, 1e-300))
        logs = np.logaddexp(np.append(-np.inf, logs[:-1]), joined)
    expected = logs + (t - 1) * np.log(d) + gammaln(t) - gammaln(n)
    assert_allclose(
        log_table_prob(jnp.float32(d), jnp.full_like(t, n), t, bounds), expected, atol=5e-3
    )


# Geweke, "Getting It Right". Layers 1 and 2 are children of the root; layer 3 is layer 1's child.
N_WORDS, N_STEPS = 3, 6000
PARENT_LAYERS, PARENTS = [0, 0, 0, 1], [[0], [0, 0], [0], [0, 0, 1]]
N_OBSERVED = [[0], [2, 0], [5], [6, 3, 2]]


def simulate_counts(generator, discounts, strengths):
    """Sample each layer's observed, total customer and table counts, by restaurant and word."""
    observed, customers, tables = (
        [np.zeros((len(parents), N_WORDS), np.int32) for parents in PARENTS] for _ in range(3)
    )

    def seat_customer(k, u):
        n, t = customers[k][u], tables[k][u]
        ends = np.cumsum(n - discounts[k] * t)
        word = np.searchsorted(ends, generator.random() * (strengths[k] + n.sum()))
        if word == N_WORDS:
            word = (
                seat_customer(PARENT_LAYERS[k], PARENTS[k][u]) if k else generator.integers(N_WORDS)
            )
            t[word] += 1
        n[word] += 1
        return word

    for k, sizes in enumerate(N_OBSERVED):
        for u in np.repeat(range(len(sizes)), sizes):
            observed[k][u, seat_customer(k, u)] += 1
    return observed, customers, tables


def compute_geweke_z_score():
    generator = np.random.default_rng(0)

    def draw_hyperparameters():
        return generator.beta(*PRIORS.discount, 4), generator.lognormal(0, PRIORS.strength[1], 4)

    def compute_statistics(discounts, strengths, n_tables):
        log_strengths = np.log(strengths)
        return np.hstack(
            [
                discounts,
                discounts**2,
                log_strengths,
                log_strengths**2,
                n_tables,
                n_tables * discounts,
                n_tables * log_strengths,
            ]
        )

    forward, successive = [], []
    for _ in range(N_STEPS):
        hyper = draw_hyperparameters()
        forward.append(
            compute_statistics(
                *hyper, np.array([t.sum() for t in simulate_counts(generator, *hyper)[2]])
            )
        )

    bounds = FranchiseBounds(64, 16)

    @jax.jit
    def run_sweeps(step, state, data):
        keys = jax.random.split(jax.random.fold_in(jax.random.key(0), step), 3)
        _, info = jax.lax.scan(lambda s, key: PitmanYorKernel(bounds)(key, s, data), state, keys)
        return [info[name][-1] for name in ("discount", "strength", "n_tables")]

    for step in range(N_STEPS):
        observed, *counts = simulate_counts(generator, *hyper)
        layers = []
        for parent_layer, parents, cells in zip(PARENT_LAYERS, PARENTS, observed, strict=True):
            restaurants, words = np.indices(cells.shape).reshape(2, -1)
            layers.append(
                FranchiseLayer(
                    parent_layer,
                    restaurants,
                    np.take(parents, restaurants) * N_WORDS + words,
                    cells.ravel(),
                )
            )
        franchise, _, free = pack_franchise(layers, N_WORDS, min_size=32)
        customers, tables = (
            np.stack(
                [pad_array(x.ravel()[cells], 32) for x, cells in zip(by_layer, free, strict=True)]
            )
            for by_layer in counts
        )
        state = PitmanYorState(tables, customers, *np.float32(hyper))
        *hyper, n_tables = jax.device_get(run_sweeps(step, state, PitmanYorData(franchise, PRIORS)))
        successive.append(compute_statistics(*hyper, n_tables))
    return compute_max_z_score(
        successive, np.mean(forward, axis=0), np.var(forward, axis=0) / N_STEPS
    )


@pytest.mark.full
def test_the_prior_is_invariant_with_discounts_and_strengths_inferred():
    assert compute_geweke_z_score() < MAX_Z_SCORE


@pytest.mark.full
def test_a_missing_term_of_the_discount_is_detected(monkeypatch):
    terms = kernel.compute_restaurant_terms

    def compute_off_by_one_terms(*args):
        *rest, layer, priors = args
        return terms(*rest, layer._replace(n_dishes=layer.n_dishes - 1), priors)

    monkeypatch.setattr(kernel, "compute_restaurant_terms", compute_off_by_one_terms)
    assert compute_geweke_z_score() > 2 * MAX_Z_SCORE
