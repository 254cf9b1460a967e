"""Word confusion networks: sequences of bins, each a distribution over alternative words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from slu_prob.data.speech.graph import WordGraph
from slu_prob.data.speech.lattices import Arc, build_word_graph
from slu_prob.data.speech.output import Text, extract_spoken_words

# Rounding tolerance for the sum of a bin's probabilities.
_SUM_TOLERANCE = 0.02


def build_bin(alternatives: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Build a bin from (word, probability) pairs, summing the probabilities of repeated words."""
    merged: dict[str, float] = defaultdict(float)
    for word, probability in alternatives:
        merged[word] += probability
    return dict(merged)


def _convert_bin(value: object) -> object:
    """Convert a list of arcs, bare or under the key `arcs` as in DSTC2, to a bin."""
    match value:
        case {"arcs": [*arcs]} | [*arcs]:
            return build_bin(map(_parse_arc, arcs))
    return value


def _parse_arc(arc: object) -> tuple[str, float]:
    match arc:
        case {"word": str() | None as word, "score": float() | int() as score} if (
            score <= _SUM_TOLERANCE
        ):
            return word or "", math.exp(max(score, -1000))
        case [str() as word, float() | int() as probability] if (
            0 <= probability <= 1 + _SUM_TOLERANCE
        ):
            return word, probability
    raise ValueError(
        "each arc of a bin must be [word, probability],"
        " or have a 'word' and a 'score' that is a log probability"
    )


def _check_sum(alternatives: dict[str, float]) -> dict[str, float]:
    if (total := sum(alternatives.values())) > 1 + _SUM_TOLERANCE:
        raise ValueError(f"the probabilities of a bin sum to {total:.3g}, which is more than 1")
    return alternatives


def build_network_graph(bins: Sequence[Mapping[str, float]]) -> WordGraph:
    """Build the word graph of `bins`, adding a null arc for residual probability if none exists."""
    arcs: list[Arc] = []
    for node, alternatives in enumerate(bins):
        nonzero = [(word, p) for word, p in alternatives.items() if p > 0]
        remainder = 1 - sum(alternatives.values())
        if remainder > _SUM_TOLERANCE and all(extract_spoken_words(word) for word, _ in nonzero):
            nonzero.append(("", remainder))
        arcs += (Arc(node, node + 1, word, math.log(p)) for word, p in nonzero)
    return build_word_graph(arcs, 0, len(bins))


def _check_size(bins: tuple[dict[str, float], ...]) -> tuple[dict[str, float], ...]:
    build_network_graph(bins)
    return bins


_Probability = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
_Bin = Annotated[
    dict[Text, _Probability], BeforeValidator(_convert_bin), AfterValidator(_check_sum)
]
ConfusionNetwork = Annotated[tuple[_Bin, ...], AfterValidator(_check_size)]
