"""Classification of a turn as a follow-up, a topic change, ambiguous or out of scope."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Protocol

from slu_prob.data import Record, RecordLike
from slu_prob.dialogue.answers import infer_answer_pin
from slu_prob.dialogue.discourse_markers import extract_content_words, is_order_only
from slu_prob.dialogue.request import Request
from slu_prob.models.taggers import Pin
from slu_prob.results import Parse

type MoveKind = Literal["started", "refined", "unclear", "out_of_scope"]

# Intent probability required to switch topic without a clarification question.
_MIN_SWITCH_PROBABILITY = 0.7
# A text is compatible with a topic that has this fraction of the best intent's probability.
_MIN_PROBABILITY_RATIO = 0.2
_MAX_CHOICES = 5


class UtteranceParser(Protocol):
    """Callable that parses an utterance in the dialogue state, optionally with a fixed intent."""

    def __call__(
        self, utterance: RecordLike, intent: str | None = None, pins: Sequence[Pin] = ()
    ) -> Parse: ...


class DialogueMove(NamedTuple):
    """A turn's classification, the parse to apply and, if unclear, the candidate intents."""

    kind: MoveKind
    parse: Parse
    choices: tuple[str, ...] = ()


def classify_turn(
    turn: Record,
    request: Request | None,
    prompted_type: str | None,
    parse_utterance: UtteranceParser,
) -> DialogueMove:
    """Classify ``turn``, given the accumulated ``request`` and the slot type last prompted for."""
    parse = parse_utterance(turn)
    intent, topic = parse.intent, None if request is None else request.intent
    topic_parse = (
        parse_utterance(turn, topic) if intent and topic and intent.name != topic else parse
    )
    phrases = Request.from_parse(topic_parse).order
    if request is not None and is_order_only(topic_parse.text, phrases):
        # Any slots and facets that the models find in such words are spurious.
        slots = topic_parse.slots and []
        return DialogueMove(
            "refined", replace(topic_parse, slots=slots, facets=None, excluded=None)
        )
    # A parse under a given intent is never out of scope.
    if prompted_type and (
        pin := infer_answer_pin(replace(topic_parse, intent=intent), prompted_type)
    ):
        pinned = parse_utterance(topic_parse.text, topic, [pin])
        answer = [slot for slot in pinned.slots or () if slot.start == pin.start]
        return DialogueMove("refined", replace(pinned, slots=answer))
    if intent is None:
        return DialogueMove("started" if request is None else "refined", parse)
    if intent.out_of_scope:
        return DialogueMove("out_of_scope", parse)
    if topic is not None and _is_follow_up(
        parse, topic_parse, topic, prompted_type, parse_utterance
    ):
        return DialogueMove("refined", topic_parse)
    if intent.unclear:
        close = [candidate.name for candidate in parse.ranking or () if candidate.close]
        return DialogueMove("unclear", parse, tuple(close[:_MAX_CHOICES]))
    if intent.name == topic:
        return DialogueMove("refined", parse)
    if (
        request is not None
        and request.names
        and topic
        and intent.probability < _MIN_SWITCH_PROBABILITY
    ):
        return DialogueMove("unclear", parse, (intent.name, topic))
    return DialogueMove("started", parse)


def _is_follow_up(
    parse: Parse,
    topic_parse: Parse,
    topic: str,
    prompted_type: str | None,
    parse_utterance: UtteranceParser,
) -> bool:
    """Return whether the turn has values under ``topic`` and no words indicating another topic."""
    turn = Request.from_parse(topic_parse)
    if not turn.names:
        return False
    answers = [slot for slot in topic_parse.slots or () if slot.type == prompted_type]
    values = {
        facet_value.value
        for facet_values in (*turn.facets.values(), *turn.excluded.values())
        for facet_value in facet_values
    }
    filled_slots = (
        [*(parse.slots or ()), *answers] if parse.text == topic_parse.text else topic_parse.slots
    )
    remaining_words = extract_content_words(topic_parse.text, [*(filled_slots or ()), *turn.order])
    remaining_words = [word for word in remaining_words if word not in values]
    return (
        not remaining_words
        or _is_compatible(parse, topic)
        or _is_compatible(parse_utterance(" ".join(remaining_words)), topic)
    )


def _is_compatible(parse: Parse, topic: str) -> bool:
    probabilities = {candidate.name: candidate.probability for candidate in parse.ranking or ()}
    return probabilities[topic] >= _MIN_PROBABILITY_RATIO * max(probabilities.values())
