"""Tokenised inputs of the interpreter, and the features that need no fitting."""

from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from slu_prob.data import Record, best_hypotheses, tokenize, words
from slu_prob.data.speech.hypotheses import MAX_HYPOTHESES
from slu_prob.models.features.ngrams import extract_word_ngrams, is_blank
from slu_prob.models.taggers import Span

FEATURES = ("lexical", "slot_type", "slot_value", "lm", "tree", "linear", "retrieval")
HYPOTHESIS_FEATURES = ("lexical", "lm", "linear", "name")  # the default for ASR hypotheses
STATE_PREFIX = "  "  # prefix of dialogue state feature names
NONE = ""  # the label of an utterance without a value; `Record` rejects it as a facet value
_NGRAM_ORDER = 3
# Flattens the hypothesis probabilities: a value's presence in any hypothesis is strong evidence.
_HYPOTHESIS_EXPONENT = 0.3


class TokenSpan(NamedTuple):
    """A candidate slot over ``tokens[start:end]``."""

    type: str
    start: int
    end: int
    probability: float


class TokenizedText(NamedTuple):
    """The tokens of an utterance or document, with its candidate slots.

    Attributes
    ----------
    tokens : list of str
        Normalised tokens. If there are ``hypotheses``, they are used only for training.
    spans : sequence of TokenSpan
        Candidate slots from a tagger.
    names : sequence of str
        Values of a document's extra keys, such as its title and cast.
    state : tuple of str
        Dialogue state.
    hypotheses : sequence of (tuple of str, float)
        Tokens and weight of each ASR hypothesis. If present, they are scored instead of ``tokens``.
    """

    tokens: list[str]
    spans: Sequence[TokenSpan] = ()
    names: Sequence[str] = ()
    state: tuple[str, ...] = ()
    hypotheses: Sequence[tuple[tuple[str, ...], float]] = ()

    @classmethod
    def from_record(cls, record: Record, spans: Sequence[Span] = ()) -> Self:
        """Tokenise ``record.text`` and convert the character offsets of ``spans`` to tokens."""
        if not spans:
            return cls(words(record.text), state=record.state)
        tokens = tokenize(record.text)
        starts, ends = [token.start for token in tokens], [token.end for token in tokens]
        token_spans = [
            TokenSpan(s.type, bisect(ends, s.start), bisect_left(starts, s.end), s.probability)
            for s in spans
        ]
        return cls([token.text for token in tokens], token_spans, state=record.state)

    @classmethod
    def from_hypotheses(cls, record: Record) -> Self:
        """Tokenise the ASR hypotheses of ``record``, treating their scores as log probabilities."""
        if not record.has_hypotheses:
            return cls.from_record(record)
        nbest = best_hypotheses(
            record, len(record.nbest or ()) or MAX_HYPOTHESES, _HYPOTHESIS_EXPONENT
        )
        hypotheses = zip(
            (tuple(words(text)) for text in nbest.texts), nbest.weights.tolist(), strict=True
        )
        return cls(words(record.text), state=record.state, hypotheses=list(hypotheses))

    @property
    def is_blank(self) -> bool:
        return (
            all(is_blank(tokens) for tokens, _ in self.hypotheses)
            if self.hypotheses
            else is_blank(self.tokens)
        )

    def extract_indicators(self, features: Collection[str]) -> list[str]:
        """Return the names of the active binary features.

        Parameters
        ----------
        features : collection of str
            "lexical" enables n-grams and dialogue states, and "slot_value" the values of slots with
            probability above 0.5.

        Returns
        -------
        list of str
            Distinct feature names.
        """
        names = []
        if "lexical" in features:
            names += self._extract_ngrams() + [STATE_PREFIX + state for state in self.state]
        if "slot_value" in features:
            # The leading space distinguishes these names from n-grams.
            names += [
                " ".join(["", span.type, "=", *self.tokens[span.start : span.end]])
                for span in self.spans
                if span.probability > 0.5
            ]
        return list(dict.fromkeys(names))

    def _extract_ngrams(self) -> list[str]:
        """Return the n-grams; with hypotheses, those whose total weight exceeds 0.5."""
        if not self.hypotheses:
            return extract_word_ngrams(self.tokens, _NGRAM_ORDER)
        ngram_weights: dict[str, float] = defaultdict(float)
        for tokens, weight in self.hypotheses:
            for ngram in dict.fromkeys(extract_word_ngrams(tokens, _NGRAM_ORDER)):
                ngram_weights[ngram] += weight
        return [ngram for ngram, total_weight in ngram_weights.items() if total_weight > 0.5]


def flatten_hypotheses(texts: Sequence[TokenizedText]) -> tuple[list[TokenizedText], csr_array]:
    """Expand hypotheses into deduplicated plain texts, with weights (text, plain text)."""
    plain_texts: list[TokenizedText] = []
    indices: dict[tuple[str, ...], int] = {}
    entries = []
    for row, text in enumerate(texts):
        for tokens, weight in text.hypotheses:
            if tokens not in indices:
                indices[tokens] = len(plain_texts)
                plain_texts.append(TokenizedText(list(tokens)))
            entries.append((weight, row, indices[tokens]))
        if not text.hypotheses:
            entries.append((1.0, row, len(plain_texts)))
            plain_texts.append(text)
    weights, *coordinates = np.reshape(entries, (-1, 3)).T
    matrix = weights.astype(np.float32), np.array(coordinates, np.int32)
    return plain_texts, csr_array(matrix, shape=(len(texts), len(plain_texts)))


class Examples(NamedTuple):
    """Training texts for one facet.

    Attributes
    ----------
    texts : list of TokenizedText
        Labelled texts.
    labels : list of sequence of str
        Values of each text, or ``(NONE,)`` if it has none.
    weights : ndarray of shape (n_texts,)
        Sample weights.
    unlabelled : sequence of TokenizedText
        Unlabelled texts, which only the topic tree uses.
    """

    texts: list[TokenizedText]
    labels: list[Sequence[str]]
    weights: np.ndarray
    unlabelled: Sequence[TokenizedText] = ()

    @classmethod
    def of(cls, facet: str, records: Sequence[Record], texts: Sequence[TokenizedText]) -> Self:
        """Collect the positive-weight records that are labelled for a facet.

        Parameters
        ----------
        facet : str
            Facet name.
        records : sequence of Record
            Source of the labels and weights.
        texts : sequence of TokenizedText
            Tokenised text of each record.

        Returns
        -------
        Examples
        """
        rows = [i for i, r in enumerate(records) if facet in r.facets and r.weight > 0]
        return cls(
            [texts[row] for row in rows],
            [records[row].facets[facet] or (NONE,) for row in rows],
            np.array([records[row].weight for row in rows]),
        )

    @property
    def tokens(self) -> list[list[str]]:
        return [text.tokens for text in self.texts]

    @property
    def unique_labels(self) -> list[str]:
        """The distinct labels of all texts, in sorted order."""
        return sorted({label for labels in self.labels for label in labels})

    def select_rows(self, mask: np.ndarray) -> "Examples":
        rows = np.flatnonzero(mask)
        return Examples(
            [self.texts[row] for row in rows],
            [self.labels[row] for row in rows],
            self.weights[rows],
            self.unlabelled,
        )

    def targets(self, names: Sequence[str]) -> np.ndarray:
        """Build the label indicator matrix.

        Parameters
        ----------
        names : sequence of str
            Labels, in column order.

        Returns
        -------
        ndarray of bool, shape (n_texts, n_labels)
        """
        return np.array([[name in labels for name in names] for labels in self.labels], bool)


def count_slots(texts: Sequence[TokenizedText], slot_types: Sequence[str]) -> np.ndarray:
    """Return the expected slot counts, with shape (text, slot type)."""
    counts = np.zeros((len(texts), len(slot_types)))
    for row, text in zip(counts, texts, strict=True):
        for span in text.spans:
            if span.type in slot_types:
                row[slot_types.index(span.type)] += span.probability
    return counts


def compute_slot_coverage(texts: Sequence[TokenizedText], slot_types: Sequence[str]) -> np.ndarray:
    """Return the probability that each token is in a slot, with shape (token, slot type).

    The tokens of ``texts`` are concatenated.
    """
    coverage, offset = np.zeros((sum(len(text.tokens) for text in texts), len(slot_types))), 0
    for text in texts:
        for span in text.spans:
            if span.type in slot_types:
                tokens = slice(offset + span.start, offset + span.end)
                coverage[tokens, slot_types.index(span.type)] += span.probability
        offset += len(text.tokens)
    return coverage
