"""The ``slu-prob`` command."""

import io
import sys

import typer

from slu_prob.cli import (
    catalogue,
    chat,
    cross_validate,
    data,
    demo,
    diagnose,
    evaluate,
    gpu,
    parse,
    suggest,
    train,
)
from slu_prob.cli.display import to_printable
from slu_prob.cli.streams import check_stdout
from slu_prob.data import SluProbError

app = typer.Typer(
    help="Bayesian spoken-language understanding: intent, slots, facets and SQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    train.train,
    parse.parse,
    chat.chat,
    evaluate.evaluate,
    evaluate.compare,
    cross_validate.cross_validate,
    diagnose.diagnose,
    suggest.suggest,
    catalogue.catalogue,
    gpu.gpu_check,
):
    app.command()(command)
app.add_typer(data.app, name="data")


def main(arguments: list[str] | None = None) -> None:
    """Run the command in ``arguments``, and report `SluProbError` and `OSError` on one line."""
    if sys.stdin is None:  # treat closed standard input as empty
        sys.stdin = io.TextIOWrapper(io.BytesIO())
    try:
        with check_stdout():
            app(arguments, prog_name="slu-prob")
    except (SluProbError, OSError) as error:
        sys.exit(f"slu-prob: {to_printable(error)}")
