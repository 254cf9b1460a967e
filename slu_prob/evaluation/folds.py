"""Cross-validation of a pipeline, on folds that keep dialogues and duplicates together."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import clone

from slu_prob.data import DataError, Record, RecordLike, as_records, with_flat_labels, words
from slu_prob.data.lexicon import is_utterance, share_lexicons
from slu_prob.evaluation.scoring import score_records
from slu_prob.metrics.clusters import find_clusters
from slu_prob.metrics.counting import prepare_gold_records
from slu_prob.metrics.metric_counts import RecordMetrics
from slu_prob.metrics.scores import Scores
from slu_prob.models.base import as_seed, check_count
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.base.folds import encode_groups, make_validation_masks
from slu_prob.models.progress import start_task
from slu_prob.pipeline import Pipeline

type Split = tuple[np.ndarray, np.ndarray]

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordFolds:
    """A shuffled, grouped, stratified k-fold splitter for scikit-learn's ``cv`` parameter.

    Records of one dialogue or ``fold_group`` share a fold, as do duplicates of an utterance. Folds
    are stratified by intent. A lexicon-only record is in every training set.

    Parameters
    ----------
    n_folds : int
        Number of folds, at least 2.
    random_state : int, RandomState or None
        Seed of the shuffle.
    """

    n_folds: int = 5
    random_state: int | np.random.RandomState | None = 0

    def split(
        self, records: Iterable[RecordLike], y: object = None, groups: Iterable[Any] | None = None
    ) -> Iterator[Split]:
        """Yield the training and test indices of each fold.

        Parameters
        ----------
        records : iterable of RecordLike
            Records to split.
        y : object
            Ignored; present for compatibility with scikit-learn.
        groups : iterable, optional
            One group label per record, overriding the records' own groups.

        Yields
        ------
        train, test : ndarray of int
            Indices into ``records``.
        """
        check_count("n_folds", self.n_folds, 2)
        all_records = as_records(records)
        rows = np.flatnonzero(list(map(is_utterance, all_records)))
        utterances = [with_flat_labels(all_records[row]) for row in rows]
        if groups is None:
            row_groups = find_clusters(utterances, split_frequent=False)
            _warn_if_unbalanced(utterances, row_groups, self.n_folds)
        else:
            row_groups = np.array(list(groups))[rows]
        if (n_groups := len(np.unique(row_groups))) < self.n_folds:
            raise DataError(
                f"{self.n_folds} folds need as many records or groups, not {n_groups};"
                " the duplicates of an utterance are one group, as is a dialogue"
            )
        seed, intents = as_seed(self.random_state), encode_groups(r.intent for r in utterances)
        for is_test in make_validation_masks(row_groups, self.n_folds, seed, strata=intents):
            yield np.delete(np.arange(len(all_records)), rows[is_test]), rows[is_test]

    def get_n_splits(self, records: object = None, y: object = None, groups: object = None) -> int:
        """Return ``n_folds``. The arguments are ignored."""
        return self.n_folds


def _warn_if_unbalanced(records: list[Record], groups: np.ndarray, n_folds: int) -> None:
    """Log a warning if the duplicates of one utterance exceed the mean fold size."""
    members = [
        records[row] for row in np.flatnonzero(groups == np.bincount(groups, None, 1).argmax())
    ]
    if len(members) > max(len(records) / n_folds, 1) and (
        len({tuple(words(record.text)) for record in members}) == 1
    ):
        _logger.warning(
            f"{len(members):,} of {len(records):,} records are duplicates of {members[0].text!r},"
            " and are scored as an unseen utterance in one fold. If they are independent"
            " occurrences, give each a different 'fold_group'"
        )


@dataclass(frozen=True)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes
    ----------
    folds : list of Scores
        The scores of each fold.
    overall : Scores
        The scores of all held-out records together.
    """

    folds: list[Scores]
    overall: Scores

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object that ``slu-prob cross-validate --json`` prints."""
        return self.overall.to_dict() | {"folds": [fold.to_dict() for fold in self.folds]}


def cross_validate(
    pipeline: Pipeline,
    records: Iterable[RecordLike],
    documents: Iterable[RecordLike] | None = None,
    *,
    n_folds: int = 5,
    by_value: bool = False,
    random_state: int | np.random.RandomState | None = 0,
) -> CrossValidation:
    """Score each record with a clone of the pipeline that is fitted on the other folds.

    Parameters
    ----------
    pipeline : Pipeline
        Template to clone for each fold.
    records : iterable of RecordLike
        Labelled records. Duplicates, and those of one dialogue or ``fold_group``, share a fold.
    documents : iterable of RecordLike, optional
        Documents for the facet models. Every fold trains on all of them.
    n_folds : int
        Number of folds.
    by_value : bool
        Whether to match slots and trees by value instead of by offset.
    random_state : int, RandomState or None
        Seed of the fold assignment.

    Returns
    -------
    CrossValidation
        The per-fold and overall scores.

    Notes
    -----
    Folds come from `RecordFolds`, and run on the backend that `joblib.parallel_config` sets.
    """
    all_records, template = share_lexicons(as_records(records)), clone(pipeline)
    document_records = None if documents is None else as_records(documents)
    splits = list(RecordFolds(n_folds, random_state).split(all_records))

    def evaluate_fold(split: Split) -> list[RecordMetrics]:
        training_records, validation_records = (
            [all_records[row] for row in rows] for rows in split
        )
        return score_records(
            clone(template).fit(training_records, document_records),
            prepare_gold_records(validation_records),
            by_value,
        )

    fold_metrics = map_jobs(evaluate_fold, splits, start_task("Cross-validating", n_folds))
    fold_records = [[all_records[row] for row in rows] for _, rows in splits]
    return CrossValidation(
        list(map(Scores.from_metrics, fold_metrics, fold_records)),
        Scores.from_metrics(list(chain(*fold_metrics)), list(chain(*fold_records))),
    )
