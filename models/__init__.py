"""Standalone estimators that follow scikit-learn's conventions."""

from slu_prob.inference.runtime.cache import enable_compilation_cache
from slu_prob.models.asr import HypothesisWeigher
from slu_prob.models.boosting import BoostedStumps
from slu_prob.models.exclusions import ExclusionFinder
from slu_prob.models.features.encoder import SentenceEncoder
from slu_prob.models.features.word_classes import WordClasser
from slu_prob.models.intent import IntentClassifier
from slu_prob.models.interpreter import FacetInterpreter
from slu_prob.models.lm import KneserNeyLM, PitmanYorLM
from slu_prob.models.prompter import Prompter
from slu_prob.models.routing import Router
from slu_prob.models.taggers import HMMTagger, MEMMTagger, SemiCRFTagger, TreeParser
from slu_prob.models.topic_tree import TopicTree
from slu_prob.models.topics import TopicTagger
from slu_prob.models.values import ValueResolver

__all__ = [
    "BoostedStumps",
    "ExclusionFinder",
    "FacetInterpreter",
    "HMMTagger",
    "HypothesisWeigher",
    "IntentClassifier",
    "KneserNeyLM",
    "MEMMTagger",
    "PitmanYorLM",
    "Prompter",
    "Router",
    "SemiCRFTagger",
    "SentenceEncoder",
    "TopicTagger",
    "TopicTree",
    "TreeParser",
    "ValueResolver",
    "WordClasser",
]

enable_compilation_cache()
