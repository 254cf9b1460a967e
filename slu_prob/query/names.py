"""Matching and quoting of table and column names."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa


class Table(NamedTuple):
    """A table or view. A ``schema`` of None is the default schema."""

    schema: str | None
    name: str

    @property
    def clause(self) -> sa.TableClause:
        schema = self.schema and sa.quoted_name(self.schema, quote=True)
        return sa.table(sa.quoted_name(self.name, quote=True), schema=schema)

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


def find_matching_name(name: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate equal to ``name``, else one equal up to case, spacing or a plural."""
    stem = _normalize_name(name)
    matches = [
        other
        for other in candidates
        if _normalize_name(other) in {stem, *list_plurals(stem)}
        or stem in list_plurals(_normalize_name(other))
    ]
    return min(
        matches, key=lambda other: (other != name, _normalize_name(other) != stem), default=None
    )


def split_identifier(name: str) -> list[str]:
    """Return the lower-case words of a name in snake case, camel case or prose."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def list_plurals(noun: str) -> set[str]:
    return {noun + "s", noun + "es", noun.removesuffix("y") + "ies"}


def to_quoted_column(name: str) -> sa.ColumnClause[Any]:
    return sa.column(sa.quoted_name(name, quote=True))
