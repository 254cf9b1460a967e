"""No matrix product uses the default GPU precision, which rounds inputs to 10 mantissa bits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import subjaxprs

from slu_prob.gpu_check.comparison import KernelJob
from slu_prob.gpu_check.report import KERNELS
from slu_prob.inference.optimization import boosting
from slu_prob.inference.runtime.profile import ACCELERATOR_PROFILE

HIGHEST = (jax.lax.Precision.HIGHEST,) * 2
TRACED = "parser beam", "tagger gradient", "batch decoding", "encoder"
SAMPLERS = "tree sweep", "HMM sweep", "Pitman-Yor sweep"


def find_imprecise_products(jaxpr):
    products = [e for e in jaxpr.eqns if e.primitive.name == "dot_general"]
    matches = [e for e in products if e.params["precision"] != HIGHEST]
    return matches + [
        product for inner in subjaxprs(jaxpr) for product in find_imprecise_products(inner)
    ]


def test_a_low_precision_product_is_found_inside_a_loop():
    def run_loop(x):
        return jax.lax.fori_loop(0, 2, lambda _, x: jnp.matmul(x @ x, x, precision="highest"), x)

    assert len(find_imprecise_products(jax.make_jaxpr(run_loop)(np.eye(2)).jaxpr)) == 1


@pytest.mark.parametrize(
    "name", [*TRACED, *(pytest.param(name, marks=pytest.mark.full) for name in SAMPLERS)]
)
def test_every_product_of_a_kernel_uses_highest_precision(name):
    case = KERNELS[name](np.random.default_rng(0), False)
    if isinstance(case, KernelJob):
        traced = jax.make_jaxpr(case.run)(*case.inputs)
    else:
        traced = jax.make_jaxpr(case.kernel)(jax.random.key(0), case.start, case.data)
    assert not find_imprecise_products(traced.jaxpr)


def test_every_product_of_boosting_uses_highest_precision():
    *arrays, rates = KERNELS["boosting"](np.random.default_rng(0), False).inputs
    trace = jax.make_jaxpr(boosting.run_boosting, static_argnums=(0, 1))
    assert not find_imprecise_products(
        trace((1, 1), boosting.Tile(*ACCELERATOR_PROFILE.boosting_tile), *arrays, 1e-5, rates).jaxpr
    )
