"""Separation of an utterance into its excluded values and its remaining request.

A negated phrase excludes a value with probability at least 0.5. The threshold is 0.8 if the cue
starts a slot, and a cue in Title Case requires the value's name.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from slu_prob.data import Record, Token, tokenize, words
from slu_prob.data.english.negation import DISMISSIVE_MODIFIERS, MODIFIER_PREDECESSORS
from slu_prob.models.exclusions.clauses import Clause, Grammar, Phrase
from slu_prob.models.exclusions.mentions import find_mention
from slu_prob.models.exclusions.quantities import find_compared_quantity
from slu_prob.models.taggers import Span

type FacetScores = dict[str, list[tuple[str, float]]]
type Extent = tuple[int, int]  # start and end character offsets
type _Exclusion = tuple[str, str, float]  # a facet, a value and its probability

_EXCLUSION_THRESHOLD = 0.5
_MODIFIER_THRESHOLD = 0.8  # for the value that an adjective such as "romantic" implies
# If the tagger placed the cue inside a slot, the phrase needs a higher probability.
_IN_SLOT_THRESHOLD = 0.8
# The remainder of "a film, but no horror" is too short to trust a low-probability prediction.
_REQUEST_THRESHOLD = 1 / 3
_MAX_SHORT_REQUEST_LENGTH = 8  # tokens
_CERTAIN_SLOT_THRESHOLD = 0.99  # reached by pinned slots, for example


class SeparatedUtterance(NamedTuple):
    """An utterance separated into its request and its exclusions.

    Attributes
    ----------
    request : Record
        Interpreter input: the text with its negated clauses replaced by spaces.
    spans : sequence of Span
        Slot spans outside the negated clauses.
    excluded : dict of str to list of (str, float)
        Excluded values and their probabilities, by facet.
    negated : sequence of (int, int)
        Character ranges in which slots are negated.
    is_request_empty : bool
        Whether removing the negated clauses left no content word.
    cues, idioms : sequence of (int, int)
        Character ranges of the negation cues and of the false cues.
        A phrase that negates part of a value is in both ``cues`` and ``negated``.
    """

    request: Record
    spans: Sequence[Span]
    excluded: FacetScores
    negated: Sequence[Extent] = ()
    is_request_empty: bool = False
    cues: Sequence[Extent] = ()
    idioms: Sequence[Extent] = ()

    @property
    def unresolved(self) -> list[Extent]:
        """Character ranges of the negated phrases that restrict a value, like "cheesy comedies"."""
        return [extent for extent in self.negated if extent in self.cues]

    def is_allowed(self, facet: str, value: str, probability: float) -> bool:
        """Return whether to keep a value that the interpreter predicts for ``request``.

        The value needs a probability of at least 1/3 if the utterance has an exclusion, and
        otherwise 0.5 if it is short and has a negated slot.

        Parameters
        ----------
        facet, value : str
            Predicted facet and value.
        probability : float
            Probability of the value.

        Returns
        -------
        bool
        """
        if not any(self.excluded.values()):
            is_guess = (
                bool(self.negated)
                and probability < _EXCLUSION_THRESHOLD
                and len(words(self.request.text)) <= _MAX_SHORT_REQUEST_LENGTH
            )
            return not (self.is_request_empty or is_guess)
        is_excluded = value in dict(self.excluded[facet])
        return not (self.is_request_empty or is_excluded or probability < _REQUEST_THRESHOLD)

    def is_negated(self, start: int, end: int) -> bool:
        """Return whether a slot overlaps a negated range.

        A slot that contains the cue, like "no smoking", is negated only along with a facet value.

        Parameters
        ----------
        start, end : int
            Character offsets of the slot.

        Returns
        -------
        bool
        """
        contains_cue = _has_overlap((start, end), self.cues) and not any(self.excluded.values())
        return _has_overlap((start, end), self.negated) and not contains_cue

    def is_cue(self, start: int, end: int, probability: float) -> bool:
        """Return whether a slot is only part of a cue, like "don't" in "I don't mind".

        Such a slot is dropped unless its probability is at least 0.99. A slot that covers an entire
        idiom is kept, because it may be a title such as "Non-Stop". A slot in an unresolved clause
        is neither requested nor excluded, so it is always dropped.

        Parameters
        ----------
        start, end : int
            Character offsets of the slot.
        probability : float
            Probability of the slot.

        Returns
        -------
        bool
        """
        if _has_overlap((start, end), self.unresolved):
            return True
        extents = (*self.cues, *(idiom for idiom in self.idioms if idiom != (start, end)))
        return _is_inside(start, end, probability, extents)


class ExclusionRules(NamedTuple):
    """Each facet's values, with the configured and learned state of `ExclusionFinder`."""

    values: dict[str, list[str]]
    grammar: Grammar
    reliability: dict[str, float]
    neutral_slots: dict[str, list[str]]


class _Request(NamedTuple):
    """The tokens outside the negated clauses, and the interpreter's predictions for them."""

    tokens: list[str]
    scores: FacetScores

    def is_requested(self, facet: str, value: str, phrase: list[str]) -> bool:
        """Return whether ``value`` is requested, so that negating ``phrase`` only restricts it.

        True for "a horror film, but nothing gory", "scary, but not too scary" and "something
        funny, but no cheesy comedies". False for "something dark, but no horror".
        """
        is_partial = find_mention(value, phrase).start > 0 or set(phrase) <= set(self.tokens)
        is_implied = dict(self.scores[facet]).get(value, 0) >= _EXCLUSION_THRESHOLD
        return bool(find_mention(value, self.tokens)) or (is_partial and is_implied)


def separate_utterance(
    record: Record,
    spans: Sequence[Span],
    clauses: list[Clause],
    predictions: Iterator[FacetScores],
    rules: ExclusionRules,
) -> SeparatedUtterance:
    """Separate one utterance, consuming one of ``predictions`` per text of `build_queries`."""
    values, grammar, reliability, neutral_slots = rules
    tokens = tokenize(record.text)
    token_texts = [token.text for token in tokens]
    request = _Request(_remove_clauses(token_texts, clauses), next(predictions))
    cues = [get_extent(tokens, clause.cue_span) for clause in clauses]
    slots = [
        span
        for span in spans
        if (span.probability > 0.5 or not values)
        and span.type not in values
        and not _is_inside(span.start, span.end, span.probability, cues)
    ]
    excluded: dict[str, dict[str, float]] = {facet: {} for facet in values}
    removed: list[Extent] = []
    negated: list[Extent] = []
    unresolved: list[Extent] = []

    def is_neutral(phrase: Phrase, facet: str) -> bool:
        """Detect a comparison or a neutral slot: "without John Wayne" excludes no genre."""
        if _find_quantity(token_texts, phrase) is not None:
            return True
        extents = [(s.start, s.end) for s in slots if s.type in neutral_slots.get(facet, ())]
        return _has_overlap(get_extent(tokens, phrase.core[:1]), extents)

    for clause in clauses:
        threshold = _choose_threshold(record.text, tokens, clause, slots, grammar)
        exclusions, n_unresolved = [], len(unresolved)
        for phrase in clause.phrases:
            n_queries = len(_build_phrase_queries(token_texts, clause, phrase))
            scores = _merge_scores(islice(predictions, n_queries))
            core = [token_texts[position] for position in phrase.core]
            candidates = list(_iter_excluded(core, scores, values, request))
            if modifier := _find_modifier(token_texts, phrase, values):
                implied = _iter_excluded(modifier, next(predictions), values, request)
                candidates = _select_implied(list(implied), core)
                if not candidates and threshold <= _IN_SLOT_THRESHOLD:
                    unresolved.append(get_extent(tokens, phrase.core))
            exclusions += [
                (facet, value, reliability[clause.cue] * probability)
                for facet, value, probability in candidates
                if probability >= (max(threshold, 1) if is_neutral(phrase, facet) else threshold)
            ]
        for facet, value, probability in exclusions:
            excluded[facet][value] = max(probability, excluded[facet].get(value, 0))
        if exclusions:
            removed.append(get_extent(tokens, clause.span))
            negated.append(removed[-1])
        elif len(unresolved) > n_unresolved:
            removed.append(get_extent(tokens, clause.span))
        elif threshold == _EXCLUSION_THRESHOLD or _is_before_name(
            record.text, tokens, clause, slots
        ):
            removed.append(get_extent(tokens, clause.span))
            negated += _find_negated_heads(tokens, clause, spans, slots, grammar)
    request_text = mask_extents(record.text, removed)
    return SeparatedUtterance(
        Record(text=request_text, state=record.state),
        [span for span in spans if not _has_overlap((span.start, span.end), removed)],
        {f: sorted(scores.items(), key=lambda pair: -pair[1]) for f, scores in excluded.items()},
        negated + unresolved,
        is_request_empty=bool(removed) and not any(map(grammar.is_content, words(request_text))),
        cues=cues + unresolved,
    )


def build_queries(
    tokens: Sequence[str], clauses: list[Clause], values: dict[str, list[str]]
) -> list[str]:
    """Return the interpreter inputs: the text outside ``clauses``, each phrase and its modifier."""
    queries = []
    for clause in clauses:
        for phrase in clause.phrases:
            queries += _build_phrase_queries(tokens, clause, phrase)
            if modifier := _find_modifier(tokens, phrase, values):
                queries.append(" ".join(modifier))
    return [" ".join(_remove_clauses(tokens, clauses)), *queries] if clauses else []


def _build_phrase_queries(tokens: Sequence[str], clause: Clause, phrase: Phrase) -> list[str]:
    """Return the phrase and, for "nothing spicy", its affirmative form "something spicy"."""
    text = " ".join(tokens[position] for position in phrase.span)
    return [text, f"something {text}"] if clause.cue == "nothing" else [text]


def _find_modifier(
    tokens: Sequence[str], phrase: Phrase, values: dict[str, list[str]]
) -> list[str]:
    """Return the words that restrict the value that ``phrase`` names: "no cheesy comedies"."""
    start = phrase.core.start
    if phrase.is_description or not start or tokens[start - 1] not in MODIFIER_PREDECESSORS:
        return []
    core = tokens[start : phrase.core.stop]
    mentions = (find_mention(value, core) for names in values.values() for value in names)
    modifier = core[: min((mention.start for mention in mentions if mention), default=0)]
    # An -ing form is a verb or a dismissal: "without showing horror", "no boring westerns".
    return [w for w in modifier if w not in DISMISSIVE_MODIFIERS and not w.endswith("ing")]


def _select_implied(implied: list[_Exclusion], phrase: list[str]) -> list[_Exclusion]:
    """Return the one value, if any, that the modifier of ``phrase`` excludes.

    It is the named value for "no spicy thai", and the modifier's own for "no romantic comedies".
    """
    likely = [entry for entry in implied if entry[2] >= _MODIFIER_THRESHOLD]
    return ([entry for entry in likely if find_mention(entry[1], phrase)] or likely)[:1]


def _merge_scores(predictions: Iterable[FacetScores]) -> FacetScores:
    """Return each value's highest probability in ``predictions``, most probable first."""
    merged: dict[str, dict[str, float]] = {}
    for prediction in predictions:
        for facet, pairs in prediction.items():
            scores = merged.setdefault(facet, {})
            scores |= {value: max(p, scores.get(value, 0)) for value, p in pairs}
    return {f: sorted(scores.items(), key=lambda pair: -pair[1]) for f, scores in merged.items()}


def _find_negated_heads(
    tokens: list[Token],
    clause: Clause,
    spans: Sequence[Span],
    slots: Sequence[Span],
    grammar: Grammar,
) -> list[Extent]:
    """Return the extents of the words that mark a slot as negated by ``clause``.

    They are each description, each other phrase's first word in a slot or else its compared
    quantity, and the slots that continue the list. If there are ``spans``, words outside all of
    them are omitted.
    """
    texts = [token.text for token in tokens]
    slot_extents = sorted((slot.start, slot.end) for slot in slots)
    heads = []
    for phrase in clause.phrases:
        extents = [(tokens[n].start, tokens[n].end) for n in phrase.core]
        head = next((e for e in extents if _has_overlap(e, slot_extents)), extents[0])
        if phrase.is_description:
            head = get_extent(tokens, phrase.core)
        elif not _has_overlap(extents[0], slot_extents) and (n := _find_quantity(texts, phrase)):
            head = tokens[n].start, tokens[n].end
        heads.append(head)
    end = None
    for extent in slot_extents:  # a slot may be longer than a phrase: "not New York City or Boston"
        gap = [t.text for t in tokens if end is not None and end <= t.start < extent[0]]
        if any(word in grammar.conjunctions for word in gap) and all(
            word in grammar.conjunctions or word in grammar.fillers or word == "," for word in gap
        ):
            heads.append(extent)
        end = extent[1] if _has_overlap(extent, heads) else None
    span_extents = [(span.start, span.end) for span in spans]
    return [head for head in heads if not spans or _has_overlap(head, span_extents)]


def _find_quantity(tokens: Sequence[str], phrase: Phrase) -> int | None:
    """Return the index of the quantity in a phrase such as "rated below 8" or "over 20"."""
    starts = range(phrase.span.start, phrase.core.start + 2)
    return next(filter(None, (find_compared_quantity(tokens, start) for start in starts)), None)


def _is_before_name(text: str, tokens: list[Token], clause: Clause, slots: Sequence[Span]) -> bool:
    """Detect a cue that is capitalised only because it starts the text, as in "Not Boston"."""
    start, end = get_extent(tokens, clause.cue_span)
    head = tokens[clause.phrases[0].core.start]
    return (
        clause.cue_span.start == 0
        and text[start + 1 : head.start].islower()
        and any(slot.start == head.start for slot in slots)
        and not _has_overlap((start, end), [(slot.start, slot.end) for slot in slots])
    )


def _is_inside(start: int, end: int, probability: float, cues: Iterable[Extent]) -> bool:
    """Return whether an uncertain slot lies entirely within one of ``cues``."""
    return probability < _CERTAIN_SLOT_THRESHOLD and any(a <= start and end <= b for a, b in cues)


def _remove_clauses(tokens: Sequence[str], clauses: list[Clause]) -> list[str]:
    inside = {position for clause in clauses for position in clause.span}
    return [token for position, token in enumerate(tokens) if position not in inside]


def _choose_threshold(
    text: str, tokens: list[Token], clause: Clause, slots: Sequence[Span], grammar: Grammar
) -> float:
    """Return the minimum probability of an excluded value. A match of its name scores 1."""
    cue, head = tokens[clause.cue_span[-1]], tokens[clause.phrases[0].core.start]
    start, end = get_extent(tokens, clause.span)
    enclosing = [slot for slot in slots if slot.start <= cue.start < slot.end]
    is_clause_start = grammar.is_clause_start([token.text for token in tokens], clause.cue_span)
    if not is_clause_start and any(slot.start < start for slot in enclosing):
        return float("inf")  # in the middle of a plot or a title
    initials = text[tokens[clause.cue_span.start].start] + text[head.start]
    is_title_case = all(map(str.isupper, initials)) and not text.isupper()
    if grammar.capitalizes_nouns and clause.cue_span.start == 0:
        is_title_case = False  # "Ohne Grusel" is an ordinary sentence
    if is_title_case or clause.is_suffix or any(slot.end > end for slot in enclosing):
        return 1.0
    return _IN_SLOT_THRESHOLD if enclosing else _EXCLUSION_THRESHOLD


def _iter_excluded(
    phrase: list[str], scores: FacetScores, values: dict[str, list[str]], request: _Request
) -> Iterator[_Exclusion]:
    """Yield, for each facet, the values that ``phrase`` stands for and that are not requested.

    If it names values, one suffices: excluding romance excludes every romantic comedy.
    """
    for facet, facet_values in values.items():
        mentioned = sorted(
            (v for v in facet_values if find_mention(v, phrase)), key=len, reverse=True
        )
        candidates = (
            (facet, value, probability)
            for value, probability in [*((value, 1.0) for value in mentioned), *scores[facet]]
            if not request.is_requested(facet, value, phrase)
        )
        yield from islice(candidates, 1 if mentioned else None)


def get_extent(tokens: list[Token], positions: range) -> Extent:
    return tokens[positions[0]].start, tokens[positions[-1]].end


def _has_overlap(extent: Extent, others: Iterable[Extent]) -> bool:
    return any(start < extent[1] and extent[0] < end for start, end in others)


def mask_extents(text: str, extents: Iterable[Extent]) -> str:
    """Replace ``extents`` with spaces, preserving the offsets of the remaining text."""
    for start, end in extents:
        text = text[:start] + " " * (end - start) + text[end:]
    return text
