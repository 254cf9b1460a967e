"""The best hypotheses of n-best lists, confusion networks and lattices, against enumeration."""

import math
from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from slu_prob.data import DataError, Lattice, Record, best_hypotheses, read_records, write_records
from slu_prob.data.speech import lattices

SCALES = st.sampled_from([0.0, 0.05, 1.0, 30.0])
WORDS = st.sampled_from(["a", "b", "a b", "去", None, "!NULL", "</s>"])
SCORES = st.floats(-2000, 50) | st.floats(-2, 0)


def enumerate_paths(node, end, arcs):
    if node == end:
        yield [], 0.0
    for _, next_node, word, score in (arc for arc in arcs if arc[0] == node):
        for words, suffix_score in enumerate_paths(next_node, end, arcs):
            yield ([] if word in (None, "!NULL", "</s>") else [word]) + words, score + suffix_score


def compute_log_probs(paths, scale):
    scores = defaultdict(list)
    for words, score in paths:
        scores[" ".join(" ".join(words).split())].append(scale * score)
    total = logsumexp([score for row in scores.values() for score in row])
    return {text: logsumexp(row) - total for text, row in scores.items()}


def assert_matches_enumeration(paths, record, k, scale):
    hypotheses, expected = best_hypotheses(record, k, scale), compute_log_probs(paths, scale)
    best = sorted(expected.values(), reverse=True)[:k]
    assert len(set(hypotheses.texts)) == len(best)
    assert hypotheses.log_shares == pytest.approx(best, abs=1e-8)
    assert hypotheses.coverage == pytest.approx(np.exp(best).sum())
    assert hypotheses.weights.sum() == pytest.approx(1)
    for row_scale, row in zip((scale, 0.3), hypotheses.log_shares_at([scale, 0.3]), strict=True):
        expected = compute_log_probs(paths, row_scale)
        assert row == pytest.approx([expected[text] for text in hypotheses.texts], abs=1e-8)


@st.composite
def small_lattices(draw):
    """Draw a lattice with shuffled node ids, dead ends, and arcs outside the start-to-end range."""
    nodes = draw(st.permutations(range(7)))
    pairs = st.lists(st.sampled_from(range(7)), min_size=2, max_size=2, unique=True).map(sorted)
    links = [(1, 3), (3, 5), *draw(st.lists(pairs, max_size=10))]
    arcs = [(nodes[i], nodes[j], draw(WORDS), draw(SCORES)) for i, j in links]
    return {"arcs": draw(st.permutations(arcs)), "start": nodes[1], "end": nodes[5]}


@given(small_lattices(), st.sampled_from([1, 3, 100]), SCALES)
def test_a_lattice_sums_over_all_its_paths(lattice, k, scale):
    paths = list(enumerate_paths(lattice["start"], lattice["end"], lattice["arcs"]))
    assert_matches_enumeration(paths, Record(lattice=lattice), k, scale)


@given(st.lists(st.tuples(st.sampled_from(["", "a", "b", "a b"]), SCORES), min_size=1), SCALES)
def test_a_list_merges_its_duplicates(entries, scale):
    paths = [([text], score) for text, score in entries]
    assert_matches_enumeration(paths, Record(nbest=entries), 3, scale)


@pytest.mark.parametrize("seed", range(3))
def test_a_network_with_more_strings_than_the_beam(seed):
    rng = np.random.default_rng(seed)
    bins = [
        dict(zip(["", *rng.choice(list("abcd"), 2, False)], rng.dirichlet([1] * 3), strict=True))
        for _ in range(7)
    ]
    paths = [
        ([word for word, _ in path], sum(math.log(p) for _, p in path))
        for path in product(*(alternatives.items() for alternatives in bins))
    ]
    assert len(compute_log_probs(paths, 1)) > 200
    assert_matches_enumeration(paths, Record(confusion_network=bins), 5, 0.7)


def test_the_best_string_need_not_be_the_best_path():
    record = Record(lattice={"arcs": [(0, 1, "one", -1), (0, 1, "two", -1.5), (0, 1, "two", -1.5)]})
    assert record.text == "two"
    assert best_hypotheses(record, 1, scale=5).texts == ("one",)


def test_a_lattice_with_a_trillion_distinct_strings_is_decoded():
    arcs = [(n, n + 1, word, score) for n in range(40) for word, score in [("a", 0), ("b", -1 - n)]]
    hypotheses = best_hypotheses({"lattice": {"arcs": arcs}}, 3)
    assert [text.split() for text in hypotheses.texts] == [
        list(start.ljust(40, "a")) for start in ("a", "b", "ab")
    ]
    total = sum(math.log1p(math.exp(-1 - n)) for n in range(40))
    assert hypotheses.log_shares == pytest.approx(-np.arange(3) - total)


def test_a_trillion_paths_are_merged_into_few_strings():
    hypotheses = best_hypotheses({"confusion_network": [{"a": 0.5, "": 0.5}] * 40}, 41)
    expected = [math.comb(40, len(text.split())) / 2**40 for text in hypotheses.texts]
    assert np.exp(hypotheses.log_shares) == pytest.approx(expected)
    assert hypotheses.coverage == pytest.approx(1)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"text": " As  typed"}, {" As  typed": 1}),
        ({"nbest": [" As  typed"]}, {" As  typed": 1}),
        ({"text": "said", "nbest": ["a", "b"]}, {"a": 2 / 3, "b": 1 / 3}),
        ({"nbest": [("a  b", 0), ("a b", 0), ("", 0)]}, {"a  b": 2 / 3, "": 1 / 3}),
        ({"confusion_network": []}, {"": 1}),
        ({"confusion_network": [[("a", 0.75), ("b", 0.25)]]}, {"a": 0.75, "b": 0.25}),
        ({"confusion_network": [{}, {"a": 0.75, "b": 0}]}, {"a": 0.75, "": 0.25}),
        ({"confusion_network": [{"a": 0.3, "!null": 0.1}]}, {"a": 0.75, "": 0.25}),
        ({"confusion_network": [[{"word": "a", "score": math.log(0.5)}] * 2]}, {"a": 1}),
        ({"lattice": {"arcs": [{"start": 0, "end": 1}, (1, 2, "[NOISE]")]}}, {"": 1}),
        ({"lattice": {"arcs": [], "start": 0, "end": 0}}, {"": 1}),
    ],
)
def test_small_inputs_have_the_expected_weights(fields, expected):
    hypotheses = best_hypotheses(fields)
    assert dict(zip(hypotheses.texts, hypotheses.weights, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"nbest": []}, "must not be empty"),
        ({"nbest": "abc"}, "should be a list"),
        ({"nbest": {"a", "b"}}, "not a set"),
        ({"nbest": ["a", ("b", -1)]}, "all or none"),
        ({"nbest": [("a", math.nan)]}, "finite"),
        ({"nbest": [("a", -1e308)]}, "too large"),
        ({"nbest": ["a"], "confusion_network": []}, "not both"),
        ({"confusion_network": [{"a": -0.1}]}, "greater than or equal to 0"),
        ({"confusion_network": [{"a": 0.9, "b": 0.9}]}, "sum to 1.8"),
        ({"confusion_network": [[{"word": "a", "score": 0.9}]]}, "log probability"),
        ({"confusion_network": [{"a": 1}] * 1001}, "1,001 words"),
        ({"lattice": {"arcs": []}}, "no arcs"),
        ({"lattice": {"arcs": [(0, 1, "a", -math.inf)]}}, "finite"),
        ({"lattice": {"arcs": [(0, 1), (1, 1)]}}, "cycle through node 1"),
        ({"lattice": {"arcs": [(0, 1), (1, 2), (2, 1), (2, 3)]}}, "cycle"),
        ({"lattice": {"arcs": [(0, 1), (0, 2)]}}, "node 1 or node 2; specify 'end'"),
        ({"lattice": {"arcs": [(0, 1), (2, 3)], "start": 0, "end": 3}}, "no path"),
    ],
)
@pytest.mark.parametrize("text", [None, "said"])
def test_invalid_hypotheses_are_rejected(fields, message, text):
    with pytest.raises(DataError, match=message):
        Record(text=text, **fields)


def test_too_many_arcs_are_rejected(monkeypatch):
    monkeypatch.setattr(lattices, "MAX_ARCS", 3)
    with pytest.raises(DataError, match="4 arcs"):
        Lattice(arcs=[(0, 1)] * 4)


@pytest.mark.parametrize("parameters", [{"k": 0}, {"k": 1.5}, {"scale": -1}, {"scale": math.nan}])
def test_invalid_parameters_are_rejected(parameters):
    with pytest.raises(ValueError, match="must be"):
        best_hypotheses("a", **parameters)


@pytest.mark.parametrize(
    "asr_output",
    [{"nbest": ["a"]}, {"confusion_network": [{"a": 1}]}, {"lattice": {"arcs": [(0, 1, "a")]}}],
)
def test_the_best_hypothesis_is_not_marked_as_a_transcript(tmp_path, asr_output):
    originals = [Record(**asr_output), Record(text="a", **asr_output)]
    write_records(originals, tmp_path / "a.jsonl")
    decoded, transcribed = read_records(tmp_path / "a.jsonl")
    assert [decoded, transcribed] == originals
    assert (decoded.text, decoded.transcribed, transcribed.transcribed) == ("a", False, True)
    assert not decoded.replace(intent="x").transcribed
    assert transcribed.has_hypotheses
    assert transcribed.drop_hypotheses() == Record(text="a")
