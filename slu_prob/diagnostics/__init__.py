"""Convergence diagnostics for a model's samplers, with recommended settings."""

from slu_prob.diagnostics.model import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
