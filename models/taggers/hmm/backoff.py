"""Construction of a back-off hierarchy for the sampler, and mean probabilities from its draws.

An event is a pair of a source and the symbol that it generates: a state and the next tag, or a tag
and its word. A row is a categorical distribution, and a cell is one outcome of a row.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from slu_prob.inference.samplers.hmm.backoff import HierarchyDraw
from slu_prob.models.taggers.hmm.layout import ConcentrationPrior, HierarchyBuilder, LevelSlices

SKIP = -1
MISSING_INDEX = 2**30  # the index of a cell or row that does not exist


class ConcentrationGroups(NamedTuple):
    """The concentration that each source uses: ``group_index`` indexes ``labels``."""

    dimension: str
    labels: Sequence[str]
    group_index: np.ndarray


class BackoffLevel(NamedTuple):
    """The mapping from events to the rows and outcomes of one level.

    ``context`` is each source's row index. At the lowest level it may be `SKIP`, for a source
    without a row. ``outcome`` is each symbol's outcome index. ``fraction`` broadcasts to (source,
    symbol), and is the fraction of the parent cell's probability that the outcome receives.
    """

    name: str
    context: np.ndarray
    groups: ConcentrationGroups
    outcome: np.ndarray
    fraction: np.ndarray | float = 1.0

    def broadcast_fractions(self) -> np.ndarray:
        return np.broadcast_to(self.fraction, (len(self.context), len(self.outcome)))

    def compute_row_groups(self) -> np.ndarray:
        has_row = self.context != SKIP
        group = np.zeros(self.context.max() + 1, int)
        group[self.context[has_row]] = self.groups.group_index[has_row]
        return group


class LevelConcentrations(NamedTuple):
    """One level's concentrations, which are at ``group_slice`` in the sampler's array."""

    name: str
    groups: ConcentrationGroups
    group_slice: slice
    prior: ConcentrationPrior


class LevelLookup(NamedTuple):
    """The sampler's indices of some events at one level, with `MISSING_INDEX` where absent."""

    cell: np.ndarray
    row: np.ndarray
    group: np.ndarray
    fraction: np.ndarray


class BackoffHierarchy:
    """Back-off levels, most general first, added to ``builder`` with a cell for each given event.

    The first events are observed, in the utterances with indices ``observed_rows``, and are
    recorded in ``builder``. ``hidden_cells`` holds each other event's cell at the lowest level
    that has a row for its source.
    """

    def __init__(
        self,
        builder: HierarchyBuilder,
        prior: ConcentrationPrior,
        levels: Sequence[BackoffLevel],
        sources: np.ndarray,
        symbols: np.ndarray,
        observed_rows: np.ndarray,
    ) -> None:
        self.levels = levels
        self._prior, self._n_levels = prior, builder.n_levels
        self.level_slices: list[LevelSlices] = []
        event_cells = np.zeros(len(sources), np.int32)
        self._keys = []
        for depth, level in enumerate(levels):
            events = np.flatnonzero(level.context[sources] != SKIP)
            keys = (
                level.context[sources[events]] * len(level.outcome) + level.outcome[symbols[events]]
            )
            keys, first_indices, cells = np.unique(keys, return_index=True, return_inverse=True)
            first_indices = events[first_indices]
            row, parent = (
                level.context[sources[first_indices]],
                event_cells[first_indices] // builder.n_levels,
            )
            fraction = level.broadcast_fractions()[sources[first_indices], symbols[first_indices]]
            priors = [prior] * len(level.groups.labels)
            slices = builder.add_cells(
                depth, row, parent, fraction, level.compute_row_groups(), priors
            )
            event_cells[events] = (slices.cells.start + cells) * builder.n_levels + depth
            self.level_slices.append(slices)
            self._keys.append(keys)
        builder.record_events(event_cells[: len(observed_rows)], observed_rows)
        self.hidden_cells = event_cells[len(observed_rows) :]

    def iter_concentrations(self) -> Iterator[LevelConcentrations]:
        for level, slices in zip(self.levels, self.level_slices, strict=True):
            name = f"{level.name}_concentration"
            yield LevelConcentrations(name, level.groups, slices.groups, self._prior)

    def lookup_events(self, sources: np.ndarray, symbols: np.ndarray) -> Iterator[LevelLookup]:
        """Yield each level's indices for any events. ``sources`` and ``symbols`` are broadcast."""
        for depth, (level, slices) in enumerate(zip(self.levels, self.level_slices, strict=True)):
            row, known_keys = level.context[sources], np.r_[self._keys[depth], np.iinfo(int).max]
            keys = row * len(level.outcome) + level.outcome[symbols]
            index = np.searchsorted(known_keys, keys)
            cell = (slices.cells.start + index) * self._n_levels + depth
            yield LevelLookup(
                np.where(known_keys[index] == keys, cell, MISSING_INDEX),
                np.where(row == SKIP, MISSING_INDEX, slices.rows.start + row),
                slices.groups.start + level.groups.group_index[sources],
                level.broadcast_fractions()[sources, symbols].astype(np.float32),
            )

    def extract_seatings(self, draws: Sequence[HierarchyDraw]) -> list[dict[str, np.ndarray]]:
        """Return each level's non-empty cells, and each draw's counts and concentrations."""
        seatings = []
        for depth, slices in enumerate(self.level_slices):
            counts = np.array([np.asarray(draw.counts)[depth, slices.cells] for draw in draws])
            log_concentration = np.array(
                [np.asarray(draw.log_concentration)[slices.groups] for draw in draws]
            )
            is_used, dtype = counts.any(axis=0), np.min_scalar_type(counts.max(initial=0))
            seatings.append(
                {
                    "keys": self._keys[depth][is_used],
                    "counts": counts[:, is_used].astype(dtype),
                    "concentration": np.exp(log_concentration),
                }
            )
        return seatings

    def get_named_cells(
        self, name: str, rows: Sequence[str], outcomes: Sequence[str]
    ) -> dict[str, int]:
        """Return the cell indices of the level ``name``, keyed by "row -> outcome"."""
        depth = [level.name for level in self.levels].index(name)
        pairs = zip(*np.divmod(self._keys[depth], len(self.levels[depth].outcome)), strict=True)
        return {
            f"{rows[row]} -> {outcomes[outcome]}": cell * self._n_levels + depth
            for cell, (row, outcome) in enumerate(pairs, self.level_slices[depth].cells.start)
        }

    def compute_mixture(
        self, depth: int, draws: Sequence[HierarchyDraw]
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Return a level's row probabilities and back-off weights, averaged over ``draws``.

        A row's mean is ``row_probabilities + backoff_weights * base distribution``.
        """
        level, slices = self.levels[depth], self.level_slices[depth]
        row, outcome = np.divmod(self._keys[depth], len(level.outcome))
        group = level.compute_row_groups()
        row_probabilities, backoff_weights = np.zeros(len(row)), np.zeros(len(group))
        for draw in draws:
            counts = np.asarray(draw.counts)[depth, slices.cells]
            concentration = np.exp(np.asarray(draw.log_concentration, float))[slices.groups][group]
            total = np.bincount(row, counts, minlength=len(group)) + concentration
            row_probabilities += counts / total[row] / len(draws)
            backoff_weights += concentration / total / len(draws)
        is_used, shape = row_probabilities > 0, (len(group), len(level.outcome))
        return (
            sparse.csr_array((row_probabilities[is_used], (row[is_used], outcome[is_used])), shape),
            backoff_weights,
        )

    def compute_mean(self, draws: Sequence[HierarchyDraw], n_sources: int) -> np.ndarray:
        """Return the mean probability of each symbol for the first ``n_sources`` sources."""
        table = np.ones((n_sources, len(self.levels[0].outcome)), np.float32)
        for depth, level in enumerate(self.levels):
            row_probabilities, backoff_weights = self.compute_mixture(depth, draws)
            sources = np.flatnonzero(level.context[:n_sources] != SKIP)
            rows = level.context[sources]
            inherited = (
                backoff_weights[rows, None] * level.broadcast_fractions()[sources] * table[sources]
            )
            table[sources] = row_probabilities[rows].toarray()[:, level.outcome] + inherited
        return table
