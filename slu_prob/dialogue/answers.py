"""Slot assignment for bare answers to prompts, which give a tagger too little context."""

from slu_prob.data import words
from slu_prob.dialogue.discourse_markers import find_content_span
from slu_prob.models.taggers import Pin
from slu_prob.results import Parse

MIN_ALTERNATIVE_PROBABILITY = 0.05  # cutoff to request for the parse's alternative spans
_MIN_PROBABILITY_RATIO = 0.15  # relative to the probability of the tagger's best slot type


def infer_answer_pin(parse: Parse, slot_type: str) -> Pin | None:
    """Return a pin that labels the whole answer as ``slot_type``, or None if that is implausible.

    "Seattle" answers "Which destination?" although it is more often an origin. An unknown name is
    also accepted if it is one word, or several in title case or with digits.
    """
    start, end = find_content_span(parse.text)
    answer = parse.text[start:end]
    slots = parse.slots or []
    is_unknown = parse.intent.out_of_scope if parse.intent else not slots
    if is_unknown and all(slot.type == slot_type for slot in slots):
        is_match = len(words(answer)) == 1 or answer.istitle() or any(map(str.isdigit, answer))
    else:
        is_match = [(slot.start, slot.end) for slot in slots] == [(start, end)] and any(
            (alternative.type, alternative.start, alternative.end) == (slot_type, start, end)
            and alternative.probability >= _MIN_PROBABILITY_RATIO * slots[0].probability
            for alternative in parse.alternatives or ()
        )
    return Pin(slot_type, start, end) if is_match else None
