"""The reader of JSON and JSON Lines, for records and for a catalogue's items."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from slu_prob.data.errors import DataError
from slu_prob.data.files import Line

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class JSONDialect(NamedTuple):
    """The JSON that a caller accepts. The defaults accept exactly what `json.loads` does."""

    example: str  # a valid object, for error messages
    decoder: json.JSONDecoder = json.JSONDecoder()
    whitespace: re.Pattern[str] = re.compile(r"[ \t\n\r]*")  # between top-level values
    allow_lone_surrogates: bool = True

    def skip_whitespace(self, text: str, position: int) -> int:
        match = self.whitespace.match(text, position)
        return match.end() if match else position


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise DataError(f"the key {key!r} appears more than once")
    return fields


# Rejects duplicate keys, and lone surrogates, which cannot be encoded as UTF-8.
RECORD_DIALECT = JSONDialect(
    example='{"text": "play jazz"}',
    decoder=json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys),
    whitespace=re.compile(r"\s*"),
    allow_lone_surrogates=False,
)


def decode_json(
    text: str, start: int = 0, dialect: JSONDialect = RECORD_DIALECT
) -> tuple[Any, int]:
    """Return the value at `start` and its end offset. A syntax error raises `JSONDecodeError`."""
    try:
        value, end = dialect.decoder.raw_decode(text, start)
        if not dialect.allow_lone_surrogates and _ESCAPED_SURROGATE.search(text, start, end):
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise DataError("a \\u escape is a lone surrogate, which is not a character") from None
    except RecursionError:
        raise DataError("the JSON is nested too deeply") from None
    except (json.JSONDecodeError, DataError):
        raise
    except ValueError:
        raise DataError("a number has too many digits") from None
    return value, end


def decode_json_line(text: str, dialect: JSONDialect = RECORD_DIALECT) -> dict[str, Any]:
    """Decode the object in `text`, which is one line of JSON Lines."""
    expected = f"each line must be one complete JSON object, such as {dialect.example}"
    start = dialect.skip_whitespace(text, 0)
    if text.startswith("[", start):
        expected += "; use the suffix .json for a file that is one array"
    try:
        fields, end = decode_json(text, start, dialect)
    except json.JSONDecodeError as error:
        raise DataError(f"{_format_syntax_error(error)}; {expected}") from None
    if not isinstance(fields, dict) or dialect.skip_whitespace(text, end) < len(text):
        raise DataError(expected)
    return fields


def _format_syntax_error(error: json.JSONDecodeError) -> str:
    """Format the cause and the column of `error`."""
    return f"invalid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"


class JSONScanner:
    """A scanner that decodes a file one value at a time, so that errors report the value's line."""

    def __init__(self, file: str, text: str, dialect: JSONDialect = RECORD_DIALECT) -> None:
        self.file, self._text, self._dialect = file, text, dialect
        self.position = dialect.skip_whitespace(self._text, 0)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self._text))]

    @property
    def is_at_end(self) -> bool:
        return self.position == len(self._text)

    def make_error(self, position: int, cause: object) -> DataError:
        return self.get_line(position).make_error(cause)

    def get_line(self, position: int) -> Line:
        """Return the line that contains `position`, without its text."""
        return Line(self.file, bisect_right(self._line_starts, position), "")

    def accept_token(self, token: str) -> bool:
        if is_match := self._text.startswith(token, self.position):
            self.position = self._dialect.skip_whitespace(self._text, self.position + 1)
        return is_match

    def read_value(self) -> Any:
        with self.locate_errors(self.position):
            value, end = decode_json(self._text, self.position, self._dialect)
        self.position = self._dialect.skip_whitespace(self._text, end)
        return value

    def iter_elements(self) -> Iterator[tuple[int, Any]]:
        """Yield the position and value of each element of the array whose "[" was just accepted."""
        while not self.accept_token("]"):
            yield self.position, self.read_value()
            if not self.accept_token(",") and not self._text.startswith("]", self.position):
                raise self.make_error(self.position, "invalid JSON: expected ',' or ']'")

    @contextmanager
    def locate_errors(self, position: int) -> Iterator[None]:
        """Add the line of `position` to a `ValueError`. A syntax error has its own position."""
        try:
            yield
        except json.JSONDecodeError as error:
            raise self.make_error(error.pos, _format_syntax_error(error)) from None
        except ValueError as error:
            raise self.make_error(position, error) from None
