"""The record type for utterances and documents, labelled or unlabelled."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral
from operator import attrgetter
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    StrictBool,
    StringConstraints,
    ValidationError,
    model_validator,
)

from slu_prob.data.errors import DataError
from slu_prob.data.limits import (
    MAX_TEXT_CHARACTERS,
    MAX_UTTERANCE_CHARACTERS,
    MAX_WEIGHT,
    check_length,
)
from slu_prob.data.locations import LocatedModel
from slu_prob.data.speech.lattices import Lattice
from slu_prob.data.speech.nbest import NBest, NBestPaths
from slu_prob.data.speech.networks import ConfusionNetwork, build_network_graph
from slu_prob.data.speech.output import ScoredPaths, Text, find_best_strings
from slu_prob.data.speech.responses import convert_response
from slu_prob.data.tokens import words
from slu_prob.data.trees import (
    INTENT_PREFIX,
    NO_INTENT_LABEL,
    SLOT_PREFIX,
    Tree,
    parse_tree,
    trim_span,
)
from slu_prob.data.validation import format_first_error

LEXICON_KEY = "lexicon"
SOURCE_KEY = "source"  # the extra field that names the data set that a record came from
_SLOT_KEYS = ("type", "start", "end")


@dataclass(frozen=True, slots=True)
class Slot:
    """A labelled character span of a record's text.

    Parameters
    ----------
    type : str
        Slot type.
    start, end : int
        Offsets in Unicode code points; the span is `text[start:end]`.
    extra : mapping of str to Any
        Other keys of the slot in its source file; ignored in comparisons.
    """

    type: str
    start: int
    end: int
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False, kw_only=True)

    def __str__(self) -> str:
        return f"slot {self.type!r} at {self.start}:{self.end}"


def sort_slots(slots: Iterable[Slot] | None) -> list[Slot]:
    """Return `slots` in text order, or an empty list if `slots` is None."""
    return sorted(slots or (), key=attrgetter("start"))


def serialize_slot(slot: Slot) -> dict[str, Any]:
    return {"type": slot.type, "start": slot.start, "end": slot.end, **slot.extra}


def _validate_slot(value: object) -> Slot:
    if isinstance(value, Slot):
        value = serialize_slot(value)
    if not (isinstance(value, (dict, Mapping)) and all(map(value.__contains__, _SLOT_KEYS))):
        raise ValueError("a slot needs 'type', 'start' and 'end'")
    extra = dict(value)
    name, start, end = map(extra.pop, _SLOT_KEYS)
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise ValueError(f"a slot's type must be a name, not {name!r}")
    return Slot(name.strip(), _validate_offset(start), _validate_offset(end), extra=extra)


def _validate_offset(value: Any) -> int:
    """Return `value` as an int, accepting NumPy integers and a data frame's floats such as 5.0."""
    if type(value) is int:
        return value
    is_integer = (
        value.is_integer() if isinstance(value, float) else isinstance(value, int | Integral)
    )
    if not is_integer or isinstance(value, bool):
        raise ValueError(f"'start' and 'end' must be integers, not {reprlib.repr(value)}")
    return int(value)


def _wrap_scalar(value: object) -> object:
    return (value,) if isinstance(value, str | int) else value


_CheckedSlot = Annotated[Slot, PlainValidator(_validate_slot), PlainSerializer(serialize_slot)]
_Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Labels = Annotated[tuple[_Label, ...], BeforeValidator(_wrap_scalar)]


class _ASRFields(BaseModel):
    """The record fields that hold ASR output."""

    nbest: NBest | None = None
    confusion_network: ConfusionNetwork | None = None
    lattice: Lattice | None = None


def _build_paths(asr_output: "_ASRFields | Record") -> ScoredPaths | None:
    if asr_output.nbest is not None:
        return NBestPaths(asr_output.nbest)
    if asr_output.confusion_network is not None:
        return build_network_graph(asr_output.confusion_network)
    return None if asr_output.lattice is None else asr_output.lattice.graph


def _infer_text_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the best hypothesis as `text`, with the ASR fields so that they are parsed once."""
    asr_output = _ASRFields(**fields)
    if (paths := _build_paths(asr_output)) is None:
        return {}
    [text], _ = find_best_strings(paths, k=1, scale=1.0)
    return {**dict(asr_output), "text": text, "transcribed": False}


HYPOTHESIS_FIELDS = tuple(_ASRFields.model_fields)


class Record(LocatedModel):
    """An immutable utterance or document with optional labels.

    Parameters
    ----------
    text : str
        Utterance or document; if omitted, the best ASR hypothesis.
    intent : str or None
        Intent label.
    slots : sequence of Slot or dict, or None
        Non-blank, non-overlapping spans `text[start:end]`, in Unicode code points.
    partial : bool
        Whether the text outside `slots` is unlabelled.
    facets : dict of str to sequence of str
        Values by facet name; a missing name is unlabelled.
    excluded : dict of str to sequence of str
        Values that the utterance excludes, by facet name.
    state : str or sequence of str
        Dialogue state, stored as a tuple.
    weight : float
        Finite, non-negative sample weight; the HMM tagger requires integers.
    tree : str or None
        Parse tree of `text` in bracket notation.
    nbest, confusion_network, lattice : sequence, sequence, Lattice
        ASR output; at most one of the three may be set.
    transcribed : bool
        False if `text` is an ASR hypothesis instead of a transcript.

    Raises
    ------
    DataError
        If a field is invalid.

    Notes
    -----
    `None` means unlabelled, and an empty sequence means labelled as none. A numeric intent, facet
    value or state is converted to a string. Unknown keys are stored in `extra`. If `text` is
    inferred from the ASR output, `transcribed` is set to False.
    """

    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)

    text: Text
    intent: _Label | None = None
    slots: tuple[_CheckedSlot, ...] | None = None
    partial: StrictBool = False
    facets: dict[_Label, _Labels] = Field(default_factory=dict)
    excluded: dict[_Label, _Labels] = Field(default_factory=dict)
    state: _Labels = ()
    weight: float = Field(default=1.0, ge=0, le=MAX_WEIGHT, strict=True, allow_inf_nan=False)
    tree: Text | None = None
    nbest: NBest | None = None
    confusion_network: ConfusionNetwork | None = None
    lattice: Lattice | None = None
    transcribed: StrictBool = True

    def __init__(self, /, **fields: Any) -> None:
        # A null field is equivalent to a missing key.
        values = {k: v for k, v in fields.items() if v is not None or k not in _FIELDS}
        try:
            if "text" not in values:
                values |= _infer_text_fields(values)
            super().__init__(**values)
        except ValidationError as error:
            raise DataError(format_first_error(error)) from None

    @property
    def extra(self) -> Mapping[str, Any]:
        """The unknown keys and their values, which are serialised unchanged."""
        return self.__pydantic_extra__ or {}

    @property
    def has_hypotheses(self) -> bool:
        return any(getattr(self, name) is not None for name in HYPOTHESIS_FIELDS)

    @property
    def has_lexicon(self) -> bool:
        extra = self.__pydantic_extra__ or {}
        return LEXICON_KEY in extra and isinstance(extra[LEXICON_KEY], Mapping)

    def build_paths(self) -> ScoredPaths | None:
        """Build the searchable form of the ASR output.

        Returns
        -------
        ScoredPaths or None
            None if the record has no ASR output.
        """
        return _build_paths(self)

    def drop_hypotheses(self) -> Self:
        """Remove the ASR output.

        Returns
        -------
        Record
            A copy with the same text and labels.
        """
        return self.model_copy(update=dict.fromkeys(HYPOTHESIS_FIELDS))

    def to_dict(self) -> dict[str, Any]:
        """Convert the record to a JSON object.

        Returns
        -------
        dict
            The fields that differ from their defaults, and the keys of `extra`.
        """
        # The records of a file share one lexicon, which may be too large to copy per record.
        shared = {LEXICON_KEY: self.extra[LEXICON_KEY]} if self.has_lexicon else {}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=set(shared)) | shared

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with some fields replaced.

        Parameters
        ----------
        **changes
            New values by field name.

        Returns
        -------
        Record
        """
        return type(self)(**{**dict(self), **changes})

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        """Return the fields for `repr`, eliding the lexicon because of its size."""
        return ((k, ... if k == LEXICON_KEY else v) for k, v in super().__repr_args__())

    def __hash__(self) -> int:
        return hash((self.text, self.intent, self.slots))

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        check_length(self.text, MAX_TEXT_CHARACTERS, "a record")
        return self

    @model_validator(mode="after")
    def _check_spans(self) -> Self:
        slots = sort_slots(self.slots)
        for slot in slots:
            if slot.start >= slot.end:
                raise ValueError(f"{slot} is empty: 'end' must be greater than 'start'")
            if slot.start < 0 or slot.end > len(self.text):
                raise ValueError(f"{slot} is outside the text, of {len(self.text)} characters")
            if not words(self.text[slot.start : slot.end]):
                raise ValueError(f"{slot} covers only whitespace")
        for first, second in pairwise(slots):
            if second.start < first.end:
                raise ValueError(f"{first} overlaps {second}")
        return self

    @model_validator(mode="after")
    def _check_single_asr_field(self) -> Self:
        asr_fields = [name for name in HYPOTHESIS_FIELDS if getattr(self, name) is not None]
        if len(asr_fields) > 1:
            raise ValueError(f"pass either {asr_fields[0]!r} or {asr_fields[1]!r}, not both")
        return self

    @model_validator(mode="after")
    def _check_tree(self) -> Self:
        if self.tree is not None:
            try:
                parse_tree(self.tree, self.text)
            except DataError as error:
                raise ValueError(f"'tree': {error}") from None
        return self


_FIELDS = frozenset(Record.model_fields)

type RecordLike = Record | str | Mapping[str, Any]


def check_utterance(record: Record) -> None:
    """Raise `DataError` if the text or an n-best hypothesis exceeds the utterance length limit."""
    check_length(record.text, MAX_UTTERANCE_CHARACTERS, "an utterance")
    for hypothesis in record.nbest or ():
        check_length(hypothesis.text, MAX_UTTERANCE_CHARACTERS, "a hypothesis")


def tree_of(record: Record) -> Tree | None:
    """Return a record's tree, or else the flat tree of its complete slots.

    Parameters
    ----------
    record : Record

    Returns
    -------
    Tree or None
        None if `record` has no tree and its slots are unlabelled or partial.
    """
    if record.tree is not None:
        return parse_tree(record.tree, record.text)
    if record.slots is None or record.partial:
        return None
    return flat_tree(record.text, record.intent, record.slots)


def flat_tree(text: str, intent: str | None, slots: Iterable[Slot]) -> Tree:
    """Build a tree with the intent as its root and one child per slot.

    Parameters
    ----------
    text : str
        Text that the root spans.
    intent : str or None
        Intent of the root; None gives the label `ROOT`.
    slots : iterable of Slot
        Spans of `text`, in any order.

    Returns
    -------
    Tree
    """
    children = tuple(
        Tree(SLOT_PREFIX + slot.type, *trim_span(text, slot.start, slot.end))
        for slot in sort_slots(slots)
    )
    label = NO_INTENT_LABEL if intent is None else INTENT_PREFIX + intent
    return Tree(label, *trim_span(text, 0, len(text)), children)


def outer_slots(tree: Tree) -> tuple[Slot, ...]:
    """Return the children of a tree's root as slots.

    Parameters
    ----------
    tree : Tree

    Returns
    -------
    tuple of Slot
    """
    return tuple(Slot(child.slot_type, child.start, child.end) for child in tree.children)


def with_flat_labels(record: Record) -> Record:
    """Fill in a record's missing intent and slots from its tree's root and outermost slots.

    Parameters
    ----------
    record : Record

    Returns
    -------
    Record
        A copy with existing labels unchanged, or `record` if it has no tree or has both labels.
    """
    if record.tree is None or (record.intent is not None and record.slots is not None):
        return record
    tree = parse_tree(record.tree, record.text)
    labels: dict[str, Any] = {"intent": record.intent or tree.intent}
    if record.slots is None:
        labels |= {"slots": outer_slots(tree), "partial": False}
    return record.model_copy(update=labels)


def as_record(item: RecordLike) -> Record:
    """Convert a string or a mapping to a record.

    Parameters
    ----------
    item : Record, str or mapping
        A record, an unlabelled text, or the fields of a JSON Lines record.

    Returns
    -------
    Record
    """
    if isinstance(item, Record):
        return item
    if isinstance(item, str):
        return Record(text=item)
    if isinstance(item, Mapping) and all(isinstance(key, str) for key in item):
        return Record(**convert_response(item))
    raise DataError(f"expected a Record, a string or a dict of fields, not {reprlib.repr(item)}")
