"""The Bayesian workflow that every sampled model shares."""

from slu_prob.models.bayesian.checkpointing import checkpoints
from slu_prob.models.bayesian.checks import PredictiveCheck, Sensitivity
from slu_prob.models.bayesian.comparison import (
    Pointwise,
    Ranking,
    check_holdout_texts,
    check_overlap,
    compare,
    hash_texts,
)
from slu_prob.models.bayesian.model import BayesianModel
from slu_prob.models.bayesian.target import (
    FitArgs,
    SamplingTarget,
    compute_digest,
    select_spaced_indices,
)
from slu_prob.models.bayesian.traces import Trace, as_datatree

__all__ = [
    "BayesianModel",
    "FitArgs",
    "Pointwise",
    "PredictiveCheck",
    "Ranking",
    "SamplingTarget",
    "Sensitivity",
    "Trace",
    "as_datatree",
    "check_holdout_texts",
    "check_overlap",
    "checkpoints",
    "compare",
    "compute_digest",
    "hash_texts",
    "select_spaced_indices",
]
