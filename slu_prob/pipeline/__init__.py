"""The end-to-end estimator, which maps an utterance to an intent, slots, facets and a query."""

from slu_prob.pipeline.files import load, load_pipeline, save
from slu_prob.pipeline.model import Pipeline

__all__ = ["Pipeline", "load", "load_pipeline", "save"]
