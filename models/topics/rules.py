"""Declarative rules that assign topics to labelled records."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from slu_prob.data import Record, RecordLike, as_records, tree_of, with_flat_labels, words
from slu_prob.data.validation import format_first_error
from slu_prob.models.attributes import attribute_values
from slu_prob.models.features.dictionaries import Dictionaries, Source, read_dictionaries
from slu_prob.models.features.token_features import TokenStream
from slu_prob.models.features.word_classes import WordClasser

UNCLASSIFIED = "unclassified"

type Topics = Mapping[str, Sequence[str]] | Sequence[Mapping[str, Any]]

_Name = Annotated[str, StringConstraints(strict=True, strip_whitespace=True, min_length=1)]
_Names = Annotated[list[_Name], Field(min_length=1)] | None


class _Rule(BaseModel):
    """A conjunction of conditions. A list condition holds if any of its items matches."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    topic: _Name
    intents: _Names = None
    slots: _Names = None
    states: _Names = None
    classes: _Names = None
    words: _Names = None
    max_words: int | None = Field(default=None, ge=0, strict=True)


class TopicRules:
    """Ordered rules that assign a record the topic of its first match, or `UNCLASSIFIED`.

    Parameters
    ----------
    topics : mapping or sequence of mapping
        A mapping from topics to intents, or a list of rules. A rule has a ``topic`` and any of
        ``intents``, ``slots``, ``states``, ``classes``, ``words`` (phrases) and ``max_words``.
    dictionaries : mapping or None
        Dictionaries for the ``classes`` condition; a `TopicTagger` passes its template's.

    Notes
    -----
    ``classes`` accepts ``DATE``, ``TIME``, ``ORDINAL``, ``NUMBER`` or a dictionary name: the
    classes of a `WordClasser` with ``learn=False``. `TopicTagger.fit` rejects an intent, slot
    type, state or class that no training record has.
    """

    def __init__(self, topics: Topics, dictionaries: Mapping[str, Source] | None = None) -> None:
        if isinstance(topics, Mapping):
            topics = [{"topic": topic, "intents": intents} for topic, intents in topics.items()]
        if isinstance(topics, str) or not isinstance(topics, Sequence):
            raise ValueError(
                f"topics must map topics to intents or be a list of rules; got {topics!r}"
            )
        self._rules = []
        for index, table in enumerate(topics, 1):
            try:
                self._rules.append(_Rule.model_validate(table))
            except ValidationError as error:
                raise ValueError(f"topic rule {index}: {format_first_error(error)}") from None
        phrases = {str(index): rule.words or [] for index, rule in enumerate(self._rules)}
        self._phrases = Dictionaries(read_dictionaries(phrases))
        self._dictionaries = dictionaries

    @property
    def tables(self) -> list[dict[str, Any]]:
        """The validated rules as dictionaries."""
        return [rule.model_dump(exclude_none=True) for rule in self._rules]

    @property
    def uses_only_intents(self) -> bool:
        """Whether a record's intent determines its topic."""
        return self._used_keys <= {"topic", "intents"}

    def label(self, records: Iterable[RecordLike]) -> list[str | None]:
        """Assign a topic to each record.

        Parameters
        ----------
        records : iterable of RecordLike
            Labelled records.

        Returns
        -------
        list of str or None
            Each record's topic, or None if it lacks a kind of label that the rules use.
        """
        flat_records = list(map(with_flat_labels, as_records(records)))
        topics = np.full(len(flat_records), UNCLASSIFIED, object)
        labels = self._extract_labels(flat_records)
        token_lists = (
            [words(r.text) for r in flat_records]
            if self._used_keys & {"words", "max_words"}
            else []
        )
        lengths = np.array(list(map(len, token_lists)), int)
        matches = self._phrases.find_matches(TokenStream.from_token_lists(token_lists))
        row = np.repeat(np.arange(len(lengths)), lengths)[matches.first]

        for index, table in reversed(list(enumerate(self.tables))):
            is_match = np.ones(len(flat_records), bool)
            for key in table.keys() & labels:
                rule_names = set(table[key])
                is_match &= np.array(
                    [not rule_names.isdisjoint(values or ()) for values in labels[key]], bool
                )
            if "words" in table:
                is_match &= np.isin(np.arange(len(flat_records)), row[matches.kind == index])
            if "max_words" in table:
                is_match &= lengths <= table["max_words"]
            topics[is_match] = table["topic"]
        for values in labels.values():
            topics[np.array([names is None for names in values], bool)] = None
        return list(topics)

    def check_names(self, records: Sequence[Record]) -> None:
        """Raise ValueError if a rule names an intent, slot type, state or class in no record."""
        for key, known in self._collect_names(records).items():
            for index, table in enumerate(self.tables, 1):
                if unknown := sorted(set(table.get(key, ())) - known):
                    raise ValueError(
                        f"topic rule {index} has {unknown[0]!r} among its {key}, but no record"
                        f" has; choose from {sorted(known)}"
                    )

    def restrict_to_fold(
        self, fold: Sequence[Record], all_records: Sequence[Record]
    ) -> list[dict[str, Any]]:
        """Return `tables` without the names that occur in ``all_records`` but not in ``fold``."""
        tables, fold_names = self.tables, self._collect_names(fold)
        for key, names in self._collect_names(all_records).items():
            for table in tables:
                if key in table:
                    table[key] = [
                        name for name in table[key] if name not in names - fold_names[key]
                    ]
        return [table for table in tables if [] not in table.values()]

    @property
    def _used_keys(self) -> set[str]:
        return {key for table in self.tables for key in table}

    def _extract_labels(self, records: list[Record]) -> dict[str, Sequence[set[str] | None]]:
        """Return each record's labels, for each kind of label that the rules use."""
        labels: dict[str, Sequence[set[str] | None]] = {
            key: list(map(extract, records))
            for key, extract in _LABEL_GETTERS.items()
            if key in self._used_keys
        }
        if "classes" in self._used_keys:
            classer = WordClasser(self._dictionaries, learn=False).fit()
            labels["classes"] = [
                {name for name in classer.classes_ if f"<{name}>" in tokens}
                for tokens in classer.transform(records)
            ]
        return labels

    def _collect_names(self, records: Sequence[Record]) -> dict[str, set[str]]:
        labels = self._extract_labels(list(map(with_flat_labels, records)))
        return {
            key: {name for names in values for name in names or ()}
            for key, values in labels.items()
        }


def _get_intents(record: Record) -> set[str] | None:
    return None if record.intent is None else {record.intent}


def _get_slot_labels(record: Record) -> set[str] | None:
    """Return the labels below the root, at any depth, or None without a tree or complete slots."""
    if (tree := tree_of(record)) is None:
        return None
    return {label for pair in attribute_values(record.text, tree) for label in pair.attribute}


def _get_states(record: Record) -> set[str]:
    return set(record.state)


_LABEL_GETTERS = {"intents": _get_intents, "slots": _get_slot_labels, "states": _get_states}
