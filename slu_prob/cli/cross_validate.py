"""The ``cross-validate`` command."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import slu_prob
from slu_prob.cli import display
from slu_prob.cli.devices import Device, configure_device
from slu_prob.cli.options import (
    Bayesian,
    ByValue,
    ConfigFile,
    DataPaths,
    DocumentPaths,
    Encoding,
    InputFormat,
    JsonFlag,
    Seed,
    TaggerKind,
    annotate_errors,
    read_all_records,
)
from slu_prob.data import SluProbError


def cross_validate(
    data: DataPaths,
    folds: Annotated[int, typer.Option(min=2, help="The number of folds.")] = 5,
    jobs: Annotated[int, typer.Option(min=1, help="The number of processes that fit folds.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit the folds on this Dask cluster.")
    ] = None,
    documents: DocumentPaths = None,
    tagger: TaggerKind = None,
    bayesian: Bayesian = False,
    config: ConfigFile = None,
    by_value: ByValue = False,
    as_json: JsonFlag = False,
    seed: Seed = None,
    format: InputFormat = None,
    encoding: Encoding = "utf-8-sig",
    device: Device = None,
) -> None:
    """Score each record with a model trained on the other folds."""
    configure_device(device)
    if scheduler is not None and jobs > 1:
        raise typer.BadParameter(f"--jobs {jobs} cannot be combined with --scheduler")
    with display.report_warnings():
        records = list(read_all_records(data, format, encoding))
        document_records = list(read_all_records(documents, None, encoding))

    from slu_prob.config import configure_pipeline

    pipeline = configure_pipeline(config, tagger, seed, bayesian, records)
    with (
        _configure_workers(jobs, scheduler),
        annotate_errors(data, config),
        display.report_progress(),
    ):
        result = slu_prob.cross_validate(
            pipeline,
            records,
            document_records or None,
            n_folds=folds,
            by_value=by_value,
            random_state=seed or 0,
        )
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        _print_scores(result.overall, result.folds)


@contextmanager
def _configure_workers(jobs: int, scheduler: str | None) -> Iterator[None]:
    from joblib import parallel_config

    if scheduler is None:
        with parallel_config(n_jobs=jobs if jobs > 1 else None):
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise SluProbError("--scheduler needs Dask: pip install 'slu-prob[dask]'") from None
    try:
        client = Client(scheduler)
    except ValueError as error:
        raise SluProbError(f"--scheduler {scheduler}: {error}") from error
    with client, parallel_config("dask"):
        yield


def _print_scores(overall: "slu_prob.Scores", folds: "list[slu_prob.Scores]") -> None:
    fold_estimates = [fold.get_estimates() for fold in folds]
    rows = [
        [
            str(name),
            f"{name.format_value(value)} ({name.format_interval(interval)})",
            " ".join(
                name.format_value(estimates[name][0]) if name in estimates else "-"
                for estimates in fold_estimates
            ),
        ]
        for name, (value, interval) in overall.get_estimates().items()
    ]
    count_row = [
        "records",
        f"{overall.n_records:,}",
        " ".join(f"{fold.n_records:,}" for fold in folds),
    ]
    display.print_table(["score", "all (95% interval)", "each fold"], [count_row, *rows])
