import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from slu_prob.inference.runtime.profile import ACCELERATOR_PROFILE, CPU_PROFILE
from slu_prob.inference.samplers.hmm import kernel as hmm
from slu_prob.inference.samplers.hmm.backoff import (
    BackoffHierarchy,
    BackoffLevel,
    HierarchyDraw,
    count_tables,
)


@pytest.mark.parametrize("profile", [CPU_PROFILE, ACCELERATOR_PROFILE], ids=["cpu", "accelerator"])
def test_table_counts_have_the_restaurant_means(profile):
    customers, pseudocounts = np.array([0, 1, 2, 7, 300]), np.array([1, 1e-9, 0.5, 2, 20])
    n_copies = 4000
    tiled = jnp.tile(customers, n_copies), jnp.tile(pseudocounts, n_copies)
    tables = jax.jit(count_tables)(jax.random.key(0), *tiled, profile)
    tables = np.asarray(tables).reshape(n_copies, -1)
    for draws, n, a in zip(tables.T, customers, pseudocounts, strict=True):
        new_table_probs = a / (a + np.arange(n))
        assert abs(draws.mean() - new_table_probs.sum()) <= 4 * np.sqrt(
            new_table_probs @ (1 - new_table_probs) / n_copies
        )


def test_log_joint_is_the_product_of_its_dirichlet_densities():
    # A root row over three outcomes and one child row; `log_rest` holds the third outcome's mass.
    log_base = np.log([[0.2, 0.3], [1.0, 0.5]])
    levels = BackoffLevel(
        jnp.array([[0, 0], [1, 1]]),
        jnp.array([[0, 0], [0, 1]]),
        jnp.array(log_base),
        jnp.ones((2, 2), bool),
    )
    hierarchy = BackoffHierarchy(
        levels, jnp.arange(2), jnp.log(jnp.array([3, 5.0])), jnp.array([1.5, 0])
    )
    root, child = np.array([0.1, 0.6, 0.3]), np.array([0.25, 0.35, 0.4])
    log_rest = np.log([[root[2], 1], [1, child[2]]])
    draw = HierarchyDraw(
        np.log([root[:2], child[:2]]), log_rest, np.zeros((2, 2)), np.log([2.0, 5.0])
    )
    counts = jnp.array([1, 4, 0, 2, 0, 0])  # by cell, then level

    expected = (
        stats.norm(np.log(3), 1.5).logpdf(np.log(2))
        + stats.dirichlet(2 * np.array([0.2, 0.3, 0.5])).logpdf(root)
        + stats.dirichlet(5 * np.array([0.1, 0.3, 0.6])).logpdf(child)
        + np.log(root * child).sum()  # the Jacobian of log ratios
        + np.log(root[0] * child[0] ** 4 * child[1] ** 2)
    )
    density = jax.jit(hmm.log_joint)(
        draw, hmm.HMMData(hierarchy, counts, None, counts[:0], counts[:0])
    )
    assert float(density) == pytest.approx(expected, abs=1e-4)
