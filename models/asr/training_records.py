"""Conversion of ASR hypotheses to training records, for models whose input is a single text."""

from collections.abc import Sequence

import numpy as np

from slu_prob.data import Record, best_hypotheses, carry_labels
from slu_prob.models.base import as_seed
from slu_prob.models.base.folds import GROUP_KEY, get_fold_groups
from slu_prob.models.routing import Router

DIALOGUE_KEYS = (GROUP_KEY, "call", "dialogue")
_MIN_DIALOGUES = 10  # with fewer, folds of whole dialogues would be too uneven
_MIN_WEIGHT_RATIO = 0.25  # minimum weight of a training hypothesis, relative to the best one


def expand_hypotheses(records: Sequence[Record], integer_weights: bool, seed: int) -> list[Record]:
    """Expand each record into its transcript and its probable hypotheses.

    The transcript keeps the record's weight, and the hypotheses share an equal additional weight.
    Scores are not rescaled, and slots are transferred by alignment.

    Parameters
    ----------
    records : sequence of Record
        Training records, with or without hypotheses.
    integer_weights : bool
        Whether to sample one hypothesis by weight and assign it the whole additional weight, as the
        HMM requires.
    seed : int
        Seed for that sampling.

    Returns
    -------
    list of Record
        Plain-text records. Those derived from one utterance share a ``fold_group``.
    """
    generator, expanded = np.random.default_rng(seed), []
    for record, group in zip(records, get_fold_groups(records).tolist(), strict=True):
        transcript = record.drop_hypotheses().model_copy(update={GROUP_KEY: group})
        weights = _select_hypotheses(record) if record.has_hypotheses else {}
        if weights and integer_weights:
            weights = {list(weights)[generator.choice(len(weights), p=list(weights.values()))]: 1.0}
        expanded.append(_scale_weight(transcript, 1 + weights.pop(record.text, 0)))
        expanded += map(_scale_weight, carry_labels(transcript, list(weights)), weights.values())
    return expanded


def build_router_records(rescored: list[Record], router: Router) -> list[Record]:
    """Return the transcripts and hypotheses on which to train ``router``."""
    needs_integer_weights = router.tagger is not None and router.tagger.needs_integer_weights
    return expand_hypotheses(rescored, needs_integer_weights, as_seed(router.random_state))


def group_by_dialogue(records: Sequence[Record], *, split_frequent: bool = True) -> np.ndarray:
    """Assign each record a cross-validation group by dialogue.

    Parameters
    ----------
    records : sequence of Record
        Records whose extra keys ``fold_group``, ``call`` or ``dialogue`` may name a dialogue.
    split_frequent : bool
        As for `get_fold_groups`.

    Returns
    -------
    ndarray of shape (n_records,)
        `get_fold_groups` by the first of those keys with at least 10 distinct values, or else by
        ``fold_group``.
    """
    keys = (
        key
        for key in DIALOGUE_KEYS
        if len({str(record.extra.get(key)) for record in records}) >= _MIN_DIALOGUES
    )
    return get_fold_groups(records, next(keys, GROUP_KEY), split_frequent=split_frequent)


def _select_hypotheses(record: Record) -> dict[str, float]:
    nbest = best_hypotheses(record)
    weights = nbest.weights.tolist()
    selected = {
        text: weight
        for text, weight in zip(nbest.texts, weights, strict=True)
        if weight >= _MIN_WEIGHT_RATIO * weights[0]
    }
    total = sum(selected.values())
    return {text: weight / total for text, weight in selected.items()}


def _scale_weight(record: Record, factor: float) -> Record:
    return record.model_copy(update={"weight": record.weight * factor})
