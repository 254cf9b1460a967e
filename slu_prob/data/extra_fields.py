"""Detection of labels among the extra fields of records."""

from collections.abc import Collection, Iterable, Sequence

from slu_prob.data.errors import DataError
from slu_prob.data.formats.cells import parse_labels
from slu_prob.data.formats.rasa.reader import EXAMPLE_METADATA, INTENT_METADATA
from slu_prob.data.records import LEXICON_KEY, Record

# Metadata keys, which are not labels. A group applies only if all of its keys are present.
_METADATA_KEY_GROUPS = (
    *({key} for key in ("id", "ID", "Id", "Unnamed: 0", "stratum", "acts")),
    *({key} for key in (EXAMPLE_METADATA, INTENT_METADATA)),
    *({key} for key in ("is_final", "result")),  # Google Speech-to-Text and Vosk
    {"locale", "partition", "scenario", "worker_id"},  # MASSIVE
    {"slot_method", "judgments"},
    {"domain", "tree"},  # TOP
    {"call", "turn", "system_acts"},  # DSTC2
    {"dialogue", "service"},  # Schema-Guided Dialogue
    {"dialogue", "service", "form"},
)


def list_extra_keys(records: Iterable[Record]) -> list[str]:
    keys = (
        key
        for record in records
        for key in record.extra
        if key != LEXICON_KEY or not record.has_lexicon
    )
    return list(dict.fromkeys(keys))


def find_candidate_labels(records: Sequence[Record]) -> list[str]:
    """Return the extra keys of `records`, except known metadata keys."""
    keys = list_extra_keys(records)
    present_keys = {*keys, "tree"} if any(record.tree for record in records) else set(keys)
    metadata_keys = {
        key for group in _METADATA_KEY_GROUPS if group <= present_keys for key in group
    }
    return [key for key in keys if key not in metadata_keys]


def extract_named_facets(documents: Sequence[Record], facets: Collection[str]) -> list[Record]:
    """Convert extra keys such as `genre` or `Genres` to the matching facet, unless it is set."""
    facet_by_alias = {facet.casefold() + suffix: facet for suffix in ("s", "") for facet in facets}
    facet_by_key = {
        key: facet
        for key in list_extra_keys(documents)
        if (facet := facet_by_alias.get(key.casefold()))
    }
    if not facet_by_key:
        return list(documents)
    labelled_documents = []
    for index, document in enumerate(documents):
        try:
            labelled_documents.append(_extract_facets(document, facet_by_key))
        except DataError as error:
            raise DataError(f"document {index}: {error}") from None
    return labelled_documents


def _extract_facets(document: Record, facet_by_key: dict[str, str]) -> Record:
    fields, facets = dict(document), dict(document.facets)
    for key, facet in facet_by_key.items():
        if facet not in facets and (value := fields.pop(key, None)) not in (None, ""):
            facets[facet] = parse_labels(value.strip()) if isinstance(value, str) else value
    return document if facets == document.facets else Record(**fields | {"facets": facets})
