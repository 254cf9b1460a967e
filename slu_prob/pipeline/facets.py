"""The facet fields of a parse: requested and excluded values, spreads and explanations."""

from collections import defaultdict
from dataclasses import replace

from slu_prob.data import Record, words
from slu_prob.models import FacetInterpreter
from slu_prob.models.asr import HypothesisBatch, as_nbest
from slu_prob.models.exclusions import SeparatedUtterance
from slu_prob.models.exclusions.alternatives import find_alternatives
from slu_prob.models.exclusions.mentions import find_mention
from slu_prob.models.routing.mixture import SPAN_PENALTY
from slu_prob.pipeline.negation import mark_negated_slots
from slu_prob.pipeline.options import ParseOptions
from slu_prob.results import Explanation, FacetValue, Parse, Reason, Unmatched

# The separated hypotheses of one utterance, with their weights.
type WeightedParts = list[tuple[SeparatedUtterance, float]]

_NO_VALUE = ""  # the interpreter's label for "no value"
_MAJORITY = 0.5  # threshold on a total hypothesis weight


def add_facets(
    parses: list[Parse],
    hypotheses: HypothesisBatch,
    parts: list[SeparatedUtterance],
    interpreter: FacetInterpreter,
    options: ParseOptions,
) -> list[Parse]:
    """Return ``parses`` with facets, exclusions, negated slots and any requested explanations.

    ``parts`` has one entry per hypothesis. Slots that are only negation cues are removed.
    """
    weighted_parts = [
        [(parts[row], hypotheses.weights[row]) for row in rows] for rows in hypotheses.rows
    ]
    if interpreter.uses_hypotheses_:
        draws = interpreter.label_draws(map(_to_nbest_record, weighted_parts))
    else:
        hypothesis_draws = interpreter.label_draws(
            [part.request for part in parts], [part.spans for part in parts]
        )
        draws = {
            facet: hypotheses.sum_by_utterance(facet_draws)
            for facet, facet_draws in hypothesis_draws.items()
        }
    choices, alternatives = interpreter.choose(draws), find_alternatives(parts, interpreter)
    parses = mark_negated_slots(parses, hypotheses, parts)

    def select_values(row: int, facet: str) -> list[FacetValue]:
        get_column, selected = interpreter.values_[facet].index, dict(choices[row][facet])
        mentioned = _aggregate_alternatives(
            [(alternatives[n][facet], hypotheses.weights[n]) for n in hypotheses.rows[row]]
        )
        selected |= {
            value: max(p, float(draws[facet][:, row, get_column(value)].mean()))
            for value, p in mentioned.items()
        }
        return [
            FacetValue(
                value,
                p,
                float(draws[facet][:, row, get_column(value)].std()) if options.spread else None,
            )
            for value, p in sorted(selected.items(), key=lambda choice: -choice[1])
            if value in mentioned
            or sum(
                weight
                for separated, weight in weighted_parts[row]
                if separated.is_allowed(facet, value, p)
            )
            > _MAJORITY
        ]

    results = []
    for row, (parse, row_parts) in enumerate(zip(parses, weighted_parts, strict=True)):
        facets = {facet: select_values(row, facet) for facet in choices[row]}
        excluded = {facet: _aggregate_exclusions(row_parts, facet) for facet in facets}
        part, _ = row_parts[parse.hypothesis or 0]
        explanations = None
        if options.explain:
            explained_part = (
                part._replace(request=_to_nbest_record(row_parts))
                if interpreter.uses_hypotheses_
                else part
            )
            explanations = _explain_facets(interpreter, explained_part, facets)
        unmatched = _list_unresolved(parse.text, part, interpreter.values_) or None
        results.append(
            replace(
                parse,
                facets=facets,
                excluded=excluded,
                explanations=explanations,
                unmatched=unmatched,
            )
        )
    return results


def _list_unresolved(
    text: str, part: SeparatedUtterance, values: dict[str, list[str]]
) -> list[Unmatched]:
    """Return the negated phrases of ``text`` that restrict a value instead of excluding it."""
    return [
        Unmatched("facet", facet, text[start:end], f"it excludes only a part of {value!r}")
        for start, end in part.unresolved
        for facet, names in values.items()
        for value in names
        if find_mention(value, words(text[start:end]))
    ]


def _aggregate_alternatives(alternatives: list[tuple[dict[str, float], float]]) -> dict[str, float]:
    """Sum over hypotheses the values whose total weight is at least `SPAN_PENALTY`."""
    votes: dict[str, float] = defaultdict(float)
    sums: dict[str, float] = defaultdict(float)
    for probabilities, weight in alternatives:
        for value, probability in probabilities.items():
            votes[value] += weight
            sums[value] += weight * probability
    return {value: total for value, total in sums.items() if votes[value] >= SPAN_PENALTY}


def _to_nbest_record(parts: WeightedParts) -> Record:
    """Merge the hypotheses, without their negated clauses, into one n-best record."""
    best = parts[0][0].request
    if len(parts) == 1:
        return best
    nbest = as_nbest((part.request.text, weight) for part, weight in parts)
    return best.model_copy(update={"nbest": nbest})


def _aggregate_exclusions(parts: WeightedParts, facet: str) -> list[FacetValue]:
    """Return the values excluded by a total weight of at least 0.5, most probable first."""
    votes: dict[str, float] = defaultdict(float)
    sums: dict[str, float] = defaultdict(float)
    for part, weight in parts:
        for value, probability in part.excluded[facet]:
            votes[value] += weight
            sums[value] += weight * probability
    excluded = [FacetValue(value, sums[value]) for value in sums if votes[value] >= _MAJORITY]
    return sorted(excluded, key=lambda entry: -entry.probability)


def _explain_facets(
    interpreter: FacetInterpreter, part: SeparatedUtterance, facets: dict[str, list[FacetValue]]
) -> dict[str, list[Explanation]]:
    requested = {
        facet: [choice.value for choice in values] or [_NO_VALUE]
        for facet, values in facets.items()
    }
    return {
        facet: [
            Explanation(value or None, [Reason(*reason) for reason in reasons])
            for value, reasons in by_value.items()
        ]
        for facet, by_value in interpreter.explain(part.request, part.spans, requested).items()
    }
