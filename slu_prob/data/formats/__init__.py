"""The registry of input formats, and format inference.

The text readers accept a byte-order mark and any line ending. A Rasa or Snips directory is
searched recursively. Unless `format` is specified, plain text is rejected if its first line
resembles JSON Lines, CoNLL, bracket notation, a tree or a table header.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from slu_prob.data.errors import DataError
from slu_prob.data.files import (
    STANDARD_INPUT,
    StrPath,
    get_display_name,
    get_format_suffix,
    list_files,
)
from slu_prob.data.formats.conll import read_conll
from slu_prob.data.formats.csv_records import read_csv
from slu_prob.data.formats.dstc2 import LABEL_FILE, LOG_FILE, find_logs, read_dstc2
from slu_prob.data.formats.json_file import read_json
from slu_prob.data.formats.jsonl import read_jsonl
from slu_prob.data.formats.massive import read_massive
from slu_prob.data.formats.networks import MESH_SUFFIXES, read_mesh, read_wcn
from slu_prob.data.formats.nlu_files import YAML_SUFFIXES, has_nlu_files, read_rasa, read_snips
from slu_prob.data.formats.seq import TOKENS_FILE, read_seq
from slu_prob.data.formats.slf import SLF_SUFFIXES, read_slf
from slu_prob.data.formats.text import read_text, read_text_unless_labelled
from slu_prob.data.formats.top import read_top
from slu_prob.data.formats.workbook import split_sheet_path
from slu_prob.data.formats.xlsx import read_xlsx
from slu_prob.data.records import Record

type Reader = Callable[[StrPath, str], Iterator[Record]]


class Format(NamedTuple):
    read: Reader
    suffixes: tuple[str, ...]


FORMATS = {
    "jsonl": Format(read_jsonl, (".jsonl", ".ndjson")),
    "json": Format(read_json, (".json",)),
    "rasa": Format(read_rasa, YAML_SUFFIXES),
    "snips": Format(read_snips, ()),
    "conll": Format(read_conll, (".conll", ".bio", ".iob", ".iob2", ".bioes")),
    "seq": Format(read_seq, ()),
    "massive": Format(read_massive, ()),
    "top": Format(read_top, (".top",)),
    "csv": Format(read_csv, (".csv",)),
    "tsv": Format(partial(read_csv, delimiters="\t,;|"), (".tsv",)),
    "xlsx": Format(read_xlsx, (".xlsx", ".xlsm")),
    "text": Format(read_text, (".txt", ".text")),
    "slf": Format(read_slf, SLF_SUFFIXES),
    "mesh": Format(read_mesh, MESH_SUFFIXES),
    "wcn": Format(read_wcn, (".wcn",)),
    "dstc2": Format(read_dstc2, ()),
    "dstc2-batch": Format(partial(read_dstc2, source="batch"), ()),
    "dstc2-cnet": Format(partial(read_dstc2, source="cnet"), ()),
}
_SPLIT_READERS = {"rasa": read_rasa, "snips": read_snips, "xlsx": read_xlsx}


def choose_reader(path: StrPath, format: str | None, holdout: bool = False) -> Reader:
    """Return the reader for `format`, or infer it from `path` if `format` is None.

    With `holdout`, the reader of a source that contains several splits selects the test data.
    """
    format_name = format or _infer_format(split_sheet_path(path)[0])
    if format_name not in FORMATS:
        choices = ", ".join(FORMATS)
        raise DataError(
            f"{get_display_name(path)}: unknown format {format!r}; choose from {choices}"
        )
    if format_name == "text" and not format:
        return read_text_unless_labelled
    if holdout and format_name in _SPLIT_READERS:
        return partial(_SPLIT_READERS[format_name], holdout=True)
    return FORMATS[format_name].read


def find_format_by_suffix(path: StrPath) -> str | None:
    """Return the name of the format that has the suffix of `path`, or None."""
    suffix = get_format_suffix(path)
    return next((name for name, format in FORMATS.items() if suffix in format.suffixes), None)


def _infer_format(path: StrPath) -> str:
    if path == STANDARD_INPUT:
        return "text"
    try:
        Path(path).stat()
    except OSError as error:
        raise DataError(f"{os.fspath(path)}: {error.strerror}") from error
    if Path(path).is_dir():
        return _infer_directory_format(Path(path))
    if Path(path).name == TOKENS_FILE:
        return "seq"
    call_files = [Path(path).with_name(name) for name in (LOG_FILE, LABEL_FILE)]
    if Path(path) in call_files and all(file.exists() for file in call_files):
        return "dstc2"
    if name := find_format_by_suffix(path):
        return name
    suffixes = ", ".join(format.suffixes[0] for format in FORMATS.values() if format.suffixes)
    raise DataError(
        f"{os.fspath(path)}: cannot tell the format from the name; use one of the suffixes"
        f" {suffixes}, or specify the format"
    )


def _infer_directory_format(directory: Path) -> str:
    if not (directory / TOKENS_FILE).exists():
        for name in "slf", "mesh":
            if list_files(directory, FORMATS[name].suffixes):
                return name
        if find_logs(directory):
            return "dstc2"
        if has_nlu_files(directory):
            return "rasa"
    return "seq"  # its reader reports the missing file
