"""Terminal output for a parse or a dialogue's request: labelled lines, then the database rows."""

import reprlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Table

from slu_prob.cli import display

if TYPE_CHECKING:
    from slu_prob.dialogue import Reply, Request
    from slu_prob.results import (
        Explanation,
        FacetValue,
        Parse,
        Query,
        RankedLabel,
        ScoredSlot,
        SlotValue,
    )

type LabelledLines = Iterator[tuple[str, str]]

MAX_DISPLAY_ROWS = 5
MAX_DISPLAY_REASONS = 6
MAX_DISPLAY_HYPOTHESES = 3
_PARAMETER_FORMATTER = reprlib.Repr(maxstring=200)  # a parameter can list thousands of cells


def print_parse(result: "Parse") -> None:
    display.print_utterance(result.text)
    facet_lines = _iter_facet_lines(result, result.explanations or {})
    _print_grid(
        [
            *_iter_prediction_lines(result),
            *facet_lines,
            *_iter_match_lines(result),
            *_iter_query_lines(result.query),
        ],
        result.rows,
    )


def print_reply(reply: "Reply", with_query: bool) -> None:
    lines = [
        *_iter_request_lines(reply),
        *_iter_match_lines(reply),
        *_iter_query_lines(reply.query if with_query else None),
    ]
    # In a terminal, wrapped rows would scroll the frame off the screen. Redirected output wraps.
    _print_grid(lines, reply.rows, truncate=display.create_console().is_terminal)


def _print_grid(
    lines: Sequence[tuple[str, str]], rows: list[dict[str, Any]] | None, truncate: bool = False
) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan")
    grid.add_column(overflow="fold")
    for name, value in lines:
        grid.add_row("  " + display.to_printable(name), display.to_printable(value))
    if rows is not None:
        cells = map(_get_cells, rows[:MAX_DISPLAY_ROWS])
        grid.add_row(
            "  rows", display.build_table(list(rows[0]), cells, truncate) if rows else "none"
        )
        if len(rows) > MAX_DISPLAY_ROWS:
            grid.add_row("", f"and {len(rows) - MAX_DISPLAY_ROWS} more")
    display.create_console().print(grid)


def _iter_prediction_lines(result: "Parse") -> LabelledLines:
    if result.hypotheses:
        hypotheses = [
            f'"{hypothesis.text}" ({_format_probability(hypothesis.probability)})'
            for hypothesis in result.hypotheses
        ]
        suffix = f" and {len(hypotheses) - MAX_DISPLAY_HYPOTHESES} more" * (
            len(hypotheses) > MAX_DISPLAY_HYPOTHESES
        )
        yield "heard", ", ".join(hypotheses[:MAX_DISPLAY_HYPOTHESES]) + suffix
    if intent := result.intent:
        flag = ", out of scope" if intent.out_of_scope else ", unclear" if intent.unclear else ""
        yield "intent", f"{intent.name} ({_format_probability(intent.probability)}){flag}"
    if result.ranking:
        yield "ranking", ", ".join(map(_format_ranked, result.ranking))
    if result.topic is not None:
        yield "topic", result.topic
    if result.topic_ranking:
        yield "ranking", ", ".join(map(_format_ranked, result.topic_ranking))
    for name, slots in ("slots", result.slots), ("alternatives", result.alternatives):
        if slots is not None:
            yield name, _format_scored_slots(slots)
    if result.tree is not None:
        yield "tree", result.tree
    for rank, frame in enumerate(result.frames or (), 1):
        parts = [*filter(None, [frame.intent]), *map(_format_slot, frame.slots)]
        description = frame.tree or ", ".join(parts) or "no slots"
        yield f"frame {rank}", f"{description} ({_format_probability(frame.probability)})"


def _iter_request_lines(reply: "Reply") -> LabelledLines:
    if (request := reply.request) is None:
        return
    if request.intent is not None:
        yield "intent", request.intent + (" (new topic)" if reply.kind == "started" else "")
    if request.slots or not request.facets:
        yield "slots", _format_scored_slots(request.slots)
    if reply.parse and reply.parse.tree:
        yield "tree", reply.parse.tree
    yield from _iter_facet_lines(request, {})
    if reply.state:
        yield "state", ", ".join(reply.state)


def _iter_facet_lines(
    result: "Parse | Request", explanations: dict[str, list["Explanation"]]
) -> LabelledLines:
    for facet, values in (result.facets or {}).items():
        yield facet, ", ".join(map(_format_facet_value, values)) or "none"
        yield from (
            ("", _format_explanation(explanation)) for explanation in explanations.get(facet, ())
        )
        if excluded := (result.excluded or {}).get(facet):
            yield "excluded", ", ".join(map(_format_facet_value, excluded))


def _iter_match_lines(result: "Parse | Reply") -> LabelledLines:
    for miss in result.near_misses or ():
        yield "near miss", f'{miss.name} "{miss.text}" matched "{miss.value}"'
    for entry in result.unmatched or ():
        yield "unmatched", f'{entry.name} "{entry.text}": {entry.reason}'
    if result.has_more_rows:
        yield "limit", f"more than {len(result.rows or ())} rows match"
    if result.unmatched and result.query is None:
        yield "SQL", "none, so no rows were read"


def _iter_query_lines(query: "Query | None") -> LabelledLines:
    if query is not None:
        yield "SQL", query.sql
        for name, value in query.parameters.items():
            yield "", f":{name} = {_PARAMETER_FORMATTER.repr(value)}"


def _format_ranked(entry: "RankedLabel") -> str:
    gap = f", {entry.gap:.0%} behind" if entry.gap else ""
    return f"{entry.name} ({_format_probability(entry.probability)}{gap})"


def _format_scored_slots(slots: list["ScoredSlot"]) -> str:
    return ", ".join(map(_format_scored_slot, slots)) or "none"


def _format_scored_slot(slot: "ScoredSlot") -> str:
    group = "" if slot.group is None else f" in group {slot.group}"
    probability = _format_probability(slot.probability)
    return f"{'not ' * slot.negated}{_format_slot(slot)}{group} ({probability})"


def _format_slot(slot: "SlotValue") -> str:
    value = " or ".join(map(str, [slot.value, *(slot.candidates or ())]))
    is_interval = slot.relation is not None and "/" in str(slot.value)
    relation = "=" if is_interval else slot.relation or "="
    meaning = f"{relation} {value} {slot.unit}" if slot.unit else f"{relation} {value}"
    suffix = "" if meaning == f"= {slot.text}" else f" {meaning}"
    return f'{slot.type} "{slot.text}"{suffix}'


def _format_facet_value(facet_value: "FacetValue") -> str:
    spread = "" if facet_value.spread is None else f", spread {facet_value.spread:.2f}"
    return f"{facet_value.value} ({_format_probability(facet_value.probability)}{spread})"


def _format_explanation(explanation: "Explanation") -> str:
    displayed, omitted = (
        explanation.reasons[:MAX_DISPLAY_REASONS],
        explanation.reasons[MAX_DISPLAY_REASONS:],
    )
    parts = [f'{reason.logit:+.2f} {reason.kind} "{reason.name}"' for reason in displayed]
    if omitted:
        parts.append(f"{sum(reason.logit for reason in omitted):+.2f} the rest")
    return f"why {explanation.value or 'none'}: {', '.join(parts)}"


def _format_probability(probability: float) -> str:
    if probability < 0.005:
        return "<0.01"
    return f"{probability:.2f}" if probability < 0.995 else ">0.99"


def _get_cells(row: dict[str, object]) -> list[object]:
    return ["" if value is None else value for value in row.values()]
