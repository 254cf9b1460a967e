"""BERT's forward pass (Devlin et al. 2019), pooled to one vector per text.

Several texts are packed into each row, and a token attends only to its own text.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from slu_prob.inference.runtime.compilation import guarded_jit
from slu_prob.inference.runtime.numerics import matmul


class Affine(NamedTuple):
    """A dense layer's matrix of shape (input, output) or a layer norm's scale, and its bias."""

    weight: Array
    bias: Array


class Embeddings(NamedTuple):
    words: Float[Array, "vocabulary hidden"]  # of any precision
    positions: Float[Array, "position hidden"]
    norm: Affine


class EncoderLayer(NamedTuple):
    query_key_value: Affine
    attention_output: Affine
    attention_norm: Affine
    feed_forward_input: Affine
    feed_forward_output: Affine
    output_norm: Affine


class Bert(NamedTuple):
    embeddings: Embeddings
    layers: list[EncoderLayer]
    n_heads: int
    epsilon: float
    pools_first_token: bool  # if false, mean pooling


class PackedTexts(NamedTuple):
    """Token ids, with each token's position in its text and that text's index (-1 in padding)."""

    tokens: Int[Array, "row width"]
    positions: Int[Array, "row width"]
    texts: Int[Array, "row width"]


def encode_sentences(bert: Bert, batch: PackedTexts) -> Float[Array, "row*width hidden"]:
    """Compute the sentence embeddings of a batch.

    Parameters
    ----------
    bert : Bert
        The network's weights and settings.
    batch : PackedTexts
        The texts, as arrays of shape (n_rows, width).

    Returns
    -------
    Array of shape (n_rows * width, hidden_size)
        Row i is the unit-length embedding of text i. The remaining rows are zero.
    """
    states = _embed_tokens(bert.embeddings, batch, bert.epsilon)
    # All layers share one compilation; a scan would copy each layer's weights on a CPU.
    for layer in bert.layers:
        states = _apply_layer(layer, states, batch.texts, bert.epsilon, bert.n_heads)
    return _pool_states(states, batch, bert.pools_first_token)


@guarded_jit
def _embed_tokens(
    embeddings: Embeddings, batch: PackedTexts, epsilon: float
) -> Float[Array, "token hidden"]:
    words = embeddings.words[batch.tokens.ravel()].astype(jnp.float32)
    positions = embeddings.positions[batch.positions.ravel()]
    return _apply_layer_norm(embeddings.norm, words + positions, epsilon)


@partial(guarded_jit, static_argnums=4)
def _apply_layer(
    layer: EncoderLayer,
    states: Float[Array, "token hidden"],
    texts: Int[Array, "row width"],
    epsilon: float,
    n_heads: int,
) -> Float[Array, "token hidden"]:
    projected = _apply_dense(layer.query_key_value, states).reshape(*texts.shape, 3, n_heads, -1)
    query, key, value = projected.transpose(2, 0, 3, 1, 4)  # each (row, head, width, feature)
    logits = matmul(query, key.mT) * query.shape[-1] ** -0.5
    is_same_text = texts[:, None, :, None] == texts[:, None, None, :]
    attention = jax.nn.softmax(jnp.where(is_same_text, logits, -jnp.inf))
    attended = matmul(attention, value).swapaxes(1, 2).reshape(states.shape)
    states = _apply_layer_norm(
        layer.attention_norm, states + _apply_dense(layer.attention_output, attended), epsilon
    )

    expanded = _apply_dense(layer.feed_forward_input, states)
    activated = expanded * (1 + jax.lax.erf(expanded * 0.5**0.5)) / 2  # GELU; JAX's uses erfc
    return _apply_layer_norm(
        layer.output_norm, states + _apply_dense(layer.feed_forward_output, activated), epsilon
    )


@guarded_jit
def _pool_states(
    states: Array, batch: PackedTexts, first_token: bool
) -> Float[Array, "token hidden"]:
    texts = jnp.where(first_token & (batch.positions > 0), -1, batch.texts)
    sums = jax.ops.segment_sum(states, texts.ravel(), len(states))  # drops text index -1
    return sums / jnp.maximum(jnp.linalg.norm(sums, axis=1, keepdims=True), 1e-12)


def _apply_dense(affine: Affine, states: Array) -> Array:
    return matmul(states, affine.weight) + affine.bias


def _apply_layer_norm(affine: Affine, states: Array, epsilon: float) -> Array:
    centred = states - states.mean(axis=-1, keepdims=True)
    variance = jnp.square(centred).mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + epsilon) * affine.weight + affine.bias
