"""English discourse markers that indicate a turn's role in the dialogue."""

import re
from collections.abc import Sequence
from dataclasses import replace

from slu_prob.data import tokenize, words
from slu_prob.data.english import discourse, numbers, ordering
from slu_prob.query.ordering import OrderPhrase
from slu_prob.results import Parse, SlotValue

_FOLLOW_UP_PREFIX = re.compile(rf"\b(?:{'|'.join(discourse.FOLLOW_UP_PREFIXES)})\b")
_REQUEST_PREFIX = re.compile(
    rf"(?:(?:{'|'.join(discourse.POLITE_PREFIXES)}) )*(?:{'|'.join(discourse.REQUEST_PREFIXES)})\b"
)
_PARTICIPLE = re.compile(r"\w{3,}(?:ing|ed)")
_NO_PREFERENCE = re.compile(
    rf"(?:{'|'.join(discourse.NO_PREFERENCE_ANSWERS)}"
    rf"|(?:i |it )?(?:don|doesn) ?'?t (?:{'|'.join(discourse.NO_PREFERENCE_VERBS)}))"
    rf"(?: (?:{'|'.join(discourse.NO_PREFERENCE_SUFFIXES)}))?"
)
_MAX_SPELLED_CHOICE = 5  # the largest choice number that is recognised as a word


def extract_content_words(text: str, slots: Sequence[SlotValue | OrderPhrase]) -> list[str]:
    """Return the words that could indicate a topic; "what about the 80s?" has none."""
    non_slot_words = _get_non_slot_words(text, slots)
    content = [
        word
        for word in _FOLLOW_UP_PREFIX.sub("", " ".join(non_slot_words)).split()
        if word not in discourse.STOP_WORDS
    ]
    # "starring Tom Hanks" continues a sentence, and "looking for a comedy" begins one.
    is_continuation = (
        len(content) == 1 and _PARTICIPLE.fullmatch(content[0]) and "for" not in non_slot_words
    )
    return [] if is_continuation else content


def is_order_only(text: str, phrases: Sequence[OrderPhrase]) -> bool:
    """Return whether ``text`` only requests an order or a limit: "show the cheapest ones first"."""
    return bool(phrases) and set(extract_content_words(text, phrases)) <= set(
        ordering.ORDER_FILLERS
    )


def is_self_contained(text: str, slots: Sequence[SlotValue]) -> bool:
    """Return whether ``text`` starts with a request phrase and has no anaphoric word."""
    non_slot_words = _get_non_slot_words(text, slots)
    is_request = _REQUEST_PREFIX.match(" ".join(non_slot_words)) is not None
    return is_request and set(non_slot_words).isdisjoint(discourse.CONTINUATION_WORDS)


def is_disjunction(text: str) -> bool:
    """Return whether ``text`` adds an alternative, as in "or a western"."""
    return words(text)[:1] == ["or"]


def find_content_span(text: str) -> tuple[int, int]:
    """Return the character offsets of ``text`` without surrounding punctuation and "please"."""
    tokens = [token for token in tokenize(text) if _is_word(token.text) and token.text != "please"]
    return (tokens[0].start, tokens[-1].end) if tokens else (0, 0)


def has_pronoun(text: str) -> bool:
    """Return whether ``text`` has a lower-case pronoun: true for "play it", not for "play It"."""
    return any(text[token.start : token.end] in discourse.PRONOUNS for token in tokenize(text))


def drop_pronoun_slots(parse: Parse) -> Parse:
    """Remove slots that are only a pronoun; a tagger may label "it" in "play it" as a title."""
    return replace(
        parse, slots=parse.slots and [s for s in parse.slots if s.text not in discourse.PRONOUNS]
    )


def is_refusal(text: str) -> bool:
    """Return whether ``text`` declines to answer a question, as "any" or "skip" does."""
    return _NO_PREFERENCE.fullmatch(" ".join(filter(_is_word, words(text)))) is not None


def match_choices(text: str, choices: Sequence[str]) -> list[str] | None:
    """Return the choices that ``text`` matches by number or name, or None if it is not a choice."""
    tokens = [word for word in _split_name(text) if word not in discourse.CHOICE_FILLERS]
    if len(tokens) > 1 and tokens[-1] == "one":
        tokens.pop()
    if not tokens:
        return None
    if len(tokens) == 1:
        if tokens[0].isdecimal():
            return [name for number, name in enumerate(choices, 1) if str(number) == tokens[0]]
        for numerals in numbers.ORDINALS, numbers.CARDINALS:
            if tokens[0] in numerals[:_MAX_SPELLED_CHOICE]:
                return list(choices[numerals.index(tokens[0]) :][:1])
    parts, joined = {name: _split_name(name) for name in choices}, "".join(tokens)
    exact = [name for name, name_parts in parts.items() if "".join(name_parts) == joined]
    partial = [
        name
        for name, name_parts in parts.items()
        if set(tokens) <= set(name_parts) or joined in name_parts
    ]
    return exact or partial or None


def _get_non_slot_words(text: str, slots: Sequence[SlotValue | OrderPhrase]) -> list[str]:
    return [
        token.text
        for token in tokenize(text)
        if _is_word(token.text) and not any(s.start <= token.start < s.end for s in slots)
    ]


def _split_name(name: str) -> list[str]:
    """Split a snake-case or camel-case name: `find_movie` and `FindMovie` give the same words."""
    return list(filter(_is_word, words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def _is_word(token: str) -> bool:
    return any(map(str.isalnum, token))
