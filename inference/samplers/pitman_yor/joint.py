"""The joint density of the data, the table counts, the discounts and the strengths.

Teh, "A Bayesian Interpretation of Interpolated Kneser-Ney". A restaurant with N customers at T
tables, of which n and t serve each of its W dishes, contributes

    θ (θ + d) ··· (θ + (T − 1) d) / [θ (θ + 1) ··· (θ + N − 1)] · ∏ S(n, t)
        = B(θ, N) / B(θ/d, T) · d^W · ∏ P(n, t)  ×  Γ(T) / Γ(N) · ∏ Γ(n) / Γ(t)

where `stirling` defines S and P. Only the factors before the × involve d or θ.
"""

from typing import NamedTuple, cast

import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int

from slu_prob.inference.runtime.numerics import log_beta, matmul, take_clipped
from slu_prob.inference.samplers.pitman_yor.franchise import Franchise, FranchiseBounds
from slu_prob.inference.samplers.pitman_yor.stirling import log_table_prob


class PitmanYorPriors(NamedTuple):
    discount: tuple[float, float]  # of a beta distribution
    strength: tuple[float, float]  # a log-normal's median, and the scale of its log


class PitmanYorData(NamedTuple):
    franchise: Franchise
    priors: PitmanYorPriors


class PitmanYorState(NamedTuple):
    tables: Int[Array, "layers cells"]
    customers: Int[Array, "layers cells"]  # determined by `tables`
    discount: Float[Array, " layers"]
    strength: Float[Array, " layers"]


class TotalsHistogram(NamedTuple):
    """Restaurant totals, and the number of restaurants that have each."""

    values: Float[Array, " n"]
    frequencies: Float[Array, " n"]

    @classmethod
    def from_counts(
        cls, counts: Int[Array, " cells"], layer: Franchise, bounds: FranchiseBounds
    ) -> "TotalsHistogram":
        """Bin all but the first ``bounds.side`` restaurants, whose totals can reach that bound."""
        totals, side = sum_by_restaurant(counts, layer), bounds.side
        binned = jnp.zeros(side, jnp.int32).at[totals[side:]].add(layer.copies[side:])
        values = jnp.maximum(jnp.append(totals[:side], jnp.arange(side)), 1)
        return cls(
            *(x.astype(jnp.float32) for x in (values, jnp.append(layer.copies[:side], binned)))
        )


def sum_by_restaurant(counts: Int[Array, " cells"], layer: Franchise) -> Int[Array, " restaurants"]:
    """Sum ``counts`` by restaurant: N for customer counts, or T for table counts."""
    return layer.n_single.at[layer.restaurants].add(counts)


def compute_restaurant_terms(
    discount: Array,
    strength: Array,
    customers: TotalsHistogram,
    tables: TotalsHistogram,
    layer: Franchise,
    priors: PitmanYorPriors,
) -> Float[Array, " terms"]:
    """Return the log terms that involve d or θ, except P.

    They are not summed, so that samplers can subtract term by term. The priors are densities of
    logit d and log θ, up to a constant.
    """
    (a, b), (median, scale) = priors
    return jnp.hstack(
        [
            customers.frequencies * log_beta(strength, customers.values),
            -tables.frequencies * log_beta(strength / discount, tables.values),
            layer.n_dishes * jnp.log(discount),
            a * jnp.log(discount) + b * jnp.log1p(-discount),
            -0.5 * (jnp.log(strength / median) / scale) ** 2,
        ]
    )


def log_joint(
    state: PitmanYorState, data: PitmanYorData, bounds: FranchiseBounds
) -> Float[Array, ""]:
    """Return the log joint density of the data and ``state``.

    Parameters
    ----------
    state : PitmanYorState
        The table counts, discounts and strengths.
    data : PitmanYorData
        The franchise and the hyperpriors.
    bounds : FranchiseBounds
        The static sizes from `pack_franchise`.

    Returns
    -------
    Array of shape ()
        The density over logit d and log θ, up to a constant.
    """
    log_probs = lax.map(
        lambda layer_state: log_table_prob(
            layer_state.discount, layer_state.customers, layer_state.tables, bounds
        ),
        state,
    )
    return log_joint_from_probs(log_probs, state, data, bounds)


def log_joint_from_probs(
    log_probs: Float[Array, "layers cells"],
    state: PitmanYorState,
    data: PitmanYorData,
    bounds: FranchiseBounds,
) -> Float[Array, ""]:
    """Return `log_joint`, given each cell's precomputed log P(n, t)."""
    log_gamma = build_log_gamma_table(bounds)

    def log_layer_density(parts: tuple[Array, PitmanYorState, Franchise]) -> Array:
        log_probs, (t, n, discount, strength), layer = parts
        customers, tables = (
            TotalsHistogram.from_counts(n, layer, bounds),
            TotalsHistogram.from_counts(t, layer, bounds),
        )
        return (
            compute_restaurant_terms(
                discount, strength, customers, tables, layer, data.priors
            ).sum()
            + (log_probs + take_clipped(log_gamma, n) - take_clipped(log_gamma, t)).sum()
            + matmul(tables.frequencies, gammaln(tables.values) + tables.values * layer.log_base)
            - matmul(customers.frequencies, gammaln(customers.values))
        )

    return jnp.sum(lax.map(log_layer_density, (log_probs, state, data.franchise)))


def build_log_gamma_table(bounds: FranchiseBounds) -> Float[Array, " customers"]:
    """Return log Γ(n) for every count that a cell can have, and 0 for padding."""
    return cast(Array, lax.optimization_barrier(gammaln(jnp.arange(bounds.customers).clip(1.0))))
