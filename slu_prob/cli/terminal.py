"""Chat input from a terminal or a pipe, and the handling of Ctrl-C."""

import io
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slu_prob.cli import display

PROMPT = "> "


@contextmanager
def report_loading(model_path: Path) -> Iterator[None]:
    """In a terminal, print a loading message and let Ctrl-C terminate the process in the block.

    Importing and compiling can suppress a `KeyboardInterrupt`.
    """
    if not sys.stdin.isatty():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        display.print_note(f"Loading {model_path} ...")
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def iter_lines(echo: bool) -> Iterator[str]:
    """Yield the non-blank input lines. With ``echo``, also print those read from a pipe."""
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")  # an undecodable byte must not end the chat
    is_interactive = sys.stdin.isatty()
    for line in _iter_interactive_lines() if is_interactive else sys.stdin:
        if line := line.removeprefix("\ufeff").strip():
            if echo and not is_interactive:
                display.print_utterance(line)
            yield line


def _iter_interactive_lines() -> Iterator[str]:
    """Yield lines from the terminal. Ctrl-C clears the line, or ends the chat if it is empty."""
    while True:
        try:
            yield _read_line()
        except EOFError:
            print(file=sys.stderr)
            return
        except KeyboardInterrupt:
            print(file=sys.stderr)
            if not _get_line_buffer():
                raise


def _read_line() -> str:
    _get_line_buffer()  # imports readline, which `input` then uses
    print(file=sys.stderr)
    if sys.stdout.isatty():
        return input(PROMPT)
    print(PROMPT, end="", file=sys.stderr, flush=True)  # not in redirected standard output
    return input()


def _get_line_buffer() -> str:
    if sys.platform == "win32":  # its console edits lines itself, and Python has no readline
        return ""
    import readline

    line = readline.get_line_buffer()
    return "" if line.endswith("\n") else line  # libedit keeps the last finished line
