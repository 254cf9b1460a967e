"""User turns of the Schema-Guided Dialogue data set, by domain.

The extra key `dialogue` is unique within a split. In `sgd_genre` and `sgd_cuisine`, the slot that
covers `form` has the facet's name as its type.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from slu_prob.data.corpora import food
from slu_prob.data.corpora.sources import fetch_path
from slu_prob.data.records import Record, Slot

_INITIAL_STATE = "START"


class _Turn(NamedTuple):
    """The record and the actions of one service's frame of a user turn."""

    record: Record
    actions: list[dict[str, Any]]


def load_flights(split: str) -> list[Record]:
    return [turn.record for turn in _read_user_turns(split, ("Flights",))]


def load_genre(split: str) -> list[Record]:
    return _extract_requests(_read_user_turns(split, ("Movies", "Media")), "genre", {"genre"})


def load_cuisine(split: str) -> list[Record]:
    if split == "documents":
        return food.load_dishes() + food.load_restaurant_reviews()
    return _extract_requests(
        _read_user_turns(split, ("Restaurants",)), "cuisine", {"cuisine", "category"}
    )


def _extract_requests(turns: Iterator[_Turn], facet: str, slot_names: set[str]) -> list[Record]:
    """Return the turns that specify a value of `facet` in a slot named in `slot_names`."""
    return [
        record.replace(
            slots=[
                Slot(facet, slot.start, slot.end) if slot.type in slot_names else slot
                for slot in record.slots or ()
            ],
            facets={facet: action["canonical_values"][0].lower()},
            form=action["values"][0].lower(),
        )
        for record, actions in turns
        for action in actions
        if action["act"] == "INFORM"
        and action["slot"] in slot_names
        and action["values"] != ["dontcare"]
    ]


def _read_user_turns(split: str, domains: tuple[str, ...]) -> Iterator[_Turn]:
    directory = fetch_path(f"sgd/{split.replace('valid', 'dev')}")
    for path in sorted(directory.glob("dialogues_*.json")):
        for dialogue in json.loads(path.read_bytes()):
            yield from _iter_dialogue_turns(dialogue, domains)


def _iter_dialogue_turns(dialogue: dict[str, Any], domains: tuple[str, ...]) -> Iterator[_Turn]:
    state = [_INITIAL_STATE]
    for turn in dialogue["turns"]:
        if turn["speaker"] == "SYSTEM":
            state = sorted(
                {_format_action(act) for frame in turn["frames"] for act in frame["actions"]}
            )
            continue
        for frame in turn["frames"]:
            if frame["service"].startswith(domains):
                record = Record(
                    text=turn["utterance"],
                    intent=frame["state"]["active_intent"],
                    slots=_select_disjoint_slots(frame["slots"]),
                    state=state,
                    service=frame["service"],
                    dialogue=dialogue["dialogue_id"],
                )
                yield _Turn(record, frame["actions"])


def _format_action(action: dict[str, Any]) -> str:
    """Format `action` as `REQUEST:origin_city`, or as `GOODBYE` for an act without a slot."""
    return ":".join(filter(None, (action["act"], action["slot"])))


def _select_disjoint_slots(spans: list[dict[str, Any]]) -> list[Slot]:
    """Resolve overlapping `spans` in favour of the earlier start, then the longer span."""
    slots: list[Slot] = []
    for span in sorted(spans, key=lambda span: (span["start"], -span["exclusive_end"])):
        if not slots or slots[-1].end <= span["start"]:
            slots.append(Slot(span["slot"], span["start"], span["exclusive_end"]))
    return slots
