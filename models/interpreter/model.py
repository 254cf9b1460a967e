"""The semantic interpreter of Celikyilmaz, Hakkani-Tür and Tur, for any number of facets."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
from sklearn.base import clone

from slu_prob.data import DataError, Record, RecordLike, as_record, as_records, words
from slu_prob.data.extra_fields import extract_named_facets
from slu_prob.data.lexicon import share_lexicons
from slu_prob.models.annotation.spans import Span, check_spans_length
from slu_prob.models.base import Model, as_seed, check_count
from slu_prob.models.base.folds import get_fold_groups, make_validation_masks
from slu_prob.models.boosting import BoostedStumps
from slu_prob.models.features.encoder import SentenceEncoder
from slu_prob.models.interpreter import upstream
from slu_prob.models.interpreter.cross_fitting import MIN_SPAN_PROBABILITY, tag_out_of_fold
from slu_prob.models.interpreter.document_store import DocumentStore
from slu_prob.models.interpreter.embedding import EmbeddingScorer
from slu_prob.models.interpreter.evidence import Evidence
from slu_prob.models.interpreter.explanation import Contribution, compute_contributions
from slu_prob.models.interpreter.features import (
    FEATURES,
    HYPOTHESIS_FEATURES,
    NONE,
    Examples,
    TokenizedText,
)
from slu_prob.models.interpreter.name_scorer import NameScorer
from slu_prob.models.interpreter.retrieval import RetrievalScorer
from slu_prob.models.interpreter.scorers import (
    FacetScorer,
    LanguageModelScorer,
    LinearScorer,
    TreeScorer,
)
from slu_prob.models.interpreter.selection import (
    ScoredValues,
    select_above_threshold,
    select_best_values,
)
from slu_prob.models.interpreter.stack import Stack
from slu_prob.models.lm import BackoffLM, KneserNeyLM, PitmanYorLM
from slu_prob.models.routing import Router
from slu_prob.models.taggers import HMMTagger, Tagger
from slu_prob.models.topic_tree import TopicTree

type Spans = Sequence[Sequence[Span]]

_SLOT_DEPENDENT_FEATURES = frozenset({"slot_type", "slot_value", "lm"})
_NON_BAYESIAN_FEATURES = frozenset({"linear", "retrieval"})
_BATCH_SIZE = 2048  # utterances per prediction batch

_logger = logging.getLogger(__name__)


class FacetInterpreter(Model):
    """Multi-label classifier of the facet values that an utterance states or implies.

    Parameters
    ----------
    features : collection of str or None
        Any of "lexical", "slot_type", "slot_value", "lm", "tree", "linear", "retrieval" and
        "name". None means all but "name", for text input.
    tagger : Tagger or None
        Slot tagger template. None means the router's default.
    language_model : BackoffLM or None
        Template for the "lm" features. None means Kneser-Ney bigrams.
    tree : TopicTree or None
        Template for the "tree" features. None means supervised, one chain, 4 sweeps.
    booster : BoostedStumps or None
        Booster template. None means up to 500 rounds at learning rate 0.1.
    encoder : SentenceEncoder or None
        Pretrained encoder whose embeddings provide additional scores.
    document_values : bool
        Whether to predict values that occur only in documents.
    n_folds : int
        Number of folds for out-of-fold features.
    random_state : int, RandomState or None
        Seed of the folds and the default templates.

    Attributes
    ----------
    values_ : dict of str to list of str
        Sorted values that can be predicted, by facet.
    router_ : Router or None
        Router that tags the slots, or None if slots are not used.
    slot_types_ : list of str
        Slot types of the router's tagger.
    uses_hypotheses_ : bool
        Whether most facet-labelled training records had ASR hypotheses.
    scorers_ : dict of str to dict of str to FacetScorer
        Fitted upstream models, by facet and name.
    stacks_ : dict of str to Stack
        Fitted combiners and booster, by facet.

    Notes
    -----
    Upstream models score each value. Log-linear combiners of those scores give the booster its
    initial margins, which stumps on the words, slots and scores then correct. Models fitted on the
    training utterances pass out-of-fold scores to the combiners and the booster. Templates are
    cloned and never fitted themselves; `default_templates` returns the defaults.

    If ``uses_hypotheses_`` is true, each model's scores are summed over a record's weighted
    hypotheses and slots are not used. The default features are then "lexical", "lm", "linear" and
    "name", plus "tree" and "retrieval" if there are documents. Otherwise the input is ``text``.

    Values that occur only in documents share the prior of the rarest utterance value. An empty
    text gets each value's smoothed training frequency.
    """

    def __init__(
        self,
        features: Collection[str] | None = None,
        tagger: Tagger | None = None,
        language_model: BackoffLM | None = None,
        tree: TopicTree | None = None,
        booster: BoostedStumps | None = None,
        encoder: SentenceEncoder | None = None,
        document_values: bool = True,
        n_folds: int = 5,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.features = features
        self.tagger = tagger
        self.language_model = language_model
        self.tree = tree
        self.booster = booster
        self.encoder = encoder
        self.document_values = document_values
        self.n_folds = n_folds
        self.random_state = random_state

    @staticmethod
    def default_templates(random_state: int = 0) -> dict[str, Any]:
        """Return the default templates, as a starting point for other settings.

        Parameters
        ----------
        random_state : int
            Seed of the tree and the booster.

        Returns
        -------
        dict of str to estimator
            Unfitted templates under the keys "language_model", "tree" and "booster". The tree runs
            one chain of 4 sweeps and stores two successive sweeps.
        """
        return {
            "language_model": KneserNeyLM(order=2),
            "tree": TopicTree(
                kind="supervised",
                n_sweeps=4,
                n_chains=1,
                keep_profiles=False,
                keep_state=False,
                random_state=random_state,
            ),
            # The initial margins are already accurate, so the booster takes small steps.
            "booster": BoostedStumps(
                max_rounds=500,
                learning_rate=0.1,
                smoothing=2.0,
                n_bins=32,
                random_state=random_state,
            ),
        }

    @classmethod
    def bayesian(cls, random_state: int = 0) -> Self:
        """Create an interpreter whose upstream models all have a posterior.

        Parameters
        ----------
        random_state : int
            Seed of the folds and the templates.

        Returns
        -------
        FacetInterpreter
            Unfitted interpreter with an HMM tagger, Pitman-Yor bigrams (one chain of 12 sweeps) and
            the topic tree, and without the "linear" and "retrieval" features.
        """
        templates = cls.default_templates(random_state) | {
            "tagger": HMMTagger(random_state=random_state),
            "language_model": PitmanYorLM(2, n_sweeps=12, n_chains=1, random_state=random_state),
        }
        features = tuple(name for name in FEATURES if name not in _NON_BAYESIAN_FEATURES)
        return cls(features, **templates, random_state=random_state)

    def fit(
        self,
        records: Iterable[RecordLike],
        documents: Iterable[RecordLike] | None = None,
        fitted_router: Router | None = None,
    ) -> Self:
        """Fit a model for each facet that at least one record is labelled for.

        Parameters
        ----------
        records : iterable of RecordLike
            Training utterances.
        documents : iterable of RecordLike, optional
            Additional texts, such as synopses, with the same facet names.
        fitted_router : Router, optional
            Router already fitted on ``records``. It is stored as ``router_``, and only its
            per-fold clones are fitted. They use its settings, and its tagger if ``tagger`` is None.

        Returns
        -------
        self
        """
        self.fit_transform(records, documents, fitted_router)
        return self

    def fit_transform(
        self,
        records: Iterable[RecordLike],
        documents: Iterable[RecordLike] | None = None,
        fitted_router: Router | None = None,
    ) -> dict[str, Evidence]:
        """Fit the model and return the out-of-fold evidence.

        Parameters
        ----------
        records, documents, fitted_router
            As for `fit`.

        Returns
        -------
        dict of str to Evidence
            By facet, the evidence on the positive-weight records that are labelled for it.
        """
        self._reset_fitted_state()
        self._check_settings()
        seed = as_seed(self.random_state)
        utterances = [record for record in share_lexicons(as_records(records)) if record.weight > 0]
        facets = _collect_facets(utterances)
        document_records = (
            [] if documents is None else extract_named_facets(as_records(documents), facets)
        )
        has_hypotheses = [record.has_hypotheses for record in utterances if record.facets]
        uses_hypotheses = 2 * sum(has_hypotheses) > len(has_hypotheses)
        features = self.features or upstream.get_default_features(
            uses_hypotheses, bool(document_records)
        )
        if "tree" not in features and not all(record.facets for record in document_records):
            _logger.warning("unlabelled documents are ignored: `features` lacks 'tree'")
        encoder = None if self.encoder is None else clone(self.encoder).fit()

        router, spans = None, cast(Spans, [()] * len(utterances))
        if (
            not uses_hypotheses
            and _SLOT_DEPENDENT_FEATURES & {*features}
            and any(r.slots for r in utterances)
        ):
            router, spans = self._fit_router(utterances, fitted_router, seed)
        slot_types = list(router.tagger_.slot_types_) if router and router.tagger_ else []
        texts, document_store = (
            _build_texts(utterances, spans, uses_hypotheses),
            DocumentStore(document_records),
        )
        templates = self._build_scorers(features, slot_types, encoder, seed)
        scorers, evidence, stacks = {}, {}, {}
        for facet in facets:
            unlabelled = document_store.get_examples(facet).unlabelled
            examples = Examples.of(facet, utterances, texts)._replace(unlabelled=unlabelled)
            document_scorers = upstream.fit_document_scorers(templates, document_store, facet)
            labels = upstream.collect_labels(
                examples, document_scorers if self.document_values else {}
            )
            groups = get_fold_groups(record for record in utterances if facet in record.facets)
            folds = make_validation_masks(groups, self.n_folds, seed)
            selected_templates = (
                templates if self.features else upstream.drop_expensive_scorers(templates, labels)
            )
            scorers[facet], scores = upstream.fit_utterance_scorers(
                selected_templates, document_scorers, examples, labels, folds
            )
            evidence[facet] = Evidence(examples.texts, labels, slot_types, scores)
            stacks[facet] = Stack(sorted(features), self._get_template("booster", seed)).fit(
                evidence[facet], examples.targets(labels), examples.weights, groups
            )
        self.router_, self.slot_types_, self.uses_hypotheses_ = router, slot_types, uses_hypotheses
        self.scorers_, self.stacks_ = scorers, stacks
        self.values_ = {
            facet: facet_evidence.labels[:-1] for facet, facet_evidence in evidence.items()
        }
        return evidence

    def transform(
        self, records: Iterable[RecordLike], spans: Spans | None = None
    ) -> dict[str, Evidence]:
        """Compute the upstream models' scores.

        Parameters
        ----------
        records, spans
            As for `predict_proba`.

        Returns
        -------
        dict of str to Evidence
            Evidence on ``records``, by facet.
        """
        texts = self._prepare_texts(records, spans)
        return {facet: self._compute_evidence(facet, texts) for facet in self.values_}

    def predict_proba(
        self, records: Iterable[RecordLike], spans: Spans | None = None
    ) -> dict[str, np.ndarray]:
        """Predict the probability of each facet value.

        Parameters
        ----------
        records : iterable of RecordLike
            Input utterances.
        spans : sequence of sequence of Span, optional
            Precomputed slot spans, to avoid tagging twice: ``router_.predict_spans(records, p)``
            with ``p`` at most `MIN_SPAN_PROBABILITY`.

        Returns
        -------
        dict of str to ndarray of shape (n_records, n_values)
            Probabilities by facet, with columns ordered as ``values_[facet]``. A record may have
            several values or none, so rows need not sum to one.
        """
        return {facet: p.mean(axis=0) for facet, p in self.predict_draws(records, spans).items()}

    def predict_draws(
        self, records: Iterable[RecordLike], spans: Spans | None = None
    ) -> dict[str, np.ndarray]:
        """Predict probabilities under each posterior draw of the upstream models.

        Parameters
        ----------
        records, spans
            As for `predict_proba`.

        Returns
        -------
        dict of str to ndarray of shape (n_draws, n_records, n_values)
            Probabilities by facet. Their mean over draws is `predict_proba`.
        """
        return {facet: p[..., :-1] for facet, p in self.label_draws(records, spans).items()}

    def spread(
        self, records: Iterable[RecordLike], spans: Spans | None = None
    ) -> dict[str, np.ndarray]:
        """Compute the standard deviation of `predict_draws` over draws.

        Parameters
        ----------
        records, spans
            As for `predict_proba`.

        Returns
        -------
        dict of str to ndarray of shape (n_records, n_values)
            Standard deviations by facet. They omit the uncertainty of the combiners and booster.
        """
        return {facet: p.std(axis=0) for facet, p in self.predict_draws(records, spans).items()}

    def predict(
        self, records: Iterable[RecordLike], spans: Spans | None = None
    ) -> list[dict[str, ScoredValues]]:
        """Predict each record's facet values.

        Parameters
        ----------
        records, spans
            As for `predict_proba`.

        Returns
        -------
        list of dict of str to list of (str, float)
            For each record and facet, (value, probability) pairs in descending probability.

        Notes
        -----
        The list is empty if `NONE` is more probable than the best value. Otherwise it holds the
        best value and any other with probability above 0.5. If ``uses_hypotheses_`` is true, it
        holds each value that is probable enough to increase the expected F1.
        """
        return self.choose(self.label_draws(records, spans))

    def score(self, records: Iterable[RecordLike], y: None = None) -> float:
        """Return one minus the facet error rate, averaged over the labelled facets.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances with reference facet values.
        y : None
            Ignored.

        Returns
        -------
        float
            Mean accuracy of the top prediction.
        """
        references, is_correct = as_records(records), dict[str, list[bool]]()
        for record, prediction in zip(references, self.predict(references), strict=True):
            for facet in sorted(prediction.keys() & record.facets.keys()):
                predicted, expected = prediction[facet], record.facets[facet]
                is_correct.setdefault(facet, []).append(
                    predicted[0][0] in expected if predicted else not expected
                )
        if not is_correct:
            raise DataError("cannot score: no record is labelled for a facet of this model")
        return float(np.mean([np.mean(flags) for flags in is_correct.values()]))

    def label_draws(
        self, records: Iterable[RecordLike], spans: Spans | None = None
    ) -> dict[str, np.ndarray]:
        """Return `predict_draws` with the probability of `NONE` as an additional last column.

        Parameters
        ----------
        records, spans
            As for `predict_proba`.

        Returns
        -------
        dict of str to ndarray of shape (n_draws, n_records, n_values + 1)
            Probabilities by facet.
        """
        texts = self._prepare_texts(records, spans)
        batches = [
            texts[start : start + _BATCH_SIZE] for start in range(0, len(texts) or 1, _BATCH_SIZE)
        ]
        return {
            facet: np.hstack(
                [stack.predict_draws(self._compute_evidence(facet, batch)) for batch in batches]
            )
            for facet, stack in self.stacks_.items()
        }

    def choose(self, draws: Mapping[str, np.ndarray]) -> list[dict[str, ScoredValues]]:
        """Apply the decision rule of `predict` to precomputed probabilities.

        Parameters
        ----------
        draws : mapping of str to ndarray of shape (n_draws, n_records, n_values + 1)
            Output of `label_draws`, or weighted sums of its rows.

        Returns
        -------
        list of dict of str to list of (str, float)
            As for `predict`.
        """
        self._require_fitted()
        by_facet = [
            [self._decision_rule(values, row) for row in draws[facet].mean(axis=0)]
            for facet, values in self.values_.items()
        ]
        return [dict(zip(self.values_, row, strict=True)) for row in zip(*by_facet, strict=True)]

    def explain(
        self,
        record: RecordLike,
        spans: Sequence[Span] | None = None,
        values: Mapping[str, Sequence[str]] | None = None,
    ) -> dict[str, dict[str, list[Contribution]]]:
        """Decompose the log-odds of facet values into additive contributions.

        Parameters
        ----------
        record : RecordLike
            Input utterance.
        spans : sequence of Span, optional
            Precomputed slot spans of ``record``.
        values : mapping of str to sequence of str, optional
            Values to explain by facet, with "" for `NONE`. The default is the predicted values.

        Returns
        -------
        dict of str to dict of str to list of Contribution
            Contributions by facet and value, in descending magnitude.
        """
        texts = self._prepare_texts([as_record(record)], None if spans is None else [spans])
        for facet, requested in (values or {}).items():
            if facet not in self.values_:
                raise ValueError(
                    f"unknown facet {facet!r} in `values`; choose from {', '.join(self.values_)}"
                )
            if isinstance(requested, str) or set(requested) - {*self.values_[facet], NONE}:
                raise ValueError(
                    f"`values[{facet!r}]` must be a list of the facet's values, not {requested!r}"
                )
        explanations = {}
        for facet in self.values_ if values is None else values:
            stack, evidence = self.stacks_[facet], self._compute_evidence(facet, texts)
            predicted = dict(
                self._decision_rule(self.values_[facet], stack.predict_proba(evidence)[0])
            )
            labels = list(predicted or [NONE]) if values is None else values[facet]
            explanations[facet] = compute_contributions(
                stack, self.scorers_[facet], evidence, labels
            )
        return explanations

    @property
    def samplers(self) -> dict[str, Any]:
        """The upstream models with a posterior, by name: "genre_tree", "genre_lm_utterances"..."""
        self._require_fitted()
        return {
            f"{facet}_{name}": model
            for facet, scorers in self.scorers_.items()
            for name, model in upstream.get_posterior_models(scorers).items()
        }

    @property
    def _decision_rule(self) -> Callable[[list[str], np.ndarray], ScoredValues]:
        return select_above_threshold if self.uses_hypotheses_ else select_best_values

    def _get_template(self, name: str, seed: int) -> Any:
        return getattr(self, name) or self.default_templates(seed)[name]

    def _prepare_texts(
        self, records: Iterable[RecordLike], spans: Spans | None
    ) -> list[TokenizedText]:
        self._require_fitted()
        utterances = as_records(records)
        check_spans_length(spans, len(utterances))
        if self.router_ is None:
            spans = [()] * len(utterances)
        elif spans is None:
            spans = self.router_.predict_spans(utterances, MIN_SPAN_PROBABILITY)
        filtered_spans = [
            [s for s in record_spans if s.probability >= MIN_SPAN_PROBABILITY]
            for record_spans in spans
        ]
        return _build_texts(utterances, filtered_spans, self.uses_hypotheses_)

    def _compute_evidence(self, facet: str, texts: list[TokenizedText]) -> Evidence:
        labels = [*self.values_[facet], NONE]
        scores = {name: s.score(texts, labels) for name, s in self.scorers_[facet].items()}
        return Evidence(texts, labels, self.slot_types_, scores)

    def _check_settings(self) -> None:
        features, valid_features = (
            self.features,
            tuple(dict.fromkeys(FEATURES + HYPOTHESIS_FEATURES)),
        )
        if features is not None and (
            isinstance(features, str) or not features or set(features) - {*valid_features}
        ):
            raise ValueError(
                f"features must be a non-empty subset of {valid_features}, not {features!r}"
            )
        check_count("n_folds", self.n_folds, 2)
        if not isinstance(self.document_values, bool):
            raise ValueError(f"document_values must be a bool, not {self.document_values!r}")

    def _fit_router(
        self, records: list[Record], fitted_router: Router | None, seed: int
    ) -> tuple[Router, Spans]:
        """Return the router fitted on all ``records``, and each record's out-of-fold spans."""
        router = fitted_router or Router(tagger=self.tagger, random_state=seed).fit(records)
        folds = make_validation_masks(get_fold_groups(records), self.n_folds, seed)
        return router, tag_out_of_fold(router, self.tagger or router.tagger, records, folds)

    def _build_scorers(
        self,
        features: Collection[str],
        slot_types: list[str],
        encoder: SentenceEncoder | None,
        seed: int,
    ) -> dict[str, FacetScorer]:
        """Return an unfitted scorer for each selected feature set that has one."""
        all_scorers = {
            "lm": LanguageModelScorer(self._get_template("language_model", seed), slot_types),
            "tree": TreeScorer(self._get_template("tree", seed)),
            "linear": LinearScorer(seed),
            "retrieval": RetrievalScorer(),
            "name": NameScorer(),
        }
        selected = {name: scorer for name, scorer in all_scorers.items() if name in features}
        return selected if encoder is None else selected | {"encoder": EmbeddingScorer(encoder)}


def _build_texts(records: list[Record], spans: Spans, uses_hypotheses: bool) -> list[TokenizedText]:
    return list(
        map(TokenizedText.from_hypotheses, records)
        if uses_hypotheses
        else map(TokenizedText.from_record, records, spans)
    )


def _collect_facets(utterances: list[Record]) -> list[str]:
    facets = sorted({facet for record in utterances for facet in record.facets})
    if not facets:
        raise DataError("no record has facets and a positive weight")
    for facet in facets:
        if not any(words(record.text) for record in utterances if facet in record.facets):
            raise DataError(f"every record that is labelled for {facet!r} has an empty text")
    return facets
