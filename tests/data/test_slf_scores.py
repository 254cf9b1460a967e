"""The scores of HTK's, SRILM's and PocketSphinx's lattices, against an enumeration of paths."""

import math
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest

from slu_prob.data import DataError, Record, best_hypotheses, read_lattice
from slu_prob.models.asr import HypothesisWeigher

N_NODES = 6
SCALE_NAMES = {
    **{"a": "acscale", "l": "lmscale", "n": "ngscale"},
    **{"r": "prscale", "ds": "duscale", "x3": "x3scale"},
}


@pytest.fixture
def read_slf(tmp_path):
    def write_and_read(*lines):
        (tmp_path / "a.slf").write_text("\n".join(lines))
        return Record(lattice=read_lattice(tmp_path / "a.slf"))

    return write_and_read


def sample_links(rng):
    """Return the node pairs of a random acyclic graph that contains a chain through every node."""
    pairs = combinations(range(N_NODES), 2)
    return [(start, end) for start, end in pairs if end == start + 1 or rng.random() < 0.6]


def enumerate_paths(links, node=0):
    if node == N_NODES - 1:
        yield []
    for index, (start, end) in enumerate(links):
        if start == node:
            yield from ([index, *suffix] for suffix in enumerate_paths(links, end))


def format_fields(fields):
    return " ".join(f"{name}={value}" for name, value in fields.items())


def assert_matches_paths(record, paths, path_weights, link_words):
    expected = defaultdict(float)
    for path, weight in zip(paths, path_weights / path_weights.sum(), strict=True):
        expected[" ".join(link_words[i] for i in path if link_words[i].isalpha())] += weight
    hypotheses = best_hypotheses(record, k=100)
    actual = dict(zip(hypotheses.texts, np.exp(hypotheses.log_shares), strict=True))
    assert actual == pytest.approx({text: p for text, p in expected.items() if p}, rel=1e-8)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("base", [math.e, 10, 1.5, 0])
@pytest.mark.parametrize("is_srilm", [False, True])
def test_path_weights_are_products_of_scaled_likelihoods(read_slf, is_srilm, base, seed):
    rng = np.random.default_rng(seed)
    links = sample_links(rng)
    link_words = rng.choice(["one", "two", "!NULL", "-pau-", "</s>", "[noise]"], len(links))
    likelihoods = [{name: rng.uniform(0.1, 1) for name in SCALE_NAMES} for _ in links]
    if seed == 0:
        likelihoods[0]["l"] = 0
    scales, word_factor = {name: rng.uniform(0.5, 3) for name in SCALE_NAMES}, 0.3

    def encode_likelihood(value):
        return value if base == 0 else math.log(value, base) if value else "-inf"

    header = {"VERSION": "1.1" if is_srilm else "1.0", "base": base, "L": len(links)}
    header["wdpenalty"] = encode_likelihood(word_factor) if is_srilm else math.log(word_factor)
    lines = [format_fields(header | {SCALE_NAMES[name]: scale for name, scale in scales.items()})]
    for index, (start, end) in enumerate(links):
        scores = {name: encode_likelihood(value) for name, value in likelihoods[index].items()}
        lines.append(f"J={index} S={start} E={end} W={link_words[index]} {format_fields(scores)}")

    unpenalized = {"!NULL", "-pau-", "</s>"} if is_srilm else {"!NULL"}
    link_weights = np.array(
        [
            math.prod(row[name] ** scales[name] for name in row)
            * (1 if word in unpenalized else word_factor)
            for row, word in zip(likelihoods, link_words, strict=True)
        ]
    )
    paths = list(enumerate_paths(links))
    path_weights = np.array([link_weights[path].prod() for path in paths])
    assert_matches_paths(read_slf(*lines), paths, path_weights, link_words)


@pytest.mark.parametrize("seed", range(6))
def test_link_posteriors_reproduce_the_distribution_over_paths(read_slf, seed):
    rng = np.random.default_rng(seed)
    links = sample_links(rng)
    node_words = ["!SENT_START", *rng.choice(["one", "two", "!NULL"], N_NODES - 2), "!SENT_END"]
    link_weights = rng.uniform(0.1, 1, len(links))
    link_weights[links.index((2, 3))] *= seed % 2  # posteriors can underflow to 0
    paths = list(enumerate_paths(links))
    path_weights = np.array([link_weights[path].prod() for path in paths])
    lines = [f"N={N_NODES} L={len(links)}", *(f"I={n} W={w} v=2" for n, w in enumerate(node_words))]
    for index, (start, end) in enumerate(links):
        posterior = path_weights[[index in path for path in paths]].sum() / path_weights.sum()
        lines.append(f"J={index} S={start} E={end} a={rng.uniform(-900, 0)} p={posterior}")
    link_words = [node_words[end] for _, end in links]
    assert_matches_paths(read_slf(*lines), paths, path_weights, link_words)


@pytest.mark.parametrize(
    ("header", "winner", "loser"),
    [
        ("VERSION=1.0", "a=-104 p=0.99", "a=-100 p=0.01"),
        ("VERSION=1.1 ngscale=0", "a=-1 n=-9", "a=-2 n=-1"),
        ("VERSION=1.1", "l=-2 n=-1", "l=-1 n=-9"),
        ("VERSION=1.1 lmscale=0", "a=-1 l=-inf", "a=-2 l=0"),
        ("VERSION=1.1", "a=-1 ds=-9 x1=-9", "a=-2"),
        ("VERSION=1.1", "a=-1 l=-1 p=0.1", "a=-2 l=-1 p=0.9"),
        ("VERSION=1.1", "a=-1", "a=-2 p=0.9"),
    ],
)
def test_only_the_applicable_scores_decide(read_slf, header, winner, loser):
    record = read_slf(header, "L=2", f"J=0 S=0 E=1 W=yet {loser}", f"J=1 S=0 E=1 W=yes {winner}")
    assert record.text == "yes"


def test_a_link_score_overrides_the_score_of_its_node(read_slf):
    nodes = ["N=2 L=2", "I=0", "I=1 a=-5"]
    assert read_slf(*nodes, "J=0 S=0 E=1 W=yet", "J=1 S=0 E=1 W=yes a=-1").text == "yes"


def test_posteriors_that_were_not_computed_are_rejected(read_slf):
    assert read_slf("L=2", "J=0 S=0 E=1 W=a p=1", "J=1 S=1 E=2 W=b p=1").text == "a b"
    with pytest.raises(DataError, match=r"slf:2: every link has p=1.* hyp\(\)"):
        read_slf("L=2", "J=0 S=0 E=1 W=a p=1", "J=1 S=0 E=1 W=b p=1")


@pytest.mark.parametrize(("scale", "expected_log_odds"), [(None, 2), (1, 24), (0.5, 12)])
def test_the_default_scale_is_the_reciprocal_of_lmscale(read_slf, scale, expected_log_odds):
    record = read_slf("lmscale=12 L=2", "J=0 S=0 E=1 W=a a=-9 l=-1", "J=1 S=0 E=1 W=b a=-21 l=-2")
    (_, first), (_, second) = HypothesisWeigher(scale=scale).fit().weigh(record.to_dict())
    assert math.log(first / second) == pytest.approx(expected_log_odds)
