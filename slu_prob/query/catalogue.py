"""The read-only database interface."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from slu_prob.data.files import StrPath
from slu_prob.query.compiler import compile_plan
from slu_prob.query.database import Database
from slu_prob.query.mapping import TableMapping
from slu_prob.query.ordering import OrderPhrase, find_order_phrases
from slu_prob.query.planner import plan_arguments, plan_request
from slu_prob.query.schema import Schema
from slu_prob.query.selection import SchemaSelector
from slu_prob.query.terms import (
    Facets,
    QueryConstraints,
    Slots,
    list_argument_terms,
    list_request_terms,
)
from slu_prob.results import NearMiss, Parse, Query, Unmatched

if TYPE_CHECKING:
    from slu_prob.models import ValueResolver

_MIN_SLOT_PROBABILITY = 0.5
_LIMIT = re.compile(r" LIMIT (\d+)(?=\)|$)")
_OUT_OF_SCOPE = "the request is out of scope"


class CompiledRequest(NamedTuple):
    """A request's ``query``, or None if none should run, and what it omits or corrects."""

    query: Query | None
    unmatched: list[Unmatched]
    near_misses: list[NearMiss]


class Catalogue:
    """A read-only database table that is queried by facets and slots.

    Parameters
    ----------
    url_or_file : str or path-like
        SQLAlchemy URL or SQLite file.
    mapping : TableMapping, str or path-like, optional
        A `TableMapping` or its TOML file. None infers the table and columns.

    Raises
    ------
    DataError
        If the database cannot be opened, or ``mapping`` has an unknown key, table or column.

    Notes
    -----
    By default, facets and slot types are matched to columns by name, and the table is the one that
    matches most of them. A catalogue is a context manager that calls `close` on exit.
    """

    def __init__(self, url_or_file: StrPath, mapping: TableMapping | StrPath | None = None) -> None:
        if mapping is not None and not isinstance(mapping, TableMapping):
            mapping = TableMapping.from_toml(mapping)
        self.mapping = mapping or TableMapping()
        self._database = Database(url_or_file)
        try:
            self._selector = SchemaSelector(self._database, self.mapping)
        except BaseException:
            self.close()
            raise
        self._dialect = type(self._database.engine.dialect)(paramstyle="named")  # type: ignore[call-arg]

    def query(
        self,
        facets: Facets,
        slots: Slots = (),
        excluded: Facets | None = None,
        excluded_slots: Slots = (),
    ) -> Query:
        """Build the SELECT statement for the given facet values and slots.

        A row must match at least one value of each facet and slot type. Rows that match the most
        values come first. A text can be a comparison or a range, such as "under 20 dollars".

        Parameters
        ----------
        facets : mapping of str to sequence of str
            Requested values by facet.
        slots : sequence of (str, str)
            Requested (type, text) pairs.
        excluded : mapping of str to sequence of str, optional
            Values by facet that a row must not match.
        excluded_slots : sequence of (str, str)
            (type, text) pairs that a row must not match.

        Returns
        -------
        Query
            The statement as ``sql``, and its values as ``parameters``.
        """
        excluded = excluded or {}
        facet_names = [*facets, *excluded, *self.mapping.facets]
        terms = list_argument_terms(facets, slots, excluded, excluded_slots, facet_names)
        schema = self._selector.select_schema(term.name for term in terms)
        return compile_plan(plan_arguments(terms, schema), schema, self._dialect)

    def compile_parse(
        self, parse: Parse, resolver: "ValueResolver", now: datetime | None = None
    ) -> CompiledRequest:
        """Build the SELECT statement for a parse, unless it is out of scope.

        Parameters
        ----------
        parse : Parse
            The parsed utterance.
        resolver : ValueResolver
            Fitted value resolver.
        now : datetime, optional
            Reference time for relative dates. The default is the local time.

        Returns
        -------
        CompiledRequest
            The ``query``, ``unmatched`` and ``near_misses`` of the parse.
        """
        if parse.intent and parse.intent.out_of_scope:
            terms = list_request_terms(parse, [parse.text], resolver)
            intent = Unmatched("intent", parse.intent.name, parse.text, _OUT_OF_SCOPE)
            return CompiledRequest(
                None, [intent, *(t.to_unmatched(_OUT_OF_SCOPE) for t in terms)], []
            )
        order = find_order_phrases(parse.text, parse.slots or ())
        compiled = self.compile_constraints(parse, [parse.text], order, resolver, now)
        omitted = [
            Unmatched("slot", slot.type, slot.text, "it is not in the selected hypothesis")
            for slot in parse.alternatives or ()
            if slot.hypothesis != parse.hypothesis and slot.probability >= _MIN_SLOT_PROBABILITY
        ]
        return compiled._replace(unmatched=compiled.unmatched + omitted)

    def compile_constraints(
        self,
        constraints: QueryConstraints,
        texts: Sequence[str],
        order: Sequence[OrderPhrase],
        resolver: "ValueResolver",
        now: datetime | None = None,
    ) -> CompiledRequest:
        """Build the SELECT statement for a dialogue's accumulated request.

        Parameters
        ----------
        constraints : QueryConstraints
            The slots, facets and excluded values.
        texts : sequence of str
            The utterances that the slots came from, latest first.
        order : sequence of OrderPhrase
            The phrases that request an order or a limit.
        resolver : ValueResolver
            Fitted value resolver.
        now : datetime, optional
            Reference time for relative dates. The default is the local time.

        Returns
        -------
        CompiledRequest
            The ``query``, ``unmatched`` and ``near_misses`` of the request.
        """
        terms = list_request_terms(constraints, texts, resolver)
        facets = list(constraints.facets or ())
        schema = self._selector.select_schema([*facets, *resolver.kinds_, *(t.name for t in terms)])
        plan, unmatched, near_misses = plan_request(
            terms, order, facets, schema, resolver.language, now
        )
        query = compile_plan(plan, schema, self._dialect) if plan else None
        return CompiledRequest(query, unmatched, near_misses)

    def rows(self, query: Query) -> list[dict[str, Any]]:
        """Execute a query.

        Parameters
        ----------
        query : Query
            A statement built by this catalogue.

        Returns
        -------
        list of dict
            The rows by column name, with JSON-serialisable values.
        """

        def escape_literal_colon(match: re.Match[str]) -> str:
            return match[0] if match[1] in query.parameters else "\\" + match[0]

        types = self._find_queried_schema(query).types
        # Without its type, an array of enums would be returned as text.
        array_types = {
            name: sql_type for name, sql_type in types.items() if isinstance(sql_type, sa.ARRAY)
        }
        sql = sa.text(re.sub(r":(\w*)", escape_literal_colon, query.sql))
        statement = sql.columns(**array_types)
        with self._database.connect() as connection:
            rows = connection.execute(statement, query.parameters).mappings().all()
        return [
            {name: _to_json(cell, types.get(name)) for name, cell in row.items()} for row in rows
        ]

    def fetch_page(self, query: Query) -> tuple[list[dict[str, Any]], bool]:
        """Execute a query, and detect whether its limit cuts off matching rows.

        Parameters
        ----------
        query : Query
            A statement built by this catalogue.

        Returns
        -------
        rows : list of dict
            The result of `rows`.
        has_more_rows : bool
            Whether further rows match.
        """
        if not (limits := _LIMIT.findall(query.sql)):
            return self.rows(query), False
        limit = int(limits[-1])
        rows = self.rows(Query(_LIMIT.sub(f" LIMIT {limit + 1}", query.sql), query.parameters))
        return rows[:limit], len(rows) > limit

    def close(self) -> None:
        """Close the pooled database connections."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        tables = " or ".join(repr(str(schema.table)) for schema in self._selector.candidates)
        return f"<Catalogue of {tables} in {self._database.name}>"

    def _find_queried_schema(self, query: Query) -> Schema:
        def find_table(schema: Schema) -> int:
            table = self._dialect.identifier_preparer.format_table(schema.table.clause)
            return len(query.sql.partition(f" FROM {table}")[0])

        return min(self._selector.candidates, key=find_table)


def _to_json(cell: object, sql_type: object) -> Any:
    if isinstance(cell, str) and isinstance(sql_type, sa.JSON):
        with suppress(ValueError):  # SQLite allows invalid JSON in a JSON column
            cell = json.loads(cell)
    if cell is None or type(cell) in (str, int):
        return cell
    if isinstance(cell, Decimal):
        cell = float(cell)
    return to_jsonable_python(cell, bytes_mode="base64", inf_nan_mode="null", fallback=str)
