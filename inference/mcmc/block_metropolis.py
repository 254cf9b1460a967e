"""Sequential Metropolis-Hastings decisions, computed for a whole block in parallel.

Each owner in a block proposes to move some items from one count to another. Acceptance depends on
the counts after the decisions of all earlier owners. `PrefixCounts` computes those counts for any
estimate of the decisions, and `solve_fixed_point` iterates the estimate until it converges. The
result equals that of deciding for one owner after another.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from slu_prob.inference.runtime.numerics import cumulative_sum

OLD, NEW = 0, 1  # indices on a move's last axis: the current and the proposed value
SIGN = (-1, 1)


class PrefixCounts(NamedTuple):
    """Count updates sorted by key, then by time. Each item is a decrement, then an increment."""

    order: Int[Array, " entry"]
    owner: Int[Array, " entry"]  # in sorted order
    position: Int[Array, "*item 2"]  # each entry's index in sorted order
    key_start: Int[Array, "*item 2"]  # the first sorted index with the same key
    owner_start: Int[Array, "*item 2"]  # the first one with the same key and owner

    def sum_old_amounts(self, amounts: Int[Array, "*item 2"]) -> Int[Array, "*item 2"]:
        """Return the current contribution of the block's items to each entry's count."""
        totals = jnp.zeros_like(self.order).at[self.key_start[..., OLD]].add(amounts[..., OLD])
        return totals[self.key_start]

    def track_counts(
        self, counts: Int[Array, "*item 2"], amounts: Int[Array, "*item 2"]
    ) -> Callable[[Bool[Array, " owner"]], Int[Array, "*item 2"]]:
        """Return a function from the decisions to each entry's count, excluding its own amount.

        ``counts`` are the values before the block. An entry's count includes the accepted moves of
        earlier owners and the earlier entries of the same owner.
        """
        changes = (amounts * jnp.array(SIGN)).ravel()[self.order]
        prefix_sums = _sum_exclusive_prefixes(changes)
        owner_changes = prefix_sums[self.position] - prefix_sums[self.owner_start]
        base_counts = counts + owner_changes - amounts * (jnp.arange(2) == OLD)

        def compute_counts(accepted: Array) -> Array:
            prefix_sums = _sum_exclusive_prefixes(changes * accepted[self.owner])
            return base_counts + prefix_sums[self.owner_start] - prefix_sums[self.key_start]

        return compute_counts


def build_prefix_counts(
    keys: Int[Array, "*item 2"], n_keys: int, owner: Int[Array, "*item"]
) -> PrefixCounts:
    """Build the prefix counts of items that are grouped by ``owner``, in decision order."""
    order = _argsort_stable(keys.ravel(), n_keys)
    sorted_keys, sorted_owner = keys.ravel()[order], owner.ravel()[order // 2]
    position = jnp.arange(order.size)
    key_changes = sorted_keys != jnp.roll(sorted_keys, 1)
    owner_changes = key_changes | (sorted_owner != jnp.roll(sorted_owner, 1))
    sorted_position = (
        jnp.zeros_like(order).at[order].set(position, unique_indices=True).reshape(keys.shape)
    )
    key_start, owner_start = _find_run_starts(key_changes), _find_run_starts(owner_changes)
    return PrefixCounts(
        order,
        sorted_owner,
        sorted_position,
        key_start[sorted_position],
        owner_start[sorted_position],
    )


def solve_fixed_point(
    decide: Callable[[Bool[Array, " owner"]], Bool[Array, " owner"]], initial: Bool[Array, " owner"]
) -> Bool[Array, " owner"]:
    """Return the fixed point of ``decide``, in which each decision depends only on earlier ones.

    After iteration i the first i decisions are correct, so the loop terminates. It typically takes
    two or three iterations.
    """
    return lax.while_loop(
        lambda pair: (pair[0] != pair[1]).any(),
        lambda pair: (pair[1], decide(pair[1])),
        (~initial, initial),
    )[1]


def _find_run_starts(is_start: Bool[Array, " n"]) -> Int[Array, " n"]:
    """Return, for each position, the last run start at or before it, or 0 if there is none."""
    run, position = cumulative_sum(is_start.astype(int)), jnp.arange(is_start.size)
    return jnp.zeros(is_start.size + 1, int).at[run].add(position * is_start)[run]


def _sum_exclusive_prefixes(values: Array) -> Array:
    return cumulative_sum(values) - values


def _argsort_stable(keys: Int[Array, " n"], n_keys: int) -> Int[Array, " n"]:
    """Return a stable argsort by radix: XLA sorts plain integers four times as fast as pairs."""
    position_bits = max(keys.size - 1, 1).bit_length()
    digit_bits = 31 - position_bits
    order = position = jnp.arange(keys.size)
    for shift in range(0, (n_keys - 1).bit_length(), digit_bits):
        digit = (keys[order] >> shift) % (1 << digit_bits)
        packed = lax.sort(digit << position_bits | position, is_stable=False)
        order = order[packed % (1 << position_bits)]
    return order
