"""The estimator base class, and the folds, concurrency and linear models that estimators share."""

from slu_prob.models.base.estimator import Model, as_seed, check_count, check_positive

__all__ = ["Model", "as_seed", "check_count", "check_positive"]
