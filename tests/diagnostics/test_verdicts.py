"""Verdicts and recommendations on synthetic traces with known properties."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter

from slu_prob.diagnostics.quantities import Quantity
from slu_prob.diagnostics.recommendations import RunSettings
from slu_prob.diagnostics.samplers import SamplerDiagnosis
from slu_prob.diagnostics.verdicts import Status
from slu_prob.models.bayesian import Trace

MODE_OFFSETS = np.array([[0], [0], [1], [1]])


def simulate_chains(n_draws=1000, n_chains=4, rho=0.0, seed=0):
    """Simulate stationary AR(1) chains of unit variance and ESS (1 - rho) / (1 + rho) per draw."""
    noise = np.random.default_rng(seed).normal(size=(n_chains, n_draws + 5000))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[:, -n_draws:]


def diagnose_draws(structure, predictions=None, n_warmup=None, **statistics):
    n_chains, n_draws = structure.shape[:2]
    if predictions is None:
        predictions = simulate_chains(n_draws, n_chains, seed=99)
    theta = Trace(structure, "level" if structure.ndim == 3 else None)
    traces = {"theta": theta, "probe": Trace(predictions, group="predictions")}
    traces |= {name: Trace(values, group="sample_stats") for name, values in statistics.items()}
    run = RunSettings(
        n_chains, n_draws + (n_draws if n_warmup is None else n_warmup), n_warmup, "tagger."
    )
    diagnosis = SamplerDiagnosis.from_traces("Toy", run, traces)
    json.dumps(diagnosis.to_dict(), allow_nan=False)
    return diagnosis


def test_independent_draws_converge_without_recommendations():
    diagnosis = diagnose_draws(
        simulate_chains(), acceptance_rate=simulate_chains() + 9 * MODE_OFFSETS
    )
    assert diagnosis.is_converged
    assert diagnosis.summary == "converged (4 chains of 2,000 sweeps)"
    assert diagnosis.advice.settings == {}


def test_the_ess_is_that_of_an_autoregression():
    assert Quantity("x", simulate_chains(20_000, rho=0.8)).ess_bulk == pytest.approx(
        80_000 / 9, rel=0.1
    )


def test_one_chain_is_not_assessed_however_long():
    diagnosis = diagnose_draws(simulate_chains(5000, n_chains=1))
    assert diagnosis.structure.status is diagnosis.predictions.status is Status.NOT_ASSESSED
    assert diagnosis.advice.settings == {"tagger.n_chains": 4}


def simulate_slow_tail():
    """Simulate independent draws, then make the lowest 5% of each chain consecutive."""
    values = simulate_chains(2000)
    for row in values:
        low = np.argsort(row)[:100]
        rest = np.delete(row, low)
        row[:] = np.r_[rest[:950], row[low], rest[950:]]
    return values


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(simulate_chains(3), id="three draws"),
        pytest.param(simulate_chains(1), id="one draw"),
        pytest.param(simulate_chains(2, n_chains=300), id="many chains of two draws"),
        pytest.param(simulate_chains(70), id="only 280 independent draws"),
        pytest.param(simulate_chains(rho=0.9), id="high autocorrelation"),
        pytest.param(simulate_chains() + np.linspace(0, 2, 1000), id="common trend"),
        pytest.param(simulate_chains() * (1 + 2 * MODE_OFFSETS), id="unequal variances"),
        pytest.param(simulate_slow_tail(), id="low tail ESS"),
        pytest.param(MODE_OFFSETS + np.zeros(10), id="too few draws to detect modes"),
    ],
)
def test_unconverged_chains_get_a_recommendation_of_more_sweeps(values):
    diagnosis = diagnose_draws(values)
    assert diagnosis.structure.status is Status.NOT_CONVERGED
    assert not diagnosis.is_converged
    assert diagnosis.advice.settings["tagger.n_sweeps"] >= 2 * diagnosis.run.n_sweeps


@pytest.mark.parametrize("seed", range(3))
def test_the_recommended_settings_converge_without_excess_draws(seed):
    settings = diagnose_draws(
        simulate_chains(1000, 2, rho=0.9, seed=seed), n_warmup=10
    ).advice.settings
    n_draws = settings["tagger.n_sweeps"] - settings["tagger.n_warmup"]
    longer = diagnose_draws(
        simulate_chains(n_draws, settings["tagger.n_chains"], rho=0.9, seed=seed + 10)
    )
    assert 400 < longer.structure.quantities[0].ess < 4000


@pytest.mark.parametrize("rho", [0.9, 0.99, 0.999])
@pytest.mark.parametrize("n_chains", [2, 4])
def test_slow_unimodal_chains_are_rarely_classified_as_multimodal(rho, n_chains):
    quantities = [Quantity("x", simulate_chains(500, n_chains, rho, seed)) for seed in range(40)]
    assert sum(quantity.has_separate_modes for quantity in quantities) <= 2


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(simulate_chains() + 3 * MODE_OFFSETS, id="two chains per mode"),
        pytest.param(simulate_chains() + 0.6 * MODE_OFFSETS, id="overlapping modes"),
        pytest.param(simulate_chains() + 3 * np.eye(4)[:, :1], id="one outlier chain"),
        pytest.param(
            simulate_chains(rho=0.99) + 30 * MODE_OFFSETS, id="autocorrelated, distant modes"
        ),
        pytest.param(MODE_OFFSETS + np.zeros(1000), id="constant chains"),
    ],
)
def test_multimodal_structure_gets_no_recommendation(values):
    diagnosis = diagnose_draws(values)
    assert diagnosis.summary.startswith("structure: ensemble of modes, predictions: converged")
    assert not diagnosis.is_converged
    assert diagnosis.advice.settings == {}


def test_multimodal_predictions_get_a_recommendation_of_more_chains():
    diagnosis = diagnose_draws(
        simulate_chains() + 3 * MODE_OFFSETS, simulate_chains(seed=1) + MODE_OFFSETS
    )
    assert diagnosis.advice.settings == {"tagger.n_chains": 8}


def test_chains_with_increasing_log_density_are_not_converged():
    diagnosis = diagnose_draws(
        simulate_chains() + 3 * MODE_OFFSETS, lp=simulate_chains(seed=1) + np.linspace(0, 9, 1000)
    )
    assert diagnosis.structure.status is Status.NOT_CONVERGED


def test_a_constant_quantity_is_reported_and_not_assessed():
    rounding = np.float32(0.3) + 3e-8 * MODE_OFFSETS * np.ones(1000)
    diagnosis = diagnose_draws(np.stack([simulate_chains(), rounding], axis=-1), np.ones((4, 1000)))
    assert diagnosis.structure.status is Status.CONVERGED
    assert diagnosis.structure.reason.endswith(
        "Constant in every draw, and so not judged: theta[1]."
    )
    assert diagnosis.predictions.status is Status.CONSTANT
    assert diagnosis.is_converged
    assert not diagnose_draws(np.ones((4, 1000)), np.ones((4, 1000))).is_converged


@pytest.mark.parametrize("non_finite", [np.nan, -np.inf])
def test_draws_that_are_not_finite_never_pass(non_finite):
    diagnosis = diagnose_draws(
        simulate_chains(), lp=np.where(MODE_OFFSETS, non_finite, simulate_chains(seed=1))
    )
    assert diagnosis.structure.status is Status.NOT_CONVERGED
    assert "not finite: lp" in diagnosis.structure.reason
    assert diagnosis.advice.settings == {}
