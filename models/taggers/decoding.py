"""Decoding of spans, segmentations and their probabilities for linear-chain taggers."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from slu_prob.inference.runtime.shapes import round_to_bucket
from slu_prob.inference.structured import linear_chain_spans
from slu_prob.inference.structured.linear_chain import LinearChain
from slu_prob.inference.structured.linear_chain_spans import ScoredPaths, SpanStates
from slu_prob.models.annotation.spans import TokenFrames, TokenSpans
from slu_prob.models.annotation.utterances import Utterances
from slu_prob.models.taggers.base import TokenTagger
from slu_prob.models.taggers.packing import PADDING, pack_tokens
from slu_prob.models.taggers.tags import Role

type Scorer = Callable[[np.ndarray], np.ndarray]


class Graph(NamedTuple):
    """The states and transitions of a linear chain.

    State 0 is the boundary before and after each utterance. A state may encode the previous tag,
    but no earlier one, and each segmentation must correspond to exactly one path.

    Attributes
    ----------
    transitions : ndarray of shape (n_states, n_states)
        Log scores by state and next state, with -inf for illegal transitions.
    role : ndarray of shape (n_states,)
        Each state's `Role`.
    slot_type : ndarray of shape (n_states,)
        The type of the span that contains the state, if its role is `Role.BEGIN` or `Role.INSIDE`.
    """

    transitions: np.ndarray
    role: np.ndarray
    slot_type: np.ndarray


class ChainTagger(TokenTagger):
    """A tagger whose segmentations are the paths of a `Graph`.

    Subclasses implement `_fit`, `_graph` and `_scorer`. A score that depends on a
    token and the previous state, such as a local normaliser, is assigned to that state at the
    previous token.
    """

    @abstractmethod
    def _graph(self) -> Graph:
        """Return the fitted states and transitions."""

    @abstractmethod
    def _scorer(self, utterances: Utterances) -> Scorer:
        """Return a function from token indices to log scores of shape (token, state)."""

    @cached_property
    def _decoder(self) -> "ChainDecoder":
        return ChainDecoder(self._graph(), len(self.slot_types_))

    def _decode(self, utterances: Utterances, min_probability: float) -> TokenSpans:
        return self._decoder.decode_spans(utterances, self._scorer(utterances), min_probability)

    def _k_best(self, utterances: Utterances, k: int) -> TokenFrames:
        frames = self._decoder.decode_frames(
            utterances,
            self._scorer(utterances),
            lambda chain: linear_chain_spans.decode_k_best(chain, round_to_bucket(k, 1)),
        )
        columns = (column[frames.rank < k] for column in frames[:4])
        return TokenFrames._make([*columns, frames.log_probability[:, :k]])

    def _sample(self, utterances: Utterances, n: int, seed: int) -> TokenFrames:
        rows, generator = np.repeat(np.arange(len(utterances)), n), np.random.default_rng(seed)
        copies, source_tokens = utterances.select_rows(rows), utterances.get_positions(rows)
        score = self._scorer(utterances)
        frames = self._decoder.decode_frames(
            copies,
            lambda tokens: score(source_tokens[tokens]),
            lambda chain: linear_chain_spans.sample_scored_paths(chain, generator.integers(2**31)),
        )
        rank, log_probs = copies.row[frames.first] % n, frames.log_probability.reshape(-1, n)
        return TokenFrames(
            source_tokens[frames.first], source_tokens[frames.last], frames.type, rank, log_probs
        )

    def _log_normaliser(self, utterances: Utterances) -> np.ndarray:
        return self._decoder.log_normaliser(utterances, self._scorer(utterances))


class ChainDecoder:
    """A decoder for a `Graph`, constrained by the utterances' pins and intents."""

    def __init__(self, graph: Graph, n_types: int) -> None:
        self._role, self._type = graph.role, graph.slot_type
        transitions = graph.transitions.astype(np.float32)
        transitions[0, 0] = 0  # padding
        self._transitions = jax.device_put(transitions)

        is_begin, is_inside = graph.role == Role.BEGIN, graph.role == Role.INSIDE
        begins = is_begin & (graph.slot_type == np.arange(n_types)[:, None])
        successor = np.where(is_inside, transitions, -np.inf).argmax(axis=1)
        second = successor[(begins & (successor > 0)).argmax(axis=1)]
        # A state that cannot continue a span gets an inside successor with an illegal transition.
        successor[successor == 0] = is_inside.argmax()
        self._span_states = jax.device_put(SpanStates(begins, successor, second, successor[second]))
        # Each state's column in the concatenated begin, inside and outside constraint masks.
        self._mask_column = np.select([is_begin, is_inside], [self._type, n_types + self._type], -1)

    def decode_spans(
        self, utterances: Utterances, score: Scorer, min_probability: float
    ) -> TokenSpans:
        parts = [
            part
            for tokens, chain in self._iter_chains(utterances, score)
            for part in self._iter_spans(tokens, chain, min_probability)
        ]
        return TokenSpans.from_parts(parts)

    def decode_frames(
        self,
        utterances: Utterances,
        score: Scorer,
        decode_paths: Callable[[LinearChain], ScoredPaths],
    ) -> TokenFrames:
        batches = [
            (tokens, decode_paths(chain)) for tokens, chain in self._iter_chains(utterances, score)
        ]
        states = np.concatenate(
            [np.asarray(r.paths).swapaxes(0, 1)[t.T != PADDING] for t, r in batches]
        )
        log_probs = np.concatenate(
            [_sum_by_utterance(tokens, r.log_probability) for tokens, r in batches]
        )
        role = np.where(np.isfinite(log_probs)[utterances.row], self._role[states], Role.OUTSIDE).T
        rank, first = np.nonzero(role == Role.BEGIN)
        _, last = np.nonzero((role >= Role.BEGIN) & (np.roll(role, -1, axis=1) != Role.INSIDE))
        return TokenFrames(first, last, self._type[states[first, rank]], rank, log_probs)

    def log_normaliser(self, utterances: Utterances, score: Scorer) -> np.ndarray:
        chains = self._iter_chains(utterances, score)
        return np.concatenate(
            [_sum_by_utterance(t, linear_chain_spans.log_normaliser(c)) for t, c in chains]
        )

    def _iter_chains(
        self, utterances: Utterances, score: Scorer
    ) -> Iterator[tuple[np.ndarray, LinearChain]]:
        """Yield each batch's token indices, of shape (step, sequence), and its scores."""
        is_unconstrained = utterances.allowed.all() and not len(utterances.pins)
        mask = None if is_unconstrained else np.column_stack(utterances.build_constraint_mask())
        for tokens in pack_tokens(utterances.lengths):
            is_token = tokens != PADDING
            scores = score(tokens[is_token])
            if mask is not None:
                scores = np.where(mask[tokens[is_token]][:, self._mask_column], scores, -np.inf)
            emissions = np.full((*tokens.shape, len(self._role)), -np.inf, np.float32)
            emissions[is_token] = scores
            emissions[..., 0] = np.where(is_token, -np.inf, 0)
            yield (
                tokens,
                LinearChain(self._transitions, jax.device_put(emissions.swapaxes(1, 2))),
            )

    def _iter_spans(
        self, tokens: np.ndarray, chain: LinearChain, min_probability: float
    ) -> Iterator[TokenSpans]:
        """Yield the spans in order of increasing length."""
        path, begins, p_continue = map(
            np.asarray, linear_chain_spans.compute_span_posterior(chain, self._span_states)
        )
        best_role, begins_best = self._role[path], np.zeros(begins.shape, bool)
        step, sequence = np.nonzero(best_role == Role.BEGIN)
        begins_best[step, self._type[path[step, sequence]], sequence] = True

        # Extend each span while it is on the best path or can still reach min_probability.
        step, slot_type, sequence = np.nonzero(begins_best | (begins >= min_probability))
        on_best, p_prefix = (
            begins_best[step, slot_type, sequence],
            begins[step, slot_type, sequence],
        )
        for offset in range(len(tokens)):
            last = step + offset
            p_longer = p_prefix * p_continue[min(offset, 2), last, slot_type, sequence]
            best_continues = on_best & (best_role[last + 1, sequence] == Role.INSIDE)
            is_best, probability = on_best & ~best_continues, p_prefix - p_longer
            spans = TokenSpans(
                tokens[step, sequence], tokens[last, sequence], slot_type, probability, is_best
            )
            yield spans.select_rows(is_best | (probability >= min_probability))
            is_active = best_continues | (p_longer >= min_probability)
            if not is_active.any():
                return
            step, sequence, slot_type = step[is_active], sequence[is_active], slot_type[is_active]
            on_best, p_prefix = best_continues[is_active], p_longer[is_active]


def _sum_by_utterance(tokens: np.ndarray, by_step: jax.Array) -> np.ndarray:
    """Sum values of shape (step, sequence) over each utterance and its trailing boundary."""
    is_token = tokens.T != PADDING
    follows_token = np.roll(is_token, 1, axis=1)
    is_counted = is_token | follows_token
    values = np.asarray(by_step, float).swapaxes(0, 1)[is_counted]
    return np.add.reduceat(values, np.flatnonzero(~follows_token[is_counted]))
