"""YAML nodes with source locations, in which scalars such as `yes` and `007` remain strings."""

import json
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml

from slu_prob.data.errors import DataError
from slu_prob.data.files import Line, StrPath, get_display_name, read_lines
from slu_prob.data.limits import MAX_YAML_ALIASED, MAX_YAML_ALIASED_MULTIPLE, MAX_YAML_DEPTH

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_SYNTAX_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\xa0": "replace each no-break space with a space",
    "```": "delete the Markdown fence lines",
    "- [": "put a list item that starts with [ in quotes if it is text",
}

_logger = logging.getLogger(__name__)


class YAMLNode(NamedTuple):
    """A YAML value. Each `as_*` accessor raises `DataError` if the node has another type."""

    file: str
    raw: yaml.Node

    @property
    def line(self) -> Line:
        return Line(self.file, self.raw.start_mark.line + 1, "")

    @property
    def is_text(self) -> bool:
        return isinstance(self.raw, yaml.ScalarNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.raw, yaml.MappingNode)

    @property
    def style(self) -> str | None:
        """The scalar's style indicator (`|`, `>` or a quote), or None."""
        return getattr(self.raw, "style", None) or None

    def as_text(self, description: str) -> str:
        if not self.is_text:
            raise self.line.make_error(
                f"{description} must be text; put it in quotes if it has [, {{ or ': '"
            )
        return str(self.raw.value)

    def as_list(self, description: str) -> list["YAMLNode"]:
        if not isinstance(self.raw, yaml.SequenceNode) and not self._is_null:
            raise self.line.make_error(
                f"{description} must be a list, each of whose items starts with '- '"
            )
        return [] if self._is_null else [YAMLNode(self.file, item) for item in self.raw.value]

    def as_mapping(self, description: str) -> dict[str, "YAMLNode"]:
        if not self.is_mapping and not self._is_null:
            raise self.line.make_error(f"{description} must be made of 'key: value' lines")
        explicit: dict[str, YAMLNode] = {}
        merged: dict[str, YAMLNode] = {}
        for pair in () if self._is_null else self.raw.value:
            key, value = (YAMLNode(self.file, raw) for raw in pair)
            if key.raw.tag == _TAG + "merge":
                for other in [value] if value.is_mapping else value.as_list("'<<'"):
                    merged = other.as_mapping("'<<'") | merged
            elif explicit.setdefault(name := key.as_text("a key"), value) is not value:
                raise key.line.make_error(
                    f"the key {name!r} appears more than once; is a '- ' missing?"
                )
        return merged | explicit

    def to_json_value(self) -> Any:
        """Convert to JSON data. A plain scalar is a number or boolean only if it is valid JSON."""
        if self.is_mapping:
            return {key: value.to_json_value() for key, value in self.as_mapping("it").items()}
        if not self.is_text:
            return [item.to_json_value() for item in self.as_list("it")]
        try:
            return self.raw.value if self.raw.tag == _TAG + "str" else json.loads(self.raw.value)
        except (ValueError, RecursionError):
            return None if self._is_null else self.raw.value

    @property
    def _is_null(self) -> bool:
        return self.is_text and self.raw.tag == _TAG + "null"


def read_yaml(path: StrPath, encoding: str) -> list[YAMLNode]:
    """Return the root node of each document in the file at `path`."""
    name = get_display_name(path)
    text = "".join(line.text + "\n" for line in read_lines(path, encoding))
    try:
        _check_size(yaml.parse(text, _Loader), name, len(text))
        return [YAMLNode(name, root) for root in yaml.compose_all(text, _Loader)]
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        # The parser may detect an error on the line after its cause.
        context = "\n".join(text.split("\n", number)[:number][-2:])
        cause += "".join(f"; {hint}" for typo, hint in _SYNTAX_HINTS.items() if typo in context)
        raise DataError(f"{name}:{number}: invalid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        number = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise DataError(f"{name}:{number}: YAML forbids {chr(error.character)!r}") from None
    except UnicodeError as error:  # from a %-escape in a tag
        raise DataError(f"{name}: invalid YAML: {error}") from None


def warn_unused_keys(unused_fields: dict[str, YAMLNode]) -> None:
    for key, node in unused_fields.items():
        _logger.warning(f"{node.line.location}: skipped the key {key!r}")


def _check_size(events: Iterable[Any], file: str, n_characters: int) -> None:
    """Raise `DataError` if the alias-expanded tree exceeds the limits, without building it."""
    max_aliased = max(MAX_YAML_ALIASED, MAX_YAML_ALIASED_MULTIPLE * n_characters)
    anchored: dict[str | None, tuple[int, int]] = {}  # (size, height) of each completed node
    anchors: list[str | None] = []  # stack of the open nodes, as are `sizes` and `heights`
    sizes, heights, n_aliased = [0], [0], 0
    for event in events:
        line = Line(file, event.start_mark.line + 1, "")
        if isinstance(event, yaml.CollectionStartEvent):
            anchors.append(event.anchor)
            sizes.append(1)
            heights.append(0)
            size = height = 0
        elif isinstance(event, yaml.CollectionEndEvent):
            size, height = anchored[anchors.pop()] = sizes.pop(), heights.pop() + 1
        elif isinstance(event, yaml.ScalarEvent):
            size, height = anchored[event.anchor] = len(event.value) + 1, 0
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise line.make_error(f"the alias *{event.anchor} has no finished anchor before it")
            size, height = anchored[event.anchor]
            n_aliased += size
        else:
            anchored.clear()  # anchors are scoped to their document
            continue
        sizes[-1] += size
        heights[-1] = max(heights[-1], height)
        if len(heights) - 1 + height > MAX_YAML_DEPTH:
            raise line.make_error(
                f"the YAML nests more than {MAX_YAML_DEPTH} deep, which is the limit"
            )
        if n_aliased > max_aliased:
            raise line.make_error(
                f"aliases repeat more than {max_aliased:,} characters, which is the limit"
            )
