"""The transition hierarchy: p(tag | two previous tags), backing off to one tag, then its kind.

The tag after `Role.TWO_BEFORE` or `Role.BEFORE` is deterministic. A transition is "free" if it is
legal and not deterministic.
"""

from collections.abc import Sequence

import numpy as np

from slu_prob.inference.samplers.hmm.backoff import CERTAIN, IMPOSSIBLE, HierarchyDraw
from slu_prob.models.taggers.hmm.backoff import (
    SKIP,
    BackoffHierarchy,
    BackoffLevel,
    ConcentrationGroups,
)
from slu_prob.models.taggers.hmm.corpus import LabelledTokens
from slu_prob.models.taggers.hmm.layout import ConcentrationPrior, HierarchyBuilder
from slu_prob.models.taggers.tags import Role, States, TagSet, get_previous_tags

KINDS = ("boundary", "outside", "slot")


class Transitions:
    """The back-off hierarchy over moves. A move is the next tag, with all inside tags merged.

    With ``all_moves``, every free transition has a cell, which sampling hidden paths requires.
    """

    def __init__(
        self,
        builder: HierarchyBuilder,
        prior: ConcentrationPrior,
        levels: Sequence[BackoffLevel],
        states: States,
        labelled: LabelledTokens,
        all_moves: bool,
    ) -> None:
        self.states, tags = states, states.tags
        second_last_tag, last_tag, next_tag, row = _extract_free_moves(labelled, tags)
        self._tag = states.tag[: states.n_reachable]
        self._legal = tags.legal[self._tag]
        self._is_free = self._legal & ~tags.is_forced[self._tag, None]

        free_states, free_tags = np.nonzero(self._is_free & all_moves)
        sources = np.r_[self.states.next_state[second_last_tag, last_tag], free_states]
        self.backoff = BackoffHierarchy(
            builder, prior, levels, sources, np.r_[next_tag, free_tags], row
        )

    def get_named_cells(self, tag_names: list[str]) -> dict[str, int]:
        """Return the cell indices of the first-order rows, keyed by "tag -> move"."""
        moves = ["inside" if move == Role.INSIDE else name for move, name in enumerate(tag_names)]
        return self.backoff.get_named_cells("first_order", tag_names, moves)

    def build_cell_table(self) -> np.ndarray:
        """Return the cell index of each transition, by (state, next state)."""
        cells = np.where(self._legal, CERTAIN, IMPOSSIBLE)
        cells[self._is_free] = self.backoff.hidden_cells
        cells[Role.BOUNDARY, Role.BOUNDARY] = CERTAIN  # padding
        return self.states.to_state_matrix(cells, IMPOSSIBLE)

    def compute_mean(self, draws: Sequence[HierarchyDraw]) -> np.ndarray:
        """Return the mean transition probabilities, by (state, next tag)."""
        return self.apply_constraints(self.backoff.compute_mean(draws, len(self._tag)))

    def apply_constraints(self, table: np.ndarray) -> np.ndarray:
        """Return ``table`` (state, next tag) with forced moves set to 1 and illegal ones to 0."""
        return np.where(self._is_free, table, self._legal)


def build_transition_levels(states: States, backoff: bool) -> list[BackoffLevel]:
    """Return the transition levels, whose sources are states and whose symbols are next tags."""
    tags, sources = states.tags, np.arange(states.n_reachable)
    tag = states.tag[sources]
    move = np.where(tags.role == Role.INSIDE, Role.INSIDE, np.arange(len(tags)))
    kind = np.minimum(tags.role[tag], KINDS.index("slot"))
    uniform = tags.legal[tag] / tags.legal[tag].sum(axis=1, keepdims=True)
    pair = np.where(sources < len(tags), SKIP, sources - len(tags))
    kinds = ConcentrationGroups("kind", KINDS, kind)
    if not backoff:
        return [BackoffLevel("first_order", tag, kinds, move, uniform)]
    return [
        BackoffLevel("move", kind, kinds, move, uniform),
        BackoffLevel("first_order", tag, kinds, move),
        BackoffLevel("second_order", pair, kinds, move),
    ]


def find_frequent_pairs(
    labelled: LabelledTokens, weights: np.ndarray, tags: TagSet, n_pairs: int
) -> np.ndarray:
    """Return up to ``n_pairs`` tag pairs that most often precede a free transition."""
    second_last_tag, last_tag, _, row = _extract_free_moves(labelled, tags)
    counts = np.bincount(
        second_last_tag * len(tags) + last_tag, weights[row] * (last_tag != Role.BOUNDARY)
    )
    keys = np.argsort(-counts, kind="stable")[: min(n_pairs, np.count_nonzero(counts))]
    return np.column_stack(np.divmod(keys, len(tags)))


def _extract_free_moves(labelled: LabelledTokens, tags: TagSet) -> list[np.ndarray]:
    """Return each free transition's two previous tags, next tag and utterance index."""
    lengths, ends = labelled.lengths + 1, np.cumsum(labelled.lengths)
    next_tag = np.insert(labelled.tags, ends, Role.BOUNDARY)
    row = np.insert(labelled.row, ends, labelled.row[ends - 1])
    second_last_tag, last_tag = get_previous_tags(next_tag, lengths)
    return [
        column[~tags.is_forced[last_tag]] for column in (second_last_tag, last_tag, next_tag, row)
    ]
