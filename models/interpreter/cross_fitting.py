"""Out-of-fold slot spans and scores of the training utterances."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from sklearn.base import clone

from slu_prob.data import Record
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.interpreter.features import Examples
from slu_prob.models.interpreter.scorers import FacetScorer
from slu_prob.models.progress import reporting, start_task
from slu_prob.models.routing import Router
from slu_prob.models.taggers import SemiCRFTagger, Span, Tagger

MIN_SPAN_PROBABILITY = 0.05


def tag_out_of_fold(
    router: Router, tagger: Tagger | None, records: list[Record], folds: np.ndarray
) -> list[Sequence[Span]]:
    """Return each record's probable spans, from per-fold clones of ``router`` with ``tagger``."""
    spans: list[Sequence[Span]] = [()] * len(records)
    # Sampling the tags of untagged records in every fold would be slow.
    template = clone(router).set_params(tag_unlabelled=False)
    is_tagged = np.array([record.slots is not None for record in records])
    tagged = list(compress(records, is_tagged))

    def tag_fold(validation_mask: np.ndarray) -> list[list[Span]]:
        fold_router: Router = clone(template)
        if tagger is not None:
            fold_router.tagger = tagger.clone_for_fold(
                list(compress(records, is_tagged & ~validation_mask)), tagged
            )
        fold_router.fit(compress(records, ~validation_mask))
        return fold_router.predict_spans(compress(records, validation_mask), MIN_SPAN_PROBABILITY)

    advance = start_task("Tagging utterances out of fold", len(folds))
    # A sampler's chains and a parser's internal folds already use all cores.
    use_threads = isinstance(tagger or router.tagger_, SemiCRFTagger)
    taggings = map_jobs(tag_fold, folds, advance, threads=use_threads)
    for validation_mask, fold_spans in zip(folds, taggings, strict=True):
        for row, record_spans in zip(np.flatnonzero(validation_mask), fold_spans, strict=True):
            spans[row] = record_spans
    return spans


def fit_and_score_out_of_fold(
    scorer: FacetScorer, utterances: Examples, labels: list[str], folds: np.ndarray
) -> np.ndarray:
    """Fit ``scorer`` and return out-of-fold scores of shape (draw, text, label, channel)."""
    template, folds = clone(scorer), folds[~folds.all(axis=1)]

    def score_fold(validation_mask: np.ndarray) -> np.ndarray:
        fold_scorer: FacetScorer = clone(template).fit(utterances.select_rows(~validation_mask))
        return fold_scorer.score(utterances.select_rows(validation_mask).texts, labels)

    advance = start_task("Scoring utterances out of fold", len(folds) + 1)
    with reporting(None):
        first_scores = scorer.fit(utterances).score(utterances.texts[:1], labels)
    advance(1)
    scores = np.zeros(
        (len(first_scores), len(utterances.texts), *first_scores.shape[2:]), np.float32
    )
    for validation_mask, fold_scores in zip(
        folds, map_jobs(score_fold, folds, advance), strict=True
    ):
        scores[:, validation_mask] = fold_scores
    return scores
