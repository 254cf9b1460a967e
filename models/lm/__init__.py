"""N-gram language models: a pooled model and one per label, in a shared back-off table."""

from slu_prob.models.lm.base import BackoffLM
from slu_prob.models.lm.kneser_ney import KneserNeyLM
from slu_prob.models.lm.pitman_yor import PitmanYorLM

__all__ = ["BackoffLM", "KneserNeyLM", "PitmanYorLM"]
