"""The structure of an HMM: its rows and their back-off parents."""

from typing import NamedTuple, Self

import numpy as np

from slu_prob.models.taggers.hmm.backoff import BackoffLevel
from slu_prob.models.taggers.hmm.corpus import LabelledTokens
from slu_prob.models.taggers.hmm.emissions import build_emission_levels
from slu_prob.models.taggers.hmm.layout import ConcentrationPrior
from slu_prob.models.taggers.hmm.lexicon import SymbolLexicon
from slu_prob.models.taggers.hmm.transitions import build_transition_levels, find_frequent_pairs
from slu_prob.models.taggers.tags import States, TagSet


class HMMConfig(NamedTuple):
    """The settings that define the model."""

    transition_prior: ConcentrationPrior
    emission_prior: ConcentrationPrior
    unknown_share: float
    max_pairs: int
    backoff: bool


class HMMStructure(NamedTuple):
    """The parts of the prior that depend on the training data.

    ``contexts`` are the sorted keys, ``previous symbol * n_tags + tag``, that have a bigram row.
    """

    slot_types: list[str]
    lexicon: SymbolLexicon
    states: States
    contexts: np.ndarray

    @classmethod
    def from_labelled(
        cls,
        slot_types: list[str],
        lexicon: SymbolLexicon,
        labelled: LabelledTokens,
        weights: np.ndarray,
        config: HMMConfig,
    ) -> Self:
        """Build a structure with rows for the frequent tag pairs and contexts in ``labelled``."""
        tags = TagSet(len(slot_types))
        pairs = find_frequent_pairs(labelled, weights, tags, config.max_pairs * config.backoff)
        contexts = labelled.previous * len(tags) + labelled.tags
        contexts = np.unique(contexts if config.backoff else contexts[:0])
        return cls(slot_types, lexicon, States(tags, pairs), contexts)

    def build_levels(self, config: HMMConfig) -> tuple[list[BackoffLevel], list[BackoffLevel]]:
        """Return the transition levels and the emission levels."""
        return build_transition_levels(self.states, config.backoff), build_emission_levels(
            self.slot_types, self.lexicon, self.contexts, config.unknown_share, config.backoff
        )
