"""Tokenisation into normalised tokens with character offsets."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
import regex

_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
_UNSPACED = "".join(rf"\p{{Script_Extensions={script}}}" for script in _UNSPACED_SCRIPTS)
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
_JOINER = r"[\u00ad\u200c\u200d\u2060]"  # invisible word-internal characters, e.g. a soft hyphen
_CLITIC = r"'(?i:s|t|d|m|re|ve|ll)"
# \X also matches flags, but rescans the preceding run of regional indicators for each one.
FLAG_EMOJI_PATTERN = r"\p{Regional_Indicator}{2}[\p{M}\u200d]*+"

_TOKEN = regex.compile(
    rf"""(
      [a-zA-Z0-9]++ (?= [ ] )  # fast path for the most common case of the next alternative
    | {_LETTER} (?: {_JOINER}* [{_LETTER}\p{{M}}] )*
    | {_CLITIC} (?! [{_LETTER}\p{{M}}] )
    | {FLAG_EMOJI_PATTERN}
    | (?= [^\s\p{{Cc}}\p{{Cf}}] ) \X  # any other visible character, with its marks
    )""",
    regex.VERSION1 | regex.VERBOSE,
)
# The equivalent pattern for lower-case ASCII, which is several times faster.
_ASCII_TOKEN = re.compile(rf"[a-z0-9]+|{_CLITIC}(?![a-z0-9])|[!-~]")
# Compatibility forms can expand to text with spaces, which a token must not contain.
_INVISIBLE = regex.compile(r"[\s\p{Cf}]")
_CURLY_APOSTROPHE = re.compile("[‘’ʼ]")


class Token(NamedTuple):
    """A normalised token with its character offsets.

    Attributes
    ----------
    text : str
        Normalised text.
    start, end : int
        Span `[start:end]` of the token in the input string.
    """

    text: str
    start: int
    end: int


class TokenBatch(NamedTuple):
    """The concatenated tokens of several texts.

    Attributes
    ----------
    words : list of str
        Distinct token texts; token `i` is `words[ids[i]]`.
    ids : ndarray of shape (n_tokens,)
        Index of each token in `words`.
    starts, ends : ndarray of shape (n_tokens,)
        Character offsets of each token in the text that contains it.
    lengths : ndarray of shape (n_texts,)
        Token count of each text.
    """

    words: list[str]
    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    lengths: np.ndarray


def tokenize_batch(texts: Sequence[str], boundaries: Sequence[Iterable[int]] = ()) -> TokenBatch:
    """Apply `tokenize` to each of `texts`, with the corresponding row of `boundaries` if any."""
    if len(texts) == 1:  # for a single text, the array overhead below exceeds the saving
        tokens = tokenize(texts[0], *boundaries[:1])
        vocabulary, ids = _index_strings([token.text for token in tokens])
        starts, ends = np.array([[t.start for t in tokens], [t.end for t in tokens]], int)
        return TokenBatch(vocabulary, ids, starts, ends, np.array([len(tokens)]))
    text = _normalize_apostrophes(" ".join(texts))
    raw_tokens, ids, starts, ends = _find_tokens(text)
    sizes = _compute_lengths(texts) + 1
    text_offsets = sizes.cumsum() - sizes
    offset_rows = zip(text_offsets.tolist(), boundaries, strict=False)
    if cut_offsets := {offset + cut for offset, row in offset_rows for cut in row}:
        cuts = np.array(sorted(cut_offsets))
        cuts = cuts[starts.searchsorted(cuts) > ends.searchsorted(cuts, side="right")]
        ids = np.insert(ids, starts.searchsorted(cuts), 0)
        starts, ends = np.sort(np.r_[starts, cuts]), np.sort(np.r_[ends, cuts])
        pieces = np.flatnonzero(np.isin(starts, cuts) | np.isin(ends, cuts))
        ids[pieces] = len(raw_tokens) + np.arange(len(pieces))
        raw_tokens += [text[starts[piece] : ends[piece]] for piece in pieces]
        # Drop pieces that normalise to the empty string, and unreferenced raw tokens.
        mask = np.array([bool(_normalize_token(raw_token)) for raw_token in raw_tokens], bool)[ids]
        used_ids, ids = np.unique(ids[mask], return_inverse=True)
        raw_tokens, starts, ends = (
            [raw_tokens[i] for i in used_ids.tolist()],
            starts[mask],
            ends[mask],
        )

    vocabulary, word_ids = _index_strings(list(map(_normalize_token, raw_tokens)))
    lengths = starts.searchsorted(text_offsets + sizes) - starts.searchsorted(text_offsets)
    text_offsets = text_offsets.repeat(lengths)
    return TokenBatch(
        vocabulary, word_ids[ids], starts - text_offsets, ends - text_offsets, lengths
    )


def tokenize(text: str, boundaries: Iterable[int] = ()) -> list[Token]:
    """Split a text into words, clitics (`'s`), punctuation and characters of unspaced scripts.

    Parameters
    ----------
    text : str
    boundaries : iterable of int
        Extra offsets to split at, so that labelled spans align with token boundaries.

    Returns
    -------
    list of Token

    Notes
    -----
    Unicode normalisation is quadratic in the number of combining marks on one letter; 20,000 marks
    take 0.4 s.
    """
    if text.isascii():
        tokens = [Token(match[0], *match.span()) for match in _ASCII_TOKEN.finditer(text.lower())]
    else:
        text = _normalize_apostrophes(text)
        tokens = [
            Token(_normalize_token(match[0]), *match.span()) for match in _TOKEN.finditer(text)
        ]
    cuts = sorted(set(boundaries))
    if not cuts:
        return tokens
    return [piece for token in tokens for piece in _split_token(token, cuts, text)]


def words(text: str) -> list[str]:
    """Return the normalised token texts of a string, without offsets.

    Parameters
    ----------
    text : str

    Returns
    -------
    list of str
        The texts of `tokenize(text)`, computed much faster.
    """
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    return list(map(_normalize_token, _TOKEN.findall(_normalize_apostrophes(text))))


def _find_tokens(text: str) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """Return the raw token strings, and each token's index among them, start and end.

    No token spans a space, so the slow pattern runs only on the distinct space-delimited chunks.
    """
    chunks, chunk_ids = _index_strings(text.split(" "))
    parts = _TOKEN.split(" ".join(chunks))  # alternating gaps and tokens
    edges, sizes = _compute_lengths(parts).cumsum(), _compute_lengths(chunks) + 1
    starts, ends, chunk_ends = edges[:-1:2], edges[1::2], sizes.cumsum()
    stop = starts.searchsorted(chunk_ends)
    counts = (stop - starts.searchsorted(chunk_ends - sizes))[chunk_ids]
    ids = (stop[chunk_ids] - counts.cumsum()).repeat(counts) + np.arange(counts.sum())
    shift = (sizes[chunk_ids].cumsum() - chunk_ends[chunk_ids]).repeat(counts)
    return parts[1::2], ids, starts[ids] + shift, ends[ids] + shift


def _index_strings(strings: list[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct strings in order of appearance, and each string's index among them."""
    string_ids: dict[str, int] = defaultdict(count().__next__)
    ids = np.fromiter(map(string_ids.__getitem__, strings), int, len(strings))
    return list(string_ids), ids


def _compute_lengths(strings: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(len, strings), int, len(strings))


def _split_token(token: Token, cuts: list[int], text: str) -> Iterator[Token]:
    inner_cuts = cuts[bisect_right(cuts, token.start) : bisect_left(cuts, token.end)]
    if not inner_cuts:
        yield token
        return
    for start, end in pairwise([token.start, *inner_cuts, token.end]):
        if piece := _normalize_token(text[start:end]):
            yield Token(piece, start, end)


def _normalize_apostrophes(text: str) -> str:
    """Replace each curly apostrophe with an ASCII one, preserving offsets."""
    return text if text.isascii() else _CURLY_APOSTROPHE.sub("'", text)


@lru_cache(maxsize=1 << 16)
def _normalize_token(token: str) -> str:
    # Turkish İ folds to i and a combining dot, which would never match a typed i.
    folded = unicodedata.normalize("NFKD", token).casefold().replace("i\u0307", "i")
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", folded))
