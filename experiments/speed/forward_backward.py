"""State marginals and log-likelihood of 100,000 variable-length sequences, compared with hmmlearn.

Both implementations take the same categorical HMM, flat symbols and lengths, and return flat
marginals. hmmlearn runs its faster implementation, "scaling", in double precision; slu-prob uses
single precision.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from experiments.harness import (
    N_RUNS,
    BenchmarkRow,
    Stopwatch,
    run_cold_and_warm,
    run_repeatedly,
    summarize_runs,
)

N_SYMBOLS, MAX_LENGTH = 1000, 24


class SmoothingInputs(NamedTuple):
    initial: np.ndarray
    transitions: np.ndarray
    emissions: np.ndarray
    symbols: np.ndarray
    lengths: np.ndarray


class SmoothingResult(NamedTuple):
    seconds: float
    log_likelihood: float
    sampled_marginals: np.ndarray


def generate_inputs(n_sequences: int, n_states: int) -> SmoothingInputs:
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, MAX_LENGTH + 1, n_sequences)
    distributions = rng.dirichlet(np.ones(n_states), 1 + n_states)
    emissions = rng.dirichlet(np.ones(N_SYMBOLS), n_states)
    return SmoothingInputs(
        distributions[0],
        distributions[1:],
        emissions,
        rng.integers(N_SYMBOLS, size=lengths.sum()),
        lengths,
    )


def time_hmmlearn(n_sequences: int, n_states: int) -> SmoothingResult:
    from hmmlearn.hmm import CategoricalHMM

    inputs = generate_inputs(n_sequences, n_states)
    model = CategoricalHMM(n_states, n_features=N_SYMBOLS, implementation="scaling")
    model.startprob_, model.transmat_, model.emissionprob_ = inputs[:3]
    with Stopwatch() as stopwatch:
        total, marginals = model.score_samples(inputs.symbols[:, None], inputs.lengths)
    return SmoothingResult(stopwatch.seconds, total, marginals[::101])


def time_slu_prob(n_sequences: int, n_states: int) -> SmoothingResult:
    import jax

    from slu_prob.inference.structured import linear_chain
    from slu_prob.models.taggers.packing import PADDING, pack_corpus

    inputs = generate_inputs(n_sequences, n_states)
    with Stopwatch() as stopwatch:
        # State 0 is the boundary: every state can transition to it, and it emits a unique symbol.
        transitions = np.c_[np.ones(1 + n_states), np.vstack([inputs.initial, inputs.transitions])]
        by_symbol = np.pad(inputs.emissions.T, [(0, 1), (1, 0)])
        by_symbol[N_SYMBOLS, 0] = 1
        tables = jax.device_put((transitions, by_symbol))
        symbols = np.append(inputs.symbols, N_SYMBOLS).astype(np.int32)
        marginals = np.empty((len(inputs.symbols), n_states), np.float32)
        total, offset = 0.0, 0
        for tokens in pack_corpus(inputs.lengths, 1 + n_states):
            log_likelihood, by_sequence = linear_chain.forward_backward(*tables, symbols[tokens])
            valid = np.flatnonzero(tokens.T != PADDING)
            marginals[offset : offset + len(valid)] = (
                np.asarray(by_sequence).reshape(-1, n_states).take(valid, 0)
            )
            total, offset = total + float(log_likelihood), offset + len(valid)
    return SmoothingResult(stopwatch.seconds, total, marginals[::101])


def run_benchmarks(n_runs: int = N_RUNS, n_sequences: int = 100_000) -> Iterator[BenchmarkRow]:
    for n_states in 5, 32:
        peer_runs = run_repeatedly(time_hmmlearn, n_sequences, n_states, n_runs=n_runs)
        cold, warm = run_cold_and_warm(time_slu_prob, n_sequences, n_states, n_runs=n_runs)
        actual, expected = warm[0].result, peer_runs[0].result
        np.testing.assert_allclose(actual.log_likelihood, expected.log_likelihood, rtol=1e-5)
        np.testing.assert_allclose(actual.sampled_marginals, expected.sampled_marginals, atol=1e-5)
        job = f"forward-backward on {n_sequences:,} sequences, {n_states} states"
        yield BenchmarkRow(
            job,
            "hmmlearn",
            summarize_runs(peer_runs),
            summarize_runs(warm),
            summarize_runs(cold),
            floor=3,
            goal=10,
        )
