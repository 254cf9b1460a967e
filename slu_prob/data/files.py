"""Line-numbered text input and atomic file output."""

import gzip
import io
import os
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TextIO

from slu_prob.data.errors import DataError, SluProbError
from slu_prob.data.locations import set_location

type StrPath = str | os.PathLike[str]

STANDARD_INPUT = "-"
_GZIP_SUFFIX = ".gz"

# Each undecodable byte is decoded as a surrogate, so that its line can be reported.
_INVALID_CHARACTER = re.compile("[\x00\udc80-\udcff]")


class Line(NamedTuple):
    """One line of a file, without its line ending. `number` is 1-based."""

    file: str
    number: int
    text: str

    @property
    def location(self) -> str:
        return f"{self.file}:{self.number}"

    def make_error(self, cause: object) -> DataError:
        return DataError(f"{self.location}: {cause}")


def get_display_name(path: StrPath) -> str:
    return "<stdin>" if path == STANDARD_INPUT else os.fspath(path)


def get_format_suffix(path: StrPath) -> str:
    """Return the lower-case suffix of `path`, ignoring a final `.gz`."""
    return Path(Path(path).name.lower().removesuffix(_GZIP_SUFFIX)).suffix


def choose_opener(path: StrPath) -> Callable[..., Any]:
    """Return `gzip.open` if `path` ends in `.gz`, and otherwise `open`."""
    return gzip.open if Path(path).suffix.lower() == _GZIP_SUFFIX else open


def list_files(directory: StrPath, suffixes: Collection[str]) -> list[Path]:
    """Return the non-hidden files in `directory` that have one of `suffixes`, sorted by name."""
    return sorted(
        file for file in Path(directory).glob("[!.]*") if get_format_suffix(file) in suffixes
    )


def resolve_files(path: StrPath, suffixes: Collection[str]) -> Sequence[StrPath]:
    """Return `list_files` of a directory, or else `[path]` regardless of its suffix."""
    if path == STANDARD_INPUT or not Path(path).is_dir():
        return [path]
    if not (files := list_files(path, suffixes)):
        raise DataError(f"{path}: no file in this directory ends in {' or '.join(suffixes)}")
    return files


def read_lines(path: StrPath, encoding: str) -> Iterator[Line]:
    """Stream the lines of a file, or of standard input for "-", accepting any line ending."""
    name = get_display_name(path)
    for number, text in _iter_blocks(path, encoding, iter):
        # Concatenated files keep their byte-order marks.
        yield Line(name, number, text.removesuffix("\n").removeprefix("\ufeff"))


def read_content(path: StrPath, encoding: str) -> str:
    """Return the lines of `read_lines` joined by newlines, without the cost of splitting them."""
    [(_, text)] = _iter_blocks(path, encoding, lambda stream: [stream.read()])
    return text.removesuffix("\n").removeprefix("\ufeff").replace("\n\ufeff", "\n")


def contains_text(path: StrPath, encoding: str, text: str, start_line_index: int = 0) -> bool:
    """Return whether a line from `start_line_index` on contains `text`, in bounded memory."""

    def iter_matches(stream: TextIO) -> Iterator[str]:
        lines = islice(stream, start_line_index, None)
        return (line for line in lines if text in line)

    return any(_iter_blocks(path, encoding, iter_matches))


def _iter_blocks(
    path: StrPath, encoding: str, split: Callable[[TextIO], Iterable[str]]
) -> Iterator[tuple[int, str]]:
    """Yield each validated block that `split` reads, numbered from 1: the lines, or one block."""
    name, number = get_display_name(path), 0
    hint = "save the file as UTF-8, or specify its encoding"
    try:
        with _open_text(path, encoding) as stream:
            for number, text in enumerate(split(stream), 1):
                if match := _INVALID_CHARACTER.search(text):
                    line_number = number + text.count("\n", 0, match.start())
                    cause = f"byte 0x{ord(match[0]) & 0xFF:02x} is not {encoding} text"
                    raise DataError(f"{name}:{line_number}: {cause}; {hint}")
                yield number, text
    except UnicodeError as error:
        raise DataError(f"{name}:{number + 1}: not {encoding} text; {hint}") from error
    except LookupError as error:
        raise DataError(f"{name}: unknown text encoding {encoding!r}") from error
    except (EOFError, zlib.error) as error:
        raise DataError(f"{name}: the compressed file is damaged: {error}") from error
    except OSError as error:
        raise DataError(f"{name}: {error.strerror or error}") from error


def parse_lines[T](lines: Iterable[Line], parse: Callable[[str], T]) -> Iterator[T]:
    """Apply `parse` to each non-blank line, adding the location to any `ValueError`."""
    for line in lines:
        if line.text.strip():
            try:
                value = parse(line.text)
            except ValueError as error:
                raise line.make_error(error) from None
            yield set_location(value, line.location)


@contextmanager
def _open_text(path: StrPath, encoding: str) -> Iterator[TextIO]:
    if path != STANDARD_INPUT:
        with choose_opener(path)(path, "rt", encoding=encoding, errors="surrogateescape") as file:
            yield file
        return
    stream = io.TextIOWrapper(sys.stdin.buffer, encoding=encoding, errors="surrogateescape")
    try:
        yield stream
    finally:
        stream.detach()  # leave standard input open


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the `with` block succeeds.

    Parameters
    ----------
    path : str or path-like
        Destination file. A symbolic link is followed.

    Yields
    ------
    Path
        An empty temporary file to write to.

    Raises
    ------
    SluProbError
        In place of an `OSError`, such as a full disk. The message includes `path`.

    Notes
    -----
    On failure, `path` is unchanged and the temporary file is removed. If the process is killed,
    the next write to `path` removes it.
    """
    target = Path(os.path.realpath(path))  # replace a symlink's target, not the symlink
    try:
        if Path(path).exists() and not target.is_file():
            raise SluProbError(f"{path}: cannot write: it is a directory or a device, not a file")
        with _create_temporary_file(target) as temporary:
            file_mode = (target if target.exists() else temporary).stat().st_mode
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.chmod(file_mode)
            temporary.replace(target)
    except OSError as error:
        raise SluProbError(f"{path}: cannot write: {error.strerror or error}") from error


def remove_temporary_files(path: Path) -> None:
    """Remove the temporary files of interrupted writes to `path`. No write may be in progress."""
    for directory in list(path.parent.glob(f"{_get_temporary_prefix(path)}*")):
        shutil.rmtree(directory)


def _get_temporary_prefix(target: Path) -> str:
    return f".slu-prob-{zlib.crc32(os.fsencode(target.name)):08x}-"


@contextmanager
def _create_temporary_file(target: Path) -> Iterator[Path]:
    """Yield an empty file in a private sibling directory of `target`, locked until exit."""
    from filelock import FileLock

    prefix, name = _get_temporary_prefix(target), f"new{target.suffix}"
    # A temporary file is created only while its lock is held, so an unlocked one is stale.
    for temporary_file in list(target.parent.glob(f"{prefix}*/new*")):
        with suppress(OSError), FileLock(temporary_file.with_name("lock"), timeout=0):
            shutil.rmtree(temporary_file.parent)
    with (
        TemporaryDirectory(
            prefix=prefix, dir=target.parent, ignore_cleanup_errors=True
        ) as directory,
        FileLock(Path(directory, "lock")),
    ):
        Path(directory, name).touch()
        yield Path(directory, name)
