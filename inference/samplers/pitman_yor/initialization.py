"""Chain initialisation: jittered Kneser-Ney discounts, and approximately the implied table counts.

Discounts and table counts are strongly coupled, so a poor initial state costs many sweeps.
"""

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import expit

from slu_prob.inference.mcmc.driver import Sampler
from slu_prob.inference.runtime.random import to_numpy_generator
from slu_prob.inference.runtime.shapes import pad_array
from slu_prob.inference.samplers.pitman_yor.franchise import (
    Franchise,
    FranchiseLayer,
    add_child_tables,
    get_free_layers,
)
from slu_prob.inference.samplers.pitman_yor.joint import PitmanYorData, PitmanYorState
from slu_prob.inference.samplers.pitman_yor.kernel import PitmanYorKernel

_N_ROUNDS = 5
_ODDS_RANGE = 2, 10  # of a discount; repeated texts would put Kneser-Ney's estimate at 0
_JITTER_SCALE = 0.1  # of a discount's logit


def build_pitman_yor_sampler(
    kernel: PitmanYorKernel, data: PitmanYorData
) -> Sampler[PitmanYorState]:
    """Return the sampler of ``kernel`` and ``data``, which initialises chains in NumPy."""
    franchise = jax.device_get(data.franchise)

    def init(key: Array) -> PitmanYorState:
        return _initialize_state(to_numpy_generator(key), kernel, franchise)

    return Sampler(init, kernel, data)


def _initialize_state(
    generator: np.random.Generator, kernel: PitmanYorKernel, franchise: Franchise
) -> PitmanYorState:
    """Alternate between the predictive distributions and approximate table counts given them."""
    layers = get_free_layers(franchise)
    jitter = generator.normal(0, _JITTER_SCALE, len(layers))
    strengths = np.full(len(layers), kernel.strength or generator.lognormal(0, 0.5, len(layers)))
    discounts = np.full(len(layers), kernel.discount or 0.5)
    rates = [np.zeros(len(layer.parents)) for layer in layers]
    tables = [np.ones_like(layer.parents) for layer in layers]

    def seat_customers(k: int, n: Int[np.ndarray, " cells"]) -> Int[np.ndarray, " cells"]:
        """Sample table counts whose mean is exact for two customers and in the limit of many."""
        if kernel.discount is None:
            n_singletons, n_doubletons = (
                franchise.n_single_cells[k] + (n == 1).sum(),
                (n == 2).sum(),
            )
            odds = np.clip((n_singletons + 1) / (2 * n_doubletons + 1), *_ODDS_RANGE)
            discounts[k] = expit(np.log(odds) + jitter[k])
        join_weight = 1 - discounts[k] + max(discounts[k], 0.5) * np.maximum(n - 2, 0)
        extra_tables = (n - 1) * rates[k] / (rates[k] + join_weight)
        tables[k] = np.minimum(1 + (extra_tables + generator.random(len(n))).astype(np.int32), n)
        return tables[k]

    for _ in range(_N_ROUNDS):
        customers = add_child_tables(layers, [layer.observed for layer in layers], seat_customers)
        seat_customers(0, customers[0])
        rates = _compute_table_rates(franchise, layers, customers, tables, discounts, strengths)

    padded = (
        [pad_array(counts, franchise.parents.shape[1]) for counts in by_layer]
        for by_layer in (tables, customers)
    )
    hyperparameters = np.array([discounts, strengths], np.float32)
    return PitmanYorState(*jax.device_put([*map(np.stack, padded), *hyperparameters]))


def _compute_table_rates(
    franchise: Franchise,
    layers: list[FranchiseLayer],
    customers: list[np.ndarray],
    tables: list[np.ndarray],
    discounts: Float[np.ndarray, " layers"],
    strengths: Float[np.ndarray, " layers"],
) -> list[Float[np.ndarray, " cells"]]:
    """Return the weight of a new table in each cell: (θ + d T) times the parent's probability."""
    rates, probabilities = [], [np.exp(franchise.log_base[:1])]
    for k, (parent_layer, restaurants, parents, _) in enumerate(layers):
        n, t, n_single = customers[k], tables[k], franchise.n_single[k]
        n_total, t_total = (n_single + np.bincount(restaurants, x, len(n_single)) for x in (n, t))
        base = probabilities[1 + parent_layer][parents] if k else probabilities[0]
        rates.append((strengths[k] + discounts[k] * t_total[restaurants]) * base)
        discounted = n - discounts[k] * t
        probabilities.append((discounted + rates[k]) / (strengths[k] + n_total[restaurants]))
    return rates
