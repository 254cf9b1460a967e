"""The convergence diagnosis of one sampler."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Self

from slu_prob.diagnostics.quantities import Quantity
from slu_prob.diagnostics.recommendations import Recommendation, RunSettings, make_recommendation
from slu_prob.diagnostics.verdicts import Status, Verdict, diagnose_convergence
from slu_prob.models.bayesian import Trace

_LOG_DENSITY = "lp"


@dataclass(frozen=True)
class SamplerDiagnosis:
    """One sampler's convergence verdicts on its structure and its predictions.

    Attributes
    ----------
    kind : str
        The sampler's class name.
    run : RunSettings
        The chain and sweep counts.
    structure : Verdict
        The verdict on the posterior variables and the log density.
    predictions : Verdict
        The verdict on the predictions for the probe texts.
    """

    kind: str
    run: RunSettings
    structure: Verdict
    predictions: Verdict

    @classmethod
    def from_traces(cls, kind: str, run: RunSettings, traces: Mapping[str, Trace]) -> Self:
        """Diagnose a sampler from its traces.

        Parameters
        ----------
        kind : str
            The sampler's class name.
        run : RunSettings
            The chain and sweep counts.
        traces : mapping of str to Trace
            The sampler's traces, by name.

        Returns
        -------
        SamplerDiagnosis
        """
        structure, predictions = list[Quantity](), list[Quantity]()
        for name, trace in traces.items():
            if trace.group == "posterior" or name == _LOG_DENSITY:
                structure += starmap(Quantity, trace.iter_scalars(name))
            elif trace.group == "predictions":
                predictions += starmap(Quantity, trace.iter_scalars(name))
        is_warming_up = any(
            quantity.is_drifting for quantity in structure if quantity.name == _LOG_DENSITY
        )
        return cls(
            kind,
            run,
            diagnose_convergence(structure, is_warming_up),
            diagnose_convergence(predictions, is_warming_up),
        )

    @property
    def is_converged(self) -> bool:
        """Whether both verdicts are "converged", or one is and the other is "constant"."""
        statuses = {self.structure.status, self.predictions.status}
        return statuses - {Status.CONSTANT} == {Status.CONVERGED}

    @property
    def advice(self) -> Recommendation:
        """The recommended change of settings."""
        return make_recommendation(self.run, self.structure, self.predictions)

    @property
    def summary(self) -> str:
        """Both statuses and the run length, on one line."""
        structure, predictions = self.structure.status, self.predictions.status
        if structure is predictions:
            return f"{structure} ({self.run})"
        return f"structure: {structure}, predictions: {predictions} ({self.run})"

    def to_dict(self) -> dict[str, Any]:
        """Return this sampler's entry in the output of ``slu-prob diagnose --json``."""
        return {
            "kind": self.kind,
            "n_chains": self.run.n_chains,
            "n_sweeps": self.run.n_sweeps,
            "converged": self.is_converged,
            "structure": self.structure.to_dict(),
            "predictions": self.predictions.to_dict(),
            "advice": self.advice.text,
            "settings": self.advice.settings,
        }
