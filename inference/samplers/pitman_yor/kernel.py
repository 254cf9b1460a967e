"""An exact sweep over table counts, discounts and strengths, one whole layer at a time.

Two sets of auxiliary variables make a layer's cells independent. A gamma variable for each
restaurant replaces Γ(θ/d + T), which couples its dishes. A Dirichlet draw of each parent
restaurant's distribution replaces Γ(θ + N), which couples its children. A Pitman-Yor posterior is
not exactly Dirichlet, so each cell takes a Gibbs step given both, and then each parent cell accepts
or rejects its children's steps by the remaining factor.

Sweep time grows with the number of repeated n-grams, and with each layer's maximum customer count
times its maximum table count.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from slu_prob.inference.mcmc.driver import SweepInfo
from slu_prob.inference.mcmc.slice_sampling import slice_sample
from slu_prob.inference.runtime.numerics import log_rising, take_clipped
from slu_prob.inference.runtime.random import sample_log_gamma
from slu_prob.inference.samplers.pitman_yor.franchise import Franchise, FranchiseBounds
from slu_prob.inference.samplers.pitman_yor.joint import (
    PitmanYorData,
    PitmanYorState,
    TotalsHistogram,
    build_log_gamma_table,
    compute_restaurant_terms,
    log_joint_from_probs,
    sum_by_restaurant,
)
from slu_prob.inference.samplers.pitman_yor.stirling import log_table_prob

N_CANDIDATES = 4  # candidate table counts per cell, including the current one

CellCounts = Int[Array, " cells"]
CellLogs = Float[Array, " cells"]


class _LayerCarry(NamedTuple):
    """The state, and the results of the layers visited so far that their children need."""

    state: PitmanYorState
    log_probs: Float[Array, "layers cells"]  # log P(n, t)
    bases: Float[Array, "layers cells"]  # probabilities in the parent, to tune the Dirichlet draws


@dataclass(frozen=True)
class PitmanYorKernel:
    """The Gibbs kernel of the hierarchical Pitman-Yor process.

    Parameters
    ----------
    bounds : FranchiseBounds
        The static sizes from `pack_franchise`.
    discount, strength : float, optional
        A fixed value for all layers. With None, each layer's value is inferred.
    """

    bounds: FranchiseBounds
    discount: float | None = None
    strength: float | None = None

    def __call__(
        self, key: Array, state: PitmanYorState, data: PitmanYorData
    ) -> tuple[PitmanYorState, SweepInfo]:
        """Run one sweep.

        Parameters
        ----------
        key : Array
            The PRNG key.
        state : PitmanYorState
            The current state.
        data : PitmanYorData
            The franchise and the hyperpriors.

        Returns
        -------
        state : PitmanYorState
            The next state.
        info : dict of str to Array
            ``discount``, ``strength`` and ``n_tables`` of shape (n_layers,), the log joint density
            ``lp``, and ``acceptance_rate``.
        """
        franchise = data.franchise
        log_gammas = build_log_gamma_table(self.bounds)

        def visit_layer(carry: _LayerCarry, k: Array) -> tuple[_LayerCarry, tuple[Array, Array]]:
            parent_key, propose_key, accept_key, hyper_key = jax.random.split(
                jax.random.fold_in(key, k), 4
            )
            state, log_probs, bases = carry
            parent_index, is_root = franchise.parent_layer[k], k == 0
            layer_state, layer = jax.tree.map(lambda x: x[k], (state, franchise))
            parent, parent_layer = jax.tree.map(lambda x: x[parent_index], (state, franchise))

            shapes, totals, log_weights = _draw_parents(
                parent_key, parent, parent_layer, bases[parent_index], self.bounds
            )
            log_weights = jnp.where(
                is_root, layer.log_base, take_clipped(log_weights, layer.parents)
            )
            proposed, old_log_probs, new_log_probs = self._propose_tables(
                propose_key, layer_state, layer, log_weights, log_gammas
            )

            moves = jnp.where(is_root, 0, proposed - layer_state.tables)
            change = jnp.zeros_like(moves).at[layer.parents].add(moves)
            n = jnp.where(change == 0, 0, parent.customers + change)
            parent_log_probs = log_table_prob(parent.discount, n, parent.tables, self.bounds)
            accepted = (change != 0) & _accept_changes(
                accept_key, parent, shapes, change, parent_log_probs - log_probs[parent_index]
            )
            is_applied = take_clipped(accepted | (change == 0), layer.parents)
            change = jnp.where(accepted, change, 0)
            log_probs = log_probs.at[parent_index].set(
                jnp.where(accepted, parent_log_probs, log_probs[parent_index])
            )

            layer_state, layer_log_probs = self._draw_hyperparameters(
                hyper_key,
                layer_state._replace(tables=jnp.where(is_applied, proposed, layer_state.tables)),
                jnp.where(is_applied, new_log_probs, old_log_probs),
                PitmanYorData(layer, data.priors),
            )
            state = jax.tree.map(lambda x, row: x.at[k].set(row), state, layer_state)
            base = jnp.where(
                is_root,
                bases[0],
                _predict_from_parents(shapes, totals, change, parent_layer, layer),
            )
            carry = _LayerCarry(
                state._replace(customers=state.customers.at[parent_index].add(change)),
                log_probs.at[k].set(layer_log_probs),
                bases.at[k].set(base),
            )
            return carry, ((moves != 0).sum(), (~is_applied & (moves != 0)).sum())

        uniform = jnp.full(state.tables.shape, jnp.exp(franchise.log_base[0]))
        start = _LayerCarry(state, jnp.zeros_like(uniform), uniform)
        (state, log_probs, _), (n_moves, n_rejected) = lax.scan(
            visit_layer, start, jnp.arange(len(uniform))
        )
        return state, {
            "discount": state.discount,
            "strength": state.strength,
            "n_tables": state.tables.sum(axis=1) + franchise.n_single_cells,
            "lp": log_joint_from_probs(log_probs, state, data, self.bounds),
            "acceptance_rate": 1 - n_rejected.sum() / jnp.maximum(n_moves.sum(), 1),
        }

    def _propose_tables(
        self,
        key: Array,
        layer_state: PitmanYorState,
        layer: Franchise,
        log_weights: CellLogs,
        log_gammas: Float[Array, " customers"],
    ) -> tuple[CellCounts, CellLogs, CellLogs]:
        """Take a Gibbs step for each cell on a random, evenly spaced grid around its table count.

        Given the auxiliary variables, t has the weight P(n, t) · rate^t / Γ(t). Returns the new
        counts, and log P of the old and the new counts.
        """
        scale_key, choice_key = jax.random.split(key)
        t, n, discount, strength = layer_state
        shapes = strength / discount + sum_by_restaurant(t, layer)
        log_scales = _sample_log_gammas(scale_key, shapes, layer.n_restaurants, self.bounds)
        log_rates = jnp.where(n > 0, log_weights + take_clipped(log_scales, layer.restaurants), 0)

        grid_uniform, choice_uniform = jax.random.uniform(choice_key, (2, len(t)))
        stride_fraction, old_index = jnp.modf(N_CANDIDATES * grid_uniform)
        old_index = old_index.astype(jnp.int32)
        spread = jnp.sqrt(jnp.clip(n - 1, 0, jnp.exp(log_rates)))  # t lies near the rate
        stride = 1 + (stride_fraction**2 * spread).astype(jnp.int32)
        steps = stride * (jnp.arange(N_CANDIDATES)[:, None] - old_index)
        log_probs = log_table_prob(discount, n, t + steps, self.bounds)
        logs = jnp.unstack(log_probs - take_clipped(log_gammas, t + steps) + steps * log_rates)
        max_log = reduce(jnp.maximum, logs)
        *ends, total = accumulate(jnp.exp(log - max_log) for log in logs)
        new_index = sum(end <= choice_uniform * total for end in ends)
        old_log_probs, new_log_probs = (
            lax.select_n(index, *log_probs) for index in (old_index, new_index)
        )
        return t + stride * (new_index - old_index), old_log_probs, new_log_probs

    def _draw_hyperparameters(
        self, key: Array, layer_state: PitmanYorState, log_probs: CellLogs, data: PitmanYorData
    ) -> tuple[PitmanYorState, CellLogs]:
        """Take a slice-sampling step for one layer's logit d, then one for its log θ."""
        discount_key, strength_key = jax.random.split(key)
        t, n, discount, strength = layer_state
        layer = data.franchise
        fixed_arguments = (
            TotalsHistogram.from_counts(n, layer, self.bounds),
            TotalsHistogram.from_counts(t, layer, self.bounds),
            *data,
        )
        terms = compute_restaurant_terms(discount, strength, *fixed_arguments)

        def log_ratio(discount: Array, strength: Array) -> Array:
            return (compute_restaurant_terms(discount, strength, *fixed_arguments) - terms).sum()

        def log_discount_density(logit: Array) -> Array:
            candidate = jax.nn.sigmoid(logit)
            return (
                log_ratio(candidate, strength)
                + (log_table_prob(candidate, n, t, self.bounds) - log_probs).sum()
            )

        if self.discount is None:
            # The width is about ten standard deviations.
            width = jnp.minimum(40 * lax.rsqrt(layer.n_cells + 1.0), 4)
            logit = jax.scipy.special.logit(discount)
            discount = jax.nn.sigmoid(
                slice_sample(discount_key, log_discount_density, logit, width, log_density_at_x=0)
            )
            log_probs = log_table_prob(discount, n, t, self.bounds)
        if self.strength is None:
            log_strength = slice_sample(
                strength_key, lambda x: log_ratio(discount, jnp.exp(x)), jnp.log(strength), 4
            )
            strength = jnp.exp(log_strength)
        return PitmanYorState(t, n, discount, strength), log_probs


def _draw_parents(
    key: Array,
    parent: PitmanYorState,
    layer: Franchise,
    base: Float[Array, " cells"],
    bounds: FranchiseBounds,
) -> tuple[Float[Array, " cells"], Float[Array, " restaurants"], Float[Array, " cells"]]:
    """Sample a Dirichlet variate for each restaurant, centred on its predictive distribution.

    Returns the cells' shapes, the restaurants' total shapes θ + N, and the logs of the draws.
    """
    cell_key, residual_key = jax.random.split(key)
    t, n, discount, strength = parent
    backoff_mass = strength + discount * sum_by_restaurant(t, layer)
    base = jnp.where(n > 0, base, 0)
    shapes = n - discount * t + take_clipped(backoff_mass, layer.restaurants) * base
    residual_base = jnp.ones_like(backoff_mass).at[layer.restaurants].add(-base)
    residual_shapes = (1 - discount) * layer.n_single + backoff_mass * jnp.maximum(residual_base, 0)

    logs = _sample_log_gammas(cell_key, shapes, layer.n_cells, bounds)
    sums = jnp.exp(_sample_log_gammas(residual_key, residual_shapes, layer.n_restaurants, bounds))
    sums = sums.at[layer.restaurants].add(jnp.exp(logs))
    totals = strength + sum_by_restaurant(n, layer)
    return shapes, totals, logs - take_clipped(jnp.log(sums), layer.restaurants)


def _predict_from_parents(
    shapes: Array, totals: Array, change: CellCounts, parent_layer: Franchise, layer: Franchise
) -> Float[Array, " cells"]:
    """Return each cell's probability in its parent restaurant, after applying ``change``."""
    totals = totals.at[parent_layer.restaurants].add(change)
    return take_clipped(
        (shapes + change) / take_clipped(totals, parent_layer.restaurants), layer.parents
    )


def _accept_changes(
    key: Array, parent: PitmanYorState, shapes: Array, change: CellCounts, log_ratio: CellLogs
) -> Bool[Array, " cells"]:
    """Return which parent cells accept the ``change`` in their customer counts.

    Given the Dirichlet draw, a count has the weight S(n, t) / Γ(shape). ``log_ratio`` is the change
    in log P(n, t).
    """
    log_ratio += log_rising(parent.customers.astype(float), change) - log_rising(shapes, change)
    return jnp.log(jax.random.uniform(key, change.shape)) < log_ratio


def _sample_log_gammas(
    key: Array, shapes: Float[Array, " n"], n_used: Array, bounds: FranchiseBounds
) -> Float[Array, " n"]:
    """Sample logs of gamma variates in blocks, skipping the padding blocks after ``n_used``."""
    size = min(bounds.profile.max_gamma_block, len(shapes))

    def draw_block(block: Array, logs: Array) -> Array:
        block_shapes = lax.dynamic_slice_in_dim(shapes, block * size, size)
        samples = sample_log_gamma(jax.random.fold_in(key, block), block_shapes)
        return lax.dynamic_update_slice_in_dim(logs, samples, block * size, 0)

    return cast(
        Array, lax.fori_loop(0, -(-n_used // size), draw_block, jnp.full_like(shapes, -jnp.inf))
    )
