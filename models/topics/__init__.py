"""One tagger or parser for each topic: Type II of Ekanadham and Huerta."""

from slu_prob.models.topics.rules import UNCLASSIFIED, TopicRules
from slu_prob.models.topics.tagger import TopicTagger

__all__ = ["UNCLASSIFIED", "TopicRules", "TopicTagger"]
