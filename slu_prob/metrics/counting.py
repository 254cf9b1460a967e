"""Scoring of each parse against its record's labels."""

from collections.abc import Hashable, Iterable, Sequence

from slu_prob.data import (
    DataError,
    Record,
    RecordLike,
    Slot,
    Tree,
    as_records,
    parse_tree,
    tree_of,
    with_flat_labels,
    words,
)
from slu_prob.data.lexicon import is_utterance
from slu_prob.metrics.metric_counts import Label, MetricName, Outcome, RecordMetrics
from slu_prob.metrics.recognition import count_recognition_errors
from slu_prob.models import HypothesisWeigher, ValueResolver
from slu_prob.models.annotation.spans import SpanCounts, SpanLike, is_complete, trim_offsets
from slu_prob.models.asr import SlotValueCache
from slu_prob.models.attributes import attribute_values, compare_pairs
from slu_prob.models.intent import is_out_of_scope
from slu_prob.results import Parse


def prepare_gold_records(records: Iterable[RecordLike]) -> list[Record]:
    """Return the utterances with flat labels, rejecting a lexicon-only record."""
    all_records = as_records(records)
    if not all(map(is_utterance, all_records)):
        raise DataError(
            "a test record has only synonyms, lookups or regexes, which are used only in training;"
            " read the files in one call of read_records or, before splitting, attach them to every"
            " record with Lexicon.of(records).carried_by(records)"
        )
    return list(map(with_flat_labels, all_records))


def score_parses(
    parses: Iterable[Parse],
    records: Sequence[Record],
    resolver: ValueResolver,
    weigher: HypothesisWeigher,
    by_value: bool = False,
) -> list[RecordMetrics]:
    """Return the metric counts and outcomes of each parse against its record.

    Slots and trees are matched by offset, or by value if ``by_value`` is set or the record has
    hypotheses. ``resolver`` resolves those values, and ``weigher`` ranks the hypotheses for the
    ASR error rates.
    """
    cache = SlotValueCache(resolver)
    all_metrics = []
    for gold, parse in zip(records, parses, strict=True):
        metrics = RecordMetrics(count_recognition_errors(gold, weigher))
        is_by_value = by_value or gold.has_hypotheses
        _score_intent(metrics, gold, parse)
        _score_slots(metrics, gold, parse, cache if is_by_value else None)
        _score_tree(metrics, gold, parse, is_by_value)
        _score_facets(metrics, gold, parse)
        all_metrics.append(metrics)
    if not any(
        denominator for metrics in all_metrics for _, denominator in metrics.counts.values()
    ):
        raise DataError("cannot score: the records have no labels that this model predicts")
    return all_metrics


def _score_intent(metrics: RecordMetrics, gold: Record, parse: Parse) -> None:
    if gold.intent and (predicted := parse.intent):
        if is_out_of_scope(gold.intent):
            metrics.counts[MetricName("out_of_scope_recall")] = predicted.out_of_scope, 1
            return
        is_correct = gold.intent == predicted.name
        metrics.counts[MetricName("intent_accuracy")] = is_correct, 1
        metrics.counts[MetricName("refusal_error")] = predicted.out_of_scope, 1
        outcome = Outcome(
            Label(gold.intent), Label(predicted.name), is_correct, predicted.probability
        )
        metrics.outcomes[MetricName("intent")] = [outcome]


def _score_slots(
    metrics: RecordMetrics, gold: Record, parse: Parse, cache: SlotValueCache | None
) -> None:
    if parse.slots is None or gold.slots is None or not is_complete(gold):
        return

    def get_match_key(text: str, slot: SpanLike) -> Hashable:
        return cache.get_value_key(text, slot) if cache else (slot.type, *trim_offsets(slot, text))

    def to_label(slot: Slot) -> Label:
        return Label(slot.type, gold.text[slot.start : slot.end].strip())

    def is_confused_with(slot: Slot, predicted: SpanLike) -> bool:
        if parse.text == gold.text:
            return slot.start < predicted.end and predicted.start < slot.end
        return slot.type == predicted.type

    unmatched = {slot: get_match_key(gold.text, slot) for slot in gold.slots}
    outcomes, false_positives = [], []
    for predicted in sorted(parse.slots, key=lambda slot: -slot.probability):
        key = get_match_key(parse.text, predicted)
        if matches := [slot for slot, expected_key in unmatched.items() if expected_key == key]:
            del unmatched[matches[0]]
            outcomes.append(
                Outcome(to_label(matches[0]), to_label(matches[0]), True, predicted.probability)
            )
        else:
            false_positives.append(predicted)
    metrics.count_matches(
        MetricName("slot"), SpanCounts(len(outcomes), len(parse.slots), len(gold.slots))
    )
    for predicted in false_positives:
        gold_slot = next((slot for slot in unmatched if is_confused_with(slot, predicted)), None)
        unmatched = {slot: key for slot, key in unmatched.items() if slot != gold_slot}
        predicted_label = Label(predicted.type, predicted.text)
        outcomes.append(
            Outcome(
                to_label(gold_slot) if gold_slot else None,
                predicted_label,
                False,
                predicted.probability,
            )
        )
    metrics.outcomes[MetricName("slot")] = outcomes + [
        Outcome(to_label(slot), None, False) for slot in unmatched
    ]


def _score_tree(metrics: RecordMetrics, gold: Record, parse: Parse, by_value: bool) -> None:
    """Count tree exact matches, and attribute-value errors of the tree or else of the slots."""
    if parse.slots is None or (expected := tree_of(gold)) is None:
        return
    tree = None if parse.tree is None else parse_tree(parse.tree, parse.text)
    if tree is not None:
        is_equivalent = _strip_offsets(tree, parse.text) == _strip_offsets(expected, gold.text)
        metrics.counts[MetricName("tree_exact_match")] = (
            is_equivalent if by_value else tree == expected,
            1,
        )
    predicted = attribute_values(parse.text, tree or parse.slots)
    errors = compare_pairs(attribute_values(gold.text, expected), predicted)
    metrics.counts[MetricName("av_sentence_error")] = errors.n_wrong, 1
    metrics.counts[MetricName("av_token_error")] = errors.n_errors, errors.n_pairs


def _strip_offsets(tree: Tree, text: str) -> Hashable:
    """Return nested tuples of the labels, and the words of the innermost non-root brackets."""

    def convert_node(node: Tree) -> Hashable:
        contents = (
            map(convert_node, node.children)
            if node.children
            else words(text[node.start : node.end])
        )
        return node.label, *contents

    return tree.label, *map(convert_node, tree.children)


def _score_facets(metrics: RecordMetrics, gold: Record, parse: Parse) -> None:
    """Count an error if the top prediction, which may be "no value", is not in the gold set."""
    for facet, selected in (parse.facets or {}).items():
        if (values := gold.facets.get(facet)) is None:
            continue
        stage, expected = MetricName("facet", facet), Label(", ".join(values)) if values else None
        outcome = Outcome(expected, None, is_correct=not values)
        if selected:
            best = selected[0]
            outcome = Outcome(expected, Label(best.value), best.value in values, best.probability)
        metrics.outcomes[stage] = [outcome]
        metrics.counts[stage.append_suffix("error")] = not outcome.is_correct, 1
        n_correct = sum(choice.value in values for choice in selected)
        metrics.count_matches(stage, SpanCounts(n_correct, len(selected), len(set(values))))
    for facet, predicted in (parse.excluded or {}).items():
        if (values := gold.excluded.get(facet)) is not None:
            differs = {choice.value for choice in predicted} != set(values)
            metrics.counts[MetricName("exclusion_error", facet)] = differs, 1
