import jax
import numpy as np
import pytest
from numpyro.infer import MCMC, NUTS
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.base import clone

import slu_prob
from slu_prob.data import DataError, as_records, load_corpus
from slu_prob.inference.optimization.regression import softmax_regression
from slu_prob.models import IntentClassifier
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.bayesian import compare

CUES = {"alarm": ["wake", "snooze"], "music": ["play", "jazz"], "weather": ["rain", "sun"]}


def make_noisy_records(n):
    """Return ``n`` two-word records, with some words drawn from another intent's cues."""
    generator, names = np.random.default_rng(0), list(CUES)
    records = []
    for row in range(n):
        name = names[row % 3]
        word_intents = [
            name if generator.random() < 0.7 else generator.choice(names) for _ in range(2)
        ]
        text = " ".join(generator.choice(CUES[intent]) for intent in word_intents)
        records.append({"text": text, "intent": name, "weight": 2.0 if row % 4 else 0.5})
    return as_records(records)


RECORDS = make_noisy_records(60)
LABELS = np.arange(60) % 3
WEIGHTS = np.array([record.weight for record in RECORDS])


@pytest.fixture(scope="module")
def model():
    return IntentClassifier("bayesian", prior_scale=2, n_components=6).fit(RECORDS)


@pytest.fixture(scope="module")
def components(model):
    return model.scorer_.transform_features(model.feature_extractor_.transform(RECORDS).features)


def test_the_posterior_agrees_with_nuts(model, components):
    """Only differences between intents are identified. The bounds allow for mean-field error."""
    mcmc = MCMC(NUTS(softmax_regression), num_warmup=300, num_samples=2000, progress_bar=False)
    mcmc.run(jax.random.key(0), components, LABELS, WEIGHTS, 3, 2.0)
    exact = np.asarray(mcmc.get_samples()["weights"])
    predictive = softmax(components @ exact, axis=-1).mean(axis=0)
    exact = exact - exact.mean(axis=-1, keepdims=True)

    def measure_errors(fitted):
        draws = fitted.to_datatree(n_draws=2000)["posterior"]["weights"].values[0]
        draws = draws - draws.mean(axis=-1, keepdims=True)
        shift = np.abs(draws.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)
        return shift.max(), draws.std(axis=0) / exact.std(axis=0)

    shift, ratio = measure_errors(model)
    assert shift < 0.25
    assert 0.75 < ratio.min() <= ratio.max() < 1.33
    assert np.abs(np.exp(model.decision_function(RECORDS)) - predictive).max() < 0.05
    # Negative control: unit weights give the likelihood terms the wrong exponents.
    assert (
        measure_errors(clone(model).fit(record.replace(weight=1.0) for record in RECORDS))[0] > 0.5
    )


def test_the_datatree_has_named_weights_and_their_log_likelihood(model, components):
    tree = model.to_datatree(RECORDS, log_likelihood=True, n_draws=7)
    weights = tree["posterior"]["weights"]
    assert dict(weights.sizes) == {"chain": 1, "draw": 7, "component": 6, "intent": 3}
    assert weights["intent"].values.tolist() == list(CUES)
    assert "not a Markov chain" in tree.attrs["inference"]
    expected = log_softmax(components @ weights.values, axis=-1)[..., np.arange(60), LABELS]
    np.testing.assert_allclose(tree["log_likelihood"]["text"], WEIGHTS * expected, atol=1e-4)
    assert "log_likelihood" not in model.to_datatree().children


def test_loo_prefers_the_weaker_prior(model):
    tight_prior = clone(model).set_params(prior_scale=0.05).fit(RECORDS)
    best, worst = compare({"tight": tight_prior, "weak": model}, RECORDS).standings
    assert best.name == "weak"
    assert worst.difference < -worst.difference_error
    [log_likelihood] = model.pointwise(RECORDS).log_likelihood
    assert best.elpd < (logsumexp(log_likelihood, axis=0) - np.log(len(log_likelihood))).sum()

    holdout = compare({"tight": tight_prior, "weak": model}, make_noisy_records(200)[60:])
    assert (holdout.method, holdout.standings[0].name) == ("held-out", "weak")


def test_the_log_likelihood_takes_texts_and_intents_as_fit_does(model):
    records = as_records(RECORDS)
    unlabelled, intents = (
        [record.replace(intent=None) for record in records],
        [record.intent for record in records],
    )
    tree = model.to_datatree(unlabelled, intents, log_likelihood=True)
    expected = model.pointwise(RECORDS).log_likelihood
    np.testing.assert_array_equal(tree["log_likelihood"]["text"], expected)


def test_loaded_and_cloned_models_match_the_original(model, tmp_path):
    slu_prob.save(model, tmp_path / "model")
    for other in slu_prob.load(tmp_path / "model"), clone(model).fit(RECORDS):
        assert other.decide(["jazz rain", "qzx"]) == model.decide(["jazz rain", "qzx"])
        assert other.to_datatree()["posterior"].equals(model.to_datatree()["posterior"])


def test_texts_without_features_get_uniform_probabilities(model):
    np.testing.assert_allclose(model.predict_proba(["", "?!"]), 1 / 3, atol=1e-6)
    assert model.predict_proba([]).shape == (0, 3)


def test_a_pipeline_does_not_list_the_classifier_as_a_sampler(model):
    assert slu_prob.Pipeline(intent_classifier=model).fit(RECORDS).samplers == {}


def test_invalid_calls_raise_descriptive_errors(model):
    for records in None, RECORDS[1:]:
        with pytest.raises(DataError, match="records that the model was fitted to"):
            model.to_datatree(records, log_likelihood=True)
    with pytest.raises(DataError, match="not trained on the intent 'news'"):
        model.pointwise([{"text": "play", "intent": "news"}])
    with pytest.raises(ValueError, match='kind "bayesian"'):
        IntentClassifier().fit(RECORDS).to_datatree()


@pytest.mark.full
@pytest.mark.parametrize(("texts", "intents"), [(["", "?"], "ab"), (["go"], "a"), ("xy", "ab")])
def test_minimal_training_data_fit(texts, intents):
    model = IntentClassifier("bayesian").fit(list(texts), list(intents))
    np.testing.assert_allclose(model.predict_proba(["qzw"]), 1 / len(intents), atol=1e-6)


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize("corpus", ["atis", "snips"])
def test_the_bayesian_classifier_is_nearly_as_accurate_as_the_svm(corpus):
    train, valid = load_corpus(corpus, "train"), load_corpus(corpus, "valid")
    labels = [record.intent for record in valid]
    bayesian, svm = (
        IntentClassifier(k).fit(train).score(valid, labels) for k in ("bayesian", "svm")
    )
    assert bayesian > svm - 0.015


@pytest.mark.full
def test_fits_of_new_shapes_can_run_in_concurrent_threads():
    """Each thread traces a new shape, as when a router fits its folds."""

    def fit_posterior_mean(n_records):
        return IntentClassifier("bayesian", n_components=3).fit(RECORDS[:n_records]).scorer_.mean_

    sizes = [21, 32]
    np.testing.assert_array_equal(
        map_jobs(fit_posterior_mean, sizes, threads=True), list(map(fit_posterior_mean, sizes))
    )
