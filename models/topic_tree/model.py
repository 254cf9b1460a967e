"""The `TopicTree` estimator."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import TransformerMixin

from slu_prob.data import DataError, Ragged, encode
from slu_prob.inference.samplers.ncrp.state import TreeState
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
from slu_prob.models.features.ngrams import build_count_matrix
from slu_prob.models.topic_tree.density import compute_holdout_densities
from slu_prob.models.topic_tree.draw import TreeDraw
from slu_prob.models.topic_tree.settings import TreeSettings
from slu_prob.models.topic_tree.similarity import PathProfiles
from slu_prob.models.topic_tree.simulation import (
    draw_hyperparameters,
    simulate_from_posterior,
    simulate_from_prior,
)
from slu_prob.models.topic_tree.snapshot import TreeSnapshot
from slu_prob.models.topic_tree.statistics import compute_text_statistics
from slu_prob.models.topic_tree.target import build_tree_target
from slu_prob.models.topic_tree.training import (
    Labels,
    build_label_mask,
    prepare_training_data,
    validate_labels,
)
from slu_prob.models.topic_tree.view import Topic

type TokenLists = Iterable[Sequence[str]]
BATCH_SIZE = 256  # texts per batch; a batch allocates arrays of shape (distinct words, nodes)


class PathPosterior(NamedTuple):
    """Posterior over the paths of one stored draw.

    Attributes
    ----------
    paths : ndarray of shape (n_paths, depth)
        Node indices in that draw, with -1 for the nodes of a new branch.
    probabilities : ndarray of shape (n_texts, n_paths)
        Probability of each path for each text.
    """

    paths: np.ndarray
    probabilities: np.ndarray


# Output wrapping is disabled, because it would rename the argument of `transform` to X.
class TopicTree(TransformerMixin, BayesianModel, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """Hierarchical topic model in which each document follows one path, fitted by exact MCMC.

    Parameters
    ----------
    depth : int
        Levels in a path, from 2 to 5.
    kind : {"constrained", "supervised", "unsupervised"}
        "constrained" labels the leaves, "supervised" the root's branches; "unsupervised" ignores
        labels.
    max_leaves_per_label : int or None
        Constrained tree's limit N_g, per parent; None is unlimited.
    alpha, eta, gamma : float or None
        Concentrations of level weights, topics and branching; None infers (α, η per level).
    gamma_overflow : float
        Rate γg of leaves beyond the limit; 0 makes it hard.
    n_sweeps, n_warmup : int
        Sweeps per chain, and how many are discarded (None: half).
    n_chains, n_stored : int
        Number of chains, and draws per chain that predictions average over.
    random_state : int, RandomState or None
        Seed of the chains.
    alpha_prior, eta_prior, gamma_prior : tuple of (float, float)
        Median and log-scale of the log-normal hyperpriors.
    min_eta : float
        Lower truncation point of the prior on η.
    label_concentration : float
        Concentration of the symmetric Dirichlet prior on labels.
    several_labels : {"latent", "duplicate"}
        "latent" infers which label a document follows; "duplicate" copies it per label.
    min_count : int
        Minimum corpus frequency of a vocabulary word.
    features : {"posterior", "similarity"}
        Output of `transform`: the label "posterior" or the paper's "similarity".
    keep_profiles : bool
        Store the profiles for `similarity` (most of the size); `features="similarity"` always does.
    block_size : int or None
        Documents proposed at once; affects speed and mixing, not the posterior.
    probes : sequence of sequence of str, or None
        Token lists traced at every sweep; None uses eight documents' first eight words.
    keep_state : bool
        Store each chain's last state (one byte per token); otherwise `extend` restarts.

    Attributes
    ----------
    vocabulary_ : dict of str to int
        Column index of each word.
    labels_ : list of str
        Sorted labels; empty for an unsupervised tree.
    topic_word_ : ndarray of shape (n_nodes, n_words)
        Posterior mean of each topic, in the first chain's last draw.
    paths_ : ndarray of shape (n_documents, depth)
        Node indices of each training document's path, in that draw.
    level_weights_ : ndarray of shape (n_documents, depth)
        Level weights of each training document, in that draw.

    Notes
    -----
    The model is from Celikyilmaz, Hakkani-Tür and Tur, "Statistical Semantic Interpretation
    Modeling for Spoken Language Understanding with Enriched Semantic Features", section 3.2. In a
    constrained tree, all labels share the nodes above the leaves. Every ``kind`` is unsupervised if
    no document has a label.

    A number for ``alpha`` or ``eta`` fixes it at every level. With a lower ``min_eta``, a large
    corpus grows thousands of leaves. `prior_sensitivity` tries α and γ at one fifth, and η and γ at
    five times, the fixed value or hyperprior median.

    New text is scored with each draw's mean topics and the corpus's mean level weights. Unknown
    words are ignored.
    """

    def __init__(
        self,
        depth: int = 3,
        kind: Literal["constrained", "supervised", "unsupervised"] = "constrained",
        max_leaves_per_label: int | None = 2,
        alpha: float | None = None,
        eta: float | None = None,
        gamma: float | None = None,
        gamma_overflow: float = 0.0,
        n_sweeps: int = 100,
        n_chains: int = 2,
        random_state: int | np.random.RandomState | None = None,
        *,
        n_warmup: int | None = None,
        n_stored: int = 2,
        alpha_prior: tuple[float, float] = (5.0, 1.0),
        eta_prior: tuple[float, float] = (0.1, 1.0),
        gamma_prior: tuple[float, float] = (1.0, 1.0),
        min_eta: float = 0.05,
        label_concentration: float = 1.0,
        several_labels: Literal["latent", "duplicate"] = "latent",
        min_count: int = 1,
        features: Literal["posterior", "similarity"] = "posterior",
        keep_profiles: bool = True,
        block_size: int | None = None,
        probes: Sequence[Sequence[str]] | None = None,
        keep_state: bool = True,
    ) -> None:
        self.depth = depth
        self.kind = kind
        self.max_leaves_per_label = max_leaves_per_label
        self.alpha = alpha
        self.eta = eta
        self.gamma = gamma
        self.gamma_overflow = gamma_overflow
        self.n_sweeps = n_sweeps
        self.n_chains = n_chains
        self.random_state = random_state
        self.n_warmup = n_warmup
        self.n_stored = n_stored
        self.alpha_prior = alpha_prior
        self.eta_prior = eta_prior
        self.gamma_prior = gamma_prior
        self.min_eta = min_eta
        self.label_concentration = label_concentration
        self.several_labels = several_labels
        self.min_count = min_count
        self.features = features
        self.keep_profiles = keep_profiles
        self.block_size = block_size
        self.probes = probes
        self.keep_state = keep_state

    def fit(self, token_lists: TokenLists, labels: Labels | None = None) -> Self:
        """Sample the posterior of the tree.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised documents.
        labels : iterable of (sequence of str or None), optional
            Labels of each document; None or ``[]`` if unknown.

        Returns
        -------
        self
        """
        texts = list(token_lists)
        training_data = prepare_training_data(self.get_params(), texts, labels)
        run = self._run_chains(build_tree_target(training_data))
        snapshots = [snapshot for chain in run.draws for snapshot in chain[::-1]]
        self._reset_fitted_state()
        self._store_result(run)
        self.vocabulary_, self.labels_ = training_data.vocabulary, training_data.labels
        self.texts_id_, self.lengths_ = training_data.texts_id, training_data.lengths
        self.text_hashes_ = hash_texts(texts)
        self.paths_ = snapshots[0].paths[training_data.first_copy]
        self.level_weights_ = snapshots[0].level_weights[training_data.first_copy]
        self.draws_ = [dict(vars(snapshot.draw)) for snapshot in snapshots]
        needs_profiles = self.keep_profiles or self.features == "similarity"
        self.profiles_ = [
            vars(PathProfiles.from_draw(draw, training_data.counts, paths, weights))
            for draw, paths, weights in (
                snapshots if training_data.labels and needs_profiles else []
            )
        ]
        return self

    def fit_transform(self, token_lists: TokenLists, labels: Labels | None = None) -> np.ndarray:
        """Fit the tree and transform the training documents.

        The features are in-sample: each document's labels were used to fit them.

        Parameters
        ----------
        token_lists, labels
            See `fit`.

        Returns
        -------
        ndarray of shape (n_documents, n_features)
            See `transform`.
        """
        documents = list(token_lists)
        return self.fit(documents, labels).transform(documents)

    @cached_property
    def draws(self) -> list[TreeDraw]:
        """Stored draws, starting with the first chain's last draw."""
        self._require_fitted()
        return [TreeDraw(**arrays) for arrays in self.draws_]

    @property
    def topic_word_(self) -> np.ndarray:
        """Posterior mean topics in the first chain's last draw, with shape (n_nodes, n_words)."""
        return self.draws[0].compute_topics(np.arange(len(self.vocabulary_)))[:, :-1].T

    def predict_paths(self, token_lists: TokenLists, draw: int = 0) -> PathPosterior:
        """Return each text's posterior over the paths of one draw, including new branches.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised texts.
        draw : int
            Index into `draws`.

        Returns
        -------
        PathPosterior
        """
        tree_draw = self.draws[draw]
        return PathPosterior(
            tree_draw.lineage.copy(),
            self._score_in_batches(token_lists, tree_draw.predict_destinations),
        )

    def predict_proba(self, token_lists: TokenLists) -> np.ndarray:
        """Return the posterior predictive probability of each label, averaged over draws.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised texts. A text with no known word gets the prior.

        Returns
        -------
        ndarray of shape (n_texts, n_labels)
            Columns follow ``labels_``.
        """
        return np.asarray(self._score_by_draw(token_lists, "posterior").mean(axis=0))

    def similarity(self, token_lists: TokenLists) -> np.ndarray:
        """Return the paper's sim(g | u) for each label, averaged over draws.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised texts. A text with no known word has similarity 0.

        Returns
        -------
        ndarray of shape (n_texts, n_labels)
            Columns follow ``labels_``.
        """
        return np.asarray(self._score_by_draw(token_lists, "similarity").mean(axis=0))

    def transform(self, token_lists: TokenLists) -> np.ndarray:
        """Return the features of each text.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised texts.

        Returns
        -------
        ndarray of shape (n_texts, n_features)
            With labels, `predict_proba` or `similarity`, according to ``features``. Without labels,
            the posterior over the paths of all stored draws.
        """
        draws = self.draws
        if not self.labels_:
            draw_weight = 1 / len(draws)
            return self._score_in_batches(
                token_lists,
                lambda texts: (
                    draw_weight * np.hstack([d.predict_destinations(texts) for d in draws])
                ),
            )
        return np.asarray(self.transform_draws(token_lists).mean(axis=0))

    def transform_draws(self, token_lists: TokenLists) -> np.ndarray:
        """Return the features of a labelled tree under each stored draw.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Tokenised texts.

        Returns
        -------
        ndarray of shape (n_draws, n_texts, n_labels)
        """
        return self._score_by_draw(token_lists, self.features)

    def perplexity(self, token_lists: TokenLists, observed: TokenLists | None = None) -> float:
        """Return the held-out perplexity by document completion, over the words of ``vocabulary_``.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Held-out texts.
        observed : iterable of sequence of str, optional
            One context per text, from which the whole text is predicted. By default, each text is
            shuffled and its first half predicts the second.

        Returns
        -------
        float
        """
        draws = self.draws
        if observed is None:
            context, targets = _split_halves(
                encode(token_lists, self.vocabulary_), len(self.vocabulary_)
            )
        else:
            context, targets = self._count_words(observed), self._count_words(token_lists)
        if context.shape != targets.shape or not targets.nnz:
            raise DataError(
                "`token_lists` must contain a known word, and `observed` one entry per text;"
                f" got {targets.shape[0]} texts and {context.shape[0]} observed texts"
            )
        log_probability = 0.0
        for start in range(0, context.shape[0], BATCH_SIZE):
            context_batch, target_batch = (
                context[start : start + BATCH_SIZE],
                targets[start : start + BATCH_SIZE],
            )
            mean = np.mean(
                [draw.score_completion(context_batch, target_batch) for draw in draws], axis=0
            )
            log_probability += target_batch.data @ np.log(mean)
        return float(np.exp(-log_probability / targets.sum()))

    def score(self, token_lists: TokenLists, labels: Labels | None = None) -> float:
        """Return the mean log probability per held-out word, for scikit-learn's model selection.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Held-out texts.
        labels : iterable, optional
            Ignored.

        Returns
        -------
        float
            Negative log of `perplexity`.
        """
        return -float(np.log(self.perplexity(token_lists)))

    def describe(self, n_words: int = 8, max_children: int | None = None, draw: int = 0) -> Topic:
        """Summarise the tree of one stored draw.

        Parameters
        ----------
        n_words : int
            Number of most frequent words per node.
        max_children : int, optional
            Maximum number of children per node, largest first. By default, all.
        draw : int
            Index into `draws`.

        Returns
        -------
        Topic
            The root node, which supports `str`, ``to_json`` and ``plot``.
        """
        tree_draw, words = self.draws[draw], list(self.vocabulary_)
        return Topic.from_draw(tree_draw, words, self.labels_, n_words, max_children)

    def pointwise(self, token_lists: TokenLists, labels: Labels | None = None) -> Pointwise:
        """Return the log density of each held-out text given its labels, under each stored draw.

        Parameters
        ----------
        token_lists : iterable of sequence of str
            Held-out texts. Unknown words are ignored.
        labels : iterable of (sequence of str or None), optional
            Labels of each text. Unknown labels are ignored.

        Returns
        -------
        Pointwise
            Its ``log_likelihood`` has shape (1, n_draws, n_texts).
        """
        draws, texts = self.draws, list(token_lists)
        check_holdout_texts(compute_digest(texts), self.texts_id_)
        counts = self._count_words(texts)
        check_overlap(self, texts)
        if not counts.nnz:
            raise DataError("`token_lists` contains no known word, so it has no held-out density")
        _, allowed = build_label_mask(
            validate_labels(labels, counts.shape[0], self.kind), self.labels_
        )
        seating = partial(self._settings.build_seating, len(self.labels_))
        densities = compute_holdout_densities(draws, seating, counts, allowed)
        vocabulary_id = compute_digest(sorted(self.vocabulary_))
        return Pointwise("held-out", densities[None], self.texts_id_, vocabulary_id)

    @property
    def _settings(self) -> TreeSettings:
        return TreeSettings.from_params(self.get_params())

    def _build_target(
        self, token_lists: TokenLists, labels: Labels | None = None
    ) -> SamplingTarget[TreeState, TreeSnapshot]:
        return build_tree_target(prepare_training_data(self.get_params(), token_lists, labels))

    def _compute_statistics(
        self, token_lists: TokenLists, labels: Labels | None = None
    ) -> dict[str, float]:
        documents = list(token_lists)
        return compute_text_statistics(
            documents, validate_labels(labels, len(documents), self.kind)
        )

    def _simulate_posterior(
        self, generator: np.random.Generator, n_texts: int, draw: int
    ) -> FitArgs:
        documents = simulate_from_posterior(
            generator, self.draws[draw], np.resize(self.lengths_, n_texts)
        )
        return documents.to_strings(list(self.vocabulary_), self.labels_)

    def _make_prior_simulator(
        self, token_lists: TokenLists, labels: Labels | None = None
    ) -> Callable[[np.random.Generator, int], FitArgs]:
        training_data = prepare_training_data(self.get_params(), token_lists, labels)
        settings, words = training_data.settings, list(training_data.vocabulary)

        def simulate_corpus(generator: np.random.Generator, n_texts: int) -> FitArgs:
            hyper = draw_hyperparameters(generator, *settings.init_hyperparameters())
            seating = settings.build_seating(len(training_data.labels), n_texts)
            lengths = np.resize(training_data.lengths, n_texts)
            documents = simulate_from_prior(generator, hyper, seating, len(words), lengths)
            return documents.to_strings(words, training_data.labels)

        return simulate_corpus

    def _get_alternative_priors(self) -> dict[str, dict[str, Any]]:
        return self._settings.list_alternative_priors()

    def _score_by_draw(self, token_lists: TokenLists, features: str) -> np.ndarray:
        draws = self.draws
        if not self.labels_:
            raise ValueError(
                "the tree has no labels; pass `labels` to `fit`, or use `predict_paths`"
            )
        scorers: list[Callable[[csr_array], np.ndarray]] = [draw.predict_labels for draw in draws]
        if features == "similarity":
            if not self.profiles_:
                raise ValueError("similarity needs a tree that was fitted with keep_profiles=True")
            pairs = zip(self.profiles_, draws, strict=True)
            scorers = [
                partial(PathProfiles(**arrays).compute_similarity, draw) for arrays, draw in pairs
            ]
        scores = self._score_in_batches(
            token_lists, lambda texts: np.stack([f(texts) for f in scorers], 1)
        )
        return scores.swapaxes(0, 1)

    def _count_words(self, token_lists: TokenLists) -> csr_array:
        return build_count_matrix(encode(token_lists, self.vocabulary_), len(self.vocabulary_))

    def _score_in_batches(
        self, token_lists: TokenLists, score: Callable[[csr_array], np.ndarray]
    ) -> np.ndarray:
        texts = self._count_words(token_lists)
        if texts.shape[0] <= BATCH_SIZE:
            return score(texts)
        starts = range(0, texts.shape[0], BATCH_SIZE)
        return np.concatenate([score(texts[start : start + BATCH_SIZE]) for start in starts])


def _split_halves(texts: Ragged, n_words: int) -> tuple[csr_array, csr_array]:
    """Return the word counts of a random half of each text (rounded down) and of the remainder."""
    row = np.repeat(np.arange(len(texts.lengths)), texts.lengths)
    shuffled = texts.values[np.lexsort((np.random.default_rng(0).random(len(row)), row))]
    is_observed = np.arange(len(row)) - texts.offsets[row] < texts.lengths[row] // 2
    offsets = np.append(0, np.cumsum(texts.lengths // 2))
    observed = build_count_matrix(Ragged(shuffled[is_observed], offsets), n_words)
    return observed, build_count_matrix(texts, n_words) - observed
