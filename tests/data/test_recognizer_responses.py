"""The JSON responses of Vosk and Google Speech-to-Text."""

import json
import math

import pytest

from slu_prob.data import DataError, Record, best_hypotheses, read_records, write_records

VOSK_ALTERNATIVES = [
    {"confidence": 228.1, "text": "play jazz", "result": [{"word": "play", "start": 0.1}]},
    {"confidence": 228.1 - math.log(3), "text": "play chess"},
]
VOSK_WEIGHTS = {"play jazz": 0.75, "play chess": 0.25}


def make_result(*confidences, texts="abc", **fields):
    """Return a Google result, in which a confidence of None is omitted."""
    alternatives = [
        {"transcript": text} | ({} if confidence is None else {"confidence": confidence})
        for text, confidence in zip(texts, confidences, strict=False)
    ]
    return {"alternatives": alternatives, **fields}


def compute_weights(record):
    hypotheses = best_hypotheses(record)
    return dict(zip(hypotheses.texts, hypotheses.weights, strict=True))


@pytest.fixture(params=[("a.jsonl", None), ("a.json", 2)], ids=["lines", "indented"])
def read_responses(request, tmp_path):
    name, indent = request.param

    def write_and_read(*responses):
        (tmp_path / name).write_text("\n".join(json.dumps(r, indent=indent) for r in responses))
        return list(read_records(tmp_path / name))

    return write_and_read


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ({"alternatives": VOSK_ALTERNATIVES}, VOSK_WEIGHTS),
        ({"nbest": VOSK_ALTERNATIVES[::-1]}, VOSK_WEIGHTS),
        ({"alternatives": [{"text": "", "confidence": 1.0}]}, {"": 1}),
        ({"alternatives": [{"text": " yes", "confidence": -40}]}, {"yes": 1}),
        (
            {"nbest": [{"text": "a", "probability": 0.2}, {"text": "b", "probability": 0.8}]},
            {"b": 0.8, "a": 0.2},
        ),
        (
            {"nbest": [{"text": t, "score": 0, "confidence": c} for t, c in [("a", 9), ("b", 1)]]},
            {"a": 0.5, "b": 0.5},
        ),
        ({"results": [make_result(0.9, None, None)]}, {"a": 0.9, "b": 0.06, "c": 0.04}),
        ({"response": {"results": [make_result(0.9, 0.0)]}}, {"a": 0.9, "b": 0.1}),
        (make_result(0.9, 0.3), {"a": 0.75, "b": 0.25}),
        (make_result(None, None), {"a": 2 / 3, "b": 1 / 3}),
        (make_result(0.2, None), {"a": 0.5, "b": 0.5}),
        (make_result(0.8, 0.9), {"a": 0.5, "b": 0.5}),
        (make_result(1.0, None), {"a": 1, "b": 0}),
        ({"totalBilledTime": "3s"}, {"": 1}),
        ({"results": [{"alternatives": [{}], "languageCode": "en-us"}]}, {"": 1}),
        (
            {
                "results": [
                    make_result(0.9, None, texts=["play", "lay"]),
                    make_result(None, None, texts=[" some jazz", " chess"]),
                    {"alternatives": [{"words": [{"word": "play", "speakerTag": 1}]}]},
                ]
            },
            {
                "play some jazz": 0.6,
                "play chess": 0.3,
                "lay some jazz": 1 / 15,
                "lay chess": 1 / 30,
            },
        ),
    ],
)
def test_confidences_become_weights(read_responses, tmp_path, response, expected):
    [record] = read_responses(response)
    assert (record.text, record.transcribed, record.weight) == (next(iter(expected)), False, 1)
    assert compute_weights(record) == pytest.approx(expected, abs=1e-5)
    write_records([record], tmp_path / "copy.jsonl")
    assert list(read_records(tmp_path / "copy.jsonl")) == [record]


def test_a_response_can_have_a_transcript_and_labels(read_responses):
    [record] = read_responses({"text": "jazz", "intent": "play", "alternatives": VOSK_ALTERNATIVES})
    assert (record.text, record.intent, record.transcribed) == ("jazz", "play", True)
    assert compute_weights(record) == pytest.approx(VOSK_WEIGHTS)


def test_interim_results_have_no_weight(read_responses):
    records = read_responses(
        {"partial": "play", "partial_result": [{"word": "play", "conf": 1.0}]},
        {"text": "play jazz", "result": [{"word": "play", "conf": 1.0}]},
        {"results": [make_result(None, stability=0.9)]},
        {"results": [make_result(None, is_final=False, stability=0.0)]},
        {"results": [make_result(0.9, isFinal=True)]},
    )
    assert [record.text for record in records] == ["play", "play jazz", "a", "a", "a"]
    assert [record.weight for record in records] == [0, 1, 0, 0, 1]


@pytest.mark.parametrize(
    "fields",
    [
        {"alternatives": ["hello"]},
        {"alternatives": []},
        {"alternatives": [{"type": "name", "text": "hi", "probability": 0.1}]},
        {"results": [{"title": "Alien"}]},
        {"partial": True, "slots": []},
    ],
)
def test_other_uses_of_the_same_keys_are_unchanged(read_responses, fields):
    assert read_responses({"text": "hi"} | fields) == [Record(text="hi", **fields)]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ({"results": [make_result(1, channelTag=n) for n in (1, 2)]}, "audio channels 1, 2"),
        (make_result("0.9"), "'confidence' must be a finite number, not '0.9'"),
        (make_result(math.nan), "'confidence' must be a finite number"),
        (make_result(228.1, None), "all or none"),
        (
            {"alternatives": [{"confidence": 230}, *VOSK_ALTERNATIVES]},
            "'alternatives.0.text' is missing",
        ),
        (make_result(0.5, texts=[7]), "'alternatives.0.text': should be a valid string"),
    ],
)
def test_invalid_responses_are_rejected(read_responses, response, message):
    with pytest.raises(DataError, match=f":1: .*{message}"):
        read_responses(response)


def test_a_response_can_be_passed_as_a_dict():
    assert compute_weights({"alternatives": VOSK_ALTERNATIVES}) == pytest.approx(VOSK_WEIGHTS)
