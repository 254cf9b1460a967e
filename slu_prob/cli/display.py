"""Tables and progress bars. Results go to standard output, and messages to standard error."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from slu_prob.cli.streams import raise_output_error

# Control codes, line separators, bidirectional formatting characters and lone surrogates.
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise_output_error(BrokenPipeError())


# User input must never be interpreted as Rich markup.
create_console = partial(_Console, markup=False, emoji=False, highlight=False)


def to_printable(value: object) -> str:
    """Format ``value`` on one line, with terminal control characters escaped."""
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def print_note(message: str) -> None:
    create_console(stderr=True).print(to_printable(message), soft_wrap=True)


def print_utterance(text: str) -> None:
    create_console().print(f"\n> {to_printable(text)}", style="bold")


def print_reply_line(message: str, style: str | None = None) -> None:
    """Print one indented line of a chat reply."""
    create_console().print(f"  {to_printable(message)}", style=style, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    create_console().print(build_table(header, rows))


class _DeduplicatingHandler(logging.Handler):
    """A handler that prints each distinct message once, since folds and facets repeat warnings."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._seen_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._seen_messages:
            self._seen_messages.add(message)
            print_note(f"warning: {message}")


@contextmanager
def report_warnings(level: int = logging.WARNING) -> Iterator[None]:
    """Print the messages that the block logs at ``level`` or above."""
    logger, handler = logging.getLogger("slu_prob"), _DeduplicatingHandler(level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def report_progress(level: int = logging.WARNING) -> Iterator[None]:
    """Show a progress bar for each task in the block, and messages at ``level`` or above."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from slu_prob.models.progress import Advance, reporting

    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=create_console(stderr=True)) as bars:

        def start_task(label: str, total: int) -> Advance:
            return partial(bars.advance, bars.add_task(to_printable(label), total=total))

        with reporting(start_task), report_warnings(level):
            yield


def build_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], truncate: bool = False
) -> Table:
    """Build a table. With ``truncate``, long cells are truncated so that each row is one line."""
    make_cell = partial(Text, no_wrap=truncate, overflow="ellipsis" if truncate else "fold")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(to_printable(name), overflow="fold")
    for row in rows:
        table.add_row(*(make_cell(to_printable(value)) for value in row))
    return table
