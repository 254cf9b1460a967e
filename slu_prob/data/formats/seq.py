"""A directory of parallel files: tokens in `seq.in`, tags in `seq.out`, intents in `label`."""

import logging
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from slu_prob.data.errors import DataError
from slu_prob.data.files import Line, StrPath, read_lines
from slu_prob.data.formats.tags import decode_tags
from slu_prob.data.locations import set_location
from slu_prob.data.records import Record

TOKENS_FILE, TAGS_FILE, INTENTS_FILE = "seq.in", "seq.out", "label"

_logger = logging.getLogger(__name__)


def read_seq(path: StrPath, encoding: str) -> Iterator[Record]:
    """Read the directory `path`, or the parent of a `seq.in`. Both label files are optional."""
    directory = Path(path).parent if Path(path).name == TOKENS_FILE else Path(path)
    if not (directory / TOKENS_FILE).exists():
        subdirs = sorted(str(file.parent) for file in directory.glob(f"*/{TOKENS_FILE}"))
        hint = f"try {' or '.join(subdirs)}" if subdirs else "pass a file, or such a directory"
        raise DataError(f"{directory}: is not a directory with a {TOKENS_FILE} file; {hint}")
    candidates = TOKENS_FILE, TAGS_FILE, INTENTS_FILE
    names = [name for name in candidates if (directory / name).exists(follow_symlinks=False)]
    for missing_name in sorted({TAGS_FILE, INTENTS_FILE}.difference(names)):
        for file in sorted(directory.glob(f"*{missing_name}*")):
            if file.is_file() and _count_lines(file) == _count_lines(directory / TOKENS_FILE):
                raise DataError(
                    f"{file}: this file has one line per utterance, but is not read;"
                    f" name it {missing_name}, or move it to another directory"
                )
            _logger.warning(
                "%s: not read; if it contains the labels, name it %s", file, missing_name
            )
    files = [read_lines(directory / name, encoding) for name in names]
    for number, row in enumerate(zip_longest(*files), 1):
        lines = dict(zip(names, row, strict=True))
        nonempty = [name for name, line in lines.items() if line and line.text.strip()]
        if not nonempty:
            continue
        for name, line in lines.items():
            if name not in nonempty:
                cause = "the line is blank" if line else "the file has ended"
                raise DataError(f"{directory / name}:{number}: {cause}, unlike {nonempty[0]}")
        yield set_location(_build_record(lines), lines[TOKENS_FILE].location)


def _count_lines(path: Path) -> int:
    """Count the non-blank lines of a file, which may be binary."""
    try:
        return sum(bool(line.text.strip()) for line in read_lines(path, "latin-1"))
    except DataError:
        return -1


def _build_record(lines: dict[str, Line]) -> Record:
    tokens = lines[TOKENS_FILE].text.split()
    intent = lines[INTENTS_FILE].text.strip() if INTENTS_FILE in lines else None
    if TAGS_FILE not in lines:
        return Record(text=" ".join(tokens), intent=intent)
    try:
        slots = decode_tags(tokens, lines[TAGS_FILE].text.split())
        return Record(text=" ".join(tokens), intent=intent, slots=slots)
    except DataError as error:
        raise lines[TAGS_FILE].make_error(error) from None
