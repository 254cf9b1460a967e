"""Tags that encode spans, and the states of a second-order chain over them."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import ClassVar

import numpy as np

from slu_prob.inference.runtime.shapes import pad_array, round_to_fine_bucket
from slu_prob.models.annotation.utterances import Annotation, expand_ranges, shift_right


class Role(IntEnum):
    """The role of a tag. Each slot type has one tag for each of the last four roles.

    These are BIO tags in which the two tokens before a slot also carry its type, so that "from"
    and "to" can distinguish the slots that follow them.
    """

    BOUNDARY = 0
    OUTSIDE = 1
    TWO_BEFORE = 2
    BEFORE = 3
    BEGIN = 4
    INSIDE = 5


_FIRST_TYPED_TAG = 2  # after the boundary and outside tags


@dataclass(frozen=True)
class TagSet:
    """The tags of ``n_types`` slot types. Each segmentation has exactly one legal tag sequence."""

    n_types: int
    # The roles of each slot type's tags, in the order in which tokens have them.
    typed_roles: ClassVar[tuple[Role, ...]] = (
        Role.TWO_BEFORE,
        Role.BEFORE,
        Role.BEGIN,
        Role.INSIDE,
    )

    def __len__(self) -> int:
        return len(self.role)

    @cached_property
    def role(self) -> np.ndarray:
        return np.array([Role.BOUNDARY, Role.OUTSIDE, *self.typed_roles * self.n_types])

    @cached_property
    def slot_type(self) -> np.ndarray:
        """Each tag's slot type index, or -1 if it has none."""
        return (np.arange(len(self)) - _FIRST_TYPED_TAG) // len(self.typed_roles)

    @cached_property
    def successor(self) -> np.ndarray:
        """For each typed tag, the next tag that leads into its span or continues it."""
        tags = np.arange(len(self))
        return np.asarray(tags + np.isin(self.role, self.typed_roles[:-1]))

    @cached_property
    def is_forced(self) -> np.ndarray:
        """Whether each tag can be followed only by its `successor`."""
        return np.isin(self.role, (Role.TWO_BEFORE, Role.BEFORE))

    @cached_property
    def legal(self) -> np.ndarray:
        """Whether the column's tag may follow the row's tag. Empty utterances are illegal."""
        legal = np.outer(~self.is_forced, self.role != Role.INSIDE)
        legal[Role.OUTSIDE] = self.role <= Role.TWO_BEFORE
        legal[np.arange(len(self)), self.successor] = True
        legal[Role.BOUNDARY, Role.BOUNDARY] = False
        return legal

    def format_names(self, slot_types: list[str]) -> list[str]:
        typed = [f"{role.name.lower()}:{name}" for name in slot_types for role in self.typed_roles]
        return ["boundary", "outside", *typed]

    def find_tags(self, role: Role) -> np.ndarray:
        """Return each slot type's tag that has ``role``, which is one of `typed_roles`."""
        return np.flatnonzero(self.role == role)

    def encode_annotation(self, annotation: Annotation) -> np.ndarray:
        """Return each token's tag. Tokens that no annotated span covers are outside slots."""
        first, stop, slot_type = annotation.spans.T
        tags = np.full(annotation.lengths.sum(), Role.OUTSIDE.value)
        tags[expand_ranges(first, stop - first)] = np.repeat(
            self.find_tags(Role.INSIDE)[slot_type], stop - first
        )
        tags[first] = self.find_tags(Role.BEGIN)[slot_type]
        previous = shift_right(np.arange(len(tags)), annotation.lengths, -1)
        positions = first
        for role in reversed(self.typed_roles[: self.typed_roles.index(Role.BEGIN)]):
            is_outside = (previous[positions] >= 0) & (tags[previous[positions]] == Role.OUTSIDE)
            positions, slot_type = previous[positions][is_outside], slot_type[is_outside]
            tags[positions] = self.find_tags(role)[slot_type]
        return tags


def get_previous_tags(tags: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the tags at offsets -2 and -1 from each token, with the boundary as padding."""
    previous = shift_right(tags, lengths, Role.BOUNDARY)
    return shift_right(previous, lengths, Role.BOUNDARY), previous


@dataclass(frozen=True)
class States:
    """One state per tag, then one per row of ``pairs`` (a tag and the tag that follows it)."""

    tags: TagSet
    pairs: np.ndarray

    @property
    def n_reachable(self) -> int:
        """The number of states, excluding the padding of `tag`."""
        return len(self.tags) + len(self.pairs)

    @cached_property
    def tag(self) -> np.ndarray:
        """Each state's most recent tag, padded to a bucket size with unreachable states."""
        tag = np.concatenate([np.arange(len(self.tags)), self.pairs[:, 1]])
        return pad_array(tag, round_to_fine_bucket(len(tag), 1), Role.OUTSIDE)

    @cached_property
    def next_state(self) -> np.ndarray:
        """The state entered when the column's tag follows the row's tag."""
        next_state = np.tile(np.arange(len(self.tags)), (len(self.tags), 1))
        next_state[*self.pairs.T] = len(self.tags) + np.arange(len(self.pairs))
        return next_state

    def to_state_matrix(self, by_next_tag: np.ndarray, fill: float) -> np.ndarray:
        """Convert arrays of shape (..., state, next tag) to shape (..., state, next state)."""
        *batch, n_sources, _ = by_next_tag.shape
        table = np.full((*batch, len(self.tag), len(self.tag)), fill, by_next_tag.dtype)
        sources = np.arange(n_sources)
        table[..., sources[:, None], self.next_state[self.tag[sources]]] = by_next_tag
        return table
