"""Validation and topological sorting of word lattices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Sized
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import count, pairwise
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from slu_prob.data.errors import DataError
from slu_prob.data.limits import MAX_ARCS, MAX_PATH_WORDS
from slu_prob.data.speech.graph import OutgoingArc, WordGraph
from slu_prob.data.speech.output import Score, Text, extract_spoken_words
from slu_prob.data.validation import format_first_error

_Node = Annotated[int, Field(ge=0)]


class Arc(NamedTuple):
    """A scored lattice arc.

    Attributes
    ----------
    start, end : int
        Source and target node.
    word : str or None
        Label; None for a null arc.
    score : float
        Natural-log score.
    """

    start: _Node
    end: _Node
    word: Text | None = None
    score: Score = 0.0


class Lattice(BaseModel):
    """An acyclic word graph in which a path's score is the sum of its arcs' scores.

    Parameters
    ----------
    arcs : sequence of Arc
        Arcs on no path from `start` to `end` are ignored.
    start : int or None
        Initial node; optional if only one node has no incoming arc.
    end : int or None
        Final node; optional if only one node has no outgoing arc.
    lm_weight : float
        Weight of the language model in the scores. Its reciprocal is a pipeline's default scale.

    Raises
    ------
    DataError
        If the lattice is invalid.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    arcs: tuple[Arc, ...]
    start: _Node | None = None
    end: _Node | None = None
    lm_weight: Annotated[Score, Field(ge=1)] = 1.0

    def __init__(self, /, **fields: Any) -> None:
        if isinstance(arcs := fields.get("arcs"), list | tuple):
            _check_arc_count(arcs)  # before validating each arc
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise DataError(format_first_error(error)) from None

    @cached_property
    def graph(self) -> WordGraph:
        return build_word_graph(self.arcs, self.start, self.end)

    @model_validator(mode="after")
    def _check_graph(self) -> Self:
        _ = self.graph
        return self


def build_word_graph(arcs: Sequence[Arc], start: int | None, end: int | None) -> WordGraph:
    """Build the topologically sorted graph of the arcs on a path from `start` to `end`."""
    _check_arc_count(arcs)
    if not arcs and (start is None or end is None):
        raise DataError("the lattice has no arcs")
    outgoing = _group_arcs_by_node(arcs)
    order = _sort_topologically(outgoing)
    starts, ends = {arc.start for arc in arcs}, {arc.end for arc in arcs}
    start = _get_unique_node(starts - ends, "start", "into") if start is None else start
    end = _get_unique_node(ends - starts, "end", "out of") if end is None else end

    max_words = {start: 0}  # maximum word count over the paths to each reachable node
    for node in filter(max_words.__contains__, order):
        for outgoing_arc in outgoing[node]:
            max_words[outgoing_arc.end] = max(
                max_words.get(outgoing_arc.end, 0), max_words[node] + bool(outgoing_arc.word)
            )
    if end not in max_words:
        raise DataError(f"no path leads from the start, node {start}, to the end, node {end}")
    if max_words[end] > MAX_PATH_WORDS:
        raise DataError(
            f"a path has {max_words[end]:,} words, more than the limit of {MAX_PATH_WORDS:,};"
            " split the recording into utterances"
        )

    node_ids = {end: 0}  # numbered from the end
    for node in reversed(order):
        if node in max_words and any(
            outgoing_arc.end in node_ids for outgoing_arc in outgoing[node]
        ):
            node_ids[node] = len(node_ids)
    last = len(node_ids) - 1
    return WordGraph(
        [
            [
                OutgoingArc(last - node_ids[to], word, score)
                for to, word, score in outgoing[n]
                if to in node_ids
            ]
            for n in reversed(node_ids)
            if n != end
        ]
    )


def _check_arc_count(arcs: Sized) -> None:
    if len(arcs) > MAX_ARCS:
        raise DataError(f"{len(arcs):,} arcs are more than the limit of {MAX_ARCS:,}; prune them")


def _group_arcs_by_node(arcs: Iterable[Arc]) -> dict[int, list[OutgoingArc]]:
    """Return adjacency lists, expanding each multi-word arc through new, negative node ids."""
    outgoing = defaultdict(list)
    new_nodes = count(-1, -1)
    for start, end, label, score in arcs:
        first, *others = extract_spoken_words(label) or [""]
        nodes = [*(next(new_nodes) for _ in others), end]
        outgoing[start].append(OutgoingArc(nodes[0], first, score))
        for word, (node, next_node) in zip(others, pairwise(nodes), strict=True):
            outgoing[node].append(OutgoingArc(next_node, word, 0.0))
    return outgoing


def _sort_topologically(outgoing: dict[int, list[OutgoingArc]]) -> list[int]:
    successors = {node: [arc.end for arc in arcs] for node, arcs in outgoing.items()}
    try:
        return list(TopologicalSorter(successors).static_order())[::-1]
    except CycleError as error:
        raise DataError(f"the lattice has a cycle through node {max(error.args[1])}") from None


def _get_unique_node(nodes: set[int], role: str, direction: str) -> int:
    if len(nodes) > 1:
        first, second, *_ = sorted(nodes)
        raise DataError(f"no arc leads {direction} node {first} or node {second}; specify {role!r}")
    [node] = nodes
    return node
