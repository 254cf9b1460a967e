"""Resolution of order phrases to sort columns and a limit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slu_prob.data.english.ordering import (
    ATTRIBUTE_COLUMNS,
    DESCENDING_ATTRIBUTES,
    EXTREMES,
    QUANTIFIERS,
)
from slu_prob.query.names import find_matching_name, split_identifier
from slu_prob.query.ordering import OrderPhrase
from slu_prob.query.plan import SortKey
from slu_prob.query.schema import Schema
from slu_prob.query.targets import Target
from slu_prob.results import ScoredSlot, Unmatched

# Text that SQL cannot sort is ranked in one parameter, which each row searches.
_MAX_RANKED_CELLS = 20_000


class RequestedOrder(NamedTuple):
    """Sort ``keys``, a ``limit``, the slots that only express them, and phrases with no column."""

    keys: list[SortKey]
    limit: int | None
    covered_slots: list[ScoredSlot]
    unmatched: list[Unmatched]


def resolve_order(phrases: Sequence[OrderPhrase], schema: Schema) -> RequestedOrder:
    """Resolve ``phrases``. A limit that the mapping sets caps the requested one."""
    mapping, keys, unmatched = schema.mapping, [], []
    covered_slots: list[ScoredSlot] = []
    limit = mapping.limit or None
    max_limit = limit if "limit" in mapping.model_fields_set else None
    for phrase in phrases:
        if (attribute := phrase.attribute) is None:
            limit = min(filter(None, (phrase.limit, max_limit)))
        elif key := _resolve_sort_phrase(phrase, attribute, schema):
            keys.append(key)
        elif phrase.is_optional:
            continue
        else:
            reason = f"table {schema.table.name!r} has no sortable column for {attribute!r}"
            unmatched.append(Unmatched("order", attribute, phrase.text, reason))
        covered_slots += phrase.covered_slots
    is_top = any(phrase.limit and phrase.text.lower().startswith("top") for phrase in phrases)
    if is_top and not (keys or unmatched or mapping.order):  # "top 3" alone means the best three
        keys += filter(None, [_find_sort_key("rating", True, False, schema)])
    return RequestedOrder(keys, limit, covered_slots, unmatched)


def _resolve_sort_phrase(phrase: OrderPhrase, attribute: str, schema: Schema) -> SortKey | None:
    """Return the phrase's key, unless "highest" or "most" would sort text alphabetically."""
    text = phrase.text.lower()
    key = _find_sort_key(attribute, phrase.is_descending, attribute in text, schema)
    is_quantity = not (EXTREMES | QUANTIFIERS).keys().isdisjoint(text.split())
    return None if key and is_quantity and key.target.scale == "text" else key


def _find_sort_key(
    attribute: str, is_descending: bool | None, is_literal: bool, schema: Schema
) -> SortKey | None:
    """Return the key for the longest prefix of ``attribute`` that names a sortable column.

    If ``is_literal``, the user said these words, so a column of that name precedes its synonyms.
    """
    words = attribute.split()
    for name in (" ".join(words[:length]) for length in range(len(words), 0, -1)):
        families = (key for key, names in ATTRIBUTE_COLUMNS.items() if name in names)
        family = name if name in ATTRIBUTE_COLUMNS else next(families, None)
        descends = family in DESCENDING_ATTRIBUTES if is_descending is None else is_descending
        for candidate in [name] * is_literal + [*ATTRIBUTE_COLUMNS.get(family or "", ())]:
            for target in _iter_targets(candidate.removeprefix("-"), schema):
                # A rating of "PG" is no quantity.
                if (target.scale != "text" or family in ("title", None)) and _is_sortable(target):
                    return SortKey(target, descends != candidate.startswith("-"))
    return None


def _iter_targets(name: str, schema: Schema) -> Iterator[Target]:
    """Yield the mapped slot type ``name``, the column ``name``, and one that contains it."""
    if (slot_type := find_matching_name(name, schema.mapping.slots)) and (
        target := schema.get_target("slots", slot_type)
    ):
        yield target
    if column := find_matching_name(name, schema.types):
        yield schema.get_column_target(column)
    words = set(name.split())
    columns = [column for column in schema.types if words < set(split_identifier(column))]
    if len(columns) == 1 and "count" not in set(split_identifier(columns[0])) - words:
        yield schema.get_column_target(columns[0])
    elif column := find_matching_name(f"{name.removesuffix('s')} count", schema.types):
        yield schema.get_column_target(column)


def _is_sortable(target: Target) -> bool:
    if target.joins:
        return False
    blocks = target.column.cells.iter_blocks() if target.needs_ranking else ()
    return sum(len(block.cells) for block in blocks) <= _MAX_RANKED_CELLS
