"""Construction of a parse from predictions: the intent, and each slot's text and value."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from slu_prob.models.annotation.spans import SpanLike
from slu_prob.models.asr import SlotValueCache
from slu_prob.models.asr.marginalization import IndexedSpan, MarginalPrediction
from slu_prob.models.asr.prediction import HypothesisPrediction
from slu_prob.models.routing import JointPrediction
from slu_prob.models.routing.router import JointFrame
from slu_prob.models.taggers import Span
from slu_prob.models.values.groups import SlotGrouper
from slu_prob.results import (
    Frame,
    Intent,
    Parse,
    RankedLabel,
    ScoredSlot,
    SlotValue,
    WeightedHypothesis,
)


def build_text_parse(
    hypothesis: HypothesisPrediction, cache: SlotValueCache, min_probability: float | None
) -> Parse:
    """Build the parse of a single text, with the alternatives of at least ``min_probability``."""
    text, prediction = hypothesis.record.text, hypothesis.prediction
    best = prediction.tagging.best if prediction.tagging else None

    def build_slots(spans: list[Span] | None) -> list[ScoredSlot] | None:
        if spans is None:
            return None
        return [
            _build_slot(ScoredSlot, text, span, best or (), cache, probability=span.probability)
            for span in spans
        ]

    frames = prediction.frames
    return _build_parse(
        text,
        prediction,
        slots=build_slots(best),
        alternatives=build_slots(
            _find_alternative_spans(prediction, hypothesis.extended, min_probability)
        ),
        frames=frames and [_build_frame(text, frame, cache) for frame in frames],
    )


def build_nbest_parse(
    hypotheses: list[HypothesisPrediction], marginal: MarginalPrediction, cache: SlotValueCache
) -> Parse:
    """Build the parse of an n-best list from ``hypotheses`` and their ``marginal`` prediction."""
    texts = [hypothesis.record.text for hypothesis in hypotheses]

    def build_slot(index: int, span: Span) -> ScoredSlot:
        tagging = hypotheses[index].prediction.tagging
        best = tagging.best if tagging else []
        return _build_slot(
            ScoredSlot, texts[index], span, best, cache, index, probability=span.probability
        )

    def build_slots(spans: list[IndexedSpan] | None) -> list[ScoredSlot] | None:
        return None if spans is None else [build_slot(*pair) for pair in spans]

    frames = marginal.frames
    return _build_parse(
        texts[marginal.selected_index],
        marginal,
        slots=build_slots(marginal.slots),
        alternatives=build_slots(marginal.alternatives),
        frames=frames and [_build_frame(texts[i], frame, cache, i) for i, frame in frames],
        hypothesis=marginal.selected_index,
        hypotheses=[WeightedHypothesis(entry.record.text, entry.weight) for entry in hypotheses],
    )


def assign_slot_groups(parse: Parse, grouping: SlotGrouper) -> Parse:
    if not parse.slots:
        return parse
    slots_and_groups = zip(
        parse.slots, grouping.assign_groups(parse.text, parse.slots), strict=True
    )
    return replace(parse, slots=[replace(slot, group=name) for slot, name in slots_and_groups])


def _find_alternative_spans(
    prediction: JointPrediction, extended: JointPrediction, min_probability: float | None
) -> list[Span] | None:
    """Return the likely spans of ``extended`` that are not predicted slots, most probable first."""
    if min_probability is None or prediction.tagging is None or extended.tagging is None:
        return None
    selected = {span[:3] for span in prediction.tagging.best}
    spans = [
        s
        for s in extended.tagging.likely
        if s.probability >= min_probability and s[:3] not in selected
    ]
    return sorted(spans, key=lambda span: -span.probability)


def _build_parse(
    text: str, prediction: JointPrediction | MarginalPrediction, **fields: Any
) -> Parse:
    if prediction.ranking is not None:
        fields["ranking"] = [RankedLabel(*entry) for entry in prediction.ranking]
    intent = Intent(*prediction.intent) if prediction.intent else None
    return Parse(text, intent, tree=prediction.tree, **fields)


def _build_frame(
    text: str, frame: JointFrame, cache: SlotValueCache, hypothesis: int | None = None
) -> Frame:
    slots = [
        _build_slot(SlotValue, text, slot, frame.slots, cache, hypothesis) for slot in frame.slots
    ]
    return Frame(frame.intent, slots, frame.probability, frame.tree)


def _build_slot[T: SlotValue](
    result_type: type[T],
    text: str,
    span: SpanLike,
    predicted: Sequence[SpanLike],
    cache: SlotValueCache,
    hypothesis: int | None = None,
    **fields: Any,
) -> T:
    value, unit, relation, candidates = cache.resolve_slot(text, span, predicted)
    return result_type(
        str(span.type),
        span.start,
        span.end,
        text[span.start : span.end],
        value,
        unit=unit,
        relation=relation,
        candidates=list(candidates) or None,
        hypothesis=hypothesis,
        **fields,
    )
