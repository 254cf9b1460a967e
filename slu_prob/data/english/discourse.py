"""English discourse markers, which relate a turn to the rest of its dialogue."""

# Single tokens.
PRONOUNS = ("it", "them", "that", "this", "those", "these")
STOP_WORDS = (
    *PRONOUNS, "a", "an", "the", "any", "some", "one", "ones", "something", "anything", "nothing",
    "i", "'d", "'m", "me", "my", "is", "'s", "be", "from", "to", "in", "on", "at", "by", "for",
    "of", "with", "without", "before", "after", "between", "since", "until", "around", "and", "or",
    "but", "no", "not", "except", "only", "just", "also", "too", "instead", "rather", "actually",
    "maybe", "please", "ok", "okay", "yes", "sorry", "then", "meant", "mean",
)  # fmt: skip
CONTINUATION_WORDS = (
    *PRONOUNS, "one", "ones", "also", "too", "instead", "only", "just", "else", "more", "same",
)  # fmt: skip
CHOICE_FILLERS = ("the", "number", "please")  # as in "number two, please"

# Phrases, with tokens separated by spaces.
FOLLOW_UP_PREFIXES = ("what about", "how about", "make it", "make that")
POLITE_PREFIXES = (
    "please", "now", "ok", "okay", "can you", "can i", "could you", "could i", "would you",
    "would i",
)  # fmt: skip
REQUEST_PREFIXES = (
    "find", "show", "search", "list", "get", "give", "recommend", "suggest", "play", "is there",
    "are there", "i 'm looking for", "i'm looking for", "i am looking for", "looking for", "i want",
    "i need", "i would like", "i 'd like", "i'd like",
)  # fmt: skip
NO_PREFERENCE_ANSWERS = (
    "anything", "anyone", "anywhere", "anytime", "any", "whatever", "whichever", "either",
    "neither", "none", "skip", "cancel", "no preference", "no",
)  # fmt: skip
NO_PREFERENCE_VERBS = ("care", "mind", "know", "matter")  # after "don't" or "doesn't"
NO_PREFERENCE_SUFFIXES = ("is fine", "will do")
