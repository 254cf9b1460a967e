"""Feature tables: one row of weights per feature, of which an example indexes only a few."""

from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from slu_prob.inference.runtime.shapes import round_to_fine_bucket

ABSENT = 0  # the row of an inactive feature; its weights stay zero


class TableWeights(NamedTuple):
    """A feature table, and a pytree of dense weights that every example uses."""

    table: Any  # (row, width), on the host or the device
    dense: Any


def compute_table_capacity(n_rows: int, width: int) -> int:
    """Return a table's padded row count.

    Tables of up to about 2 MB share one capacity, so a small corpus's folds do too.
    """
    return round_to_fine_bucket(max(n_rows, min(2**19 // width, 2**15)), 4096)


def sum_rows(
    table: Float[Array, "row width"], rows: Int[Array, "*example feature"]
) -> Float[Array, "*example width"]:
    """Return each example's score: the sum of its features' rows, unrolled to fuse in one pass."""
    gathered = (
        table.at[indices].get(mode="promise_in_bounds") for indices in jnp.unstack(rows, axis=-1)
    )
    return reduce(jnp.add, gathered)
