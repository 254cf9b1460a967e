import jax
import jax.numpy as jnp
import numpy as np
import pytest

from slu_prob.inference.mcmc.block_metropolis import (
    NEW,
    OLD,
    build_prefix_counts,
    solve_fixed_point,
)

N_OWNERS, N_ITEMS = 40, 300


@pytest.mark.parametrize("key_stride", [1, 2**27])  # one radix sort pass, and two
def test_block_decisions_equal_sequential_decisions(key_stride):
    generator = np.random.default_rng(0)
    owner = np.sort(generator.integers(N_OWNERS, size=N_ITEMS))
    keys = generator.integers(7, size=(N_ITEMS, 2))
    amounts = generator.integers(3, size=(N_ITEMS, 2))
    counts = np.bincount(keys[:, OLD], amounts[:, OLD]).astype(int)

    # Each owner's decision is the parity of the counts it reads, so a wrong count can flip it.
    expected, current = [], counts.copy()
    for index in range(N_OWNERS):
        proposed, total = current.copy(), 0
        for (old, new), (removed, added) in zip(
            keys[owner == index], amounts[owner == index], strict=True
        ):
            proposed[old] -= removed
            total += proposed[old] + proposed[new]
            proposed[new] += added
        expected.append(total % 2 == 0)
        current = proposed if expected[-1] else current

    @jax.jit
    def solve_block(keys, amounts, owner, counts):
        prefix_counts = build_prefix_counts(keys * key_stride, 7 * key_stride, owner)
        get_counts = prefix_counts.track_counts(counts, amounts)

        def compute_decisions(accepted):
            visible_counts = get_counts(accepted)
            return (
                jax.ops.segment_sum(
                    visible_counts[:, OLD] + visible_counts[:, NEW], owner, N_OWNERS
                )
                % 2
                == 0
            )

        return solve_fixed_point(
            compute_decisions, jnp.ones(N_OWNERS, bool)
        ), prefix_counts.sum_old_amounts(amounts)

    accepted, removed_counts = solve_block(keys, amounts, owner, counts[keys])
    assert accepted.tolist() == expected
    np.testing.assert_array_equal(removed_counts, counts[keys])
