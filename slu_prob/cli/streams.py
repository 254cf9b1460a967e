"""Standard input and output for pipes: results are flushed promptly, and failed writes exit."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, NoReturn

from slu_prob.data import SluProbError

_CHUNK_SIZE = 1 << 20  # bytes; a read from a pipe returns fewer
# The shell's exit code for SIGPIPE, so that scripts can distinguish it from invalid input.
_SIGPIPE_EXIT_CODE = 141


class _CallbackError(BaseException):
    """A wrapper for the callback's error, which the readers would report as an input error."""


class _CallbackReader(io.RawIOBase):
    """A reader of ``source`` that calls ``callback`` before each read that may block."""

    def __init__(self, source: Any, callback: Callable[[], None]) -> None:
        self._source, self._callback = source, callback
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._chunk.readinto(buffer):
            return size
        try:
            self._callback()
        except Exception as error:
            raise _CallbackError(error) from None
        self._chunk = io.BytesIO(self._source.read1(_CHUNK_SIZE))
        return self._chunk.readinto(buffer)


@contextmanager
def call_before_stdin_read(callback: Callable[[], None]) -> Iterator[None]:
    """Within the block, call ``callback`` whenever the buffered standard input is exhausted."""
    original = sys.stdin
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_CallbackReader(original.buffer, callback)))
    try:
        yield
    except _CallbackError as wrapper:
        [error] = wrapper.args
        raise error from error.__cause__
    finally:
        sys.stdin = original


class _CheckedOutput(io.RawIOBase):
    """A writer to ``target`` that calls `raise_output_error` if a write fails."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._target.fileno())

    def isatty(self) -> bool:
        return bool(self._target.isatty())

    def write(self, data: Any) -> int | None:
        try:
            byte_count: int | None = self._target.write(data)
            self._target.flush()
        except OSError as error:
            raise_output_error(error)
        return byte_count


@contextmanager
def check_stdout() -> Iterator[None]:
    """Within the block, line-buffer `sys.stdout` and end the command if a write fails."""
    original = sys.stdout
    if not isinstance(original, io.TextIOWrapper):  # closed, or replaced by the caller
        yield
        return
    original.flush()
    checked = io.TextIOWrapper(
        # BufferedWriter retries partial writes, which Python truncates under PYTHONUNBUFFERED.
        io.BufferedWriter(_CheckedOutput(original.buffer)),
        encoding=original.encoding,
        errors="backslashreplace",  # the encoding may not cover the input's characters
        line_buffering=True,
    )
    with checked, redirect_stdout(checked):
        yield


def raise_output_error(error: OSError) -> NoReturn:
    """Raise `SystemExit` if ``error`` is a broken pipe, and `SluProbError` otherwise."""
    # Otherwise the interpreter's flush at exit would fail again and print a second error.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if isinstance(error, BrokenPipeError):
        raise SystemExit(_SIGPIPE_EXIT_CODE) from None
    raise SluProbError(f"cannot write the output: {error.strerror}") from error
