"""The topic tree: unsupervised, supervised and constrained nCRP clustering of documents."""

from slu_prob.models.topic_tree.model import TopicTree

__all__ = ["TopicTree"]
