"""Benchmark harness. Each job runs in a new process, which isolates its caches and memory."""

import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from operator import attrgetter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

N_RUNS = 3
SLU_PROB = sys.executable, "-m", "slu_prob"


class TimedResult(NamedTuple):
    """A job's return value. A job may return any other type that has a ``seconds`` field."""

    seconds: float
    output: Any = None


class ProcessRun(NamedTuple):
    result: Any
    peak_gigabytes: float


class ResourceUsage(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{format_duration(self.seconds)}, {self.gigabytes:.2f} GB"


class BenchmarkRow(NamedTuple):
    """A job's and its peer's measurements. ``floor`` and ``goal`` are values of ``ratio``."""

    job: str
    peer_name: str
    peer: ResourceUsage
    warm: ResourceUsage
    cold: ResourceUsage
    floor: float | None = None
    goal: float | None = None
    invalid_reason: str = ""  # non-empty if the ratio is invalid

    @property
    def ratio(self) -> float:
        """The peer's time divided by slu-prob's warm time."""
        return self.peer.seconds / self.warm.seconds

    @property
    def misses_floor(self) -> bool:
        return self.floor is not None and (self.ratio < self.floor or bool(self.invalid_reason))


class Stopwatch:
    """Accumulates the wall-clock seconds spent inside its ``with`` blocks."""

    seconds = 0.0

    def __enter__(self) -> "Stopwatch":
        self._start_time = time.perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.seconds += time.perf_counter() - self._start_time


def run_in_subprocess(job: Callable[..., Any], *arguments: Any) -> ProcessRun:
    """Run ``job``, a module-level function that measures its own time, in a new interpreter."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure_peak_memory, job, arguments).result()


def time_command(*arguments: object) -> TimedResult:
    """A job that times a whole process and discards its standard output."""
    with Stopwatch() as stopwatch:
        process = subprocess.run(
            list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
    if process.returncode:
        raise RuntimeError(f"{' '.join(process.args)} failed: {process.stderr}")
    return TimedResult(stopwatch.seconds)


@contextmanager
def use_empty_compilation_cache() -> Iterator[Path]:
    """Set an empty cache directory: cold for the first subprocess, warm for later ones."""
    with (
        TemporaryDirectory() as directory,
        patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=directory),
    ):
        yield Path(directory)


def run_repeatedly(
    job: Callable[..., Any], *arguments: Any, n_runs: int = N_RUNS
) -> list[ProcessRun]:
    return [run_in_subprocess(job, *arguments) for _ in range(n_runs)]


def run_cold_and_warm(
    job: Callable[..., Any], *arguments: Any, n_runs: int = N_RUNS
) -> tuple[list[ProcessRun], list[ProcessRun]]:
    """Return one run with an empty compilation cache, and ``n_runs`` runs that reuse the cache."""
    with use_empty_compilation_cache():
        cold = run_repeatedly(job, *arguments, n_runs=1)
        return cold, run_repeatedly(job, *arguments, n_runs=n_runs)


def run_fastest_setting(
    job: Callable[..., Any], settings: Sequence[tuple[Any, ...]], n_runs: int = N_RUNS
) -> tuple[tuple[Any, ...], list[ProcessRun], list[ProcessRun]]:
    """Run ``job`` once with each argument tuple in ``settings``, and repeat the fastest.

    Return the fastest tuple, its ``n_runs`` runs, and the first run of every tuple.
    """
    first_runs = [run_in_subprocess(job, *arguments) for arguments in settings]
    best, first = min(
        zip(settings, first_runs, strict=True), key=lambda pair: pair[1].result.seconds
    )
    return best, [first, *run_repeatedly(job, *best, n_runs=n_runs - 1)], first_runs


def summarize_runs(
    runs: Sequence[ProcessRun], get_seconds: Callable[[Any], float] = attrgetter("seconds")
) -> ResourceUsage:
    """Return the median time and peak memory. ``get_seconds`` extracts a result's time."""
    return ResourceUsage(
        median(get_seconds(run.result) for run in runs), median(run.peak_gigabytes for run in runs)
    )


def format_duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{1000 * seconds:.2g} ms" if seconds < 0.01 else f"{1000 * seconds:.0f} ms"
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def _measure_peak_memory(job: Callable[..., Any], arguments: tuple[Any, ...]) -> ProcessRun:
    result = job(*arguments)
    # Linux only. RUSAGE_SELF would include the parent's peak, which persists across exec.
    [process_peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    kilobytes = max(int(process_peak), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    return ProcessRun(result, kilobytes * 1024 / 1e9)
