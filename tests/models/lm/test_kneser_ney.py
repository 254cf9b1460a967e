import logging
import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles.kneser_ney import Oracle, sample_zipf_texts
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from support.language_models import sum_next_word_probs

from slu_prob.data import DataError
from slu_prob.models.lm import KneserNeyLM

TEXTS = sample_zipf_texts(600, 300, seed=0)
LABELS = [["rare"], *random.Random(0).choices([["a"], ["b"], ["b", "a", "b"], [], None], k=599)]
QUERIES = [[], ["unseen"], *TEXTS[:30], *sample_zipf_texts(40, 400, seed=1)]


def make_oracle(order, label=None):
    texts = [t for t, row in zip(TEXTS, LABELS, strict=True) if label in [None, *(row or [])]]
    return Oracle(texts, order, {word for text in TEXTS for word in text})


@pytest.fixture(scope="module")
def model():
    return KneserNeyLM(3).fit(TEXTS, LABELS)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
def test_every_model_matches_the_oracle(order):
    model = KneserNeyLM(order).fit(TEXTS, LABELS)
    oracles = [make_oracle(order, label) for label in ["a", "b", "rare"]]
    assert model.labels_ == ["a", "b", "rare"]
    assert_allclose(model.discounts_[1:], [oracle.discounts for oracle in oracles])
    assert model.fell_back_[3].all()
    assert not model.fell_back_[0].all()
    for boundaries in (True, False):
        expected = [[oracle.score(text, boundaries) for oracle in oracles] for text in QUERIES]
        assert_allclose(model.score_labels(QUERIES, boundaries), expected, atol=1e-4)
    expected = list(map(make_oracle(order).score, QUERIES))
    assert_allclose(model.score_samples(QUERIES), expected, atol=1e-4)


def test_without_the_modification_each_order_has_one_discount(model):
    single = KneserNeyLM(3, modified=False).fit(TEXTS, LABELS)
    assert_array_equal(single.discounts_, model.discounts_[..., [0, 0, 0]])
    assert_allclose(sum_next_word_probs(single, ["w0"]), 1, atol=1e-5)


@pytest.mark.parametrize("context", ["", "w0", "w1 w0", "unseen w0", "w0 unseen"])
def test_next_word_probabilities_sum_to_one(model, context):
    assert_allclose(sum_next_word_probs(model, context.split()), 1, atol=1e-5)


def test_tiny_data_falls_back_with_a_warning_and_sums_to_one(caplog):
    texts = [["lights", "on"]] * 50 + [["lights", "off"]]
    with caplog.at_level(logging.WARNING):
        model = KneserNeyLM(3).fit(texts)
    assert model.fell_back_.all()
    assert "discounts for order 1, 2, 3; falling back" in caplog.text
    assert_allclose(sum_next_word_probs(model, ["lights"]), 1, atol=1e-5)


def test_a_zero_discount_falls_back_so_unseen_words_have_nonzero_probability():
    # Counts 1 (</s>), 2, 3, 3 make the second discount 2 − 3 · 1/3 · 2 = 0.
    model = KneserNeyLM(1).fit([list("aabbbccc")])
    assert model.fell_back_.all()


def test_an_unknown_word_is_finite_and_counted():
    model = KneserNeyLM().fit([["play", "jazz"]])
    known, one_unknown, two_unknown = model.score_samples(
        [["play", "jazz"], ["play", "polka"], ["play", "a", "b"]]
    )
    assert known > one_unknown > two_unknown > -np.inf


def test_literal_markers_are_ordinary_words():
    def score_with_words(a, b, c):
        model = KneserNeyLM().fit([["x", a, b], [c, a], [b, "x"]])
        return model.score_samples([[a, b], [c], ["x", b, a], ["unseen"]])

    assert_array_equal(score_with_words("<s>", "</s>", "<unk>"), score_with_words("a", "b", "c"))


def test_scores_are_equal_unbatched_batched_and_across_windows(model):
    long_text = [word for text in TEXTS for word in text] * 15
    batch = model.score_labels([*QUERIES, long_text, *QUERIES])
    unbatched = np.concatenate([model.score_labels([text]) for text in QUERIES])
    assert_allclose(batch[: len(QUERIES)], unbatched, atol=1e-5)
    assert_allclose(batch[-len(QUERIES) :], unbatched, atol=1e-5)
    assert_allclose(batch[len(QUERIES), 2], make_oracle(3, "rare").score(long_text), rtol=1e-6)


def test_lengths_share_compilations(model, compilations):
    for length in range(200):
        model.score_labels([["w0"] * length])
    assert len(compilations) <= 2


def test_hundreds_of_labels_are_stored_sparsely():
    model = KneserNeyLM(3).fit(TEXTS, [[f"{number % 300:03}"] for number in range(600)])
    expected = Oracle(TEXTS[299::300], 3, model.vocabulary_)
    assert_allclose(model.score_labels(QUERIES)[:, 299], list(map(expected.score, QUERIES)), 1e-5)
    assert len(model.table_["log_ratios"]) < 5 * len(model.table_["words"])


def test_empty_inputs(model):
    assert model.score_labels([]).shape == (0, 3)
    assert_array_equal(model.score_labels([[]], boundaries=False), [[0, 0, 0]])
    blank = KneserNeyLM(5).fit([[]])
    assert blank.score_labels([["a"]]).shape == (1, 0)
    assert_allclose(blank.score_samples([["a"]]), Oracle([[]], 5, []).score(["a"]), 1e-5)


def test_copies_score_the_same_and_a_refit_resets_the_state(model):
    expected = model.score_labels(QUERIES)
    assert_array_equal(
        KneserNeyLM.from_state(*model.export_state()).score_labels(QUERIES), expected
    )
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.score_labels(QUERIES), expected)
    fresh = KneserNeyLM(3).fit(TEXTS[:9])
    assert_array_equal(copy.fit(TEXTS[:9]).score_samples(QUERIES), fresh.score_samples(QUERIES))


def test_a_grid_search_finds_that_context_helps():
    search = GridSearchCV(KneserNeyLM(), {"order": [1, 2]}, cv=2).fit([list("abc"), list("de")] * 9)
    assert search.best_params_ == {"order": 2}


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ([], None, "at least one text"),
        (["play jazz"], None, "list of tokens"),
        ([[1, 2]], None, "must be a string"),
        ([["a"]], [["x"], ["y"]], "`labels` has 2 entries for 1 texts"),
        ([["a"]], ["comedy"], "list of strings or None"),
        ([["a"]], [[3]], "list of strings or None"),
    ],
)
def test_invalid_data_is_rejected(texts, labels, message):
    with pytest.raises(DataError, match=message):
        KneserNeyLM().fit(texts, labels)


@pytest.mark.parametrize("order", [0, 6, 2.5, "3"])
def test_an_invalid_order_is_rejected(order):
    with pytest.raises(ValueError, match="from 1 to 5"):
        KneserNeyLM(order).fit(TEXTS)


def test_scoring_needs_a_fit():
    with pytest.raises(NotFittedError):
        KneserNeyLM().score_samples([["a"]])
