"""One stored draw of the tree, and its predictions for new text."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax, xlogy

from slu_prob.models.annotation.utterances import expand_ranges

NEW_NODE = -1  # in `lineage`, a node that does not exist yet


@dataclass(frozen=True)
class TreeDraw:
    """One posterior draw of the tree, with nodes indexed depth-first from the root.

    Every node is also a *destination* for new text: a leaf represents the path to it, and an inner
    node represents a new branch below it. Texts are sparse counts of shape (text, word).
    """

    lineage: np.ndarray  # (node, level): the path to the node, padded with NEW_NODE
    label: np.ndarray  # (node,): -1 above the labelled level
    size: np.ndarray  # (node,): document counts
    token_counts: np.ndarray  # (node,)
    prior: np.ndarray  # (node, label): joint prior of a new document's destination and label
    eta: np.ndarray  # (level,)
    alpha: np.ndarray  # (level,)
    gamma: np.ndarray  # ()
    level_weights: np.ndarray  # (level,): the mean over documents
    count_data: np.ndarray  # CSR data, indices and indptr of the (word, node) counts
    count_nodes: np.ndarray
    count_starts: np.ndarray

    @cached_property
    def counts(self) -> csr_array:
        shape = len(self.count_starts) - 1, len(self.size)
        return csr_array((self.count_data, self.count_nodes, self.count_starts), shape=shape)

    @cached_property
    def level(self) -> np.ndarray:
        return np.asarray((self.lineage[:, 1:] != NEW_NODE).sum(axis=1))

    def compute_topics(self, words: np.ndarray) -> np.ndarray:
        """Return Eq. 3's topics, with shape (word, node + 1); the last column is `NEW_NODE`."""
        n_words, eta = len(self.count_starts) - 1, self.eta[self.level]
        lengths = self.count_starts[1:][words] - self.count_starts[words]
        entries = expand_ranges(self.count_starts[words], lengths)
        counts = np.zeros((len(words), len(eta)), self.count_data.dtype)
        rows = np.arange(len(words)).repeat(lengths)
        counts[rows, self.count_nodes[entries]] = self.count_data[entries]
        topics = np.full((len(words), len(eta) + 1), 1 / n_words, np.float32)
        topics[:, :-1] = (counts + eta) / (self.token_counts + n_words * eta)
        return topics

    def compute_word_probabilities(self, words: np.ndarray) -> np.ndarray:
        """Return probabilities of shape (word, destination), marginalised over levels."""
        topics = self.compute_topics(words)
        pairs = zip(self.level_weights, self.lineage.T, strict=True)
        return np.asarray(np.add.reduce([weight * topics[:, nodes] for weight, nodes in pairs]))

    def predict_destinations(self, texts: csr_array) -> np.ndarray:
        """Return the posterior over destinations, with shape (text, node)."""
        words, columns = np.unique(texts.indices, return_inverse=True)
        counts = csr_array((texts.data, columns, texts.indptr), (texts.shape[0], len(words)))
        log_likelihood = counts @ np.log(self.compute_word_probabilities(words))
        return np.asarray(softmax(log_likelihood + self._log_prior, 1))

    def predict_labels(self, texts: csr_array) -> np.ndarray:
        """Return the posterior over labels, with shape (text, label)."""
        return np.asarray(self.predict_destinations(texts) @ self._label_probs)

    def score_completion(self, observed: csr_array, targets: csr_array) -> np.ndarray:
        """Return the probability of each entry of ``targets``, given its row of ``observed``."""
        words, columns = np.unique(targets.indices, return_inverse=True)
        by_word = self.predict_destinations(observed) @ self.compute_word_probabilities(words).T
        return np.asarray(by_word[targets.tocoo().row, columns])

    @cached_property
    def _log_prior(self) -> np.ndarray:
        return np.asarray(xlogy(1, self.prior.sum(axis=1, dtype=float)))

    @cached_property
    def _label_probs(self) -> np.ndarray:
        """Prior probability of each label given the destination, with shape (node, label)."""
        marginal = np.maximum(self.prior.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        return np.asarray(self.prior / marginal)
