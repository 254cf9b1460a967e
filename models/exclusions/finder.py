"""`ExclusionFinder`: rule-based negation detection with learned cues."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress, repeat
from operator import attrgetter, itemgetter
from typing import Self

from slu_prob.data import DataError, Record, RecordLike, as_records, tokenize, words
from slu_prob.data.english.negation import HOMOGRAPH_CUES
from slu_prob.models.annotation.spans import Pin, Span, check_spans_length
from slu_prob.models.base import Model
from slu_prob.models.exclusions import english
from slu_prob.models.exclusions.clauses import Clause, Grammar
from slu_prob.models.exclusions.languages import get_word_lists
from slu_prob.models.exclusions.mentions import Associations, find_neutral_slots, flatten_labels
from slu_prob.models.exclusions.scope import extend_scope
from slu_prob.models.exclusions.separation import (
    ExclusionRules,
    FacetScores,
    SeparatedUtterance,
    build_queries,
    get_extent,
    mask_extents,
    separate_utterance,
)
from slu_prob.models.exclusions.training import (
    count_outcomes,
    find_closed_slots,
    infer_word_lists,
    is_english,
)
from slu_prob.models.interpreter import FacetInterpreter

# Beta prior parameters (alpha, beta) of the probability that a cue excludes its scope.
_CONFIGURED_PRIOR, _LEARNED_PRIOR = (19, 1), (1, 1)
_NEGATOR = re.compile(r"\bnot$|n['’]?t$", re.IGNORECASE)  # the end of a cue such as "that isn't"
_MIN_PINNED_PROBABILITY = 0.9  # a pinned slot is reported with probability 1


class ExclusionFinder(Model):
    """Detector of the slots and facet values that an utterance excludes with a negation cue.

    Parameters
    ----------
    cues : sequence of str
        Phrases that negate what follows, such as "no" and "anything but".
    prefix_cues : sequence of str
        Phrases that negate one word, as in "non-Disney cartoons".
    trailing_cues : sequence of str
        Phrases that negate what precedes, such as "is not my thing".
    false_cues : sequence of str
        Phrases that negate nothing, such as "why not". The longest match wins.
    fillers : sequence of str
        Single words that may surround a negated phrase, such as "any".
    conjunctions : sequence of str
        Single words that continue a negated list, such as "or" and "nor".
    connectives : sequence of str
        Single words that start a new clause, such as "but" and "that".
    stops : sequence of str
        Other single words that end a negated phrase, such as "tonight".
    description_openers : sequence of str
        Phrases that start a plot or title, such as "about" and "called".

    Attributes
    ----------
    learned_ : dict of str to list of str
        Learned additions to the word lists, by parameter name.
    reliability_ : dict of str to float
        Posterior mean probability that each cue marks an exclusion. Cues at 0.5 or below are
        ignored.
    neutral_slots_ : dict of str to list of str
        By facet, the slot types that imply no value: over a quarter of their training records have
        none, or their texts do not predict it.
    closed_slots_ : list of str
        The slot types whose training texts recur and never contain a cue.
    language_ : str
        The language of the default word lists.

    Notes
    -----
    Cues identify the negated clauses, and a `FacetInterpreter` maps each negated phrase to a value.
    ``excluded`` labels are optional. If records have them, `fit` learns further cues, in any
    language, and each cue's reliability. Each parameter replaces its default, which depends on the
    language given to `fit`. The English ones are in `slu_prob.models.exclusions.english`. A
    connective starts a new clause even within a description or a slot.
    """

    def __init__(
        self,
        cues: Sequence[str] = english.CUES,
        prefix_cues: Sequence[str] = english.PREFIX_CUES,
        trailing_cues: Sequence[str] = english.TRAILING_CUES,
        false_cues: Sequence[str] = english.FALSE_CUES,
        fillers: Sequence[str] = english.FILLERS,
        conjunctions: Sequence[str] = english.CONJUNCTIONS,
        connectives: Sequence[str] = english.CONNECTIVES,
        stops: Sequence[str] = english.STOPS,
        description_openers: Sequence[str] = english.DESCRIPTION_OPENERS,
    ) -> None:
        self.cues = cues
        self.prefix_cues = prefix_cues
        self.trailing_cues = trailing_cues
        self.false_cues = false_cues
        self.fillers = fillers
        self.conjunctions = conjunctions
        self.connectives = connectives
        self.stops = stops
        self.description_openers = description_openers

    def fit(self, records: Iterable[RecordLike], *, language: str = "en") -> Self:
        """Learn additions to the word lists, each cue's reliability and the neutral slot types.

        Parameters
        ----------
        records : iterable of RecordLike
            Training utterances, optionally with ``excluded`` labels.
        language : str
            Language code. "de", "es", "fr", "it", "nl" and "pt" have their own default word lists,
            and any other code selects the English ones.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        self.language_ = language if get_word_lists(language) else "en"
        configured = self._build_grammar({})
        utterances = [record for record in as_records(records) if record.weight > 0]
        labelled = [record for record in utterances if record.facets or record.excluded]
        self.neutral_slots_ = find_neutral_slots(labelled)
        if not any(record.excluded for record in labelled):
            labelled = []  # data without exclusions may label "no horror" as horror
        associations = Associations(labelled)
        self.learned_ = infer_word_lists(labelled, configured, associations)
        grammar = self._grammar
        hits, misses = count_outcomes(labelled, grammar, associations)
        self.closed_slots_ = find_closed_slots(utterances, grammar)
        trusted_cues = configured.negations
        has_english_cues = self.language_ == "en" and tuple(self.cues) == english.CUES
        if has_english_cues and not is_english(utterances):
            trusted_cues -= set(HOMOGRAPH_CUES)
        self.reliability_ = {}
        for cue in sorted(grammar.negations):
            alpha, beta = _CONFIGURED_PRIOR if cue in trusted_cues else _LEARNED_PRIOR
            self.reliability_[cue] = (alpha + hits[cue]) / (alpha + beta + hits[cue] + misses[cue])
        return self

    def lessons(self, records: Iterable[RecordLike]) -> list[Record]:
        """Split records with exclusions into training records for the interpreter.

        "a comedy, but no horror" becomes "a comedy, but", labelled comedy, and "horror", labelled
        horror. The original is kept without its facets, to train the tagger. A record with
        exclusions in which no cue is found therefore does not train the facet models. A repeated
        phrase is returned once, since excluding a value often is no evidence that it is requested.

        Parameters
        ----------
        records : iterable of RecordLike
            Training utterances.

        Returns
        -------
        list of Record
            The split records. Those without exclusions are unchanged.
        """
        self._require_fitted()
        utterances = as_records(records)
        if not any(flatten_labels(record.excluded) for record in utterances):
            return utterances
        facets = {facet for record in utterances for facet in record.facets}
        for record in utterances:
            if unknown_facets := [
                facet for facet, _ in flatten_labels(record.excluded) if facet not in facets
            ]:
                raise DataError(
                    f"{record.text!r} excludes a value of {unknown_facets[0]!r}, which is missing"
                    " from every record's 'facets'; add records labelled with that facet"
                )
        associations = Associations(utterances)
        seen_phrases: set[tuple[str, str, frozenset[str]]] = set()
        return [
            part
            for record in utterances
            for part in self._split_record(record, associations, seen_phrases)
        ]

    def separate(
        self,
        records: Iterable[RecordLike],
        interpreter: FacetInterpreter | None = None,
        spans: Sequence[Sequence[Span]] | None = None,
    ) -> list[SeparatedUtterance]:
        """Separate each utterance into its request and its exclusions.

        Parameters
        ----------
        records : iterable of RecordLike
            Input utterances.
        interpreter : FacetInterpreter, optional
            Fitted interpreter that maps negated phrases to values. Without one, only slots are
            negated.
        spans : sequence of sequence of Span, optional
            Probable slots of each record, used to detect cues inside titles. Without an
            interpreter, pass the best segmentation, since improbable spans are not ignored.

        Returns
        -------
        list of SeparatedUtterance
            One entry per record.
        """
        self._require_fitted()
        utterances = as_records(records)
        spans = [()] * len(utterances) if spans is None else spans
        check_spans_length(spans, len(utterances))
        texts = [words(record.text) for record in utterances]
        clauses = list(map(self._find_reliable_clauses, texts))
        values = {} if interpreter is None else interpreter.values_
        for row in compress(range(len(texts)), clauses):
            tokens = tokenize(utterances[row].text)
            clauses[row] = [
                extend_scope(clause, tokens, spans[row], values, self._grammar)
                for clause in clauses[row]
            ]
        predictions: Iterator[FacetScores] = repeat({})
        if interpreter is not None and any(clauses):
            queries = list(chain.from_iterable(map(build_queries, texts, clauses, repeat(values))))
            predictions = iter(interpreter.predict(queries))
        rules = ExclusionRules(values, self._grammar, self.reliability_, self.neutral_slots_)
        parts = [
            separate_utterance(record, record_spans, record_clauses, predictions, rules)
            if record_clauses
            else SeparatedUtterance(record, record_spans, {facet: [] for facet in values})
            for record, record_spans, record_clauses in zip(utterances, spans, clauses, strict=True)
        ]
        # Without facets, a false cue such as "no problem" may be a labelled slot value.
        for row, text in enumerate(texts if values else ()):
            if self._grammar.has_keyword(text) and (idioms := self._grammar.find_idioms(text)):
                tokens = tokenize(utterances[row].text)
                parts[row] = parts[row]._replace(
                    idioms=[get_extent(tokens, idiom) for idiom in idioms]
                )
        return parts

    def find_negated_texts(self, texts: Sequence[str]) -> list[int]:
        """Find the texts that have a negated clause. This is much faster than `separate`.

        Parameters
        ----------
        texts : sequence of str
            Input utterances.

        Returns
        -------
        list of int
            Their indices, in ascending order.
        """
        candidates = self._grammar.find_candidates(texts)
        return [row for row in candidates if self._find_reliable_clauses(words(texts[row]))]

    def build_cue_pins(
        self, text: str, spans: Sequence[Span], predict_spans: Callable[[str], Sequence[Span]]
    ) -> list[Pin]:
        """Return pins that correct the slots next to a cue, for the types in ``closed_slots_``.

        A tagger that was not trained on the cue may tag "not urgent" as one slot, or as none.

        Parameters
        ----------
        text : str
            Input utterance.
        spans : sequence of Span
            Its probable slots, which may overlap.
        predict_spans : callable
            Function that returns the probable slots of another text.

        Returns
        -------
        list of Pin
            A pin without a type for each cue that such a slot overlaps, and a pin for each
            negated slot that is improbable with the cue but nearly certain without it.
        """
        pins: list[Pin] = []
        if not any(span.type in self.closed_slots_ for span in spans):
            return pins
        for clause in self._find_reliable_clauses(words(text)):
            tokens = tokenize(text)
            cue = get_extent(tokens, clause.cue_span)
            head = get_extent(tokens, clause.phrases[0].core[:1])
            if slot := _find_best_overlap(spans, *cue):
                if slot.type not in self.closed_slots_:
                    continue
                pins.append(Pin(None, *cue))
            slot = _find_best_overlap(spans, *head)
            if slot and slot.type in self.closed_slots_ and slot.probability <= 0.5:
                negator = _NEGATOR.search(text, *cue)
                affirmative_text = mask_extents(text, [negator.span() if negator else cue])
                slot = _find_best_overlap(predict_spans(affirmative_text), *head)
                if slot and slot.probability >= _MIN_PINNED_PROBABILITY:
                    pins.append(Pin(*slot[:3]))
        return pins

    def _find_reliable_clauses(self, tokens: list[str]) -> list[Clause]:
        if not self._grammar.has_keyword(tokens):
            return []
        return [c for c in self._grammar.find_clauses(tokens) if self.reliability_[c.cue] > 0.5]

    @cached_property
    def _grammar(self) -> Grammar:
        return self._build_grammar(self.learned_)

    def _build_grammar(self, learned: dict[str, list[str]]) -> Grammar:
        lists, defaults = {}, get_word_lists(self.language_)
        for name, phrases in self.get_params().items():
            if isinstance(phrases, str) or not all(
                isinstance(p, str) and words(p) for p in phrases
            ):
                raise ValueError(f"{name} must be a list of words or phrases, not {phrases!r}")
            is_default = tuple(phrases) == getattr(english, name.upper())
            entries = defaults.get(name, ()) if defaults and is_default else phrases
            lists[name] = {*(" ".join(words(entry)) for entry in entries), *learned.get(name, ())}
        return Grammar(**lists, capitalizes_nouns=self.language_ == "de")

    def _split_record(
        self,
        record: Record,
        associations: Associations,
        seen_phrases: set[tuple[str, str, frozenset[str]]],
    ) -> Iterator[Record]:
        if not flatten_labels(record.excluded):
            yield record
            return
        yield record.replace(facets={}, excluded={})
        tokens = tokenize(record.text)
        clauses = self._grammar.find_clauses([token.text for token in tokens])
        request_text = mask_extents(
            record.text, [get_extent(tokens, clause.span) for clause in clauses]
        )
        if clauses and record.facets and words(request_text):
            yield Record(
                text=request_text, facets=record.facets, state=record.state, weight=record.weight
            )
        phrases = [
            [tokens[position].text for position in phrase.span]
            for clause in clauses
            for phrase in clause.phrases
        ]
        excluded = flatten_labels(record.excluded)
        strengths = [{v: associations.find_strongest(v, p)[0] for v in excluded} for p in phrases]
        for phrase_words, row in zip(phrases, strengths, strict=True):
            # Each value goes to the phrase that fits it best, so "spicy" may get several.
            assigned = [v for v in excluded if row is max(strengths, key=itemgetter(v))]
            facet, strongest = max(assigned or excluded, key=row.__getitem__)
            values = [value for name, value in assigned if name == facet] or [strongest]
            text = " ".join(phrase_words)
            if record.weight and (key := (text, facet, frozenset(values))) not in seen_phrases:
                seen_phrases.add(key)
                yield Record(text=text, facets={facet: values}, weight=record.weight)


def _find_best_overlap(spans: Iterable[Span], start: int, end: int) -> Span | None:
    """Return the most probable of the ``spans`` that overlap ``[start:end]``."""
    overlapping = (span for span in spans if span.start < end and start < span.end)
    return max(overlapping, key=attrgetter("probability"), default=None)
