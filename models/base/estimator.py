"""Base class of all estimators: scikit-learn conventions and a serialisable state."""

from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state


class Model(BaseEstimator):  # type: ignore[misc]
    """Estimator whose state consists only of its parameters and fitted attributes.

    Fitted attributes end in an underscore. Parameters and fitted attributes may hold None,
    booleans, numbers, strings, numeric NumPy arrays, other models, and lists, plain tuples and
    string-keyed dicts of those. Each needs a key in the class's codec, in
    ``slu_prob.storage.codecs``. A path is stored as a string. Every derived value is a
    ``cached_property``.
    """

    def export_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the estimator's state.

        Returns
        -------
        settings : dict
            Constructor parameters.
        fitted : dict
            Fitted attributes.
        """
        # Iterate over a copy, because another thread may be setting a cached property.
        fitted = {name: value for name, value in vars(self).copy().items() if _is_fitted_name(name)}
        return self.get_params(deep=False), fitted

    @classmethod
    def from_state(cls, settings: dict[str, Any], fitted: dict[str, Any]) -> Self:
        """Construct an estimator from the output of `export_state`.

        Parameters
        ----------
        settings : dict
            Constructor parameters.
        fitted : dict
            Fitted attributes. Keys that are not fitted-attribute names are ignored.

        Returns
        -------
        Model
        """
        model = cls(**settings)
        model.__dict__.update({name: fitted[name] for name in filter(_is_fitted_name, fitted)})
        return model

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, without cached properties (locks, device arrays)."""
        return {
            name: value
            for name, value in vars(self).copy().items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def _reset_fitted_state(self) -> None:
        """Delete all fitted attributes and cached properties. Every ``fit`` calls this."""
        settings = self.get_params(deep=False)
        for name in list(vars(self)):
            is_model_state = _is_fitted_name(name) or hasattr(type(self), name)
            if is_model_state and name not in settings:
                del self.__dict__[name]

    def _require_fitted(self) -> None:
        # Parameters precede fitted attributes, so search in reverse.
        if not any(map(_is_fitted_name, reversed(list(vars(self))))):
            raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit first")


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def as_seed(random_state: int | np.random.RandomState | None) -> int:
    """Convert a scikit-learn ``random_state`` to an integer seed for JAX.

    Parameters
    ----------
    random_state : int, RandomState or None
        An integer is returned unchanged; otherwise the seed is drawn from the generator.

    Returns
    -------
    int
    """
    generator = check_random_state(random_state)
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(generator.randint(2**31))


def check_count(name: str, value: object, minimum: int = 1, *, allow_none: bool = False) -> None:
    """Raise ValueError unless ``value`` is an integer of at least ``minimum``.

    Parameters
    ----------
    name : str
        Parameter name for the error message.
    value : object
        Value to check.
    minimum : int
        Smallest valid value.
    allow_none : bool
        Whether None is also valid.
    """
    if allow_none and value is None:
        return
    if not (isinstance(value, Integral) and int(value) >= minimum):
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")


def check_positive(name: str, value: object) -> None:
    """Raise ValueError unless ``value`` is a finite positive number.

    Parameters
    ----------
    name : str
        Parameter name for the error message.
    value : object
        Value to check.
    """
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(f"{name} must be a positive number, not {value!r}")
