"""Beam search over utterances of any length, and backtracking of the derivations.

At the default width a batch has 32 utterances. Steps run in chunks of 16, so long texts need no
extra compilation. `TreeParser` widens the beam to k for k trees, to 4k for k frames, and to at
least 128 for sampling and for texts of up to three tokens. Its ``log_allowed`` is the log ratio of
two beams' total probabilities.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from slu_prob.inference.structured.parsing import beam
from slu_prob.inference.structured.parsing.beam import Backpointers, ParserWeights, StepInputs
from slu_prob.inference.structured.parsing.derivation import NULL
from slu_prob.models.annotation.utterances import NO_SLOT, Utterances
from slu_prob.models.base.concurrency import map_pipelined
from slu_prob.models.taggers.tree_parser.log_linear import IndexedFeatures, LogLinearWeights
from slu_prob.models.taggers.tree_parser.treebank import (
    LabelInventory,
    get_root_steps,
    get_token_steps,
)

# Short utterances are ambiguous, and cheap to search with a wide beam.
MAX_SHORT_LENGTH, SHORT_BEAM_WIDTH = 3, 128
_HYPOTHESES_PER_BATCH = 256
_STEPS_PER_CHUNK = 16
_MAX_UNBATCHED = 4  # up to this many utterances are searched one at a time


class Derivations(NamedTuple):
    """The final hypotheses of the beams, sorted by utterance and then by descending score.

    Each has ``n_steps`` entries of ``kept_depth`` and ``chain``, from index ``start``.
    ``segmentation`` is the index of the best hypothesis that has the same outermost slots.
    """

    row: np.ndarray
    score: np.ndarray
    segmentation: np.ndarray
    start: np.ndarray
    n_steps: np.ndarray
    kept_depth: np.ndarray
    chain: np.ndarray


@dataclass(frozen=True)
class BeamSearcher:
    inventory: LabelInventory
    weights: LogLinearWeights
    parser: ParserWeights

    def search_derivations(
        self, utterances: Utterances, features: IndexedFeatures, widths: np.ndarray
    ) -> Derivations:
        """Search all utterances, batching those with similar lengths and the same beam width."""
        masks, root_steps = self._build_constraint_masks(utterances), get_root_steps(utterances)
        groups: list[tuple[np.ndarray, int, int]] = []
        for width in np.unique(widths).tolist():
            rows = np.flatnonzero(widths == width)
            rows = rows[np.argsort(utterances.lengths[rows], kind="stable")]
            is_unbatched = len(rows) <= _MAX_UNBATCHED or width >= SHORT_BEAM_WIDTH
            n_sequences = 1 if is_unbatched else _HYPOTHESES_PER_BATCH // width
            boundaries = range(n_sequences, len(rows), n_sequences)
            groups += [
                (batch_rows, n_sequences, width) for batch_rows in np.split(rows, boundaries)
            ]

        def search_batch(rows: np.ndarray, n_sequences: int, width: int) -> Derivations:
            lengths = utterances.lengths[rows]
            # A finished sequence repeats its last step, and the extra outputs are ignored.
            step_indices = root_steps[rows] + np.minimum(
                np.arange(lengths.max() + 1)[:, None], lengths
            )
            return self._trace_back(
                rows, lengths, *self._run_beam(features, masks, step_indices, n_sequences, width)
            )

        return _concatenate_derivations(
            list(map_pipelined(lambda group: search_batch(*group), groups))
        )

    def _build_constraint_masks(
        self, utterances: Utterances
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the last three fields of `StepInputs`.

        Intents and pins constrain only the root and its children.
        """
        begin, inside, outside = utterances.build_constraint_mask()
        word_steps, slot_type = get_token_steps(utterances), self.inventory.slot_type
        n_steps = len(utterances) + len(word_steps)
        may_open = np.zeros((n_steps, len(slot_type)), bool)
        may_open[get_root_steps(utterances)] = self.inventory.roots[utterances.intents]
        # NO_SLOT indexes the padded last column.
        may_open[word_steps] = np.pad(begin, [(0, 0), (0, 1)])[:, slot_type]
        may_open[word_steps, NULL] = outside
        may_stay = np.ones(n_steps, bool)
        may_stay[word_steps] = inside.any(1)
        return may_open, may_stay, np.asarray(may_open.any(1))

    def _run_beam(
        self,
        features: IndexedFeatures,
        masks: tuple[np.ndarray, ...],
        step_indices: np.ndarray,
        n_sequences: int,
        width: int,
    ) -> tuple[Backpointers, np.ndarray]:
        """Advance the beam over ``step_indices`` (step, sequence), in chunks of a fixed shape."""
        state, outputs = beam.initialize_beam(self.inventory.grammar, n_sequences, width), []
        for chunk in np.split(
            step_indices, range(_STEPS_PER_CHUNK, len(step_indices), _STEPS_PER_CHUNK)
        ):
            distinct, inverse = np.unique(chunk, return_inverse=True)
            padded = np.zeros((_STEPS_PER_CHUNK, n_sequences), int)
            padded[: len(chunk), : step_indices.shape[1]] = inverse
            step_inputs = (
                array[distinct[padded]] for array in (features.word_features, features.word, *masks)
            )
            steps = StepInputs(self.weights.sum_rows(features.rows[distinct])[padded], *step_inputs)
            state, *output = beam.advance_beam(self.parser, state, steps, np.int32(len(chunk)))
            outputs.append(output)
        backpointers, scores = jax.tree.map(lambda *array: np.concatenate(array), *outputs)
        return backpointers, scores

    def _trace_back(
        self, rows: np.ndarray, lengths: np.ndarray, backpointers: Backpointers, scores: np.ndarray
    ) -> Derivations:
        """Follow the backpointers from each sequence's final hypotheses to its root step."""
        sequences, width = np.arange(len(rows))[:, None], scores.shape[-1]
        score = scores[lengths, sequences[:, 0]]
        rank = np.broadcast_to(np.arange(width), score.shape)
        kept_depth, chain = np.zeros((2, *score.shape, lengths.max() + 1), np.int32)
        for step in range(lengths.max(), -1, -1):
            has_step = (step <= lengths)[:, None]
            kept_depth[..., step] = backpointers.kept_depth[step, sequences, rank] * has_step
            chain[..., step] = backpointers.chain[step, sequences, rank] * has_step
            rank = np.where(has_step, backpointers.parent[step, sequences, rank], rank)

        exists = score > -np.inf
        sequence = np.nonzero(exists)[0]
        kept_depth, chain = kept_depth[exists], chain[exists]
        outermost = np.where(kept_depth == 1, self.inventory.slot_type[chain], NO_SLOT - 1)
        first_index: dict[bytes, int] = {}
        segmentation = [
            first_index.setdefault(key.tobytes(), n)
            for n, key in enumerate(np.c_[sequence, outermost])
        ]
        n_steps = lengths[sequence] + 1
        step_mask = np.arange(kept_depth.shape[1]) < n_steps[:, None]
        start = n_steps.cumsum() - n_steps
        return Derivations(
            rows[sequence],
            score[exists],
            np.array(segmentation),
            start,
            n_steps,
            kept_depth[step_mask],
            chain[step_mask],
        )


def _concatenate_derivations(parts: list[Derivations]) -> Derivations:
    row, score, segmentation, _, n_steps, kept_depth, chain = map(
        np.concatenate, zip(*parts, strict=True)
    )
    sizes = np.array([len(part.row) for part in parts])
    order = np.argsort(row, kind="stable")
    segmentation = order.argsort()[segmentation + (sizes.cumsum() - sizes).repeat(sizes)]
    start = n_steps.cumsum() - n_steps
    columns = (row, score.astype(float), segmentation, start, n_steps)
    return Derivations._make([*(values[order] for values in columns), kept_depth, chain])
