"""Calibration of slot probabilities that are summed over ASR hypotheses.

The sum assumes that one hypothesis is the true transcript, and a tagger trained on hypotheses is
confident about slots whose words are misrecognised. The calibrator is fitted to the accuracy of the
slot values in held-out n-best lists.
"""

from itertools import compress

import numpy as np

from slu_prob.data import Record
from slu_prob.models.annotation.spans import CalibrationData, is_complete
from slu_prob.models.asr.holdout import fit_holdout_router, select_validation_dialogues
from slu_prob.models.asr.marginalization import (
    IndexedSpan,
    MarginalPrediction,
    marginalize_hypotheses,
)
from slu_prob.models.asr.prediction import predict_hypotheses
from slu_prob.models.asr.training_records import build_router_records
from slu_prob.models.asr.value_cache import SlotValueCache
from slu_prob.models.asr.weigher import HypothesisWeigher
from slu_prob.models.base import as_seed
from slu_prob.models.calibration import Calibrator
from slu_prob.models.progress import reporting, start_task
from slu_prob.models.routing import Router
from slu_prob.models.taggers.calibration import (
    MIN_CALIBRATION_SPANS,
    calibrate_probability,
    fit_calibrator,
)
from slu_prob.models.values import ValueResolver

_MIN_SLOT_PROBABILITY = 0.05


def fit_slot_calibrator(
    weigher: HypothesisWeigher, router: Router, resolver: ValueResolver, records: list[Record]
) -> Calibrator | None:
    """Return the fitted calibrator, or None if the validation set has too few lists or slots.

    ``router`` is a template, and need not be fitted.
    """
    seed, records = as_seed(router.random_state), [r for r in records if r.weight > 0]
    if (is_validation := select_validation_dialogues(records, seed)) is None:
        return None
    validation_records = [
        r for r in compress(records, is_validation) if r.has_hypotheses and is_complete(r)
    ]
    if sum(len(record.slots or ()) for record in validation_records) < MIN_CALIBRATION_SPANS:
        return None
    advance, cache = start_task("Calibrating slots over hypotheses", 1), SlotValueCache(resolver)
    with reporting(None):
        training_records = build_router_records(
            list(map(weigher.rescore_record, compress(records, ~is_validation))), router
        )
        holdout_router = fit_holdout_router(router, training_records, records)
    hypotheses, outcomes = weigher.build_batch(validation_records), []
    predictions = predict_hypotheses(holdout_router, hypotheses, _MIN_SLOT_PROBABILITY)
    for gold, rows in zip(validation_records, hypotheses.rows, strict=True):
        if len(nbest := predictions[rows.start : rows.stop]) == 1:
            continue
        marginal = marginalize_hypotheses(nbest, holdout_router, cache, _MIN_SLOT_PROBABILITY)
        gold_values = {cache.get_value_key(gold.text, slot) for slot in gold.slots or ()}
        for index, span in [*(marginal.slots or ()), *(marginal.alternatives or ())]:
            value = cache.get_value_key(nbest[index].record.text, span)
            outcomes.append((span.probability, value in gold_values, gold.weight))
    advance(1)
    return fit_calibrator(CalibrationData(*np.reshape(outcomes, (-1, 3)).T))


def calibrate_slots(marginal: MarginalPrediction, calibrator: Calibrator) -> MarginalPrediction:
    """Map each summed span probability to the probability that the transcript has its value."""

    def calibrate_spans(spans: list[IndexedSpan] | None) -> list[IndexedSpan] | None:
        if not spans:
            return spans
        sums = np.array([span.probability for _, span in spans])
        pairs = zip(spans, calibrate_probability(calibrator, sums).tolist(), strict=True)
        return [(index, span._replace(probability=p)) for (index, span), p in pairs]

    return marginal._replace(
        slots=calibrate_spans(marginal.slots), alternatives=calibrate_spans(marginal.alternatives)
    )
