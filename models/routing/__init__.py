"""Two-stage decoding: intent classification, then slot tagging conditioned on the intent."""

from slu_prob.models.routing.router import JointPrediction, Mode, Router, create_default_tagger
from slu_prob.models.routing.routes import Routes, best_readings, revise

__all__ = [
    "JointPrediction",
    "Mode",
    "Router",
    "Routes",
    "best_readings",
    "create_default_tagger",
    "revise",
]
