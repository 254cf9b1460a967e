"""Wall time of a one-utterance `slu-prob parse`, compared with importing JAX and scikit-learn.

The models are trained once, in about four minutes, and cached in `MODEL_DIRECTORY`. Delete a model
file to retrain it.
"""

import compileall
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import slu_prob
from experiments.harness import (
    N_RUNS,
    SLU_PROB,
    BenchmarkRow,
    run_in_subprocess,
    summarize_runs,
    time_command,
    use_empty_compilation_cache,
)
from slu_prob import example

MODEL_DIRECTORY = Path("build/benchmark/models")
IMPORTS = "import jax, sklearn.base"
FLOOR, GOAL = 1 / 2, 1 / 1.2

EXAMPLE = Path(example.__file__).parent
REQUESTS = EXAMPLE / "utterances.jsonl"
FILMS = REQUESTS, "--documents", EXAMPLE / "films.jsonl"
TRAINING = {
    "atis": ["corpus:atis/train"],
    "example": FILMS,
    "bayesian": [*FILMS, "--bayesian"],
    "tree": ["corpus:topv2_navigation/valid", "--tagger", "tree"],
    "genre": ["corpus:movie_genre/train", "--documents", "corpus:movie_genre/documents"],
}
FLIGHT, FILM = "show me flights from boston to denver", "find me a scary movie with bill murray"


def ensure_model(name: str) -> Path:
    if not (path := MODEL_DIRECTORY / f"{name}.slu").exists():
        MODEL_DIRECTORY.mkdir(parents=True, exist_ok=True)
        time_command(*SLU_PROB, "train", *TRAINING[name], "-o", path)
    return path


def build_parse_arguments(database: Path) -> dict[str, list[object]]:
    return {
        "ATIS": [ensure_model("atis"), FLIGHT],
        "ATIS, a time and a number, --json": [
            ensure_model("atis"),
            f"{FLIGHT} at five pm for under two hundred dollars",
            "--json",
        ],
        "the example": [ensure_model("example"), FILM],
        "the example, --database": [ensure_model("example"), FILM, "--database", database],
        "the example, all-Bayesian": [ensure_model("bayesian"), FILM],
        "a tree parser": [ensure_model("tree"), "how long is the drive to the airport"],
        "MovieGenre": [ensure_model("genre"), FILM],
    }


def benchmark_command(
    job: str, arguments: list[object], n_runs: int, *bounds: float
) -> BenchmarkRow:
    """Alternate the command's and the peer's runs, so that machine load affects both."""
    job_call, peer_call = (
        (time_command, *SLU_PROB, *arguments),
        (time_command, sys.executable, "-c", IMPORTS),
    )
    with use_empty_compilation_cache():
        cold = run_in_subprocess(*job_call)
        run_pairs = [
            (run_in_subprocess(*peer_call), run_in_subprocess(*job_call)) for _ in range(n_runs)
        ]
    return BenchmarkRow(
        job,
        f"`{IMPORTS}`",
        *map(summarize_runs, zip(*run_pairs, strict=True)),
        summarize_runs([cold]),
        *bounds,
    )


def run_benchmarks(n_runs: int = N_RUNS) -> Iterator[BenchmarkRow]:
    package = Path(slu_prob.__file__).parent
    for directory in package, package / "models", package / "inference":
        compileall.compile_dir(directory, quiet=1)  # an installation also compiles bytecode
    with TemporaryDirectory() as temp_directory:
        example.create_database(database := Path(temp_directory, "films.db"))
        for name, arguments in build_parse_arguments(database).items():
            yield benchmark_command(
                f"`slu-prob parse`: {name}", ["parse", *arguments], n_runs, FLOOR, GOAL
            )
        yield benchmark_command("`slu-prob --help`", ["--help"], n_runs)
        convert_arguments = [
            "data",
            "convert",
            REQUESTS,
            "-o",
            Path(temp_directory, "example.conll"),
        ]
        yield benchmark_command("`slu-prob data convert` of the example", convert_arguments, n_runs)
