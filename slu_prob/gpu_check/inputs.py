"""Synthetic inputs that several jobs share."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int


def sample_zipf(generator: np.random.Generator, n: int, shape: Any) -> Int[np.ndarray, "..."]:
    """Sample Zipf-distributed integers below ``n``, so that scatters collide as they do on text."""
    return np.asarray((n + 1) ** generator.random(shape) - 1, np.int32)


def sample_normal(
    generator: np.random.Generator, scale: float, *shape: int
) -> Float[np.ndarray, "..."]:
    return np.float32(scale) * generator.standard_normal(shape, np.float32)


def sample_boundaries(
    generator: np.random.Generator, n_sequences: int, n_steps: int
) -> Bool[np.ndarray, "sequence step"]:
    """Sample the boundaries of utterances of about ten tokens. Each sequence ends with one."""
    is_boundary = generator.random((n_sequences, n_steps)) < 0.1
    is_boundary[:, -1] = True
    return is_boundary


def split_batches(sequences: np.ndarray, max_sequences: int) -> np.ndarray:
    """Reshape (sequence, step, ...) to (batch, step, sequence, ...).

    ``len(sequences)`` and ``max_sequences`` must be powers of 2.
    """
    n_sequences = min(max_sequences, len(sequences))
    return np.ascontiguousarray(
        sequences.reshape(-1, n_sequences, *sequences.shape[1:]).swapaxes(1, 2)
    )
