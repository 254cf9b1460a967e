"""Intervals and paired tests for any metric that is a ratio of sums over records.

Records get random exponential weights (Rubin, "The Bayesian Bootstrap"). A plain bootstrap gives a
zero-width interval when a few records all agree, so a pseudo-record is added: the minimum score for
the lower limit, and the maximum for the upper. For a proportion of records this gives the exact
Clopper-Pearson interval, and for the difference of two proportions, McNemar's exact test.
Dependent records, such as a dialogue's turns, are summed into one cluster, which has one weight.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array, hstack

N_RESAMPLES = 4000
TAIL_PROBABILITY = 0.025  # on each side of a 95% interval
_BLOCK_SIZE = 1024  # records per block of random weights, which bounds memory


class Ratio(NamedTuple):
    """A metric: the sum of ``numerator`` divided by the positive sum of ``denominator``.

    If ``numerator`` has several columns, the absolute values of the column sums are added, as in a
    calibration error.
    """

    numerator: Float[np.ndarray, "records columns"]
    denominator: Float[np.ndarray, " records"]

    @property
    def value(self) -> float:
        return float(np.abs(self.numerator.sum(axis=0)).sum() / self.denominator.sum())


class BootstrapDraws(NamedTuple):
    """Bootstrap draws of a metric, for its lower limit and for its upper limit."""

    low: Float[np.ndarray, " resamples"]
    high: Float[np.ndarray, " resamples"]

    @property
    def interval(self) -> tuple[float, float]:
        return (
            float(np.quantile(self.low, TAIL_PROBABILITY)),
            float(np.quantile(self.high, 1 - TAIL_PROBABILITY)),
        )

    @property
    def p_value(self) -> float:
        """The two-sided p-value for a true value of zero; at least 2 / 4001, or about 0.0005."""
        tail_count = min(int((self.low <= 0).sum()), int((self.high >= 0).sum()))
        return min(2 * (tail_count + 1) / (len(self.low) + 1), 1.0)

    def subtract_draws(self, other: "BootstrapDraws") -> "BootstrapDraws":
        return BootstrapDraws(self.low - other.high, self.high - other.low)


def resample_ratios(
    ratios: Sequence[Ratio], clusters: Int[np.ndarray, " records"] | None = None
) -> list[BootstrapDraws]:
    """Bootstrap ``ratios`` over the same records with shared weights, so the draws are paired.

    ``clusters`` is each record's non-negative cluster id. If it is None, records are independent.
    """
    if clusters is not None:
        membership = csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
        ratios = [Ratio(membership @ r.numerator, membership @ r.denominator) for r in ratios]
    columns = hstack([csr_array(np.c_[ratio]) for ratio in ratios], format="csr", dtype=float)
    generator = np.random.default_rng(0)
    sums = np.zeros((columns.shape[1], N_RESAMPLES))
    for start in range(0, columns.shape[0], _BLOCK_SIZE):
        block = columns[start : start + _BLOCK_SIZE]
        sums += block.T @ generator.standard_exponential((block.shape[0], N_RESAMPLES))
    pseudo_weight = generator.standard_exponential(N_RESAMPLES)
    ends = np.cumsum([ratio.numerator.shape[1] + 1 for ratio in ratios])
    parts = zip(ratios, np.split(sums, ends[:-1]), strict=True)
    return [
        _compute_bounds(ratio, ratio_sums[:-1], ratio_sums[-1], pseudo_weight)
        for ratio, ratio_sums in parts
    ]


def _compute_bounds(
    ratio: Ratio, numerators: np.ndarray, denominator: np.ndarray, weight: np.ndarray
) -> BootstrapDraws:
    """Add a pseudo-record of mean size and the given ``weight``, scoring zero or the maximum."""
    is_scored = ratio.denominator > 0
    pseudo_count = weight * ratio.denominator[is_scored].mean()
    # Log losses and error rates are unbounded, so the worst observed record is the maximum.
    max_value = max(
        (np.abs(ratio.numerator[is_scored]).sum(axis=1) / ratio.denominator[is_scored]).max(), 1.0
    )
    numerator = np.abs(numerators).sum(axis=0)
    low, high = (
        numerator / (denominator + pseudo_count),
        (numerator + max_value * pseudo_count) / (denominator + pseudo_count),
    )
    if len(numerators) > 1:
        # Noise biases a sum of absolute values upward, so the lower limit subtracts all of it.
        observed = ratio.numerator.sum(axis=0) / ratio.denominator.sum()
        noise = np.abs(numerators / (denominator + pseudo_count) - observed[:, None]).sum(axis=0)
        low = np.maximum(ratio.value - noise, 0)
    return BootstrapDraws(low, high)
