"""Simulation of tagged utterances from the prior or posterior predictive distribution.

Simulated records are fully labelled, share one draw of the rows, and are truncated at `MAX_WORDS`.
The prior takes its vocabulary, slot types and set of rows from the given records.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from random import Random
from typing import NamedTuple, Self

import numpy as np

from slu_prob.data import Record, Slot
from slu_prob.models.annotation.utterances import NO_INTENT, Annotation, Utterances
from slu_prob.models.taggers.hmm.backoff import SKIP, BackoffLevel
from slu_prob.models.taggers.hmm.layout import ConcentrationPrior
from slu_prob.models.taggers.hmm.structure import HMMConfig, HMMStructure
from slu_prob.models.taggers.tags import Role

MAX_WORDS = 200  # under a vague prior, the mean length is infinite


class LevelSeating(NamedTuple):
    """One level's customer count in each cell. ``keys`` encode each cell's row and outcome."""

    keys: np.ndarray
    counts: np.ndarray
    concentration: np.ndarray

    @classmethod
    def from_prior(
        cls, level: BackoffLevel, prior: ConcentrationPrior, generator: np.random.Generator
    ) -> Self:
        """Return an empty seating, with concentrations sampled from ``prior``."""
        concentration = generator.lognormal(
            np.log(prior.median), prior.spread, len(level.groups.labels)
        )
        return cls(np.zeros(0, int), np.zeros(0, int), concentration)


class Franchise:
    """A Chinese restaurant franchise: a hierarchy whose rows are marginalised.

    Each customer repeats an earlier customer's outcome or samples one from the parent level. This
    has the same distribution as sampling all rows once, which would be far more expensive.
    """

    def __init__(
        self, levels: Sequence[BackoffLevel], seatings: Sequence[LevelSeating], random: Random
    ) -> None:
        self._levels, self._seatings, self._random = levels, seatings, random
        self._customers: dict[tuple[int, int], list[int]] = {}
        self._bases: dict[tuple[int, int, int], list[float]] = {}

    def draw_outcome(self, source: int) -> int:
        return self._draw_at_level(len(self._levels) - 1, source)

    def _draw_at_level(self, depth: int, source: int) -> int:
        level, seating = self._levels[depth], self._seatings[depth]
        if (row := level.context.item(source)) == SKIP:
            return self._draw_at_level(depth - 1, source)
        if (customers := self._customers.get((depth, row))) is None:
            width = len(level.outcome)
            cell_slice = slice(*seating.keys.searchsorted([row * width, (row + 1) * width]))
            customers = np.repeat(
                seating.keys[cell_slice] % width, seating.counts[cell_slice]
            ).tolist()
            self._customers[depth, row] = customers
        concentration = seating.concentration.item(level.groups.group_index.item(source))
        index = int(self._random.random() * (len(customers) + concentration))
        outcome = (
            customers[index] if index < len(customers) else self._draw_from_base(depth, source)
        )
        customers.append(outcome)
        return outcome

    def _draw_from_base(self, depth: int, source: int) -> int:
        """Sample an outcome of the parent level, then one of its child outcomes at ``depth``."""
        level, parent_outcome = (
            self._levels[depth],
            self._draw_at_level(depth - 1, source) if depth else 0,
        )
        if depth and np.isscalar(level.fraction):
            return parent_outcome
        key = depth, level.context.item(source), parent_outcome
        if key not in self._bases:
            parent_mask = self._levels[depth - 1].outcome == parent_outcome if depth else True
            fractions = np.zeros(len(level.outcome))
            np.maximum.at(
                fractions, level.outcome, level.broadcast_fractions()[source] * parent_mask
            )
            self._bases[key] = fractions.cumsum().tolist()
        return self._random.choices(range(len(level.outcome)), cum_weights=self._bases[key])[0]


class HMMSimulator:
    """The generative model of an `HMMStructure`."""

    def __init__(self, structure: HMMStructure, config: HMMConfig) -> None:
        self._structure, self._levels = structure, structure.build_levels(config)
        self._priors = config.transition_prior, config.emission_prior
        n_tags = len(structure.states.tags)
        self._sources = {key: i for i, key in enumerate(structure.contexts.tolist(), n_tags)}

    def sample_prior(self, generator: np.random.Generator) -> list[list[LevelSeating]]:
        """Sample empty seatings for the transition levels and the emission levels."""
        return [
            [LevelSeating.from_prior(level, prior, generator) for level in levels]
            for levels, prior in zip(self._levels, self._priors, strict=True)
        ]

    def simulate_corpus(
        self, seatings: Sequence[Sequence[LevelSeating]], size: int, generator: np.random.Generator
    ) -> Annotation:
        """Simulate utterances from one draw of the rows. Their ``ids`` are lexicon symbols."""
        random = Random(int(generator.integers(2**63)))  # faster than NumPy for scalars
        transitions, emissions = (
            Franchise(*p, random) for p in zip(self._levels, seatings, strict=True)
        )
        token_lists = [self._simulate_utterance(transitions, emissions) for _ in range(size)]
        tag, symbol = np.array([token for tokens in token_lists for token in tokens]).T
        lexicon, tags = self._structure.lexicon, self._structure.states.tags
        role = tags.role[tag]
        first = np.flatnonzero(role == Role.BEGIN)
        last = np.flatnonzero((role >= Role.BEGIN) & (np.roll(role, -1) != Role.INSIDE))
        spans = np.column_stack([first, last + 1, tags.slot_type[tag[first]]])
        utterances = Utterances(
            words=lexicon.words + lexicon.classes,
            ids=symbol,
            lengths=np.array([len(tokens) for tokens in token_lists]),
            intents=np.full(size, NO_INTENT),
            states=[()] * size,
            allowed=np.ones((size, tags.n_types), bool),
            pins=spans[:0],
        )
        return Annotation(utterances, spans, np.ones(size, bool), np.ones(size))

    def simulate_records(
        self, seatings: Sequence[Sequence[LevelSeating]], size: int, generator: np.random.Generator
    ) -> list[Record]:
        """Return the result of `simulate_corpus` as records of space-separated words.

        Each out-of-vocabulary token becomes a distinct word: ``unknown0``, ``unknown1``, and so on.
        """
        corpus, types = self.simulate_corpus(seatings, size, generator), self._structure.slot_types
        known_words, ids = self._structure.lexicon.words, corpus.utterances.ids.copy()
        n_unknown = np.count_nonzero(is_unknown := ids >= len(known_words))
        ids[is_unknown] = len(known_words) + np.arange(n_unknown)
        words = known_words + [f"unknown{index}" for index in range(n_unknown)]
        utterances = replace(corpus.utterances, words=words, ids=ids)
        widths = np.array([len(word) + 1 for word in words])[ids]
        starts = np.cumsum(widths) - widths
        starts -= starts[utterances.starts][utterances.row]
        first, stop, slot_type = corpus.spans.T
        columns = slot_type, starts[first], (starts + widths - 1)[stop - 1]
        slots = [Slot(types[k], a, b) for k, a, b in np.column_stack(columns).tolist()]
        edges = pairwise([*first.searchsorted(utterances.starts), len(slots)])
        return [
            Record(text=" ".join(tokens), slots=tuple(slots[a:b]))
            for tokens, (a, b) in zip(utterances.to_token_lists(), edges, strict=True)
        ]

    def _simulate_utterance(
        self, transitions: Franchise, emissions: Franchise
    ) -> list[tuple[int, int]]:
        """Sample one utterance, as a list of (tag, symbol)."""
        states, tags = self._structure.states, self._structure.states.tags
        state = tag = Role.BOUNDARY.value
        symbol, tokens = len(self._structure.lexicon), list[tuple[int, int]]()
        while len(tokens) < MAX_WORDS:
            move = Role.INSIDE if tags.is_forced[tag] else transitions.draw_outcome(state)
            if move == Role.BOUNDARY:
                break
            next_tag = tags.successor.item(tag) if move == Role.INSIDE else move
            state, tag = states.next_state.item(tag, next_tag), next_tag
            symbol = emissions.draw_outcome(self._sources.get(symbol * len(tags) + tag, tag))
            tokens.append((tag, symbol))
        return tokens
