"""A validation test of whether utterances without slot labels improve a tagger."""

from functools import partial
from itertools import compress

import numpy as np
from sklearn.base import clone

from slu_prob.data import Record, words
from slu_prob.models.annotation.spans import is_complete
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.base.folds import get_fold_groups, make_validation_masks
from slu_prob.models.progress import start_task
from slu_prob.models.taggers import HMMTagger, Tagger, count_spans

_N_FOLDS, _TARGET_VALIDATION_SIZE, _MIN_LABELLED = 3, 300, 15
_N_RESAMPLES = 500
# A fold has fewer labels than the final fit, which overstates the gain, so the threshold is high.
_MIN_Z_SCORE = 2.0  # standard errors


def evaluate_unlabelled(
    tagger: Tagger, records: list[Record], requested: bool | None, seed: int
) -> tuple[bool, str]:
    """Return whether to train ``tagger`` on utterances without slot labels, and the reason.

    Only an `HMMTagger` can use them. If ``requested`` is None, the tagger is fitted with and
    without them, and the two are compared by validation F1.
    """
    if not isinstance(tagger, HMMTagger):
        return False, f"a {type(tagger).__name__} cannot learn from unlabelled text"
    if requested is not None:
        return requested, f"tag_unlabelled is {str(requested).lower()}"
    complete = [record for record in records if is_complete(record) and words(record.text)]
    if len(complete) < _MIN_LABELLED:
        return False, "there are too few labels to show that it helps"

    partly_labelled = [record for record in records if record.slots is not None and record.partial]
    unlabelled = [record for record in records if record.slots is None]
    labelled, n_complete = complete + partly_labelled, len(complete)
    groups = get_fold_groups(labelled)
    folds = make_validation_masks(groups[:n_complete], _N_FOLDS, seed, _TARGET_VALIDATION_SIZE)
    advance = start_task("Trying unlabelled text", len(folds))
    counts = np.zeros((0, 2, 3), int)
    for n_done, validation_mask in enumerate(folds, 1):
        training, validation = (
            list(compress(labelled, ~np.isin(groups, groups[:n_complete][validation_mask]))),
            list(compress(complete, validation_mask)),
        )
        fold_counts = map_jobs(
            partial(_count_validation_spans, tagger, validation), [training, training + unlabelled]
        )
        counts = np.concatenate([counts, np.stack(fold_counts, axis=1)])
        (f1_without, f1_with), error = (
            _compute_f1(counts.sum(axis=0)),
            _estimate_standard_error(counts, seed),
        )
        if f1_with - f1_without < -error:  # a significant gain is now unlikely
            advance(len(folds) - n_done + 1)
            break
        advance(1)
    use_unlabelled = bool(f1_with - f1_without > _MIN_Z_SCORE * error)
    reason = f"held-out slot F1 is {f1_with:.1%} with it and {f1_without:.1%} without"
    return (
        use_unlabelled,
        reason + (", too close to call" if f1_with > f1_without and not use_unlabelled else ""),
    )


def _count_validation_spans(
    template: Tagger, validation: list[Record], training: list[Record]
) -> np.ndarray:
    """Return the correct, predicted and gold span counts of each ``validation`` record."""
    pairs = zip(validation, clone(template).fit(training).predict(validation), strict=True)
    return np.array([count_spans([record], [spans]) for record, spans in pairs])


def _compute_f1(totals: np.ndarray) -> np.ndarray:
    return np.asarray(2 * totals[..., 0] / np.maximum(totals[..., 1:].sum(axis=-1), 1))


def _estimate_standard_error(counts: np.ndarray, seed: int) -> float:
    """Estimate the F1 gain's standard error by a paired bootstrap.

    ``counts`` has shape (record, model, count).
    """
    probabilities = np.full(len(counts), 1 / len(counts))
    repeats = np.random.default_rng(seed).multinomial(len(counts), probabilities, _N_RESAMPLES)
    return float(np.diff(_compute_f1(np.tensordot(repeats, counts, 1))).std())
