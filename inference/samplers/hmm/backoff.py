"""Gibbs updates for a back-off hierarchy of Dirichlet rows.

A row is Dirichlet(concentration * base), and its base comes from a row of the level above. Only
outcomes that the data can use have a cell. A row's other outcomes are aggregated into its
remainder, which leaves the cells' distribution unchanged. Teh, Jordan, Beal and Blei,
"Hierarchical Dirichlet Processes".

With all concentrations fixed, the top-level rows are overrelaxed: a Metropolis step reflects them
about their mean.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_max, segment_sum
from jax.scipy.special import betaln, gammaln
from jax.scipy.stats import norm
from jaxtyping import Bool, Float, Int

from slu_prob.inference.mcmc.slice_sampling import slice_sample
from slu_prob.inference.runtime.profile import CPU_PROFILE, DeviceProfile
from slu_prob.inference.runtime.random import sample_log_gamma

# Two sentinel cells after all levels, for deterministic events.
CERTAIN, IMPOSSIBLE = -2, -1
REFRESH_PROBABILITY = 0.1  # the fraction of overrelaxed cells that a sweep resamples

Counts = Int[Array, " all_cells"]
type LevelFunction = Callable[[Array, Array], Array]


class BackoffLevel(NamedTuple):
    """One level's cells. A cell's base is its ``parent``'s probability times its fraction.

    Padding has a fraction of 0. ``has_remainder`` is false if a row's cells cover all its outcomes.
    """

    row: Int[Array, "*level cell"]
    parent: Int[Array, "*level cell"]
    log_fraction: Float[Array, "*level cell"]
    has_remainder: Bool[Array, "*level row"]


class BackoffHierarchy(NamedTuple):
    """Levels from the top down, stacked so that they share one compiled step.

    Row indices are global across levels, and the rows of a ``group`` share one concentration. Its
    log has a normal prior, or is fixed at ``prior_mean`` where ``prior_scale`` is 0.
    """

    levels: BackoffLevel
    group: Int[Array, " row"]
    prior_mean: Float[Array, " group"]
    prior_scale: Float[Array, " group"]
    profile: DeviceProfile = CPU_PROFILE


class HierarchyDraw(NamedTuple):
    """Log probabilities, and the counts that they were drawn from."""

    log_cell: Float[Array, "level cell"]
    log_rest: Float[Array, "level row"]
    counts: Int[Array, "level cell"]
    log_concentration: Float[Array, " group"]


def flatten_cells(log_cell: Float[Array, "level cell"]) -> Float[Array, " all_cells"]:
    """Put cell i of level d at index i * n_levels + d, and append `CERTAIN` and `IMPOSSIBLE`."""
    return jnp.concatenate([log_cell.T.ravel(), jnp.array([0, -jnp.inf])])


def initialize_draw(key: Array, hierarchy: BackoffHierarchy, counts: Counts) -> HierarchyDraw:
    """Return random concentrations, and smoothed mean rows in which no cell is negligible."""
    noise = jax.random.normal(key, hierarchy.prior_mean.shape)
    log_concentration = hierarchy.prior_mean + jnp.minimum(hierarchy.prior_scale, 1) * noise
    customer_counts, _ = _propagate_counts_up(
        hierarchy, counts, lambda _, customers: jnp.minimum(customers, 1)
    )
    return _propagate_rows_down(
        hierarchy, customer_counts, log_concentration, lambda _, shapes: jnp.log(shapes)
    )


def update_draw(
    key: Array, hierarchy: BackoffHierarchy, draw: HierarchyDraw, counts: Counts
) -> HierarchyDraw:
    """Sample table counts from the bottom up, then concentrations, then rows from the top down.

    Parameters
    ----------
    key : Array
        The PRNG key.
    hierarchy : BackoffHierarchy
        The structure and the hyperpriors.
    draw : HierarchyDraw
        The current rows and concentrations.
    counts : Array of shape (n_levels * n_cells + 2,)
        The event count of each cell, in the order of `flatten_cells`.

    Returns
    -------
    HierarchyDraw
        The new rows and concentrations.
    """
    table_keys, concentration_keys, row_keys = jax.random.split(key, (3, len(draw.counts)))
    prior_counts, _ = _compute_all_pseudocounts(hierarchy, draw)
    has_inferred = (hierarchy.prior_scale > 0).any()

    def draw_tables(depth: Array, customers: Array) -> Array:
        tables: Array = lax.cond(  # the top level's tables affect only concentrations
            (depth > 0) | has_inferred,
            lambda: count_tables(
                table_keys[depth], customers, prior_counts[depth], hierarchy.profile
            ),
            lambda: customers,
        )
        return tables

    def draw_weights(depth: Array, shapes: Array) -> Array:
        # Any other row was marginalised in an earlier step, so its old value is invalid.
        row = jnp.concatenate([hierarchy.levels.row[0], jnp.arange(len(hierarchy.group))])
        old = jnp.concatenate([draw.log_cell[0], draw.log_rest[0]])
        weights: Array = lax.cond(
            (depth > 0) | has_inferred,
            lambda: sample_log_gamma(row_keys[depth], shapes),
            lambda: _sample_overrelaxed(row_keys[depth], shapes, old, row, len(hierarchy.group)),
        )
        return weights

    customer_counts, tables = _propagate_counts_up(hierarchy, counts, draw_tables)
    log_concentration = lax.cond(
        has_inferred,
        lambda: _draw_concentrations(
            concentration_keys[0], hierarchy, draw, customer_counts, tables
        ),
        lambda: hierarchy.prior_mean,
    )
    return _propagate_rows_down(hierarchy, customer_counts, log_concentration, draw_weights)


def draw_rows(
    key: Array, hierarchy: BackoffHierarchy, customer_counts: Array, log_concentration: Array
) -> HierarchyDraw:
    """Sample the rows, as `update_draw` does last, for a caller that samples the concentrations."""
    return _propagate_rows_down(
        hierarchy,
        customer_counts,
        log_concentration,
        lambda depth, shapes: sample_log_gamma(jax.random.fold_in(key, depth), shapes),
    )


def draw_seating(
    key: Array, hierarchy: BackoffHierarchy, draw: HierarchyDraw, counts: Counts
) -> tuple[Int[Array, "level cell"], Int[Array, "level cell"]]:
    """Sample each cell's customer and table counts, as `update_draw` does first."""
    prior_counts, _ = _compute_all_pseudocounts(hierarchy, draw)

    def draw_tables(depth: Array, customers: Array) -> Array:
        level_key = jax.random.fold_in(key, depth)
        return count_tables(level_key, customers, prior_counts[depth], hierarchy.profile)

    return _propagate_counts_up(hierarchy, counts, draw_tables)


def sum_by_row(hierarchy: BackoffHierarchy, counts: Int[Array, "level cell"]) -> Int[Array, " row"]:
    return segment_sum(counts.ravel(), hierarchy.levels.row.ravel(), len(hierarchy.group))


def log_seating(
    group: Array, n_customers: Array, n_tables: Array, log_concentration: Array
) -> Float[Array, " group"]:
    """Return each group's log likelihood, with the rows' probabilities integrated out.

    A row with n customers at m tables contributes α^m B(α, n).
    """
    log_beta = betaln(jnp.exp(log_concentration)[group], jnp.maximum(n_customers, 1))
    rows = n_tables * log_concentration[group] + log_beta
    return segment_sum(jnp.where(n_customers > 0, rows, 0), group, len(log_concentration))


def log_prior(hierarchy: BackoffHierarchy, draw: HierarchyDraw) -> Float[Array, ""]:
    """Return the log prior density of the log concentrations and of the rows' log ratios."""

    def log_dirichlet_terms(shapes: Array, log_probability: Array) -> Array:
        is_valid = (shapes > 0) & jnp.isfinite(log_probability)
        return jnp.where(is_valid, shapes * log_probability - gammaln(shapes), 0)

    cell, remainder = _compute_all_pseudocounts(hierarchy, draw)
    # At every level except its own a row is only a remainder, and these two terms cancel.
    rows = gammaln(jnp.exp(draw.log_concentration))[hierarchy.group] + log_dirichlet_terms(
        remainder, draw.log_rest
    )
    by_group = _log_hyperprior(hierarchy, draw.log_concentration)
    return log_dirichlet_terms(cell, draw.log_cell).sum() + rows.sum() + by_group.sum()


def count_tables(
    key: Array,
    customers: Int[Array, " cell"],
    prior_counts: Float[Array, " cell"],
    profile: DeviceProfile,
) -> Int[Array, " cell"]:
    """Sample each cell's table count by seating its customers in a Chinese restaurant.

    A cell's first customer opens a table. The remaining customers of all cells are concatenated and
    processed in fixed-size blocks, so that no array shape depends on their number.
    """
    block_size = max(len(customers), profile.min_seating_block)
    queued = jnp.maximum(customers - 1, 0)
    ends = jnp.cumsum(queued)

    def seat_block(i: Array, tables: Array) -> Array:
        position = i * block_size + jnp.arange(block_size)
        cell = jnp.minimum(jnp.searchsorted(ends, position, side="right"), len(customers) - 1)
        n_seated = customers[cell] - (ends[cell] - position)
        probability = prior_counts[cell] / (prior_counts[cell] + n_seated)
        is_new_table = jax.random.uniform(jax.random.fold_in(key, i), (block_size,)) < probability
        return tables.at[cell].add((is_new_table & (position < ends[-1])).astype(tables.dtype))

    return cast(
        Array, lax.fori_loop(0, -(-ends[-1] // block_size), seat_block, jnp.minimum(customers, 1))
    )


def _sample_overrelaxed(key: Array, shapes: Array, old: Array, row: Array, n_rows: int) -> Array:
    """Sample log weights of Dirichlet rows, mostly on the opposite side of the mean from ``old``.

    Hidden paths and rows are strongly coupled, and this nearly doubles the step length. A row times
    a gamma-distributed total is a vector of independent gamma variates. The cube root of each is
    almost normal, so its reflection is a Metropolis proposal that is rarely rejected. Cells with a
    shape of at most 1, and a random `REFRESH_PROBABILITY` of the others, are sampled independently.
    """
    gamma_key, uniform_key = jax.random.split(key)
    samples = sample_log_gamma(
        gamma_key, jnp.concatenate([shapes, segment_sum(shapes, row, n_rows)])
    )
    independent, log_total = samples[: len(shapes)], samples[len(shapes) :]
    refresh_uniform, accept_uniform = jax.random.uniform(uniform_key, (2, len(shapes)))

    centre = shapes - 1 / 3
    current = old + log_total[row] - jnp.log(centre)
    proposed = 3 * jnp.log1p(-jnp.expm1(current / 3))  # NaN, so rejected, outside the support
    log_ratio = centre * (proposed - jnp.expm1(proposed) - current + jnp.expm1(current))
    updated = jnp.where(jnp.log(accept_uniform) < log_ratio, proposed, current) + jnp.log(centre)
    return jnp.where((shapes > 1) & (refresh_uniform > REFRESH_PROBABILITY), updated, independent)


def _propagate_counts_up(
    hierarchy: BackoffHierarchy, counts: Counts, to_tables: LevelFunction
) -> tuple[Array, Array]:
    """Return each cell's customer and table counts. A table is a customer of the cell's parent."""
    parents = hierarchy.levels.parent
    direct = counts[:CERTAIN].reshape(-1, len(parents)).T

    def visit_level(child_tables: Array, depth: Array) -> tuple[Array, tuple[Array, Array]]:
        customers = direct[depth] + child_tables
        tables = to_tables(depth, customers)
        return segment_sum(tables, parents[depth], len(tables)), (customers, tables)

    return lax.scan(visit_level, jnp.zeros_like(direct[0]), jnp.arange(len(parents)), reverse=True)[
        1
    ]


def _propagate_rows_down(
    hierarchy: BackoffHierarchy,
    customer_counts: Array,
    log_concentration: Array,
    to_log_weights: LevelFunction,
) -> HierarchyDraw:
    """Compute each level's rows from their Dirichlet parameters, given the level above."""
    concentration = jnp.exp(log_concentration)[hierarchy.group]
    n_levels, n_cells = customer_counts.shape

    def visit_level(
        log_parent: Array, inputs: tuple[Array, BackoffLevel]
    ) -> tuple[Array, tuple[Array, Array]]:
        depth, level = inputs
        cell, remainder = compute_pseudocounts(level, log_parent, concentration)
        weights = to_log_weights(depth, jnp.concatenate([cell + customer_counts[depth], remainder]))
        log_cell, log_rest = _normalize_rows(level.row, weights[:n_cells], weights[n_cells:])
        return log_cell, (log_cell, log_rest)

    rows = lax.scan(visit_level, jnp.zeros(n_cells), (jnp.arange(n_levels), hierarchy.levels))[1]
    return HierarchyDraw(*rows, customer_counts, log_concentration)


def _draw_concentrations(
    key: Array,
    hierarchy: BackoffHierarchy,
    draw: HierarchyDraw,
    customer_counts: Array,
    tables: Array,
) -> Array:
    is_inferred = hierarchy.prior_scale > 0
    n_customers, n_tables = sum_by_row(hierarchy, customer_counts), sum_by_row(hierarchy, tables)

    def log_density(x: Array) -> Array:
        likelihood = log_seating(hierarchy.group, n_customers, n_tables, x)
        return jnp.where(is_inferred, likelihood + _log_hyperprior(hierarchy, x), 0)

    samples = slice_sample(key, log_density, draw.log_concentration)
    return jnp.where(is_inferred, samples, hierarchy.prior_mean)


def _log_hyperprior(hierarchy: BackoffHierarchy, log_concentration: Array) -> Array:
    density = norm.logpdf(log_concentration, hierarchy.prior_mean, hierarchy.prior_scale)
    return jnp.where(hierarchy.prior_scale > 0, density, 0)


def compute_pseudocounts(
    level: BackoffLevel, log_parent: Array, concentration: Array
) -> tuple[Array, Array]:
    """Return the Dirichlet parameters of each cell of ``level``, and of each row's remainder."""
    base = jnp.exp(level.log_fraction + log_parent[level.parent])
    remainder = jnp.maximum(1 - segment_sum(base, level.row, len(concentration)), 0)
    return concentration[level.row] * base, concentration * remainder * level.has_remainder


def _compute_all_pseudocounts(
    hierarchy: BackoffHierarchy, draw: HierarchyDraw
) -> tuple[Array, Array]:
    log_parent = jnp.roll(draw.log_cell, 1, axis=0).at[0].set(0)
    concentration = jnp.exp(draw.log_concentration)[hierarchy.group]
    return jax.vmap(compute_pseudocounts, (0, 0, None))(hierarchy.levels, log_parent, concentration)


def _normalize_rows(row: Array, log_cell: Array, log_rest: Array) -> tuple[Array, Array]:
    row_max = jnp.maximum(segment_max(log_cell, row, len(log_rest)), log_rest)
    mass = segment_sum(jnp.exp(log_cell - row_max[row]), row, len(log_rest))
    log_mass = jnp.log(mass + jnp.exp(log_rest - row_max))
    return log_cell - row_max[row] - log_mass[row], log_rest - row_max - log_mass
