"""Date and time slots against timestamp columns, without a mapping."""

import pytest
from support.queries import run_request

from slu_prob.query import Catalogue

FLIGHTS = """
    CREATE TABLE flights (
        id TEXT PRIMARY KEY, destination TEXT, department TEXT, departure TIMESTAMP,
        created_at TIMESTAMP
    );
    INSERT INTO flights VALUES
        ('we17', 'Denver', 'sales', '2027-01-06 17:00:00', '2027-01-04 08:00:00'),
        ('th01', 'Paris', 'sales', '2027-01-07 01:00:00', '2026-03-02 08:00:00'),
        ('th07', 'Denver', 'sales', '2027-01-07 07:00:00', '2027-01-06 08:00:00'),
        ('th17', 'Denver', 'sales', '2027-01-07 17:00:00', NULL),
        ('th19', 'Denver', 'sales', '2027-01-07 19:00:00', NULL),
        ('th23', 'Paris', 'sales', '2027-01-07 23:30:00', NULL),
        ('fr01', 'Paris', 'sales', '2027-01-08 01:00:00', NULL),
        ('fr17', 'Denver', 'sales', '2027-01-08 17:00:00', NULL),
        ('fr19', 'Denver', 'sales', '2027-01-08 19:00:00', NULL);
"""


@pytest.fixture(scope="module")
def flights(engine):
    with Catalogue(engine.create_from_script(FLIGHTS)) as catalogue:
        yield catalogue


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ("[date: tomorrow] at [time: 5 pm]", "th17"),
        ("[depart_time: 5 pm] to [destination: Denver] [depart_date: tomorrow]", "th17"),
        ("[date: tomorrow] at [time: 7]", "th07 th19"),
        ("[time: 7]", "th07 th19 fr19"),
        ("in the [time: evening] at [time: 7]", "th19 fr19"),
        ("[date: tomorrow] at [time: 5 pm] or [date: Friday] at [time: 7 pm]", "th17 fr19"),
        ("[date: Thursday] or [date: Friday] at [time: 5 pm]", "th17 fr17"),
        ("[date: Thursday] and [date: Friday] at [time: 5 pm]", "th17 fr17"),
        ("[date: tomorrow] at [time: 5 pm] or [time: 7 pm]", "th17 th19"),
        ("[date: tomorrow] before [time: 2 am] or after [time: 10 pm]", "th01 th23"),
        ("before [time: 9 am] on [date: Thursday]", "th01 th07"),
        ("after [date: Thursday] at [time: 7 pm]", "th23 fr01 fr17 fr19"),
        ("between [time: 11 pm] and [time: 2 am]", "th01 th23 fr01"),
        ("[date: tomorrow] from [time: 11 pm] to [time: 2 am]", "th23 fr01"),
        ("[date: tomorrow] to [destination: Paris], [time: 11 pm to 2 am]", "th23 fr01"),
        ("at [time: 5 pm]", "we17 th17 fr17"),
        ("[destination: Paris], not [!date: tomorrow] at [time: 1 am]", "th23 fr01"),
        ("on [created: Monday]", "we17"),
        ("on [created: Wednesday]", "th07"),
        ("before [created: Monday]", "th01"),
        ("since [created: Monday]", "we17 th07"),
        ("in [created: March]", "th01"),
        ("[created: next Monday]", ""),
        ("[created: tomorrow]", ""),
    ],
)
def test_dates_and_times_select_their_rows(flights, annotation, expected):
    assert run_request(flights, annotation) == (sorted(expected.split()), {}, [])


def test_a_bare_date_is_unmatched_if_several_columns_fit(sqlite):
    row = {"departure": "2027-01-07 10:00", "arrival": "2027-01-08 10:00"}
    with Catalogue(sqlite.create_from_rows([row])) as flights:
        assert "no column" in run_request(flights, "[date: tomorrow]").unmatched["tomorrow"]
        assert run_request(flights, "[arrive_date: Friday]").keys == [row["departure"]]
