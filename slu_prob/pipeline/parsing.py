"""Application of the fitted stages to a batch of utterances."""

from collections.abc import Iterator
from dataclasses import replace

from slu_prob.data import Record
from slu_prob.models import TopicTagger
from slu_prob.models.asr import SlotValueCache
from slu_prob.models.asr.calibration import calibrate_slots
from slu_prob.models.asr.marginalization import marginalize_hypotheses
from slu_prob.models.asr.prediction import predict_hypotheses
from slu_prob.pipeline.facets import add_facets
from slu_prob.pipeline.fitting import Stages
from slu_prob.pipeline.negation import mark_negated_slots
from slu_prob.pipeline.options import ParseOptions, UtteranceBatch
from slu_prob.pipeline.slots import build_nbest_parse, build_text_parse
from slu_prob.results import Parse, RankedLabel


def parse_batch(stages: Stages, batch: UtteranceBatch, options: ParseOptions) -> Iterator[Parse]:
    router, records, min_probability = stages.router, batch.records, options.alternatives
    if batch.pins is not None:  # pin offsets index the text, so hypotheses are dropped
        records_and_pins = zip(records, batch.pins, strict=True)
        records = [
            record.drop_hypotheses() if pins else record for record, pins in records_and_pins
        ]
    hypotheses = stages.weigher.build_batch(records)
    predictions = predict_hypotheses(
        router,
        hypotheses,
        min_probability,
        intents=batch.intents,
        pins=batch.pins,
        topic=options.topic,
        k_best=options.k_best,
        ranking=options.ranking,
        exclusions=stages.exclusions,
        interpreter=stages.interpreter,
    )
    values = SlotValueCache(stages.values, options.now)

    def parse_utterance(rows: range) -> Parse:
        nbest = predictions[rows.start : rows.stop]
        if len(nbest) == 1:
            return build_text_parse(nbest[0], values, min_probability)
        marginal = marginalize_hypotheses(
            nbest, router, values, min_probability, k_best=options.k_best, ranking=options.ranking
        )
        if stages.asr_slot_calibrator:
            marginal = calibrate_slots(marginal, stages.asr_slot_calibrator)
        return build_nbest_parse(nbest, marginal, values)

    parses = list(map(parse_utterance, hypotheses.rows))
    if isinstance(router.tagger_, TopicTagger):
        parses = _add_topics(parses, records, router.tagger_, options)
    parts = [hypothesis.part for hypothesis in predictions if hypothesis.part is not None]
    if stages.interpreter is not None:
        parses = add_facets(parses, hypotheses, parts, stages.interpreter, options)
    elif parts:
        parses = mark_negated_slots(parses, hypotheses, parts)
    if (catalogue := options.catalogue) is None:
        return iter(parses)

    def add_query_results(parse: Parse) -> Parse:
        query, unmatched, near_misses = catalogue.compile_parse(parse, stages.values, options.now)
        rows, has_more_rows = catalogue.fetch_page(query) if query else (None, None)
        return replace(
            parse,
            query=query,
            rows=rows,
            unmatched=[*(parse.unmatched or ()), *unmatched],
            near_misses=near_misses,
            has_more_rows=has_more_rows,
        )

    return (add_query_results(parse) for parse in parses)


def _add_topics(
    parses: list[Parse], records: list[Record], tagger: TopicTagger, options: ParseOptions
) -> list[Parse]:
    """Return ``parses`` with topics, and any requested rankings if ``tagger`` has a classifier."""
    routed_records = [
        Record(text=parse.text, state=record.state, intent=parse.intent and parse.intent.name)
        for record, parse in zip(records, parses, strict=True)
    ]
    topics = zip(parses, tagger.predict_topics(routed_records), strict=True)
    parses = [replace(parse, topic=options.topic or topic) for parse, topic in topics]
    if tagger.classifier_ is None or not options.ranking:
        return parses
    rankings = zip(parses, tagger.classifier_.rank(routed_records, k=options.ranking), strict=True)
    return [
        replace(parse, topic_ranking=[RankedLabel(*entry) for entry in row])
        for parse, row in rankings
    ]
