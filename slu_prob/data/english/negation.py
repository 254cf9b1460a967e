"""English negation cues and scope delimiters. `ExclusionFinder` documents the role of each list."""


def _add_asr_spellings(phrases: tuple[str, ...]) -> tuple[str, ...]:
    """Return ``phrases``, followed by their spellings without apostrophes, as in ASR output."""
    return tuple(dict.fromkeys([*phrases, *(phrase.replace("'", "") for phrase in phrases)]))


NEGATORS = ("no", "not")
CUES = _add_asr_spellings((
    *NEGATORS, "nothing", "none of", "neither", "without", "except", "excluding", "exclude",
    "avoid", "skip", "anything but", "everything but", "any kind but", "other than", "apart from",
    "instead of", "rather than", "don't", "don't care for", "don't feel like", "doesn't have",
    "hate", "dislike", "can't stand", "sick of", "tired of", "fed up with", "had enough of",
    "that isn't", "that aren't", "that is not", "that are not", "that's not", "which isn't",
    "which aren't", "it isn't", "it's not", "shouldn't be", "mustn't be", "not a fan of",
    "not a big fan of", "not interested in", "not in the mood", "not into", "not looking for",
    "not keen on", "'m not a fan of", "'m not a big fan of", "'m not interested in",
    "'m not in the mood", "'m not into", "'m not looking for", "'m not keen on", "never want",
    "never watch", "won't watch", "can't watch", "wouldn't want", "wouldn't like", "doesn't want",
    "doesn't like", "isn't", "aren't", "wasn't", "weren't", "anywhere but", "any day but",
    "any time but", "nowhere", "can't do", "outside the", "outside of",
))  # fmt: skip
PREFIX_CUES = ("non",)
TRAILING_CUES = _add_asr_spellings((
    "is out of the question", "are out of the question", "is not my thing", "are not my thing",
    "isn't my thing", "aren't my thing", "is not for me", "are not for me", "isn't for me",
    "aren't for me", "-free",
))  # fmt: skip
FALSE_CUES = _add_asr_spellings((
    "why not", "why don't", "if not", "or not", "not just", "not only", "not mind", "don't mind",
    "don't just", "don't care", "not care", "don't know", "not know", "not sure", "not seen",
    "not watched", "not against", "not opposed", "not enough", "not hate", "don't hate",
    "don't dislike", "say no to", "no problem", "no matter", "no idea", "no objection",
    "nothing but", "nothing except", "nothing other than", "nothing against", "nothing beats",
    "nothing better", "nothing wrong", "nothing's", "nothing like a", "'m not", "'m not feeling",
    "am not feeling", "not feeling", "don't feel", "not feel", "do without", "live without",
    "non stop", "non-stop", "non fiction", "non-fiction", "don't you", "don't forget", "don't let",
    "don't have", "not have", "skip to", "isn't there", "aren't there", "isn't it", "isn't that",
))  # fmt: skip
FILLERS = _add_asr_spellings((
    "a", "an", "the", "any", "some", "another", "more", "too", "so", "very", "really", "overly",
    "that", "will", "would", "is", "'s", "be", "to", "of", "for", "in", "with", "about", "at",
    "all", "i", "me", "my", "want", "wanna", "like", "need", "show", "give", "make", "makes", "see",
    "watch", "anything", "something", "kind", "sort", "one", "ones", "stuff", "film", "films",
    "movie", "movies", "please", "-", "from", "by", "on", "starring", "featuring", "directed",
    "made", "released", "somewhere", "anywhere", "go", "eat", "fly", "travel", "it", "near",
))  # fmt: skip
CONJUNCTIONS = ("or", "nor", "/")
CONNECTIVES = ("but", "and", "though", "yet", "that", "which")
STOPS = (
    "just", "only", "maybe", "perhaps", "preferably", "rather", "instead", "if", "because", "what",
    "how", "when", "tonight", "today", "thanks",
)  # fmt: skip
DESCRIPTION_OPENERS = (
    "about", "in which", "where", "who", "whose", "whom", "when", "called", "titled", "named",
)  # fmt: skip

# The lists below are not parameters of `ExclusionFinder`.

# The determiner "no" cannot precede these words, so before them it is an interjection.
INTERJECTION_FOLLOWERS = (
    "no", "not", "a", "an", "the", "some", "any", "another", "this", "that", "thats", "these",
    "those", "my", "our", "your", "i", "im", "id", "ill", "ive", "we", "you", "he", "she", "it",
    "its", "they", "there", "something", "anything", "somewhere", "anywhere", "nothing", "in", "on",
    "at", "to", "for", "from", "with", "without", "by", "about", "around", "near", "what", "whats",
    "how", "which", "can", "could", "would", "will", "is", "are", "do", "does", "don", "dont",
    "let", "lets", "make", "show", "give", "find", "get", "play", "put", "try", "use", "change",
    "switch", "set", "book", "search", "look", "looking", "tell", "want", "go", "send", "call",
    "add", "turn", "keep", "move", "wait", "please", "thanks", "thank", "sorry", "actually", "just",
    "only", "maybe", "rather", "sir", "uh", "um", "er", "oh", "okay", "ok", "yes",
)  # fmt: skip
# A participle before one of these introduces the negated phrase: "not assigned to Alice".
PARTICIPLE_PREPOSITIONS = ("to", "by", "in", "at", "on", "near", "from")
# Words that start a new request in unpunctuated text, as in "nothing gory find me a comedy".
REQUEST_OPENERS = ("find", "play", "book", "recommend", "suggest", "search", "let", "lets", "we")
# Words that end a negated description such as "nothing where people get killed".
DESCRIPTION_TERMINATORS = ("but", "i", "please", "just", "maybe", "preferably", "instead", "show")
# The word after one of these is an adjective or a noun, unlike the verb in "don't enjoy horror".
MODIFIER_PREDECESSORS = (
    "no", "a", "an", "any", "some", "the", "without", "except", "but", "want", "like", "hate",
)  # fmt: skip
# Modifiers that dismiss a whole category instead of selecting a part of it.
DISMISSIVE_MODIFIERS = (
    "damn", "damned", "darn", "goddamn", "bloody", "stupid", "dumb", "silly", "lousy", "awful",
    "other", "further", "longer", "usual", "same", "actual", "real", "single", "such",
)  # fmt: skip
# Cues that are frequent words with another meaning in other languages, as in "no centro".
HOMOGRAPH_CUES = ("no", "non")
# Words that are frequent in English requests and rare in other languages.
LANGUAGE_MARKERS = (
    "the", "it", "my", "and", "with", "for", "of", "at", "from", "this", "that", "not", "what",
    "which", "where", "how", "is", "are", "be", "can", "have", "you", "please", "want", "need",
    "would", "like", "some", "something", "about", "there", "show", "find", "give", "get", "make",
    "play", "turn", "set", "book",
)  # fmt: skip
# Words between a comparator and its number or date, as in "before next Friday".
QUANTITY_MODIFIERS = (
    "a", "an", "the", "about", "around", "next", "last", "this", "minus", "early", "mid", "late",
    "-", "'",
)  # fmt: skip
QUANTITY_WORDS = (
    "half", "quarter", "couple", "dozen", "minute", "hour", "day", "week", "weekend", "month",
    "year", "now", "morning", "afternoon", "evening", "night",
)  # fmt: skip
