"""ASR hypotheses: weighting, marginalization, and conversion to training records."""

from slu_prob.models.asr.hypothesis_batch import HypothesisBatch, as_nbest
from slu_prob.models.asr.training_records import expand_hypotheses, group_by_dialogue
from slu_prob.models.asr.value_cache import SlotValueCache
from slu_prob.models.asr.weigher import HypothesisWeigher

__all__ = [
    "HypothesisBatch",
    "HypothesisWeigher",
    "SlotValueCache",
    "as_nbest",
    "expand_hypotheses",
    "group_by_dialogue",
]
