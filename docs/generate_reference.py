"""Write docs/reference.md from the public docstrings: ``python docs/generate_reference.py``."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from docstring_parser import DocstringStyle, parse

PATH = Path(__file__).with_name("reference.md")
HEADER = """\
# Reference

This page is generated from the docstrings. `help()` also describes each class's methods and fitted
attributes.
"""
# Module constants and type aliases have no docstring of their own.
CONSTANT_SUMMARIES = {
    "CORPORA": "The public corpora, by name.",
    "FORMATS": "The readable file formats, by name.",
    "RecordLike": "A record, a dict or a string.",
}


def format_text(text: str) -> str:
    """Convert a docstring fragment to one line of Markdown that is safe in a table cell."""
    return re.sub(r"\s+", " ", text.replace("``", "`")).replace("|", r"\|").strip()


def format_summary(name: str, definition: Any) -> str:
    """Return the first paragraph of the docstring."""
    return CONSTANT_SUMMARIES.get(name) or format_text(definition.__doc__.split("\n\n")[0])


def get_parameter_descriptions(definition: Any) -> dict[str, str]:
    """Return the docstring's "Parameters" section, by parameter name."""
    entries = parse(definition.__doc__ or "", DocstringStyle.NUMPYDOC).params
    return {
        entry.arg_name: format_text(entry.description or "")
        for entry in entries
        if entry.args[0] == "param"
    }


def format_parameter_table(definition: Any, descriptions: dict[str, str]) -> Iterator[str]:
    """Yield a row for each entry of ``descriptions``, which must cover the whole signature."""
    parameters = inspect.signature(definition).parameters
    groups = {names: names.split(", ") for names in descriptions}
    documented = {name for group in groups.values() for name in group}
    if mismatched := documented ^ set(parameters):
        raise ValueError(
            f"the docstring and signature of {definition.__name__} differ in {sorted(mismatched)}"
        )

    def format_parameter(name: str) -> str:
        default = parameters[name].default
        is_short = default is not inspect.Parameter.empty and len(repr(default)) <= 30
        return f"`{name}={default!r}`" if is_short else f"`{name}`"

    yield "|parameter|meaning|\n|---|---|"
    for names, description in descriptions.items():
        yield f"|{', '.join(map(format_parameter, groups[names]))}|{description}|"


def format_methods(definition: Any) -> str:
    """Return a paragraph that names a class's public methods, apart from scikit-learn's."""
    names = [
        f"`{name}`"
        for name, method in inspect.getmembers(definition, inspect.isroutine)
        if not name.startswith("_")
        and not name.endswith("_state")
        and getattr(method, "__module__", "").startswith("slu_prob")
    ]
    return f"\nMethods: {', '.join(names)}.\n" if names else ""


def format_module(module_name: str, has_tables: bool) -> Iterator[str]:
    """Yield a list of the module's public names, and with ``has_tables`` their parameters."""
    module = import_module(module_name)
    items, sections = [], []
    for name in module.__all__:
        definition = getattr(module, name)
        summary = format_summary(name, definition)
        is_data = getattr(definition, "__module__", "").startswith("slu_prob.data")
        if has_tables and is_data:
            continue  # slu_prob re-exports it, and slu_prob.data lists it
        if has_tables and (descriptions := get_parameter_descriptions(definition)):
            table = "\n".join(format_parameter_table(definition, descriptions))
            sections.append(f"### {name}\n\n{summary}\n\n{table}\n{format_methods(definition)}")
        else:
            items.append(f"- `{name}`: {summary}\n")
    yield f"## {module_name}\n"
    if items:
        yield "".join(items)
    yield from sections


def generate_reference() -> str:
    """Return the page's Markdown."""
    modules = {"slu_prob": True, "slu_prob.models": True, "slu_prob.data": False}
    blocks = (block for item in modules.items() for block in format_module(*item))
    return "\n".join([HEADER, *blocks])


if __name__ == "__main__":
    PATH.write_text(generate_reference(), "utf-8")
