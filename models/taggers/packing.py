"""Packing of utterances end to end into batches with few distinct shapes and little padding.

`pack_tokens` and `pack_corpus` return token indices of shape (batch, step, sequence), with
`PADDING` after every utterance. Tokens are numbered consecutively across utterances, and fill the
packed sequences in that order.
"""

import numpy as np

from slu_prob.inference.runtime.profile import get_device_profile
from slu_prob.inference.runtime.shapes import round_to_bucket, round_to_fine_bucket
from slu_prob.inference.structured.linear_chain import get_max_sequences
from slu_prob.models.annotation.utterances import expand_ranges

N_SEQUENCES = 16
N_STEPS, N_TRAINING_STEPS = 128, 64
MIN_STEPS = 16
PADDING = -1


def pack_tokens(lengths: np.ndarray, n_sequences: int = N_SEQUENCES) -> np.ndarray:
    """Pack utterances for decoding. On a CPU, few or very long ones use a batch size of 1."""
    positions, n_steps, n_filled = _fill_sequences(lengths, N_STEPS)
    cpu_batch_size = n_sequences if n_filled >= N_SEQUENCES // 2 and n_steps <= 2 * N_STEPS else 1
    return _as_batches(
        positions, n_steps, n_filled, choose_batch_size(n_filled, n_steps, cpu_batch_size)
    )


def choose_batch_size(n_filled: int, n_steps: int, cpu_batch_size: int) -> int:
    """Return the number of packed sequences per batch.

    An accelerator processes thousands of utterances in one call and one transfer.
    """
    max_positions = get_device_profile().decoding_batch_positions
    if n_filled == 1 or max_positions is None:
        return cpu_batch_size
    return min(round_to_bucket(n_filled, N_SEQUENCES), max(max_positions // n_steps, 1))


def pack_corpus(lengths: np.ndarray, n_states: int) -> np.ndarray:
    """Pack a training corpus into equal batches, which are larger if ``n_states`` is small."""
    positions, n_steps, n_filled = _fill_sequences(lengths, N_TRAINING_STEPS)
    n_batches = -(-n_filled // max(get_max_sequences(n_steps, n_states), N_SEQUENCES))
    return _as_batches(
        positions, n_steps, n_filled, round_to_fine_bucket(-(-n_filled // n_batches), 1)
    )


def assign_boundaries(tokens: np.ndarray) -> np.ndarray:
    """Return ``tokens`` with the boundary step after each utterance assigned to its last token."""
    return np.where(tokens == PADDING, np.roll(tokens, 1, axis=1), tokens)


def _fill_sequences(lengths: np.ndarray, default_steps: int) -> tuple[np.ndarray, int, int]:
    """Return each token's flat position, the steps per sequence, and the number of sequences."""
    sizes = lengths + 1
    ends = sizes.cumsum()
    starts = ends - sizes
    if (total := ends.item(-1)) <= default_steps:
        return expand_ranges(starts, lengths), round_to_bucket(total, MIN_STEPS), 1
    n_steps = round_to_bucket(max(default_steps, sizes.max()))
    next_sequence = ends.searchsorted(starts + n_steps, side="right").tolist()
    cuts = [0]
    while cuts[-1] < len(sizes):
        cuts.append(next_sequence[cuts[-1]])
    firsts, stops = np.array([cuts[:-1], cuts[1:]])
    shifts = np.arange(len(firsts)) * n_steps - starts[firsts]
    return expand_ranges(starts + shifts.repeat(stops - firsts), lengths), n_steps, len(firsts)


def _as_batches(positions: np.ndarray, n_steps: int, n_filled: int, n_sequences: int) -> np.ndarray:
    tokens = np.full(-(-n_filled // n_sequences) * n_sequences * n_steps, PADDING)
    tokens[positions] = np.arange(len(positions))
    return tokens.reshape(-1, n_sequences, n_steps).swapaxes(1, 2)
