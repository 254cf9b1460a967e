"""Construction and execution of parameterised SQL queries from facets and slots."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slu_prob.results import Query

if TYPE_CHECKING:
    from slu_prob.query.catalogue import Catalogue
    from slu_prob.query.create import create_catalogue
    from slu_prob.query.mapping import TableMapping
    from slu_prob.query.sources import read_items

__all__ = ["Catalogue", "Query", "TableMapping", "create_catalogue", "read_items"]

# Imported lazily, so that building a catalogue does not import JAX, nor a dialogue SQLAlchemy.
_LAZY_IMPORTS = {
    "Catalogue": "catalogue",
    "TableMapping": "mapping",
    "create_catalogue": "create",
    "read_items": "sources",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_IMPORTS[name]}"), name)
