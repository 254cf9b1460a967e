"""The result types of a pipeline."""

from dataclasses import KW_ONLY, dataclass, field, is_dataclass
from typing import Any, cast

_OPTIONAL_FIELDS = {
    *("topic", "ranking", "topic_ranking", "alternatives", "frames"),
    *("explanations", "spread", "query", "rows", "hypothesis", "hypotheses", "group"),
    *("unmatched", "near_misses", "has_more_rows", "unit", "relation", "candidates"),
}
_SCALAR_TYPES = {str, int, float, bool, type(None)}


@dataclass(frozen=True)
class Intent:
    """The most probable known intent.

    Attributes
    ----------
    name : str
        The intent label.
    probability : float
        Its probability.
    unclear : bool
        Whether the second-best intent is close to it.
    out_of_scope : bool
        Whether the utterance fits none of the known intents.
    """

    name: str
    probability: float
    unclear: bool
    out_of_scope: bool


@dataclass(frozen=True)
class RankedLabel:
    """An entry in a ranking of intents or topics.

    Attributes
    ----------
    name : str
        The label.
    probability : float
        Its probability.
    likelihood : float
        The score from which ``gap`` is computed.
    gap : float
        The relative decrease in ``likelihood`` from the previous entry.
    close : bool
        Whether it is the best entry, or close enough to the best to make the request unclear.
    """

    name: str
    probability: float
    likelihood: float
    gap: float
    close: bool


@dataclass(frozen=True)
class SlotValue:
    """A slot with its resolved value.

    Attributes
    ----------
    type : str
        The slot type.
    start, end : int
        Character offsets in the utterance.
    text : str
        The utterance from ``start`` to ``end``.
    value : str, int, float or bool
        The normalised value.
    unit, relation : str or None
        For a number or a time, its unit and comparison, as in `Resolution`.
    candidates : list or None
        The other values of an ambiguous text.
    hypothesis : int or None
        For an n-best list, the index of the hypothesis that the offsets refer to.
    """

    type: str
    start: int
    end: int
    text: str
    value: str | int | float | bool
    _: KW_ONLY
    unit: str | None = None
    relation: str | None = None
    candidates: list[str | int | float | bool] | None = field(default=None, hash=False)
    hypothesis: int | None = None


@dataclass(frozen=True)
class ScoredSlot(SlotValue):
    """A `SlotValue` with the probability of its span.

    Attributes
    ----------
    probability : float
        The probability of the whole span.
    negated : bool
        Whether the slot is negated, as in "without Tom Hanks".
    group : str or None
        An identifier shared by related slots, if the training slots had groups.
    """

    probability: float
    negated: bool = False
    group: str | None = None


@dataclass(frozen=True)
class Frame:
    """A joint prediction of the intent and all slots, with its probability."""

    intent: str | None
    slots: list[SlotValue]
    probability: float
    tree: str | None = None


@dataclass(frozen=True)
class FacetValue:
    """A facet value with its probability.

    Attributes
    ----------
    value : str
        The facet value.
    probability : float
        Its probability.
    spread : float or None
        If requested, the standard deviation of the probability over the upstream models' draws.
        It omits the booster's own uncertainty, so it does not define a credible interval.
    """

    value: str
    probability: float
    spread: float | None = None


@dataclass(frozen=True)
class Reason:
    """An additive contribution to a facet value's log-odds.

    ``kind`` is "words", "slot", "state", "score" or "base".
    """

    kind: str
    name: str
    logit: float


@dataclass(frozen=True)
class Explanation:
    """The reasons for a facet value, largest first. A ``value`` of None means "no value"."""

    value: str | None
    reasons: list[Reason]


@dataclass(frozen=True)
class WeightedHypothesis:
    """An ASR hypothesis with its normalised weight."""

    text: str
    probability: float


@dataclass(frozen=True)
class Query:
    """A parameterised SELECT statement.

    Attributes
    ----------
    sql : str
        The statement, with ``:name`` placeholders.
    parameters : dict of str to (str or float)
        The value of each placeholder.
    """

    sql: str
    parameters: dict[str, str | float]


@dataclass(frozen=True)
class Unmatched:
    """A part of a request that did not reach the query.

    Attributes
    ----------
    kind : str
        "slot", "facet", "order" or "intent".
    name : str
        The slot type, facet, sort attribute or intent.
    text : str
        The words of the request, or the facet value.
    reason : str
        Why it is not in the query.
    """

    kind: str
    name: str
    text: str
    reason: str


@dataclass(frozen=True)
class NearMiss:
    """A slot of type ``name`` whose ``text`` was resolved to the catalogue's closest ``value``."""

    name: str
    text: str
    value: str


@dataclass(frozen=True)
class Parse:
    """A pipeline's predictions for one utterance.

    Attributes
    ----------
    text : str
        The utterance, or the selected hypothesis. The offsets of ``slots`` index it.
    intent : Intent or None
        The most probable intent.
    slots : list of ScoredSlot or None
        The predicted slots.
    facets, excluded : dict of str to list of FacetValue, or None
        The requested and the excluded values of each facet, most probable first.
    tree : str or None
        The tree in bracket notation, if the model was trained on trees or has a tree parser.
    topic : str or None
        The topic, if the tagger is a `TopicTagger`.
    ranking, topic_ranking : list of RankedLabel or None
        The most probable intents and topics, with the ``ranking`` option.
    alternatives : list of ScoredSlot or None
        Other spans, with the ``alternatives`` option. For an n-best list, values of probability at
        least 0.5 that ``text`` lacks are included even without the option.
    frames : list of Frame or None
        The most probable joint predictions, with the ``k_best`` option.
    explanations : dict of str to list of Explanation, or None
        The reasons for each facet's values, with the ``explain`` option.
    query : Query or None
        The SQL query, if a catalogue was passed. None for an out-of-scope request, or one that the
        catalogue cannot answer.
    rows : list of dict or None
        The rows that ``query`` returned.
    hypothesis : int or None
        The index of ``text`` in ``hypotheses``.
    hypotheses : list of WeightedHypothesis or None
        The ASR hypotheses, best first, if there are at least two.
    unmatched : list of Unmatched or None
        With a catalogue, the slots, facets and order that did not reach the query. Without one, any
        negated phrases that restrict a facet value, such as "no cheesy comedies".
    near_misses : list of NearMiss or None
        With a catalogue, the misspelt names that were resolved to stored values.
    has_more_rows : bool or None
        Whether the query's limit cut off matching rows.

    Notes
    -----
    The fields of a stage that was not fitted are None.
    """

    text: str
    intent: Intent | None = None
    slots: list[ScoredSlot] | None = None
    facets: dict[str, list[FacetValue]] | None = None
    excluded: dict[str, list[FacetValue]] | None = None
    tree: str | None = None
    topic: str | None = None
    ranking: list[RankedLabel] | None = None
    topic_ranking: list[RankedLabel] | None = None
    alternatives: list[ScoredSlot] | None = None
    frames: list[Frame] | None = None
    explanations: dict[str, list[Explanation]] | None = None
    query: Query | None = None
    rows: list[dict[str, Any]] | None = None
    hypothesis: int | None = None
    hypotheses: list[WeightedHypothesis] | None = None
    unmatched: list[Unmatched] | None = None
    near_misses: list[NearMiss] | None = None
    has_more_rows: bool | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object that ``slu-prob parse --json`` prints."""
        return cast(dict[str, Any], _to_builtins(self))


def _to_builtins(value: Any) -> Any:
    """Convert like `dataclasses.asdict`, several times faster, omitting unset optional fields."""
    if isinstance(value, list):
        return list(map(_to_builtins, value))
    if isinstance(value, dict):
        return {key: _to_builtins(item) for key, item in value.items()}
    if not is_dataclass(value):
        return value
    return {
        key: item if type(item) in _SCALAR_TYPES else _to_builtins(item)
        for key, item in vars(value).items()
        if item is not None or key not in _OPTIONAL_FIELDS
    }
