"""Rasa's JSON training data, whose only top-level key is `rasa_nlu_data`."""

import logging
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from slu_prob.data.errors import DataError
from slu_prob.data.files import read_lines
from slu_prob.data.formats.rasa.markup import build_slot
from slu_prob.data.lexicon import ANY_ENTITY, Lexicon, check_regex
from slu_prob.data.locations import set_location
from slu_prob.data.records import Record
from slu_prob.data.validation import format_first_error

RASA_JSON_KEY = "rasa_nlu_data"

_logger = logging.getLogger(__name__)


class _RasaModel(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)


class _Entity(_RasaModel):
    start: int
    end: int
    entity: str


class _Example(_RasaModel):
    text: str
    intent: str | None = None
    entities: list[_Entity] | None = None


class _Synonyms(_RasaModel):
    value: str
    synonyms: list[str] = []


class _Regex(_RasaModel):
    name: str
    pattern: str


class _Lookup(_RasaModel):
    name: str
    elements: list[str] | str  # a string is the path of a file with one element per line


class _TrainingData(_RasaModel):
    common_examples: list[_Example] = []
    entity_synonyms: list[_Synonyms] = []
    regex_features: list[_Regex] = []
    lookup_tables: list[_Lookup] = []


def parse_rasa_json(document: dict[str, Any], file: str, encoding: str) -> list[Record]:
    """Return the examples of `document`, with its lexicon attached."""
    try:
        data = _TrainingData.model_validate(document[RASA_JSON_KEY])
        lexicon = _build_lexicon(data, Path(file), encoding)
    except ValidationError as error:
        raise DataError(f"{file}: not Rasa data: {format_first_error(error)}") from None
    except DataError as error:
        raise DataError(f"{file}: {error}") from None
    for key, value in (document | (data.model_extra or {})).items():
        if value and key != RASA_JSON_KEY:
            _logger.warning(f"{file}: skipped the key {key!r}")
    return lexicon.carried_by(
        _build_record(example, f"{file}, example {number}")
        for number, example in enumerate(data.common_examples, 1)
    )


def _build_record(example: _Example, location: str) -> Record:
    annotations_by_span = defaultdict(list)
    for entity in example.entities or ():
        annotation = {key: value for key, value in entity if key not in ("start", "end")}
        if annotation.get("value") == example.text[entity.start : entity.end]:
            del annotation["value"]  # only a different value is a synonym
        annotations_by_span[entity.start, entity.end].append(annotation)
    try:
        slots = []
        for (start, end), annotations in annotations_by_span.items():
            if not 0 <= start < end <= len(example.text):
                raise DataError(f"the entity at {start}:{end} is not a span of the text")
            slots.append(build_slot(annotations, start, example.text[start:end]))
        labels = {"text": example.text, "intent": example.intent or None, "slots": slots}
        return set_location(Record(**(example.model_extra or {}) | labels), location)
    except DataError as error:
        raise DataError(f"{location}: {error}") from None


def _build_lexicon(data: _TrainingData, file: Path, encoding: str) -> Lexicon:
    lexicon = Lexicon()
    for entry in data.entity_synonyms:
        synonyms = lexicon.synonyms.setdefault(ANY_ENTITY, {})
        synonyms.setdefault(entry.value, []).extend(entry.synonyms)
    for regex in data.regex_features:
        lexicon.regexes.setdefault(regex.name, []).append(check_regex(regex.pattern))
    for lookup in data.lookup_tables:
        if isinstance(elements := lookup.elements, str):
            elements = _read_lookup_file(elements, file, encoding)
        lexicon.lookups.setdefault(lookup.name, []).extend(elements)
    return lexicon


def _read_lookup_file(name: str, file: Path, encoding: str) -> list[str]:
    """Read a lookup file. Its `name` is relative to the project root, an ancestor of `file`."""
    candidates = (directory / name for directory in (*file.absolute().parents, Path()))
    if (path := next(filter(os.path.isfile, candidates), None)) is None:
        raise DataError(f"the lookup file {name!r} does not exist")
    return [text for line in read_lines(path, encoding) if (text := line.text.strip())]
