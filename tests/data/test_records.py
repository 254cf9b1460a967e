import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from slu_prob.data import DataError, Record, Slot, as_record, as_records


def make_slot(start, end, type="x"):
    return {"type": type, "start": start, "end": end}


def test_unlabelled_differs_from_labelled_as_none():
    unlabelled = as_record({"text": "hi", "slots": None, "facets": None})
    labelled = as_record({"text": "hi", "slots": [], "facets": {"genre": []}})
    assert unlabelled == as_record("hi")
    assert (unlabelled.slots, unlabelled.facets) == (None, {})
    assert (labelled.slots, labelled.facets) == ((), {"genre": ()})


def test_single_and_numeric_labels_become_strings():
    record = Record(text="hi", intent=3, state="ask", facets={"genre": "war", "stars": [5]})
    assert (record.intent, record.state) == ("3", ("ask",))
    assert record.facets == {"genre": ("war",), "stars": ("5",)}


def test_text_defaults_to_the_best_hypothesis():
    nbest = [{"text": "fine", "score": -2.6}, {"text": "find", "score": -0.2}]
    assert Record(nbest=nbest).text == "find"
    assert Record(text="said", nbest=nbest).text == "said"


def test_unknown_keys_are_stored_as_extra_fields():
    fields = {"text": "hi", "slots": [{**make_slot(0, 2), "value": "HI"}], "id": None, "copy": [1]}
    record = as_record(fields)
    assert record.extra == {"id": None, "copy": [1]}
    assert record.slots == (Slot("x", 0, 2),)
    assert record.to_dict() == fields
    assert record.replace(intent="greet").to_dict() == {**fields, "intent": "greet"}


def test_slots_from_arrays_and_data_frames_are_normalized():
    record = Record(text="hi", slots=[Slot(" x ", np.int32(0), 2.0)])
    assert json.dumps(record.to_dict()["slots"]) == json.dumps([make_slot(0, 2)])


def test_records_are_immutable_values():
    record = Record(text="hi", slots=[make_slot(0, 2)], facets={"genre": ["war"]})
    assert {record} == {pickle.loads(pickle.dumps(record))}
    with pytest.raises(ValueError, match="frozen"):
        record.text = "other"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"text": None}, "'text' is missing"),
        ({"text": 7}, "'text': should be a valid string"),
        ({"text": "a\ud800"}, "lone surrogate"),
        ({"intent": " "}, "'intent': must not be empty"),
        ({"intent": True}, "'intent': should be a valid string"),
        ({"slots": [make_slot(0, 10)]}, "outside the text"),
        ({"slots": [make_slot(-1, 2)]}, "outside the text"),
        ({"slots": [make_slot(2, 2)]}, "is empty"),
        ({"slots": [make_slot(4, 5)]}, "only whitespace"),
        ({"slots": [make_slot(3, 9), make_slot(0, 4)]}, "0:4 overlaps slot 'x' at 3:9"),
        ({"slots": [make_slot(0, 1.5)]}, "must be integers"),
        ({"slots": [make_slot(False, True)]}, "must be integers"),
        ({"slots": [make_slot(0, 4, "")]}, "type must be a name"),
        ({"slots": [{"entity": "x"}]}, "a slot needs 'type'"),
        ({"slots": "genre"}, "'slots': should be a list"),
        ({"facets": ["war"]}, "'facets': should be an object"),
        ({"weight": -1}, "'weight': should be greater"),
        ({"weight": float("nan")}, "'weight'"),
        ({"weight": float("inf")}, "'weight': should be a finite"),
        ({"text": None, "nbest": [{"score": 0}]}, "'nbest.0.text' is missing"),
        ({"nbest": []}, "'nbest': must not be empty"),
    ],
)
def test_invalid_fields_are_reported_on_one_line(fields, cause):
    with pytest.raises(DataError, match=rf"\Aitem 1: .*{cause}.*\Z"):
        as_records(["fine", {"text": "play jazz", **fields}])


@pytest.mark.parametrize("items", ["play jazz", None, [7]])
def test_only_a_list_of_records_is_accepted(items):
    with pytest.raises(DataError, match="expected a"):
        as_records(items)


def test_import_does_not_load_jax_pooch_or_sklearn():
    code = "import sys, slu_prob.data; print({'jax', 'pooch', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
