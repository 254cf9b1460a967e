"""`IntentClassifier`: calibrated probabilities, rankings and decisions from any scorer."""

import logging
from collections.abc import Iterable
from copy import copy
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, get_args

import numpy as np
from sklearn.base import ClassifierMixin, clone

from slu_prob.data import DataError, Record, RecordLike, as_records, words
from slu_prob.data.formats.cells import to_builtin
from slu_prob.data.limits import MAX_INTENTS, check_label_count
from slu_prob.models.base import Model, as_seed, check_count, check_positive
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.base.folds import get_fold_groups, make_validation_masks
from slu_prob.models.bayesian import Pointwise, check_overlap, compute_digest, hash_texts
from slu_prob.models.calibration import Calibrator
from slu_prob.models.features.encoder import SentenceEncoder
from slu_prob.models.intent.features import IntentFeatureExtractor
from slu_prob.models.intent.posterior import PosteriorScorer
from slu_prob.models.intent.scope import ScopeDetector, is_out_of_scope
from slu_prob.models.intent.scorers import CosineScorer, IntentScorer, MarginScorer
from slu_prob.models.progress import start_task

if TYPE_CHECKING:
    from xarray import DataTree

type ClassifierKind = Literal["svm", "tfidf", "bayesian"]
type Intents = Iterable[str | int | None]

_N_FOLDS = 5
_TARGET_VALIDATION_SIZE = 800  # utterances, for fitting the temperature
_MIN_CORRECTION_SAMPLES = 200  # validation utterances needed for an input-dependent temperature
_SINGLETON_WARNING_THRESHOLD = 50  # number of intents, if all have exactly one example
_MAX_OUT_OF_SCOPE_PROBABILITY = 0.5  # cap on the best intent's probability if out of scope

_logger = logging.getLogger(__name__)


class Decision(NamedTuple):
    """The best known intent of an utterance, with its rejection flags.

    Attributes
    ----------
    name : str
        Most probable intent.
    probability : float
        Its calibrated probability, capped at 0.5 if ``out_of_scope``.
    unclear : bool
        Whether the second intent has at least ``unclear_ratio`` times the best probability.
    out_of_scope : bool
        Whether the relevance is below the threshold.
    """

    name: str
    probability: float
    unclear: bool
    out_of_scope: bool


class Candidate(NamedTuple):
    """One entry in a ranking of intents.

    Attributes
    ----------
    name : str
        Intent.
    probability : float
        Calibrated probability.
    likelihood : float
        Cosine similarity for "tfidf", otherwise the probability.
    gap : float
        Relative decrease in ``likelihood`` from the previous entry; 0 for the first.
    close : bool
        Whether the probability is at least ``unclear_ratio`` times the best.
    """

    name: str
    probability: float
    likelihood: float
    gap: float
    close: bool


class IntentClassifier(ClassifierMixin, Model):  # type: ignore[misc]
    """A calibrated intent classifier over text and dialogue state, with out-of-scope detection.

    Parameters
    ----------
    kind : {"svm", "tfidf", "bayesian"}
        Linear SVM, TF-IDF cosine, or variational softmax regression.
    cost : float
        The SVM's C; smaller values regularise more.
    prior_scale : float
        For "bayesian", the standard deviation of each weight's zero-mean normal prior.
    n_components : int
        For "bayesian", the number of singular vectors of the top 12,000 n-grams.
    encoder : SentenceEncoder or None
        Encoder whose embeddings are appended to the features; not for "tfidf".
    min_relevance : float or None
        Out-of-scope threshold; None uses the fitted `min_relevance_`, 0 rejects nothing.
    unclear_ratio : float
        Second-best to best probability ratio from which a request is unclear.
    random_state : int, RandomState or None
        Seed for the folds and the solver.

    Attributes
    ----------
    classes_ : ndarray of shape (n_intents,)
        Sorted intents; integers if `fit` received integers.
    intents_ : list of str
        The same intents as strings.
    min_relevance_ : float
        Relevance threshold fitted on the validation folds.
    calibrator_ : Calibrator
        Mapping from scores to probabilities.

    Notes
    -----
    "svm" uses word 1-2-grams and character 2-4-grams. "tfidf" is the action classifier of
    Ekanadham and Huerta: the cosine between the word 1-3-grams of the utterance and of each
    intent. Probabilities are a softmax of the scores, at a temperature fitted on validation folds.

    Records with the intent "out_of_scope" or "oos" train the out-of-scope detector, and do not
    form a class. ``set_params`` can change ``min_relevance`` and ``unclear_ratio`` on a fitted
    model.
    """

    def __init__(
        self,
        kind: ClassifierKind = "svm",
        *,
        cost: float = 1.0,
        prior_scale: float = 5.0,
        n_components: int = 256,
        encoder: SentenceEncoder | None = None,
        min_relevance: float | None = None,
        unclear_ratio: float = 0.5,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kind = kind
        self.cost = cost
        self.prior_scale = prior_scale
        self.n_components = n_components
        self.encoder = encoder
        self.min_relevance = min_relevance
        self.unclear_ratio = unclear_ratio
        self.random_state = random_state

    def fit(self, records: Iterable[RecordLike], intents: Intents | None = None) -> Self:
        """Fit the scorer, the out-of-scope detector and the calibrator.

        Parameters
        ----------
        records : iterable of RecordLike
            Training records or texts. Those without an intent or with weight 0 are skipped.
        intents : iterable of str, int or None, optional
            Labels that replace the records' intents. With integers, `classes_` and `predict` are
            integers too, but the ``name`` of a decision or candidate is always a string.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        seed = as_seed(self.random_state)
        scorer = self._build_scorer(seed)
        self._check_thresholds()
        intent_list = _validate_intents(intents)
        labelled = _select_labelled(as_records(records), intent_list)
        has_integer_labels = intent_list is not None and not any(
            isinstance(intent, str) for intent in intent_list
        )
        names = {str(r.intent) for r in labelled if not is_out_of_scope(r.intent)}
        classes = sorted(names, key=int if has_integer_labels else str)
        _check_classes(classes, len(labelled))
        labels = _encode_labels(labelled, classes)
        targets, in_scope = np.equal.outer(labels, np.arange(len(classes))), labels >= 0
        weights = np.array([record.weight for record in labelled])
        folds = make_validation_masks(
            get_fold_groups(labelled), _N_FOLDS, seed, _TARGET_VALIDATION_SIZE
        )
        extractor = IntentFeatureExtractor(
            scorer.create_vectorizer(), self.encoder and clone(self.encoder).fit()
        )
        rows = extractor.fit_transform(labelled)
        advance = start_task("Fitting intents", len(folds) + 1)
        scorer.prepare_features(rows.features)

        def fit_models(weights: np.ndarray) -> tuple[IntentScorer, ScopeDetector]:
            detector = ScopeDetector(seed).fit(
                rows, targets, weights, len(extractor.ngrams.features_)
            )
            return copy(scorer).fit(rows.features, targets, weights * in_scope), detector

        def validate_fold(fold: np.ndarray) -> tuple[np.ndarray, Any, Any]:
            # Skip intents missing from this fold's training set, since the final model has them.
            if not (validation_mask := fold & in_scope & np.isin(labels, labels[~fold])).any():
                return validation_mask, 0, 0
            (fold_scorer, detector), validation_rows = (
                fit_models(weights * ~fold),
                rows.select_validation_rows(validation_mask, ~fold),
            )
            fold_scores = fold_scorer.compute_scores(validation_rows.features)
            return (
                validation_mask,
                fold_scores,
                detector.compute_relevance(validation_rows, fold_scores, extractor, fold_scorer),
            )

        scores, relevance = np.zeros(targets.shape), np.zeros(len(labelled))
        is_validated = np.zeros(len(labelled), bool)
        for validation_mask, *fold_results in map_jobs(validate_fold, folds, advance):
            scores[validation_mask], relevance[validation_mask] = fold_results
            is_validated |= validation_mask
        self.scorer_, self.scope_detector_ = fit_models(weights)
        self.feature_extractor_, self.intents_, self.data_digest_ = (
            extractor,
            classes,
            _hash_records(labelled),
        )
        if self.kind == "bayesian":
            self.text_hashes_ = hash_texts(words(record.text) for record in labelled)
        if has_integer_labels:
            self.integer_classes_ = np.array(list(map(int, classes)))
        self.min_relevance_ = self.scope_detector_.compute_threshold(relevance[is_validated])
        self.uses_correction_ = scorer.has_correction and bool(
            is_validated.sum() >= _MIN_CORRECTION_SAMPLES
        )
        self.calibrator_ = Calibrator(exclusive=True, scale=scorer.default_scale).fit(
            self._build_calibrator_inputs(scores[is_validated]),
            targets[is_validated],
            weights[is_validated],
        )
        advance(1)
        return self

    def check_settings(self) -> None:
        """Raise ValueError if a parameter is invalid, as `fit` would, without needing data."""
        self._build_scorer(0)
        self._check_thresholds()

    @property
    def classes_(self) -> np.ndarray:
        """The intents, in the order of the columns of `predict_proba`."""
        self._require_fitted()
        return getattr(self, "integer_classes_", np.array(self.intents_, dtype=object))

    def decision_function(self, records: Iterable[RecordLike]) -> np.ndarray:
        """Compute the uncalibrated scores.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to score.

        Returns
        -------
        ndarray of shape (n_records, n_intents)
            Margins for "svm", log cosines for "tfidf", or log probabilities for "bayesian".
        """
        self._require_fitted()
        return self.scorer_.compute_scores(
            self.feature_extractor_.transform(as_records(records)).features
        )

    def predict_proba(self, records: Iterable[RecordLike]) -> np.ndarray:
        """Predict calibrated intent probabilities.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to classify.

        Returns
        -------
        ndarray of shape (n_records, n_intents)
            Probabilities, which are uniform for a text with no known feature.
        """
        return self._calibrate_scores(self.decision_function(records))

    def predict(self, records: Iterable[RecordLike]) -> np.ndarray:
        """Predict the most probable intent of each record.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to classify.

        Returns
        -------
        ndarray of shape (n_records,)
            Elements of `classes_`.
        """
        return np.asarray(self.classes_[self.decision_function(records).argmax(axis=1)])

    def score(
        self, records: Iterable[RecordLike], intents: Intents | None = None, **weights: Any
    ) -> float:
        """Return the intent accuracy.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to classify.
        intents : iterable of str or int, optional
            Reference labels. If None, the records that have an in-scope intent are scored.
        **weights
            Passed to scikit-learn's ``score`` if ``intents`` is set, e.g. ``sample_weight``.

        Returns
        -------
        float
            Fraction of correct predictions.
        """
        if intents is not None:
            return float(super().score(records, intents, **weights))
        gold = [
            r for r in _select_labelled(as_records(records), None) if not is_out_of_scope(r.intent)
        ]
        return float(np.mean(self.predict(gold).astype(str) == [r.intent for r in gold]))

    def rank(
        self,
        records: Iterable[RecordLike],
        probabilities: np.ndarray | None = None,
        k: int | None = None,
    ) -> list[list[Candidate]]:
        """Rank the intents of each record.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to classify.
        probabilities : ndarray of shape (n_records, n_intents), optional
            Revised probabilities, which replace both `predict_proba` and the likelihoods.
        k : int, optional
            Maximum number of intents per record; None returns all.

        Returns
        -------
        list of list of Candidate
            Candidates of each record, best first.
        """
        self._require_fitted()
        check_count("k", k, allow_none=True)
        if probabilities is None:
            scores = self.decision_function(records)
            probabilities = self._calibrate_scores(scores)
            likelihoods = self.scorer_.compute_likelihoods(scores, probabilities)
        else:
            likelihoods = probabilities
        order = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
        ranked, sorted_likelihoods = (
            np.take_along_axis(array, order, 1) for array in (probabilities, likelihoods)
        )
        previous = np.c_[sorted_likelihoods[:, :1], sorted_likelihoods[:, :-1]]
        gaps = np.divide(
            previous - sorted_likelihoods,
            previous,
            out=np.zeros(sorted_likelihoods.shape),
            where=previous > 0,
        )
        names = np.array(self.intents_, dtype=object)
        columns = names[order], ranked, sorted_likelihoods, gaps, self._is_close_to_best(ranked)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [list(map(Candidate, *row)) for row in rows]

    def relevance(self, records: Iterable[RecordLike]) -> np.ndarray:
        """Measure each record's similarity to the in-scope training utterances.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to score.

        Returns
        -------
        ndarray of shape (n_records,)
            0 for an unrelated text, and 1 or more for one that is clearly in scope.
        """
        return self._score_with_relevance(records)[1]

    def assess(self, records: Iterable[RecordLike]) -> tuple[np.ndarray, np.ndarray]:
        """Predict intent probabilities and out-of-scope flags in one pass.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_records, n_intents)
            As from `predict_proba`.
        out_of_scope : ndarray of shape (n_records,)
            Whether the relevance is below the threshold.
        """
        self._check_thresholds()
        scores, relevance = self._score_with_relevance(records)
        threshold = self.min_relevance_ if self.min_relevance is None else self.min_relevance
        return self._calibrate_scores(scores), relevance < threshold

    def decide(self, records: Iterable[RecordLike]) -> list[Decision]:
        """Predict each record's best intent, and whether it is unclear or out of scope.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to classify.

        Returns
        -------
        list of Decision
            One decision per record.
        """
        return self.decisions(*self.assess(records))

    def decisions(self, probabilities: np.ndarray, out_of_scope: np.ndarray) -> list[Decision]:
        """Convert the output of `assess`, possibly revised, to decisions.

        Parameters
        ----------
        probabilities : ndarray of shape (n_records, n_intents)
            Intent probabilities.
        out_of_scope : ndarray of shape (n_records,)
            Out-of-scope flags.

        Returns
        -------
        list of Decision
            One decision per record.
        """
        self._require_fitted()
        max_probs = np.minimum(
            probabilities.max(axis=1), np.where(out_of_scope, _MAX_OUT_OF_SCOPE_PROBABILITY, 1)
        )
        unclear = self._is_close_to_best(probabilities).sum(axis=1) > 1
        names = [self.intents_[column] for column in probabilities.argmax(axis=1)]
        return list(
            map(Decision, names, max_probs.tolist(), unclear.tolist(), out_of_scope.tolist())
        )

    def pointwise(
        self,
        records: Iterable[RecordLike],
        intents: Intents | None = None,
        *,
        n_draws: int = 500,
    ) -> Pointwise:
        """Compute the pointwise log-likelihood for `compare`; requires ``kind="bayesian"``.

        Parameters
        ----------
        records : iterable of RecordLike
            Labelled records. Out-of-scope ones are omitted.
        intents : iterable of str, int or None, optional
            Labels that replace the records' intents.
        n_draws : int
            Number of posterior draws.

        Returns
        -------
        Pointwise
            Log-likelihoods of shape (1, n_draws, n_items), multiplied by the record weights. The
            method is "loo" for the training records, and "held-out" for any others.
        """
        posterior, labelled = (
            self._require_posterior(n_draws),
            _select_labelled(as_records(records), intents),
        )
        items = [record for record in labelled if not is_out_of_scope(record.intent)]
        if unknown := {str(record.intent) for record in items}.difference(self.intents_):
            raise DataError(f"the model was not trained on the intent {min(unknown)!r}")
        features, labels = (
            self.feature_extractor_.transform(items).features,
            _encode_labels(items, self.intents_),
        )
        log_likelihood = posterior.log_likelihood(features, labels, n_draws) * [
            r.weight for r in items
        ]
        pointwise = Pointwise(
            "held-out", log_likelihood[None], self.data_digest_, compute_digest(self.intents_)
        )
        if _hash_records(labelled) == self.data_digest_:
            return pointwise._replace(method="loo")
        check_overlap(self, [words(record.text) for record in items])
        return pointwise

    def to_datatree(
        self,
        records: Iterable[RecordLike] | None = None,
        intents: Intents | None = None,
        *,
        log_likelihood: bool = False,
        n_draws: int = 500,
    ) -> "DataTree":
        """Export posterior draws of the weights for ArviZ; requires ``kind="bayesian"``.

        Parameters
        ----------
        records, intents : iterable, optional
            Training data as passed to `fit`; required for ``log_likelihood``.
        log_likelihood : bool
            Whether to include each in-scope record's log-likelihood, multiplied by its weight.
        n_draws : int
            Number of posterior draws.

        Returns
        -------
        DataTree
            Independent variational draws stored as one chain, so R-hat and ESS do not apply.
        """
        from arviz_base import from_dict

        groups = {
            "posterior": {"weights": self._require_posterior(n_draws).sample_weights(n_draws)[None]}
        }
        if log_likelihood:
            pointwise = (
                None if records is None else self.pointwise(records, intents, n_draws=n_draws)
            )
            if pointwise is None or pointwise.method != "loo":
                raise DataError(
                    "`log_likelihood=True` requires the records that the model was fitted to"
                )
            groups["log_likelihood"] = {"text": pointwise.log_likelihood}
        dims = {"weights": ["component", "intent"], "text": ["item"]}
        tree: DataTree = from_dict(groups, dims=dims, coords={"intent": self.intents_})
        tree.attrs["inference"] = "mean-field variational: independent draws, not a Markov chain"
        return tree

    def _require_posterior(self, n_draws: int) -> PosteriorScorer:
        self._require_fitted()
        check_count("n_draws", n_draws)
        if not isinstance(self.scorer_, PosteriorScorer):
            raise ValueError('only an IntentClassifier of kind "bayesian" has a posterior')
        return self.scorer_

    def _score_with_relevance(self, records: Iterable[RecordLike]) -> tuple[np.ndarray, np.ndarray]:
        self._require_fitted()
        rows = self.feature_extractor_.transform(as_records(records))
        scores = self.scorer_.compute_scores(rows.features)
        return scores, self.scope_detector_.compute_relevance(
            rows, scores, self.feature_extractor_, self.scorer_
        )

    def _calibrate_scores(self, scores: np.ndarray) -> np.ndarray:
        return self.calibrator_.predict_proba(self._build_calibrator_inputs(scores))

    def _build_calibrator_inputs(self, scores: np.ndarray) -> np.ndarray:
        if not self.uses_correction_:
            return scores
        return np.array([scores, self.scorer_.compute_correction(scores)]).transpose(1, 2, 0)

    def _is_close_to_best(self, probabilities: np.ndarray) -> np.ndarray:
        self._check_thresholds()
        max_probs = probabilities.max(axis=1, keepdims=True)
        return np.asarray(probabilities >= self.unclear_ratio * max_probs)

    def _check_thresholds(self) -> None:
        if not 0 < self.unclear_ratio <= 1:
            raise ValueError(f"unclear_ratio must be in (0, 1], not {self.unclear_ratio!r}")
        if self.min_relevance is not None and not self.min_relevance >= 0:
            raise ValueError(f"min_relevance must be None or >= 0, not {self.min_relevance!r}")

    def _build_scorer(self, seed: int) -> IntentScorer:
        check_positive("cost", self.cost)
        check_positive("prior_scale", self.prior_scale)
        check_count("n_components", self.n_components)
        match self.kind:
            case "svm":
                return MarginScorer(self.cost, seed)
            case "bayesian":
                return PosteriorScorer(self.prior_scale, self.n_components, seed)
            case "tfidf" if self.encoder is not None:
                raise ValueError('`encoder` must be None when `kind` is "tfidf"')
            case "tfidf":
                return CosineScorer()
        raise ValueError(
            f"kind must be one of {get_args(ClassifierKind.__value__)}, not {self.kind!r}"
        )


def _check_classes(classes: list[str], n_examples: int) -> None:
    check_label_count(classes, MAX_INTENTS, "intents")
    if len(classes) == n_examples >= _SINGLETON_WARNING_THRESHOLD:
        _logger.warning(
            "each of the %d examples has a unique intent, such as %r; the intents may be IDs",
            n_examples,
            classes[0],
        )


def _validate_intents(intents: Intents | None) -> list[str | int | None] | None:
    if intents is None:
        return None
    intent_list = [intents] if isinstance(intents, str) else list(map(to_builtin, intents))
    if invalid := [
        intent
        for intent in intent_list
        if not (isinstance(intent, str | None) or type(intent) is int)
    ]:
        raise DataError(f"an intent must be a string or an integer, not {invalid[0]!r}")
    return list(intent_list)


def _select_labelled(records: list[Record], intents: Intents | None) -> list[Record]:
    if (intent_list := _validate_intents(intents)) is not None:
        if len(intent_list) != len(records):
            raise DataError(f"got {len(intent_list)} intents for {len(records)} records")
        names = (None if intent is None else str(intent) for intent in intent_list)
        records = [record.replace(intent=name) for record, name in zip(records, names, strict=True)]
    labelled = [record for record in records if record.intent is not None and record.weight > 0]
    if not labelled:
        raise DataError("no record has an intent and a weight above zero")
    if all(is_out_of_scope(record.intent) for record in labelled):
        raise DataError(
            "every record with an intent is out of scope; at least one must be in scope"
        )
    return labelled


def _encode_labels(records: list[Record], intents: list[str]) -> np.ndarray:
    """Return each record's index in ``intents``, or -1 if it is out of scope."""
    columns = {intent: column for column, intent in enumerate(intents)}
    return np.array([columns.get(str(record.intent), -1) for record in records])


def _hash_records(records: list[Record]) -> str:
    return compute_digest(sorted((r.text, str(r.intent), r.state, r.weight) for r in records))
