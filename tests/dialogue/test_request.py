import pytest

from slu_prob.dialogue.request import Request
from slu_prob.results import ScoredSlot


def make_turn(text, *bounds):
    slots = [
        ScoredSlot(
            "price",
            start := text.index(str(value)),
            start + len(str(value)),
            str(value),
            value,
            0.9,
            relation=relation,
        )
        for relation, value in bounds
    ]
    return Request(slots=slots, turns=[text])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("under 20", ("<", 20)), ("but over 5", (">", 5)), [20, 5]),
        (("after 09:00", (">", "09:00")), ("by 17:00", ("<=", "17:00")), ["09:00", "17:00"]),
        (("under 20", ("<", 20)), ("over 5 instead", (">", 5)), [5]),
        (("under 20", ("<", 20)), ("over 30", (">", 30)), [30]),
        (("under 20", ("<", 20)), ("under 30", ("<", 30)), [30]),
        (("10 to 20", (">=", 10), ("<=", 20)), ("under 30", ("<", 30)), [30]),
    ],
)
def test_a_bound_keeps_only_a_compatible_opposite_bound(first, second, expected):
    request = make_turn(*first).merge_turn(make_turn(*second))
    assert [slot.value for slot in request.slots] == expected
