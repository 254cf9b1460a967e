"""Predictions from one state of the tree: document densities and probe label probabilities."""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp
from jaxtyping import Bool, Float, Int

from slu_prob.inference.runtime.compilation import exported_jit
from slu_prob.inference.runtime.numerics import add_compensated, log_rising, sum_unrolled
from slu_prob.inference.samplers.ncrp.corpus import ROW_WIDTH, PackedCorpus
from slu_prob.inference.samplers.ncrp.proposal import sample_level
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior, compute_arrival_prior
from slu_prob.inference.samplers.ncrp.state import (
    NULL_NODE,
    Hyperparameters,
    TreeNodes,
    TreeState,
    seat_documents,
)

N_PARTICLES = 16

type _TokenCarry = tuple[Array, Array, tuple[Array, Array]]


class TreeProbes(NamedTuple):
    """Short texts whose predictions are traced, each with the label whose probability is traced."""

    words: Int[Array, "probe token"]  # padded with -1
    labels: Int[Array, " probe"]


class ScoringState(NamedTuple):
    """The tree state under which documents are scored."""

    nodes: TreeNodes
    label_counts: Int[Array, " label"]
    hyper: Hyperparameters
    topics: Float[Array, "word node"]  # word counts, or probabilities if `is_sampled`
    is_sampled: Bool[Array, ""]
    paths: Int[Array, "doc level"]  # NULL_NODE for a document that is not in the counts
    labels: Int[Array, " doc"]


def predict_probes(
    probes: TreeProbes,
    state: TreeState,
    prior: Float[Array, "node label"],
    level_weights: Float[Array, " level"],
    n_words: Array,
) -> tuple[Float[Array, " probe"], Float[Array, " probe"]]:
    """Return each probe's log density and label probability, under the state's mean topics."""
    nodes, eta = state.nodes, state.hyper.eta
    counts = state.word_counts[probes.words][..., nodes.path]
    by_level = level_weights * (counts + eta) / (nodes.total[nodes.path] + n_words * eta)
    log_likelihood = jnp.log(sum_unrolled(by_level, -1)).sum(
        axis=1, where=probes.words[..., None] >= 0
    )
    log_density = logsumexp(log_likelihood + jnp.log(prior.sum(axis=1)), axis=1)
    log_label_density = logsumexp(log_likelihood + jnp.log(prior.T[probes.labels]), axis=1)
    return log_density - jnp.log(prior.sum()), jnp.exp(log_label_density - log_density)


@exported_jit(n_static=1)
def log_densities(
    max_customers: int,
    seed: np.uint32,
    state: ScoringState,
    seating: SeatingPrior,
    corpus: PackedCorpus,
) -> Float[Array, " doc"]:
    """Estimate log p(words | allowed labels) for each document, marginalising its latent variables.

    Labels and paths are summed exactly, given the seating of the other documents. Level weights,
    and topics that are not sampled, are integrated exactly given the levels. The sum over levels is
    an unbiased estimate, by sequential importance sampling on every path.

    Parameters
    ----------
    max_customers : int
        A static bound above the document count of any restaurant.
    seed : uint32
        The seed of the importance sampler.
    state : ScoringState
        The tree.
    seating : SeatingPrior
        The prior over labels and paths.
    corpus : PackedCorpus
        The documents to score.

    Returns
    -------
    Array of shape (n_documents,)
        The log densities, and 0 for padding.
    """
    nodes, (alpha, eta, gamma) = state.nodes, state.hyper
    arrival_weights = seating.compute_arrival_weights(gamma, max_customers)
    words, occurrence = corpus.words.ravel(), corpus.occurrence.ravel()
    lengths = jax.ops.segment_sum((corpus.repeats > 0).sum(1), corpus.document, len(state.paths))
    uniforms = jax.random.uniform(jax.random.key(seed), (len(words), N_PARTICLES, 1))

    # The axes are level, particle and destination.
    path, alphas, etas = nodes.path.T[:, None], alpha[:, None, None], eta[:, None, None]
    is_integrated = (path == NULL_NODE) | ~state.is_sampled
    mass = jnp.where(is_integrated, nodes.total[path] + corpus.n_words * etas, 1)

    def process_token(token: Array, carry: _TokenCarry) -> _TokenCarry:
        level_counts, repeats, log_weight = carry
        repeats *= occurrence[token] > 0
        count = state.topics[words[token]][path] + is_integrated * (etas + repeats)
        weights = (alphas + level_counts) * count / (mass + is_integrated * level_counts)
        level = sample_level(uniforms[token], jnp.moveaxis(weights, 0, -1))
        is_selected = level == jnp.arange(len(alpha))[:, None, None]
        return (
            level_counts + is_selected,
            repeats + is_selected,
            add_compensated(log_weight, jnp.log(sum_unrolled(weights, 0))),
        )

    def score_document(document: Array, scores: Array) -> Array:
        document_path, label = state.paths[document, None], state.labels[document, None]
        other_nodes = seat_documents(nodes, document_path, label, jnp.zeros_like(document_path), -1)
        label_counts = state.label_counts.at[label].subtract(1 * (document_path[:, 0] != NULL_NODE))
        prior = compute_arrival_prior(other_nodes, label_counts, seating, gamma, arrival_weights)
        prior = prior.sum(axis=1, where=corpus.allowed[document])

        first, length = ROW_WIDTH * corpus.first_row[document], lengths[document]
        zeros = jnp.zeros((len(alpha), N_PARTICLES, len(prior)))
        *_, (log_weight, _) = lax.fori_loop(
            first, first + length, process_token, (zeros, zeros, (zeros[0], zeros[0]))
        )
        log_mean = logsumexp(log_weight + jnp.log(prior / prior.sum() / N_PARTICLES))
        return scores.at[document].set(log_mean - log_rising(alpha.sum(), length))

    n_documents = corpus.allowed.any(axis=1).sum()
    return cast(Array, lax.fori_loop(0, n_documents, score_document, jnp.zeros(len(lengths))))
