"""Slot values on the test specifications of Microsoft's Recognizers-Text, beside other libraries.

Each result's text is parsed at its reference time. A case is in the ``dev`` or the ``test`` half
according to a hash of its text, so that no text is in both. Only the first candidate is scored, and
it is right if it equals any of the listed values. "All wrong" counts the wrong cases in which no
other candidate is right either. The specifications end a range either at the start or at the end of
its last period, so both are accepted. For "Friday after 5 pm" they list only the start, and the end
of that day is accepted as well. Cases without a value, such as recurring times, and times without a
reference time are left out. The exit status is 1 if a floor is missed.
"""

import argparse
import json
import math
import os
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from babel.numbers import get_currency_name

from experiments.harness import Stopwatch, print_table
from slu_prob.models.values import ParsedValue, Range, get_time_extent, parse_value

LANGUAGES = {
    "en": "english", "de": "german", "es": "spanish", "fr": "french", "it": "italian", "nl": "dutch"
}  # fmt: skip
NUMBER_FILES = "number", "ordinal", "number-range", "currency"
POINTS, RANGES, NUMBERS = "dates and times", "ranges and durations", "numbers and money"
# The least right and the most wrong, in per cent.
FLOORS = {("en", POINTS): (80, 2), ("en", RANGES): (60, 3), ("en", NUMBERS): (85, 100)}
OTHER_LANGUAGE_FLOOR = 0, 3
COLUMNS = "right", "wrong", "all wrong"
MAX_MEDIAN_SECONDS = 1e-3
DEFAULT_NOW = "2016-11-07T00:00:00"
DAY = 86_400
# The specifications' lengths of a year, month, week, day, hour, minute and second.
UNIT_SECONDS = 365 * DAY, 30 * DAY, 7 * DAY, DAY, 3600, 60, 1
DURATION = re.compile(
    r"P(?:(.+)Y)?(?:([^T]+)M)?(?:(.+)W)?(?:(.+)D)?T?(?:(.+)H)?(?:(.+)M)?(?:(.+)S)?"
)
CURRENCY_NAMES = {
    "Dollar": {"USD"},
    "Cent": {"USD"},
    "Pence": {"GBP"},
    "Bitcoin": {"BTC"},
    "Pound": {"GBP", "pound"},
}


class Case(NamedTuple):
    text: str
    language: str
    now: datetime
    group: str
    expected: list[dict[str, Any]]


def load_cases(directory: Path, split: str) -> Iterator[Case]:
    names = [(code, f"{name}-datetime") for code, name in LANGUAGES.items()]
    for language, name in names + [("en", f"english-{name}") for name in NUMBER_FILES]:
        for entry in json.loads((directory / f"{name}.json").read_text("utf-8-sig")):
            now = (entry.get("Context") or {}).get("ReferenceDateTime")
            if now is None and name.endswith("datetime"):
                continue
            for result in entry["Results"]:
                resolution = result.get("Resolution") or {}
                expected = list(filter(has_value, resolution.get("values", [resolution])))
                is_test = zlib.crc32(result["Text"].casefold().encode()) % 2
                if expected and is_test == (split == "test"):
                    group = get_group(name, language, expected[0])
                    reference = datetime.fromisoformat(now or DEFAULT_NOW).replace(tzinfo=None)
                    yield Case(result["Text"], language, reference, group, expected)


def has_value(value: dict[str, Any]) -> bool:
    is_resolved = value.get("value") not in (None, "not resolved") or {"start", "end"} & set(value)
    return bool(is_resolved) and value.get("type") != "timezone"


def get_group(file_name: str, language: str, value: dict[str, Any]) -> str:
    if not file_name.endswith("datetime"):
        return NUMBERS
    if language != "en":
        return "all times"
    return POINTS if value["type"] in ("date", "time", "datetime") else RANGES


def matches_number(parsed: ParsedValue, expected: dict[str, Any]) -> bool:
    bounds, text = parsed.candidates[0], str(expected["value"])
    if text[0] in "[(":  # "between 20 and 30" is listed as "[20,30)", so its end may be included
        low, high = (float(end) if end else None for end in text[1:-1].split(","))
        return (
            bounds[:2] == (low, high)
            and (low is None or bounds.includes_low == (text[0] == "["))
            and (high is None or bounds.includes_high == (text[-1] == "]") or text[0] == "[")
        )
    if match := re.fullmatch(r"end([-+]\d+)", text):  # "last" is -1
        text = str(int(match[1]) - 1)
    if not re.fullmatch(r"[-+\d.E]+", text) or bounds.low != bounds.high:
        return False
    name = expected.get("unit")
    number = float(text) / (100 if name in ("Cent", "Pence") else 1)
    units = {
        expected.get("isoCurrency"),
        name and name.lower(),
        *CURRENCY_NAMES.get(name or "", ()),
    }
    is_same_unit = parsed.unit in units - {None} if name else parsed.unit is None
    if name and parsed.unit and "isoCurrency" not in expected:  # such as "Peseta"
        is_same_unit |= name.lower() in get_currency_name(parsed.unit, locale="en").lower()
    return is_same_unit and math.isclose(float(bounds.low or 0), number, rel_tol=1e-9)


def matches_end(endpoint: Any, expected: str | None, sides: tuple[int, ...]) -> bool:
    """Return whether the start (side 0) or the end (1) of ``endpoint`` is ``expected``."""
    if endpoint is None or expected is None:
        return endpoint is expected
    if (extent := get_time_extent(endpoint)) is None:
        return False
    expected = expected.replace("23:59:59", "23:59:00") if endpoint.endswith("23:59") else expected
    try:
        value = (datetime if "-" in expected else time).fromisoformat(expected)
    except ValueError:
        return False
    return any(extent[side].replace(tzinfo=None) == value for side in sides)


def matches_time(bounds: Range, expected: dict[str, Any]) -> bool:
    low, high = bounds[:2]
    modifier = expected.get("Mod", "")
    if expected["type"] == "duration":
        match = DURATION.fullmatch(str(low or high))
        counts = [float(count or 0) for count in match.groups()] if match else []
        # A fraction of a year is carried into months, which the specifications do not do.
        seconds = sum(count * length for count, length in zip(counts, UNIT_SECONDS, strict=False))
        is_same_bound = (low is None, high is None) == (modifier == "less", modifier == "more")
        tolerance = 0.005 if any(counts[:1]) else 0
        return is_same_bound and math.isclose(seconds, float(expected["value"]), rel_tol=tolerance)
    if "value" in expected:
        has_precision = (":" in str(low)) == (":" in expected["value"]) and len(str(low)) != 4
        is_point = low == high and has_precision and (":" in str(low) or len(str(low)) == 10)
        return is_point and matches_end(low, expected["value"], (0,))
    if expected["type"] == "datetimerange" and modifier and str(low)[:10] == str(high)[:10]:
        low = None if "start" not in expected and str(low).endswith("T00:00") else low
        high = None if "end" not in expected and str(high).endswith("T23:59") else high
    low_sides = (0,) if bounds.includes_low else (0, 1)
    return matches_end(low, expected.get("start"), low_sides) and matches_end(
        high, expected.get("end"), (0, 1)
    )


def score_case(case: Case, parsed: ParsedValue | None) -> str:
    if parsed is None:
        return "unresolved"
    is_right = any(
        matches_number(parsed, value)
        if case.group == NUMBERS
        else matches_time(parsed.candidates[0], value)
        for value in case.expected
    )
    return "right" if is_right else "wrong"


def has_right_candidate(case: Case, parsed: ParsedValue) -> bool:
    singles = (parsed._replace(candidates=(bounds,)) for bounds in parsed.candidates)
    return any(score_case(case, single) == "right" for single in singles)


def parse_case(case: Case) -> ParsedValue | None:
    scale = "number" if case.group == NUMBERS else "time"
    return parse_value(case.text, scale, case.language, case.now)


def list_systems(has_peers: bool) -> dict[str, Callable[[Case], ParsedValue | None]]:
    if not has_peers:
        return {"slu-prob": parse_case}
    from experiments.accuracy.value_peers import PEERS

    return {"slu-prob": parse_case} | PEERS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--show", choices=["wrong", "unresolved"], help="list these cases")
    arguments = parser.parse_args()
    groups = defaultdict(list)
    for case in load_cases(Path(os.environ["SLU_PROB_DATA"]) / "recognizers", arguments.split):
        groups[case.language, case.group].append(case)

    rows, misses_floor = [], False
    for key, cases in groups.items():
        for name, parse in list_systems(not arguments.no_peers).items():
            outcomes: Counter[str] = Counter()
            seconds: dict[str, float] = {}
            for case in cases:
                with Stopwatch() as stopwatch:
                    parsed = parse(case)
                seconds.setdefault(case.text, stopwatch.seconds)  # a repeated text may be cached
                outcomes[outcome := score_case(case, parsed)] += 1
                outcomes["all wrong"] += outcome == "wrong" and not has_right_candidate(
                    case, parsed
                )
                if outcome == arguments.show and parse is parse_case:
                    print(*key, repr(case.text), case.now, parsed, case.expected, sep=" | ")
            right, wrong, all_wrong = (100 * outcomes[column] / len(cases) for column in COLUMNS)
            latency = median(seconds.values())
            if right or wrong:
                figures = f"{right:.1f}", f"{wrong:.1f}", f"{all_wrong:.1f}", f"{1e3 * latency:.2f}"
                rows.append([*key, len(cases), name, *figures])
            if parse is parse_case:
                min_right, max_wrong = FLOORS.get(key, OTHER_LANGUAGE_FLOOR)
                misses_floor |= right < min_right or wrong > max_wrong
                misses_floor |= latency > MAX_MEDIAN_SECONDS
    print_table(["language", "values", "cases", "system", *COLUMNS, "median ms"], rows)
    return int(misses_floor)


if __name__ == "__main__":
    sys.exit(main())
