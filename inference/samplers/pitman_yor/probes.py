"""A kernel that also reports the log probabilities of fixed probe words in their contexts."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from slu_prob.inference.mcmc.driver import SweepInfo
from slu_prob.inference.samplers.pitman_yor.franchise import Franchise
from slu_prob.inference.samplers.pitman_yor.joint import (
    PitmanYorData,
    PitmanYorState,
    sum_by_restaurant,
)
from slu_prob.inference.samplers.pitman_yor.kernel import PitmanYorKernel

NONE = -1


class WordProbes(NamedTuple):
    """Each probe word's location in each layer. Cell indices refer to free cells, or are `NONE`."""

    cell: Int[Array, "layers words"]
    is_single: Int[Array, "layers words"]  # whether it has a cell that is not free
    neighbour: Int[Array, "layers words"]  # any cell of its restaurant
    n_dishes: Int[Array, "layers words"]  # of its restaurant


@dataclass(frozen=True)
class ProbedKernel:
    """A `PitmanYorKernel` whose info also has ``probes``: log probabilities by (layer, word)."""

    kernel: PitmanYorKernel

    def __call__(
        self, key: Array, state: PitmanYorState, data: tuple[PitmanYorData, WordProbes]
    ) -> tuple[PitmanYorState, SweepInfo]:
        model_data, probes = data
        state, info = self.kernel(key, state, model_data)
        return state, info | {
            "probes": jnp.log(_predict_probes(state, model_data.franchise, probes))
        }


def _predict_probes(
    state: PitmanYorState, franchise: Franchise, probes: WordProbes
) -> Float[Array, "layers words"]:
    """Return each probe word's probability in each layer."""
    discounted, backoff_weight = jax.lax.map(
        lambda parts: _compute_weights(*parts), (state, franchise, probes)
    )
    probabilities = jnp.full_like(discounted, jnp.exp(franchise.log_base[0]))
    for k in range(len(probabilities)):
        probabilities = probabilities.at[k].set(
            discounted[k] + backoff_weight[k] * probabilities[franchise.parent_layer[k]]
        )
    return probabilities


def _compute_weights(
    layer_state: PitmanYorState, layer: Franchise, probes: WordProbes
) -> tuple[Array, Array]:
    def read_counts(counts: Array) -> tuple[Array, Array]:
        totals = sum_by_restaurant(counts, layer)[layer.restaurants[probes.neighbour]]
        return (
            jnp.where(probes.cell == NONE, probes.is_single, counts[probes.cell]),
            jnp.where(probes.neighbour == NONE, probes.n_dishes, totals),
        )

    (n, n_total), (t, t_total) = read_counts(layer_state.customers), read_counts(layer_state.tables)
    total = layer_state.strength + n_total
    return (n - layer_state.discount * t) / total, (
        layer_state.strength + layer_state.discount * t_total
    ) / total
