"""One utterance per line in MASSIVE's bracket notation, as plain text or in a JSON object."""

from collections.abc import Iterator

from slu_prob.data.files import StrPath, parse_lines, read_lines
from slu_prob.data.formats.brackets import ANNOTATION_KEY, parse_annotated_record
from slu_prob.data.formats.json_text import decode_json_line
from slu_prob.data.formats.jsonl import build_record
from slu_prob.data.records import Record


def read_massive(path: StrPath, encoding: str) -> Iterator[Record]:
    return parse_lines(read_lines(path, encoding), _parse_line)


def _parse_line(text: str) -> Record:
    if (text := text.strip()).startswith("{"):
        return build_record(decode_json_line(text))
    return parse_annotated_record({ANNOTATION_KEY: text})
