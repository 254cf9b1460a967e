"""The typed query plan: what a row must satisfy, independent of the SQL dialect."""

from dataclasses import dataclass
from typing import Literal

from slu_prob.query.intervals import Interval
from slu_prob.query.targets import Target

type NameMode = Literal["equal", "list", "words", "mention", "contains"]
type Predicate = InRange | NameMatch | AnyOf | AllOf | Not


@dataclass(frozen=True)
class InRange:
    """A value of ``target`` is in ``interval``. A comparison is an interval with one bound."""

    target: Target
    interval: Interval


@dataclass(frozen=True)
class NameMatch:
    """A cell of ``target`` matches ``name``, regardless of case, accents and punctuation.

    "mention" is like "words", but skips negated occurrences such as "non-fiction".
    """

    target: Target
    name: str
    mode: NameMode


@dataclass(frozen=True)
class AnyOf:
    """At least one of ``alternatives`` holds. With none, no row matches."""

    alternatives: tuple[Predicate, ...]


@dataclass(frozen=True)
class AllOf:
    """Each of ``requirements`` holds."""

    requirements: tuple[Predicate, ...]


@dataclass(frozen=True)
class Not:
    """``predicate`` does not hold, which includes the rows whose cell is NULL."""

    predicate: Predicate


@dataclass(frozen=True)
class SortKey:
    """An order by the values of ``target``. Rows without a value come last."""

    target: Target
    is_descending: bool


@dataclass(frozen=True)
class MatchCount:
    """An order by the number of ``predicates`` that hold, highest first."""

    predicates: tuple[Predicate, ...]


@dataclass(frozen=True)
class Plan:
    """The first ``limit`` rows that satisfy all ``filters``, by ``order`` and then primary key."""

    filters: tuple[Predicate, ...] = ()
    order: tuple[SortKey | MatchCount, ...] = ()
    limit: int | None = None
