"""Bayesian spoken-language understanding: intent, slots, facets and SQL, with probabilities."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slu_prob import forking as forking  # its hooks must be registered before any fork

if TYPE_CHECKING:
    from slu_prob.data import DataError, Record, SluProbError, read_records
    from slu_prob.diagnostics import diagnose
    from slu_prob.dialogue import Dialogue
    from slu_prob.evaluation import Scores, compare, cross_validate, evaluate
    from slu_prob.models.taggers import Pin
    from slu_prob.pipeline import Pipeline, load, save
    from slu_prob.query import Catalogue
    from slu_prob.results import Parse

__all__ = [
    "Catalogue",
    "DataError",
    "Dialogue",
    "Parse",
    "Pin",
    "Pipeline",
    "Record",
    "Scores",
    "SluProbError",
    "compare",
    "cross_validate",
    "diagnose",
    "evaluate",
    "load",
    "read_records",
    "save",
]

# Imported lazily, so that reading data and running --help do not import JAX.
_LAZY_IMPORTS = {
    "data": ("DataError", "Record", "SluProbError", "read_records"),
    "diagnostics": ("diagnose",),
    "dialogue": ("Dialogue",),
    "evaluation": ("Scores", "compare", "cross_validate", "evaluate"),
    "models.taggers": ("Pin",),
    "pipeline": ("Pipeline", "load", "save"),
    "query": ("Catalogue",),
    "results": ("Parse",),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY_IMPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
