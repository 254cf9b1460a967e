"""Rasa's notation for entities: `fly to [NY](city)`, or `[NY]{"entity": "city", "role": "to"}`."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.formats.json_text import decode_json
from slu_prob.data.records import Slot, sort_slots

# Slots cannot overlap, so the first annotation of a list stores the others under this key.
OTHER_ENTITIES_KEY = "other_entities"

_ENTITY_TEXT = re.compile(r"\[([^\[\]]++)\](?=[({]|\[\s*+\{)")
# An unclosed annotation must not extend over the next one.
_SHORT_ANNOTATION = re.compile(r"\(([^:()]++)(?::([^()]++))?\)")
_PLAIN_NAME = re.compile(r"[\w.-]+")


def parse_markup(example: str) -> tuple[str, list[Slot]]:
    """Return the plain text and slots of `example`. Brackets without an annotation are literal."""
    text, slots, offset = "", [], 0
    while match := _ENTITY_TEXT.search(example, offset):
        text += example[offset : match.start()]
        slot_text = match[1]
        try:
            annotations, offset = _parse_annotations(example, match.end())
            slots.append(build_slot(annotations, len(text), slot_text))
        except DataError as error:
            raise DataError(f"after {match[0]!r}: {error}") from None
        text += slot_text
    return text + example[offset:], slots


def build_slot(annotations: Sequence[dict[str, Any]], offset: int, slot_text: str) -> Slot:
    """Build the slot of `slot_text`, which starts at `offset`, without surrounding whitespace."""
    first, *others = annotations
    slot_type, extra = _split_annotation(first | ({OTHER_ENTITIES_KEY: others} if others else {}))
    start = offset + len(slot_text) - len(slot_text.lstrip())
    return Slot(slot_type, start, start + len(slot_text.strip()), extra=extra)


def format_markup(text: str, slots: Sequence[Slot]) -> str | None:
    """Return `text` with markup for `slots`, or None if its literal brackets would be misparsed."""
    example, offset, spans = "", 0, []
    for slot in sort_slots(slots):
        before, slot_text = text[offset : slot.start], text[slot.start : slot.end]
        if before.rfind("[") > before.rfind("]"):  # Rasa would start the entity there
            return None
        start, offset = slot.end - len(slot_text.lstrip()), slot.start + len(slot_text.rstrip())
        example += (
            f"{before}{text[slot.start : start]}[{slot_text.strip()}]{_format_annotation(slot)}"
        )
        spans.append(Slot(slot.type, start, offset))
    example += text[offset:]
    try:
        return example if parse_markup(example) == (text, spans) else None
    except DataError:
        return None


def build_annotations(slot: Slot) -> list[dict[str, Any]]:
    """Return the Rasa annotations of `slot`. `slot.type` overrides conflicting extra keys."""
    first = {key: slot.extra[key] for key in ("entity", "role") if key in slot.extra}
    if "entity" not in first or _format_slot_type(first) != slot.type:
        first = {"entity": slot.type}
    first |= {key: slot.extra[key] for key in ("group", "value") if key in slot.extra}
    others = slot.extra.get(OTHER_ENTITIES_KEY)
    return [first, *(others if isinstance(others, list) else ())]


def _parse_annotations(example: str, start: int) -> tuple[list[dict[str, Any]], int]:
    """Return the annotations at offset `start`, and their end offset."""
    if example[start] == "(":
        if not (match := _SHORT_ANNOTATION.match(example, start)):
            raise DataError("expected (entity) or (entity:value)")
        return [{"entity": match[1], **({"value": match[2]} if match[2] else {})}], match.end()
    try:
        decoded, end = decode_json(example, start)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise DataError(f'invalid JSON: {cause}; write it as {{"entity": "city"}}') from None
    annotations = decoded if isinstance(decoded, list) else [decoded]
    if not all(isinstance(item, dict) and item.get("entity") is not None for item in annotations):
        raise DataError('an annotation needs an "entity"')
    return annotations, end


def _split_annotation(annotation: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    for key in "entity", "role", "group":
        if not isinstance(annotation.get(key), str | int | None):
            raise DataError(f"{key!r} must be a name, not {annotation[key]!r}")
    if reserved_keys := annotation.keys() & {"type", "start", "end"}:
        raise DataError(f"an annotation cannot have the key {min(reserved_keys)!r}")
    slot_type = _format_slot_type(annotation)
    if slot_type == str(annotation["entity"]).strip():
        del annotation["entity"]
    return slot_type, annotation


def _format_slot_type(annotation: Mapping[str, Any]) -> str:
    """Return `ROLE.ENTITY`. The role is first, as in ATIS, so that `return.date` is a date slot."""
    role, entity = (str(annotation.get(key) or "").strip() for key in ("role", "entity"))
    return f"{role}.{entity}" if role and entity else entity


def _format_annotation(slot: Slot) -> str:
    first, *others = annotations = build_annotations(slot)
    if not others and first == {"entity": slot.type} and _PLAIN_NAME.fullmatch(slot.type):
        return f"({slot.type})"
    return json.dumps(annotations if others else first, ensure_ascii=False, default=str)
