"""Jobs for the prediction kernels, with random weights."""

from functools import partial
from typing import Any

import jax
import numpy as np

from slu_prob.gpu_check.comparison import KernelJob
from slu_prob.gpu_check.inputs import sample_boundaries, sample_normal, sample_zipf, split_batches
from slu_prob.gpu_check.tagging import N_LABELS, build_tagged_batches, sample_tagger_weights
from slu_prob.inference.neural import transformer
from slu_prob.inference.runtime import packed_buffer
from slu_prob.inference.structured import linear_chain, ngram, semi_crf
from slu_prob.inference.structured.parsing import beam, decisions, derivation, log_linear
from slu_prob.inference.structured.semi_markov import BOUNDARY


def build_batch_decoding(generator: np.random.Generator, is_large: bool) -> KernelJob:
    n_sequences = 1024 if is_large else 16
    rows, layout = jax.tree.map(
        lambda leaf: leaf[0], build_tagged_batches(generator, n_sequences, n_sequences)
    )
    label = np.where(layout.observed.label == BOUNDARY, BOUNDARY, semi_crf.FREE).astype(np.int32)
    layout = layout._replace(observed=layout.observed._replace(label=label))
    allowed: Any = np.ones(N_LABELS, bool)
    buffer_spec, buffer = packed_buffer.pack_buffer(semi_crf.DecodingBatch(rows, layout, allowed))
    run = partial(semi_crf.decode_batch, buffer_spec)
    inputs = buffer, sample_tagger_weights(generator, 0.3)
    return KernelJob(f"{label.size:,} steps", run, inputs, tolerance=1e-5, tie_fraction=1e-3)


def build_forward_backward(generator: np.random.Generator, is_large: bool) -> KernelJob:
    n_sequences, n_steps, n_states, n_words = 1 << 14 if is_large else 256, 64, 32, 1024
    is_boundary = sample_boundaries(generator, n_sequences, n_steps)
    symbols = np.where(is_boundary, 0, 1 + sample_zipf(generator, n_words - 1, is_boundary.shape))
    transitions, emission_table = (
        np.exp(sample_normal(generator, 1, n, n_states)) for n in (n_states, n_words)
    )
    emission_table[0, 1:] = emission_table[1:, 0] = 0

    def run(transitions: Any, emission_table: Any, batches: list[Any]) -> Any:
        parts = [
            linear_chain.forward_backward(transitions, emission_table, symbols)
            for symbols in batches
        ]
        totals, marginals = zip(*jax.device_get(parts), strict=True)
        return np.sum(totals), np.concatenate(marginals)

    batches = list(split_batches(symbols, linear_chain.get_max_sequences(n_steps, n_states)))
    description = f"{symbols.size:,} steps, {n_states} states"
    return KernelJob(description, run, (transitions, emission_table, batches), tolerance=1e-5)


def build_ngram_scoring(generator: np.random.Generator, is_large: bool) -> KernelJob:
    n_tokens, n_words, n_models = (1 << 19, 20_000, 21) if is_large else (4096, 500, 4)
    training, words = sample_zipf(generator, n_words, (2, n_tokens))
    # A node's key encodes (parent index, word), so sorting the keys gives the trie's order.
    keys, nodes = np.arange(-1, n_words), 1 + training.astype(int)
    for _ in range(2):
        n_contexts = len(keys)
        longer, index = np.unique(np.roll(nodes, 1) * n_words + training, return_inverse=True)
        keys, nodes = np.append(keys, longer), n_contexts + index
    trie = keys % n_words, np.searchsorted(keys, n_words * np.arange(n_contexts + 1))
    is_stored = generator.random((len(keys), n_models)) < 0.2
    is_stored[ngram.ROOT] = True
    offsets, models = np.append(0, is_stored.sum(axis=1).cumsum()), is_stored.nonzero()[1]
    weights = offsets, models, *(sample_normal(generator, 1, n) for n in offsets[[-1, n_contexts]])
    tables = ngram.Trie(*jax.device_put(trie)), ngram.NgramWeights(*jax.device_put(weights))
    run = partial(ngram.score_words, 3, n_models)
    inputs = *tables, words, np.arange(n_tokens) % 10 == 0
    return KernelJob(f"{n_tokens:,} tokens, {n_models} models", run, inputs, tolerance=1e-6)


def build_parser_beam(generator: np.random.Generator, is_large: bool) -> KernelJob:
    """Build a beam search job that is compared by each utterance's best score.

    Each bracket chain opens one label, and four of the labels are roots.
    """
    n_utterances, n_steps, width = 2048 if is_large else 64, 16, 8
    n_labels, depth, n_word_features = 48, 8, 16
    labels, n_columns = np.arange(n_labels, dtype=np.int32), log_linear.N_CLOSE_COLUMNS + n_labels
    chains = np.pad(labels[:, None], [(0, 0), (0, depth - 1)])
    opens = (labels[:, None] == derivation.NULL) == ((labels > 0) & (labels <= 4))
    columns = np.eye(n_labels, dtype=np.float32)
    columns[:, 0] = labels > 0
    grammar = derivation.Grammar(chains, opens, columns, np.int32(depth))
    shapes = (log_linear.count_context_rows(grammar), n_columns), (n_labels,), (n_labels, n_labels)
    scorer = log_linear.LogLinearScorer(
        *(sample_normal(generator, 0.3, *shape) for shape in shapes)
    )
    forests = (
        _build_forest(generator, 15 + n_word_features, n_outcomes)
        for n_outcomes in (depth, n_labels)
    )
    step_shape = n_steps, n_utterances
    word_sums, word_features = (
        sample_normal(generator, 2, *step_shape, n) for n in (n_columns, n_word_features)
    )
    masks = (np.ones(shape, bool) for shape in ((*step_shape, n_labels), step_shape, step_shape))
    steps = beam.StepInputs(
        word_sums, word_features, sample_zipf(generator, 100, step_shape), *masks
    )

    def run(parser: beam.ParserWeights, start: beam.Beam, steps: beam.StepInputs) -> Any:
        return beam.advance_beam(parser, start, steps, np.int32(n_steps))[0].score[:, 0]

    inputs = (
        beam.ParserWeights(grammar, scorer, *forests),
        beam.initialize_beam(grammar, n_utterances, width),
        steps,
    )
    return KernelJob(f"{n_utterances:,} utterances", run, inputs, tolerance=1e-5, tie_fraction=0.02)


def _build_forest(
    generator: np.random.Generator, n_features: int, n_outcomes: int
) -> decisions.PackedForest:
    """Build complete trees in level order: node i has the children 2i + n_trees and the next."""
    n_trees, height = 16, 8
    node = np.arange(n_trees * (2 ** (height + 1) - 1), dtype=np.int32)
    is_leaf = 2 * node + n_trees >= len(node)
    return decisions.PackedForest(
        roots=node[:n_trees],
        feature=generator.integers(n_features, size=len(node), dtype=np.int32),
        threshold=np.where(is_leaf, np.inf, sample_normal(generator, 2, len(node))),
        child=np.where(is_leaf, node, 2 * node + n_trees),
        row=node,
        leaves=np.exp(sample_normal(generator, 1, len(node), n_outcomes)),
        height=np.int32(height),
        powers=np.full(2, 0.5, np.float32),
    )


def build_encoder(generator: np.random.Generator, is_large: bool) -> KernelJob:
    n_rows, n_layers, hidden = (128, 6, 384) if is_large else (4, 2, 96)
    width, length, n_words = 64, 8, 1000

    def build_dense(n_in: int, n_out: int) -> transformer.Affine:
        arrays = (
            sample_normal(generator, n_in**-0.5, n_in, n_out),
            sample_normal(generator, 0.1, n_out),
        )
        return transformer.Affine(*jax.device_put(arrays))

    def build_layer() -> transformer.EncoderLayer:
        attention = build_dense(hidden, 3 * hidden), build_dense(hidden, hidden), norm
        return transformer.EncoderLayer(
            *attention, build_dense(hidden, 4 * hidden), build_dense(4 * hidden, hidden), norm
        )

    def run(embeddings: Any, layers: Any, batch: transformer.PackedTexts) -> Any:
        bert = transformer.Bert(embeddings, layers, 12, 1e-12, pools_first_token=False)
        return transformer.encode_sentences(bert, batch)

    norm = transformer.Affine(*jax.device_put((np.ones(hidden), np.zeros(hidden))))
    words, positions = jax.device_put(
        [sample_normal(generator, 1, n, hidden) for n in (n_words, length)]
    )
    texts, position_ids = np.divmod(np.arange(n_rows * width).reshape(n_rows, width), length)
    batch = transformer.PackedTexts(
        *jax.device_put((sample_zipf(generator, n_words, texts.shape), position_ids, texts))
    )
    inputs = (
        transformer.Embeddings(words, positions, norm),
        [build_layer() for _ in range(n_layers)],
        batch,
    )
    return KernelJob(
        f"{texts.size:,} tokens, {n_layers} layers of {hidden}", run, inputs, tolerance=2e-5
    )
