import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles.pitman_yor import Franchise, iter_events
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support.language_models import LABELS, QUERIES, TEXTS, fit_model, sum_next_word_probs

import slu_prob
from slu_prob.models import KneserNeyLM, PitmanYorLM


@pytest.fixture(scope="module")
def model():
    return fit_model()


@pytest.mark.parametrize("context", ["", "w0", "w1 w0", "unseen w0", "w0 unseen"])
def test_next_word_probabilities_sum_to_one(model, context):
    assert_allclose(sum_next_word_probs(model, context.split()), 1, atol=1e-5)


def test_repetitive_and_empty_texts_give_distributions():
    texts = [["lights", "on"]] * 50 + [["lights", "off"]]
    assert_allclose(sum_next_word_probs(fit_model(texts, [["x"]] * 51), ["lights"]), 1, atol=1e-5)
    assert_allclose(sum_next_word_probs(fit_model([[]], [["x"]]), []), 1, atol=1e-5)


def test_a_word_has_its_mean_probability_over_the_draws(model):
    by_draw = np.array([model.score_words(QUERIES, draw=draw) for draw in range(model.n_draws)])
    assert len(by_draw) == 4
    assert by_draw.std(axis=0).mean() > 0.01
    assert_allclose(model.score_words(QUERIES), logsumexp(by_draw, axis=0) - math.log(4), atol=1e-5)
    assert_allclose(model.score_labels(QUERIES, draw=2).sum(axis=0), by_draw[2, :, 1:].sum(0), 1e-5)
    with pytest.raises(ValueError, match="from 0 to 3, not 4"):
        model.score_samples(QUERIES, draw=4)


def test_a_label_prefers_words_that_are_frequent_under_other_labels():
    model = fit_model([["often"] * 3, ["often", "once"], ["own"]], [["x"], ["x"], ["y"]])
    often, once, unseen = model.score_labels([["often"], ["once"], ["unseen"]], False)[:, 1]
    assert often > once > unseen > -np.inf


@pytest.mark.full
def test_predictions_match_enumeration():
    texts, labels, query = [list("aaa"), list("ab")], [["x"], ["x", "y"]], list("baaza")
    model = fit_model(
        texts, labels, order=2, discount=0.6, strength=0.8, n_sweeps=4000, n_stored=200
    )
    oracle = Franchise(2, 0.6, 0.8, n_outcomes=4)
    seatings, weights = zip(*oracle.enumerate_seatings(iter_events(texts, labels, 2)), strict=True)
    query_events = list(iter_events([query], [["x", "y"]], 2))
    by_seating = [
        [oracle.predict(seating, *event) for event in query_events] for seating in seatings
    ]
    expected = np.average(by_seating, axis=0, weights=weights)
    draws = np.exp([model.score_words([query], draw=k).T.ravel() for k in range(400)])
    assert np.abs((draws.mean(axis=0) - expected) / (draws.std(axis=0) / 20)).max() < 4
    assert set(model.to_datatree().posterior) == {"n_tables"}


def test_arpa_files_hold_one_draw_exactly_and_the_mean_closely(model, tmp_path):
    path = tmp_path / "model.arpa"
    model.to_arpa(path, label="b", draw=1)
    loaded = KneserNeyLM.from_arpa(path).score_samples(QUERIES)
    assert_allclose(loaded, model.score_labels(QUERIES, draw=1)[:, 1], atol=1e-4)
    model.to_arpa(path)
    loaded = KneserNeyLM.from_arpa(path)
    assert_allclose(sum_next_word_probs(loaded, ["w0"]), 1, atol=1e-5)
    assert (
        np.abs(loaded.score_words(QUERIES)[:, 0] - model.score_words(QUERIES)[:, 0]).mean() < 0.01
    )


def test_saved_and_cloned_models_score_the_same(model, tmp_path):
    slu_prob.save(model, tmp_path / "model.slu")
    for copy in slu_prob.load(tmp_path / "model.slu"), clone(model).fit(TEXTS, LABELS):
        assert copy.get_params() == model.get_params()
        assert_array_equal(copy.score_words(QUERIES), model.score_words(QUERIES))


def test_traces_are_exported_to_arviz(model):
    tree = model.to_datatree()
    assert dict(tree.posterior["discount"].sizes) == {"chain": 2, "draw": 6, "layer": 6}
    last = tree.posterior["strength"].sel(layer="labels 1")[-1, -1]
    assert last == model.strengths_[-1, 3]
    assert np.isfinite(tree.sample_stats["lp"]).all()


def test_traced_probes_are_what_the_draws_predict():
    probes = [TEXTS[1][:9], [], ["unseen", "w0", "w1"], *(text[:9] for text in QUERIES[-5:])]
    model = fit_model(probes=probes)
    traced = model.to_datatree().predictions.isel(chain=-1, draw=-1)
    assert traced["probe"][2] == "2: unseen w0 w1"
    assert_allclose(traced["log_probability"], model.score_samples(probes, draw=3), rtol=1e-5)
    alternating = model.score_labels(probes, draw=3)[range(8), [0, 1] * 4]
    assert_allclose(traced["label_log_probability"], alternating, rtol=1e-5)


def test_simulated_texts_have_the_model_s_probabilities():
    model = fit_model([list("ab"), list("ab"), list("b"), list("ba"), []], [["x"]] * 5, n_stored=1)
    generator, n_texts = np.random.default_rng(0), 4000
    texts = [model._simulate_posterior(generator, 1, draw=1)[0][0] for _ in range(n_texts)]
    # No query visits a restaurant twice, except the unigram restaurant, whose weight is small.
    queries = [[], ["b"], ["a", "b"], ["b", "a"], ["a"]]
    expected = n_texts * np.exp(model.score_samples(queries, draw=1))
    assert np.abs((list(map(texts.count, queries)) - expected) / np.sqrt(expected)).max() < 4


def test_a_state_with_many_tables_round_trips_through_packing():
    texts = [[f"w{i}", "the"] for i in range(600)]
    target = PitmanYorLM()._build_target(texts, [["x"]] * 600)
    state = target.sampler.init(jax.random.key(0))
    state = target.unpack_state(target.pack_state(state._replace(tables=state.customers)))
    assert state.tables.max() > 255
    fresh = target.sampler.init(jax.random.key(1))
    for original in state, fresh:
        jax.tree.map(assert_array_equal, target.unpack_state(target.pack_state(original)), original)


@pytest.mark.parametrize(
    "setting",
    [
        {"order": 6},
        {"discount": 1},
        {"discount": 0},
        {"strength": math.nan},
        {"n_sweeps": 2.5},
        {"n_warmup": 12},
        {"n_chains": 0},
        {"discount_prior": (1, 0)},
        {"strength_prior": 3},
        {"probes": ["not tokens"]},
    ],
)
def test_an_invalid_setting_is_named_in_the_error(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        fit_model(**setting)


def test_scores_and_traces_need_a_fit():
    for call in PitmanYorLM().to_datatree, lambda: PitmanYorLM().score_words([["a"]]):
        with pytest.raises(NotFittedError):
            call()
