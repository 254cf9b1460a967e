"""The ``parse`` command."""

import json
import os
from collections.abc import Iterator
from itertools import chain
from typing import Annotated

import typer

import slu_prob
from slu_prob.cli import display, frames
from slu_prob.cli.devices import Device, configure_device
from slu_prob.cli.options import (
    Database,
    Encoding,
    InputFormat,
    JsonFlag,
    MappingFile,
    ModelFile,
    ReferenceTime,
    Scale,
    open_catalogue,
    open_pipeline,
)
from slu_prob.cli.pins import PIN_HELP, parse_pin
from slu_prob.cli.streams import call_before_stdin_read
from slu_prob.data import DataError, Record, as_record, read_records
from slu_prob.data.records import check_utterance


def parse(
    model: ModelFile,
    text: Annotated[
        list[str] | None, typer.Argument(help="Utterances. With none, read standard input.")
    ] = None,
    input: Annotated[str | None, typer.Option(help="A file of utterances or records.")] = None,
    state: Annotated[
        list[str] | None, typer.Option(help="The dialogue state of records that have none.")
    ] = None,
    intent: Annotated[str | None, typer.Option(help="The intent, if it is known.")] = None,
    topic: Annotated[
        str | None, typer.Option(help="The topic, if it is known and the model has topics.")
    ] = None,
    pin: Annotated[list[str] | None, typer.Option(help=PIN_HELP)] = None,
    k_best: Annotated[
        int, typer.Option(min=0, max=1000, help="Also show this many frames, most probable first.")
    ] = 0,
    ranking: Annotated[
        int, typer.Option(min=0, help="Also show this many intents and topics, with their gaps.")
    ] = 0,
    alternatives: Annotated[
        float | None,
        typer.Option(
            min=0.001, max=1, help="Also show other spans with at least this probability."
        ),
    ] = None,
    spread: Annotated[
        bool, typer.Option("--spread", help="Also show how facets vary over posterior draws.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Also show feature contributions to each facet.")
    ] = False,
    scale: Scale = None,
    now: ReferenceTime = None,
    as_json: JsonFlag = False,
    database: Database = None,
    mapping: MappingFile = None,
    format: InputFormat = None,
    encoding: Encoding = "utf-8-sig",
    device: Device = None,
) -> None:
    """Show the intent, slots and facets of each utterance."""
    from slu_prob.pipeline.options import RecordBuffer

    configure_device(device)
    pipeline = open_pipeline(model, scale)
    for name in filter(os.path.isfile, text or ()):
        display.print_note(
            f"{name} is treated as an utterance. To read that file, pass it to --input."
        )
    source = "-" if input is None and not text else input
    records: Iterator[Record] = chain(
        map(as_record, text or ()), () if source is None else read_records(source, format, encoding)
    )
    pending = RecordBuffer()
    pins: list[list[slu_prob.Pin]] = []

    def process_batch() -> None:
        batch, batch_pins = pending.pop_records(), pins.copy()
        pins.clear()
        results = pipeline.parse_many(
            batch,
            catalogue,
            intents=None if intent is None else [intent] * len(batch),
            pins=batch_pins if pin else None,
            topic=topic,
            k_best=k_best,
            ranking=ranking,
            alternatives=alternatives,
            spread=spread,
            explain=explain,
            now=now,
        )
        (_write_json if as_json else _print_parses)(results)

    # The process that writes to standard input may be waiting for the pending results.
    with (
        open_catalogue(database, mapping) as catalogue,
        display.report_warnings(),
        call_before_stdin_read(process_batch),
    ):
        try:
            for record_number, record in enumerate(records, 1):
                pins.append(_validate_and_parse_pins(record, record_number, pin or []))
                pending.add_record(
                    record.replace(state=state) if state and not record.state else record
                )
                if pending.is_full:
                    process_batch()
        except DataError:
            process_batch()  # print the results that precede the invalid line
            raise
        process_batch()


def _print_parses(results: "Iterator[slu_prob.Parse]") -> None:
    for result in results:
        frames.print_parse(result)


def _write_json(results: "Iterator[slu_prob.Parse]") -> None:
    """Print ``results`` in one write. If a query fails, print the results that precede it."""
    lines: list[str] = []
    try:
        lines.extend(json.dumps(result.to_dict()) + "\n" for result in results)
    finally:
        print("".join(lines), end="")


def _validate_and_parse_pins(
    record: Record, record_number: int, options: list[str]
) -> "list[slu_prob.Pin]":
    """Validate ``record`` and return its pins, so that one invalid record cannot fail a batch."""
    try:
        check_utterance(record)
        return [parse_pin(option, record.text) for option in options]
    except DataError as error:
        raise DataError(f"utterance {record_number}: {error}") from None
