"""Intent classification with calibrated probabilities and out-of-scope detection."""

from slu_prob.models.intent.model import Candidate, Decision, IntentClassifier
from slu_prob.models.intent.scope import is_out_of_scope

__all__ = ["Candidate", "Decision", "IntentClassifier", "is_out_of_scope"]
