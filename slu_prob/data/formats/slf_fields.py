"""The `name=value` fields of a line in HTK's Standard Lattice Format (SLF)."""

import re

from slu_prob.data.files import Line
from slu_prob.data.speech.output import MAX_MAGNITUDE

# An unclosed quote is part of the word, as in W='em.
_FIELD = re.compile(
    r"""\s*(?: \#.*
    | (\w+) = (?: "((?:[^"\\]|\\.)*+)" | '((?:[^'\\]|\\.)*+)' | ((?:[^\s\\]|\\.)*+) ) (?!\S)
    | (\S+) )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"((?:\\[0-3][0-7]{2})+)|\\(.)")
_SHORT_NAMES = {
    **{"VERSION": "V", "UTTERANCE": "U", "SUBLAT": "S", "NODES": "N", "LINKS": "L"},
    **{"START": "S", "END": "E", "WORD": "W", "acoustic": "a", "language": "l", "ngram": "n"},
}
_OTHER_FORMAT_HINT = "; to write SLF, use PocketSphinx's write_htk() or Kaldi's convert_slf.pl"


class LineFields:
    """The `name=value` fields of a line, under their short names."""

    def __init__(self, line: Line, encoding: str) -> None:
        self.line, self._encoding = line, encoding
        self.values: dict[str, str] = {}
        for name, double, single, bare, invalid in _FIELD.findall(line.text.rstrip()):
            if invalid:
                hint = "" if "=" in line.text else _OTHER_FORMAT_HINT
                raise line.make_error(
                    f"expected a field such as W=word, not {invalid[:40]!r}{hint}"
                )
            if (short := _SHORT_NAMES.get(name, name)) in self.values:
                raise line.make_error(f"{name}= appears twice")
            if name:
                self.values[short] = _ESCAPE.sub(self._decode_escape, double or single or bare)

    def _decode_escape(self, match: re.Match[str]) -> str:
        """Decode a backslash escape. HTK writes each non-ASCII byte as three octal digits."""
        if match[2]:
            return match[2]
        try:
            return bytes(int(octal, 8) for octal in match[1].split("\\")[1:]).decode(self._encoding)
        except UnicodeError:
            cause = f"{match[1][:40]} is not {self._encoding} text; give the file's encoding"
            raise self.line.make_error(cause) from None

    def get_index(self, name: str) -> int:
        if name not in self.values:
            raise self.line.make_error(f"{name}= is missing")
        if not re.fullmatch(r"[0-9]{1,18}", text := self.values[name]):
            raise self.line.make_error(f"{name}={text[:40]!r} is not a non-negative integer")
        return int(text)

    def get_float(self, name: str) -> float:
        try:
            if abs(value := float(self.values[name])) <= MAX_MAGNITUDE:
                return value
        except ValueError:
            pass
        raise self.line.make_error(f"{name}={self.values[name][:40]!r} is not a finite number")

    def get_probability(self, name: str) -> float:
        if (value := self.get_float(name)) < 0:
            raise self.line.make_error(f"{name}= must be a probability, not {value:g}")
        return value
