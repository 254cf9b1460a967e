"""Codecs of the values within a model: records, their containers, and plain values."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

from slu_prob.models.base import Model
from slu_prob.storage.errors import ModelFileError
from slu_prob.storage.nodes import Reference

type GetReference = Callable[[Model], Reference]
type GetModel = Callable[[Reference], Model]

_NO_DEFAULT: Any = object()


class Codec(Protocol):
    """A converter between a value's in-memory form and its stored form.

    ``path`` locates the value for error messages, as in ``topic_tree.state.draws[0]``.
    """

    def encode(self, value: Any, path: str, get_reference: GetReference) -> Any: ...

    def decode(self, stored: Any, path: str, get_model: GetModel) -> Any: ...


@dataclass(frozen=True)
class ValueCodec:
    """The codec that stores a model as a reference, and any other value unchanged.

    Unless ``allows_dict``, it rejects a dict or a list of dicts, whose keys could be Python names.
    """

    allows_dict: bool

    def encode(self, value: Any, path: str, get_reference: GetReference) -> Any:
        if not self.allows_dict and _contains_dict(value):
            raise ModelFileError(f"cannot save {path}: its codec does not declare a dict")
        return get_reference(value) if isinstance(value, Model) else value

    def decode(self, stored: Any, path: str, get_model: GetModel) -> Any:
        return get_model(stored) if isinstance(stored, Reference) else stored


VALUE = ValueCodec(allows_dict=False)
DATA = ValueCodec(allows_dict=True)  # any dict keys are data, such as words or labels


@dataclass(frozen=True)
class Field:
    """The in-memory name and the codec of a stored key.

    Parameters
    ----------
    name
        The Python name of the parameter, attribute or record field.
    codec
        The codec of the value.
    default
        For a field added after its format was released: the stored value that reproduces the
        behaviour before the field existed. A file without the key gets it, and it is not written.
    optional
        Whether the name may be absent in memory. The key is then absent from the file.
    """

    name: str
    codec: Codec = VALUE
    _: KW_ONLY
    default: Any = _NO_DEFAULT
    optional: bool = False

    def is_default(self, stored: Any) -> bool:
        """Compare ``stored`` to the default by ``repr``, since ``==`` equates 1, 1.0 and True."""
        return type(stored) is type(self.default) and repr(stored) == repr(self.default)


type Fields = Mapping[str, Field | str]  # by stored key; a string is short for Field(string)


class RecordCodec:
    """A dict with fixed names: a model's attributes, or the fields of a named tuple or dataclass.

    Keys are written in sorted order, so the order of ``fields`` does not affect a file's bytes.
    """

    def __init__(self, fields: Fields) -> None:
        self.fields = {
            key: Field(field) if isinstance(field, str) else field for key, field in fields.items()
        }
        required = {key: field for key, field in self.fields.items() if not field.optional}
        self._names = {field.name for field in self.fields.values()}
        self._required_names = {field.name for field in required.values()}
        self._required_keys = {key for key in required if required[key].default is _NO_DEFAULT}

    def encode(self, value: Any, path: str, get_reference: GetReference) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise ModelFileError(f"cannot save {path}: expected a dict, not {type(value).__name__}")
        if mismatch := _describe_mismatch(value, self._required_names, self._names):
            raise ModelFileError(f"cannot save {path}: it {mismatch}")
        record = {}
        for key, field in sorted(self.fields.items()):
            if field.name in value:
                stored = field.codec.encode(value[field.name], f"{path}.{key}", get_reference)
                if not field.is_default(stored):
                    record[key] = stored
        return record

    def decode(self, stored: Any, path: str, get_model: GetModel) -> dict[str, Any]:
        if mismatch := _describe_mismatch(stored.keys(), self._required_keys, self.fields):
            hint = "; a newer version may read it" if stored.keys() - self.fields.keys() else ""
            raise ModelFileError(f"{path} does not fit this slu-prob's format: it {mismatch}{hint}")
        record = {}
        for key, field in self.fields.items():
            if key in stored or field.default is not _NO_DEFAULT:
                value = stored[key] if key in stored else deepcopy(field.default)
                record[field.name] = field.codec.decode(value, f"{path}.{key}", get_model)
        return record


@dataclass(frozen=True)
class PositionalCodec:
    """A record that is a list or tuple in memory, with its field names in the order of ``names``.

    It is stored by key, so that order can change.
    """

    record: RecordCodec
    names: Sequence[str]
    sequence_type: Callable[[Any], Sequence[Any]] = list

    def encode(self, value: Any, path: str, get_reference: GetReference) -> dict[str, Any]:
        if len(value) != len(self.names):
            raise ModelFileError(f"cannot save {path}: {len(value)} items for {self.names}")
        return self.record.encode(dict(zip(self.names, value, strict=True)), path, get_reference)

    def decode(self, stored: Any, path: str, get_model: GetModel) -> Sequence[Any]:
        record = self.record.decode(stored, path, get_model)
        return self.sequence_type(record[name] for name in self.names)


@dataclass(frozen=True)
class ListCodec:
    """A list whose items have the codec ``item``."""

    item: Codec

    def encode(self, value: Any, path: str, get_reference: GetReference) -> list[Any]:
        return [self.item.encode(x, f"{path}[{i}]", get_reference) for i, x in enumerate(value)]

    def decode(self, stored: Any, path: str, get_model: GetModel) -> list[Any]:
        return [self.item.decode(x, f"{path}[{i}]", get_model) for i, x in enumerate(stored)]


@dataclass(frozen=True)
class MappingCodec:
    """A dict whose keys are data, and whose values have the codec ``item``."""

    item: Codec

    def encode(self, value: Any, path: str, get_reference: GetReference) -> dict[str, Any]:
        return {k: self.item.encode(x, f"{path}[{k!r}]", get_reference) for k, x in value.items()}

    def decode(self, stored: Any, path: str, get_model: GetModel) -> dict[str, Any]:
        return {k: self.item.decode(x, f"{path}[{k!r}]", get_model) for k, x in stored.items()}


@dataclass(frozen=True)
class NullableCodec:
    """None, or a value that has the codec ``inner``."""

    inner: Codec

    def encode(self, value: Any, path: str, get_reference: GetReference) -> Any:
        return None if value is None else self.inner.encode(value, path, get_reference)

    def decode(self, stored: Any, path: str, get_model: GetModel) -> Any:
        return None if stored is None else self.inner.decode(stored, path, get_model)


def _contains_dict(value: Any) -> bool:
    """Return whether ``value`` is or contains a dict, checking only a sequence's first item.

    A full scan would be slow for a long vocabulary.
    """
    if isinstance(value, list | tuple) and value:
        return _contains_dict(value[0])
    return isinstance(value, dict)


def _describe_mismatch(actual: Collection[str], required: set[str], known: Collection[str]) -> str:
    """Return text such as "lacks 'a' and has the unknown 'b'", or "" if ``actual`` is valid."""
    problems = {"lacks": required.difference(actual), "has the unknown": {*actual} - {*known}}
    return " and ".join(
        f"{problem} {', '.join(sorted(map(repr, names)))}"
        for problem, names in problems.items()
        if names
    )
