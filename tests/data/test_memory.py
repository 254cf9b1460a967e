"""In-memory inputs: lists, dicts, arrays and data frames as collections of records."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from slu_prob.data import DataError, Record, Slot, as_records, iter_records, read_records
from slu_prob.data.extra_fields import extract_named_facets

RECORDS = [
    Record(text=" scary films", intent="7", slots=[Slot("genre", 1, 6)], weight=2.5),
    Record(text="NA", facets={"genre": ["war", "a, b"]}),
    Record(text="hello", intent="12", slots=[], facets={"genre": []}),
]
COLUMNS = {
    "Utterance": [record.text for record in RECORDS],
    "Label": [7, None, 12],
    "slots": [[{"type": "genre", "start": 1, "end": 6}], None, []],
    "facet:genre": [None, np.array(["war", "a, b"]), []],
    "weight": [2.5, None, 1],
}


@pytest.mark.parametrize("dtype", ["float64", "Int64", "category", "object"])
def test_data_frame_labels_do_not_depend_on_the_dtype(dtype):
    frame = pd.DataFrame(COLUMNS, index=[9, 4, 6]).astype({"Label": dtype})
    assert as_records(frame) == as_records(frame.to_dict()) == as_records(COLUMNS) == RECORDS


def test_a_frame_gives_the_records_of_its_csv_file(tmp_path):
    frame = pd.DataFrame(COLUMNS).astype({"Label": "Int64"})
    frame["partial"], frame["id"] = False, [1, 2, 3]
    frame.to_csv(tmp_path / "a.csv", index=False)
    expected = [record.replace(id=str(n)) for n, record in enumerate(RECORDS, 1)]
    assert list(read_records(tmp_path / "a.csv")) == as_records(frame) == expected


def test_a_frame_s_rows_as_dicts_have_no_label_named_nan():
    rows = pd.DataFrame({"text": ["a", "b"], "intent": [7, None]}).to_dict("records")
    assert as_records(rows) == [Record(text="a", intent="7"), Record(text="b")]


@pytest.mark.parametrize(
    "texts",
    [
        pd.Series(["a", "", "b"], dtype="category"),
        np.array(["a", "", "b"]),
        np.array([("a",), ("",), ("b",)], dtype=[("text", "U1")]),
        pd.DataFrame({"text": ["a", pd.NA, "b"]}),
    ],
)
def test_each_row_gives_one_record(texts):
    assert as_records(texts) == as_records(["a", "", "b"])


def test_a_dict_that_is_not_of_columns_is_one_record():
    nbest_record = Record(nbest=[{"text": "hi", "score": 0}])
    for record in [*RECORDS, nbest_record]:
        assert as_records(record.to_dict()) == as_records(record) == [record]


@pytest.mark.parametrize("path", ["train.csv", Path("train.csv")])
def test_a_path_is_rejected_before_iteration(path):
    with pytest.raises(DataError, match=r"not a single .*read_records"):
        iter_records(path)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (pd.DataFrame([["hi", "greet"]]), "no column is named text.*'0', '1'"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "2 columns are named 'text'"),
        (pd.DataFrame({"text": ["a", None], "intent": "x"}), "row 1: the row has no text"),
        (pd.Series(["a", None]), "item 1"),
        ({"text": ["a", "b"], "intent": ["x"]}, "'text' has 2, 'intent' has 1"),
        ({"text": ["a", "b"], "intent": "xy"}, "'intent' has no list"),
    ],
)
def test_errors_name_the_row_or_column(items, message):
    with pytest.raises(DataError, match=message):
        as_records(items)


def test_columns_need_no_pandas():
    code = "import sys, slu_prob.data as d; d.as_records({'text': ['a']}); print(*sys.modules)"
    assert "pandas" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_document_s_column_with_a_facet_s_name_is_that_facet():
    films = {"Title": ["Up", "It"], "Plot": ["a house", "a clown"], "Genres": ["kids, war", None]}
    assert extract_named_facets(as_records(films), ["genre"]) == [
        Record(text="a house", facets={"genre": ["kids", "war"]}, Title="Up"),
        Record(text="a clown", Title="It"),
    ]
