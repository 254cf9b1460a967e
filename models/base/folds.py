"""Grouped cross-validation folds: items of one group are never split across folds."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import median

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from slu_prob.data import Record, words

# Records with the same value of this key, such as one utterance's hypotheses, share a fold.
GROUP_KEY = "fold_group"

_MAX_GROUP_FRACTION = 0.1  # of all records
# Dialogues share phrases, so merging all that have a duplicate would leave a single group.
_MAX_MERGED_SIZE = 100
_FREQUENT_MULTIPLE = 10  # of the median number of duplicates


def get_fold_groups(
    records: Iterable[Record], key: str = GROUP_KEY, *, split_frequent: bool = True
) -> np.ndarray:
    """Return each record's group id.

    A group contains the records with one value of the extra field ``key``, or duplicates: records
    with the same normalised tokens or n-best texts. Duplicates merge named groups only while the
    result is small.

    With ``split_frequent``, the duplicates of an unusually frequent utterance, such as "yes", are
    not grouped. It recurs at prediction time, so a calibrator must not be fitted as if it were new.
    """
    all_records = list(records)
    names = [record.extra.get(key) for record in all_records]
    labels = encode_groups(row if name is None else str(name) for row, name in enumerate(names))
    duplicates = _find_duplicates(all_records, split_frequent)
    if not duplicates:
        return labels
    groups = DisjointSet(range(len(all_records)))

    def merge_rows(rows: Sequence[int]) -> None:
        for row in rows[1:]:
            groups.merge(rows[0], row)

    first_rows = np.unique(labels, return_index=True)[1][labels].tolist()
    for pair in enumerate(first_rows):
        merge_rows(pair)
    for rows in duplicates:
        merge_rows([row for row in rows if names[row] is None])
    max_size = min(_MAX_MERGED_SIZE, _MAX_GROUP_FRACTION * len(all_records))
    for rows in sorted(duplicates, key=len):
        if sum(map(groups.subset_size, {groups[row] for row in rows})) <= max_size:
            merge_rows(rows)
    return encode_groups(groups[row] for row in range(len(all_records)))


def _find_duplicates(records: Sequence[Record], skip_frequent: bool) -> list[list[int]]:
    """Return the indices of each set of two or more records with equal tokens or n-best texts."""
    by_text: dict[str, list[int]] = defaultdict(list)
    by_nbest: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, record in enumerate(records):
        by_text[" ".join(words(record.text))].append(row)
        if record.nbest:
            by_nbest[tuple(hypothesis.text for hypothesis in record.nbest)].append(row)
    max_count = float(len(records))
    if skip_frequent and records:
        typical_count = median(map(len, by_text.values()))
        max_count = max(2, min(_FREQUENT_MULTIPLE * typical_count, _MAX_GROUP_FRACTION * max_count))
    return [rows for rows in (*by_text.values(), *by_nbest.values()) if 1 < len(rows) <= max_count]


def encode_groups(groups: Iterable[Hashable]) -> np.ndarray:
    """Map groups to integer ids from 0, in order of first occurrence."""
    group_ids: dict[Hashable, int] = {}
    return np.array([group_ids.setdefault(group, len(group_ids)) for group in groups], int)


def shuffle_groups(groups: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return a random permutation of item indices in which each group is contiguous."""
    distinct, group = np.unique(groups, return_inverse=True)
    return np.argsort(np.argsort(generator.permutation(len(distinct)))[group], kind="stable")


def make_validation_masks(
    items: int | np.ndarray,
    n_folds: int,
    seed: int,
    target_size: float = np.inf,
    strata: np.ndarray | None = None,
) -> np.ndarray:
    """Return boolean masks of disjoint random folds of similar size, with shape (fold, item).

    ``items`` is the item count, or each item's group id. Only as many of the ``n_folds`` folds are
    returned as are needed to hold out about ``target_size`` items. ``strata`` is each item's class
    id, by which to stratify the folds; a group has the class of its first item.
    """
    groups = items if isinstance(items, np.ndarray) else np.arange(items)
    _, first, group, sizes = np.unique(groups, True, True, True)
    n_folds = min(n_folds, len(sizes))
    rank = np.random.default_rng(seed).permutation(len(sizes))
    stratum = np.zeros_like(rank) if strata is None else strata[first]
    # Each group goes to the smallest fold, largest group first.
    fold_by_group, heap = np.zeros_like(rank), [(0, fold) for fold in range(n_folds)]
    for index in np.lexsort((rank, stratum, -sizes)).tolist():
        fold_size, fold_by_group[index] = heap[0]
        heapq.heapreplace(heap, (fold_size + sizes.item(index), heap[0][1]))
    n_needed = min(n_folds, np.ceil(target_size * n_folds / len(group)))
    return np.equal.outer(np.arange(n_needed), fold_by_group[group])
