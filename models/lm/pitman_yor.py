"""The hierarchical Pitman-Yor n-gram model.

See Teh, "A Hierarchical Bayesian Language Model based on Pitman-Yor Processes".
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from slu_prob.inference.samplers.pitman_yor.joint import PitmanYorPriors, PitmanYorState
from slu_prob.models.bayesian import (
    BayesianModel,
    FitArgs,
    Pointwise,
    SamplingTarget,
    check_holdout_texts,
    check_overlap,
    compute_digest,
    hash_texts,
)
from slu_prob.models.lm.base import BackoffLM, Labels, TokenLists, read_corpus
from slu_prob.models.lm.counts import NgramTrie
from slu_prob.models.lm.restaurants import ModelSeating, build_tables, split_seatings
from slu_prob.models.lm.simulation import compute_text_statistics, make_dish_lookup, simulate_texts
from slu_prob.models.lm.stream import MARKERS, as_stream
from slu_prob.models.lm.table import BackoffTable
from slu_prob.models.lm.target import FranchiseLayout


class PitmanYorLM(BayesianModel, BackoffLM):
    """Hierarchical Pitman-Yor n-gram models, pooled and per label, fitted by exact MCMC.

    Parameters
    ----------
    order : int
        Maximum n-gram length, from 1 to 5.
    discount, strength : float or None
        Fixed for all layers (0 < discount < 1, strength > 0); None infers each layer's.
    n_sweeps, n_warmup : int
        Sweeps per chain, and how many are discarded (None: half).
    n_chains, n_stored : int
        Number of chains, and draws per chain that predictions average over.
    random_state : int, RandomState or None
        Seed of the chains.
    discount_prior : tuple of (float, float)
        Shape parameters of the beta hyperprior.
    strength_prior : tuple of (float, float)
        Median and log-scale of the log-normal hyperprior.
    probes : sequence of sequence of str, or None
        Token lists scored at every sweep; None uses eight training texts' first 14 words.

    Attributes
    ----------
    vocabulary_ : dict of str to int
        Word ids. Ids 0 to 2 are reserved for ``<unk>``, ``<s>`` and ``</s>``.
    labels_ : list of str
        Sorted labels.
    layers_ : list of str
        Layer names: "pooled 1" to "pooled <order>", then "labels 1" to "labels <order>".
    discounts_, strengths_ : ndarray of shape (n_draws, n_layers)
        Hyperparameters of each stored draw.

    Notes
    -----
    Each context backs off to a shorter context, and each label's unigrams back off to the pooled
    unigrams. A *layer* is the set of n-grams of one length, in either the pooled model or all label
    models. Each layer has one discount and one strength.

    Draws are stored as counts of the repeated n-grams, and each draw's back-off table is built on
    first scoring. Each chain's last state, which `extend` uses, takes one byte per repeated n-gram.

    The trace ``label_log_probability`` scores probe i under label i, cyclically.
    ``acceptance_rate`` is the fraction of table-count steps that were accepted.
    """

    def __init__(
        self,
        order: int = 3,
        discount: float | None = None,
        strength: float | None = None,
        n_sweeps: int = 60,
        n_chains: int = 2,
        random_state: int | np.random.RandomState | None = None,
        *,
        n_warmup: int | None = None,
        n_stored: int = 2,
        discount_prior: tuple[float, float] = (1.0, 1.0),
        strength_prior: tuple[float, float] = (1.0, 2.0),
        probes: Sequence[Sequence[str]] | None = None,
    ) -> None:
        self.order = order
        self.discount = discount
        self.strength = strength
        self.n_sweeps = n_sweeps
        self.n_chains = n_chains
        self.random_state = random_state
        self.n_warmup = n_warmup
        self.n_stored = n_stored
        self.discount_prior = discount_prior
        self.strength_prior = strength_prior
        self.probes = probes

    def fit(self, token_lists: TokenLists, labels: Labels | None = None) -> Self:
        """Sample the posterior of the pooled model and of one model per label.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised training texts.
        labels : iterable of (sequence of str or None), optional
            Labels of each text.

        Returns
        -------
        self
        """
        texts = list(token_lists)
        layout = self._build_layout(texts, labels)
        run = self._run_chains(layout.build_target())
        draws = [draw for chain in run.draws for draw in chain]

        self._reset_fitted_state()
        self._store_result(run)
        self.vocabulary_, self.labels_, _, index = layout.corpus
        self.texts_id_ = compute_digest(index.stream)
        self.text_hashes_ = hash_texts(texts)
        self.layers_, self.trie_ = layout.layers, index.trie._asdict()
        self.discounts_ = np.array([draw.discount for draw in draws])
        self.strengths_ = np.array([draw.strength for draw in draws])
        self.seatings_ = [
            seating._asdict() for seating in split_seatings(layout.models, layout.free, draws)
        ]
        return self

    def pointwise(self, token_lists: TokenLists) -> Pointwise:
        """Return the log probability of each held-out text under each draw, for `compare`.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Held-out texts, which are scored under the pooled model.

        Returns
        -------
        Pointwise
            Its ``log_likelihood`` has shape (1, n_draws, n_texts).
        """
        self._require_fitted()
        texts = list(token_lists)
        check_holdout_texts(compute_digest(as_stream(texts, self.vocabulary_)), self.texts_id_)
        check_overlap(self, texts)
        log_likelihood = np.array(
            [[self.score_samples(texts, draw=draw) for draw in range(self.n_draws)]]
        )
        return Pointwise(
            "held-out",
            log_likelihood,
            self.chains_["data_id"],
            compute_digest(sorted(self.vocabulary_)),
        )

    def _build_target(
        self, token_lists: TokenLists, labels: Labels | None = None
    ) -> SamplingTarget[PitmanYorState, PitmanYorState]:
        return self._build_layout(token_lists, labels).build_target()

    def _compute_statistics(
        self, token_lists: TokenLists, labels: object = None
    ) -> dict[str, float]:
        return compute_text_statistics(list(token_lists))

    def _simulate_posterior(
        self, generator: np.random.Generator, n_texts: int, draw: int
    ) -> FitArgs:
        trie = NgramTrie(**self.trie_)
        pooled = draw, slice(len(trie.level_offsets) - 1)
        hyperparameters = self.discounts_[pooled], self.strengths_[pooled]
        get_dishes = make_dish_lookup(trie, ModelSeating(**self.seatings_[0]), draw)
        words = [*MARKERS, *self.vocabulary_]
        return simulate_texts(generator, n_texts, words, *hyperparameters, get_dishes), None

    def _make_prior_simulator(
        self, token_lists: TokenLists, labels: Labels | None = None
    ) -> Callable[[np.random.Generator, int], FitArgs]:
        shapes, (median, scale) = self._build_priors()
        words = [*MARKERS, *read_corpus(token_lists, labels, self.order).vocabulary]

        def simulate_data(generator: np.random.Generator, n_texts: int) -> FitArgs:
            discounts = self.discount or generator.beta(*shapes, self.order)
            strengths = self.strength or generator.lognormal(math.log(median), scale, self.order)
            hyperparameters = np.full(self.order, discounts), np.full(self.order, strengths)
            return simulate_texts(generator, n_texts, words, *hyperparameters), None

        return simulate_data

    def _get_alternative_priors(self) -> dict[str, dict[str, Any]]:
        (a, b), (median, scale) = self._build_priors()
        alternatives: dict[str, dict[str, Any]] = {}
        for name, shapes, factor in ("lower", (a, b + 4), 0.1), ("higher", (a + 4, b), 10):
            alternatives[f"{name} discounts"] = {"discount": None, "discount_prior": shapes}
            alternatives[f"{name} strengths"] = {
                "strength": None,
                "strength_prior": (factor * median, scale),
            }
        return alternatives

    def _build_layout(self, token_lists: TokenLists, labels: Labels | None) -> FranchiseLayout:
        if not (self.probes is None or _is_token_lists(self.probes)):
            raise ValueError(f"probes must be None or lists of tokens, not {self.probes!r}")
        fixed = self.discount, self.strength
        return FranchiseLayout(
            token_lists, labels, self.order, self._build_priors(), fixed, self.probes
        )

    @cached_property
    def _tables(self) -> list[BackoffTable]:
        return self._build_tables([[draw] for draw in range(len(self.discounts_))])

    def _get_mean_table(self) -> BackoffTable:
        """Average the draws' weights, since a mean of back-off models is not a back-off model."""
        return self._build_tables([list(range(len(self.discounts_)))])[0]

    def _build_tables(self, groups: list[list[int]]) -> list[BackoffTable]:
        seatings = [ModelSeating(**arrays) for arrays in self.seatings_]
        return build_tables(
            NgramTrie(**self.trie_), seatings, self.discounts_, self.strengths_, groups
        )

    def _build_priors(self) -> PitmanYorPriors:
        if not (self.discount is None or _is_positive(self.discount, upper_bound=1)):
            raise ValueError(f"discount must be None or between 0 and 1, not {self.discount!r}")
        if not (self.strength is None or _is_positive(self.strength)):
            raise ValueError(f"strength must be None or a positive number, not {self.strength!r}")
        return PitmanYorPriors(
            _validate_pair("discount_prior", self.discount_prior),
            _validate_pair("strength_prior", self.strength_prior),
        )


def _is_positive(value: object, upper_bound: float = math.inf) -> bool:
    return isinstance(value, Real) and 0 < float(value) < upper_bound


def _is_token_lists(texts: object) -> bool:
    if not (isinstance(texts, list | tuple) and texts):
        return False
    return all(isinstance(t, list | tuple) and all(isinstance(w, str) for w in t) for t in texts)


def _validate_pair(name: str, pair: tuple[float, float]) -> tuple[float, float]:
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(map(_is_positive, pair))):
        raise ValueError(f"{name} must be two positive numbers, not {pair!r}")
    return float(pair[0]), float(pair[1])
