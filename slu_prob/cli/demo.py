"""The ``demo`` command, which trains and runs the full pipeline on the bundled example."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import slu_prob
from slu_prob import example
from slu_prob.cli import display, frames
from slu_prob.cli.devices import Device, configure_device

DISPLAY_COLUMNS = ("title", "year", "genre")
REQUESTS = [
    "I want something that will cheer me up",
    "find me a scary movie from the 80s",
    "anything about astronauts stranded on a distant planet?",
    "I'd love a good comedy with Bill Murray tonight",
    "a comedy from the 90s that isn't romantic",
    "who directed Casablanca",
]


def demo(
    text: Annotated[list[str] | None, typer.Argument(help="Utterances to parse instead.")] = None,
    device: Device = None,
) -> None:
    """Train a movie assistant on the bundled example, and parse some requests."""
    from slu_prob.query import Catalogue, TableMapping

    configure_device(device)
    utterances, films = example.utterances(), example.films()
    display.print_note(
        f"Training on {len(utterances)} model-labelled requests and {len(films)} synopses."
        " The first run also compiles the samplers, which can take a minute or more."
    )
    with display.report_progress(logging.ERROR):  # suppress warnings about the example's size
        pipeline = slu_prob.Pipeline().fit(utterances, films)
    with TemporaryDirectory() as directory:
        database = Path(directory) / "films.db"
        example.create_database(database)
        mapping = TableMapping(columns=DISPLAY_COLUMNS, ignore=("mood", "plot", "time"))
        with Catalogue(database, mapping) as catalogue:
            for result in pipeline.parse_many(text or REQUESTS, catalogue):
                frames.print_parse(result)
    display.print_note("To train on your own data, see docs/tutorial.md.")
