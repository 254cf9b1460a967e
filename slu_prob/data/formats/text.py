"""Plain text: one unlabelled utterance per line. A blank line is an empty utterance."""

import re
from collections.abc import Iterator

from slu_prob.data.files import StrPath, read_lines
from slu_prob.data.formats.brackets import MARKUP
from slu_prob.data.formats.tags import TAG_PATTERN
from slu_prob.data.records import Record

_HEADER = r'(?i)(?:[\w "]*+{0})*"?(?:text|utterance)"?{0}[\w:"]++(?:{0}[\w:"]*+)*+'
_FIRST_LINE_PATTERNS = {
    "jsonl": re.compile(r'\s*\{\s*".*\}\s*'),
    "top": re.compile(r"(?:.*\t)?\[IN:.*"),
    "massive": re.compile(rf"[^\[]*+(?:{MARKUP.pattern}).*"),
    "conll": re.compile(
        rf"-DOCSTART-.*|# ?(?:id|text|intent) ?=.*|(?:\S++\t)+{TAG_PATTERN}|{TAG_PATTERN}\t\S+"
        r"|\S+ (?:O|[BI]-\S+)\s*|\S+ \S+ [BI]-\S+ (?:O|[BI]-\S+)"
    ),
    "tsv": re.compile(_HEADER.format(r"\t")),
    "csv": re.compile(_HEADER.format("[,;]")),
}


def read_text(path: StrPath, encoding: str) -> Iterator[Record]:
    return (Record(text=line.text) for line in read_lines(path, encoding))


def read_text_unless_labelled(path: StrPath, encoding: str) -> Iterator[Record]:
    """Read plain text, raising `DataError` if the first non-blank line matches a labelled format.

    This is the reader for an inferred format, because labelled data is often named `train.txt`.
    """
    has_seen_text = False
    for line in read_lines(path, encoding):
        if not has_seen_text and line.text.strip():
            has_seen_text = True
            for name, pattern in _FIRST_LINE_PATTERNS.items():
                if pattern.fullmatch(line.text):
                    raise line.make_error(
                        f"this looks like {name}; give the format, {name} or text"
                    )
        yield Record(text=line.text)
