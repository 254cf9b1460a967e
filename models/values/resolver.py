"""`ValueResolver`: the canonical value of each slot."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, Self, get_args

from slu_prob.data import Lexicon, Record, RecordLike, as_records, words
from slu_prob.data.lexicon import collect_entity_names
from slu_prob.models.base import Model
from slu_prob.models.values.lexicons import load_conventions
from slu_prob.models.values.parsing import parse_value
from slu_prob.models.values.phrases import SlotContext, Span, resolve_in_context
from slu_prob.models.values.ranges import Scale
from slu_prob.models.values.resolution import Resolution, Value, build_resolution
from slu_prob.models.values.translation import list_languages
from slu_prob.models.values.units import POUND

type Kind = Literal["text", "number", "time"]
type ValueCounts = Counter[tuple[str, Value]]  # total weight of each (text, value) pair

_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Matched against the slot type in snake case. "phone_number" is not a quantity, so it is text.
_TIME_NAME = re.compile(r"day|when|(.*_)?(date|time|datetime|(time|date)_range|duration)")
_MONEY_NAME = re.compile(r"price|cost|budget|fare|money")
_NUMBER_NAME = re.compile(
    r"number|(n|num|number_of)_.*"
    rf"|(.*_)?({_MONEY_NAME.pattern}|rating|score|ordinal|temperature|distance|weight|percentage)"
    r"|(.*_)?(count|quantity|amount|size|age|seats|guests|people|passengers|nights)(_number)?"
)
# By the last word of a slot type.
_TIME_SCALES: dict[str, Scale] = {
    **dict.fromkeys(["time", "hour", "heure", "hora", "ora", "tijd", "uhrzeit"], "clock"),
    **dict.fromkeys(["duration", "dauer", "duracion", "durata", "duree", "duur"], "duration"),
}
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")

_logger = logging.getLogger(__name__)


class ValueResolver(Model):
    """Normaliser of slot texts to canonical names, numbers and ISO 8601 times.

    Parameters
    ----------
    synonyms : mapping or None
        Synonyms by slot type and value: ``{"city": {"New York": ["NY", "NYC"]}}``.
    kinds : mapping or None
        "text", "number" or "time" by slot type. Omitted types are inferred.
    language : str
        Language code for parsing numbers and dates.

    Attributes
    ----------
    kinds_ : dict of str to {"text", "number", "time"}
        Kind of each slot type.
    synonyms_ : dict of str to dict
        Canonical value by slot type and normalised text.

    Notes
    -----
    ``synonyms`` overrides the records' `Lexicon`, which overrides the ``value`` keys of their
    slots. The roles of one entity share learned synonyms. If a lexicon maps one name to two values,
    the first is used and a warning is logged.

    The kind of a slot type that is not in ``kinds`` is inferred from its training values, or else
    from its name. A text that cannot be resolved is its own value.
    """

    def __init__(
        self,
        synonyms: Mapping[str, Mapping[str, Sequence[str]]] | None = None,
        kinds: Mapping[str, Kind] | None = None,
        language: str = "en",
    ) -> None:
        self.synonyms = synonyms
        self.kinds = kinds
        self.language = language

    def fit(self, records: Iterable[RecordLike], y: None = None) -> Self:
        """Infer each slot type's kind, and learn synonyms from the lexicon and ``value`` keys.

        Parameters
        ----------
        records : iterable of RecordLike
            Training utterances.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        utterances = as_records(records)
        counts, lexicon, names = (
            _count_values(utterances),
            Lexicon.of(utterances),
            collect_entity_names(utterances),
        )
        self._check_settings(sorted(counts))
        kinds = {name: self._infer_kind(name, table) for name, table in counts.items()}
        # Time values are not learned: the value of "tomorrow" depends on the labelling date.
        learned = {
            n: {} if kinds[n] == "time" else _infer_synonyms(table) for n, table in counts.items()
        }
        by_entity: dict[str, dict[str, Value]] = defaultdict(dict)  # shared across roles
        for name, table in learned.items():
            by_entity[names[name][0]] |= table
        self.synonyms_ = {
            name: _merge_synonyms(
                by_entity[names[name][0]] | table, lexicon.get_synonyms(names[name])
            )
            | self._build_synonym_table(name)
            for name, table in learned.items()
        }
        self.kinds_ = kinds
        return self

    def resolve(self, slot_type: str, text: str, now: datetime | None = None) -> Value:
        """Return the canonical value of a slot.

        Parameters
        ----------
        slot_type : str
            Type of the slot.
        text : str
            Text of the slot.
        now : datetime, optional
            Reference time for relative dates. The default is the local time.

        Returns
        -------
        str, int, float or bool
            The value, or ``text`` if it cannot be resolved.
        """
        return self.resolve_span(slot_type, text, 0, len(text), now).value

    def resolve_span(
        self,
        slot_type: str,
        text: str,
        start: int,
        end: int,
        now: datetime | None = None,
        other_spans: Iterable[Span] = (),
    ) -> Resolution:
        """Resolve a slot in its utterance, whose other words may give a comparison or a unit.

        Parameters
        ----------
        slot_type : str
            Type of the slot.
        text : str
            The utterance.
        start, end : int
            Character offsets of the slot.
        now : datetime, optional
            Reference time for relative dates. The default is the local time.
        other_spans : iterable of (int, int)
            Offsets of the slots of other types, which cannot be the other end of a range.

        Returns
        -------
        Resolution
        """
        value, scale = self.resolve_synonym(slot_type, text[start:end]), self._get_scale(slot_type)
        if scale is None or (scale != "number" and not isinstance(value, str)):
            return Resolution(value)
        slot = SlotContext(text, start, end, tuple(other_spans))
        phrase = str(value)
        if isinstance(value, float) and load_conventions(self.language).has_decimal_comma:
            phrase = phrase.replace(".", ",")
        resolution = resolve_in_context(slot, phrase, scale, self.language, now)
        if resolution and resolution.unit == POUND:
            name = _to_snake_case(slot_type)
            unit = "GBP" if _MONEY_NAME.search(name) else "lb" if "weight" in name else POUND
            return resolution._replace(unit=unit)
        return resolution or Resolution(value)

    def resolve_synonym(self, slot_type: str, text: str) -> Value:
        """Look up a synonym, without parsing numbers or times.

        Parameters
        ----------
        slot_type : str
            Type of the slot.
        text : str
            Text of the slot.

        Returns
        -------
        str, int, float or bool
            The canonical value, or ``text`` if it is not a known synonym, or if the value would
            lose its unit or comparison.
        """
        self._require_fitted()
        synonyms = self.synonyms_.get(slot_type)
        value = synonyms.get(_make_key(text), text) if synonyms else text
        is_number = value != text and self.kinds_.get(slot_type) == "number"
        return text if is_number and self._is_qualified_number(text, value) else value

    def _is_qualified_number(self, text: str, value: Value) -> bool:
        """Return whether ``text`` is ``value`` with a unit or a comparison, as in "under $20"."""
        if (parsed := parse_value(text, "number", self.language)) is None:
            return False
        number, unit, relation, _ = build_resolution(parsed)
        return value in (number, str(number)) and (unit is not None or relation != "=")

    def _get_scale(self, slot_type: str) -> Scale | None:
        if (kind := self.kinds_.get(slot_type)) != "time":
            return "number" if kind == "number" else None
        *_, name = _to_snake_case(slot_type).split("_")
        return _TIME_SCALES.get(name, "time")

    def _infer_kind(self, slot_type: str, counts: ValueCounts) -> Kind:
        if slot_type in (self.kinds or {}):
            return (self.kinds or {})[slot_type]
        if counts and all(_ISO_TIME.fullmatch(str(value)) for _, value in counts):
            return "time"
        # A numeric value that differs from the parsed text is an identifier, as in "Alien": 348.
        is_literal = [not isinstance(v, str) and self._is_literal_number(t, v) for t, v in counts]
        if 2 * sum(is_literal) > len(is_literal):
            return "number"
        name = _to_snake_case(slot_type)
        if _TIME_NAME.fullmatch(name):
            return "time"
        return "number" if _NUMBER_NAME.fullmatch(name) else "text"

    def _is_literal_number(self, text: str, number: Value) -> bool:
        parsed = parse_value(text, "number", self.language)
        return parsed is not None and number in parsed.candidates[0][:2]

    def _build_synonym_table(self, slot_type: str) -> dict[str, Value]:
        table: dict[str, Value] = {}
        for value, names in (self.synonyms or {}).get(slot_type, {}).items():
            if isinstance(names, str) or not all(isinstance(n, str) for n in (value, *names)):
                raise ValueError(f"synonyms of {value!r} must be a list of strings, not {names!r}")
            for name in (value, *names):
                if (other := table.setdefault(_make_key(name), value)) != value:
                    raise ValueError(f"{name!r} is a synonym of both {other!r} and {value!r}")
        return table

    def _check_settings(self, slot_types: list[str]) -> None:
        for setting in "synonyms", "kinds":
            if unknown := sorted(set(getattr(self, setting) or ()) - set(slot_types)):
                raise ValueError(
                    f"{setting} names the slot type {unknown[0]!r}, which is not in the training"
                    f" data; choose from {', '.join(slot_types)}"
                )
        for name, table in (self.synonyms or {}).items():
            if not isinstance(table, Mapping):
                raise ValueError(f"synonyms of {name!r} must map values to lists, got {table!r}")
        for kind in (self.kinds or {}).values():
            if kind not in get_args(Kind.__value__):
                raise ValueError(f"a kind must be one of {get_args(Kind.__value__)}, not {kind!r}")
        if self.language != "en" and self.language not in list_languages():
            raise ValueError(f"language must be a code such as 'en', not {self.language!r}")


def _to_snake_case(slot_type: str) -> str:
    return "_".join(_NAME_PART.findall(slot_type)).lower()


def _make_key(text: str) -> str:
    return " ".join(words(text))


def _count_values(records: list[Record]) -> dict[str, ValueCounts]:
    counts: dict[str, ValueCounts] = defaultdict(Counter)
    for record in records:
        for slot in record.slots or () if record.weight else ():
            slot_counts, value = counts[slot.type], slot.extra.get("value")
            if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
                slot_counts[record.text[slot.start : slot.end], value] += record.weight  # type: ignore[assignment]
            elif value is not None:
                _logger.warning(
                    f"a `value` of slot type {slot.type!r} is ignored: expected a string or a"
                    " finite number"
                )
    return counts


def _merge_synonyms(
    learned: dict[str, Value], synonyms: list[tuple[str, list[str]]]
) -> dict[str, Value]:
    """Merge lexicon ``synonyms`` into ``learned``. Real files have conflicts, so only warn."""
    declared: dict[str, Value] = {}
    for value, names in synonyms:
        for name in names:
            if (first := declared.setdefault(_make_key(name), value)) != value:
                _logger.warning(
                    f"lexicon conflict: {name!r} stays a synonym of {first!r}, not of {value!r}"
                )
    canonical_names: dict[str, Value] = {_make_key(value): value for value, _ in synonyms}
    return canonical_names | learned | declared


def _infer_synonyms(counts: ValueCounts) -> dict[str, Value]:
    """Map each text to its value with the highest weight. String values also map to themselves."""
    by_key: ValueCounts = Counter()
    for (text, value), weight in counts.items():
        by_key[_make_key(text), value] += weight
    canonical_names: dict[str, Value] = {_make_key(v): v for _, v in by_key if isinstance(v, str)}
    return canonical_names | dict(pair for pair, _ in reversed(by_key.most_common()))
