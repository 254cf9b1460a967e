"""Alignment of a transcript's labels to ASR hypotheses."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slu_prob.data import Record, Slot, carry_labels, flat_tree, format_tree, tree_of
from slu_prob.data.formats.brackets import ANNOTATION_KEY, parse_annotated_record


def parse_annotation(notation):
    return parse_annotated_record({ANNOTATION_KEY: notation})


@pytest.mark.parametrize(
    ("transcript", "hypothesis"),
    [
        ("some [food : thai] food", "some [food : tie] food"),
        ("some [food : thai] food", "some food"),
        ("some [food : thai] food", ""),
        ("[food : north american] food", "uh [food : north uh american] uh food"),
        ("[food : north american] food", "[food : american] food"),
        ("a [food : thai]", "[food : Thai] food"),
        ("[price : cheap] food", "a [price : chip] food"),
        ("a [food : gastropub] now", "a [food : gastro pub] now"),
        ("[price : cheap] [food : italian] food", "[food : italy] food"),
        ("[city : rome] [city : paris]", "[city : roam] [city : paris]"),
        ("我要去[city : 上海]玩", "要去[city : 伤海]玩"),
        ("[city : 서울]에 가자", "음 [city : 서울]에 가"),
        ("at [hour : 7][half : pm]", "it [hour : 7][half : pm]"),
    ],
)
def test_slots_are_aligned_to_the_hypothesis_words(transcript, hypothesis):
    expected = parse_annotation(hypothesis)
    [aligned] = carry_labels(parse_annotation(transcript), [expected.text])
    assert aligned.slots == (expected.slots or ())


def test_other_fields_are_preserved():
    fields = {"intent": "x", "partial": True, "facets": {"f": ["v"]}, "state": "s", "call": 3}
    record = Record(text="a b", slots=[Slot("t", 2, 3)], nbest=["b"], **fields)
    expected = Record(text="b", slots=[Slot("t", 0, 1)], transcribed=False, **fields)
    assert carry_labels(record, ["b"]) == [expected]
    assert carry_labels(Record(text="a"), ["b"])[0].slots is None


def test_a_tree_stays_nested():
    record = Record(
        text="to my home now", tree="[IN:GO to [SL:TO [IN:HOME [SL:WHO my ] home ] ] now ]"
    )
    assert [
        aligned.tree for aligned in carry_labels(record, ["two my dome now", "to home", "to now"])
    ] == [
        "[IN:GO two [SL:TO [IN:HOME [SL:WHO my ] dome ] ] now ]",
        "[IN:GO to [SL:TO [IN:HOME home ] ] ]",
        "[IN:GO to now ]",
    ]


TEXTS = st.text("ab 去'é\u0301\u200b[", max_size=14)


@given(TEXTS, TEXTS, st.sets(st.integers(0, 14)))
def test_aligned_labels_are_always_valid(transcript, hypothesis, offsets):
    boundaries = sorted(offset for offset in offsets if offset <= len(transcript))
    spans = [(i, j) for i, j in pairwise(boundaries) if {"a", "b"} & set(transcript[i:j])]
    slots = [Slot(f"s{i:02}", i, j) for i, j in spans]
    tree = format_tree(flat_tree(transcript, None, slots), transcript)
    record = Record(text=transcript, slots=slots, tree=tree)
    aligned, self_aligned = carry_labels(record, [hypothesis, transcript])
    assert aligned.replace() == aligned
    assert [slot.type for slot in aligned.slots] == sorted({slot.type for slot in aligned.slots})
    assert (self_aligned.slots, tree_of(self_aligned)) == (record.slots, tree_of(record))
