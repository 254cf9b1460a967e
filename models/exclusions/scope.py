"""Extension of a negated clause, where its scope depends on the slots and the facet values."""

from collections.abc import Sequence
from itertools import takewhile

from slu_prob.data import Token
from slu_prob.data.english.negation import REQUEST_OPENERS
from slu_prob.models.annotation.spans import Span
from slu_prob.models.exclusions.clauses import Clause, Grammar
from slu_prob.models.exclusions.mentions import find_mention


def extend_scope(
    clause: Clause,
    tokens: list[Token],
    spans: Sequence[Span],
    values: dict[str, list[str]],
    grammar: Grammar,
) -> Clause:
    """Return ``clause`` with the rest of its last phrase, or with its tentative list item.

    The item is negated if it has the facet or slot type of its predecessor: "no horror, westerns",
    but not "no horror, 1980s". A phrase that names no value continues to the end of its slot, or
    else through the next content words, as in "no slow boring horror films".
    """
    texts, last = [token.text for token in tokens], clause.phrases[-1]

    def find_facets(positions: range) -> set[str]:
        phrase = texts[positions.start : positions.stop]
        return {f for f, names in values.items() if any(find_mention(n, phrase) for n in names)}

    def find_slots(positions: range) -> list[Span]:
        start, end = tokens[positions[0]].start, tokens[positions[-1]].end
        return [s for s in spans if s.start < end and start < s.end and s.probability > 0.5]

    def find_types(positions: range) -> set[str]:
        return find_facets(positions) or {slot.type for slot in find_slots(positions)}

    def is_continuation(position: int) -> bool:
        return grammar.is_content(texts[position]) and texts[position] not in REQUEST_OPENERS

    def find_phrase_stop() -> int:
        following = range(last.core.stop, clause.scope_stop)
        if not following or find_facets(last.core) or not is_continuation(last.core[-1]):
            return last.core.stop
        content = following[: len(list(takewhile(is_continuation, following)))]
        slots = find_slots(last.core)
        if not slots or (clause.cue == "no" and find_facets(content)):  # "no Tom Hanks comedies"
            return content.stop
        cue_end = tokens[clause.cue_span[-1]].end
        end = max((slot.end for slot in slots if slot.start >= cue_end), default=0)
        inside = takewhile(lambda n: tokens[n].end <= end and texts[n] not in breaks, following)
        return last.core.stop + len(list(inside))

    breaks = {*grammar.connectives, *grammar.conjunctions, *grammar.stops, ","}
    if clause.tentative_item is not None:
        if find_types(last.core).isdisjoint(find_types(clause.tentative_item.core)):
            return clause
        phrases = [*clause.phrases, clause.tentative_item]
    elif (stop := find_phrase_stop()) > last.core.stop:
        span, core = range(last.span.start, stop), range(last.core.start, stop)
        phrases = [*clause.phrases[:-1], last._replace(span=span, core=core)]
    else:
        return clause
    return clause._replace(span=range(clause.span.start, phrases[-1].span.stop), phrases=phrases)
