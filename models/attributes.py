"""Attribute-value pairs, and Ekanadham and Huerta's parser error metrics over them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from slu_prob.data import (
    DataError,
    Record,
    RecordLike,
    Tree,
    as_records,
    tree_of,
    with_flat_labels,
    words,
)
from slu_prob.models.annotation.spans import SpanLike

type TreeOrSlots = Tree | Sequence[SpanLike]


class AttributeValuePair(NamedTuple):
    """The label path and text of one slot or tree leaf.

    Attributes
    ----------
    attribute : tuple of str
        Labels from below the root to the leaf, printed as ``DESTINATION/IN:GET_EVENT/NAME_EVENT``.
    value : str
        Normalised tokens, joined by spaces.
    """

    attribute: tuple[str, ...]
    value: str

    def __str__(self) -> str:
        return f"{'/'.join(self.attribute)}={self.value}"


class AttributeErrors(NamedTuple):
    """Attribute-value error counts over one or more sentences.

    Attributes
    ----------
    n_sentences, n_wrong : int
        Number of sentences, and of those with at least one error.
    n_pairs : int
        Number of reference pairs.
    substitutions : int
        Pairs with the correct attribute or the correct value, but not both.
    insertions, deletions : int
        Remaining extra pairs, and remaining missing pairs.
    """

    n_sentences: int = 0
    n_wrong: int = 0
    n_pairs: int = 0
    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0

    @classmethod
    def total(cls, parts: Iterable["AttributeErrors"]) -> Self:
        """Return the field-wise sum of ``parts``."""
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def n_errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions

    @property
    def sentence_error(self) -> float:
        """The fraction of sentences with at least one error."""
        return self.n_wrong / max(self.n_sentences, 1)

    @property
    def token_error(self) -> float:
        """The number of errors per reference pair, which can exceed 1 because of insertions."""
        return self.n_errors / max(self.n_pairs, 1)


def attribute_values(text: str, annotation: TreeOrSlots) -> list[AttributeValuePair]:
    """Extract one attribute-value pair per flat slot or tree leaf.

    Parameters
    ----------
    text : str
        Text of the utterance.
    annotation : Tree or sequence of SpanLike
        Its tree or slots. The root is omitted, so a flat tree gives the same pairs as its slots.

    Returns
    -------
    list of AttributeValuePair
        Pairs sorted by position, including repeats.
    """
    if isinstance(annotation, Tree):
        spans = list(_iter_leaves(annotation, ()))
    else:
        spans = [((slot.type,), slot.start, slot.end) for slot in annotation if slot.type]
    spans.sort(key=lambda span: span[1])
    return [
        AttributeValuePair(path, " ".join(words(text[start:end]))) for path, start, end in spans
    ]


def compare_pairs(
    expected: Sequence[AttributeValuePair], predicted: Sequence[AttributeValuePair]
) -> AttributeErrors:
    """Count the minimum number of edits between a sentence's expected and predicted pairs.

    Order is ignored, but repeats count. A substitution changes the attribute or the value of a
    pair, but not both.
    """
    missed, extra = Counter(expected) - Counter(predicted), Counter(predicted) - Counter(expected)
    n_substitutions = _count_max_substitutions(list(missed.elements()), list(extra.elements()))
    return AttributeErrors(
        n_sentences=1,
        n_wrong=int(bool(missed or extra)),
        n_pairs=len(expected),
        substitutions=n_substitutions,
        insertions=extra.total() - n_substitutions,
        deletions=missed.total() - n_substitutions,
    )


def attribute_errors(
    gold: Iterable[RecordLike], predicted: Iterable[TreeOrSlots]
) -> list[AttributeErrors]:
    """Count the attribute-value errors in each record's predicted tree or slots.

    Parameters
    ----------
    gold : iterable of RecordLike
        Reference records. One with neither a tree nor complete slots gets zero counts.
    predicted : iterable of Tree or of sequence of SpanLike
        One prediction per record. Slots are compared with the record's slots or, if it has none,
        with the outermost slots of its tree.

    Returns
    -------
    list of AttributeErrors
        Counts per record, with pairs matched to minimise the total error count.
        `AttributeErrors.total` sums them.
    """
    records, predictions = as_records(gold), list(predicted)
    if len(records) != len(predictions):
        raise DataError(f"got {len(predictions)} predictions for {len(records)} records")
    return list(map(_count_record_errors, records, predictions))


def _count_record_errors(record: Record, prediction: TreeOrSlots) -> AttributeErrors:
    if not isinstance(prediction, Tree):
        record = with_flat_labels(record).model_copy(update={"tree": None})
    if (tree := tree_of(record)) is None:
        return AttributeErrors()
    return compare_pairs(
        attribute_values(record.text, tree), attribute_values(record.text, prediction)
    )


def _iter_leaves(tree: Tree, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], int, int]]:
    for child in tree.children:
        if child.children:
            yield from _iter_leaves(child, (*path, child.slot_type))
        else:
            yield (*path, child.slot_type), child.start, child.end


def _count_max_substitutions(
    missed: list[AttributeValuePair], extra: list[AttributeValuePair]
) -> int:
    if not (missed and extra):
        return 0
    from scipy.optimize import linear_sum_assignment  # slow to import

    is_match = np.array(
        [[a.attribute == b.attribute or a.value == b.value for b in extra] for a in missed]
    )
    return int(is_match[linear_sum_assignment(is_match, maximize=True)].sum())
