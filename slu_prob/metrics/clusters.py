"""Groups of dependent records, which share a fold and a bootstrap weight."""

from collections.abc import Sequence

import numpy as np

from slu_prob.data import Record
from slu_prob.models.asr.training_records import DIALOGUE_KEYS
from slu_prob.models.base.folds import get_fold_groups

_SUFFICIENT_COUNT = 10  # the first key with this many values is used, or else the one with most


def find_clusters(records: Sequence[Record], *, split_frequent: bool = True) -> np.ndarray:
    """Return each record's group id, by dialogue, ``fold_group`` and duplicates.

    Unlike the holdout sets inside a fit, evaluation respects dialogues however few there are.
    ``split_frequent`` is as for `get_fold_groups`.
    """
    counts = {key: len({str(record.extra.get(key)) for record in records}) for key in DIALOGUE_KEYS}
    key = max(counts, key=lambda name: min(counts[name], _SUFFICIENT_COUNT))
    return get_fold_groups(records, key, split_frequent=split_frequent)
