"""Mixing diagnostics for one traced scalar.

See Vehtari, Gelman, Simpson, Carpenter and Bürkner, "Rank-Normalization, Folding, and Localization:
An Improved R-hat for Assessing Convergence of MCMC". ArviZ computes R-hat and ESS.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

MAX_R_HAT, MIN_ESS = 1.01, 400
MIN_DRAWS_FOR_MODES = 200  # per chain; in shorter chains, slow mixing resembles a mode

_MIN_DRAWS = 4  # per chain, for R-hat to be defined
_RELATIVE_TOLERANCE = 1e-6  # the kernels compute in single precision
# The ESS of a centred chain above which the standard error of its mean is reliable.
_MIN_WITHIN_CHAIN_ESS = 20
# The spread of the chain means that indicates separate modes. The threshold in standard deviations
# does not depend on an ESS estimate.
_MODE_GAP_STANDARD_ERRORS = 5
_MODE_GAP_STANDARD_DEVIATIONS = 6


@dataclass(frozen=True, eq=False)
class Quantity:
    """The draws of one traced scalar, with its convergence statistics.

    R-hat and ESS are None for a single chain, a constant, too few draws or a non-finite draw.

    Attributes
    ----------
    name : str
        The name of the scalar.
    values : ndarray of shape (n_chains, n_draws)
        The draws.
    """

    name: str
    values: Float[np.ndarray, "chains draws"]

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.values).all())

    @cached_property
    def is_constant(self) -> bool:
        values = self.values
        if values.size < 2 or not self.is_finite:
            return False
        return bool(np.ptp(values) <= _RELATIVE_TOLERANCE * np.abs(values).max())

    @cached_property
    def r_hat(self) -> float | None:
        """The rank-normalized R-hat, which is infinite if chains are stuck at different values."""
        if not self._is_measurable:
            return None
        return float(
            np.nan_to_num(_compute_statistic("rhat", self.values), nan=np.inf, posinf=np.inf)
        )

    @cached_property
    def ess_bulk(self) -> float | None:
        return (
            _compute_statistic("ess", self.values, method="bulk") if self._is_measurable else None
        )

    @cached_property
    def ess_tail(self) -> float | None:
        if not self._is_measurable:
            return None
        return _compute_statistic("ess", self.values, method="tail", prob=(0.05, 0.95))

    @property
    def ess(self) -> float:
        """The minimum of the bulk and tail ESS, where an undefined ESS counts as infinite."""
        return min(self.ess_bulk or np.inf, self.ess_tail or np.inf)

    @property
    def has_low_r_hat(self) -> bool:
        """Whether R-hat is defined and below `MAX_R_HAT`."""
        return self.r_hat is not None and self.r_hat < MAX_R_HAT

    @property
    def is_converged(self) -> bool:
        return self.is_constant or (self.has_low_r_hat and self.ess > MIN_ESS)

    @cached_property
    def has_separate_modes(self) -> bool:
        """Whether the chain means differ by more than within-chain variation explains."""
        n_chains, n_draws = self.values.shape
        if self.r_hat is None or self.has_low_r_hat or n_draws < MIN_DRAWS_FOR_MODES:
            return False
        means = self.values.mean(axis=1)
        centred = self.values - means[:, None]
        between, within = means.std(ddof=1), centred.std()
        if between > _MODE_GAP_STANDARD_DEVIATIONS * within:
            return True
        within_chain_ess = _compute_statistic("ess", centred, method="mean") / n_chains
        return bool(
            within_chain_ess >= _MIN_WITHIN_CHAIN_ESS
            and between > _MODE_GAP_STANDARD_ERRORS * within / within_chain_ess**0.5
        )

    @property
    def is_drifting(self) -> bool:
        """Whether all chains' means shift in one direction between their two halves.

        Each shift must exceed the chain's pooled standard deviation within the halves.
        """
        if self.values.shape[1] < _MIN_DRAWS or not self.is_finite:
            return False
        first_half, second_half = np.array_split(self.values, 2, axis=1)
        shifts = second_half.mean(axis=1) - first_half.mean(axis=1)
        pooled_std = np.sqrt((first_half.var(axis=1) + second_half.var(axis=1)) / 2)
        return bool((shifts > pooled_std).all() or (shifts < -pooled_std).all())

    def to_dict(self) -> dict[str, Any]:
        """Return the statistics for JSON output, with None where undefined or infinite."""
        statistics = {"r_hat": self.r_hat, "ess_bulk": self.ess_bulk, "ess_tail": self.ess_tail}
        finite = {key: None if value == np.inf else value for key, value in statistics.items()}
        return {
            "name": self.name,
            **finite,
            "constant": self.is_constant,
            "modes": self.has_separate_modes,
        }

    @property
    def _is_measurable(self) -> bool:
        n_chains, n_draws = self.values.shape
        has_enough_draws = n_chains > 1 and n_draws >= _MIN_DRAWS
        return has_enough_draws and self.is_finite and not self.is_constant


def _compute_statistic(name: str, values: np.ndarray, **options: Any) -> float:
    from arviz_stats.base import array_stats  # slow to import

    with np.errstate(divide="ignore", invalid="ignore"):  # a chain may have zero variance
        return float(getattr(array_stats, name)(values, **options))
