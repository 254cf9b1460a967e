"""The emission hierarchy: p(word | tag, previous word), backing off to tag, entity and class.

All tags outside slots share one entity.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from slu_prob.inference.runtime.shapes import pad_array, round_to_fine_bucket
from slu_prob.inference.samplers.hmm.backoff import CERTAIN, IMPOSSIBLE, HierarchyDraw
from slu_prob.models.taggers.hmm.backoff import (
    SKIP,
    BackoffHierarchy,
    BackoffLevel,
    ConcentrationGroups,
)
from slu_prob.models.taggers.hmm.corpus import LabelledTokens, UnlabelledTokens
from slu_prob.models.taggers.hmm.layout import ConcentrationPrior, HierarchyBuilder
from slu_prob.models.taggers.hmm.lexicon import SymbolLexicon
from slu_prob.models.taggers.tags import Role, TagSet


class Emissions:
    """The back-off hierarchy over words.

    Its sources are the tags, followed by ``contexts``: sorted keys of (previous symbol, tag).
    """

    def __init__(
        self,
        builder: HierarchyBuilder,
        prior: ConcentrationPrior,
        levels: Sequence[BackoffLevel],
        contexts: np.ndarray,
        labelled: LabelledTokens,
        unlabelled: UnlabelledTokens,
    ) -> None:
        self._contexts, self._allowed = contexts, unlabelled.allowed
        self._n_tags = unlabelled.allowed.shape[1]
        case, tag = np.nonzero(unlabelled.allowed)
        sources = self.find_sources(
            np.r_[labelled.previous, unlabelled.previous[case]], np.r_[labelled.tags, tag]
        )
        symbols = np.r_[labelled.symbols, unlabelled.symbols[case]]
        self.backoff = BackoffHierarchy(builder, prior, levels, sources, symbols, labelled.row)

    def find_sources(self, previous: np.ndarray, tags: np.ndarray) -> np.ndarray:
        keys = previous * self._n_tags + tags
        context_row = self._n_tags + np.searchsorted(self._contexts, keys)
        return np.where(np.isin(keys, self._contexts), context_row, tags)

    def build_cell_table(self) -> np.ndarray:
        """Return the cell indices by (unlabelled case, tag). The last row is for boundaries."""
        cells = np.full(self._allowed.shape, IMPOSSIBLE, np.int32)
        cells[self._allowed] = self.backoff.hidden_cells
        cells = pad_array(cells, round_to_fine_bucket(len(cells) + 1), IMPOSSIBLE)
        cells[-1, Role.BOUNDARY] = CERTAIN
        return cells

    def compute_mean(self, draws: Sequence[HierarchyDraw]) -> dict[str, np.ndarray]:
        """Return the posterior mean, as the keyword arguments of `WordScorer`."""
        bigram_probabilities, backoff_weights = self.backoff.compute_mixture(
            len(self.backoff.levels) - 1, draws
        )
        # Without back-off there are no contexts, so this is empty.
        bigram_probabilities = bigram_probabilities[: len(self._contexts)].tocoo()
        return {
            "by_tag": np.ascontiguousarray(self.backoff.compute_mean(draws, self._n_tags).T),
            "contexts": np.column_stack(np.divmod(self._contexts, self._n_tags)),
            "backoff_weights": backoff_weights[: len(self._contexts)].astype(np.float32),
            "bigrams": np.column_stack([bigram_probabilities.row, bigram_probabilities.col]),
            "bigram_probabilities": bigram_probabilities.data.astype(np.float32),
        }


def build_emission_levels(
    slot_types: list[str],
    lexicon: SymbolLexicon,
    contexts: np.ndarray,
    unknown_share: float,
    backoff: bool,
) -> list[BackoffLevel]:
    tags = TagSet(len(slot_types))
    tag = np.r_[np.arange(len(tags)), contexts % len(tags)]
    # Types that differ only before their last dot, as in "from.city", share an entity.
    names, entity_ids = np.unique([t.rpartition(".")[2] for t in slot_types], return_inverse=True)
    entity_ids = np.r_[entity_ids + 1, 0]
    entity = np.where(tags.role >= Role.BEGIN, entity_ids[tags.slot_type], 0)[tag]
    context = np.r_[np.full(len(tags), SKIP), np.arange(len(contexts))]
    symbols, classes = np.arange(len(lexicon)), lexicon.symbol_class
    class_fraction = np.bincount(classes)[classes] / len(lexicon)
    by_entity = ConcentrationGroups("entity", ["(outside)", *names.tolist()], entity)
    by_tag = ConcentrationGroups("tag", tags.format_names(slot_types), tag)
    if not backoff:
        return [BackoffLevel("word", tag, by_tag, symbols, 1 / len(lexicon))]
    return [
        BackoffLevel(
            "class",
            entity,
            ConcentrationGroups("rows", ["all"], 0 * entity),
            classes,
            class_fraction,
        ),
        BackoffLevel(
            "entity", entity, by_entity, symbols, lexicon.compute_class_fractions(unknown_share)
        ),
        BackoffLevel("word", tag, by_tag, symbols),
        BackoffLevel("bigram", context, by_tag, symbols),
    ]


class WordScorer:
    """Emission probabilities from the posterior mean.

    p(word | tag, previous word) = bigram probability + back-off weight * p(word | tag).

    ``by_tag`` is p(word | tag), of shape (symbol, tag). ``backoff_weights`` has an entry per row of
    ``contexts`` (previous symbol, tag), and ``bigram_probabilities`` has an entry per row of
    ``bigrams`` (context index, symbol).
    """

    def __init__(
        self,
        by_tag: np.ndarray,
        contexts: np.ndarray,
        backoff_weights: np.ndarray,
        bigrams: np.ndarray,
        bigram_probabilities: np.ndarray,
    ) -> None:
        self._by_tag = by_tag
        n_symbols, n_tags = by_tag.shape
        self._backoff_weights = np.ones((n_symbols + 1, n_tags), np.float32)
        self._backoff_weights[*contexts.T] = backoff_weights
        previous, tag = contexts[bigrams[:, 0]].T
        keys, row = np.unique(previous * n_symbols + bigrams[:, 1], return_inverse=True)
        # The last key is a sentinel whose row is empty.
        self._keys = np.r_[keys, self._backoff_weights.shape[0] * n_symbols]
        self._bigram_probabilities = sparse.csr_array(
            (bigram_probabilities, (row, tag)), (len(self._keys), n_tags)
        )

    def compute_probabilities(self, previous: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """Return the emission probabilities, of shape (token, tag)."""
        keys = previous * len(self._by_tag) + symbols
        rows = np.searchsorted(self._keys, keys)
        bigram_probabilities = self._bigram_probabilities[
            np.where(self._keys[rows] == keys, rows, len(self._keys) - 1)
        ].toarray()
        return np.asarray(
            bigram_probabilities + self._backoff_weights[previous] * self._by_tag[symbols]
        )
