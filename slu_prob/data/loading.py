"""The entry point for reading records from a file, a directory, standard input or a corpus."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from slu_prob.data.conflicts import ConflictDetector
from slu_prob.data.corpora import load_corpus
from slu_prob.data.errors import DataError
from slu_prob.data.files import (
    STANDARD_INPUT,
    StrPath,
    contains_text,
    get_display_name,
    get_format_suffix,
)
from slu_prob.data.formats import choose_reader
from slu_prob.data.formats.nlu_files import YAML_SUFFIXES, read_nlu_files
from slu_prob.data.lexicon import attach_lexicons, is_utterance, share_lexicons
from slu_prob.data.records import LEXICON_KEY, Record
from slu_prob.data.trees import has_empty_bracket

_CORPUS_PREFIX = "corpus:"

_logger = logging.getLogger(__name__)


def read_records(
    path: StrPath | Iterable[StrPath],
    format: str | None = None,
    encoding: str = "utf-8-sig",
    *,
    holdout: bool = False,
) -> Iterator[Record]:
    """Stream the records of files, directories, standard input or public corpora.

    Parameters
    ----------
    path : str or path-like, or a list of them
        File, directory, sheet such as `book.xlsx[test]`, `-` for standard input, or split such as
        `corpus:atis/train`. The records of a list share one lexicon.
    format : str or None
        Key of `FORMATS`; None infers it from `path`.
    encoding : str
        Text encoding of the input.
    holdout : bool
        Whether to read the test data of a workbook or Rasa project instead of its training data.

    Yields
    ------
    Record

    Raises
    ------
    DataError
        During iteration, if the input is missing, empty or malformed.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    records = attach_lexicons(_iter_checked_records(paths, format, encoding, holdout))
    if _may_have_late_lexicon(paths, format, encoding):
        records = iter(share_lexicons(list(records)))
    for index, record in enumerate(records):
        if not index and not is_utterance(record):
            _logger.warning(
                f"{', '.join(map(get_display_name, paths))}: there is a lexicon but no utterance,"
                " so a split of the records can lose it; read it in one list of paths, or one"
                " directory, with the utterances"
            )
        yield record


def _may_have_late_lexicon(paths: Sequence[StrPath], format: str | None, encoding: str) -> bool:
    """Return whether a lexicon may follow an utterance, in which case streaming would miss it."""
    for index, path in enumerate(paths):
        suffix = get_format_suffix(path)
        is_dataset = format in ("rasa", "snips") or suffix in (*YAML_SUFFIXES, ".json")
        if index and (is_dataset or Path(path).is_dir()):
            return True
        is_json = format in ("json", "jsonl") or suffix in (".json", ".jsonl", ".ndjson")
        if is_json and path != STANDARD_INPUT and Path(path).is_file():
            with suppress(DataError):  # the reader reports it, after the preceding records
                if contains_text(path, encoding, f'"{LEXICON_KEY}"', 0 if index else 1):
                    return True
    return False


def _iter_checked_records(
    paths: Sequence[StrPath], format: str | None, encoding: str, holdout: bool
) -> Iterator[Record]:
    detector = ConflictDetector()
    is_yaml = (get_format_suffix(p) in YAML_SUFFIXES and not Path(p).is_dir() for p in paths)
    if len(paths) > 1 and format in (None, "rasa", "snips") and all(is_yaml):
        # A Snips intent takes slot values from the entities of other files.
        yield from detector.check_records(read_nlu_files(paths, encoding), "YAML")
    else:
        for path in paths:
            name = get_display_name(path)
            records = _check_trees(_iter_source_records(path, format, encoding, holdout), name)
            is_corpus = name.startswith(_CORPUS_PREFIX)  # whose labels the user cannot correct
            yield from records if is_corpus else detector.check_records(records, name)
    detector.log_summary()


def _check_trees(records: Iterable[Record], name: str) -> Iterator[Record]:
    has_warned = False
    for record in records:
        if not has_warned and record.tree is not None and has_empty_bracket(record.tree):
            _logger.warning("%s: empty bracket pairs are ignored, as in %r", name, record.tree)
            has_warned = True
        yield record


def _iter_source_records(
    path: StrPath, format: str | None, encoding: str, holdout: bool
) -> Iterator[Record]:
    name = get_display_name(path)
    if name.startswith(_CORPUS_PREFIX):
        corpus, _, split = name.removeprefix(_CORPUS_PREFIX).partition("/")
        yield from load_corpus(corpus, split)
        return
    records = choose_reader(path, format, holdout)(path, encoding)
    first = next(records, None)
    if first is None:
        raise DataError(f"{name}:1: no records: the input is empty")
    yield first
    yield from records
