import pytest
from support.tagged_records import get_surface_forms, make_record

from slu_prob.data import as_records
from slu_prob.data.tokens import tokenize_batch
from slu_prob.models import SemiCRFTagger
from slu_prob.models.annotation.literals import (
    find_literals,
    find_split_separators,
    merge_literal_tokens,
)
from slu_prob.models.taggers import Pin

RATINGS = [make_record("rated at least ", (str(n), "rating")) for n in range(1, 10)]
TIMES = [
    make_record("wake me at ", (str(hour), "hour"), ":", (minute, "minute"))
    for hour in range(1, 10)
    for minute in ("15", "30")
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("8.5, 8:30 or 3/4.", ["8.5", "8:30", "3/4"]),
        ("$1,250.50 or 1.250,5 or 8,5", ["1,250.50", "1.250,5", "8,5"]),
        ("-8 or .5 or (+2)", ["-8", ".5", "+2"]),
        ("3-5 pm, 1980-85, rooms 1,2,3, 1990,1991 and no.5", []),
    ],
)
def test_literals_are_distinguished_from_ranges_and_lists(text, expected):
    assert [text[literal.start : literal.end] for literal in find_literals(text)] == expected


def test_a_merged_literal_is_one_token_with_its_leading_integer():
    texts = ["1.5kg or 1,250", "8.5", "-3 v1.5x2.5"]
    literals = {row: find_literals(texts[row]) for row in (0, 2)}
    tokens = merge_literal_tokens(tokenize_batch(texts), literals)
    assert " ".join(tokens.words[n] for n in tokens.ids) == "1kg or 1250 8 . 5 3 v1x2"
    assert tokens.lengths.tolist() == [3, 3, 2]
    assert tokens.ends.tolist() == [5, 8, 14, 1, 2, 3, 2, 11]


def test_a_rare_split_is_an_annotation_error():
    whole = [make_record("wake me at ", ("8:30", "time"))] * 20
    assert find_split_separators(as_records(whole + TIMES[:1])) == []
    assert find_split_separators(as_records(whole + TIMES)) == [":"]


@pytest.fixture(scope="module")
def tagger():
    return SemiCRFTagger().fit((RATINGS + TIMES) * 2)


@pytest.mark.parametrize("split_separators", [[":"], None])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rated at least 8.5", [("8.5", "rating")]),
        ("rated at least -8", [("-8", "rating")]),
        ("wake me at 8:30", [("8", "hour"), ("30", "minute")]),
    ],
)
def test_a_literal_is_split_only_as_in_training(
    tagger, monkeypatch, split_separators, text, expected
):
    assert tagger.split_separators_ == [":"]
    monkeypatch.setattr(tagger, "split_separators_", split_separators)
    assert get_surface_forms(text, tagger.predict(["", text])[1]) == expected


def test_a_pin_may_split_a_literal(tagger):
    [spans] = tagger.predict(["rated at least 8.5"], pins=[[Pin("rating", 17, 18)]])
    assert ("rating", 17, 18, 1) in spans


def test_a_literal_that_the_tagger_has_learned_keeps_its_tokens_and_is_never_split():
    times = [make_record("add ", (f"{n}:30", "time")) for n in range(1, 10)]
    counts = [make_record("add ", (str(n), "count")) for n in range(1, 10)]
    tagger, text = SemiCRFTagger().fit((times + counts) * 2), "add 11:45"
    [(best, likely)], [frames] = tagger.tag([text], 1e-9), tagger.k_best([text], 13)
    assert get_surface_forms(text, best) == [("11:45", "time")]
    spans = [*likely, *(slot for frame in frames for slot in frame.slots)]
    assert {offset for span in spans for offset in (span.start, span.end)} <= {0, 3, 4, 9}
