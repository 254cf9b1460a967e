"""Benchmark slu-prob and print the tables of docs/speed.md.

The `floors` parts compare a job with a peer library; a floor is the minimum required speed ratio.
The `features` parts time each feature through Python and the command line, at two input sizes that
differ by a factor of 10. Each part's rows are saved when it finishes. The exit status is 1 if a
part fails or a ratio is below its floor.
"""

import argparse
import json
import os
import platform
import re
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from experiments.harness import N_RUNS, BenchmarkRow, Stopwatch, print_table

# Parts are imported lazily: every timed process imports this module, which adds to its peak memory.
FLOORS = (
    "topic_tree",
    "taggers",
    "hmm_posterior",
    "forward_backward",
    "language_models",
    "boosting",
    "startup",
    "parse_latency",
)
FEATURES = "data", "training", "use"
GROUPS = {"floors": FLOORS, "features": FEATURES}
HEADERS = {
    "floors": ("job", "peer", "slu-prob, warm", "cold", "ratio", "floor", "goal", "met"),
    "features": ("feature", "input", "Python", "compiling", "growth", "command line", "peer"),
}
PACKAGES = "slu-prob jax numpy scipy scikit-learn"
PEERS = "tomotopy python-crfsuite numpyro hmmlearn kenlm lightgbm"


def describe_machine() -> str:
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gigabytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    versions = [f"Python {platform.python_version()}"]
    for name in f"{PACKAGES} {PEERS}".split():
        with suppress(metadata.PackageNotFoundError):  # each part requires only its peer
            versions.append(f"{name} {metadata.version(name)}")
    return (
        f"{len(os.sched_getaffinity(0))} cores of {[*processors, platform.machine()][0]},"
        f" {gigabytes:.0f} GB, {platform.system()}. {', '.join(versions)}."
    )


def format_floor_row(row: BenchmarkRow) -> list[str]:
    if row.floor is None:
        status = row.invalid_reason
    elif row.misses_floor:
        status = f"**no**: {row.invalid_reason}" if row.invalid_reason else "**no**"
    else:
        status = "goal" if row.goal and row.ratio >= row.goal else "floor"
    ratio = f"{row.ratio:.2f}x" if row.ratio < 2 else f"{row.ratio:.1f}x"
    bounds = ("" if bound is None else f"{bound:.3g}x" for bound in (row.floor, row.goal))
    return [
        row.job,
        f"{row.peer_name}: {row.peer}",
        str(row.warm),
        str(row.cold),
        ratio,
        *bounds,
        status,
    ]


def measure_part(part: str, options: argparse.Namespace, temp_directory: Path) -> dict[str, Any]:
    if part in FLOORS:
        rows = list(import_module(f"experiments.speed.{part}").run_benchmarks(options.runs))
        cells = list(map(format_floor_row, rows))
        problems = [f"Floor not met: {row.job}" for row in rows if row.misses_floor]
    else:
        features = import_module("experiments.speed.features")
        cells, failed = features.run_part(part, temp_directory, options.scale, options.only)
        problems = [f"Failed: {name}" for name in failed]
    return {"machine": describe_machine(), "rows": cells, "problems": problems}


def build_result_path(part: str, options: argparse.Namespace) -> Path:
    """The name includes the settings, so `--resume` never reuses a run with other settings."""
    settings = f"{options.runs}" if part in FLOORS else f"{options.scale:g}-{options.only}"
    return options.results / f"{part}-{quote(settings.rstrip('-'), safe='')}.json"


def print_results(results: dict[str, dict[str, Any]]) -> None:
    for machine in dict.fromkeys(result["machine"] for result in results.values()):
        print(machine)
    for group, parts in GROUPS.items():
        if rows := [row for part in parts if part in results for row in results[part]["rows"]]:
            print(f"\n## {group.title()}\n")
            print_table(HEADERS[group], rows)


def parse_options(arguments: Iterable[str] | None) -> argparse.Namespace:
    names = [*GROUPS, *FLOORS, *FEATURES]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", default=[*GROUPS], help=f"any of {', '.join(names)}; by default all")
    add("--results", type=Path, default=Path("build/benchmark"), help="output directory")
    add("--resume", action="store_true", help="reuse saved results, and run only the other parts")
    add("--runs", type=int, default=N_RUNS, help="runs per median in the floors parts")
    add("--scale", type=float, default=1, help="multiplier of each feature's input size")
    add("--only", default="", metavar="TEXT", help="run only features whose name contains TEXT")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(names):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(names)}")
    return options


def main(arguments: Iterable[str] | None = None) -> None:
    options = parse_options(arguments)
    options.results.mkdir(parents=True, exist_ok=True)
    results, problems = {}, []
    with TemporaryDirectory() as temp_directory:
        for part in dict.fromkeys(p for name in options.parts for p in GROUPS.get(name, [name])):
            result_path = build_result_path(part, options)
            if not (options.resume and result_path.exists()):
                result_path.unlink(missing_ok=True)
                try:
                    with Stopwatch() as stopwatch:
                        result_path.write_text(
                            json.dumps(measure_part(part, options, Path(temp_directory)))
                        )
                except Exception:  # a missing peer must not abort the other parts
                    traceback.print_exc()
                    problems.append(f"Failed: {part}")
                    continue
                print(f"{part} took {stopwatch.seconds:.0f} s", file=sys.stderr)
            results[part] = json.loads(result_path.read_text())
            problems += results[part]["problems"]
    print_results(results)
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
