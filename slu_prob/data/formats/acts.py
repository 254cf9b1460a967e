"""DSTC2 dialogue acts as labels, such as `inform-food-thai`, which are not aligned to words."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from slu_prob.data.records import Slot, sort_slots

ACTS_FACET = "acts"
COLUMN_SEPARATOR = "<=>"

_CONSTRAINTS = ("food", "area", "pricerange")


def split_labels(joined: str) -> list[str]:
    return [label for label in joined.strip().split(";") if label]


def format_act_labels(acts: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the distinct `act`, `act-slot` or `act-slot-value` labels of a log's `acts`."""
    return list(dict.fromkeys(map("-".join, _iter_act_parts(acts))))


def build_label_fields(labels: Sequence[str], transcript: str | None) -> dict[str, Any]:
    """Return a turn's record fields: the facet, the intent (acts joined by `#`) and value spans."""
    parts = [label.split("-", 2) for label in labels]
    values = [(part[1], part[2]) for part in parts if len(part) == 3]
    return {
        "text": transcript,
        "intent": "#".join(sorted({act for act, *_ in parts})) or "null",
        "slots": None if transcript is None else _find_value_spans(transcript, values),
        "facets": {ACTS_FACET: labels},
        "excluded": {ACTS_FACET: []},  # a denial is a separate label, such as deny-food-thai
    }


def build_system_fields(acts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the record fields `state` and `system_acts` for the system's `acts`.

    The state has `act` and `act-slot` for each act, and `act-slot-value` for constraint slots.
    """
    state: list[str] = []
    for act, *rest in _iter_act_parts(acts):
        levels = rest if rest and rest[0] in _CONSTRAINTS else rest[:1]
        state += accumulate([act, *levels], "{}-{}".format)
    return {"state": list(dict.fromkeys(state)), "system_acts": format_act_labels(acts)}


def _iter_act_parts(acts: Iterable[Mapping[str, Any]]) -> Iterator[list[str]]:
    for act in acts:
        for pair in act["slots"] or [()]:
            # A request names its slot as the value of "slot".
            yield [act["act"], *(str(part) for part in pair if part != "slot")]


def _find_value_spans(text: str, values: list[tuple[str, str]]) -> list[Slot]:
    """Find whole-word matches of `values`, longest first: "north american" before "north"."""
    slots: list[Slot] = []
    for name, value in sorted(values, key=lambda pair: -len(pair[1])):
        for match in re.finditer(rf"\b{re.escape(value)}\b", text):
            if all(match.end() <= slot.start or slot.end <= match.start() for slot in slots):
                slots.append(Slot(name, *match.span()))
    return sort_slots(slots)
