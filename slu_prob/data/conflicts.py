"""Detection of utterances that are labelled with more than one intent."""

import logging
import reprlib
from collections.abc import Iterable, Iterator

from slu_prob.data.locations import get_location
from slu_prob.data.records import Record
from slu_prob.data.tokens import words
from slu_prob.data.trees import INTENT_PREFIX

_MAX_WARNINGS = 5
_MAX_TRACKED_UTTERANCES = 1_000_000  # bounds the memory use of a stream

_logger = logging.getLogger(__name__)
_text_repr = reprlib.Repr(maxstring=80)


class ConflictDetector:
    """Logs a warning for each text that has two intents in the same dialogue state."""

    def __init__(self) -> None:
        # The first intent and location, by a hash of the tokens and the state.
        self._first_labels: dict[int, tuple[str, str]] = {}
        self._conflicts: set[int] = set()

    def check_records(self, records: Iterable[Record], source: str) -> Iterator[Record]:
        """Yield `records`, comparing each with all earlier records, including other sources'."""
        for number, record in enumerate(records, 1):
            if record.weight and record.transcribed and (intent := _get_intent(record)):
                location = get_location(record) or f"{source}, record {number}"
                self._check_intent(record, intent, location)
            yield record

    def log_summary(self) -> None:
        if (n_conflicts := len(self._conflicts)) > _MAX_WARNINGS:
            _logger.warning(
                f"{n_conflicts:,} texts have more than one intent;"
                f" only the first {_MAX_WARNINGS} are listed"
            )

    def _check_intent(self, record: Record, intent: str, location: str) -> None:
        key = hash((" ".join(words(record.text)), frozenset(record.state) if record.state else ""))
        if key not in self._first_labels:
            if len(self._first_labels) < _MAX_TRACKED_UTTERANCES:
                self._first_labels[key] = intent, location
            return
        first_intent, first_location = self._first_labels[key]
        if intent == first_intent or key in self._conflicts:
            return
        self._conflicts.add(key)
        if len(self._conflicts) <= _MAX_WARNINGS:
            _logger.warning(
                f"{location}: {_text_repr.repr(record.text)} has the intent {intent!r},"
                f" but {first_intent!r} at {first_location}"
            )


def _get_intent(record: Record) -> str | None:
    """Return the intent, or else the tree's root label, without the cost of parsing the tree."""
    if record.intent or not record.tree:
        return record.intent
    return record.tree.lstrip(" [").partition(" ")[0].removeprefix(INTENT_PREFIX)
