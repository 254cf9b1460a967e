"""A single convergence verdict for a group of quantities."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from slu_prob.diagnostics.quantities import MAX_R_HAT, MIN_DRAWS_FOR_MODES, MIN_ESS, Quantity


class Status(StrEnum):
    """The outcome of a convergence diagnosis."""

    CONVERGED = "converged"
    NOT_CONVERGED = "not converged"
    MODES = "ensemble of modes"
    CONSTANT = "constant"
    NOT_ASSESSED = "not assessed"


@dataclass(frozen=True)
class Verdict:
    """The convergence status of a group of quantities.

    Attributes
    ----------
    status : Status
        The outcome.
    reason : str
        The explanation. Constant quantities are named in it but not assessed.
    quantities : sequence of Quantity
        All quantities of the group.
    """

    status: Status
    reason: str
    quantities: Sequence[Quantity]

    @property
    def quantities_by_severity(self) -> list[Quantity]:
        """The quantities, worst first."""

        def get_sort_key(quantity: Quantity) -> tuple[float, ...]:
            return (
                quantity.is_finite,
                quantity.is_constant,
                quantity.is_converged,
                not quantity.has_separate_modes,
                quantity.ess,
            )

        return sorted(self.quantities, key=get_sort_key)

    def to_dict(self) -> dict[str, Any]:
        """Return ``status``, ``reason`` and ``quantities`` for JSON output.

        Each quantity's ``r_hat``, ``ess_bulk`` and ``ess_tail`` are None if undefined or infinite.
        """
        quantities = [quantity.to_dict() for quantity in self.quantities]
        return {"status": self.status, "reason": self.reason, "quantities": quantities}


def diagnose_convergence(quantities: Sequence[Quantity], is_warming_up: bool = False) -> Verdict:
    """Assess the quantities of one run. Modes are not reported if ``is_warming_up``."""
    status, reason = _diagnose_run_size(quantities) or _diagnose_mixing(quantities, is_warming_up)
    constants = [quantity for quantity in quantities if quantity.is_constant]
    if constants and status is not Status.CONSTANT:
        reason += f" Constant in every draw, and so not judged: {_format_names(constants)}."
    return Verdict(status, reason, quantities)


def _diagnose_run_size(quantities: Sequence[Quantity]) -> tuple[Status, str] | None:
    """Return a status and reason if the chain and draw counts alone determine them.

    This spares default fits the import of ArviZ.
    """
    if not quantities:
        return Status.NOT_ASSESSED, "Nothing was traced."
    n_chains, n_draws = quantities[0].values.shape
    if n_chains == 1:
        return Status.NOT_ASSESSED, "One chain has no other to be compared with."
    if n_draws < MIN_DRAWS_FOR_MODES and (total_draws := n_chains * n_draws) <= MIN_ESS:
        return Status.NOT_CONVERGED, f"{total_draws} draws are too few for an ESS over {MIN_ESS}."
    return None


def _diagnose_mixing(quantities: Sequence[Quantity], is_warming_up: bool) -> tuple[Status, str]:
    if non_finite := [quantity for quantity in quantities if not quantity.is_finite]:
        return Status.NOT_CONVERGED, f"Some draws are not finite: {_format_names(non_finite)}."
    if not (varying := [quantity for quantity in quantities if not quantity.is_constant]):
        return Status.CONSTANT, "Every quantity is constant, so R-hat and ESS say nothing."
    r_hat = max(quantity.r_hat or float("inf") for quantity in varying)
    ess = min(quantity.ess for quantity in varying)
    extremes = f"The highest R-hat is {r_hat:.3f}, and the lowest ESS {ess:,.0f}."
    if not (failing := [quantity for quantity in varying if not quantity.is_converged]):
        return Status.CONVERGED, extremes
    if not is_warming_up and (
        multimodal := [quantity for quantity in failing if quantity.has_separate_modes]
    ):
        return Status.MODES, f"The chains keep apart in {_format_names(multimodal)}. {extremes}"
    return Status.NOT_CONVERGED, (
        f"R-hat under {MAX_R_HAT} and ESS over {MIN_ESS} are missed by {len(failing)} of"
        f" {len(varying)}: {_format_names(sorted(failing, key=lambda quantity: quantity.ess))}."
        f" {extremes}"
    )


def _format_names(quantities: Sequence[Quantity], max_names: int = 2) -> str:
    names = ", ".join(quantity.name for quantity in quantities[:max_names])
    return (
        f"{names} and {len(quantities) - max_names} more" if len(quantities) > max_names else names
    )
