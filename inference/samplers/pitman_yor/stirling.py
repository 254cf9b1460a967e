"""Generalised Stirling numbers S(n, t): the weight of all seatings of n customers at t tables.

They are represented as P(n, t) = S(n, t) · d^(t−1) · Γ(t) / Γ(n), the probability of t tables in a
restaurant of strength 0, whose log is small enough for float32. It satisfies

    P(n+1, t) = (1 − t d/n) P(n, t) + (t − 1) d/n P(n, t−1),    P(t, t) = d^(t−1).
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from slu_prob.inference.runtime.numerics import cumulative_sum, take_clipped
from slu_prob.inference.samplers.pitman_yor.franchise import FranchiseBounds


def log_table_prob(
    discount: Array, n: Int[Array, "*batch"], t: Int[Array, "*batch"], bounds: FranchiseBounds
) -> Float[Array, "*batch"]:
    """Return log P(n, t): 0 for padding (n = t = 0), and -inf where no seating has t tables.

    The recursion runs over consecutive strips of t, up to the largest requested value. It stores
    only the rows of the values in ``n``, which are few because their sum is bounded.
    """
    width = min(bounds.profile.max_stirling_strip, bounds.side)
    is_possible = (t >= 1) & (t <= n)
    is_requested = jnp.zeros(bounds.customers, bool).at[n].set(True)
    Carry = tuple[Array, Array, Array]

    def read_strip(strip: Array, carry: Carry) -> Carry:
        logs, rows, edge = carry
        first = 1 + strip * width
        is_in_strip = is_possible & (t >= first)
        max_n = jnp.where(is_in_strip, n, 0).max()
        rows, slots, edge = _fill_strip(discount, first, max_n, is_requested, rows, edge)
        strip_logs = take_clipped(rows.ravel(), take_clipped(slots, n) * width + t - first)
        return jnp.where(is_in_strip, strip_logs, logs), rows, edge

    # The column t = 0, left of the first strip, is constant: P(n, 0) = 1/d.
    start = (
        jnp.where(n + jnp.abs(t) == 0, 0.0, -jnp.inf),
        jnp.full((bounds.side, width), -jnp.log(discount)),
        jnp.full(bounds.customers, -1.0),
    )
    n_strips = -(-jnp.where(is_possible, t, 0).max() // width)
    logs: Array = lax.fori_loop(0, n_strips, read_strip, start)[0]
    return logs


def _fill_strip(
    discount: Array,
    first: Array,
    max_n: Array,
    is_requested: Bool[Array, " customers"],
    rows: Float[Array, "side width"],
    left_edge: Float[Array, " customers"],
) -> tuple[Float[Array, "side width"], Int[Array, " customers"], Float[Array, " customers"]]:
    """Compute the strip that starts at column ``first``.

    Returns the logs of the requested rows, the row index of each n, and the right edge. On entry,
    ``rows`` holds the previous strip. The loop carries P(n, t−1) / P(n, t) − 1, which keeps its
    range and precision without logs. An edge holds one column of that quantity for every n.
    """
    t = (first + jnp.arange(-1, rows.shape[1])).astype(jnp.float32)
    Row = tuple[Array, Array, Array]
    Carry = tuple[Array, Row, Array, Array]

    def add_customer(row: Row) -> Row:
        n, excess, edge = row
        extended = jnp.concatenate([lax.dynamic_slice_in_dim(left_edge, n, 1), excess])
        # A column stays at P(t, t) until n reaches t.
        left, current = (
            jnp.where(t[part] <= n, discount / n * ((t[part] - 1) * extended[part] - 1), 0)
            for part in (slice(-1), slice(1, None))
        )
        edge = lax.dynamic_update_slice_in_dim(edge, excess[-1:], n, 0)
        return n + 1, excess + (1 + excess) * (left - current) / (1 + current), edge

    def store_next_row(carry: Carry) -> Carry:
        slot, row, rows, slots = carry
        # Under `vmap` a finished chain also runs this, with no requested row remaining.
        n, excess, _ = row = lax.while_loop(
            lambda row: ~is_requested[row[0]] & (row[0] <= max_n), add_customer, row
        )
        logs = previous_column[slot] - cumulative_sum(jnp.log1p(excess))
        return slot + 1, add_customer(row), rows.at[slot].set(logs), slots.at[n].set(slot)

    previous_column = rows[:, -1]
    row = jnp.int32(1), jnp.full(rows.shape[1], 1 / discount - 1), jnp.zeros_like(left_edge)
    start = jnp.int32(0), row, rows, jnp.zeros(len(is_requested), jnp.int32)
    _, (_, _, edge), rows, slots = lax.while_loop(lambda c: c[1][0] <= max_n, store_next_row, start)
    return rows, slots, edge
