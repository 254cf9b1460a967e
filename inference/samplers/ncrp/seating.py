"""The prior over labels and paths: a Chinese restaurant under each node.

At the labelled level a parent has one restaurant for each label, and each may be capped: tables
past the cap open at the rate γg in place of γ. Seating n documents at tables of sizes m then has
probability ∏ rate · ∏ (m − 1)! / Z(n), with Z(n) the sum of that numerator over all seatings.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, logsumexp, xlogy
from jaxtyping import Bool, Float, Int

from slu_prob.inference.runtime.numerics import log_beta
from slu_prob.inference.samplers.ncrp.state import NULL_NODE, TreeNodes


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["n_labels", "label_concentration", "overflow_rate", "cap_polynomial"],
    meta_fields=["label_level"],
)
@dataclass(frozen=True)
class SeatingPrior:
    label_level: int
    n_labels: int  # arrays may be padded beyond this count
    label_concentration: float
    overflow_rate: float
    cap_polynomial: Float[Array, "customers cap"] | None  # None: no cap

    @property
    def cap(self) -> float:
        return np.inf if self.cap_polynomial is None else self.cap_polynomial.shape[1]

    def compute_table_rate(self, gamma: Array, level: Array, n_tables: Array) -> Array:
        """Return the weight of opening one more table at ``level``."""
        is_full = (level == self.label_level) & (n_tables >= self.cap)
        return jnp.where(is_full, self.overflow_rate, gamma)

    def log_normaliser(self, gamma: Array, level: Array, n: Array) -> Array:
        """Return log(Z(n) / (n − 1)!), for n > 0."""
        uncapped = -log_beta(n, gamma)
        if self.cap_polynomial is None:
            return uncapped
        powers = jnp.arange(1, self.cap + 1) * jnp.log(gamma)
        capped = logsumexp(self.cap_polynomial[n] + powers, axis=-1)
        return jnp.where(level == self.label_level, capped, uncapped)

    def compute_arrival_weights(
        self, gamma: Array, max_customers: int
    ) -> Float[Array, "2 customers"]:
        """Return Z(n) / Z(n + 1) for every n. Row 1 is for the labelled level, row 0 for others."""
        n = jnp.arange(max_customers)
        uncapped = 1 / (n + gamma)
        if self.cap_polynomial is None:
            return jnp.stack([uncapped, uncapped])
        log_z = partial(self.log_normaliser, gamma, jnp.array(self.label_level))
        capped = jnp.where(n > 0, jnp.exp(log_z(n) - log_z(n + 1)) / n, uncapped)
        return jnp.stack([uncapped, capped])


class RestaurantCounts(NamedTuple):
    """Customer and table counts by (parent, label). Unlabelled levels use column 0."""

    customers: Int[Array, "node label"]
    tables: Int[Array, "node label"]


def compute_cap_polynomial(cap: int, overflow_rate: float, max_customers: int) -> np.ndarray:
    """Return an array whose row n has the log coefficients of γ, γ², ... γ^cap in Z(n) / (n − 1)!.

    They are Stirling numbers of the first kind, and the last one sums all seatings with ``cap`` or
    more tables. None depends on γ, so the array is not recomputed when γ is inferred.
    """
    n = np.arange(1, max_customers + 1)
    columns, log_source = [], np.where(n == 1, 0.0, -np.inf)
    for n_tables in range(1, cap + 1):
        rate = overflow_rate if n_tables == cap else 0.0
        log_growth = np.cumsum(np.log1p(rate / n)) - np.log1p(rate / n)
        columns.append(log_growth + np.logaddexp.accumulate(log_source - log_growth))
        log_source = np.append(-np.inf, (columns[-1] - np.log(n))[:-1])
    return np.pad(np.stack(columns, axis=1), ((1, 0), (0, 0))).astype(np.float32)


def locate_restaurants(nodes: TreeNodes, seating: SeatingPrior) -> tuple[Array, Array]:
    """Return the (parent, label) of the restaurant in which each node is a table."""
    return nodes.parent, jnp.where(nodes.level == seating.label_level, nodes.label, 0)


def count_restaurants(nodes: TreeNodes, seating: SeatingPrior, n_labels: int) -> RestaurantCounts:
    size = jnp.where(nodes.level > 0, nodes.size, 0)
    indexer = jnp.zeros((len(size), n_labels), int).at[locate_restaurants(nodes, seating)]
    return RestaurantCounts(indexer.add(size), indexer.add((size > 0).astype(int)))


def compute_arrival_prior(
    nodes: TreeNodes,
    label_counts: Int[Array, " label"],
    seating: SeatingPrior,
    gamma: Array,
    arrival_weights: Float[Array, "2 customers"],
) -> Float[Array, "node label"]:
    """Return the prior probability of a new document's destination and label.

    A leaf represents the path to it, and an inner node represents a new branch below it.
    """
    n_labels, depth = len(label_counts), nodes.path.shape[1]
    customers, tables = count_restaurants(nodes, seating, n_labels)
    child_level = nodes.level[:, None] + 1
    is_labelled = child_level == seating.label_level
    arrival = arrival_weights[is_labelled.astype(int), customers]

    join_probability = jnp.where(
        nodes.level > 0, nodes.size * arrival[locate_restaurants(nodes, seating)], 1
    )
    path_probability = (
        jnp.where(nodes.path == NULL_NODE, 1, join_probability[nodes.path]).prod(axis=1)
        * nodes.is_active
    )
    branch_probability = seating.compute_table_rate(gamma, child_level, tables) * arrival
    stop_probability = jnp.where(
        child_level == depth,
        1,
        jnp.where(is_labelled, branch_probability, branch_probability[:, :1]),
    )
    is_compatible: Bool[Array, "node label"] = (child_level <= seating.label_level) | (
        nodes.label[:, None] == jnp.arange(n_labels)
    )
    label_mask = jnp.arange(n_labels) < seating.n_labels
    label_weights = label_counts + seating.label_concentration * label_mask
    return (
        path_probability[:, None]
        * stop_probability
        * is_compatible
        * label_weights
        / label_weights.sum()
    )


def log_seating(
    nodes: TreeNodes, restaurants: RestaurantCounts, seating: SeatingPrior, gamma: Array
) -> tuple[Array, Array]:
    """Return log p(paths | labels) as two terms: the one that depends on γ, and the remainder.

    Nearly all restaurants are empty, so the sum runs over tables, and each table contributes an
    equal fraction of its restaurant's term.
    """
    level, is_table = nodes.level, (nodes.level > 0) & (nodes.size > 0)
    n, tables = (jnp.maximum(count[locate_restaurants(nodes, seating)], 1) for count in restaurants)
    n_overflow = jnp.where(level == seating.label_level, jnp.maximum(tables - seating.cap, 0), 0)
    gamma_terms = (tables - n_overflow) * jnp.log(gamma) - seating.log_normaliser(gamma, level, n)
    other_terms = (xlogy(n_overflow, seating.overflow_rate) - gammaln(n)) / tables + gammaln(
        nodes.size
    )
    return (gamma_terms / tables).sum(where=is_table), other_terms.sum(where=is_table)
