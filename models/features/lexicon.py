"""Conversion of the records' lexicon to a tagger's dictionaries and patterns."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from slu_prob.data import Lexicon, Record, with_flat_labels, words
from slu_prob.data.lexicon import EntriesByName, collect_entity_names
from slu_prob.models.base import Model
from slu_prob.models.features.dictionaries import read_dictionaries
from slu_prob.models.features.patterns import make_named_pattern

_logger = logging.getLogger(__name__)


@contextmanager
def apply_lexicon(tagger: Model, records: Sequence[Record]) -> Iterator[None]:
    """Add the lexicon of ``records`` to the parameters of ``tagger`` while it is being fitted."""
    params, lexicon = tagger.get_params(deep=False), Lexicon.of(records)
    for section, param in ("lookups", "dictionaries"), ("regexes", "patterns"):
        if getattr(lexicon, section) and param not in params:
            _logger.warning(f"{type(tagger).__name__} cannot use {section}; the semi-CRF can")
    merged = merge_lexicon(params, lexicon, records)
    tagger.set_params(**merged)
    try:
        yield
    finally:
        tagger.set_params(**{name: params[name] for name in merged})


def merge_lexicon(
    params: Mapping[str, Any], lexicon: Lexicon, records: Sequence[Record]
) -> dict[str, Any]:
    """Return the ``dictionaries`` and ``patterns`` that ``params`` has, extended by ``lexicon``.

    The slots of ``records`` map each entity to its slot types.
    """
    merged: dict[str, Any] = {}
    if not lexicon:
        return merged
    records = list(map(with_flat_labels, records))
    names = collect_entity_names(records)
    if "dictionaries" in params:
        entries = defaultdict(list, read_dictionaries(params["dictionaries"]))
        lookups = list(_iter_by_slot_type(lexicon.lookups, names))
        for name, phrases in [*lookups, *_iter_synonyms(lexicon, records, names, lookups)]:
            entries[name] += phrases
        merged["dictionaries"] = dict(entries)
    if "patterns" in params and not isinstance(params["patterns"], str):
        patterns = [
            make_named_pattern(name, regex)
            for name, regexes in _iter_by_slot_type(lexicon.regexes, names)
            for regex in regexes
        ]
        merged["patterns"] = [*params["patterns"], *patterns]
    return merged


def _iter_by_slot_type(
    entries_by_name: EntriesByName, names: EntriesByName
) -> Iterator[tuple[str, list[str]]]:
    """Yield an entity's entries for each of its slot types, or under a name that matches none."""
    for name, entries in entries_by_name.items():
        slot_types = [slot_type for slot_type, aliases in names.items() if name in aliases]
        yield from ((slot_type, entries) for slot_type in slot_types or [name])


def _iter_synonyms(
    lexicon: Lexicon,
    records: Sequence[Record],
    names: EntriesByName,
    lookups: list[tuple[str, list[str]]],
) -> Iterator[tuple[str, list[str]]]:
    """Yield a value and its synonyms for each slot type whose entity is known to take the value."""
    known_phrases: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for record in records:
        for slot in record.slots or () if record.weight else ():
            slot_texts = record.text[slot.start : slot.end], str(slot.extra.get("value", ""))
            known_phrases[names[slot.type][0]].update(
                tuple(words(text)) for text in slot_texts if text
            )
    for name, phrases in lookups:
        if name in names:
            known_phrases[names[name][0]].update(tuple(words(phrase)) for phrase in phrases)
    for slot_type, aliases in names.items():
        for value, synonyms in lexicon.get_synonyms(aliases):
            if any(
                tuple(words(phrase)) in known_phrases[aliases[0]] for phrase in (value, *synonyms)
            ):
                yield slot_type, [value, *synonyms]
