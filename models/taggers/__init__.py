"""Slot taggers, which share the `Tagger` interface."""

from slu_prob.models.annotation.spans import Frame, Pin, Span, Tagging, count_spans
from slu_prob.models.taggers.hmm.tagger import HMMTagger
from slu_prob.models.taggers.interface import Tagger
from slu_prob.models.taggers.memm.tagger import MEMMTagger
from slu_prob.models.taggers.semicrf.tagger import SemiCRFTagger
from slu_prob.models.taggers.tree_parser.model import ParseTree, TreeParser

# Tagger classes by name. The first entry is the default.
TAGGERS: dict[str, type[Tagger]] = {
    "semicrf": SemiCRFTagger,
    "hmm": HMMTagger,
    "memm": MEMMTagger,
    "tree": TreeParser,
}

__all__ = [
    "TAGGERS",
    "Frame",
    "HMMTagger",
    "MEMMTagger",
    "ParseTree",
    "Pin",
    "SemiCRFTagger",
    "Span",
    "Tagger",
    "Tagging",
    "TreeParser",
    "count_spans",
]
