from functools import cache

import numpy as np
import pytest
from support.utterances import make_record

from slu_prob.data import DataError, Record, Slot, parse_tree, tree_of
from slu_prob.models.attributes import (
    AttributeErrors,
    AttributeValuePair,
    attribute_errors,
    attribute_values,
    compare_pairs,
)

TEXT = "Drive to the Big Game today"
NESTED = "[IN:GO Drive to [SL:TO [IN:EVENT the [SL:NAME Big Game ] ] ] [SL:DATE today ] ]"


def test_a_tree_gives_a_path_for_each_leaf():
    pairs = attribute_values(TEXT, parse_tree(NESTED, TEXT))
    assert list(map(str, pairs)) == ["TO/IN:EVENT/NAME=big game", "DATE=today"]


def test_a_flat_tree_gives_the_pairs_of_its_slots():
    flat = make_record("from [from: St. Louis] to [to: Rome]", "fly")
    pairs = [AttributeValuePair(("from",), "st . louis"), AttributeValuePair(("to",), "rome")]
    assert attribute_values(flat.text, flat.slots[::-1]) == pairs
    assert attribute_values(flat.text, tree_of(flat)) == pairs


def test_each_kind_of_error():
    gold = make_record("[a: x] [b: y] z")
    a, b = gold.slots
    predictions = [[b, a], [a], [a, b, Slot("c", 4, 5)], [a, Slot("c", 2, 3)], [a, Slot("c", 4, 5)]]
    errors = attribute_errors([gold] * 5, predictions)
    assert [counts[3:] for counts in errors] == [
        (0, 0, 0),
        (0, 0, 1),
        (0, 1, 0),
        (1, 0, 0),
        (0, 1, 1),
    ]
    total = AttributeErrors.total(errors)
    assert (total.sentence_error, total.token_error) == (4 / 5, 5 / 10)


@cache
def compute_min_edit_cost(expected, predicted):
    """Minimise over deleting or aligning the first expected pair. Each differing field costs 1."""
    if not expected:
        return len(predicted)
    costs = [1 + compute_min_edit_cost(expected[1:], predicted)]
    for index, pair in enumerate(predicted):
        n_differing = sum(left != right for left, right in zip(expected[0], pair, strict=True))
        costs.append(
            n_differing
            + compute_min_edit_cost(expected[1:], predicted[:index] + predicted[index + 1 :])
        )
    return min(costs)


def test_the_error_count_is_the_minimum_edit_cost():
    generator = np.random.default_rng(0)
    for _ in range(500):
        expected, predicted = (
            tuple(
                AttributeValuePair((a,), v)
                for a, v in generator.choice(list("abc"), (size, 2)).tolist()
            )
            for size in generator.integers(0, 5, 2)
        )
        errors = compare_pairs(expected, predicted)
        assert errors.n_errors == compute_min_edit_cost(expected, predicted)
        assert errors.insertions - errors.deletions == len(predicted) - len(expected)


def test_flat_slots_are_scored_against_a_trees_outermost_slots():
    gold = Record(text=TEXT, tree=NESTED)
    outer = [Slot("TO", 9, 21), Slot("DATE", 22, 27)]
    shallow = parse_tree("[IN:GO Drive to [SL:TO the Big Game ] [SL:DATE today ] ]", TEXT)
    errors = attribute_errors([gold] * 3, [outer, tree_of(gold), shallow])
    assert [counts.n_errors for counts in errors] == [0, 0, 2]


def test_unlabelled_records_are_not_counted():
    gold = ["go", make_record("[a: go]", partial=True)]
    assert AttributeErrors.total(attribute_errors(gold, [[], []])) == AttributeErrors.total([])
    with pytest.raises(DataError, match="1 predictions for 2 records"):
        attribute_errors(gold, [[]])
