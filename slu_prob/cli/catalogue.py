"""The ``catalogue`` command, which builds a SQLite database from tables or JSON files."""

from pathlib import Path
from typing import Annotated

import typer

from slu_prob.cli import display
from slu_prob.cli.options import Encoding
from slu_prob.data import DataError


def catalogue(
    files: Annotated[
        list[Path], typer.Argument(help="CSV, TSV, Excel or JSON files, or directories.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The SQLite file to write.")],
    table: Annotated[str, typer.Option(help="The table's name.")] = "items",
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace an existing database entirely.")
    ] = False,
    encoding: Encoding = "utf-8-sig",
    decimal_mark: Annotated[
        str | None,
        typer.Option(help="'.' or ',', for ambiguous numbers such as 1.250.", metavar="MARK"),
    ] = None,
) -> None:
    """Build a SQLite catalogue for parse --database."""
    from slu_prob.query import create_catalogue, read_items

    if output.exists() and not replace:
        raise DataError(f"{output}: the file exists; choose another --output or pass --replace")
    with display.report_warnings():
        items = read_items(files, encoding, decimal_mark=decimal_mark)
    column_types = create_catalogue(output, items, table, replace=replace)
    columns = ", ".join(f"{name} ({column_type})" for name, column_type in column_types.items())
    display.print_note(f"Wrote {len(items):,} rows to {output}, with the columns {columns}")
