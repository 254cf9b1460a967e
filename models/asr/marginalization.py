"""Marginalization of an utterance's predictions over its ASR hypotheses.

Offsets differ between hypotheses, so slots are summed by value.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from math import fsum
from typing import NamedTuple

import numpy as np

from slu_prob.data import parse_tree
from slu_prob.models.asr.prediction import HypothesisPrediction
from slu_prob.models.asr.value_cache import SlotValueCache
from slu_prob.models.attributes import attribute_values
from slu_prob.models.intent import Candidate, Decision
from slu_prob.models.routing import JointPrediction, Router
from slu_prob.models.routing.mixture import SPAN_PENALTY
from slu_prob.models.routing.router import JointFrame
from slu_prob.models.taggers import Span, Tagging

type IndexedSpan = tuple[int, Span]  # with the index of the hypothesis that its offsets refer to
type IndexedFrame = tuple[int, JointFrame]

_PROBABILITY_THRESHOLD = 0.5


class MarginalPrediction(NamedTuple):
    """Predictions summed over hypotheses. A field is None if it is unavailable or not requested.

    ``tree`` and ``slots`` refer to the text of the hypothesis at ``selected_index``. Alternatives
    and frames carry the index of their own hypothesis.
    """

    selected_index: int
    intent: Decision | None
    ranking: list[Candidate] | None
    tree: str | None
    slots: list[IndexedSpan] | None
    alternatives: list[IndexedSpan] | None
    frames: list[IndexedFrame] | None


class SlotAccumulator:
    """Each slot value's total probability, and each hypothesis's mapping from spans to values."""

    def __init__(
        self,
        hypotheses: list[HypothesisPrediction],
        predictions: Iterable[JointPrediction],
        cache: SlotValueCache,
    ) -> None:
        taggings = [prediction.tagging or Tagging([], []) for prediction in predictions]
        self.values = [
            _get_span_keys(*pair, cache) for pair in zip(hypotheses, taggings, strict=True)
        ]
        self.totals: dict[Hashable, float] = defaultdict(float)
        for hypothesis, values in zip(hypotheses, self.values, strict=True):
            for span, value in values.items():
                self.totals[value] = min(
                    self.totals[value] + hypothesis.weight * span.probability, 1
                )

    def get_summed_span(self, index: int, span: Span) -> Span:
        """Return ``span`` of hypothesis ``index`` with the total probability of its value."""
        return span._replace(probability=self.totals[self.values[index][span]])


def marginalize_hypotheses(
    hypotheses: list[HypothesisPrediction],
    router: Router,
    cache: SlotValueCache,
    min_probability: float | None,
    *,
    k_best: int = 0,
    ranking: int = 0,
) -> MarginalPrediction:
    """Sum the predictions for one utterance's ``hypotheses``, merging equivalent frames.

    The top hypothesis is selected unless another contains more of the probable slot values.
    The alternatives are the other values of probability at least ``min_probability``, or 0.5 if
    that is None.
    """
    weights = np.array([hypothesis.weight for hypothesis in hypotheses])
    predictions = [hypothesis.prediction for hypothesis in hypotheses]
    intents = weights @ np.array([prediction.intents for prediction in predictions])
    intent_index = int(intents.argmax())
    accumulator = SlotAccumulator(hypotheses, predictions, cache)
    selected_index, spans = _select_hypothesis(hypotheses, accumulator, router, intent_index)
    record, prediction = hypotheses[selected_index].record, predictions[selected_index]

    best = [accumulator.get_summed_span(selected_index, span) for span in spans]
    tree = (
        parse_tree(prediction.tree, record.text)
        if prediction.tree and router.supports_trees
        else None
    )
    intent, candidates = prediction.intent, prediction.ranking
    if (classifier := router.classifier_) is not None:
        out_of_scope_weight = sum(
            h.weight for h in hypotheses if h.prediction.intent and h.prediction.intent.out_of_scope
        )
        is_out_of_scope = np.array([out_of_scope_weight > _PROBABILITY_THRESHOLD])
        intent = classifier.decisions(intents[None], is_out_of_scope)[0]
        candidates = candidates and classifier.rank([record], intents[None], ranking)[0]

    slots, alternatives = None, []
    if prediction.tagging is not None:
        slots = [(selected_index, span) for span in best]
        selected_values = {accumulator.values[selected_index][span] for span in spans}
        if hypotheses[0].extended is not hypotheses[0].prediction:
            accumulator = SlotAccumulator(
                hypotheses, (hypothesis.extended for hypothesis in hypotheses), cache
            )
        alternatives = _collect_alternatives(
            accumulator, selected_values, min_probability or _PROBABILITY_THRESHOLD
        )
    return MarginalPrediction(
        selected_index,
        intent,
        candidates,
        router.render_tree(record, intent_index, best, tree),
        slots,
        alternatives if slots is not None and (alternatives or min_probability) else None,
        _merge_frames(hypotheses, cache)[:k_best] if k_best else None,
    )


def _get_span_keys(
    hypothesis: HypothesisPrediction, tagging: Tagging, cache: SlotValueCache
) -> dict[Span, Hashable]:
    """Map each span to a value key. Repeats of a value get distinct keys, in probability order."""
    values, counts = dict[Span, Hashable](), Counter[Hashable]()
    for span in sorted({*tagging.best, *tagging.likely}, key=lambda s: (-s.probability, s)):
        is_negated = hypothesis.part is not None and hypothesis.part.is_negated(
            span.start, span.end
        )
        key = cache.get_value_key(hypothesis.record.text, span), is_negated
        counts[key] += 1
        values[span] = key, counts[key]
    return values


def _select_hypothesis(
    hypotheses: list[HypothesisPrediction],
    accumulator: SlotAccumulator,
    router: Router,
    intent_index: int,
) -> tuple[int, list[Span]]:
    """Return the selected hypothesis's index, and its spans with enough total probability."""
    intent_name = router.classifier_ and router.classifier_.intents_[intent_index]

    def filter_spans(index: int) -> list[Span]:
        tagging = hypotheses[index].prediction.tagging
        return [
            span
            for span in (tagging.best if tagging else ())
            # A parser's slots are subtrees of one tree, so they are not filtered individually.
            if router.supports_trees
            or (
                accumulator.get_summed_span(index, span).probability
                >= SPAN_PENALTY * span.probability
                and router.supports_slots(intent_name, [span])
            )
        ]

    def score_hypothesis(index: int) -> tuple[bool, float]:
        matches_intent = (
            not router.supports_trees
            or np.argmax(hypotheses[index].prediction.intents) == intent_index
        )
        sums = (
            accumulator.get_summed_span(index, span).probability for span in filter_spans(index)
        )
        return matches_intent, fsum(
            p - SPAN_PENALTY for p in sums if router.supports_trees or p > SPAN_PENALTY
        )

    selected_index = max(range(len(hypotheses)), key=score_hypothesis)
    return selected_index, filter_spans(selected_index)


def _collect_alternatives(
    accumulator: SlotAccumulator, selected_values: set[Hashable], min_probability: float
) -> list[IndexedSpan]:
    """Return the values not in ``selected_values``, each from its most probable hypothesis."""
    alternatives: dict[Hashable, IndexedSpan] = {}
    for index, values in enumerate(accumulator.values):
        for span, value in values.items():
            if accumulator.totals[value] >= min_probability and value not in selected_values:
                alternatives.setdefault(value, (index, accumulator.get_summed_span(index, span)))
    return sorted(alternatives.values(), key=lambda entry: -entry[1].probability)


def _merge_frames(
    hypotheses: list[HypothesisPrediction], cache: SlotValueCache
) -> list[IndexedFrame]:
    """Return the frames of ``hypotheses``, most probable first, with equivalent ones summed."""
    frames: dict[Hashable, IndexedFrame] = {}
    for index, (record, weight, prediction, *_) in enumerate(hypotheses):
        for frame in prediction.frames or ():
            tree = frame.tree and parse_tree(frame.tree, record.text)
            attributes = [pair.attribute for pair in attribute_values(record.text, tree or ())]
            slot_keys = (cache.get_value_key(record.text, slot) for slot in frame.slots)
            key = frame.intent, *attributes, *slot_keys
            first_index, merged = frames.get(key, (index, frame._replace(probability=0)))
            probability = merged.probability + weight * frame.probability
            frames[key] = first_index, merged._replace(probability=probability)
    return sorted(frames.values(), key=lambda entry: -entry[1].probability)
