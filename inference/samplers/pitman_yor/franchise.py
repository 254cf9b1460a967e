"""A hierarchy of Chinese restaurants as arrays of fixed shape.

A *cell* is one dish in one restaurant. It seats its customers at one or more tables, and each
table is a customer of the same dish in the parent restaurant. A *layer* holds the restaurants that
share a discount and a strength. Layer 0 is one restaurant, whose base is uniform.

A cell that can never have two customers has one table in every state, so only the other cells,
the *free* ones, are kept.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from slu_prob.inference.runtime.profile import CPU_PROFILE, DeviceProfile, get_device_profile
from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket, round_to_fine_bucket

_FINE_BUCKET_THRESHOLD = 1 << 16  # above this size, padding costs more than another compilation


class FranchiseLayer(NamedTuple):
    """Every cell of a layer. ``parent_layer`` is an earlier one, or 0 for layer 0 itself."""

    parent_layer: int
    restaurants: Int[np.ndarray, " cells"]
    parents: Int[np.ndarray, " cells"]
    observed: Int[np.ndarray, " cells"]  # customers from the data, excluding child tables


class Franchise(NamedTuple):
    """The free cells of each layer, and its restaurants in decreasing order of size.

    Restaurants with no free cell and equal dish counts share one row, and ``copies`` counts them.
    """

    parent_layer: Int[Array, " layers"]
    n_cells: Int[Array, " layers"]
    n_single_cells: Int[Array, " layers"]  # those that are not free
    restaurants: Int[Array, "layers cells"]
    parents: Int[Array, "layers cells"]
    fixed_customers: Int[Array, "layers cells"]
    n_restaurants: Int[Array, " layers"]
    n_single: Int[Array, "layers restaurants"]
    copies: Int[Array, "layers restaurants"]
    n_dishes: Int[Array, " layers"]  # cells, free or not, of those restaurants
    log_base: Float[Array, " layers"]  # of a dish under the uniform base; 0 past layer 0


class FranchiseBounds(NamedTuple):
    """Static upper bounds that hold in every state."""

    customers: int  # exceeds every cell's customer count
    side: int  # exceeds twice the square root of every layer's customer count
    profile: DeviceProfile = CPU_PROFILE


def pack_franchise(
    layers: Sequence[FranchiseLayer], n_outcomes: int, min_size: int = 2048
) -> tuple[Franchise, FranchiseBounds, list[Bool[np.ndarray, " cells"]]]:
    """Pack the layers into padded device arrays.

    Parameters
    ----------
    layers : sequence of FranchiseLayer
        The layers, with parents before their children.
    n_outcomes : int
        The number of outcomes of the uniform base distribution.
    min_size : int
        The minimum padded length of the cell and restaurant axes.

    Returns
    -------
    franchise : Franchise
        The free cells and their restaurants.
    bounds : FranchiseBounds
        The static sizes to compile for.
    free : list of ndarray of shape (n_cells,)
        For each layer, the mask of its free cells.
    """
    max_customers = add_child_tables(
        layers, [layer.observed for layer in layers], lambda _, values: values
    )
    free = [values > 1 for values in max_customers]
    fixed = add_child_tables(
        layers, [layer.observed for layer in layers], lambda k, n: n * ~free[k]
    )
    rows = [
        _rank_restaurants(layer.restaurants, values)
        for layer, values in zip(layers, max_customers, strict=True)
    ]
    restaurants, n_single, copies = zip(*rows, strict=True)
    ranks = [np.cumsum(values) - 1 for values in free]
    parents = [
        ranks[layer.parent_layer][layer.parents[values]]
        for layer, values in zip(layers, free, strict=True)
    ]

    def stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
        max_length = max(map(len, arrays))
        size = (round_to_fine_bucket if max_length > _FINE_BUCKET_THRESHOLD else round_to_bucket)(
            max_length, min_size
        )
        return np.stack([pad_array(array.astype(np.int32), size) for array in arrays])

    arrays = {
        "parent_layer": np.array([layer.parent_layer for layer in layers], np.int32),
        "n_cells": np.array(list(map(len, parents)), np.int32),
        "n_single_cells": np.array([(values == 1).sum() for values in max_customers], np.int32),
        "restaurants": stack_padded(restaurants),
        "parents": stack_padded(parents),
        "fixed_customers": stack_padded([n[values] for n, values in zip(fixed, free, strict=True)]),
        "n_restaurants": np.array(list(map(len, copies)), np.int32),
        "n_single": stack_padded(n_single),
        "copies": stack_padded(copies),
        "n_dishes": np.array(
            [len(values) + n @ frequencies for values, n, frequencies in rows], np.int32
        ),
        "log_base": pad_array(np.array([-math.log(n_outcomes)], np.float32), len(layers)),
    }
    bounds = FranchiseBounds(
        customers=round_to_bucket(
            max(values.max(initial=0) for values in max_customers) + 1, 4 * min_size
        ),
        side=round_to_bucket(
            2 * math.sqrt(max(values.sum() for values in max_customers)) + 3, min_size // 4
        ),
        profile=get_device_profile(),
    )
    return Franchise(**jax.device_put(arrays)), bounds, free


def get_free_layers(franchise: Franchise) -> list[FranchiseLayer]:
    """Return the free cells without padding. Single cells' tables count as observed customers."""
    columns = franchise.restaurants, franchise.parents, franchise.fixed_customers
    return [
        FranchiseLayer(int(franchise.parent_layer[k]), *(np.asarray(x[k, :n]) for x in columns))
        for k, n in enumerate(franchise.n_cells)
    ]


def add_child_tables(
    layers: Sequence[FranchiseLayer],
    customers: Sequence[np.ndarray],
    count_tables: Callable[[int, np.ndarray], np.ndarray],
) -> list[np.ndarray]:
    """Return each layer's ``customers`` plus its children's ``count_tables(layer, customers)``."""
    totals = list(customers)
    for k in range(len(layers) - 1, 0, -1):
        parent_layer = layers[k].parent_layer
        child_tables = np.bincount(
            layers[k].parents, count_tables(k, totals[k]), len(totals[parent_layer])
        )
        totals[parent_layer] = totals[parent_layer] + child_tables.astype(np.int32)
    return totals


def _rank_restaurants(
    restaurants: Int[np.ndarray, " cells"], max_customers: Int[np.ndarray, " cells"]
) -> tuple[Int[np.ndarray, " free"], Int[np.ndarray, " rows"], Int[np.ndarray, " rows"]]:
    """Return the row of each free cell, and each row's single-cell count and copy count."""
    capacity = np.bincount(restaurants, max_customers).astype(np.int64)
    n_single = np.bincount(restaurants[max_customers == 1], minlength=len(capacity))
    variable_ids = np.flatnonzero(capacity > n_single)
    # A restaurant with one customer has no information about its discount or strength.
    sizes, copies = np.unique(n_single[(capacity == n_single) & (n_single > 1)], return_counts=True)
    order = np.argsort(-np.append(capacity[variable_ids], sizes), kind="stable")
    rows = np.empty(len(capacity), np.int32)
    rows[variable_ids] = np.argsort(order)[: len(variable_ids)]
    return (
        rows[restaurants[max_customers > 1]],
        np.append(n_single[variable_ids], sizes)[order],
        np.append(np.ones(len(variable_ids), int), copies)[order],
    )
