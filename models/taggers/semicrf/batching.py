"""Token layouts of the semi-CRF's batches, in the format of `pack_tokens`."""

from collections.abc import Iterator

import numpy as np

from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket
from slu_prob.models.annotation.utterances import Utterances
from slu_prob.models.taggers.packing import N_STEPS, PADDING, choose_batch_size, pack_tokens

N_SEQUENCES, N_DECODING_SEQUENCES = 8, 32


def pack_for_training(lengths: np.ndarray) -> np.ndarray:
    """Pack as `pack_tokens` does, with smaller batches to give more updates per epoch."""
    tokens = pack_tokens(lengths)
    sequences = tokens.swapaxes(1, 2).reshape(-1, tokens.shape[1])
    n_steps = max(tokens.shape[1], N_STEPS)  # so that all small corpora share a compilation
    sequences = pad_array(sequences[sequences[:, 0] != PADDING], n_steps, PADDING, axis=1)
    return _split_batches(sequences, max(N_SEQUENCES * N_STEPS // n_steps, 1))


def pack_for_decoding(lengths: np.ndarray) -> np.ndarray:
    """Pack with twice the linear chain's batch size.

    The semi-CRF has few labels, so the fixed overhead is a larger part of each step's cost.
    """
    return pack_tokens(lengths, N_DECODING_SEQUENCES)


def pack_separately(utterances: Utterances, n_segmentations: int) -> Iterator[np.ndarray]:
    """Yield the batches of each length bucket, with one utterance per sequence."""
    sizes = np.array([round_to_bucket(length + 1, 16) for length in utterances.lengths.tolist()])
    for size in np.unique(sizes):
        rows, steps = np.flatnonzero(sizes == size), np.arange(size)
        sequences = utterances.starts[rows, None] + steps
        sequences[steps >= utterances.lengths[rows, None]] = PADDING
        cpu_batch_size = N_SEQUENCES if len(rows) >= N_SEQUENCES and size <= 64 else 1
        yield _split_batches(
            sequences, choose_batch_size(len(rows), size * n_segmentations, cpu_batch_size)
        )


def _split_batches(sequences: np.ndarray, n_sequences: int) -> np.ndarray:
    sequences = pad_array(sequences, -(-len(sequences) // n_sequences) * n_sequences, PADDING)
    return sequences.reshape(-1, n_sequences, sequences.shape[1]).swapaxes(1, 2)
