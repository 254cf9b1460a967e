"""Comparison of a kernel's results and timings on the CPU and on another device.

Errors are relative to the largest magnitude of the result. Samplers are compared by an exact
recount, the log joint of one state, and the mean statistics of 16 sweeps.

A sweep is timed with one chain on the CPU and two batched chains on the GPU. Compilation is timed
separately. The sweeps, boosting and forward-backward use each device's batch sizes; the other
kernels use the same batches on both.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import jax
import numpy as np

from slu_prob.inference.mcmc.driver import (
    Kernel,
    Sampler,
    Schedule,
    SweepChunk,
    run_chain,
    run_sharded_chains,
)
from slu_prob.inference.runtime.profile import simulate_accelerator

N_TIMED = 3
N_REPLICATES = 16
N_PARALLEL_CHAINS = 2
MAX_STANDARD_ERRORS = 5  # about one statistic in 6,000 exceeds this by chance
LOG_JOINT_TOLERANCE = 2e-5


class KernelJob(NamedTuple):
    """A deterministic kernel, its inputs, and a tolerance relative to each result's maximum.

    Near ties may resolve either way, so ``tie_fraction`` of the values may exceed ``tolerance``.
    """

    description: str
    run: Callable[..., Any]
    inputs: tuple[Any, ...]
    tolerance: float
    tie_fraction: float = 0.0
    has_float64: bool = True


class SweepJob(NamedTuple):
    """A Gibbs kernel and its initial state.

    ``count_mismatches`` returns how many of a state's counts differ from a recount. ``statistics``
    names entries of the kernel's info. If ``has_blocks``, the distribution of one sweep depends on
    the block size, although the stationary distribution does not.
    """

    description: str
    kernel: Kernel[Any]
    data: Any
    start: Any
    log_joint: Callable[[Any, Any], Any]
    count_mismatches: Callable[[Any], int]
    statistics: tuple[str, ...]
    has_blocks: bool = False


type JobFactory = Callable[[np.random.Generator, bool], KernelJob | SweepJob]
"""A function that builds small or large inputs, batched for the default device."""


class Timing(NamedTuple):
    seconds: float
    compile_seconds: float


class ToleranceCheck(NamedTuple):
    name: str
    value: float
    limit: float


class ComparisonResult(NamedTuple):
    description: str
    cpu: Timing
    accelerator: Timing
    checks: list[ToleranceCheck]

    @property
    def passed(self) -> bool:
        return all(check.value <= check.limit for check in self.checks)  # NaN fails


@contextmanager
def use_device(device: Any) -> Iterator[None]:
    """Set the default device. Any device but the first CPU uses the accelerator code paths."""
    with (
        jax.default_device(device),
        nullcontext() if device == _get_cpu() else simulate_accelerator(),
    ):
        yield


def compare_devices(factory: JobFactory, is_large: bool, device: Any) -> ComparisonResult:
    def build_job(job_device: Any) -> Any:
        with use_device(job_device):
            return factory(np.random.default_rng(0), is_large)

    cpu_job, device_job = build_job(_get_cpu()), build_job(device)
    if isinstance(cpu_job, KernelJob):
        return _compare_jobs(cpu_job, device_job, device)
    return _compare_sweeps(cpu_job, device_job, device)


def _compare_jobs(reference: KernelJob, job: KernelJob, device: Any) -> ComparisonResult:
    cpu_timing, expected = _run_job(reference, _get_cpu())
    timing, actual = _run_job(job, device)
    baselines = {"CPU": expected}
    if job.has_float64:
        baselines["float64"] = _call_in_float64(reference.run, *reference.inputs)
    checks = [
        ToleranceCheck(
            name, compute_relative_error(actual, baseline, job.tie_fraction), job.tolerance
        )
        for name, baseline in baselines.items()
    ]
    return ComparisonResult(job.description, cpu_timing, timing, checks)


def _compare_sweeps(reference: SweepJob, sweep: SweepJob, device: Any) -> ComparisonResult:
    """Compare two devices' sweeps statistically.

    GPU reductions have no fixed order, so chains diverge and cannot be compared draw by draw.
    """
    cpu_timing, expected, _ = _run_replicates(reference, _get_cpu(), seed=0)
    if sweep.has_blocks:
        _, expected, _ = _run_replicates(sweep, _get_cpu(), seed=0)
    timing, actual, (_, state, info, *_) = _run_replicates(sweep, device, seed=1)

    state, data = jax.device_get((state, sweep.data))
    log_joint = jax.jit(sweep.log_joint)
    with use_device(_get_cpu()):
        n_mismatches, lp_float32 = sweep.count_mismatches(state), log_joint(state, data)
    lp_float64 = _call_in_float64(log_joint, state, data)
    checks = [
        ToleranceCheck("miscounts", n_mismatches + np.sum(info.get("overflow", 0)), 0),
        ToleranceCheck(
            "log joint: CPU", compute_relative_error(info["lp"][0], lp_float32), LOG_JOINT_TOLERANCE
        ),
        ToleranceCheck(
            "float64", compute_relative_error(info["lp"][0], lp_float64), LOG_JOINT_TOLERANCE
        ),
        ToleranceCheck(
            "standard errors", compute_max_z_score(actual, expected), MAX_STANDARD_ERRORS
        ),
    ]
    return ComparisonResult(sweep.description, cpu_timing, timing, checks)


def compute_relative_error(actual: Any, expected: Any, tie_fraction: float = 0.0) -> float:
    """Return the maximum relative error between two pytrees of arrays.

    Equal infinities match, and NaN matches nothing.
    """

    def compute_array_error(actual: Any, expected: Any) -> Any:
        actual, expected = np.asarray(actual, float), np.asarray(expected, float)
        differences = np.subtract(actual, expected, np.zeros_like(actual), where=actual != expected)
        max_magnitude = np.abs(expected).max(where=np.isfinite(expected), initial=1e-30)
        return np.quantile(np.abs(differences), 1 - tie_fraction, method="higher") / max_magnitude

    return float(np.max(jax.tree.leaves(jax.tree.map(compute_array_error, actual, expected))))


def compute_max_z_score(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the largest z-score between the means of two (replicate, statistic) samples."""
    variance = sum(sample.var(axis=0, ddof=1) / len(sample) for sample in (actual, expected))
    epsilon = 1e-6 * np.abs(expected.mean(axis=0)) + 1e-30
    differences = np.abs(actual.mean(axis=0) - expected.mean(axis=0))
    return float(np.max(differences / (np.sqrt(variance) + epsilon)))


def _run_job(job: KernelJob, device: Any) -> tuple[Timing, Any]:
    """Time ``job``, excluding the transfer of its inputs but including that of its results."""
    with use_device(device):
        inputs = _copy_to_device(job.inputs)
        return _time_calls([lambda: jax.device_get(job.run(*inputs))] * (1 + N_TIMED))


def _run_replicates(
    sweep: SweepJob, device: Any, seed: int
) -> tuple[Timing, np.ndarray, SweepChunk[Any]]:
    """Repeat one sweep from the initial state; return the timing, statistics and last chunk.

    As in a fit, the CPU runs a single chain, and the other device runs a batch of chains.
    """
    statistics: list[np.ndarray] = []
    schedule, n_chains = Schedule(1, 0, 1), 1 if device == _get_cpu() else N_PARALLEL_CHAINS

    def run_sweep(first_chain: int) -> SweepChunk[Any]:
        if n_chains == 1:
            chunks = list(run_chain(sampler, schedule, seed, first_chain, (0, start)))
        else:
            starts = dict.fromkeys(range(first_chain, first_chain + n_chains), (0, start))
            [by_chain] = run_sharded_chains(sampler, schedule, seed, starts)
            chunks = list(by_chain.values())
        for chunk in chunks:
            statistics.append(np.hstack([chunk.info[name][0] for name in sweep.statistics]))
        return chunks[-1]

    with use_device(device):
        start, data = _copy_to_device((sweep.start, sweep.data))
        sampler = Sampler(lambda _: start, sweep.kernel, data)
        first_chains = range(0, N_REPLICATES, n_chains)
        timing, last = _time_calls(
            [partial(run_sweep, first_chain) for first_chain in first_chains]
        )
    return timing, np.array(statistics, float), last


def _time_calls(calls: Sequence[Callable[[], Any]]) -> tuple[Timing, Any]:
    """Return the timing and the last result.

    The first call's excess over the median of the others is the compilation time.
    """
    seconds = []
    for call in calls:
        start_time = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start_time)
    median_seconds = median(seconds[1:])
    return Timing(median_seconds, max(seconds[0] - median_seconds, 0)), result


def _call_in_float64(function: Callable[..., Any], *inputs: Any) -> Any:
    def to_float64(leaf: Any) -> Any:
        return leaf.astype(float) if getattr(leaf, "dtype", None) == np.float32 else leaf

    with use_device(_get_cpu()), jax.enable_x64(True):
        return jax.device_get(function(*jax.tree.map(to_float64, jax.device_get(inputs))))


def _copy_to_device(tree: Any) -> Any:
    """Copy ``tree`` to the default device."""
    return jax.device_put(jax.device_get(tree))


def _get_cpu() -> Any:
    return jax.devices("cpu")[0]
