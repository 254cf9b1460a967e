"""The ``negated`` flag of a parse's slots."""

from dataclasses import replace

from sklearn.base import clone

from slu_prob.data import Record
from slu_prob.models import (
    ExclusionFinder,
    HMMTagger,
    MEMMTagger,
    SemiCRFTagger,
    TopicTagger,
    TreeParser,
)
from slu_prob.models.asr import HypothesisBatch
from slu_prob.models.exclusions import SeparatedUtterance
from slu_prob.models.taggers import Tagger
from slu_prob.results import Parse, ScoredSlot


def mark_negated_slots(
    parses: list[Parse], hypotheses: HypothesisBatch, parts: list[SeparatedUtterance]
) -> list[Parse]:
    """Flag the negated slots and alternatives, and remove those that are only negation cues.

    ``parts`` has one entry per hypothesis.
    """

    def mark_slots(slots: list[ScoredSlot] | None, rows: range) -> list[ScoredSlot] | None:
        return slots and [
            replace(slot, negated=True) if part.is_negated(slot.start, slot.end) else slot
            for slot in slots
            if not (part := parts[rows[slot.hypothesis or 0]]).is_cue(
                slot.start, slot.end, slot.probability
            )
        ]

    marked_rows = {row for row, part in enumerate(parts) if part.cues or part.idioms}
    return [
        replace(
            parse,
            slots=mark_slots(parse.slots, rows),
            alternatives=mark_slots(parse.alternatives, rows),
        )
        if not marked_rows.isdisjoint(rows)
        else parse
        for parse, rows in zip(parses, hypotheses.rows, strict=True)
    ]


def fit_fallback_finder(
    template: ExclusionFinder | None, tagger: Tagger, language: str
) -> ExclusionFinder:
    """Fit a finder for a model file that has none. It reads the tagger's vocabulary."""
    finder: ExclusionFinder = clone(template or ExclusionFinder())
    return finder.fit(
        [Record.model_construct(text=" ".join(_get_vocabulary(tagger)))], language=language
    )


def _get_vocabulary(tagger: Tagger) -> list[str]:
    match tagger:
        case TopicTagger():
            return _get_vocabulary(tagger.pooled_)
        case HMMTagger():
            return tagger.words_
        case MEMMTagger() | SemiCRFTagger():
            return tagger.values_["word"]
        case TreeParser():
            return list(tagger.lexicon_["view_values"]["word"])
    return []
