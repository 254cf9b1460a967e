"""Encoding of texts as one stream of word ids, with marker ids that no token can collide with."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

import numpy as np

from slu_prob.data import Ragged, encode
from slu_prob.data.vocabulary import encode_all_tokens
from slu_prob.inference.structured.ngram import ABSENT

MARKERS = ("<unk>", "<s>", "</s>")
UNKNOWN, START, END = range(len(MARKERS))


def index_words(words: Iterable[str]) -> dict[str, int]:
    """Return a vocabulary whose word ids start after the marker ids."""
    return {word: word_id for word_id, word in enumerate(words, len(MARKERS))}


def build_stream(token_lists: Iterable[Sequence[str]]) -> tuple[dict[str, int], Ragged]:
    """Build the vocabulary and the stream of ``token_lists``, with one lookup per token."""
    vocabulary: dict[str, int] = defaultdict(count(len(MARKERS)).__next__)
    texts = encode_all_tokens(token_lists, vocabulary)
    return dict(vocabulary), _add_markers(texts, START, END)


def as_stream(
    token_lists: Iterable[Sequence[str]], vocabulary: Mapping[str, int], boundaries: bool = True
) -> Ragged:
    """Encode each text between sentence markers or, if ``boundaries`` is False, as a fragment."""
    texts = encode(token_lists, vocabulary, unknown=UNKNOWN)
    return _add_markers(texts, START, END) if boundaries else as_fragments(texts)


def as_fragments(texts: Ragged) -> Ragged:
    """Prefix each text with `ABSENT`, so that its first word has no context."""
    return _add_markers(texts, ABSENT)


def _add_markers(texts: Ragged, opening: int, closing: int | None = None) -> Ragged:
    n_added = 1 if closing is None else 2
    offsets = texts.offsets + n_added * np.arange(len(texts.offsets), dtype=np.int32)
    values = np.empty(offsets[-1], np.int32)
    is_word = np.ones(offsets[-1], bool)
    values[offsets[:-1]], is_word[offsets[:-1]] = opening, False
    if closing is not None:
        values[offsets[1:] - 1], is_word[offsets[1:] - 1] = closing, False
    values[is_word] = texts.values
    return Ragged(values, offsets)
