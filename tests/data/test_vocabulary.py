import numpy as np
import pytest

from slu_prob.data import DataError, build_vocabulary, encode

ROWS = [["b", "a", "b"], [], ["z"], ["a", "q"]]


def test_words_are_numbered_in_order_of_appearance():
    assert build_vocabulary(iter(ROWS)) == {"b": 0, "a": 1, "z": 2, "q": 3}
    assert build_vocabulary(ROWS, min_count=2) == {"b": 0, "a": 1}


@pytest.mark.parametrize(
    ("unknown", "values", "lengths"),
    [(None, [0, 1, 0, 1], [3, 0, 0, 1]), (-1, [0, 1, 0, -1, 1, -1], [3, 0, 1, 2])],
)
def test_unknown_words_are_dropped_or_replaced(unknown, values, lengths):
    encoded = encode(iter(ROWS), {"b": 0, "a": 1}, unknown)
    assert (encoded.values.tolist(), encoded.lengths.tolist()) == (values, lengths)
    assert encoded.values.dtype == encoded.offsets.dtype == np.int32


def test_no_rows():
    assert encode([], {}).offsets.tolist() == [0]


@pytest.mark.parametrize("function", [build_vocabulary, lambda rows: encode(rows, {})])
def test_strings_are_rejected_as_token_lists(function):
    with pytest.raises(DataError, match="item 1: expected a list of tokens"):
        function([["play"], "play jazz"])
