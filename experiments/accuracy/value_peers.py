"""Other libraries' values, converted for `experiments.accuracy.values`.

A timestamp is given the precision of the expected value, which favours the library.
"""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

from experiments.accuracy.values import NUMBERS, Case
from slu_prob.models.values import ParsedValue, Range


def format_endpoint(value: Any, case: Case) -> str | None:
    if isinstance(value, timedelta):
        return f"PT{value.total_seconds():.0f}S"
    if not isinstance(value, date | time):
        return None
    kind = case.expected[0]["type"].removesuffix("range")
    if isinstance(value, datetime) and kind in ("date", "time"):
        value = value.date() if kind == "date" else value.time()
    return value.isoformat()


def convert_ends(case: Case, low: Any, high: Any) -> ParsedValue | None:
    bounds = Range(format_endpoint(low, case), format_endpoint(high, case))
    return ParsedValue((bounds,)) if bounds.low or bounds.high else None


def parse_with_dateparser(case: Case) -> ParsedValue | None:
    from dateparser import DateDataParser

    settings = {"RELATIVE_BASE": case.now, "PREFER_DATES_FROM": "future"}
    data = DateDataParser([case.language], settings=settings).get_date_data(case.text)
    if data.date_obj and data.period in ("week", "month", "year"):
        form = {"week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}[data.period]
        if case.expected[0]["type"] == "daterange":
            return ParsedValue((Range(*[data.date_obj.strftime(form)] * 2),))
    return convert_ends(case, data.date_obj, data.date_obj)


def parse_with_timefhuman(case: Case) -> ParsedValue | None:
    from timefhuman import tfhConfig, timefhuman

    if case.language != "en" or not (values := timefhuman(case.text, tfhConfig(now=case.now))):
        return None
    value = values[0]
    return convert_ends(case, *(value if isinstance(value, tuple) else (value, value)))


def convert_number(case: Case, number: float | None) -> ParsedValue | None:
    """Give ``number`` the expected unit, which favours the library."""
    expected = case.expected[0]
    unit = expected.get("isoCurrency") or expected.get("unit", "").lower() or None
    if number is not None and unit in ("cent", "pence"):
        number /= 100
    return None if number is None else ParsedValue((Range(number, number),), unit)


def parse_with_text2num(case: Case) -> ParsedValue | None:
    from text_to_num import alpha2digit

    digits = alpha2digit(case.text, "en", threshold=0)
    return convert_number(case, float(digits.replace(",", "").rstrip("stndrh")))


def parse_with_quantulum(case: Case) -> ParsedValue | None:
    from quantulum3 import classifier, parser

    classifier.USE_CLF = False  # its pickled classifier needs an older scikit-learn
    return convert_number(case, parser.parse(case.text)[0].value)


def adapt_parser(parse: Callable[[Case], ParsedValue | None], is_for_numbers: bool) -> Any:
    """Apply ``parse`` to its kind of case. A library's error leaves the value unresolved."""

    def parse_case(case: Case) -> ParsedValue | None:
        if (case.group == NUMBERS) == is_for_numbers:
            try:
                return parse(case)
            except ImportError:
                raise
            except Exception:
                pass
        return None

    return parse_case


PEERS = {
    "dateparser": adapt_parser(parse_with_dateparser, False),
    "timefhuman": adapt_parser(parse_with_timefhuman, False),
    "text2num": adapt_parser(parse_with_text2num, True),
    "quantulum3": adapt_parser(parse_with_quantulum, True),
}
