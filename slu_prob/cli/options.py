"""Arguments and options that several commands share."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import slu_prob
from slu_prob.data import FORMATS, DataError, Record, read_records
from slu_prob.data.speech.output import MAX_MAGNITUDE

DataPaths = Annotated[
    list[str],
    typer.Argument(
        help="Files, seq.in directories, - for standard input, or corpora (corpus:atis/train)."
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by train.")]
InputFormat = Annotated[
    str | None,
    typer.Option("--format", help=f"One of {', '.join(FORMATS)}. Default: from the file name."),
]
Encoding = Annotated[str, typer.Option(help="The text encoding of the input files.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
ByValue = Annotated[
    bool, typer.Option("--by-value", help="Match slots by value instead of by offset.")
]
ReportFile = Annotated[
    Path | None, typer.Option("--output", "-o", help="Also write a report, as one HTML file.")
]
DocumentPaths = Annotated[
    list[str] | None,
    typer.Option(help="Text labelled by facet, such as synopses. May be repeated."),
]
TaggerKind = Annotated[
    str | None, typer.Option(help="The kind of slot tagger: semicrf, hmm, memm, tree or topics.")
]
Bayesian = Annotated[
    bool, typer.Option("--bayesian", help="Use the HMM, Pitman-Yor language models and topic tree.")
]
ConfigFile = Annotated[Path | None, typer.Option(help="A TOML file of settings.")]
Seed = Annotated[int | None, typer.Option(min=0, max=2**32 - 1, help="The seed for every stage.")]
Scale = Annotated[
    float | None,
    typer.Option(help="The multiplier of the ASR scores. Overrides the model's scale."),
]
ReferenceTime = Annotated[
    datetime | None,
    typer.Option(
        parser=datetime.fromisoformat,
        metavar="TIME",
        help="The reference time for dates, such as 2027-03-05T17:00. Default: the local time.",
    ),
]
Database = Annotated[str | None, typer.Option(help="The SQLite file or database URL to query.")]
MappingFile = Annotated[
    Path | None, typer.Option(help="A TOML file that maps facets and slots to columns.")
]


def read_all_records(
    paths: list[str] | None, format: str | None, encoding: str
) -> Iterator[Record]:
    return read_records(paths or (), format, encoding)


@contextmanager
def annotate_errors(data_paths: list[str], config_path: Path | None = None) -> Iterator[None]:
    """Prefix the block's errors with the files that caused them.

    A `DataError` names ``data_paths``. A `ValueError`, which indicates a setting out of range,
    names ``config_path`` if there is one.
    """
    try:
        yield
    except DataError as error:
        raise DataError(f"{', '.join(data_paths)}: {error}") from error
    except ValueError as error:
        if config_path is None:
            raise
        raise DataError(f"{config_path}: {error}") from error


def open_pipeline(model_path: Path, scale: float | None = None) -> "slu_prob.Pipeline":
    from slu_prob.pipeline import load_pipeline

    if scale is not None and not 0 <= scale <= MAX_MAGNITUDE:
        raise DataError(f"--scale must be finite and not negative, not {scale}")
    pipeline = load_pipeline(model_path)
    if scale is not None:
        pipeline.weigher_.set_params(scale=scale, decay=pipeline.weigher_.decay_).fit()
    return pipeline


def open_catalogue(
    database: str | None, mapping: Path | None
) -> "AbstractContextManager[slu_prob.Catalogue | None]":
    if database is not None:
        return slu_prob.Catalogue(database, mapping)
    if mapping:
        raise DataError("--mapping needs --database")
    return nullcontext()
