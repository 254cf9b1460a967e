"""The Markdown report of the hardware and each kernel's results."""

import os
import platform
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from slu_prob.gpu_check import decoding, samplers, training
from slu_prob.gpu_check.comparison import (
    ComparisonResult,
    JobFactory,
    KernelJob,
    compare_devices,
    compute_relative_error,
    use_device,
)
from slu_prob.inference.runtime.numerics import matmul


def _build_matrix_product(generator: np.random.Generator, is_large: bool) -> KernelJob:
    n = 2048 if is_large else 256
    factors = generator.standard_normal((2, n, n), np.float32)
    return KernelJob(f"{n} by {n}", jax.jit(matmul), tuple(factors), tolerance=1e-5)


KERNELS: dict[str, JobFactory] = {
    "tree sweep": samplers.build_tree_sweep,
    "HMM sweep": samplers.build_hmm_sweep,
    "tagger epoch": training.build_tagger_epoch,
    "Pitman-Yor sweep": samplers.build_pitman_yor_sweep,
    "tagger gradient": training.build_tagger_gradient,
    "boosting": training.build_boosting_rounds,
    "batch decoding": decoding.build_batch_decoding,
    "forward-backward": decoding.build_forward_backward,
    "n-gram scoring": decoding.build_ngram_scoring,
    "parser beam": decoding.build_parser_beam,
    "encoder": decoding.build_encoder,
    "matrix product": _build_matrix_product,
}


def print_report(names: list[str], is_large: bool, device: Any) -> bool:
    """Print a row as each kernel finishes, and return whether all kernels passed."""
    is_gpu = device.platform != "cpu"
    device_name = "GPU" if is_gpu else "CPU 2"
    print(f"- Host: {platform.machine()}, {os.cpu_count()} cores, JAX {jax.__version__}")
    device_kind = device.device_kind if is_gpu else "no GPU, but a CPU on its code paths"
    print(f"- {device_name}: {device_kind}")
    print(f"- Its matrix products {_describe_matmul_precision(device)}\n")
    _print_row(
        "kernel", "input", "CPU", device_name, "ratio", "compiling", "agreement (limit)", "result"
    )
    _print_row(*["---"] * 8)
    failed = []
    for name in names:
        result = compare_devices(KERNELS[name], is_large, device)
        _print_row(name, *_format_cells(result))
        if not result.passed:
            failed.append(name)
    print(f"\nMISMATCH in: {', '.join(failed)}" if failed else "\nAll results agree.")
    return not failed


def _describe_matmul_precision(device: Any) -> str:
    left, right = _build_matrix_product(np.random.default_rng(0), False).inputs
    exact = left.astype(float) @ right

    def measure_error(product: Callable[..., Any]) -> float:
        with use_device(device):
            return compute_relative_error(product(left, right), exact)

    return (
        f"err by {measure_error(jnp.matmul):.0e} by default,"
        f" and {measure_error(matmul):.0e} as the kernels ask"
    )


def _format_cells(result: ComparisonResult) -> list[str]:
    description, cpu, accelerator, checks = result
    return [
        description,
        *(f"{1000 * timing.seconds:,.1f} ms" for timing in (cpu, accelerator)),
        f"{cpu.seconds / accelerator.seconds:.1f}x",
        f"{cpu.compile_seconds:.1f} s, {accelerator.compile_seconds:.1f} s",
        "; ".join(f"{name} {value:.2g} ({limit:g})" for name, value, limit in checks),
        "ok" if result.passed else "MISMATCH",
    ]


def _print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
