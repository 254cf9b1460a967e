"""Time every feature through Python and the command line, at input sizes n and 10n.

Each figure is one run in a new process. The Python time covers only the call, with its arguments
already in memory, but includes any library that the call imports first, such as SQLAlchemy. The
command-line time covers the whole process. Both use a warm compilation cache.

"Compiling" is the first run's time minus the warm time: the small input starts with an empty cache,
and the large input with the cache that the small one filled. "Growth" is the time per item of the
large input divided by that of the small input; a value above 1 means superlinear cost.
"""

import shlex
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import slu_prob
from experiments.harness import (
    SLU_PROB,
    ResourceUsage,
    Stopwatch,
    TimedResult,
    format_duration,
    run_repeatedly,
    summarize_runs,
    time_command,
    use_empty_compilation_cache,
)
from experiments.speed.feature_inputs import WRITERS, FeatureInputs
from slu_prob.data import Record, read_records, words, write_records

SIZE_FACTOR = 10
# Sizes of the small training sets. The parsing benchmarks use models trained at these sizes.
TRAINING_SIZES = defaultdict(lambda: 1000, massive_en=5000, movie_genre=500)


class FeatureBenchmark(NamedTuple):
    """One feature's Python call, command line and peer.

    The parameter names of ``python`` and ``peer``, and the format fields of ``command``, are
    attributes of `FeatureInputs`.
    """

    name: str
    corpus: str
    size: int  # of the small input; 1 disables the large input
    python: Callable[..., object] | None
    command: str = ""
    peer: tuple[str, Callable[..., object]] | None = None
    format: str = "jsonl"
    options: str = ""  # options of the `train` command that builds the model
    scales_model: bool = False  # whether `size` is also the size of the model's training set


def exhaust_iterator(items: Iterator[object]) -> None:
    for _ in items:
        pass


def make_read_benchmark(format: str) -> FeatureBenchmark:
    return FeatureBenchmark(
        f"read {format}",
        "topv2_reminder" if format == "top" else "massive_en",
        {"jsonl": 10_000, "slf": 200, "mesh": 200}.get(format, 2000),
        lambda data, format: exhaust_iterator(read_records(data, format)),
        "data convert {data} --format {format} --to jsonl -o {output}",
        format=format,
    )


def make_write_benchmark(format: str) -> FeatureBenchmark:
    return FeatureBenchmark(
        f"write {format}",
        "massive_en",
        2000,
        lambda records, output: write_records(records, output, format),
        f"data convert {{data}} --to {format} -o {{output}}",
    )


def make_train_benchmark(
    name: str, corpus: str, make_model: Callable[..., Any], options="", peer=None
) -> FeatureBenchmark:
    def fit(models: Any, records: list[Record]) -> object:
        return make_model(models).fit(records)

    command = f"train {{data}} -o {{model_path}} {options}"
    return FeatureBenchmark(
        f"train {name}",
        corpus,
        TRAINING_SIZES[corpus],
        fit,
        command,
        peer,
        options=options,
        scales_model=True,
    )


def make_parse_benchmark(
    name: str, corpus: str, size: int, flags: str = "", options: str = "", **settings: Any
) -> FeatureBenchmark:
    return FeatureBenchmark(
        f"parse {name}",
        corpus,
        size,
        lambda pipeline, requests: exhaust_iterator(pipeline.parse_many(requests, **settings)),
        f"parse {{model}} --input {{test_data}} --json {flags}",
        format="jsonl" if "nbest" in corpus else "text",
        options=options,
    )


def parse_and_query(pipeline: Any, requests: list[Record], database: Path) -> None:
    with slu_prob.Catalogue(database) as catalogue:
        exhaust_iterator(pipeline.parse_many(requests, catalogue))


def tokenize_records(records: list[Record]) -> None:
    exhaust_iterator(words(record.text) for record in records)


def make_default_pipeline(models: Any) -> Any:
    return slu_prob.Pipeline()


def make_pipeline_factory(tagger: str) -> Callable[..., Any]:
    return lambda models: slu_prob.Pipeline(tagger=getattr(models, tagger)())


FIT_CRFSUITE = "CRFsuite", lambda crfsuite, records: crfsuite.fit(records)
FIT_SVM = "SVM", lambda svm, records: svm(records)
TAG_WITH_CRFSUITE = (
    "CRFsuite",
    lambda fitted_crfsuite, requests: fitted_crfsuite.predict(r.text for r in requests),
)

PARTS = {
    "data": [
        FeatureBenchmark("start, and print the help", "", 1, None, "--help"),
        *map(make_read_benchmark, WRITERS),
        *map(make_write_benchmark, ["jsonl", "conll", "rasa"]),
        FeatureBenchmark("tokenise English", "massive_en", 10_000, tokenize_records),
        FeatureBenchmark("tokenise Chinese", "cais", 10_000, tokenize_records),
    ],
    "training": [
        FeatureBenchmark(
            "extract TF-IDF features",
            "clinc150",
            5000,
            lambda tf_idf, tokens: tf_idf.fit_transform(tokens),
        ),
        make_train_benchmark("intents and slots", "massive_en", make_default_pipeline),
        make_train_benchmark("intents", "clinc150", make_default_pipeline, peer=FIT_SVM),
        make_train_benchmark(
            "the semi-CRF", "mit_restaurant", make_default_pipeline, peer=FIT_CRFSUITE
        ),
        make_train_benchmark(
            "the MEMM", "mit_restaurant", make_pipeline_factory("MEMMTagger"), "--tagger memm"
        ),
        make_train_benchmark("the HMM", "cais", make_pipeline_factory("HMMTagger"), "--tagger hmm"),
        make_train_benchmark("the tree parser", "topv2_reminder", make_default_pipeline),
        make_train_benchmark("facets", "movie_genre", make_default_pipeline),
        make_train_benchmark(
            "all-Bayesian", "movie_genre", lambda _: slu_prob.Pipeline.bayesian(), "--bayesian"
        ),
    ],
    "use": [
        FeatureBenchmark(
            "save",
            "massive_en",
            5000,
            lambda pipeline, output: pipeline.save(output),
            scales_model=True,
        ),
        FeatureBenchmark(
            "load",
            "massive_en",
            5000,
            lambda models, model: slu_prob.load(model),
            scales_model=True,
        ),
        FeatureBenchmark(
            "parse one, the first of its process",
            "massive_en",
            1,
            lambda pipeline: pipeline.parse("play some jazz"),
            "parse {model} 'play some jazz'",
        ),
        make_parse_benchmark("intents and slots", "massive_en", 5000),
        make_parse_benchmark("slots", "mit_restaurant", 5000)._replace(peer=TAG_WITH_CRFSUITE),
        make_parse_benchmark("with the MEMM", "mit_restaurant", 2000, options="--tagger memm"),
        make_parse_benchmark("with the HMM", "cais", 2000, options="--tagger hmm"),
        make_parse_benchmark("five best frames", "massive_en", 200, "--k-best 5", k_best=5),
        make_parse_benchmark("trees", "topv2_reminder", 500),
        make_parse_benchmark("facets", "movie_genre", 1000),
        make_parse_benchmark("n-best lists", "dstc2_nbest", 300),
        make_parse_benchmark("and run SQL", "movie_genre", 500, "--database {database}")._replace(
            python=parse_and_query
        ),
        FeatureBenchmark(
            "evaluate",
            "massive_en",
            2000,
            lambda pipeline, requests: slu_prob.evaluate(pipeline, requests),
            "evaluate {model} {test_data}",
        ),
        FeatureBenchmark(
            "suggest",
            "massive_en",
            2000,
            lambda pipeline, requests: pipeline.suggest(requests, 100),
            "suggest {model} {test_data}",
            format="text",
        ),
        FeatureBenchmark(
            "diagnose",
            "movie_genre",
            500,
            lambda pipeline: slu_prob.diagnose(pipeline),
            "diagnose {model}",
            options="--bayesian",
            scales_model=True,
        ),
    ],
}


class FeatureTimings(NamedTuple):
    python: ResourceUsage | None
    compile_time: str | None
    command: ResourceUsage | None
    peer: str | None


def time_feature(
    part: str, index: int, inputs: FeatureInputs, as_peer: bool = False
) -> TimedResult:
    """Time ``PARTS[part][index]``. It is passed by index because lambdas cannot be pickled."""
    feature = PARTS[part][index]
    function = feature.peer[1] if as_peer else feature.python
    arguments = [getattr(inputs, name) for name in signature(function).parameters]
    with Stopwatch() as stopwatch:
        function(*arguments)
    return TimedResult(stopwatch.seconds)


def run_once(job: Callable[..., TimedResult], *arguments: object) -> ResourceUsage:
    return summarize_runs(run_repeatedly(job, *arguments, n_runs=1))


def run_first_and_warm(
    cache: Path, job: Callable[..., TimedResult], *arguments: object
) -> tuple[ResourceUsage, ResourceUsage]:
    """Return the first and the warm run, which are the same run if the first compiled nothing."""
    cached_files = list_files(cache)
    first = run_once(job, *arguments)
    return first, first if list_files(cache) == cached_files else run_once(job, *arguments)


def measure_feature(part: str, index: int, inputs: FeatureInputs, cache: Path) -> FeatureTimings:
    feature = PARTS[part][index]
    python = compile_time = cli = peer = None
    if feature.python:
        inputs.make_files(signature(feature.python).parameters)
        first, python = run_first_and_warm(cache, time_feature, part, index, inputs)
        compile_time = (
            None if first is python else format_duration(max(first.seconds - python.seconds, 0))
        )
    if feature.command:
        template = shlex.split(feature.command.replace("{", "{0."))
        _, cli = run_first_and_warm(
            cache, time_command, *SLU_PROB, *(w.format(inputs) for w in template)
        )
    if feature.peer:
        peer = f"{feature.peer[0]}: {run_once(time_feature, part, index, inputs, True)}"
    return FeatureTimings(python, compile_time, cli, peer)


def list_files(directory: Path) -> set[Path]:
    return set(filter(Path.is_file, directory.rglob("*")))


def measure_each_size(part: str, index: int, directory: Path, scale: float) -> Iterator[list[str]]:
    feature = PARTS[part][index]
    base_size, previous = max(round(scale * feature.size), 1), None
    default_size = round(scale * TRAINING_SIZES[feature.corpus])
    with use_empty_compilation_cache() as cache:
        for size in [base_size, SIZE_FACTOR * base_size] if feature.size > 1 else [1]:
            model_size = size if feature.scales_model else default_size
            inputs = FeatureInputs(
                directory, feature.corpus, size, model_size, feature.format, feature.options
            )
            python, compile_time, cli, peer = measure_feature(part, index, inputs, cache)
            growth = previous and f"{python.seconds / (SIZE_FACTOR * previous.seconds):.2f}"
            source = feature.corpus and f"{size:,} of `{feature.corpus}`"
            cells = feature.name, source, python, compile_time, growth, cli, peer
            yield [str(cell or "") for cell in cells]
            previous = python


def run_part(
    part: str, directory: Path, scale: float, name_filter: str
) -> tuple[list[list[str]], list[str]]:
    """Return the table rows and the names of the features that failed."""
    rows, failed = [], []
    for index, feature in enumerate(PARTS[part]):
        if name_filter not in feature.name:
            continue
        try:
            for row in measure_each_size(part, index, directory, scale):
                print(*row, sep=" | ", file=sys.stderr)
                rows.append(row)
        except Exception:  # one failure must not abort the other features
            traceback.print_exc()
            failed.append(feature.name)
    return rows, failed
