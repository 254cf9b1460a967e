"""Extraction of trees, segmentations and spans from the result of a beam search.

A tree's segmentation is its outermost slots.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slu_prob.data import Tree
from slu_prob.inference.structured.parsing.derivation import NULL
from slu_prob.models.annotation.spans import TokenFrames, TokenSpans
from slu_prob.models.annotation.utterances import Utterances, expand_ranges
from slu_prob.models.taggers.tree_parser.search import Derivations
from slu_prob.models.taggers.tree_parser.treebank import LabelInventory


@dataclass(frozen=True)
class SearchResult:
    """The final beams of a batch of utterances, each with at least one hypothesis."""

    inventory: LabelInventory
    utterances: Utterances
    derivations: Derivations

    @cached_property
    def best_indices(self) -> np.ndarray:
        """The index of each utterance's best hypothesis."""
        return np.searchsorted(self.derivations.row, np.arange(len(self.utterances)))

    @cached_property
    def log_totals(self) -> np.ndarray:
        """The log of the total probability of each utterance's beam."""
        return np.asarray(np.logaddexp.reduceat(self.derivations.score, self.best_indices))

    @cached_property
    def log_probability(self) -> np.ndarray:
        """Each hypothesis's log probability.

        With pins it is normalised over the beam, because the pins' probability is unknown.
        """
        is_pinned = np.zeros(len(self.utterances), bool)
        is_pinned[self.utterances.row[self.utterances.pins[:, 0]]] = True
        return np.asarray(
            self.derivations.score - (self.log_totals * is_pinned)[self.derivations.row]
        )

    def extract_spans(
        self, min_probability: float, best_indices: np.ndarray | None = None
    ) -> TokenSpans:
        """Return spans, with probabilities normalised over the beam.

        ``is_best`` marks the spans of the hypotheses ``best_indices``, or by default those of each
        utterance's best segmentation.
        """
        best_indices = self._rank_segmentations(1)[:, 0] if best_indices is None else best_indices
        hypothesis, *columns = self._find_outermost_spans(np.arange(len(self._beam_probs)))
        shape = (len(self.utterances.ids),) * 2 + (self.utterances.allowed.shape[1],)
        keys, span = np.unique(np.ravel_multi_index(columns, shape), return_inverse=True)
        probability = np.bincount(span, self._beam_probs[hypothesis])
        is_best = np.bincount(span, np.isin(hypothesis, best_indices)) > 0
        is_selected = is_best | (probability >= min_probability)
        first, last, slot_type = np.unravel_index(keys[is_selected], shape)
        return TokenSpans(first, last, slot_type, probability[is_selected], is_best[is_selected])

    def extract_k_best(self, k: int) -> TokenFrames:
        return self._build_frames(self._rank_segmentations(k))

    def sample(self, n: int, seed: int) -> TokenFrames:
        """Sample ``n`` segmentations per utterance, with probabilities normalised over the beam."""
        row, best_indices = self.derivations.row, self.best_indices
        uniforms = (
            np.random.default_rng(seed).random((len(best_indices), n)) + row[best_indices, None]
        )
        sampled = np.searchsorted(self._beam_probs.cumsum(), uniforms)
        last_indices = np.append(best_indices[1:], len(row)) - 1
        return self._build_frames(
            self.derivations.segmentation[
                np.clip(sampled, best_indices[:, None], last_indices[:, None])
            ]
        )

    def get_hypotheses(self, row: int) -> range:
        return range(*np.searchsorted(self.derivations.row, [row, row + 1]))

    def build_tree(self, hypothesis: int, starts: list[int], ends: list[int]) -> Tree:
        """Build a hypothesis's tree, given the character offsets of its tokens."""
        stack: list[tuple[str, int, list[Tree]]] = [("", 0, [])]
        for token, (kept_depth, labels) in enumerate(self._iter_steps(hypothesis), -1):
            while len(stack) > kept_depth + 1:
                label, start, children = stack.pop()
                stack[-1][2].append(Tree(label, start, ends[token - 1], tuple(children)))
            stack += [(label, starts[max(token, 0)], []) for label in labels]
        return stack[0][2][0]

    def _iter_steps(self, hypothesis: int) -> Iterator[tuple[int, list[str]]]:
        """Yield each step's kept depth and opened labels, then a step that closes all brackets."""
        derivations = self.derivations
        start = derivations.start[hypothesis]
        steps = slice(start, start + derivations.n_steps[hypothesis])
        chains = [self._chains[chain] for chain in derivations.chain[steps].tolist()]
        yield from zip(derivations.kept_depth[steps].tolist(), chains, strict=True)
        yield 0, []

    @cached_property
    def _chains(self) -> list[list[str]]:
        labels, chains = self.inventory.labels, self.inventory.grammar.chains.tolist()
        return [[labels[n - 1] for n in chain if n != NULL] for chain in chains]

    @cached_property
    def _beam_probs(self) -> np.ndarray:
        return np.asarray(np.exp(self.derivations.score - self.log_totals[self.derivations.row]))

    @cached_property
    def _segmentation_log_probs(self) -> np.ndarray:
        """Each segmentation's log probability at the index of its best hypothesis, else -inf."""
        log_probs = np.full(len(self.log_probability), -np.inf)
        np.logaddexp.at(log_probs, self.derivations.segmentation, self.log_probability)
        return log_probs

    def _rank_segmentations(self, k: int) -> np.ndarray:
        """Return segmentation indices of shape (utterance, rank), padded with -1."""
        row = self.derivations.row
        order = np.lexsort((-self._segmentation_log_probs, row))
        rank = np.arange(len(row)) - self.best_indices[row]
        is_top_k = (rank < k) & (self._segmentation_log_probs[order] > -np.inf)
        ranked = np.full((len(self.best_indices), k), -1)
        ranked[row[is_top_k], rank[is_top_k]] = order[is_top_k]
        return ranked

    def _build_frames(self, segmentations: np.ndarray) -> TokenFrames:
        exists = segmentations >= 0
        hypothesis, first, last, slot_type = self._find_outermost_spans(segmentations[exists])
        log_probs = np.where(exists, self._segmentation_log_probs[segmentations], -np.inf)
        return TokenFrames(first, last, slot_type, np.nonzero(exists)[1][hypothesis], log_probs)

    def _find_outermost_spans(self, hypotheses: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each root child's index in ``hypotheses``, first token, last token and type."""
        derivations = self.derivations
        lengths = derivations.n_steps[hypotheses] - 1
        steps = expand_ranges(derivations.start[hypotheses] + 1, lengths)
        tokens = expand_ranges(self.utterances.starts[derivations.row[hypotheses]], lengths)
        at_root = np.flatnonzero(derivations.kept_depth[steps] == 1)  # includes every first token
        chain = derivations.chain[steps[at_root]]
        opens = chain != NULL
        first, last = at_root[opens], np.append(at_root[1:], len(steps))[opens] - 1
        hypothesis = np.arange(len(hypotheses)).repeat(lengths)[first]
        return hypothesis, tokens[first], tokens[last], self.inventory.slot_type[chain[opens]]
