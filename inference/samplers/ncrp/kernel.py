"""One exact sweep: structural moves, all documents in blocks, then the hyperparameters."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from slu_prob.inference.mcmc.block_metropolis import NEW
from slu_prob.inference.mcmc.driver import SweepInfo
from slu_prob.inference.runtime.compilation import exported_jit
from slu_prob.inference.runtime.random import sample_log_dirichlet
from slu_prob.inference.samplers.ncrp.acceptance import accept_moves
from slu_prob.inference.samplers.ncrp.corpus import (
    BlockShape,
    CorpusLayout,
    DocumentBlock,
    LengthBucket,
    PackedCorpus,
    select_block,
    shuffle_members,
)
from slu_prob.inference.samplers.ncrp.joint import (
    Hyperpriors,
    compute_histograms,
    draw_hyperparameters,
    log_joint,
)
from slu_prob.inference.samplers.ncrp.predictive import TreeProbes, predict_probes
from slu_prob.inference.samplers.ncrp.proposal import MoveNoise, propose_moves
from slu_prob.inference.samplers.ncrp.restructure import restructure_tree
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior, compute_arrival_prior
from slu_prob.inference.samplers.ncrp.state import (
    NULL_NODE,
    Assignment,
    TreeState,
    count_levels,
    seat_documents,
)


class TreeData(NamedTuple):
    corpus: PackedCorpus
    seating: SeatingPrior
    priors: Hyperpriors
    probes: TreeProbes


class _SweepContext(NamedTuple):
    """The values that are constant during a sweep."""

    data: TreeData
    noise: MoveNoise
    theta: Float[Array, "doc level"]
    arrival_weights: Float[Array, "2 customers"]


class _SweepCarry(NamedTuple):
    state: TreeState
    n_accepted: Array
    overflow: Array


@dataclass(frozen=True)
class TreeKernel:
    """The collapsed MCMC kernel of the topic tree.

    Parameters
    ----------
    layout : CorpusLayout
        The static sizes from `pack_corpus`.
    """

    layout: CorpusLayout

    def __call__(self, key: Array, state: TreeState, data: TreeData) -> tuple[TreeState, SweepInfo]:
        """Run one sweep.

        Parameters
        ----------
        key : Array
            The PRNG key.
        state : TreeState
            The current state.
        data : TreeData
            The corpus, the priors and the probes.

        Returns
        -------
        state : TreeState
            The next state. It is invalid if ``info["overflow"]`` is true.
        info : dict of str to Array
            ``n_nodes``, ``level_weights``, ``alpha`` and ``eta`` of shape (n_levels,);
            ``log_density`` and ``label_probability`` of shape (n_probes,); and the scalars
            ``gamma``, ``lp``, ``acceptance_rate`` and ``overflow`` (no node slot was free).
        """
        corpus, seating, priors, probes = data
        keys = jax.random.split(key, 4 + len(corpus.buckets))
        structure_key, theta_key, noise_key, hyper_key, *bucket_keys = keys

        state, overflow = restructure_tree(
            structure_key,
            state,
            corpus,
            seating.label_level,
            lambda proposed: self.compute_log_joint(proposed, data),
        )

        # Level weights are sampled for this sweep only: given them, token levels are independent.
        theta = jnp.exp(sample_log_dirichlet(theta_key, state.hyper.alpha + state.level_counts))
        noise = MoveNoise.from_key(noise_key, corpus)
        context = _SweepContext(
            data, noise, theta, seating.compute_arrival_weights(state.hyper.gamma, len(theta))
        )
        carry = _SweepCarry(state, jnp.array(0), overflow)
        for bucket in zip(bucket_keys, corpus.buckets, self.layout.blocks, strict=True):
            carry = _visit_bucket(*bucket, carry, context)

        state, histograms = carry.state, compute_histograms(carry.state, corpus, self.layout)
        hyper = draw_hyperparameters(hyper_key, state, histograms, corpus, seating, priors)
        state = state._replace(hyper=hyper)
        n_documents, depth = state.label_counts.sum(), theta.shape[1]
        weights = state.level_counts + hyper.alpha
        weights = weights / weights.sum(axis=1, keepdims=True)
        weights = weights.mean(axis=0, where=corpus.allowed.any(axis=1)[:, None])
        probe_log_density, label_probability = predict_probes(
            probes, state, compute_document_prior(state, data), weights, corpus.n_words
        )
        return state, {
            "lp": log_joint(state, histograms, corpus, seating, priors),
            "n_nodes": jnp.bincount(state.nodes.level, state.nodes.is_active * 1, length=depth),
            "level_weights": weights,
            **hyper._asdict(),
            "log_density": probe_log_density,
            "label_probability": label_probability,
            "acceptance_rate": carry.n_accepted / n_documents,
            "overflow": carry.overflow,
        }

    def compute_log_joint(self, state: TreeState, data: TreeData) -> Array:
        """Return `log_joint` of ``state``, whose histograms are not yet computed."""
        histograms = compute_histograms(state, data.corpus, self.layout)
        return log_joint(state, histograms, data.corpus, data.seating, data.priors)


def compute_document_prior(state: TreeState, data: TreeData) -> Float[Array, "node label"]:
    """Return the prior probability of a new document's destination and label."""
    gamma = state.hyper.gamma
    arrival_weights = data.seating.compute_arrival_weights(gamma, len(data.corpus.n_rows))
    return compute_arrival_prior(
        state.nodes, state.label_counts, data.seating, gamma, arrival_weights
    )


@exported_jit()
def summarize_state(state: TreeState, data: TreeData) -> tuple[Array, Array, Array]:
    """Return the prior of a new document, each node's level, and the mask of active nodes."""
    return compute_document_prior(state, data), state.nodes.level, state.nodes.is_active


def _visit_bucket(
    key: Array,
    bucket: LengthBucket,
    shape: BlockShape,
    carry: _SweepCarry,
    context: _SweepContext,
) -> _SweepCarry:
    corpus = context.data.corpus
    padding = jnp.full(shape.n_documents, len(corpus.n_rows) - 1)
    order = jnp.concatenate([shuffle_members(key, bucket), padding])

    def visit_block(loop_state: tuple[Array, _SweepCarry]) -> tuple[Array, _SweepCarry]:
        start, carry = loop_state
        candidates = lax.dynamic_slice_in_dim(order, start, shape.n_documents)
        block, n_selected = select_block(corpus, candidates, bucket.block, shape.n_rows)
        return start + n_selected, _move_block(block, carry, context)

    return lax.while_loop(lambda c: c[0] < bucket.n_members, visit_block, (jnp.array(0), carry))[1]


def _move_block(block: DocumentBlock, carry: _SweepCarry, context: _SweepContext) -> _SweepCarry:
    """Remove a block from the counts, propose and test its moves, and add it back."""
    noise, corpus, seating = (
        context.noise.select_block(block),
        context.data.corpus,
        context.data.seating,
    )
    state, arrival_weights = carry.state, context.arrival_weights
    paths, labels, levels = state.assignment
    old = Assignment(paths[block.documents], labels[block.documents], levels[block.rows])
    old_tokens = state.level_counts[block.documents]

    cavity = _update_counts(state, old, old_tokens, block, corpus, -1)
    prior = compute_arrival_prior(
        cavity.nodes, cavity.label_counts, seating, state.hyper.gamma, arrival_weights
    )
    move = propose_moves(noise, cavity, prior, context.theta[block.documents], old, block, corpus)
    token_mask = corpus.repeats[block.rows] > 0
    proposed = count_levels(move.levels[..., NEW], token_mask, block.owner, old_tokens.shape)
    tokens = jnp.stack([old_tokens, proposed], axis=-1)
    accepted = accept_moves(
        noise.acceptance, move, tokens, state, cavity, block, corpus, seating, arrival_weights
    )

    new_paths = jnp.where(accepted[:, None], move.paths[..., NEW], old.paths)
    is_new = accepted[:, None] & (new_paths == NULL_NODE)
    is_free = ~cavity.nodes.is_active.at[new_paths].set(True).at[NULL_NODE].set(True)
    free_slots = jnp.flatnonzero(is_free, size=is_new.size, fill_value=NULL_NODE)
    new = Assignment(
        jnp.where(is_new, free_slots[jnp.cumsum(is_new).reshape(is_new.shape) - 1], new_paths),
        jnp.where(accepted, move.labels[:, NEW], old.labels),
        jnp.where(accepted[block.owner, None], move.levels[..., NEW], old.levels),
    )
    assignment = Assignment(
        paths.at[block.documents].set(new.paths),
        labels.at[block.documents].set(new.labels),
        levels.at[block.rows].set(new.levels),
    )
    new_tokens = jnp.where(accepted[:, None], proposed, old_tokens)
    return _SweepCarry(
        _update_counts(cavity, new, new_tokens, block, corpus, +1)._replace(assignment=assignment),
        carry.n_accepted + accepted.sum(),
        carry.overflow | (is_new.sum() > is_free.sum()),
    )


def _update_counts(
    state: TreeState,
    assignment: Assignment,
    tokens: Array,
    block: DocumentBlock,
    corpus: PackedCorpus,
    sign: int,
) -> TreeState:
    """Return ``state`` with the block added to its counts, or subtracted if ``sign`` is -1."""
    cells = corpus.words[block.rows], assignment.paths[block.owner[:, None], assignment.levels]
    return state._replace(
        nodes=seat_documents(state.nodes, assignment.paths, assignment.labels, tokens, sign),
        word_counts=state.word_counts.at[cells].add(sign * (corpus.repeats[block.rows] > 0)),
        label_counts=state.label_counts.at[assignment.labels].add(sign * block.is_valid),
        level_counts=state.level_counts.at[block.documents].add(sign * tokens),
    )
