"""The ``evaluate`` and ``compare`` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

import slu_prob
from slu_prob.cli import display
from slu_prob.cli.devices import Device, configure_device
from slu_prob.cli.options import (
    ByValue,
    DataPaths,
    Encoding,
    InputFormat,
    JsonFlag,
    ModelFile,
    ReportFile,
    Scale,
    annotate_errors,
    open_pipeline,
)
from slu_prob.data import read_records


def evaluate(
    model: ModelFile,
    data: DataPaths,
    as_json: JsonFlag = False,
    report: ReportFile = None,
    by: Annotated[str | None, typer.Option(help="Also report scores grouped by this key.")] = None,
    by_value: ByValue = False,
    scale: Scale = None,
    format: InputFormat = None,
    encoding: Encoding = "utf-8-sig",
    device: Device = None,
) -> None:
    """Score a model against labelled records."""
    configure_device(device)
    pipeline = open_pipeline(model, scale)
    records = list(read_records(data, format, encoding, holdout=True))
    with annotate_errors(data):
        scores = slu_prob.evaluate(pipeline, records, by, by_value, report)
    if as_json:
        print(json.dumps(scores.to_dict()))
    else:
        _print_scores(scores)
    if report is not None:
        display.print_note(f"Wrote {report}")


def compare(
    first: Annotated[Path, typer.Argument(help="A file written by train.")],
    second: Annotated[Path, typer.Argument(help="The model file to compare it with.")],
    data: DataPaths,
    as_json: JsonFlag = False,
    by_value: ByValue = False,
    format: InputFormat = None,
    encoding: Encoding = "utf-8-sig",
    device: Device = None,
) -> None:
    """Test whether two models' scores differ by more than chance."""
    configure_device(device)
    pipelines = open_pipeline(first), open_pipeline(second)
    records = list(read_records(data, format, encoding, holdout=True))
    with annotate_errors(data):
        comparison = slu_prob.compare(*pipelines, records, by_value)
    if as_json:
        print(json.dumps(comparison.to_dict()))
        return
    rows = [
        [
            str(name),
            name.format_value(difference.first),
            name.format_value(difference.second),
            name.format_interval(difference.interval, sign="+"),
            f"{difference.p_value:.3f}" if difference.p_value >= 0.001 else "<0.001",
            difference.better or "",
        ]
        for name, difference in comparison.differences.items()
    ]
    display.print_table(["", "first", "second", "change (95%)", "p", "better"], rows)


def _print_scores(overall: "slu_prob.Scores") -> None:
    groups = [("all", overall), *(overall.groups or {}).items()]
    columns = [
        {
            name: f"{name.format_value(value)} ({name.format_interval(interval)})"
            for name, (value, interval) in scores.get_estimates().items()
        }
        for _, scores in groups
    ]
    rows = [[str(name), *(column.get(name, "") for column in columns)] for name in columns[0]]
    count_row = ["records", *(f"{scores.n_records:,}" for _, scores in groups)]
    display.print_table(["score (95% interval)", *(name for name, _ in groups)], [count_row, *rows])
