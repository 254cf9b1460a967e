"""Input size limits, each well above the size of real data."""

import reprlib
from collections.abc import Collection

from slu_prob.data.errors import DataError

MAX_UTTERANCE_CHARACTERS = 100_000
MAX_TEXT_CHARACTERS = 10_000_000  # per record, including documents
MAX_WEIGHT = 1e9
MAX_TREE_DEPTH = 32
MAX_ARCS = 500_000
MAX_PATH_WORDS = 1_000
MAX_YAML_DEPTH = 64
# Aliases may expand to this many characters or this multiple of the file size, whichever is larger.
MAX_YAML_ALIASED, MAX_YAML_ALIASED_MULTIPLE = 1_000_000, 10
MAX_INTENTS = 2_000
MAX_SLOT_TYPES = 500
MAX_FACET_VALUES = 2_000  # summed over all facets


def check_length(text: str, limit: int, kind: str) -> None:
    """Raise `DataError` if `text` exceeds `limit` characters; `kind` is e.g. "an utterance"."""
    if len(text) > limit:
        raise DataError(
            f"{reprlib.repr(text)} has {len(text):,} characters, more than the limit of {limit:,}"
            f" for {kind}; split it"
        )


def check_label_count(labels: Collection[str], limit: int, kind: str) -> None:
    """Raise `DataError` if there are more than `limit` `labels`; `kind` is e.g. "intents"."""
    if len(labels) > limit:
        examples = ", ".join(map(reprlib.repr, sorted(labels)[:3]))
        raise DataError(
            f"{len(labels):,} {kind} are more than the limit of {limit:,}; they include {examples}."
            " Do they come from a column of ids or of free text?"
        )
