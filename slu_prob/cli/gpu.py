"""The ``gpu-check`` command."""

from typing import Annotated, Literal

import typer

from slu_prob.gpu_check.command import CPU_HELP, ONLY_HELP, SIZE_HELP, run_check


def gpu_check(
    size: Annotated[Literal["small", "large"], typer.Option(help=SIZE_HELP)] = "small",
    only: Annotated[list[str] | None, typer.Option(help=ONLY_HELP)] = None,
    cpu: Annotated[bool, typer.Option("--cpu", help=CPU_HELP)] = False,
) -> None:
    """Check every kernel's results on a GPU against the CPU's, and time both."""
    raise typer.Exit(run_check(size == "large", only, cpu))
