"""Synonyms, lookup tables and regular expressions that are attached to records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Self

import regex
from pydantic import ConfigDict, TypeAdapter, ValidationError

from slu_prob.data.errors import DataError
from slu_prob.data.locations import get_location, set_location
from slu_prob.data.records import LEXICON_KEY, Record
from slu_prob.data.validation import format_first_error

ANY_ENTITY = "*"

type EntriesByName = dict[str, list[str]]


@dataclass
class Lexicon:
    """The synonyms, lookup tables and regular expressions of a data set's entities.

    Parameters
    ----------
    synonyms : dict of str to dict of str to list of str
        Synonyms by entity and canonical value; the entity "*" matches all entities.
    lookups : dict of str to list of str
        Phrases by name, which is usually an entity name.
    regexes : dict of str to list of str
        Regular expressions by name, which is usually an entity name.
    """

    __pydantic_config__ = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    synonyms: dict[str, EntriesByName] = field(default_factory=dict)
    lookups: EntriesByName = field(default_factory=dict)
    regexes: EntriesByName = field(default_factory=dict)

    @classmethod
    def of(cls, records: Iterable[Record]) -> Self:
        """Merge the lexicons attached to records.

        Parameters
        ----------
        records : iterable of Record

        Returns
        -------
        Lexicon
            The union of the lexicons.

        Raises
        ------
        DataError
            If a lexicon is malformed.
        """
        merged = cls()
        raw_lexicons = (record.extra[LEXICON_KEY] for record in records if record.has_lexicon)
        # Skip repeated references and consecutive equal lexicons.
        for fields, _ in groupby({id(lexicon): lexicon for lexicon in raw_lexicons}.values()):
            try:
                lexicon = _SCHEMA.validate_python(fields)
            except ValidationError as error:
                raise DataError(f"{LEXICON_KEY!r}: {format_first_error(error)}") from None
            for entity, synonyms in lexicon.synonyms.items():
                _merge_entries(merged.synonyms.setdefault(entity, {}), synonyms)
            _merge_entries(merged.lookups, lexicon.lookups)
            _merge_entries(
                merged.regexes, {n: list(map(check_regex, r)) for n, r in lexicon.regexes.items()}
            )
        return merged

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def as_record(self) -> Record:
        """Wrap the lexicon in a record.

        Returns
        -------
        Record
            A lexicon-only record, with empty text, no labels and weight 0.
        """
        fields = {name: section for name, section in vars(self).items() if section}
        return Record(text="", weight=0, **{LEXICON_KEY: fields})

    def carried_by(self, records: Iterable[Record]) -> list[Record]:
        """Attach the lexicon to each record.

        Parameters
        ----------
        records : iterable of Record

        Returns
        -------
        list of Record
            The records with the lexicon, or one lexicon-only record if `records` is empty.
            An empty lexicon leaves `records` unchanged.
        """
        all_records = list(records)
        if not self:
            return all_records
        union = self.of([self.as_record(), *all_records]).as_record()
        return [_attach_lexicon(r, union) for r in all_records if is_utterance(r)] or [union]

    def get_synonyms(self, names: Iterable[str]) -> list[tuple[str, list[str]]]:
        """Return the synonyms that apply to an entity, including those under "*".

        Parameters
        ----------
        names : iterable of str
            Names of the entity.

        Returns
        -------
        list of (str, list of str)
            Each canonical value with its synonyms.
        """
        tables = (self.synonyms.get(name, {}) for name in (ANY_ENTITY, *names))
        return [pair for table in tables for pair in table.items()]


_SCHEMA = TypeAdapter(Lexicon)


def attach_lexicons(records: Iterable[Record]) -> Iterator[Record]:
    """Attach the union of the lexicons so far to each record, so that every data split has it.

    The union is shared by reference. A lexicon-only record is dropped unless no utterance follows.
    """
    lexicon_record, is_attached = None, True
    seen: list[object] = []
    for record in records:
        if record.has_lexicon and record.extra[LEXICON_KEY] not in seen:
            lexicon_record = Lexicon.of(
                [lexicon_record, record] if lexicon_record else [record]
            ).as_record()
            seen.append(record.extra[LEXICON_KEY])
            is_attached = False
        if is_utterance(record):
            is_attached = True
            yield _attach_lexicon(record, lexicon_record) if lexicon_record else record
    if lexicon_record and not is_attached:
        yield lexicon_record


def _attach_lexicon(record: Record, lexicon_record: Record) -> Record:
    return set_location(record.model_copy(update=lexicon_record.extra), get_location(record))


def share_lexicons(records: list[Record]) -> list[Record]:
    """Attach the union of all lexicons to every utterance, before the records are filtered."""
    lexicon_ids = {id(record.extra.get(LEXICON_KEY)) for record in records}
    return records if len(lexicon_ids) < 2 else Lexicon.of(records).carried_by(records)


def deduplicate_lexicons(records: Iterable[Record]) -> Iterator[Record]:
    """Keep each distinct lexicon only on the first record that has it, for serialisation."""
    seen: list[object] = []
    for record in records:
        if not record.has_lexicon:
            yield record
        elif record.extra[LEXICON_KEY] not in seen:
            seen.append(record.extra[LEXICON_KEY])
            yield record.model_copy(update=Lexicon.of([record]).as_record().extra)  # validated
        elif is_utterance(record):
            yield drop_lexicon(record)


def drop_lexicon(record: Record) -> Record:
    if not record.has_lexicon:
        return record
    return Record(**{key: value for key, value in record if key != LEXICON_KEY})


def is_utterance(record: Record) -> bool:
    """Return False for a lexicon-only record."""
    return bool(record.text or record.weight) or not record.has_lexicon


def collect_entity_names(records: Iterable[Record]) -> dict[str, list[str]]:
    """Return the lexicon names of each slot type: its slots' `entity` values and the type."""
    pairs = {
        (slot.type, str(slot.extra.get("entity", slot.type)))
        for record in records
        for slot in record.slots or ()
        if record.weight
    }
    names: dict[str, list[str]] = {}
    for slot_type, entity in sorted(pairs):
        _merge_entries(names, {slot_type: [entity, slot_type]})
    return names


def check_regex(expression: str) -> str:
    try:
        regex.compile(expression)
    # On malformed input, `regex.compile` raises other exception types besides `regex.error`.
    except Exception as error:
        raise DataError(f"{expression!r} is an invalid regular expression: {error}") from None
    return expression


def _merge_entries(target: EntriesByName, source: EntriesByName) -> None:
    for name, entries in source.items():
        target[name] = list(dict.fromkeys([*target.get(name, ()), *entries]))
