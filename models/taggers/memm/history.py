"""IOB-2 tags, and the two previous tags as features and as the states of a linear chain.

The chain has one state per tag and one per tag pair that is a feature. After any other pair, only
the previous tag is used.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slu_prob.inference.runtime.feature_table import ABSENT
from slu_prob.models.taggers.tags import Role, States, TagSet, get_previous_tags


class IOB2(TagSet):
    """The IOB-2 tag set: the boundary, O, and a B and an I tag for each slot type."""

    typed_roles = (Role.BEGIN, Role.INSIDE)

    @cached_property
    def legal(self) -> np.ndarray:
        """Whether the column's tag may follow the row's tag."""
        continues = (self.slot_type[:, None] == self.slot_type) & (self.role == Role.INSIDE)
        return np.asarray(continues | np.isin(self.role, (Role.OUTSIDE, Role.BEGIN)))


def find_frequent_pairs(tags: np.ndarray, lengths: np.ndarray, limit: int) -> np.ndarray:
    """Return the ``limit`` most frequent pairs of previous tags.

    Each pair adds a state, and decoding time is quadratic in the number of states.
    """
    pairs = np.column_stack(get_previous_tags(tags, lengths))
    pairs, counts = np.unique(pairs[pairs[:, 1] != Role.BOUNDARY], axis=0, return_counts=True)
    return np.asarray(pairs[np.argsort(-counts, kind="stable")[:limit]])


@dataclass(frozen=True)
class HistoryFeatures:
    """The features of previous tags. State ``s`` uses row ``first_row + s`` of the weight table.

    A pair's state also activates the row of its most recent tag.
    """

    states: States
    first_row: int

    def compute_blocks(self, tags: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
        """Return the table rows of each token's previous tag and previous tag pair."""
        earlier, previous = get_previous_tags(tags, lengths)
        state = self.states.next_state[earlier, previous]
        pair_row = np.where(state == previous, ABSENT, self.first_row + state)
        return [self.first_row + previous[:, None], pair_row[:, None]]

    def compute_scores(self, table: np.ndarray) -> np.ndarray:
        """Return each state's contribution to each next tag's score, or -inf if it is illegal."""
        n_tags = len(self.states.tags)
        scores = table[self.first_row + self.states.tag]
        scores[n_tags : self.states.n_reachable] += table[self.first_row + n_tags :]
        return np.where(self.states.tags.legal[self.states.tag], scores, -np.inf)
