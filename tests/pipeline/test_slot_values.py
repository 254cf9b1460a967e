"""The value, unit, relation and candidates of a parse's slots."""

from datetime import datetime

import pytest
from support.utterances import make_record

from slu_prob import Pipeline, Record

WEDNESDAY = datetime(2027, 1, 6, 9, 4)
MEALS = [
    make_record(f"[dish: {dish}] {relation} [price: {price}] dollars [when: {when}]", "order")
    for dish in ("soup", "pizza")
    for relation, price in (("under", 20), ("over", 5), ("for", 12))
    for when in ("tomorrow at seven", "on Friday")
]
OFFSET_KEYS = {"type", "start", "end", "text", "probability", "negated"}


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline().fit(MEALS)


def test_json_has_the_fields_that_apply_to_each_slot(pipeline):
    parse = pipeline.parse("soup under 20 dollars tomorrow at seven", k_best=1, now=WEDNESDAY)
    result = parse.to_dict()
    for slots in result["slots"], result["frames"][0]["slots"]:
        assert [{key: slot[key] for key in slot.keys() - OFFSET_KEYS} for slot in slots] == [
            {"value": "soup"},
            {"value": 20, "unit": "USD", "relation": "<"},
            {"value": "2027-01-07T07:00", "relation": "=", "candidates": ["2027-01-07T19:00"]},
        ]
    assert len(set(parse.slots)) == 3


def test_a_slot_of_an_nbest_list_has_the_relation_of_its_hypothesis(pipeline):
    nbest = [("soup over 20 dollars", -0.1), ("soup under 20 dollars", -3.0)]
    assert pipeline.parse(Record(nbest=nbest)).slots[1].relation == ">"
