"""The migration from format 1, which stored each model's Python class and attribute names.

Every old name in this module is data of released files. Never update one to follow the code.
"""

import hashlib
import json
from typing import Any

import numpy as np

from slu_prob.storage.errors import ModelFileError
from slu_prob.storage.migrations.format_1_names import CLASSES, Conversion
from slu_prob.storage.nodes import Node

_SECTIONS = {"class", "settings", "fitted"}
_UNHASHED_SETTINGS = {"n_sweeps", "n_warmup", "n_stored", "random_state"}


def migrate_format_1(nodes: list[Node]) -> list[Node]:
    """Convert ``nodes`` to format 2. Missing and unknown keys are left for the codecs to refuse."""
    return list(map(_migrate_node, nodes))


def _migrate_node(node: Node) -> Node:
    if node.keys() != _SECTIONS:
        raise ValueError(f"a node has the sections {sorted(node)}")
    if node["class"] not in CLASSES:
        raise ModelFileError(f"holds a model type unknown to this slu-prob: {node['class']!r}")
    type_id, conversions = CLASSES[node["class"]]
    state = _convert_record(node["fitted"], {key: key.removesuffix("_") for key in node["fitted"]})
    if "chains" in state:
        state["chains"] = _replace_settings_digest(state["chains"], node)
    migrated: Node = {"type": type_id, "parameters": node["settings"], "state": state}
    for path, conversion in conversions.items():
        migrated = _convert_at(migrated, path.split("."), conversion)
    return migrated


def _convert_at(value: Any, path: list[str], conversion: Conversion) -> Any:
    """A copy of ``value`` in which the records at ``path``, if there are any, are converted."""
    if value is None:
        return None
    if not path:
        return _convert_record(value, conversion)
    key, *rest = path
    if isinstance(value, list) and key == "*":
        return [_convert_at(item, rest, conversion) for item in value]
    return {
        name: _convert_at(item, rest, conversion) if key in (name, "*") else item
        for name, item in value.items()
    }


def _convert_record(record: Any, conversion: Conversion) -> dict[str, Any]:
    if isinstance(conversion, tuple):
        return dict(zip(conversion, record, strict=True))
    renamed = {conversion.get(key, key): value for key, value in record.items()}
    if len(renamed) != len(record):
        raise ValueError(f"two of the keys {sorted(record)} have the same key in format 2")
    return renamed


def _replace_settings_digest(chains: dict[str, Any], node: Node) -> dict[str, Any]:
    """Format 2 stores the parameters of the fit, where format 1 stored a digest of them.

    They are the node's settings if those have that digest. Otherwise the settings were changed
    between fitting and saving, and None records that the original values are unknown.
    """
    settings, migrated = node["settings"], dict(chains)
    is_unchanged = migrated.pop("settings_id") == _compute_settings_digest(node["class"], settings)
    parameters = settings | {"n_sweeps": chains["n_sweeps"], "random_state": chains["seed"]}
    return migrated | {"parameters": parameters if is_unchanged else None}


def _compute_settings_digest(class_name: str, settings: dict[str, Any]) -> str:
    """Exactly as format 1 computed it."""

    def describe_value(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return repr(value)
        array = np.ascontiguousarray(value)
        return array.dtype.str, array.shape, hashlib.sha256(array.data).hexdigest()

    items = [(name, settings[name]) for name in sorted(settings.keys() - _UNHASHED_SETTINGS)]
    text = json.dumps([class_name, items], default=describe_value)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
