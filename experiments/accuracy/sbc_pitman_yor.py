"""Cases for sbc.py: four layers of restaurants on three words, with hyperparameters inferred.

Layers 1 and 2 are children of the root, as the pooled bigrams and the labels' unigrams are, and
layer 3 is layer 1's child.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import jax.numpy as jnp
import numpy as np

from slu_prob.inference.samplers.pitman_yor import kernel
from slu_prob.inference.samplers.pitman_yor.franchise import (
    FranchiseBounds,
    FranchiseLayer,
    pack_franchise,
)
from slu_prob.inference.samplers.pitman_yor.initialization import build_pitman_yor_sampler
from slu_prob.inference.samplers.pitman_yor.joint import PitmanYorData, PitmanYorPriors
from slu_prob.models.bayesian.sbc import Case
from slu_prob.models.lm.simulation import Restaurant

PRIORS = PitmanYorPriors(discount=(2.0, 2.0), strength=(1.0, 1.0))
N_WORDS = 3
PARENT_LAYERS, PARENTS = [0, 0, 0, 1], [[0], [0, 0], [0], [0, 0, 1]]
N_OBSERVED = [[0], [3, 0], [8], [10, 6, 4]]
KERNEL = kernel.PitmanYorKernel(FranchiseBounds(customers=64, side=16))


def simulate_replication(generator):
    discounts = generator.beta(*PRIORS.discount, len(PARENT_LAYERS))
    strengths = generator.lognormal(
        np.log(PRIORS.strength[0]), PRIORS.strength[1], len(PARENT_LAYERS)
    )
    n_tables, restaurants, layers = np.zeros(len(PARENT_LAYERS)), [], []

    def add_table(k, parent):
        n_tables[k] += 1
        return (
            restaurants[PARENT_LAYERS[k]][parent].seat_customer()
            if k
            else generator.integers(N_WORDS)
        )

    for k, parents in enumerate(PARENTS):
        bases = [partial(add_table, k, parent) for parent in parents]
        layer_restaurants = [
            Restaurant(discounts[k], strengths[k], base, generator.random) for base in bases
        ]
        restaurants.append(layer_restaurants)
        observed = np.zeros((len(layer_restaurants), N_WORDS), np.int32)
        for u in np.repeat(range(len(layer_restaurants)), N_OBSERVED[k]):
            observed[u, layer_restaurants[u].seat_customer()] += 1
        row, word = np.indices(observed.shape).reshape(2, -1)
        layers.append(
            FranchiseLayer(
                PARENT_LAYERS[k], row, np.take(parents, row) * N_WORDS + word, observed.ravel()
            )
        )

    problem = PitmanYorData(pack_franchise(layers, N_WORDS, min_size=16)[0], PRIORS)
    truth = {"discount": discounts, "strength": strengths, "n_tables": n_tables}
    return build_pitman_yor_sampler(KERNEL, problem), truth


def make_broken_case(inject_bug: Callable) -> Case:
    def simulate_broken(generator):
        sampler, truth = simulate_replication(generator)
        return inject_bug(sampler), truth

    return CASES["Pitman-Yor"]._replace(replicate=simulate_broken)


def decrement_dish_count(sampler):
    """Injected bug: the joint's factor d^W becomes d^(W-1). The compiled kernel is reused."""
    franchise = sampler.data.franchise
    decremented = franchise._replace(n_dishes=franchise.n_dishes - 1)
    return replace(sampler, data=PitmanYorData(decremented, PRIORS))


def always_accepting_kernel(key, state, problem):
    """Injected bug: treat a parent's distribution as Dirichlet, with no acceptance correction."""
    with patch.object(kernel, "_accept_changes", lambda *arguments: jnp.isfinite(arguments[-1])):
        return KERNEL(key, state, problem)


CASES = {"Pitman-Yor": Case(simulate_replication, n_warmup=60, thin=15)}
BROKEN = {
    "Pitman-Yor, one dish short": make_broken_case(decrement_dish_count),
    "Pitman-Yor, always accepting": make_broken_case(
        partial(replace, kernel=always_accepting_kernel)
    ),
}
