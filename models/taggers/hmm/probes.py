"""Per-draw predictions for a few fixed probe texts, computed from only the counts they require."""

from collections.abc import Iterable, Sequence

import numpy as np

from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket
from slu_prob.models.annotation.utterances import shift_right
from slu_prob.models.taggers.hmm.backoff import MISSING_INDEX, LevelLookup
from slu_prob.models.taggers.hmm.emissions import Emissions
from slu_prob.models.taggers.hmm.lexicon import SymbolLexicon
from slu_prob.models.taggers.hmm.transitions import Transitions
from slu_prob.models.taggers.tags import Role

MIN_MONITORED = 1024  # so that small corpora share one compiled shape
MAX_BATCH_VALUES = 2**20


class HMMProbes:
    """Probe texts, as lookups into the counts that the kernel reports.

    ``monitored`` lists the cells and rows whose customer counts the kernel must report. Row indices
    are offset by ``n_cells``.
    """

    def __init__(
        self,
        texts: Sequence[list[str]],
        lexicon: SymbolLexicon,
        transitions: Transitions,
        emissions: Emissions,
        n_cells: int,
    ) -> None:
        self._transitions, states = transitions, transitions.states
        self._lengths = np.array([len(text) for text in texts], int)
        symbols = lexicon.encode_words([word for text in texts for word in text])
        previous = shift_right(symbols, self._lengths, len(lexicon))
        tags, sources = np.arange(len(states.tags)), np.arange(states.n_reachable)
        transition_lookups = list(transitions.backoff.lookup_events(sources[:, None], tags))
        emission_sources = emissions.find_sources(previous[:, None], tags)
        emission_lookups = list(emissions.backoff.lookup_events(emission_sources, symbols[:, None]))
        required = [
            indices
            for lookup in transition_lookups + emission_lookups
            for indices in (lookup.cell, n_cells + lookup.row)
        ]
        monitored = np.unique(np.concatenate(required, axis=None))
        self.monitored = pad_array(
            monitored, round_to_bucket(len(monitored), MIN_MONITORED), MISSING_INDEX
        )

        def remap_lookup(lookup: LevelLookup) -> LevelLookup:
            cell, row = (
                monitored.searchsorted(lookup.cell),
                monitored.searchsorted(n_cells + lookup.row),
            )
            return lookup._replace(cell=cell, row=row)

        self._transition_lookups, self._emission_lookups = (
            list(map(remap_lookup, transition_lookups)),
            list(map(remap_lookup, emission_lookups)),
        )

    def predict(self, counts: np.ndarray, concentration: np.ndarray) -> np.ndarray:
        """Return the log probabilities and expected slot counts, in shape (2, draw, probe)."""
        batch_size = max(MAX_BATCH_VALUES // len(self._transitions.states.tag) ** 2, 1)
        parts = []
        for start in range(0, len(counts), batch_size):
            batch_counts = counts[start : start + batch_size].astype(np.float32)
            transitions, emissions = (
                _compute_means(lookups, batch_counts, concentration[start : start + batch_size])
                for lookups in (self._transition_lookups, self._emission_lookups)
            )
            parts.append(self._forward(self._transitions.apply_constraints(transitions), emissions))
        return np.concatenate(parts, axis=1)

    def _forward(self, transitions: np.ndarray, emissions: np.ndarray) -> np.ndarray:
        """Run the forward recursion, tracking each state's probability-weighted slot count too."""
        states = self._transitions.states
        matrix, is_begin = (
            states.to_state_matrix(transitions, 0),
            states.tags.role[states.tag] == Role.BEGIN,
        )
        result = np.zeros((2, len(transitions), len(self._lengths)), np.float32)
        for probe, end in enumerate(np.cumsum(self._lengths)):
            predicted = np.stack([matrix[:, 0], 0 * matrix[:, 0]], axis=1)
            for token in range(end - self._lengths[probe], end):
                emitted = predicted * emissions[:, None, token].take(states.tag, axis=-1)
                emitted[..., Role.BOUNDARY] = 0
                emitted[:, 1] += is_begin * emitted[:, 0]
                scale = emitted[:, 0].sum(axis=1)
                result[0, :, probe] += np.log(scale)
                predicted = (emitted / scale[:, None, None]) @ matrix
            end_probability, slots = predicted[..., Role.BOUNDARY].T
            result[:, :, probe] += np.log(end_probability), slots / end_probability
        return result


def _compute_means(
    lookups: Iterable[LevelLookup], counts: np.ndarray, concentration: np.ndarray
) -> np.ndarray:
    """Return the events' mean probabilities given each draw's counts and concentrations."""
    mean = np.ones((), np.float32)
    for cell, row, group, fraction in lookups:
        alpha = concentration[:, group]
        mean = (counts[:, cell] + alpha * fraction * mean) / (counts[:, row] + alpha)
    return mean
