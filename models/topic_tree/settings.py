"""Validated `TopicTree` parameters and the priors that they define."""

from typing import Annotated, Any, Literal, Self

import jax
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from slu_prob.data.validation import format_first_error
from slu_prob.inference.samplers.ncrp.joint import Hyperpriors, LogNormal
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior, compute_cap_polynomial
from slu_prob.inference.samplers.ncrp.state import Hyperparameters

_Count = Annotated[int, Field(gt=0)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TreeSettings(BaseModel):
    """Validated parameters of a `TopicTree`."""

    depth: Annotated[int, Field(ge=2, le=5)]
    kind: Literal["constrained", "supervised", "unsupervised"]
    max_leaves_per_label: _Count | None
    alpha: _Positive | None
    eta: _Positive | None
    gamma: _Positive | None
    gamma_overflow: _NonNegative
    alpha_prior: tuple[_Positive, _Positive]
    eta_prior: tuple[_Positive, _Positive]
    gamma_prior: tuple[_Positive, _Positive]
    min_eta: _NonNegative
    label_concentration: _Positive
    several_labels: Literal["latent", "duplicate"]
    min_count: _Count
    features: Literal["posterior", "similarity"]
    keep_profiles: bool
    keep_state: bool
    block_size: _Count | None
    probes: list[list[str]] | None

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Self:
        try:
            return cls(**params)
        except ValidationError as error:
            raise ValueError(format_first_error(error)) from None

    def build_seating(self, n_labels: int, max_customers: int) -> SeatingPrior:
        """Return the prior over labels and paths. An unlabelled tree has one implicit label."""
        is_constrained = n_labels > 0 and self.kind == "constrained"
        polynomial = None
        if is_constrained and self.max_leaves_per_label is not None:
            cap = min(self.max_leaves_per_label, max_customers)
            polynomial = jax.device_put(
                compute_cap_polynomial(cap, self.gamma_overflow, max_customers)
            )
        return SeatingPrior(
            label_level=self.depth - 1 if is_constrained else 1,
            n_labels=max(n_labels, 1),
            label_concentration=self.label_concentration,
            overflow_rate=self.gamma_overflow,
            cap_polynomial=polynomial,
        )

    def init_hyperparameters(self) -> tuple[Hyperparameters, Hyperpriors]:
        """Return the initial hyperparameters and their priors, with None for each fixed one."""
        starts, priors = [], []
        for name, shape in ("alpha", self.depth), ("eta", self.depth), ("gamma", ()):
            fixed, prior = getattr(self, name), LogNormal(*getattr(self, f"{name}_prior"))
            prior = prior._replace(minimum=self.min_eta if name == "eta" else 0.0)
            start = fixed or max(prior.median, prior.minimum)
            starts.append(jax.device_put(np.full(shape, start, np.float32)))
            priors.append(None if fixed else prior)
        return Hyperparameters(*starts), Hyperpriors(*priors)

    def list_alternative_priors(self) -> dict[str, dict[str, Any]]:
        """Return overrides that scale a concentration, or its hyperprior's median, by 0.2 or 5."""

        def scale_prior(name: str, factor: float) -> dict[str, Any]:
            if fixed := getattr(self, name):
                return {name: factor * fixed}
            median, scale = getattr(self, f"{name}_prior")
            return {f"{name}_prior": (factor * median, scale)}

        return {
            "uneven level weights": scale_prior("alpha", 0.2),
            "smoother topics": scale_prior("eta", 5),
            "fewer branches": scale_prior("gamma", 0.2),
            "more branches": scale_prior("gamma", 5),
        }
