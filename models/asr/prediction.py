"""Router predictions for a batch of hypotheses, computed once per distinct hypothesis."""

from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import NamedTuple

from slu_prob.data import Record
from slu_prob.models.annotation.spans import SpanLike
from slu_prob.models.asr.hypothesis_batch import HypothesisBatch
from slu_prob.models.base.folds import encode_groups
from slu_prob.models.exclusions import ExclusionFinder, SeparatedUtterance
from slu_prob.models.interpreter import FacetInterpreter
from slu_prob.models.interpreter.cross_fitting import MIN_SPAN_PROBABILITY
from slu_prob.models.routing import JointPrediction, Router
from slu_prob.models.taggers import Span, Tagging

# Without an interpreter, only a part's character ranges are read, so one empty part can be shared.
_NO_NEGATION = SeparatedUtterance(Record(text=""), (), {})


class HypothesisPrediction(NamedTuple):
    """The predictions for one hypothesis. ``extended`` also includes lower-probability spans."""

    record: Record
    weight: float
    prediction: JointPrediction
    extended: JointPrediction
    part: SeparatedUtterance | None


def predict_hypotheses(
    router: Router,
    hypotheses: HypothesisBatch,
    min_probability: float | None,
    *,
    intents: list[str | None] | None = None,
    pins: list[Sequence[SpanLike]] | None = None,
    topic: str | None = None,
    k_best: int = 0,
    ranking: int = 0,
    exclusions: ExclusionFinder | None = None,
    interpreter: FacetInterpreter | None = None,
) -> list[HypothesisPrediction]:
    """Return one prediction per hypothesis, with ``extended`` spans down to ``min_probability``.

    ``intents`` and ``pins`` have one entry per utterance. Every ``part`` is None if there is no
    ``interpreter`` and no negation. The other options are those of `Router.predict`.
    """
    intents = intents and hypotheses.repeat_per_hypothesis(intents)
    pins = pins and hypotheses.repeat_per_hypothesis(pins)
    inputs = zip(hypotheses.records, intents or repeat(None), pins or repeat(()), strict=False)
    indices = encode_groups(
        row if row_pins else (id(record), intent)
        for row, (record, intent, row_pins) in enumerate(inputs)
    ).tolist()
    unique_rows = list({index: row for row, index in enumerate(indices)}.values())
    records = [hypotheses.records[row] for row in unique_rows]
    record_intents = intents and [intents[row] for row in unique_rows]
    record_pins = pins and [pins[row] for row in unique_rows]
    predict = partial(router.predict, topic=topic, k_best=k_best, ranking=ranking)
    predictions = extended = predict(
        records, MIN_SPAN_PROBABILITY, intents=record_intents, pins=record_pins
    )
    negated_rows = exclusions.find_negated_texts([r.text for r in records]) if exclusions else []
    if exclusions is not None and (
        cue_pins := _build_cue_pins(
            router, exclusions, records, predictions, record_pins, negated_rows
        )
    ):
        record_pins = record_pins or [()] * len(records)
        revised = predict(
            [records[row] for row in cue_pins],
            MIN_SPAN_PROBABILITY,
            intents=record_intents and [record_intents[row] for row in cue_pins],
            pins=cue_pins.values(),
        )
        for row, prediction in zip(cue_pins, revised, strict=True):
            predictions[row], record_pins[row] = prediction, cue_pins[row]
    if min_probability is not None and min_probability < MIN_SPAN_PROBABILITY:
        # A lower threshold changes the sums over intents, so it must not affect `predictions`.
        extended = router.predict(
            records, min_probability, intents=record_intents, pins=record_pins, topic=topic
        )
    parts: list[SeparatedUtterance | None] = [None] * len(records)
    if exclusions is not None and (interpreter is not None or negated_rows):
        selected = negated_rows if interpreter is None else range(len(records))
        taggings = [predictions[row].tagging or Tagging([], []) for row in selected]
        spans = [best if interpreter is None else likely for best, likely in taggings]
        separated = exclusions.separate([records[row] for row in selected], interpreter, spans)
        parts = [_NO_NEGATION] * len(records)
        for row, part in zip(selected, separated, strict=True):
            parts[row] = part
    rows = zip(hypotheses.records, hypotheses.weights, indices, strict=True)
    return [
        HypothesisPrediction(record, weight, predictions[index], extended[index], parts[index])
        for record, weight, index in rows
    ]


def _build_cue_pins(
    router: Router,
    exclusions: ExclusionFinder,
    records: list[Record],
    predictions: list[JointPrediction],
    pins: list[Sequence[SpanLike]] | None,
    negated_rows: list[int],
) -> dict[int, Sequence[SpanLike]]:
    """Return, by record index, the pins for a second tagging pass. ``pins`` take priority."""
    revised_pins: dict[int, Sequence[SpanLike]] = {}

    def predict_spans(text: str) -> list[Span]:
        return router.predict_spans([text], MIN_SPAN_PROBABILITY)[0]

    for row in negated_rows:
        record, prediction = records[row], predictions[row]
        spans = prediction.tagging.likely if prediction.tagging else []
        accepted = list(pins[row]) if pins else []
        for pin in exclusions.build_cue_pins(record.text, spans, predict_spans):
            if not any(other.start < pin.end and pin.start < other.end for other in accepted):
                accepted.append(pin)
                revised_pins[row] = accepted
    return revised_pins
