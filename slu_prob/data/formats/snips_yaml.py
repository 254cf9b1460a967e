"""Snips YAML datasets: one document per intent or entity, with slots as `[slot:entity](text)`."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import cycle

from pydantic import ValidationError

from slu_prob.data.files import Line
from slu_prob.data.formats.snips import Chunk, Entity, Utterance, build_lexicon, build_record
from slu_prob.data.formats.yaml_nodes import YAMLNode, warn_unused_keys
from slu_prob.data.records import Record
from slu_prob.data.validation import format_first_error

_SLOT = re.compile(r"\[([^\[\]:]*+)(?::([^\[\]]*+))?\](?:\(([^)]*+)\))?")
_ENTITY_SETTINGS = ("automatically_extensible", "use_synonyms", "matching_strictness")
# Texts for a slot that has none, if no other slot of its built-in entity has one.
_DATES = ("tomorrow", "on Friday", "on March 3rd")
_TIMES = ("at 7 pm", "at 10:30", "at noon")
_BUILTIN_EXAMPLES = {
    "snips/amountOfMoney": ("20 dollars", "$5", "twelve euros"),
    "snips/date": _DATES,
    "snips/datePeriod": ("next week", "in June", "this weekend"),
    "snips/datetime": (*_DATES, *_TIMES, "tomorrow at 9 am"),
    "snips/duration": ("ten minutes", "2 hours", "three days"),
    "snips/number": ("two", "15", "forty"),
    "snips/ordinal": ("first", "3rd", "fifth"),
    "snips/percentage": ("50%", "twenty percent"),
    "snips/temperature": ("21 degrees", "70 degrees fahrenheit"),
    "snips/time": _TIMES,
    "snips/timePeriod": ("this morning", "from 3 to 5 pm", "tonight"),
}

_logger = logging.getLogger(__name__)

type _Example = tuple[Line, str, list[Chunk]]  # the location, the intent and the utterance


def is_snips_document(root: YAMLNode) -> bool:
    keys = root.as_mapping("a document").keys() if root.is_mapping else set()
    return "nlu" not in keys and not keys.isdisjoint({"type", "utterances"})


def parse_snips_yaml(documents: Iterable[YAMLNode]) -> list[Record]:
    """Return the utterances of all `documents`, with the entities attached as a lexicon."""
    examples: list[_Example] = []
    entities: list[tuple[str, Entity]] = []
    for document in documents:
        if not (fields := document.as_mapping("a Snips document")):
            continue
        kind = _pop_text(document, fields, "type")
        if kind not in ("intent", "entity"):
            raise document.line.make_error(f"'type' must be intent or entity, not {kind!r}")
        name = _pop_text(document, fields, "name")
        if kind == "intent":
            examples += _parse_intent(document, name, fields)
        else:
            entities.append((name, _parse_entity(document, name, fields)))
        warn_unused_keys(fields)
    _fill_slots(examples, entities)
    return build_lexicon(entities).carried_by(
        build_record(Utterance(data=chunks), intent, line.location)
        for line, intent, chunks in examples
    )


def _pop_text(parent: YAMLNode, fields: dict[str, YAMLNode], key: str) -> str:
    if key not in fields or not (text := fields.pop(key).as_text(repr(key)).strip()):
        raise parent.line.make_error(f"{key!r} is missing or empty")
    return text


def _pop_list(fields: dict[str, YAMLNode], key: str) -> list[YAMLNode]:
    return fields.pop(key).as_list(repr(key)) if key in fields else []


def _parse_intent(document: YAMLNode, name: str, fields: dict[str, YAMLNode]) -> list[_Example]:
    entity_by_slot: dict[str | None, str] = {}
    for slot in _pop_list(fields, "slots"):
        slot_fields = slot.as_mapping("a slot")
        slot_name = _pop_text(slot, slot_fields, "name")
        entity_by_slot[slot_name] = _pop_text(slot, slot_fields, "entity")
        warn_unused_keys(slot_fields)
    examples = [
        (node.line, name, list(_iter_chunks(node.line, text)))
        for node in _pop_list(fields, "utterances")
        if (text := node.as_text("an utterance").strip())
    ]
    if not examples:
        raise document.line.make_error(f"intent {name!r} has no 'utterances'")
    slots = [chunk for _, _, chunks in examples for chunk in chunks if chunk.slot_name]
    for chunk in slots:
        if chunk.entity:
            entity_by_slot.setdefault(chunk.slot_name, chunk.entity)
    for chunk in slots:
        chunk.entity = chunk.entity or entity_by_slot.get(chunk.slot_name, chunk.slot_name)
    return examples


def _iter_chunks(line: Line, utterance: str) -> Iterator[Chunk]:
    """Yield the literal texts and slots of `utterance`. A slot without text has `text=""`."""
    offset = 0
    while (start := utterance.find("[", offset)) >= 0:
        match = _SLOT.match(utterance, start)
        tail = utterance[match.end() :] if match and match[3] is None else ""
        if not match or not match[1].strip() or match[3] == "" or tail.startswith("("):
            forms = "[slot], [slot](text) or [slot:entity](text)"
            raise line.make_error(f"expected {forms} at {utterance[start : start + 40]!r}")
        if tail.startswith(" ("):
            _logger.warning(
                f"{line.location}: a space separates {match[0]} from '(', which is text"
            )
        yield Chunk(text=utterance[offset:start])
        yield Chunk(
            text=match[3] or "", slot_name=match[1].strip(), entity=(match[2] or "").strip()
        )
        offset = match.end()
    yield Chunk(text=utterance[offset:])


def _parse_entity(document: YAMLNode, name: str, fields: dict[str, YAMLNode]) -> Entity:
    values = []
    for node in _pop_list(fields, "values"):
        items = [node] if node.is_text else node.as_list("a value with synonyms")
        if texts := [text for item in items if (text := item.as_text("a value").strip())]:
            values.append({"value": texts[0], "synonyms": texts[1:]})
    settings = {
        key: fields.pop(key).as_text(repr(key)) for key in _ENTITY_SETTINGS if key in fields
    }
    try:
        entity = Entity.model_validate(settings | {"data": values})
    except ValidationError as error:
        raise document.line.make_error(format_first_error(error)) from None
    for message in entity.iter_warnings(name):
        _logger.warning(f"{document.line.location}: {message}")
    return entity


def _fill_slots(examples: list[_Example], entities: list[tuple[str, Entity]]) -> None:
    """Give each slot without text the next of its entity's values, synonyms and slot texts."""
    slots = [(line, chunk) for line, _, chunks in examples for chunk in chunks if chunk.slot_name]
    texts: dict[str | None, list[str]] = defaultdict(list)
    for name, entity in entities:
        texts[name] += (text for entry in entity.data for text in (entry.value, *entry.synonyms))
    for _, chunk in slots:
        if chunk.text:
            texts[chunk.entity].append(chunk.text)
    cycles: dict[str | None, Iterator[str]] = {}
    for line, chunk in slots:
        if not chunk.text:
            if chunk.entity not in cycles:
                values = texts[chunk.entity] or _get_builtin_examples(line, chunk)
                cycles[chunk.entity] = cycle(dict.fromkeys(values))
            chunk.text = next(cycles[chunk.entity])


def _get_builtin_examples(line: Line, slot: Chunk) -> tuple[str, ...]:
    hint = f"write the slot as [{slot.slot_name}](text)"
    if slot.entity not in _BUILTIN_EXAMPLES:
        raise line.make_error(
            f"entity {slot.entity!r} has no values; {hint}, or also pass the file that defines it"
        )
    _logger.warning(f"{line.location}: English texts fill the slots of {slot.entity!r}; or {hint}")
    return _BUILTIN_EXAMPLES[slot.entity]
