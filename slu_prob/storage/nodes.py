"""Plain nodes, and their serialization as arrays, one of which is a JSON description.

A node describes one model without naming any Python class. It is a dict whose values are strings
or sections, and a section maps keys to plain values: None, booleans, numbers, strings, numeric
arrays, `RandomState` generators, a `Reference`, and lists, tuples, sets and dicts of those.
A file's nodes form a list, in which each follows those that it refers to, and the root is last.

In the description, every JSON object within a section has exactly one key, a type tag: ``dict``,
``tuple``, ``set``, ``frozenset``, ``array``, ``model`` or ``random``.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from slu_prob.storage.container import Arrays
from slu_prob.storage.errors import ModelFileError

type Node = dict[str, Any]

_DESCRIPTION = "description"
_COLLECTION_TYPES = {"tuple": tuple, "set": set, "frozenset": frozenset}


@dataclass(frozen=True)
class Reference:
    """A reference to the model of the node at ``index``."""

    index: int


def serialize_nodes(nodes: list[Node]) -> Arrays:
    """Return the arrays in ``nodes``, and the JSON description as an additional array."""
    arrays: Arrays = {}
    entries = [
        {
            name: _encode_mapping(section, arrays) if isinstance(section, dict) else section
            for name, section in node.items()
        }
        for node in nodes
    ]
    description = json.dumps(entries, separators=(",", ":")).encode()
    return arrays | {_DESCRIPTION: np.frombuffer(description, np.uint8)}


def deserialize_nodes(arrays: Arrays) -> list[Node]:
    """Invert `serialize_nodes` without copying any array."""
    return [
        {
            name: _decode_mapping(section, arrays) if isinstance(section, dict) else section
            for name, section in entry.items()
        }
        for entry in json.loads(arrays[_DESCRIPTION].tobytes())
    ]


def _encode_value(value: Any, arrays: Arrays) -> Any:
    """Return ``value`` as tagged JSON, adding its arrays to ``arrays``."""
    match value:
        case np.bool_() | np.integer() | np.floating():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case os.PathLike():
            return _encode_value(os.fspath(value), arrays)
        case list():
            return [_encode_value(item, arrays) for item in value]
        case tuple() if type(value) is tuple:
            return {"tuple": _encode_value(list(value), arrays)}
        case set() | frozenset() if type(value) in (set, frozenset):
            # Sorted, because the iteration order differs between processes.
            return {type(value).__name__: _encode_value(sorted(value, key=repr), arrays)}
        case dict() if all(isinstance(key, str) for key in value):
            return {"dict": _encode_mapping(value, arrays)}
        case np.ndarray() if value.dtype.kind in "biuf":
            name = str(len(arrays))
            arrays[name] = np.asarray(value, order="C")
            return {"array": name}
        case np.random.RandomState():
            return {"random": _encode_value(value.get_state(), arrays)}
        case Reference(index):
            return {"model": index}
    raise ModelFileError(f"a model file cannot hold a {type(value).__name__}")


def _encode_mapping(values: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    return {key: _encode_value(value, arrays) for key, value in values.items()}


def _decode_value(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, list):
        return value if _is_flat(value) else [_decode_value(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    match tag:
        case "dict":
            return _decode_mapping(content, arrays)
        case "array":
            return arrays[content]
        case "model":
            return Reference(content)
        case "random":
            generator = np.random.RandomState()
            generator.set_state(_decode_value(content, arrays))
            return generator
    return _COLLECTION_TYPES[tag](_decode_value(content, arrays))


def _decode_mapping(values: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    if _is_flat(values.values()):
        return values
    return {key: _decode_value(value, arrays) for key, value in values.items()}


def _is_flat(values: Iterable[Any]) -> bool:
    """Return whether no item needs decoding, as in a vocabulary."""
    return {list, dict}.isdisjoint(map(type, values))
