"""A synthetic corpus for the semi-Markov CRF, whose labels are a function of its words."""

from functools import partial
from typing import Any

import jax
import numpy as np

from slu_prob.gpu_check.inputs import sample_boundaries, sample_normal, sample_zipf, split_batches
from slu_prob.inference.runtime.feature_table import ABSENT, TableWeights
from slu_prob.inference.structured.semi_crf import (
    OUTSIDE,
    DenseWeights,
    FeatureChannel,
    SegmentFeatures,
    SegmentLayout,
)
from slu_prob.inference.structured.semi_markov import BOUNDARY, Segmentation

N_STEPS, N_LABELS, N_DEPTHS, N_ROWS = 128, 40, 4, 1 << 16
_N_FEATURES = 8, 4, 4, 1  # per token: within, begin, end and bag


def build_tagged_batches(
    generator: np.random.Generator, n_sequences: int, batch_size: int
) -> tuple[SegmentFeatures[Any], SegmentLayout]:
    """Build ``n_sequences`` packed sequences, in batches of ``batch_size``.

    The sequences do not depend on ``batch_size``.
    """
    is_boundary = sample_boundaries(generator, n_sequences, N_STEPS)
    rows = [1 + sample_zipf(generator, N_ROWS - 1, (n_sequences, N_STEPS, n)) for n in _N_FEATURES]
    word, steps = rows[0][..., 0], np.arange(N_STEPS)
    label = np.where(word % 3, OUTSIDE, OUTSIDE + word // 3 % (N_LABELS - 1))
    first = np.maximum.accumulate(np.roll(is_boundary, 1, axis=1) * steps, axis=1)

    to_batches = partial(split_batches, max_sequences=batch_size)
    label, first = to_batches(np.where(is_boundary, BOUNDARY, label)), to_batches(first)
    n_batches, _, batch_size = label.shape
    sequence_ids = np.tile(np.arange(batch_size), (n_batches, 1))
    cues = word[:, :1].reshape(n_batches, batch_size, 1)  # from each sequence's first token
    head, fraction = first * batch_size + sequence_ids[:, None], 0.1 * (label != BOUNDARY)
    segmentation = Segmentation(*jax.device_put((label, np.zeros_like(label))))
    layout = SegmentLayout(
        *jax.device_put(
            (
                head,
                fraction,
                sequence_ids,
                np.full_like(sequence_ids, FeatureChannel.WHOLE),
                segmentation,
            )
        )
    )
    return SegmentFeatures(*[*map(to_batches, rows), cues]), layout


def sample_tagger_weights(generator: np.random.Generator, scale: float) -> TableWeights:
    table, *dense = (
        sample_normal(generator, scale, n, N_LABELS) for n in (N_ROWS, N_LABELS, N_DEPTHS)
    )
    table[ABSENT] = 0
    return TableWeights(table, DenseWeights(*jax.device_put(dense)))
