"""Snips JSON: a Snips NLU dataset, or the benchmark's utterances by intent."""

import logging
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from slu_prob.data.errors import DataError
from slu_prob.data.lexicon import Lexicon
from slu_prob.data.locations import set_location
from slu_prob.data.records import Record, Slot
from slu_prob.data.validation import format_first_error

_logger = logging.getLogger(__name__)


class _SnipsModel(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)


class Chunk(_SnipsModel):
    text: str
    entity: str | None = None
    slot_name: str | None = None


class Utterance(_SnipsModel):
    data: list[Chunk]


class _Intent(_SnipsModel):
    utterances: list[Utterance]


class _EntityValue(_SnipsModel):
    value: str
    synonyms: list[str] = []


class Entity(_SnipsModel):
    data: list[_EntityValue] = []
    use_synonyms: bool = True
    automatically_extensible: bool = True
    matching_strictness: float = 1

    def iter_warnings(self, name: str) -> Iterator[str]:
        """Yield a warning for each ignored setting of this entity, whose name is `name`."""
        if not self.automatically_extensible or self.matching_strictness != 1:
            yield f"the values of {name!r} are features, not a closed list or fuzzy matches"
        if not self.use_synonyms and any(entry.synonyms for entry in self.data):
            yield f"skipped the synonyms of {name!r}, whose 'use_synonyms' is false"


class _Dataset(_SnipsModel):
    intents: dict[str, _Intent]
    entities: dict[str, Entity] = {}
    language: str = "en"


_BENCHMARK = TypeAdapter(Annotated[dict[str, list[Utterance]], Field(min_length=1)])


def is_snips(document: dict[str, Any]) -> bool:
    """Return whether a JSON object has a Snips layout instead of that of a record."""
    if isinstance(document.get("intents"), dict):
        return "text" not in document
    lists = [value for value in document.values() if isinstance(value, list)]
    heads = [value[0] for value in lists if value]
    return len(lists) == len(document) and any(isinstance(f, dict) and "data" in f for f in heads)


def parse_snips_records(document: Any, file: str) -> list[Record]:
    """Return the utterances, with the entities' values and synonyms attached as a lexicon.

    In an NLU dataset, a slot's `entity` is stored in `extra` if it differs from the slot type. A
    layout error reports a JSON path, such as `PlayMusic.1.data.0.text`, instead of a line number.
    """
    try:
        if isinstance(document, dict) and isinstance(document.get("intents"), dict):
            dataset = _Dataset.model_validate(document)
        else:
            by_intent = _BENCHMARK.validate_python(document)
            dataset = _Dataset(
                intents={n: _Intent(utterances=utterances) for n, utterances in by_intent.items()}
            )
    except ValidationError as error:
        raise DataError(f"{file}: not Snips data: {format_first_error(error)}") from None
    records = [
        build_record(utterance, name, f"{file}: utterance {number} of {name!r}")
        for name, intent in dataset.intents.items()
        for number, utterance in enumerate(intent.utterances, 1)
    ]
    for message in dict.fromkeys(_iter_warnings(dataset)):
        _logger.warning(f"{file}: {message}")
    return build_lexicon(dataset.entities.items()).carried_by(records)


def build_record(utterance: Utterance, intent: str, location: str) -> Record:
    text, slots = "", []
    for chunk in utterance.data:
        if (slot_type := chunk.slot_name or chunk.entity) is not None:
            extra = dict(chunk.model_extra or {})
            if chunk.entity not in (None, slot_type):
                extra["entity"] = chunk.entity
            start = len(text) + len(chunk.text) - len(chunk.text.lstrip())
            slots.append(Slot(slot_type, start, start + len(chunk.text.strip()), extra=extra))
        text += chunk.text
    labels = {"text": text, "intent": intent, "slots": slots}
    try:
        return set_location(Record(**(utterance.model_extra or {}) | labels), location)
    except DataError as error:
        raise DataError(f"{location}: {error}") from None


def build_lexicon(entities: Iterable[tuple[str, Entity]]) -> Lexicon:
    lexicon = Lexicon()
    for name, entity in entities:
        for entry in entity.data:
            synonyms = entry.synonyms if entity.use_synonyms else []
            lexicon.lookups.setdefault(name, []).extend([entry.value, *synonyms])
            if entity.use_synonyms:
                lexicon.synonyms.setdefault(name, {}).setdefault(entry.value, []).extend(synonyms)
    return lexicon


def _iter_warnings(dataset: _Dataset) -> Iterator[str]:
    """Yield a warning for each ignored key or setting of `dataset`, and for each empty intent."""
    parts: list[_SnipsModel] = [dataset, *dataset.intents.values(), *dataset.entities.values()]
    parts += [value for entity in dataset.entities.values() for value in entity.data]
    yield from (f"skipped the key {key!r}" for part in parts for key in part.model_extra or ())
    if dataset.language != "en":
        yield f"to read numbers and dates in {dataset.language!r}, set values.language"
    for name, intent in dataset.intents.items():
        if not intent.utterances:
            yield f"intent {name!r} has no utterances"
    for name, entity in dataset.entities.items():
        yield from entity.iter_warnings(name)
