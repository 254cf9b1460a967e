"""Recommended settings, given a sampler's structure and prediction verdicts."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from slu_prob.diagnostics.quantities import MIN_ESS
from slu_prob.diagnostics.verdicts import Status, Verdict

_MIN_CHAINS = 4
_MIN_SWEEPS = 1000  # recommended when a run gives no estimate of the mixing rate
_ESS_MARGIN = 1.5  # allows for noise in the ESS estimate
_MAX_GROWTH = 25  # a run that needs a larger factor is too short to estimate that factor


class RunSettings(NamedTuple):
    """A sampler's run length, and the ``prefix`` of its config keys, such as "tagger."."""

    n_chains: int
    n_sweeps: int
    n_warmup: int | None = None
    prefix: str = ""

    def __str__(self) -> str:
        chains, sweeps = "chain" + "s" * (self.n_chains > 1), "sweep" + "s" * (self.n_sweeps > 1)
        return f"{self.n_chains} {chains} of {self.n_sweeps:,} {sweeps}"


@dataclass(frozen=True)
class Recommendation:
    """A recommended change to a sampler's settings.

    Attributes
    ----------
    text : str
        The explanation.
    settings : dict of str to int
        Config keys for a pipeline, or constructor arguments for a single model.
    """

    text: str
    settings: dict[str, int] = field(default_factory=dict)

    @property
    def toml_lines(self) -> list[str]:
        """The settings as TOML.

        The lines belong at the top of the config file, or in their table if it already exists.
        """
        return [f"{key} = {value}" for key, value in self.settings.items()]


def make_recommendation(
    run: RunSettings, structure: Verdict, predictions: Verdict
) -> Recommendation:
    """Recommend chain and sweep counts, or a check of the priors if any draw is not finite."""
    verdicts = structure, predictions
    n_chains = max(run.n_chains, _MIN_CHAINS)
    if not all(quantity.is_finite for verdict in verdicts for quantity in verdict.quantities):
        return Recommendation("More sweeps will not help. Look for extreme priors or fixed values.")
    if run.n_chains == 1:
        text = "Run several chains to get a verdict."
        return _propose_settings(run, text, n_chains, max(run.n_sweeps, _MIN_SWEEPS))
    if predictions.status is Status.MODES:
        text = (
            "More sweeps are unlikely to help. Predictions average the chains' modes equally, and"
            " not by posterior mass. More chains make that average steadier."
        )
        return _propose_settings(run, text, 2 * run.n_chains, run.n_sweeps)
    unconverged = [verdict for verdict in verdicts if verdict.status is Status.NOT_CONVERGED]
    if structure.status is Status.MODES:
        text = "Read the structure one chain at a time: more sweeps are unlikely to join its modes."
        if not unconverged:
            return Recommendation(text)
        text += " They may still steady the predictions."
    elif unconverged:
        text = "Run longer. The sweeps are an estimate, so diagnose again afterwards."
    else:
        return Recommendation("Nothing.")
    ess = min(quantity.ess for verdict in unconverged for quantity in verdict.quantities)
    growth = _ESS_MARGIN * MIN_ESS / (ess * n_chains / run.n_chains)  # ESS grows with the draws
    if growth > _MAX_GROWTH:
        text += " The ESS is so low that even these may fall short."
    return _propose_settings(
        run, text, n_chains, _estimate_sweep_count(run, min(growth, _MAX_GROWTH))
    )


def _estimate_sweep_count(run: RunSettings, growth: float) -> int:
    """Return a rounded sweep count. It at least doubles, since R-hat can fail despite the ESS."""
    n_draws = run.n_sweeps - (run.n_sweeps // 2 if run.n_warmup is None else run.n_warmup)
    n_sweeps = max(2 * n_draws * growth, 2 * run.n_sweeps, _MIN_SWEEPS)
    unit: int = 10 ** int(math.log10(n_sweeps))
    return math.ceil(n_sweeps / unit) * unit


def _propose_settings(run: RunSettings, text: str, n_chains: int, n_sweeps: int) -> Recommendation:
    settings = {"n_chains": n_chains, "n_sweeps": n_sweeps}
    if run.n_warmup is not None and n_sweeps > run.n_sweeps:
        settings["n_warmup"] = max(n_sweeps // 2, run.n_warmup)
    changes = {key: value for key, value in settings.items() if value != getattr(run, key)}
    return Recommendation(text, {run.prefix + key: value for key, value in changes.items()})
