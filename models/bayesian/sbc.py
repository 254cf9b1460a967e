"""Simulation-based calibration: a uniformity test of the true values' ranks among the draws.

Talts, Betancourt, Simpson, Vehtari and Gelman, "Validating Bayesian Inference Algorithms with
Simulation-Based Calibration".
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike
from scipy.stats import chi2

from slu_prob.inference.mcmc.driver import Sampler, Schedule, run_chain
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.bayesian.chains import ChainLog
from slu_prob.models.progress import start_task

SIGNIFICANCE_LEVEL = 0.001  # maximum failure probability of a correct sampler
N_MOMENTS = 3  # bias, spread and skew


class Case(NamedTuple):
    """Specification of a calibration test.

    Attributes
    ----------
    replicate : callable
        Takes a NumPy generator, simulates data from the prior, and returns the sampler for that
        data and the true statistics, keyed by entries of the kernel's info. Replications with the
        same kernel and array shapes share one compilation.
    n_warmup : int
        Number of warm-up sweeps.
    thin : int
        Number of sweeps per retained draw.
    """

    replicate: Callable[[np.random.Generator], tuple[Sampler[Any], Mapping[str, ArrayLike]]]
    n_warmup: int
    thin: int


@dataclass(frozen=True)
class SBCResult:
    """Result of `calibrate`.

    Attributes
    ----------
    ranks : dict of str to ndarray of shape (n_replications,)
        Number of draws below the true value, by scalar statistic.
    n_draws : int
        Number of draws per replication.
    """

    ranks: dict[str, np.ndarray]
    n_draws: int

    @property
    def p_values(self) -> dict[str, float]:
        """P-value of each statistic under Neyman's smooth test.

        The test targets low-order polynomial deviations, so it has more power than a binned test.
        """
        grid = legvander(np.linspace(-1, 1, self.n_draws + 1), N_MOMENTS)
        scores = np.linalg.qr(grid)[0][:, 1:] * np.sqrt(len(grid))  # orthonormal on uniform ranks
        return {
            name: float(chi2.sf((scores[ranks].sum(axis=0) ** 2).sum() / len(ranks), N_MOMENTS))
            for name, ranks in self.ranks.items()
        }

    @property
    def passed(self) -> bool:
        """Whether every statistic passes, with Bonferroni correction."""
        return min(self.p_values.values()) * len(self.ranks) > SIGNIFICANCE_LEVEL


def calibrate(case: Case, n_replications: int, n_draws: int = 19, seed: int = 0) -> SBCResult:
    """Run simulation-based calibration of a sampler.

    Parameters
    ----------
    case : Case
        Data simulator and sampling schedule.
    n_replications : int
        Number of simulated data sets.
    n_draws : int
        Number of thinned draws per replication, at least 3.
    seed : int
        Seed of the simulations and the chains.

    Returns
    -------
    SBCResult
    """
    if n_draws < N_MOMENTS:
        raise ValueError(f"n_draws must be at least {N_MOMENTS}, not {n_draws}")
    schedule = Schedule(case.n_warmup + n_draws * case.thin, case.n_warmup, n_stored=1)

    def run_replication(replication: int) -> dict[str, int]:
        generator = np.random.default_rng([seed, replication])
        log = ChainLog[Any, None](lambda state: None)
        with jax.enable_x64(False):
            sampler, truth = case.replicate(generator)
            for chunk in run_chain(sampler, schedule, seed, replication):
                log.add_chunk(chunk)
        info, ranks = log.info, {}
        for name, true_values in truth.items():
            draws = info[name][case.thin - 1 :: case.thin]
            for index, value in np.ndenumerate(np.asarray(true_values)):
                ranks[f"{name}{list(index) or ''}"] = _compute_rank(
                    generator, value, draws[:, *index]
                )
        return ranks

    advance = start_task("Calibrating the sampler", n_replications)
    ranks: dict[str, list[int]] = {}
    for replication_ranks in map_jobs(run_replication, range(n_replications), advance):
        for label, rank in replication_ranks.items():
            ranks.setdefault(label, []).append(rank)
    return SBCResult({name: np.array(values) for name, values in ranks.items()}, n_draws)


def _compute_rank(generator: np.random.Generator, true_value: float, draws: np.ndarray) -> int:
    """Return the rank of ``true_value``, breaking ties (within rounding error) at random."""
    if np.isnan(true_value) or np.isnan(draws).any():
        raise FloatingPointError(f"a statistic is NaN in `true_value` ({true_value}) or `draws`")
    is_tied = np.isclose(draws, true_value, rtol=1e-6, atol=0)
    return int(((draws < true_value) & ~is_tied).sum() + generator.integers(is_tied.sum() + 1))
