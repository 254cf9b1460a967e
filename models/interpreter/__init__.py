"""Prediction of the facet values that an utterance states or implies."""

from slu_prob.models.interpreter.evidence import Evidence
from slu_prob.models.interpreter.explanation import Contribution
from slu_prob.models.interpreter.features import FEATURES, NONE, Examples, TokenizedText
from slu_prob.models.interpreter.model import FacetInterpreter
from slu_prob.models.interpreter.scorers import LanguageModelScorer, TreeScorer
from slu_prob.models.interpreter.stack import Stack

__all__ = [
    "FEATURES",
    "NONE",
    "Contribution",
    "Evidence",
    "Examples",
    "FacetInterpreter",
    "LanguageModelScorer",
    "Stack",
    "TokenizedText",
    "TreeScorer",
]
