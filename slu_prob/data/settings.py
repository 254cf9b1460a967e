"""TOML settings files, with errors that report the line of the invalid key."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.files import StrPath, get_display_name, read_lines

type KeyPath = Sequence[str | int]

_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_LINE_MARKER = "--on-line-"


class SettingsFile:
    """A TOML file, parsed into `table`. Invalid TOML raises `DataError`."""

    def __init__(self, path: StrPath) -> None:
        self._name = get_display_name(path)
        self._lines = [line.text for line in read_lines(path, "utf-8-sig")]
        try:
            self.table = tomllib.loads("\n".join(self._lines))
        except ValueError as error:
            position = _POSITION.search(str(error))
            line = f":{position[1] or len(self._lines)}" if position else ""
            cause = _POSITION.sub("", str(error))
            raise DataError(f"{self._name}{line}: invalid TOML: {cause}") from None
        except RecursionError:
            raise DataError(f"{self._name}: invalid TOML: it is nested too deeply") from None

    def make_error(self, keys: KeyPath, cause: object) -> DataError:
        """Return an error at the line that sets `keys`, or else at the nearest enclosing table."""
        for depth in range(len(keys), 0, -1):
            if line := self._find_line_number(keys[:depth]):
                return DataError(f"{self._name}:{line}: {cause}")
        return DataError(f"{self._name}: {cause}")

    def _find_line_number(self, keys: KeyPath) -> int | None:
        """Return the line number of `keys`, or None if it is not found.

        `tomllib` records no positions, so this parses a copy in which each occurrence of the last
        key is suffixed with its line number.
        """
        key_pattern = re.compile(rf"""(?<![\w-]){re.escape(str(keys[-1]))}(?=["']?\s*+[=.\]])""")
        lines = (
            key_pattern.sub(rf"\g<0>{_LINE_MARKER}{n}", line)
            for n, line in enumerate(self._lines, 1)
        )
        try:
            return min(_iter_line_numbers(tomllib.loads("\n".join(lines)), keys), default=None)
        except tomllib.TOMLDecodeError:  # the name is also a value, such as the 1 of [1]
            return None


def _iter_line_numbers(value: Any, keys: KeyPath) -> Iterator[int]:
    first, *rest = keys
    if isinstance(value, list) and isinstance(first, int) and rest and first < len(value):
        yield from _iter_line_numbers(value[first], rest)
    elif isinstance(value, dict):
        for key, child in value.items():
            name, _, line = key.partition(_LINE_MARKER)
            if name == first and rest:
                yield from _iter_line_numbers(child, rest)
            elif name == first and line.isdecimal():
                yield int(line)
