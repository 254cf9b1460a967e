"""Compiled SQL against a plain Python evaluation of random plans."""

import json
import random
from datetime import datetime, time, timedelta

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from oracles.query_plan import evaluate_plan

from slu_prob.query import Catalogue, compiler
from slu_prob.query.intervals import Interval
from slu_prob.query.plan import AnyOf, InRange, MatchCount, NameMatch, Not, Plan, SortKey

NAMES = ["Up", "UP", "Upgrade", "Up North", "Café Noël", "cafe noel", "O’Neil", "O'Neil", "Işık"]
DAYS = [datetime(2026, 12, 25) + timedelta(days=day) for day in range(25)]
TIMESTAMPS = [datetime(2027, 1, 6) + timedelta(minutes=450 * step) for step in range(8)]
TIMES = [time(0), time(7, 30), time(15), time(15, 0, 30), time(22, 30)]
DECIMALS = [-1.5, 0, 0.1, 7.3, 8, 19.99]
# The SQL type, the values and the stored form of each column.
COLUMNS = {
    "seats": ("INTEGER", [-2, 0, 7, 8, 20], str),
    "rating": ("REAL", DECIMALS, str),
    "price": ("NUMERIC(5, 2)", DECIMALS, str),
    "fee": ("TEXT", DECIMALS[1:], "${:.2f}".format),
    "opened": ("DATE", DAYS, "{:%Y-%m-%d}".format),
    "listed": ("TEXT", DAYS, "{:%m/%d/%Y}".format),
    "booked": ("TIMESTAMP", TIMESTAMPS, str),
    "seen": ("TEXT", TIMESTAMPS, "{:%Y-%m-%dT%H:%M}".format),
    "closes": ("TIME", TIMES, str),
    "title": ("TEXT", NAMES, str),
}
LIST_FORMATS = [json.dumps, "; ".join, "|".join, ",".join]


@pytest.fixture(scope="module")
def table(engine):
    """A catalogue of random rows, and the values that their cells denote."""
    generator, rows, literals = random.Random(0), [], []
    for row_id in range(60):
        row = {
            name: generator.sample(values, generator.random() > 0.15)
            for name, (_, values, _) in COLUMNS.items()
        }
        cells = [COLUMNS[name][2](*values) if values else None for name, values in row.items()]
        tags = generator.sample(NAMES, generator.randrange(4))
        cells.append(generator.choice(LIST_FORMATS)(tags))
        quoted = ("NULL" if c is None else "'" + c.replace("'", "''") + "'" for c in cells)
        literals.append(f"({row_id}, {', '.join(quoted)})")
        rows.append(row | {"id": row_id, "tags": tags})
    columns = ", ".join(f"{name} {sql_type}" for name, (sql_type, _, _) in COLUMNS.items())
    script = f"""
        CREATE TABLE items (id INTEGER PRIMARY KEY, {columns}, tags TEXT);
        INSERT INTO items VALUES {", ".join(literals)};
        {"CREATE INDEX ON items (price)" if engine.name == "postgresql" else ""}
    """
    with Catalogue(engine.create_from_script(script)) as catalogue:
        yield catalogue, rows


@st.composite
def draw_interval(draw, values):
    low, high = sorted(draw(st.lists(st.sampled_from(values), min_size=2, max_size=2)))
    bounds = draw(st.sampled_from([(low, high), (low, None), (None, high), (low, low)]))
    if isinstance(low, datetime | time):
        return Interval(*bounds, True, False)
    return Interval(*bounds, draw(st.booleans()), draw(st.booleans()))


def build_plan_strategy(catalogue):
    """Draw a plan for each kind of predicate alone, and several that combine them."""
    targets = {
        name: catalogue._selector.candidates[0].get_target("slots", name)
        for name in [*COLUMNS, "tags"]
    }
    bounds = {name: values for name, (_, values, _) in COLUMNS.items() if name != "title"}
    pairs = [*bounds.items(), ("seats", DECIMALS), ("booked", TIMES), ("seen", TIMES)]
    names = st.sampled_from([*NAMES, "noel", "isik", "north"])
    kinds = (
        *(st.builds(InRange, st.just(targets[n]), draw_interval(values)) for n, values in pairs),
        st.builds(NameMatch, st.just(targets["title"]), names, st.sampled_from(["equal", "words"])),
        st.builds(NameMatch, st.just(targets["tags"]), names, st.just("list")),
    )
    leaves = st.one_of(kinds)

    def draw_tuples(elements, min_size=0):
        return st.lists(elements, min_size=min_size, max_size=2).map(tuple)

    alternatives = leaves | st.builds(AnyOf, draw_tuples(leaves))
    keys = st.builds(SortKey, st.sampled_from([targets[name] for name in bounds]), st.booleans())
    combined = st.builds(
        Plan,
        draw_tuples(alternatives | st.builds(Not, alternatives), 1),
        draw_tuples(keys | st.builds(MatchCount, draw_tuples(leaves, 1))),
        st.sampled_from([None, 3, 30]),
    )
    return st.tuples(*(st.builds(Plan, st.tuples(kind)) for kind in kinds), *[combined] * 8)


def check_random_plans(catalogue, rows):
    @settings(max_examples=10, phases=[Phase.generate], report_multiple_bugs=False)
    @given(build_plan_strategy(catalogue))
    def check_plans(plans):
        for plan in plans:
            query = compiler.compile_plan(
                plan, catalogue._selector.candidates[0], catalogue._dialect
            )
            expected = [row["id"] for row in evaluate_plan(plan, rows)]
            actual = [row["id"] for row in catalogue.rows(query)]
            assert actual == expected, query

    check_plans()


def test_compiled_plans_select_the_rows_of_the_oracle(table):
    check_random_plans(*table)


@pytest.mark.filterwarnings("ignore:Generating overly large repr")
def test_the_oracle_detects_a_bound_that_is_off_by_one_second(table, monkeypatch):
    to_parameter = compiler._to_parameter

    def to_late_parameter(target, value):
        delay = timedelta(seconds=1) if isinstance(value, datetime) else None
        return to_parameter(target, value + delay if delay else value)

    monkeypatch.setattr(compiler, "_to_parameter", to_late_parameter)
    with pytest.raises(AssertionError):
        check_random_plans(*table)
