"""Detection of the facet values that an utterance excludes, as in "no horror"."""

from slu_prob.models.exclusions.finder import ExclusionFinder
from slu_prob.models.exclusions.separation import SeparatedUtterance

__all__ = ["ExclusionFinder", "SeparatedUtterance"]
