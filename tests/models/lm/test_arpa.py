import gzip
import math

import pytest
from numpy.testing import assert_allclose
from oracles.kneser_ney import sample_zipf_texts

from slu_prob.data import DataError
from slu_prob.models.lm import KneserNeyLM

SPECIAL_WORDS = ["<s>", "</s>", "<unk>", "\\<s>", "\\end\\", "東\u3000京", "a\u2028b", "-1.5"]
SPECIAL_WORDS += ["<UNK>", "\\<UNK>"]
TEXTS = [SPECIAL_WORDS, SPECIAL_WORDS[::2], *sample_zipf_texts(200, 100, seed=0)]
QUERIES = [
    [],
    ["unseen"],
    *TEXTS[:20],
    *[[word] for word in SPECIAL_WORDS],
    *sample_zipf_texts(20, 150, seed=1),
]

# "b a c" has neither its prefix nor its suffix, as after pruning; there is no <unk>.
PRUNED = """Comments may come first.
\\data\\
ngram 1=5
ngram 2=1
ngram 3=1

\\1-grams:
-inf <s> -0.5
-1 </s>
-0.7 a -0.25
-0.8 b -0.125
-0.9 c

\\2-grams:
-0.3 <s> a -0.0625

\\3-grams:
-0.1 b a c

\\end\\
"""


@pytest.mark.parametrize("order", [1, 3, 5])
def test_a_round_trip_preserves_the_scores(order, tmp_path):
    model = KneserNeyLM(order).fit(TEXTS, [["x"]] * 50 + [None] * 152)
    path = tmp_path / "model.arpa"
    model.to_arpa(path)
    loaded = KneserNeyLM.from_arpa(path)
    assert (loaded.order, loaded.vocabulary_) == (order, model.vocabulary_)
    assert_allclose(loaded.score_samples(QUERIES), model.score_samples(QUERIES), atol=1e-4)

    model.to_arpa(path, label="x")
    path.write_bytes(path.read_bytes().replace(b"\t", b"  ").replace(b"\n", b"\r\n"))
    scores = KneserNeyLM.from_arpa(path).score_samples(QUERIES)
    assert_allclose(scores, model.score_labels(QUERIES)[:, 0], atol=1e-4)


def test_a_pruned_file_gives_the_hand_computed_scores(tmp_path):
    path = tmp_path / "pruned.arpa"
    path.write_text(PRUNED)
    texts = [["b", "a", "c"], ["a", "b"], ["unseen"]]
    expected = [
        (-0.5 - 0.8) + (-0.125 - 0.7) - 0.1 - 1,
        -0.3 + (-0.0625 - 0.25 - 0.8) + (-0.125 - 1),
        (-0.5 - 99) - 1,
    ]
    for _ in range(2):
        model = KneserNeyLM.from_arpa(path)
        assert_allclose(model.score_samples(texts) / math.log(10), expected, atol=1e-5)
        model.to_arpa(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "not an ARPA file"),
        ("\\end\\", "", "truncated"),
        ("ngram 2=1", "ngram 2=2", ":20: expected n-gram counts"),
        ("ngram 2=1", "bigrams", ":4: expected 'ngram N=COUNT'"),
        ("-0.9 c", "high c", ":12: expected a log probability"),
        ("-0.9 c", "0.9 c", ":12: expected a log probability"),
        ("-0.9 c", "-0.9 c nan", ":12: expected a log probability"),
        ("b a c", "b a", ":18: expected a log probability, 3 word"),
        ("b a c", "b a d", ":18: the word 'd' is not among"),
    ],
)
def test_a_malformed_file_is_rejected_with_its_line_number(old, new, message, tmp_path):
    path = tmp_path / "bad.arpa"
    path.write_text(PRUNED.replace(old, new))
    with pytest.raises(DataError, match=message):
        KneserNeyLM.from_arpa(path)


def test_upper_case_unk_is_the_unknown_word_in_every_order(tmp_path):
    path = tmp_path / "upper.arpa"
    path.write_text(PRUNED.replace(" a", " <UNK>"))
    model = KneserNeyLM.from_arpa(path)
    assert list(model.vocabulary_) == ["b", "c"]
    expected = [(-0.5 - 0.8) + (-0.125 - 0.7) - 0.1 - 1, -0.3 + (-0.0625 - 0.25 - 1)]
    scores = model.score_samples([["b", "unseen", "c"], ["<UNK>"]])
    assert_allclose(scores / math.log(10), expected, atol=1e-5)


def test_a_gzip_suffix_selects_compression(tmp_path):
    plain, compressed = tmp_path / "model.arpa", tmp_path / "model.arpa.gz"
    compressed.write_bytes(gzip.compress(PRUNED.encode()))
    model = KneserNeyLM.from_arpa(compressed)
    assert list(model.vocabulary_) == ["a", "b", "c"]
    model.to_arpa(plain)
    model.to_arpa(compressed)
    content = compressed.read_bytes()
    assert gzip.decompress(content) == plain.read_bytes()
    for corrupt in content[:-20], content[:24] + content[40:], plain.read_bytes():
        compressed.write_bytes(corrupt)
        with pytest.raises(DataError, match=r"model\.arpa\.gz: "):
            KneserNeyLM.from_arpa(compressed)


def test_a_failed_export_leaves_no_file(tmp_path):
    model = KneserNeyLM().fit([["new york"]], [["city"]])
    with pytest.raises(DataError, match="'new york'"):
        model.to_arpa(tmp_path / "model.arpa")
    with pytest.raises(ValueError, match=r"no model for 'town'.*city"):
        model.to_arpa(tmp_path / "model.arpa", label="town")
    assert not list(tmp_path.iterdir())
