"""Label scores from the nearest training texts in an inverted index."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, pairwise, repeat
from math import log, prod
from typing import Self
from zlib import crc32

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array
from scipy.special import softmax

from slu_prob.data import Ragged, build_vocabulary, encode, words
from slu_prob.models.annotation.utterances import expand_ranges
from slu_prob.models.features.ngrams import build_count_matrix, extract_word_ngrams
from slu_prob.models.interpreter.features import Examples, TokenizedText
from slu_prob.models.interpreter.scorers import FacetScorer, compute_stop_word_threshold

# Tokens contain no spaces, so one or two leading spaces distinguish the term types.
_NAME_PREFIX, _NAME_PART_PREFIX = " ", "  "
_STEM_LENGTH = 5  # characters
_MAX_NAME_LENGTH = 4  # tokens
# Log likelihood ratio of a full name match, and IDF multipliers for word and name part stems.
_NAME_WEIGHT, _WORD_WEIGHT, _NAME_PART_WEIGHT = 6.5, 0.4, 0.17
_LENGTH_NORM_WEIGHT = 3 / 11  # BM25 with k1 = 1.2 and b = 0.5, for a term that occurs once
_N_NEIGHBOURS = 30
_SMOOTHING = 0.05  # added to a label's probability before the logarithm
_BATCH_SIZE = 256  # query texts per batch


class RetrievalScorer(FacetScorer):
    """Scorer of each label's probability among the best matches, by BM25 on stems and by names.

    A request such as "the 1980 film with Leslie Nielsen on a jet" describes one document, which a
    per-label model cannot represent. Channel 0 is the smoothed log ratio of the probability to the
    prior, and channel 1 their difference. Stop words (`compute_stop_word_threshold`) are ignored.
    """

    def fit(self, examples: Examples) -> Self:
        self._reset_fitted_state()
        texts = examples.texts
        self.labels_ = examples.unique_labels
        self.targets_ = examples.targets(self.labels_)
        self.prior_ = np.average(self.targets_, axis=0, weights=examples.weights)
        self.log_weights_ = np.log(examples.weights, dtype=np.float32)

        get_name_terms = cache(_extract_name_terms)
        rows = [
            [*_extract_stems(text.tokens), *chain(*map(get_name_terms, text.names))]
            for text in texts
        ]
        vocabulary = build_vocabulary(rows)
        incidence = build_count_matrix(encode(rows, vocabulary), len(vocabulary)).sign()
        text_counts = np.bincount(incidence.indices, minlength=len(vocabulary))
        weights = _compute_term_weights(
            dict(zip(vocabulary, text_counts.tolist(), strict=True)), len(texts)
        )
        # Store hashes, because the term strings would dominate the size of the model file.
        self.term_hashes_, term_indices = np.unique(_hash_terms(vocabulary), return_index=True)
        postings = csc_array(incidence @ diags_array(weights))[:, term_indices]

        lengths = np.array([len(set(text.tokens)) for text in texts])
        length_norm = 1 / (1 + _LENGTH_NORM_WEIGHT * (lengths / max(lengths.mean(), 1) - 1))
        is_word = np.array([not term.startswith(_NAME_PREFIX) for term in vocabulary], bool)[
            term_indices
        ]
        postings.data *= np.where(
            np.repeat(is_word, np.diff(postings.indptr)), length_norm[postings.indices], 1
        )
        self.posting_offsets_ = postings.indptr.astype(np.int32)
        self.posting_documents_ = postings.indices.astype(np.min_scalar_type(len(texts)))
        self.posting_weights_ = postings.data.astype(np.float16)
        return self

    def _score(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        probs = np.empty((len(texts), len(self.labels_)))
        for start in range(0, len(texts), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            probs[rows] = self._estimate_label_probs(
                *self._find_neighbours(self._score_matches(texts[rows]))
            )
        return np.dstack(
            [np.log((probs + _SMOOTHING) / (self.prior_ + _SMOOTHING)), probs - self.prior_]
        )

    def _score_matches(self, texts: Sequence[TokenizedText]) -> csr_array:
        """Return the log likelihood ratio of the shared terms, with shape (text, training text)."""
        term_ids = self._lookup_terms(texts)
        terms, columns = np.unique(term_ids.values, return_inverse=True)
        queries = build_count_matrix(Ragged(columns.astype(np.int32), term_ids.offsets), len(terms))
        lengths = self.posting_offsets_[terms + 1] - self.posting_offsets_[terms]
        posting_indices, offsets = (
            expand_ranges(self.posting_offsets_[terms], lengths),
            np.append(0, lengths.cumsum()),
        )
        arrays = (
            self.posting_weights_[posting_indices].astype(np.float32),
            self.posting_documents_[posting_indices].astype(np.int32),
        )
        shape = len(terms), len(self.targets_)
        return queries @ csr_array((*arrays, offsets.astype(np.int32)), shape=shape)

    def _lookup_terms(self, texts: Sequence[TokenizedText]) -> Ragged:
        """Return the indices of each text's known terms in ``term_hashes_``."""
        rows = [_extract_query_terms(text.tokens) for text in texts]
        hashes = _hash_terms(chain.from_iterable(rows))
        start, end = (self.term_hashes_.searchsorted(hashes, side) for side in ("left", "right"))
        known = np.flatnonzero(start < end)
        offsets = known.searchsorted(np.cumsum([0, *map(len, rows)]))
        return Ragged(start[known].astype(np.int32), offsets.astype(np.int32))

    def _find_neighbours(self, matches: csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Return the best matches and their log-odds (text, neighbour), padded with -inf."""
        neighbours = np.zeros((matches.shape[0], _N_NEIGHBOURS), int)
        log_odds = np.full(neighbours.shape, -np.inf)
        costs = -(matches.data + self.log_weights_.take(matches.indices))
        for row, (start, end) in enumerate(pairwise(matches.indptr.tolist())):
            n = min(_N_NEIGHBOURS, end - start)
            best = start + costs[start:end].argpartition(n - 1)[:n]
            neighbours[row, :n], log_odds[row, :n] = matches.indices[best], -costs[best]
        return neighbours, log_odds

    def _estimate_label_probs(self, neighbours: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """Average the neighbours' labels, mixed with the prior by the probability of no match."""
        no_match_log_odds = np.full((len(log_odds), 1), np.log(len(self.targets_)) / 2)
        posterior = softmax(np.hstack([log_odds, no_match_log_odds]), axis=1)
        neighbour_probs = (posterior[:, None, :-1] @ self.targets_[neighbours])[:, 0]
        return np.asarray(neighbour_probs + posterior[:, -1:] * self.prior_)


def _extract_stems(tokens: Iterable[str], prefix: str = "") -> list[str]:
    return [prefix + token[:_STEM_LENGTH] for token in tokens]


def _extract_name_terms(name: str) -> list[str]:
    tokens = words(name)
    full_name_terms = (
        [_NAME_PREFIX + " ".join(tokens)] if 0 < len(tokens) <= _MAX_NAME_LENGTH else []
    )
    return full_name_terms + _extract_stems(tokens, _NAME_PART_PREFIX)


def _extract_query_terms(tokens: Sequence[str]) -> list[str]:
    phrases = map(_NAME_PREFIX.__add__, extract_word_ngrams(tokens, _MAX_NAME_LENGTH))
    return list(
        dict.fromkeys(
            [*_extract_stems(tokens), *_extract_stems(tokens, _NAME_PART_PREFIX), *phrases]
        )
    )


def _compute_term_weights(text_counts: dict[str, int], n_texts: int) -> np.ndarray:
    """Return each term's match weight, given its document frequency in ``text_counts``."""
    max_count, frequencies = (
        compute_stop_word_threshold(n_texts),
        Counter({term: n / n_texts for term, n in text_counts.items()}),
    )

    def compute_weight(term: str, count: int) -> float:
        if count > max_count:
            return 0.0
        if term.startswith(_NAME_PART_PREFIX):
            return -_NAME_PART_WEIGHT * log(count / n_texts)
        if term.startswith(_NAME_PREFIX):
            # Discount names whose words often co-occur by chance, such as "Love Story".
            expected_count = n_texts * prod(
                frequencies[stem] for stem in _extract_stems(term.split())
            )
            return _NAME_WEIGHT * count / (count + expected_count)
        return -_WORD_WEIGHT * log(count / n_texts)

    return np.array([compute_weight(*item) for item in text_counts.items()], np.float32)


def _hash_terms(terms: Iterable[str]) -> np.ndarray:
    encoded = map(str.encode, terms, repeat("utf-8"), repeat("replace"))
    return np.fromiter(map(crc32, encoded), np.uint32)
