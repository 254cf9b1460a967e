"""The reader of `.json` files: one or more records, JSON Lines, or Rasa or Snips data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.files import StrPath, get_display_name, read_content, read_lines
from slu_prob.data.formats.json_text import RECORD_DIALECT, JSONScanner, decode_json
from slu_prob.data.formats.jsonl import build_record, read_jsonl
from slu_prob.data.formats.rasa.json_data import RASA_JSON_KEY, parse_rasa_json
from slu_prob.data.formats.snips import is_snips, parse_snips_records
from slu_prob.data.locations import set_location
from slu_prob.data.records import Record


def read_json(path: StrPath, encoding: str) -> Iterator[Record]:
    if Path(path).is_file() and _is_json_lines(path, encoding):
        yield from read_jsonl(path, encoding)  # streams the file
        return
    scanner, directory = _open_scanner(path, encoding), Path(path).parent
    if scanner.accept_token("["):
        for start, element in scanner.iter_elements():
            yield _build_located_record(scanner, start, element, directory)
    while not scanner.is_at_end:
        start, document = scanner.position, scanner.read_value()
        if isinstance(document, dict) and is_snips(document):
            yield from parse_snips_records(document, scanner.file)
        elif isinstance(document, dict) and RASA_JSON_KEY in document:
            yield from parse_rasa_json(document, scanner.file, encoding)
        else:
            yield _build_located_record(scanner, start, document, directory)


def read_snips_json(path: StrPath, encoding: str) -> Iterator[Record]:
    scanner = _open_scanner(path, encoding)
    while not scanner.is_at_end:
        yield from parse_snips_records(scanner.read_value(), scanner.file)


def _is_json_lines(path: StrPath, encoding: str) -> bool:
    texts = (line.text.strip() for line in read_lines(path, encoding))
    try:
        first, _ = decode_json(next(filter(None, texts), ""))
    except ValueError:
        return False
    return isinstance(first, dict) and not is_snips(first) and RASA_JSON_KEY not in first


def _open_scanner(path: StrPath, encoding: str) -> JSONScanner:
    return JSONScanner(get_display_name(path), read_content(path, encoding))


def _build_located_record(scanner: JSONScanner, start: int, value: Any, directory: Path) -> Record:
    """Build the record of `value`, reporting errors at the `scanner` position `start`."""
    with scanner.locate_errors(start):
        if not isinstance(value, dict):
            raise DataError(f"a record must be an object, such as {RECORD_DIALECT.example}")
        return set_location(build_record(value, directory), scanner.get_line(start).location)
