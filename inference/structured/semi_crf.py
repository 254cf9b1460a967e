"""The losses and decoders of a semi-Markov CRF whose weights are rows of a feature table."""

from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from slu_prob.inference.runtime.compilation import exported_jit
from slu_prob.inference.runtime.feature_table import TableWeights, sum_rows
from slu_prob.inference.runtime.packed_buffer import BufferSpec, unpack_buffer
from slu_prob.inference.structured import semi_markov
from slu_prob.inference.structured.semi_markov import Segmentation, SegmentMarginals, SegmentScores

FREE = -1  # the label of a token that is not pinned
OUTSIDE = 1  # like `BOUNDARY`, labels only segments of length 1
FIRST_TYPE = 2
_MAX_SCORE = 25.0  # the product of three exponentiated scores fits in float32
# For one utterance, dispatching steps to threads costs more than computing them, and each batch
# already has a thread. XLA would parallelise every gather, as it estimates cost by the table size.
_SINGLE_THREAD_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


class FeatureChannel(IntEnum):
    """The segments that a feature at a token scores.

    `WITHIN` scores those that contain the token, `BEGIN` those that begin at it, and `END` those
    that end at it. ``WHOLE + d`` scores those that end at it with depth ``d``.
    """

    WITHIN = 0
    BEGIN = 1
    END = 2
    WHOLE = 3


class SegmentFeatures[Leaf](NamedTuple):
    """Feature-table row indices by feature group, or the label scores that the rows sum to.

    Attributes
    ----------
    within, begin, end : Leaf
        Per-token features of the `FeatureChannel` of the same name.
    bag : Leaf
        Per-token features that score every segment of the token's utterance.
    sparse : Leaf
        A flat list of features, whose positions and channels are in `SegmentLayout`.
    """

    within: Leaf
    begin: Leaf
    end: Leaf
    bag: Leaf
    sparse: Leaf


class DenseWeights(NamedTuple):
    """The weights of label transitions, and of segment lengths by label."""

    transitions: Float[Array, "label label"]
    lengths: Float[Array, "depth label"]


class SegmentLayout(NamedTuple):
    """The arrays of a batch other than its features.

    A position is ``step * n_sequences + sequence``.

    Attributes
    ----------
    first_position : Array of shape (step, sequence)
        The position of the first token of each token's utterance.
    bag_weight : Array of shape (step, sequence)
        The weight of each token's ``bag`` features.
    sparse_position, sparse_channel : Array of shape (entry,)
        The position and `FeatureChannel` of each ``sparse`` feature.
    observed : Segmentation
        The boundaries, and the pins or the gold segmentation. Other tokens are `FREE`.
    """

    first_position: Int[Array, "step sequence"]
    bag_weight: Float[Array, "step sequence"]
    sparse_position: Int[Array, " entry"]
    sparse_channel: Int[Array, " entry"]
    observed: Segmentation


class TrainingBatch(NamedTuple):
    """The targets of a training batch.

    Attributes
    ----------
    layout : SegmentLayout
        The layout, with the gold labels in ``observed``.
    weight : Array of shape (step, sequence)
        The loss weight, which is constant over an utterance and its boundary step.
    cost : Array of shape ()
        The margin added to the score of each token whose label differs from its gold label.
    """

    layout: SegmentLayout
    weight: Float[Array, "step sequence"]
    cost: Float[Array, ""]


class DecodingBatch(NamedTuple):
    """The inputs of a decoding batch.

    Attributes
    ----------
    rows : SegmentFeatures
        Row indices into the feature table.
    layout : SegmentLayout
        The layout, with the pins in ``observed``.
    allowed : Array of shape (step, sequence, label)
        Whether a segment with the label may begin at a `FREE` token.
    """

    rows: SegmentFeatures[Array]
    layout: SegmentLayout
    allowed: Bool[Array, "step sequence label"]


def compute_complete_loss(
    scores: SegmentFeatures[Array], dense: DenseWeights, batch: TrainingBatch
) -> Array:
    """Compute the softmax-margin loss of a fully labelled batch.

    With ``batch.cost`` of 0, this is the negative log-likelihood. See Gimpel and Smith,
    "Softmax-Margin CRFs".

    Parameters
    ----------
    scores : SegmentFeatures
        Each feature group's summed rows, with labels on the last axis.
    dense : DenseWeights
        The transition and length weights.
    batch : TrainingBatch
        The targets, with no `FREE` token.

    Returns
    -------
    Array of shape ()
        The weighted sum of the utterances' losses.
    """
    segments = _score_segments(scores, dense, batch.layout)
    gold = semi_markov.score_steps(segments, batch.layout.observed)
    return _log_augmented_normaliser(segments, batch) - jnp.vdot(
        batch.weight, gold, precision="highest"
    )


def compute_partial_loss(
    scores: SegmentFeatures[Array], dense: DenseWeights, batch: TrainingBatch
) -> Array:
    """Compute the softmax-margin loss with the labels of `FREE` tokens marginalised out.

    The parameters and result are as for `compute_complete_loss`, at twice the computational cost.
    """
    segments = _score_segments(scores, dense, batch.layout)
    gold = _mask_scores(segments, batch.layout.observed, True)
    return _log_augmented_normaliser(segments, batch) - semi_markov.log_normalisers(
        gold, batch.weight
    )


@exported_jit(n_static=1, compiler_options=_SINGLE_THREAD_OPTIONS)
def decode_batch(
    spec: BufferSpec, buffer: Any, weights: TableWeights
) -> tuple[Segmentation, SegmentMarginals]:
    """Compute the Viterbi segmentation and the segment marginals of a batch.

    Parameters
    ----------
    spec, buffer : BufferSpec, Array
        The result of `pack_buffer` for a `DecodingBatch`.
    weights : TableWeights
        The feature table and the `DenseWeights`.

    Returns
    -------
    best : Segmentation
        Arrays of shape (step, sequence).
    marginals : SegmentMarginals
        The factors of every segment's posterior probability.
    """
    segments = _build_segment_scores(weights, unpack_buffer(spec, buffer))
    return semi_markov.find_best_segmentation(segments), semi_markov.compute_marginals(segments)


@exported_jit()
def log_scales(weights: TableWeights, batch: DecodingBatch) -> Float[Array, "step sequence"]:
    """Return each step's term of the log normaliser of ``batch``."""
    return semi_markov.log_scales(_build_segment_scores(weights, batch))


@exported_jit(n_static=1)
def decode_k_best(
    k: int, weights: TableWeights, batch: DecodingBatch
) -> tuple[Segmentation, Array]:
    """Decode the ``k`` best segmentations of each packed sequence.

    Parameters
    ----------
    k : int
        The number of segmentations. It is a static argument.
    weights : TableWeights
        The feature table and the `DenseWeights`.
    batch : DecodingBatch
        The features and constraints.

    Returns
    -------
    segmentations : Segmentation
        Arrays of shape (k, step, sequence), best first.
    log_probabilities : Array of shape (k, sequence)
        The log probabilities, or -inf if no segmentation has that rank.
    """
    segments = _build_segment_scores(weights, batch)
    segmentations, exists = semi_markov.find_best_segmentations(segments, k)
    return segmentations, jnp.where(exists, _log_probabilities(segments, segmentations), -jnp.inf)


@exported_jit(n_static=1)
def sample_segmentations(
    n: int, seed: int, weights: TableWeights, batch: DecodingBatch
) -> tuple[Segmentation, Array]:
    """Sample ``n`` segmentations of each packed sequence from the posterior.

    Parameters
    ----------
    n : int
        The number of samples. It is a static argument.
    seed : int
        The seed of the PRNG key.
    weights : TableWeights
        The feature table and the `DenseWeights`.
    batch : DecodingBatch
        The features and constraints.

    Returns
    -------
    segmentations : Segmentation
        Arrays of shape (n, step, sequence).
    log_probabilities : Array of shape (n, sequence)
        The log probability of each sample.
    """
    segments = _build_segment_scores(weights, batch)
    segmentations = semi_markov.sample_segmentations(jax.random.key(seed), segments, n)
    return segmentations, _log_probabilities(segments, segmentations)


def _log_probabilities(segments: SegmentScores, segmentations: Segmentation) -> Array:
    scores = jax.vmap(semi_markov.score_steps, (None, 0))(segments, segmentations)
    return (scores - semi_markov.log_scales(segments)).sum(axis=1)


def _build_segment_scores(weights: TableWeights, batch: DecodingBatch) -> SegmentScores:
    scores = jax.tree.map(lambda rows: sum_rows(weights.table, rows), batch.rows)
    segments = _score_segments(scores, weights.dense, batch.layout)
    return _mask_scores(segments, batch.layout.observed, batch.allowed)


def _score_segments(
    scores: SegmentFeatures[Array], dense: DenseWeights, layout: SegmentLayout
) -> SegmentScores:
    n_steps, n_sequences, n_labels = scores.within.shape
    step, sequence = jnp.divmod(layout.sparse_position, n_sequences)
    bags = jnp.zeros((n_steps * n_sequences, n_labels))
    bags = bags.at[layout.first_position].add(scores.bag * layout.bag_weight[..., None])

    def add_sparse_scores(by_token: Array, channel: FeatureChannel) -> Array:
        # Entries of other channels get an out-of-bounds step, so the scatter drops them.
        channel_step = jnp.where(layout.sparse_channel == channel, step, n_steps)
        return by_token.at[channel_step, sequence].add(scores.sparse)

    within = add_sparse_scores(scores.within, FeatureChannel.WITHIN)
    begin = (
        within + add_sparse_scores(scores.begin, FeatureChannel.BEGIN) + bags[layout.first_position]
    )
    close = add_sparse_scores(scores.end, FeatureChannel.END)[:, None] + dense.lengths[:, None]
    depth = layout.sparse_channel - FeatureChannel.WHOLE
    close = close.at[jnp.where(depth >= 0, step, n_steps), depth, sequence].add(scores.sparse)
    return SegmentScores(dense.transitions, *map(_clip_scores, (begin, within, close)))


def _clip_scores(scores: Array) -> Array:
    """Clip with a straight-through gradient, so that training can bring a score back in range."""
    return scores + jax.lax.stop_gradient(jnp.clip(scores, -_MAX_SCORE, _MAX_SCORE) - scores)


def _log_augmented_normaliser(segments: SegmentScores, batch: TrainingBatch) -> Array:
    """Return the weighted sum of the cost-augmented log normalisers."""
    label, depth = batch.layout.observed
    labels = jnp.arange(len(segments.transitions))
    cost = batch.cost * ((label != FREE)[..., None] & (label[..., None] != labels))
    segments = segments._replace(begin=segments.begin + cost, extend=segments.extend + cost)
    boundaries = Segmentation(
        jnp.where(label == semi_markov.BOUNDARY, label, FREE), jnp.zeros_like(depth)
    )
    return semi_markov.log_normalisers(_mask_scores(segments, boundaries, True), batch.weight)


def _mask_scores(
    segments: SegmentScores, observed: Segmentation, allowed: Array | bool
) -> SegmentScores:
    """Constrain observed tokens to ``observed``, and `FREE` tokens to the ``allowed`` labels."""
    labels = jnp.arange(len(segments.transitions))
    label, is_inner = observed.label[..., None], observed.depth[..., None] > 0
    is_free, is_pinned = label == FREE, label == labels
    begins = is_free & allowed & (labels != semi_markov.BOUNDARY) | is_pinned & ~is_inner
    extends = is_free & jnp.roll(is_free, 1, axis=0) & (labels >= FIRST_TYPE) | is_pinned & is_inner
    return segments._replace(
        begin=jnp.where(begins, segments.begin, -jnp.inf),
        extend=jnp.where(extends, segments.extend, -jnp.inf),
    )
