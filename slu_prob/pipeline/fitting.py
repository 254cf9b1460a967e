"""Training of the pipeline stages for which the records have labels."""

import logging
from functools import partial
from typing import NamedTuple

from slu_prob.data import DataError, Record
from slu_prob.data.extra_fields import extract_named_facets, find_candidate_labels
from slu_prob.data.limits import MAX_FACET_VALUES, MAX_INTENTS, MAX_SLOT_TYPES, check_label_count
from slu_prob.data.records import SOURCE_KEY, check_utterance
from slu_prob.models import (
    ExclusionFinder,
    FacetInterpreter,
    HypothesisWeigher,
    Router,
    ValueResolver,
)
from slu_prob.models.asr import SlotValueCache, group_by_dialogue
from slu_prob.models.asr.calibration import fit_slot_calibrator
from slu_prob.models.asr.holdout import fit_weigher
from slu_prob.models.asr.training_records import DIALOGUE_KEYS, build_router_records
from slu_prob.models.base import as_seed
from slu_prob.models.base.concurrency import run_in_background
from slu_prob.models.base.folds import GROUP_KEY
from slu_prob.models.calibration import Calibrator

_RESERVED_KEYS = (SOURCE_KEY, *DIALOGUE_KEYS)

_logger = logging.getLogger(__name__)


class Stages(NamedTuple):
    """The pipeline's models. Predicting facets requires ``exclusions`` and ``interpreter``."""

    weigher: HypothesisWeigher
    router: Router
    values: ValueResolver
    exclusions: ExclusionFinder | None
    interpreter: FacetInterpreter | None
    asr_slot_calibrator: Calibrator | None = None


def fit_stages(
    stages: Stages,
    records: list[Record],
    documents: list[Record] | None,
    train_on_hypotheses: bool,
) -> Stages:
    """Fit ``stages`` in place and return them. A stage without labels becomes None."""
    weigher, router, values, exclusions, interpreter, _ = stages
    utterances = [record for record in records if record.weight > 0]
    facets = {facet for record in utterances for facet in record.facets}
    documents = documents and extract_named_facets(documents, facets)
    _check_labels(utterances, facets, documents)
    _check_limits(utterances, facets, documents or [])
    values.fit(records)
    seed = as_seed(router.random_state)
    fit_weigher(weigher, router, SlotValueCache(values), utterances, seed)
    if train_on_hypotheses and any(record.has_hypotheses for record in utterances):
        utterances = list(map(weigher.rescore_record, utterances))
        fit_calibrator = partial(fit_slot_calibrator, weigher, router, values, records)
        with run_in_background(fit_calibrator) as wait_for_calibrator:
            router.fit(build_router_records(utterances, router))
            stages = stages._replace(asr_slot_calibrator=wait_for_calibrator())
        utterances = _group_by_dialogue(utterances)
    else:
        utterances = [r.drop_hypotheses() if r.has_hypotheses else r for r in utterances]
        router.fit(utterances)
    if exclusions is None or not (facets or router.tagger_):
        return stages._replace(exclusions=None, interpreter=None)
    exclusions.fit(utterances, language=values.language)
    if not facets or interpreter is None:
        return stages._replace(interpreter=None)
    interpreter.fit(exclusions.lessons(utterances), documents, fitted_router=router)
    return stages


def _group_by_dialogue(records: list[Record]) -> list[Record]:
    """Assign one fold group per dialogue, since a speaker's ASR errors recur across turns."""
    groups = zip(records, group_by_dialogue(records).tolist(), strict=True)
    return [record.model_copy(update={GROUP_KEY: group}) for record, group in groups]


def _check_limits(utterances: list[Record], facets: set[str], documents: list[Record]) -> None:
    """Raise `DataError` if an utterance or a label count exceeds its limit, before any training."""
    for record in utterances:
        check_utterance(record)
    intents = {record.intent for record in utterances if record.intent is not None}
    check_label_count(intents, MAX_INTENTS, "intents")
    slot_types = {slot.type for record in utterances for slot in record.slots or ()}
    check_label_count(slot_types, MAX_SLOT_TYPES, "slot types")
    values = {
        f"{facet}: {value}"
        for record in (*utterances, *documents)
        for facet, facet_values in record.facets.items()
        if facet in facets
        for value in facet_values
    }
    check_label_count(values, MAX_FACET_VALUES, "facet values")


def _check_labels(
    utterances: list[Record], facets: set[str], documents: list[Record] | None
) -> None:
    unused_keys = ", ".join(
        repr(k) for k in find_candidate_labels(utterances) if k not in _RESERVED_KEYS
    )
    recommendation = (
        "labels must use the keys intent, slots or facets, or the table columns intent,"
        " facet:NAME or annotation (with slots as [words](type))"
    )
    if not facets and all(r.intent is None and r.slots is None for r in utterances):
        hint = unused_keys and f". Found the keys {unused_keys}, but {recommendation}"
        raise DataError(f"cannot fit: no record has an intent, slots, a tree or facets{hint}")
    if unused_keys:
        _logger.warning("training ignores the utterance keys %s; %s", unused_keys, recommendation)
    if any(r.has_lexicon for r in utterances) and not any(r.slots for r in utterances):
        _logger.warning("synonyms, lookups and regexes are not used, since no record has a slot")
    if documents and not any(r.facets for r in documents) and any(r.intent for r in documents):
        _logger.warning(
            "a document's intent or label is not used; rename that field to the name of its facet"
        )
    # The topic tree can also be trained on unlabelled documents.
    if documents and not any(r.facets.get(f) or not r.facets for r in documents for f in facets):
        raise DataError(
            "cannot train on the documents: no document has a value for any facet of the"
            f" utterances ({', '.join(sorted(facets)) or 'they have none'})"
        )
