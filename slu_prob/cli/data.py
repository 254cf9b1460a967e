"""The ``data`` commands, which list and download public corpora and convert between formats."""

from pathlib import Path
from typing import Annotated

import typer

from slu_prob.cli import display
from slu_prob.cli.options import DataPaths, Encoding, InputFormat, read_all_records
from slu_prob.data import CORPORA, DataError, fetch_corpus, write_records
from slu_prob.data.files import STANDARD_INPUT
from slu_prob.data.formats import find_format_by_suffix
from slu_prob.data.formats.seq import INTENTS_FILE, TAGS_FILE, TOKENS_FILE
from slu_prob.data.formats.workbook import split_sheet_path
from slu_prob.data.writers import WRITERS

app = typer.Typer(help="List, fetch and convert data.", no_args_is_help=True)


@app.command("list")
def list_corpora() -> None:
    """List the public corpora. Commands accept them as corpus:NAME/SPLIT."""
    rows = [
        [name, ", ".join(corpus.splits), f"{corpus.description}. {corpus.credit}.", corpus.licence]
        for name, corpus in CORPORA.items()
    ]
    display.print_table(["corpus", "splits", "what and whose", "licence"], rows)


@app.command()
def fetch(names: Annotated[list[str], typer.Argument(help="Names from `data list`.")]) -> None:
    """Download corpora, verify their checksums, and print their directories."""
    for name in names:
        print(fetch_corpus(name))


@app.command()
def convert(
    data: DataPaths,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    to: Annotated[
        str | None,
        typer.Option(help=f"One of {', '.join(WRITERS)}. Default: inferred from --output."),
    ] = None,
    format: InputFormat = None,
    encoding: Encoding = "utf-8-sig",
) -> None:
    """Convert data to JSON Lines, CoNLL or Rasa YAML, and report what the format cannot store."""
    if to is None and find_format_by_suffix(output) not in WRITERS:
        raise DataError(f"{output}: --output must end in .jsonl, .conll or .yml unless --to is set")
    if output.exists() and any(_is_input_file(path, output) for path in data):
        raise DataError(f"{output}: --output would overwrite the input; choose another path")
    with display.report_warnings():
        records = read_all_records(data, format, encoding)
        write_summary = write_records(records, output, to)
    display.print_note(f"Wrote {write_summary.n_records:,} records to {output}")


def _is_input_file(path: str, file: Path) -> bool:
    """Return whether ``file`` is the input at ``path``, or one of its files, following links."""
    source = Path("/dev/stdin" if path == STANDARD_INPUT else split_sheet_path(path)[0])
    if source.name == TOKENS_FILE:
        input_files = [source.with_name(name) for name in (TOKENS_FILE, TAGS_FILE, INTENTS_FILE)]
    else:
        input_files = list(source.rglob("*")) if source.is_dir() else [source]
    return any(input_file.exists() and input_file.samefile(file) for input_file in input_files)
