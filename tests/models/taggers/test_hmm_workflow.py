"""The HMM's Bayesian workflow, checked against enumeration where that is tractable."""

from collections import defaultdict
from itertools import pairwise, product

import numpy as np
import pytest
from arviz_stats.base import array_stats
from oracles.hmm import (
    BOUNDARY,
    Franchise,
    encode_tags,
    enumerate_segmentations,
    make_letter_record,
)
from sklearn.base import clone
from statistical.test_hmm_posterior import LABELLED, PINNED, RECORDS, TYPES

import slu_prob
from experiments.accuracy import sbc_hmm
from slu_prob.data import DataError
from slu_prob.models.bayesian import compare
from slu_prob.models.bayesian.sbc import calibrate
from slu_prob.models.taggers import HMMTagger

PROBES = ["a b", "c", "b unheard a 7"]
COMPLETE = [make_letter_record(*utterance) for utterance in LABELLED]
ALPHA = 0.7
FIXED = {"transition_concentration": ALPHA, "emission_concentration": ALPHA}
TOLERANCE = 4  # Monte Carlo standard errors


@pytest.fixture(scope="module")
def tagger():
    return HMMTagger(n_sweeps=210, n_warmup=10, probes=PROBES, random_state=0).fit(RECORDS)


def test_pointwise_likelihoods_match_enumeration():
    records = [*RECORDS[:3], {"text": "a b c", "weight": 2}, "b"]
    plain_hmm = HMMTagger(backoff=False, trace_rows=True, n_sweeps=6, random_state=0, **FIXED)
    tree = plain_hmm.fit(records).to_datatree(records, log_likelihood=True)

    def compute_likelihood(words, spans):
        tags = encode_tags(len(words), spans)
        transitions = [
            f"{a} -> {'inside' if 'inside' in b else b}"
            for a, b in pairwise([BOUNDARY, *tags, BOUNDARY])
            if "before" not in a
        ]
        emissions = [f"{tag} -> {word}" for tag, word in zip(tags, words, strict=True)]
        transitions = tree.posterior["transition"].sel(transition_cell=transitions).values
        emissions = tree.posterior["emission"].sel(emission_cell=emissions).values
        return transitions.prod(axis=-1, dtype=float) * emissions.prod(axis=-1, dtype=float)

    expected = [
        compute_likelihood(*LABELLED[0]) ** 2,
        compute_likelihood(*LABELLED[2]),
        sum(
            compute_likelihood("cb", spans)
            for spans in enumerate_segmentations(2, TYPES)
            if PINNED in spans
        ),
        sum(compute_likelihood("abc", spans) for spans in enumerate_segmentations(3, TYPES)) ** 2,
        sum(compute_likelihood("b", spans) for spans in enumerate_segmentations(1, TYPES)),
    ]
    actual = tree.log_likelihood["text"].values
    assert actual == pytest.approx(np.log(np.stack(expected, axis=-1)), abs=1e-3)


def test_loo_prefers_the_less_concentrated_prior():
    records = [{**RECORDS[0], "weight": 1}] * 12 + RECORDS[1:]
    settings = {"concentration_spread": 0.1, "n_sweeps": 120, "n_warmup": 20, "random_state": 0}
    models = {
        name: HMMTagger(concentration_median=median, **settings).fit(records)
        for name, median in [("concentrated", 1000), ("diffuse", 3)]
    }
    best, worst = compare(models, records).standings
    assert best.name == "diffuse"
    assert worst.difference < -2 * worst.difference_error
    with pytest.raises(DataError, match="differs from the training data"):
        compare(models, records[1:])


def test_the_last_probe_trace_is_what_that_draw_predicts(tagger):
    last = clone(tagger).set_params(n_chains=1, n_stored=1).fit(RECORDS)
    traced = last.to_datatree().predictions.isel(chain=0, draw=-1).sel(probe=PROBES)
    slots = [sum(span.probability for span in spans) for spans in last.predict_spans(PROBES, 1e-9)]
    [batch] = last._iter_batches(PROBES, None)
    assert traced["expected_slots"].values == pytest.approx(slots, abs=1e-4)
    expected = last._log_normaliser(batch.utterances)
    assert traced["log_probability"].values == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("probes", ["a b", [], ["a", " "], [3]])
def test_probes_must_be_texts(probes):
    with pytest.raises(ValueError, match="probes"):
        HMMTagger(probes=probes).fit(RECORDS)


def is_among(simulated, utterances):
    spans = tuple((s.type, s.start // 2, s.end // 2 + 1) for s in simulated.slots)
    return (simulated.text.replace(" ", ""), spans) in utterances


@pytest.mark.full
def test_prior_utterances_share_their_rows():
    """Two utterances from one prior draw are equal more often than two from independent draws."""
    short = [
        (w, spans)
        for w in ["a", "b", "c", "ab", "ca"]
        for spans in enumerate_segmentations(len(w), TYPES)
    ]
    franchise = Franchise(LABELLED, "abc", TYPES, defaultdict(lambda: ALPHA))
    exact = sum(franchise.compute_likelihood([utterance, utterance]) for utterance in short)
    independent = sum(franchise.compute_likelihood([utterance]) ** 2 for utterance in short)

    simulate, generator = (
        HMMTagger(**FIXED)._make_prior_simulator(COMPLETE),
        np.random.default_rng(0),
    )
    pairs = [simulate(generator, 2)[0] for _ in range(3000)]
    frequency = np.mean([first == second and is_among(first, short) for first, second in pairs])
    error = np.sqrt(exact * (1 - exact) / len(pairs))
    assert abs(frequency - exact) < TOLERANCE * error < exact - independent


def test_posterior_utterances_have_their_predictive_probability():
    franchise = Franchise(LABELLED, "abc", TYPES, defaultdict(lambda: ALPHA))
    fitted = HMMTagger(n_sweeps=200, n_stored=100, random_state=0, **FIXED).fit(COMPLETE)
    generator = np.random.default_rng(0)
    corpora = [fitted._simulate_posterior(generator, 10, draw)[0] for draw in range(200)]
    new = [
        (w, spans)
        for w in map("".join, product("ab", "ac"))
        for spans in enumerate_segmentations(2, TYPES)
    ]
    for event in [LABELLED[:1], LABELLED[2:], new]:
        utterances = {(words, tuple(spans)) for words, spans in event}
        joint = sum(
            franchise.compute_likelihood([*LABELLED, utterance]) for utterance in utterances
        )
        frequencies = np.mean(
            [[is_among(r, utterances) for r in corpus] for corpus in corpora], axis=1
        )
        error = frequencies.mean() - joint / franchise.compute_likelihood(LABELLED)
        assert abs(error) < TOLERANCE * array_stats.mcse(frequencies.reshape(2, -1))


def test_predictive_checks_detect_a_prior_data_conflict():
    records = [make_letter_record("ab", [("x", 0, 1), ("x", 1, 2)])] * 30 + COMPLETE
    strong_prior = HMMTagger(concentration_median=100, concentration_spread=0.1, random_state=0)
    prior_p_values = strong_prior.prior_predictive_check(records, n_replicates=20).p_values
    posterior_p_values = (
        HMMTagger(random_state=0).fit(records).posterior_predictive_check(20).p_values
    )
    assert prior_p_values["share of words in slots"] == 0
    assert 0.05 < posterior_p_values["share of words in slots"] < 0.95


def test_a_saved_tagger_simulates_and_resumes_like_the_original(tagger, tmp_path):
    slu_prob.save(tagger, tmp_path / "hmm.slu")
    loaded = slu_prob.load(tmp_path / "hmm.slu")
    assert loaded.simulate(5, random_state=0) == tagger.simulate(5, random_state=0)
    assert loaded.chains_["ends"]
    longer = clone(tagger).set_params(n_sweeps=230).fit(RECORDS)
    assert loaded.extend(RECORDS, n_sweeps=20).traces_.keys() == longer.traces_.keys()
    for name, trace in longer.traces_.items():
        np.testing.assert_array_equal(loaded.traces_[name], trace)


def test_alternative_priors_shift_the_concentrations(tagger):
    shifts = tagger.prior_sensitivity(RECORDS).shifts
    shift_by_prior = {s.prior: s.shift for s in shifts if s.quantity == "class_concentration[all]"}
    assert shift_by_prior["concentrations / 10"] < 0 < shift_by_prior["concentrations * 10"]


@pytest.mark.parametrize(
    ("name", "n_replications"),
    [("HMM with back-off", 40), pytest.param("textbook HMM", 800, marks=pytest.mark.full)],
)
def test_simulation_based_calibration(name, n_replications):
    assert calibrate(sbc_hmm.CASES[name], n_replications).passed
    assert not calibrate(sbc_hmm.BROKEN[name], n_replications).passed
