"""Conversion of an annotation to the sampler's arrays, and of its draws to fitted tables."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from slu_prob.inference.samplers.hmm import kernel as hmm
from slu_prob.inference.samplers.hmm.backoff import HierarchyDraw, flatten_cells
from slu_prob.models.annotation.utterances import Annotation, shift_right
from slu_prob.models.taggers.hmm.corpus import UnlabelledTokens, split_corpus
from slu_prob.models.taggers.hmm.emissions import Emissions
from slu_prob.models.taggers.hmm.layout import HierarchyBuilder
from slu_prob.models.taggers.hmm.lexicon import SymbolLexicon
from slu_prob.models.taggers.hmm.probes import HMMProbes
from slu_prob.models.taggers.hmm.structure import HMMConfig, HMMStructure
from slu_prob.models.taggers.hmm.transitions import Transitions
from slu_prob.models.taggers.packing import PADDING, assign_boundaries, pack_corpus
from slu_prob.models.taggers.tags import TagSet


class HMMProblem:
    """The sampler's input for one annotation, and the indices needed to interpret its output.

    ``probes`` are lists of words. If ``structure`` is None, it is derived from ``annotation``. With
    ``trace_rows``, ``traced`` maps labels to the cells whose probabilities the sampler reports.
    """

    def __init__(
        self,
        annotation: Annotation,
        slot_types: list[str],
        config: HMMConfig,
        trace_rows: bool = False,
        probes: Sequence[list[str]] = (),
        structure: HMMStructure | None = None,
    ) -> None:
        utterances, tags = annotation.utterances, TagSet(len(slot_types))
        lexicon = structure.lexicon if structure else SymbolLexicon.from_words(utterances.words)
        symbols = utterances.ids
        previous = shift_right(symbols, utterances.lengths, len(lexicon)) * config.backoff
        labelled, unlabelled = split_corpus(annotation, symbols, previous, tags)
        has_hidden = len(unlabelled.lengths) > 0
        self.structure = structure = structure or HMMStructure.from_labelled(
            slot_types, lexicon, labelled, annotation.weights, config
        )

        self._builder = builder = HierarchyBuilder(config.backoff, annotation.weights)
        transition_levels, emission_levels = structure.build_levels(config)
        self.transitions = Transitions(
            builder,
            config.transition_prior,
            transition_levels,
            structure.states,
            labelled,
            has_hidden,
        )
        self.emissions = Emissions(
            builder,
            config.emission_prior,
            emission_levels,
            structure.contexts,
            labelled,
            unlabelled,
        )
        self._backoffs = self.transitions.backoff, self.emissions.backoff
        self.concentrations = [
            level for backoff in self._backoffs for level in backoff.iter_concentrations()
        ]
        hierarchy = builder.build_hierarchy()
        n_cells = hierarchy.levels.row.size
        self.probes = HMMProbes(probes, lexicon, self.transitions, self.emissions, n_cells)
        self.traced: dict[str, dict[str, int]] = {}
        if trace_rows:
            names = tags.format_names(slot_types)
            self.traced["transition"] = self.transitions.get_named_cells(names)
            self.traced["emission"] = self.emissions.backoff.get_named_cells(
                "word", names, lexicon.words
            )
        traced = np.array([cell for cells in self.traced.values() for cell in cells.values()], int)
        hidden = self._pack_hidden(unlabelled) if has_hidden else None
        reported = jax.device_put((traced, self.probes.monitored))
        self.data = hmm.HMMData(hierarchy, builder.count_events(), hidden, *reported)

    def exclude_rows(self, rows: np.ndarray) -> hmm.HMMData:
        """Return the data without the labelled utterances ``rows``. Shapes are unchanged."""
        return self.data._replace(counts=self._builder.count_events(rows))

    def compute_tables(self, draws: Sequence[HierarchyDraw]) -> dict[str, Any]:
        """Return the tagger's fitted attributes, computed from mean probabilities."""
        return {
            "words_": self.structure.lexicon.words,
            "classes_": self.structure.lexicon.classes,
            "pairs_": self.transitions.states.pairs,
            "transitions_": self.transitions.compute_mean(draws),
            "emissions_": self.emissions.compute_mean(draws),
        }

    def extract_seatings(self, draws: Sequence[HierarchyDraw]) -> list[list[dict[str, np.ndarray]]]:
        """Return the seatings of each transition level and of each emission level."""
        return [backoff.extract_seatings(draws) for backoff in self._backoffs]

    def log_likelihood(self, draw: HierarchyDraw) -> np.ndarray:
        """Return each utterance's weighted log-likelihood of its words and observed tags."""
        log_cell = flatten_cells(draw.log_cell)
        log_probs = self._builder.log_observed(np.asarray(log_cell))
        if self.data.hidden is not None:
            steps = np.asarray(hmm.log_step_probs(log_cell, self.data.hidden))
            has_utterance = self._utterance_index != PADDING
            log_probs += np.bincount(
                self._utterance_index[has_utterance], steps[has_utterance], len(log_probs)
            )
        return log_probs

    def split_traced(self, traced: Any) -> dict[str, Any]:
        """Split the traced cells' values along the last axis, by the keys of ``self.traced``."""
        edges = np.cumsum([0, *map(len, self.traced.values())])
        return {name: traced[..., edges[i] : edges[i + 1]] for i, name in enumerate(self.traced)}

    def _pack_hidden(self, unlabelled: UnlabelledTokens) -> hmm.HiddenSequences:
        tag, emission_cells = self.transitions.states.tag, self.emissions.build_cell_table()
        tokens = pack_corpus(unlabelled.lengths, len(tag))
        symbols = np.where(tokens == PADDING, len(emission_cells) - 1, unlabelled.case[tokens])
        last_token = assign_boundaries(tokens)
        self._utterance_index = np.where(last_token == PADDING, PADDING, unlabelled.row[last_token])
        arrays = symbols, self.transitions.build_cell_table(), emission_cells, tag
        return hmm.HiddenSequences(*jax.device_put(arrays))
