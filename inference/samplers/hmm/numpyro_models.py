"""The back-off HMM in NumPyro: the full model for NUTS or SVI, and a Gibbs block of `HMCGibbs`."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro import distributions

from slu_prob.inference.samplers.hmm import backoff
from slu_prob.inference.samplers.hmm import kernel as hmm
from slu_prob.inference.samplers.hmm.backoff import (
    BackoffHierarchy,
    BackoffLevel,
    compute_pseudocounts,
    flatten_cells,
)

SEATING = "seating"  # the site that holds each cell's customers and tables


def collapsed_model(data: hmm.HMMData, log_concentration: Array) -> None:
    """Define the likelihood of the concentrations: the seating, with the rows integrated out."""
    hierarchy = data.hierarchy
    # Only `update_seating` updates this site, so its distribution only sets the initial value.
    customer_counts = backoff.initialize_draw(jax.random.key(0), hierarchy, data.counts).counts
    start = jnp.stack([customer_counts, jnp.minimum(customer_counts, 1)]).astype(float)
    seating = numpyro.sample(SEATING, distributions.Delta(start, event_dim=3).mask(False))
    n_customers, n_tables = (backoff.sum_by_row(hierarchy, counts) for counts in seating)
    by_group = backoff.log_seating(hierarchy.group, n_customers, n_tables, log_concentration)
    numpyro.factor("tables", by_group.sum())


def update_seating(
    key: Array, data: hmm.HMMData, seating: Array, log_concentration: Array
) -> Array:
    """Sample the rows, the hidden paths and then a new seating, with the concentrations fixed."""
    row_key, path_key, table_key = jax.random.split(key, 3)
    draw = backoff.draw_rows(row_key, data.hierarchy, seating[0], log_concentration)
    counts, _ = hmm.draw_paths(path_key, flatten_cells(draw.log_cell), data)
    return jnp.stack(backoff.draw_seating(table_key, data.hierarchy, draw, counts)).astype(float)


def model(data: hmm.HMMData, log_concentration: Array) -> Array:
    """Define the full model, given the concentrations.

    The site ``rows_<level>_<width>`` holds the rows of a level that have ``width`` outcomes.

    Parameters
    ----------
    data : HMMData
        The hierarchy and the sequences. It must be concrete, not traced by JAX.
    log_concentration : Array of shape (n_groups,)
        The log of each group's concentration.

    Returns
    -------
    Array of shape (n_traced,)
        The probabilities of the cells in ``data.traced``.
    """
    hierarchy = data.hierarchy
    concentration = jnp.exp(log_concentration)[hierarchy.group]
    n_cells = hierarchy.levels.row.shape[1]
    by_level = [jnp.zeros(n_cells)]
    for depth, level in enumerate(split_levels(hierarchy)):
        shapes = jnp.concatenate(compute_pseudocounts(level, by_level[-1], concentration))
        logs = jnp.full(len(shapes), -jnp.inf)
        for outcomes in group_rows_by_width(level):
            prior = distributions.Dirichlet(shapes[outcomes]).to_event(1)
            rows = numpyro.sample(f"rows_{depth}_{outcomes.shape[1]}", prior)
            logs = logs.at[outcomes].set(jnp.log(rows))
        for outcomes in group_rows_by_width(level, deterministic=True):
            logs = logs.at[outcomes].set(0)
        by_level.append(logs[:n_cells])
    log_cell = flatten_cells(jnp.stack(by_level[1:]))
    numpyro.factor("words", hmm.log_likelihood(log_cell, data))
    return jnp.exp(log_cell[data.traced])


def split_levels(hierarchy: BackoffHierarchy) -> list[BackoffLevel]:
    return [
        BackoffLevel(*columns) for columns in zip(*map(np.asarray, hierarchy.levels), strict=True)
    ]


def group_rows_by_width(level: BackoffLevel, deterministic: bool = False) -> Iterator[np.ndarray]:
    """Yield one (row, outcome) array per width, which indexes a level's cells, then remainders.

    Rows with one outcome are not random variables. ``deterministic`` selects these instead.
    """
    is_cell = np.asarray(level.log_fraction) > -np.inf
    row = np.r_[level.row, np.arange(len(level.has_remainder))]
    is_used = np.isin(np.arange(len(level.has_remainder)), np.asarray(level.row)[is_cell])
    outcomes = np.flatnonzero(np.r_[is_cell, is_used & np.asarray(level.has_remainder)])
    outcomes = outcomes[np.argsort(row[outcomes], kind="stable")]
    widths = np.bincount(row[outcomes])[row[outcomes]]
    for width in np.unique(widths[(widths == 1) == deterministic]):
        yield outcomes[widths == width].reshape(-1, width)
