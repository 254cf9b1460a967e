"""Detection of coordinated facet values, as in "thai or indian".

The interpreter scores an utterance as a whole, so values that seldom co-occur in training compete
for its probability. Each item of a coordination is therefore resolved separately, in a copy of the
request without the other items. The interpreter's probability for that copy is reported, so a name
in a title or a plot counts no more than it would alone.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from slu_prob.data import Record, words
from slu_prob.data.english import negation
from slu_prob.models.exclusions.mentions import find_mention
from slu_prob.models.exclusions.separation import FacetScores, SeparatedUtterance, mask_extents
from slu_prob.models.interpreter import FacetInterpreter

type _Item = tuple[range, str]  # token positions and a value
type _Variant = tuple[str, str]  # a value, and the request without the other items

_MIN_IMPLIED_PROBABILITY = 0.8
_MIN_SLOT_PROBABILITY = 0.5
_MAX_GAP_WORDS = 1  # content words between two items, as in "thai food or indian"
_DISJUNCTIONS = {"or", "/"}
_SEPARATORS = {*_DISJUNCTIONS, "and"}
_FILLERS = {*negation.FILLERS, *negation.STOPS, *_SEPARATORS, ",", "else"}
_DESCRIPTION_OPENERS = set(negation.DESCRIPTION_OPENERS)


def find_alternatives(
    parts: Sequence[SeparatedUtterance], interpreter: FacetInterpreter
) -> list[dict[str, dict[str, float]]]:
    """Return the coordinated values of each request and their probabilities, by facet."""
    texts = [words(part.request.text) for part in parts]
    positions = list(map(_find_disjunct_positions, texts))
    queries = sorted({tokens[n] for tokens, row in zip(texts, positions, strict=True) for n in row})
    scores = dict(zip(queries, interpreter.predict(queries) if queries else (), strict=True))
    variants = [
        (index, facet, value, Record(text=text, state=part.request.state))
        for index, (part, tokens, row) in enumerate(zip(parts, texts, positions, strict=True))
        for facet, values in interpreter.values_.items()
        for value, text in (
            dict(_iter_tagged(part, facet, values))
            | dict(_iter_coordinated(tokens, facet, values, {n: scores[tokens[n]] for n in row}))
        ).items()
        if value not in dict(part.excluded[facet])
    ]
    predictions = interpreter.predict([record for *_, record in variants]) if variants else []
    results: list[dict[str, dict[str, float]]] = [
        {facet: {} for facet in interpreter.values_} for _ in parts
    ]
    for (index, facet, value, _), prediction in zip(variants, predictions, strict=True):
        results[index][facet] |= {v: p for v, p in prediction[facet] if v == value}
    return results


def _find_disjunct_positions(tokens: list[str]) -> list[int]:
    """Return the positions of the content words next to each "or" that is not in a description."""
    if _DISJUNCTIONS.isdisjoint(tokens):
        return []
    stop = next((n for n, token in enumerate(tokens) if token in _DESCRIPTION_OPENERS), len(tokens))
    content = [n for n in range(stop) if tokens[n] not in _FILLERS]
    pairs = (p for p in pairwise(content) if not _DISJUNCTIONS.isdisjoint(tokens[p[0] : p[1]]))
    return [position for pair in pairs for position in pair]


def _iter_coordinated(
    tokens: list[str], facet: str, values: list[str], word_scores: dict[int, FacetScores]
) -> Iterator[_Variant]:
    """Yield the values of each list whose items name a value or, by ``word_scores``, imply one."""
    if _SEPARATORS.isdisjoint(tokens):
        return
    mentions = {value: span for value in values if (span := find_mention(value, tokens))}
    items: list[_Item] = [
        (span, value)
        for value, span in mentions.items()
        # "north american" does not also name "american".
        if not any(set(span) < set(other) for other in mentions.values())
    ]
    items += [
        (range(position, position + 1), value)
        for position, scores in word_scores.items()
        if not any(position in span for span in mentions.values())
        for value, probability in scores[facet]
        if probability >= _MIN_IMPLIED_PROBABILITY
    ]
    groups: list[list[_Item]] = []
    for item in sorted(items, key=lambda item: item[0].start):
        if groups and _is_list_gap(tokens[groups[-1][-1][0].stop : item[0].start]):
            groups[-1].append(item)
        else:
            groups.append([item])
    for group in groups:
        if not _SEPARATORS.isdisjoint(tokens[group[0][0].stop : group[-1][0].start]):
            prefix, suffix = tokens[: group[0][0].start], tokens[group[-1][0].stop :]
            for span, value in group:
                yield value, " ".join([*prefix, *tokens[span.start : span.stop], *suffix])


def _is_list_gap(gap: list[str]) -> bool:
    """Return whether ``gap`` can separate two list items. ASR output has no commas."""
    if _SEPARATORS.isdisjoint(gap):
        return set(gap) <= {",", "a", "an"}
    return sum(token not in _FILLERS for token in gap) <= _MAX_GAP_WORDS


def _iter_tagged(part: SeparatedUtterance, facet: str, values: list[str]) -> Iterator[_Variant]:
    """Yield the values named by two or more slots of type ``facet``, in any language."""
    slots = [s for s in part.spans if s.type == facet and s.probability > _MIN_SLOT_PROBABILITY]
    for slot in slots if len(slots) > 1 else ():
        phrase = words(part.request.text[slot.start : slot.end])
        others = [(s.start, s.end) for s in slots if s.end <= slot.start or slot.end <= s.start]
        text = mask_extents(part.request.text, others)
        yield from ((value, text) for value in values if find_mention(value, phrase))
