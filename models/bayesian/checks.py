"""Result types of predictive checks and prior sensitivity analysis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from slu_prob.models.bayesian.tables import format_table
from slu_prob.models.bayesian.traces import Trace


@dataclass(frozen=True)
class PredictiveCheck:
    """Statistics of the observed data and of simulated data sets of the same size.

    Attributes
    ----------
    observed : dict of str to float
        Observed value of each statistic.
    simulated : dict of str to ndarray of shape (n_replicates,)
        Simulated values of each statistic.
    """

    observed: dict[str, float]
    simulated: dict[str, np.ndarray]

    @classmethod
    def from_replicates(
        cls, observed: Mapping[str, float], replicates: Sequence[Mapping[str, float]]
    ) -> Self:
        """Build a check from the statistics of each replicate.

        Parameters
        ----------
        observed : mapping of str to float
            Statistics of the observed data.
        replicates : sequence of mapping of str to float
            Statistics of each simulated data set. A missing one is stored as NaN and ignored.

        Returns
        -------
        PredictiveCheck
        """
        simulated = {
            n: np.array([replicate.get(n, np.nan) for replicate in replicates]) for n in observed
        }
        return cls(dict(observed), simulated)

    @property
    def p_values(self) -> dict[str, float]:
        """Fraction of replicates above each observed value, with ties counting half.

        A value near 0 or 1 indicates misfit.
        """
        return {
            name: float(np.nanmean(np.sign(self.simulated[name] - observed)) + 1) / 2
            for name, observed in self.observed.items()
        }

    def __str__(self) -> str:
        rows = (
            [name, self.observed[name], *np.nanquantile(self.simulated[name], [0.05, 0.5, 0.95]), p]
            for name, p in self.p_values.items()
        )
        return format_table(["statistic", "real", "5%", "median", "95%", "p"], rows)


class PosteriorShift(NamedTuple):
    """Change in one quantity's posterior mean under an alternative prior.

    Attributes
    ----------
    prior, quantity : str
        Names of the alternative prior and of the scalar quantity.
    mean, rival_mean : float
        Posterior means under the baseline prior and under the alternative.
    shift : float
        Difference of the means, in standard deviations of the baseline posterior.
    noise : float
        Monte Carlo standard error of ``shift``.
    """

    prior: str
    quantity: str
    mean: float
    rival_mean: float
    shift: float
    noise: float


@dataclass(frozen=True)
class Sensitivity:
    """Result of a prior sensitivity analysis.

    Attributes
    ----------
    shifts : list of PosteriorShift
        One entry per alternative prior and non-constant quantity, largest absolute shift first.
    """

    shifts: list[PosteriorShift]

    @classmethod
    def from_traces(
        cls, baseline: Mapping[str, Trace], alternatives: Mapping[str, Mapping[str, Trace]]
    ) -> Self:
        """Compute the shifts of all variables outside the sample_stats group.

        Parameters
        ----------
        baseline : mapping of str to Trace
            Traces under the baseline prior.
        alternatives : mapping of str to mapping of str to Trace
            Traces under each named alternative prior.

        Returns
        -------
        Sensitivity
        """
        baseline_draws, shifts = dict(_iter_scalars(baseline)), []
        for prior, traces in alternatives.items():
            for name, draws in _iter_scalars(traces):
                if name in baseline_draws and (scale := baseline_draws[name].std()) > 0:
                    means = float(baseline_draws[name].mean()), float(draws.mean())
                    noise = (
                        np.hypot(_estimate_mcse(baseline_draws[name]), _estimate_mcse(draws))
                        / scale
                    )
                    shift = (means[1] - means[0]) / scale
                    shifts.append(PosteriorShift(prior, name, *means, float(shift), float(noise)))
        return cls(sorted(shifts, key=lambda row: -abs(row.shift)))

    def __str__(self) -> str:
        return format_table(
            [name.replace("_", " ") for name in PosteriorShift._fields], self.shifts
        )


def _iter_scalars(traces: Mapping[str, Trace]) -> Iterator[tuple[str, np.ndarray]]:
    for name, trace in traces.items():
        if trace.group != "sample_stats":
            yield from trace.iter_scalars(name)


def _estimate_mcse(draws: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    return float(array_stats.mcse(draws, method="mean")) if np.ptp(draws) else 0.0
