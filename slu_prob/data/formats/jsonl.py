"""JSON Lines, the native format: one record per line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from slu_prob.data.files import StrPath, parse_lines, read_lines
from slu_prob.data.formats.brackets import ANNOTATION_KEY, TEXT_KEY, parse_annotated_record
from slu_prob.data.formats.cells import normalize_fields
from slu_prob.data.formats.json_text import decode_json_line
from slu_prob.data.formats.slf import read_lattice
from slu_prob.data.lexicon import Lexicon
from slu_prob.data.records import Record
from slu_prob.data.speech.responses import convert_response


def read_jsonl(path: StrPath, encoding: str) -> Iterator[Record]:
    directory = Path(path).parent
    return parse_lines(
        read_lines(path, encoding), lambda text: build_record(decode_json_line(text), directory)
    )


def build_record(fields: dict[str, Any], directory: Path = Path()) -> Record:
    """Build a record from a JSON object in the native format, MASSIVE's or a recogniser's.

    A string `lattice` is the path of an SLF file, relative to `directory`.
    """
    fields = normalize_fields(convert_response(fields))
    if isinstance(name := fields.get("lattice"), str):
        fields["lattice"] = read_lattice(directory / name)
    if "text" not in fields and fields.keys() & {TEXT_KEY, ANNOTATION_KEY}:
        return parse_annotated_record(fields)
    record = Record(**fields)
    if record.has_lexicon:
        Lexicon.of([record])  # validate here, so that an error reports the line
    return record
