"""The ``suggest`` command."""

from pathlib import Path
from typing import Annotated

import typer

from slu_prob.cli import display
from slu_prob.cli.devices import Device, configure_device
from slu_prob.cli.options import (
    DataPaths,
    Encoding,
    InputFormat,
    ModelFile,
    open_pipeline,
    read_all_records,
)
from slu_prob.data import DataError


def suggest(
    model: ModelFile,
    data: DataPaths,
    number: Annotated[
        int, typer.Option("--number", "-n", min=1, help="The number of suggestions.")
    ] = 100,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new .xlsx or .jsonl file to label.")
    ] = None,
    format: InputFormat = None,
    encoding: Encoding = "utf-8-sig",
    device: Device = None,
) -> None:
    """Rank unlabelled utterances for labelling, by uncertainty and diversity."""
    from slu_prob.worksheet import check_worksheet, format_predictions, write_worksheet

    configure_device(device)
    if output is not None:
        check_worksheet(output)
    records = read_all_records(data, format, encoding)
    if not (suggestions := open_pipeline(model).suggest(records, number)):
        raise DataError("no candidates: every utterance is already labelled or has no words")
    if output is None:
        rows = [
            {"text": suggestion.record.text, **format_predictions(suggestion)}
            for suggestion in suggestions
        ]
        display.print_table(
            [key.replace("_", " ") for key in rows[0]], ([*row.values()] for row in rows)
        )
    else:
        write_worksheet(suggestions, output)
        display.print_note(
            f"Wrote {len(suggestions):,} utterances to {output}. Label them, and train again."
        )
