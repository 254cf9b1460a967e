"""Effective draws per second from an HMM's posterior: the Gibbs sampler and NumPyro's NUTS.

Both sample `HMMTagger(backoff=False)` with fixed concentrations and one slot type (5 tags), on a
vocabulary of 50 words, with 100 labelled and 1,000 unlabelled sequences. NUTS marginalises the tags
with slu-prob's forward pass. The metric is the minimum bulk ESS over all transition and emission
probabilities.
"""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from arviz_stats.base import array_stats

from experiments.harness import (
    N_RUNS,
    BenchmarkRow,
    Stopwatch,
    run_in_subprocess,
    summarize_runs,
    use_empty_compilation_cache,
)
from slu_prob.models.taggers import HMMTagger

N_WORDS, N_LABELLED, N_UNLABELLED, N_CHAINS = 50, 100, 1000, 2
NUTS_WARMUP, GIBBS_WARMUP = 200, 500
TRACE_NAMES = ("transition", "emission")
BOUNDARY, BEGIN, INSIDE = 0, 4, 5
TRUE_TRANSITIONS = [  # boundary, outside, slot start - 2, slot start - 1, begin, inside
    [0.0, 0.7, 0.1, 0.1, 0.1, 0.0],
    [0.1, 0.6, 0.3, 0.0, 0.0, 0.0],
    [0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 1.0, 0.0],
    [0.15, 0.2, 0.05, 0.05, 0.05, 0.5],
    [0.2, 0.3, 0.1, 0.05, 0.05, 0.3],
]


class PosteriorSummary(NamedTuple):
    seconds: float
    min_ess: float
    max_rhat: float
    mean: np.ndarray
    standard_error: np.ndarray


def simulate_records() -> list[dict[str, Any]]:
    """Every word has three characters, so word i starts at character offset 4i."""
    rng = np.random.default_rng(0)
    emissions = rng.dirichlet(np.full(N_WORDS, 0.2), len(TRUE_TRANSITIONS))
    records: list[dict[str, Any]] = []
    for index in range(N_LABELLED + N_UNLABELLED):
        tag, words, slots = BOUNDARY, list[str](), list[dict[str, Any]]()
        while (tag := rng.choice(len(TRUE_TRANSITIONS), p=TRUE_TRANSITIONS[tag])) != BOUNDARY:
            if tag == BEGIN:
                slots.append({"type": "x", "start": 4 * len(words)})
            if tag in (BEGIN, INSIDE):
                slots[-1]["end"] = 4 * len(words) + 3
            words.append(f"w{rng.choice(N_WORDS, p=emissions[tag]):02}")
        records.append({"text": " ".join(words), "slots": slots if index < N_LABELLED else None})
    return records


def make_tagger(**settings: Any) -> HMMTagger:
    """Use about one pseudocount per transition, and one per word or unknown-word class."""
    return HMMTagger(
        backoff=False, transition_concentration=5, emission_concentration=58, **settings
    )


def summarize_traces(seconds: float, traces: dict[str, Any]) -> PosteriorSummary:
    draws = np.moveaxis(
        np.concatenate([traces[name] for name in TRACE_NAMES], axis=-1), -1, 0
    ).astype(float)
    ess, rhat = array_stats.ess(draws, method="bulk"), array_stats.rhat(draws)
    return PosteriorSummary(
        seconds, ess.min(), rhat.max(), draws.mean(axis=(1, 2)), array_stats.mcse(draws)
    )


def run_gibbs(n_sweeps: int, seed: int) -> PosteriorSummary:
    records = simulate_records()
    model = make_tagger(calibrate=False, trace_rows=True, n_chains=N_CHAINS, random_state=seed)
    model.set_params(n_sweeps=GIBBS_WARMUP + n_sweeps, n_warmup=GIBBS_WARMUP)
    with Stopwatch() as stopwatch:
        model.fit(records)
    return summarize_traces(stopwatch.seconds, model.traces_)


def run_nuts(n_draws: int, seed: int) -> PosteriorSummary:
    """Run the chains in parallel, one per core, initialised at the prior medians."""
    from numpyro.infer import MCMC, NUTS, init_to_median

    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={N_CHAINS}"
    assert jax.local_device_count() == N_CHAINS, "JAX was initialised before XLA_FLAGS was set"
    records = simulate_records()
    with Stopwatch() as stopwatch:
        kernel = NUTS(make_tagger().numpyro_model(records), init_strategy=init_to_median)
        mcmc = MCMC(
            kernel,
            num_warmup=NUTS_WARMUP,
            num_samples=n_draws,
            num_chains=N_CHAINS,
            progress_bar=False,
        )
        mcmc.run(jax.random.key(seed))
        traces = jax.device_get(mcmc.get_samples(group_by_chain=True))
    return summarize_traces(stopwatch.seconds, traces)


def run_benchmarks(
    n_runs: int = N_RUNS, n_draws: int = 1500, n_sweeps: int = 15_000
) -> Iterator[BenchmarkRow]:
    """``n_draws`` and ``n_sweeps`` are per chain.

    Both samplers are timed with a warm compilation cache, and each run has a different seed.
    """
    runs = []
    for job, length in (run_nuts, n_draws), (run_gibbs, n_sweeps):
        with use_empty_compilation_cache():
            runs.append([run_in_subprocess(job, length, seed) for seed in range(1 + n_runs)])
    (_, *peer), (cold, *warm) = runs
    nuts_result, gibbs_result = peer[-1].result, warm[-1].result
    z = (gibbs_result.mean - nuts_result.mean) / np.hypot(
        gibbs_result.standard_error, nuts_result.standard_error
    )
    rhat = max(run.result.max_rhat for run in peer + warm)
    yield BenchmarkRow(
        f"HMM posterior: 1,000 effective draws (maximum R-hat {rhat:.3f}; the samplers' means"
        f" differ by {np.sqrt(np.mean(z**2)):.2f} standard errors, root mean square)",
        "NumPyro NUTS",
        *(
            summarize_runs(group, lambda r: 1000 * r.seconds / r.min_ess)
            for group in (peer, warm, [cold])
        ),
        floor=10,
        goal=100,
        invalid_reason="" if rhat < 1.01 else "not converged",
    )
