"""`gpu_check` runs with minimal dependencies and fails when a device's results differ."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from slu_prob.gpu_check.comparison import (
    MAX_STANDARD_ERRORS,
    compute_max_z_score,
    compute_relative_error,
)

BLOCKED_MODULES = (
    "arviz arviz_base arviz_plots arviz_stats dateparser matplotlib platformdirs pooch pydantic"
    " rapidfuzz sqlalchemy sklearn numpyro typer slu_prob.data slu_prob.models"
)
SCRIPT_TEMPLATE = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({BLOCKED_MODULES.split()}))
{{patch}}
runpy.run_module("slu_prob.gpu_check", run_name="__main__")
"""
TF32_PATCH = """
import jax
exact = jax.numpy.matmul
def matmul(left, right, precision=None):
    from slu_prob.inference.runtime.profile import ACCELERATOR_PROFILE, get_device_profile
    if get_device_profile() == ACCELERATOR_PROFILE:
        left, right = (jax.lax.reduce_precision(operand, 8, 10) for operand in (left, right))
    return exact(left, right)
jax.numpy.matmul = matmul
"""


def run_check(*arguments, patch=""):
    return subprocess.run(
        [sys.executable, "-c", SCRIPT_TEMPLATE.format(patch=patch), *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )


def test_the_check_reports_a_missing_gpu():
    result = run_check()
    assert (result.returncode, result.stdout) == (2, "")
    assert "no GPU" in result.stderr


def test_tf32_rounding_is_detected_in_matrix_products():
    result = run_check(
        "--cpu", "--only", "matrix product", "--only", "n-gram scoring", patch=TF32_PATCH
    )
    assert result.returncode == 1, result.stderr
    assert result.stdout.endswith("MISMATCH in: matrix product\n")
    assert "| n-gram scoring |" in result.stdout


@pytest.mark.full
def test_every_kernel_agrees_on_two_cpu_devices():
    result = run_check("--cpu")
    assert result.returncode == 0, result.stdout + result.stderr


def test_errors_allow_equal_infinities_and_a_few_ties_but_no_nan():
    expected = np.append(np.ones(99), -np.inf)
    actual = np.append(3, expected[1:])
    assert compute_relative_error(expected, expected) == 0
    assert compute_relative_error(actual, expected) == 2
    assert compute_relative_error(actual, expected, tie_fraction=0.02) == 0
    assert np.isnan(
        compute_relative_error([actual, actual * np.nan], [expected, expected], tie_fraction=0.02)
    )


def test_one_shifted_statistic_exceeds_the_noise_threshold():
    actual, expected = np.random.default_rng(0).normal(size=(2, 16, 9))
    assert compute_max_z_score(actual, expected) < MAX_STANDARD_ERRORS
    assert compute_max_z_score(actual + 3 * np.eye(9)[4], expected) > MAX_STANDARD_ERRORS
