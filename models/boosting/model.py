"""Real AdaBoost.MH as a scikit-learn estimator."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array, issparse

from slu_prob.data import DataError
from slu_prob.models.base import Model, as_seed, check_count, check_positive
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.base.folds import make_validation_masks
from slu_prob.models.boosting.candidates import find_candidates
from slu_prob.models.boosting.explanation import MarginExplanation, aggregate_votes
from slu_prob.models.boosting.training import ROUNDS_PER_CHUNK, BoostingTrainer, build_rate_schedule
from slu_prob.models.calibration import Calibrator
from slu_prob.models.progress import start_task

_N_FOLDS = 5
_TARGET_VALIDATION_SIZE = 1500
_MAX_LOSS_RATIO = 0.998  # an improvement must reduce the validation loss by 0.2%
_LOG_ODDS_SCALE = 2.0  # exponential loss is minimised at half the log-odds
_BATCH_SIZE = 2048  # examples scored at once


class BoostedStumps(Model):
    """Real AdaBoost.MH on decision stumps (Schapire and Singer, "BoosTexter").

    Parameters
    ----------
    n_rounds : int or None
        Number of stumps; None selects it on validation folds.
    max_rounds : int
        Upper bound on the selected rounds; increase if `n_rounds_` reaches it.
    learning_rate : float
        Shrinkage factor on every vote; BoosTexter uses 1.
    smoothing : float
        Pseudocount for and against each label on each side of a stump.
    n_bins : int
        Maximum number of thresholds per column.
    calibrate : bool
        Calibrate on validation folds; otherwise use the often overconfident `sigmoid(2 * margin)`.
    random_state : int, RandomState or None
        Seed for the validation folds.

    Attributes
    ----------
    n_rounds_, n_features_in_ : int
        Number of boosting rounds, and of input columns.
    columns_, signs_, thresholds_ : ndarray of shape (n_stumps,)
        A stump is active if ``sign * X[:, column] > threshold``.
    votes_ : ndarray of shape (n_stumps, n_labels)
        Margins that each stump adds when it is active.
    bias_ : ndarray of shape (n_labels,)
        Margins when no stump is active.
    calibrator_ : Calibrator
        Platt scaling, with one slope and shift for all labels. Multiplying a contribution by
        ``calibrator_.scales_[0]`` converts it to log-odds.

    Notes
    -----
    A binary column has one candidate stump, its presence. Any other has thresholds at its
    quantiles. Each round selects the best stump over all labels, and both of its sides vote on
    every label. A round updates only the examples that satisfy the stump.

    Of five folds, as many are used as provide 1,500 validation examples. The calibrated log loss
    is compared at multiples of 50 rounds, until doubling the rounds gains less than 0.2%. With an
    ``offset``, zero rounds can be selected. A fixed ``n_rounds`` with ``calibrate=False`` takes
    one boosting run instead of two to six.
    """

    def __init__(
        self,
        n_rounds: int | None = None,
        max_rounds: int = 1000,
        learning_rate: float = 0.5,
        smoothing: float = 0.1,
        n_bins: int = 64,
        calibrate: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_rounds = n_rounds
        self.max_rounds = max_rounds
        self.learning_rate = learning_rate
        self.smoothing = smoothing
        self.n_bins = n_bins
        self.calibrate = calibrate
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        Y: Any,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the stumps and the calibrator.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_examples, n_features)
            Features.
        Y : array-like or sparse matrix of shape (n_examples, n_labels)
            Binary labels.
        sample_weight : array-like of shape (n_examples,), optional
            Example counts; 0 omits an example. Do not normalise them to sum to 1, or smoothing
            and the calibration prior will dominate the data.
        offset : array-like of shape (n_examples, n_labels), optional
            Initial margins, such as half of another model's log-odds.
        groups : array-like of shape (n_examples,), optional
            Group labels. The examples of a group share a fold of the internal cross-validation.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        self._check_settings()
        features, targets, weights = _validate_data(X, Y, sample_weight)
        group_ids = np.arange(len(targets)) if groups is None else np.asarray(groups)
        if group_ids.shape != weights.shape:
            raise DataError(f"groups has shape {group_ids.shape}, not {weights.shape}")
        has_weight = weights > 0
        group_ids = group_ids[has_weight]
        initial_margins = _validate_offset(offset, targets.shape)[has_weight]
        features, targets, weights = features[has_weight], targets[has_weight], weights[has_weight]
        candidates = find_candidates(features, self.n_bins // 2)
        trainer = BoostingTrainer(candidates, self.n_bins // 2, targets, self.smoothing)

        n_rounds, calibrator = self.n_rounds or 1, None
        if len(np.unique(group_ids)) > 1 and (self.calibrate or self.n_rounds is None):
            n_rounds, calibrator = self._cross_validate(
                trainer, targets, weights, initial_margins, group_ids
            )
        if calibrator is None or not self.calibrate:
            calibrator = Calibrator(scale=_LOG_ODDS_SCALE).fit([], [])

        rates = build_rate_schedule(n_rounds, self.learning_rate)
        _, stumps = trainer.run(weights, initial_margins, rates, start_task("Boosting", len(rates)))
        cells, inside, outside = (np.asarray(array)[:n_rounds] for array in stumps)

        # A padding cell is selected only if no stump helps. It is empty, so only `outside` applies.
        is_valid = cells < len(candidates.columns)
        self.columns_ = candidates.columns[cells[is_valid]]
        self.signs_ = candidates.signs[cells[is_valid]]
        self.thresholds_ = candidates.thresholds[cells[is_valid]]
        self.votes_ = (inside - outside)[is_valid].astype(float)
        self.bias_ = outside.sum(axis=0, dtype=float)
        self.n_rounds_, self.n_features_in_ = int(n_rounds), int(features.shape[1])
        self.calibrator_ = calibrator
        return self

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Compute the margin of each label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_examples, n_features)
            Features.
        offset : array-like of shape (n_examples, n_labels), optional
            Initial margins; pass them if `fit` received an offset.

        Returns
        -------
        ndarray of shape (n_examples, n_labels)
            Margins; a positive margin favours the label.
        """
        features, margins = self._prepare_inputs(X, offset)
        for rows, is_active in self._evaluate_stumps(features):
            margins[rows] += is_active @ self.votes_
        return margins

    def explain(self, X: Any, offset: ArrayLike | None = None) -> list[MarginExplanation]:
        """Decompose each example's margins into feature contributions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_examples, n_features)
            Features.
        offset : array-like of shape (n_examples, n_labels), optional
            Initial margins; pass them if `fit` received an offset.

        Returns
        -------
        list of MarginExplanation
            One explanation per example.
        """
        features, base_margins = self._prepare_inputs(X, offset)
        return [
            aggregate_votes(base, self.columns_[stumps], self.votes_[stumps])
            for rows, is_active in self._evaluate_stumps(features)
            for base, stumps in zip(base_margins[rows], is_active, strict=True)
        ]

    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Predict the probability of each label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_examples, n_features)
            Features.
        offset : array-like of shape (n_examples, n_labels), optional
            Initial margins; pass them if `fit` received an offset.

        Returns
        -------
        ndarray of shape (n_examples, n_labels)
            Probabilities. Rows need not sum to 1.
        """
        margins = self.decision_function(X, offset)
        return self.calibrator_.predict_proba(margins)

    def predict(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Predict the labels whose probability exceeds 0.5.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_examples, n_features)
            Features.
        offset : array-like of shape (n_examples, n_labels), optional
            Initial margins; pass them if `fit` received an offset.

        Returns
        -------
        ndarray of shape (n_examples, n_labels)
            Binary labels.
        """
        return (self.predict_proba(X, offset) > 0.5).astype(int)

    def score(self, X: Any, Y: Any) -> float:
        """Return the subset accuracy.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_examples, n_features)
            Features.
        Y : array-like or sparse matrix of shape (n_examples, n_labels)
            Binary reference labels.

        Returns
        -------
        float
            Fraction of examples with every label correct.
        """
        _, targets, _ = _validate_data(X, Y, None)
        if (predicted := self.predict(X)).shape != targets.shape:
            raise DataError(f"Y has {targets.shape[1]} labels, not {predicted.shape[1]}")
        return float((predicted == targets).all(axis=1).mean())

    def _prepare_inputs(self, X: Any, offset: ArrayLike | None) -> tuple[Any, np.ndarray]:
        """Return the validated ``X``, and its margins with no stump active."""
        self._require_fitted()
        features = _validate_features(X)
        if features.shape[1] != self.n_features_in_:
            raise DataError(f"X has {features.shape[1]} columns, not {self.n_features_in_}")
        return features, self.bias_ + _validate_offset(offset, (features.shape[0], len(self.bias_)))

    def _evaluate_stumps(self, features: Any) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each batch's row slice and its mask (example, stump) of active stumps."""
        columns, inverse = self._used_columns
        for start in range(0, features.shape[0], _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            batch = features if features.shape[0] <= _BATCH_SIZE else features[rows]
            yield rows, _to_dense(batch[:, columns])[:, inverse] * self.signs_ > self.thresholds_

    @cached_property
    def _used_columns(self) -> tuple[np.ndarray, np.ndarray]:
        columns, inverse = np.unique(self.columns_, return_inverse=True)
        return columns, inverse

    def _check_settings(self) -> None:
        check_count("max_rounds", self.max_rounds)
        check_count("n_bins", self.n_bins, 2)
        check_count("n_rounds", self.n_rounds, allow_none=True)
        if not 0 < self.learning_rate <= 1:
            raise ValueError(f"learning_rate must be in (0, 1], not {self.learning_rate!r}")
        check_positive("smoothing", self.smoothing)

    def _cross_validate(
        self,
        trainer: BoostingTrainer,
        targets: np.ndarray,
        weights: np.ndarray,
        initial_margins: np.ndarray,
        groups: np.ndarray,
    ) -> tuple[int, Calibrator]:
        """Return the round count with the lowest validation log loss, and its calibrator."""
        seed = as_seed(self.random_state)
        folds = make_validation_masks(groups, _N_FOLDS, seed, _TARGET_VALIDATION_SIZE)
        max_rounds = self.n_rounds or self.max_rounds
        rates = build_rate_schedule(max_rounds, self.learning_rate)
        fold, example = np.nonzero(folds)

        def fit_calibrator(margins: np.ndarray) -> Calibrator:
            return Calibrator(scale=_LOG_ODDS_SCALE).fit(
                margins, targets[example], weights[example]
            )

        best_step, best, n_steps = 0, None, len(rates)
        evaluation_steps = np.array([n_steps])
        if self.n_rounds is None:
            # Gains diminish and the loss is noisy, so the evaluation interval and the
            # early-stopping window both grow with the step count.
            evaluation_steps = np.geomspace(1, n_steps, 1 + 2 * int(n_steps).bit_length()).round()
            if initial_margins.any():  # zero rounds is a candidate only with an offset
                best = fit_calibrator(initial_margins[example])
        advance = start_task("Boosting on held-out folds", n_steps)
        margins = [initial_margins] * len(folds)
        for last_step, step in pairwise([0, *np.unique(evaluation_steps).astype(int).tolist()]):
            runs = zip(weights * ~folds, margins, strict=True)
            margins = map_jobs(
                partial(_run_fold, trainer, rates[last_step:step]), runs, threads=True
            )
            advance(step - last_step)
            calibrator = fit_calibrator(np.stack(margins)[fold, example])
            if best is None or calibrator.loss_ < _MAX_LOSS_RATIO * best.loss_:
                best_step, best = step, calibrator
            elif step >= 2 * best_step + 2:
                advance(n_steps - step)
                break
        assert best is not None
        return int(min(best_step * ROUNDS_PER_CHUNK, max_rounds)), best


def _run_fold(
    trainer: BoostingTrainer, rates: np.ndarray, run: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    return trainer.run(*run, rates)[0]


def _to_dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if issparse(matrix) else matrix)


def _validate_features(X: Any) -> Any:
    features = X.tocsr() if issparse(X) else np.asarray(X)
    values = np.asarray(features.data if issparse(X) else features)
    if features.ndim != 2 or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise DataError("X must be a matrix (example, feature) of finite numbers")
    return features


def _validate_data(
    X: Any, Y: Any, sample_weight: ArrayLike | None
) -> tuple[csc_array, np.ndarray, np.ndarray]:
    features = csc_array(_validate_features(X), dtype=float, copy=True)
    features.sum_duplicates()
    features.eliminate_zeros()
    n_examples, targets = features.shape[0], _to_dense(Y)
    if targets.ndim != 2 or not targets.size or not np.isin(targets, (0, 1)).all():
        raise DataError("Y must be a matrix (example, label) of 0 and 1, and not empty")
    if len(targets) != n_examples:
        raise DataError(f"X has {n_examples} examples, but Y has {len(targets)}")
    weights = np.ones(n_examples) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (n_examples,) or (weights < 0).any() or not 0 < weights.sum() < np.inf:
        raise DataError("sample_weight must have one finite value >= 0 per example, not all 0")
    return features, targets.astype(bool), weights


def _validate_offset(offset: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    margins = np.zeros(shape) if offset is None else np.asarray(offset, float)
    if margins.shape != shape or not np.isfinite(margins).all():
        raise DataError(f"offset must be an array of finite numbers with shape {shape}")
    return margins
