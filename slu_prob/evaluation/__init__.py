"""Evaluation, comparison and cross-validation of pipelines on labelled records."""

from slu_prob.evaluation.comparison import compare
from slu_prob.evaluation.folds import RecordFolds, cross_validate
from slu_prob.evaluation.model_selection import Scorer
from slu_prob.evaluation.scoring import evaluate
from slu_prob.metrics.scores import Scores

__all__ = ["RecordFolds", "Scorer", "Scores", "compare", "cross_validate", "evaluate"]
