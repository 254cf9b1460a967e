"""Convergence diagnosis of every sampler in a model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from slu_prob.data.files import StrPath
from slu_prob.diagnostics.quantities import MAX_R_HAT, MIN_ESS
from slu_prob.diagnostics.recommendations import RunSettings
from slu_prob.diagnostics.samplers import SamplerDiagnosis
from slu_prob.models import FacetInterpreter, PitmanYorLM, Router, TopicTagger, TopicTree
from slu_prob.models.base import Model
from slu_prob.models.bayesian import BayesianModel
from slu_prob.pipeline import Pipeline
from slu_prob.reports import check_replaceable, write_page

NO_SAMPLERS_MESSAGE = "No part of this model is sampled, so there is nothing to diagnose."
_MAX_BRANCHES = 20  # children shown per topic tree node

# The sampler's name, the config key prefix of its settings, and the sampler.
_SamplerEntry = tuple[str, str, BayesianModel]


@dataclass(frozen=True)
class Diagnosis:
    """The convergence verdicts of a model's samplers.

    Print it for a summary, or index it by sampler name, as in ``diagnosis["tagger"]``.

    Attributes
    ----------
    samplers : dict of str to SamplerDiagnosis
        The diagnosis of each sampler, by name.
    """

    samplers: dict[str, SamplerDiagnosis]

    def __getitem__(self, name: str) -> SamplerDiagnosis:
        return self.samplers[name]

    def __str__(self) -> str:
        return "\n".join(self.format_lines())

    def format_lines(self) -> list[str]:
        """Return the lines of the printed summary."""
        lines = []
        for name, sampler in self.samplers.items():
            lines += [
                "",
                f"{name}: {sampler.run}",
                f"  structure    {sampler.structure.status}. {sampler.structure.reason}",
                f"  predictions  {sampler.predictions.status}. {sampler.predictions.reason}",
                f"  to change    {sampler.advice.text}",
                *(f"                 {line}" for line in sampler.advice.toml_lines),
            ]
        return lines[1:] or [NO_SAMPLERS_MESSAGE]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that ``slu-prob diagnose --json`` prints."""
        return {"samplers": {name: sampler.to_dict() for name, sampler in self.samplers.items()}}


def diagnose(model: Model, report: StrPath | None = None) -> Diagnosis:
    """Assess whether each sampler of a fitted model has converged, and recommend settings.

    Parameters
    ----------
    model : Model
        A fitted pipeline or single model, whose stored traces are assessed.
    report : str or path-like, optional
        HTML file to write, with plots, posterior predictive checks and topic trees.

    Returns
    -------
    Diagnosis
        The verdicts and the recommendation for each sampler.
    """
    if not isinstance(model, Model):
        raise ValueError(
            f"`model` must be a fitted model, such as from slu_prob.load, not {model!r}"
        )
    model._require_fitted()
    if report is not None:
        check_replaceable(report)
    entries = list(_iter_samplers(model, type(model).__name__, ""))
    diagnosis = Diagnosis(
        {name: _diagnose_sampler(sampler, prefix) for name, prefix, sampler in entries}
    )
    if report is not None:
        _write_report(report, diagnosis, {name: sampler for name, _, sampler in entries})
    return diagnosis


def _iter_samplers(model: Model | None, name: str, prefix: str) -> Iterator[_SamplerEntry]:
    match model:
        case BayesianModel():
            yield name, prefix, model
        case Pipeline():
            yield from _iter_samplers(model.router_, name, prefix)
            yield from _iter_samplers(model.interpreter_, name, "interpreter.")
        case Router():
            yield from _iter_samplers(model.tagger_, "tagger", "tagger.")
        case TopicTagger():
            yield from _iter_samplers(model.pooled_, name, f"{prefix}template.")
            for topic, submodel in model.models_.items():
                yield from _iter_samplers(submodel, f"{name}[{topic}]", f"{prefix}template.")
        case FacetInterpreter():
            for submodel_name, submodel in model.samplers.items():
                table = "language_model" if isinstance(submodel, PitmanYorLM) else "tree"
                yield from _iter_samplers(submodel, submodel_name, f"{prefix}{table}.")


def _diagnose_sampler(sampler: BayesianModel, prefix: str) -> SamplerDiagnosis:
    n_chains, n_sweeps = (int(sampler.chains_[name]) for name in ("n_chains", "n_sweeps"))
    run = RunSettings(n_chains, n_sweeps, sampler.n_warmup, prefix)
    return SamplerDiagnosis.from_traces(type(sampler).__name__, run, sampler.traces)


def _write_report(
    path: StrPath, diagnosis: Diagnosis, samplers: Mapping[str, BayesianModel]
) -> None:
    sections = [
        (
            name,
            diagnosis[name],
            sampler.posterior_predictive_check(),
            sampler.describe(max_children=_MAX_BRANCHES)
            if isinstance(sampler, TopicTree)
            else None,
        )
        for name, sampler in samplers.items()
    ]
    thresholds = {"max_r_hat": MAX_R_HAT, "min_ess": MIN_ESS}
    write_page(
        path, "diagnosis.html", sections=sections, empty_message=NO_SAMPLERS_MESSAGE, **thresholds
    )
