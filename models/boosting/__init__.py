"""Multi-label boosting of decision stumps."""

from slu_prob.models.boosting.model import BoostedStumps

__all__ = ["BoostedStumps"]
