"""The entry point for writing records, and the registry of output formats."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from slu_prob.data.errors import DataError
from slu_prob.data.files import StrPath, atomic_path, choose_opener
from slu_prob.data.formats import find_format_by_suffix
from slu_prob.data.formats.memory import iter_records
from slu_prob.data.lexicon import deduplicate_lexicons
from slu_prob.data.records import Record, RecordLike
from slu_prob.data.writers.conll import serialize_conll
from slu_prob.data.writers.counts import WriteStats
from slu_prob.data.writers.jsonl import serialize_jsonl
from slu_prob.data.writers.rasa import serialize_rasa

WRITERS: dict[str, Callable[[Iterable[Record], WriteStats], Iterator[str]]] = {
    "jsonl": serialize_jsonl,
    "conll": serialize_conll,
    "rasa": serialize_rasa,
}

_logger = logging.getLogger(__name__)


class WriteResult(NamedTuple):
    """The number of records written, and counts of the data that the format cannot represent."""

    n_records: int
    losses: dict[str, int]


def write_records(
    records: Iterable[RecordLike], path: StrPath, format: str | None = None
) -> WriteResult:
    """Write records atomically to a UTF-8 file.

    Parameters
    ----------
    records : iterable of Record, str or mapping
        Any input that `as_records` accepts.
    path : str or path-like
        Output file, compressed if it ends in `.gz`. On failure, an existing file is unchanged.
    format : {"jsonl", "conll", "rasa"} or None
        None infers the format from `path`, falling back to JSON Lines.

    Returns
    -------
    WriteResult
        `n_records`, and `losses`: counts of the data that the format cannot represent, which are
        also logged as warnings.
    """
    format = format or find_format_by_suffix(path) or "jsonl"
    if format not in WRITERS:
        raise DataError(f"{path}: cannot write {format!r}; choose from {', '.join(WRITERS)}")
    stats = WriteStats()
    with atomic_path(path) as temporary, choose_opener(path)(temporary, "wb") as file:
        try:
            for text in WRITERS[format](deduplicate_lexicons(iter_records(records)), stats):
                file.write(text.encode())
        except UnicodeEncodeError:
            raise DataError(f"{path}: a lone surrogate cannot be encoded as UTF-8") from None
        if stats.losses and not stats.n_records and not stats.has_lexicon:
            raise DataError(
                f"{path}: {format} cannot store any record: {'; '.join(stats.format_losses())}"
            )
    for line in stats.format_losses():
        _logger.warning(f"{path}: {format} cannot hold {line}")
    return WriteResult(stats.n_records, dict(stats.losses))
