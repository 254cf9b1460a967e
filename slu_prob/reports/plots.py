"""Plot geometry in percent of width and height, which the templates render as SVG."""

from typing import NamedTuple

import numpy as np

_MAX_POINTS = 250  # per chain in a trace plot
_N_BARS = 20


class TracePlot(NamedTuple):
    """An SVG ``points`` attribute for each chain, and the formatted limits of the y axis."""

    points: list[str]
    low: str
    high: str


class Histogram(NamedTuple):
    """Bar heights, the observed value's x coordinate, and the formatted limits of the x axis."""

    heights: list[float]
    observed_x: float
    low: str
    high: str


def format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def compute_trace_plot(values: np.ndarray) -> TracePlot:
    """Compute the trace plot of ``values``, of shape (chain, draw), thinning long chains."""
    n_draws = values.shape[1]
    thinned = values[:, np.linspace(0, n_draws - 1, np.clip(n_draws, 2, _MAX_POINTS)).astype(int)]
    low, high = _compute_limits(thinned)
    xs, ys = np.linspace(0, 100, thinned.shape[1]), 100 * (high - thinned) / (high - low)
    points = [
        " ".join(f"{x:.1f},{y:.0f}" for x, y in zip(xs, chain_ys, strict=True) if np.isfinite(y))
        for chain_ys in ys
    ]
    return TracePlot(points, format_number(low), format_number(high))


def compute_rank_histogram(values: np.ndarray) -> np.ndarray:
    """Return each chain's rank counts relative to a uniform histogram, with shape (chain, bar)."""
    n_chains, n_draws = values.shape
    n_bars = int(np.clip(n_draws // 4, 1, _N_BARS))
    # Without random tie-breaking, a chain's tied draws of a discrete quantity would share a bar.
    tie_breakers = np.random.default_rng(0).random(values.size)
    bar_indices = np.lexsort((tie_breakers, values.ravel())).argsort() * n_bars // values.size
    counts = [
        np.bincount(chain_bars, minlength=n_bars)
        for chain_bars in bar_indices.reshape(n_chains, n_draws)
    ]
    return np.asarray(np.array(counts) * n_bars / n_draws)


def can_draw(simulated: np.ndarray, observed: float) -> bool:
    """Return whether ``observed`` and at least one ``simulated`` value are finite.

    A statistic can be undefined, such as the slot length of data with no slots.
    """
    return bool(np.isfinite(observed) and np.isfinite(simulated).any())


def compute_histogram(simulated: np.ndarray, observed: float) -> Histogram:
    low, high = _compute_limits(np.append(simulated, observed))
    counts, _ = np.histogram(simulated, _N_BARS, (low, high))
    heights = (100 * counts / max(int(counts.max()), 1)).tolist()
    return Histogram(
        heights, 100 * (observed - low) / (high - low), format_number(low), format_number(high)
    )


def _compute_limits(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    return (low, high) if low < high else (low - 1, high + 1)
