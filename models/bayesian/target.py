"""Interface between a model's posterior and the shared Bayesian workflow."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from slu_prob.inference.mcmc.driver import Sampler
from slu_prob.models.bayesian.chains import Traces
from slu_prob.models.bayesian.traces import Trace

type FitArgs = tuple[Any, ...]  # the arguments of a model's `fit`
type Arrays = dict[str, np.ndarray]

MAX_OBSERVED = 200


@dataclass(frozen=True)
class SamplingTarget[State, Draw]:
    """A sampler, with the functions that convert its states to draws, traces and arrays.

    Attributes
    ----------
    sampler : Sampler
        Initialiser, kernel and data.
    label : str
        Progress bar label.
    extract_draw : callable
        Converts a state to a stored draw.
    build_traces : callable
        Converts the kernel's info, with shape (chain, draw, ...), to named traces, draw by draw.
    pack_state, unpack_state : callable
        Convert a state to compact arrays, and those to a state that continues identically.
    data_id : str
        `compute_digest` of the training data, independent of the model's parameters.
    observed : dict of str to float
        Statistics of the training items chosen by `select_spaced_indices`.
    n_observed : int
        Number of those items.
    log_likelihood : callable or None
        Returns each training item's log-likelihood, given global parameters that the state contains
        or implies.
    keeps_state : bool
        Whether the fitted model stores each chain's last state, packed.
    """

    sampler: Sampler[State]
    label: str
    extract_draw: Callable[[State], Draw]
    build_traces: Callable[[Traces], dict[str, Trace]]
    pack_state: Callable[[State], Arrays]
    unpack_state: Callable[[Arrays], State]
    data_id: str
    observed: dict[str, float]
    n_observed: int
    log_likelihood: Callable[[State, np.random.Generator], np.ndarray] | None = None
    keeps_state: bool = True


def as_lists(data: FitArgs) -> FitArgs:
    """Convert the iterators in ``data`` to lists, so that they can be read more than once."""
    return tuple(list(part) if isinstance(part, Iterator) else part for part in data)


def select_spaced_indices(n_items: int, max_count: int = MAX_OBSERVED) -> np.ndarray:
    """Return evenly spaced indices.

    Parameters
    ----------
    n_items : int
        Number of items to select from.
    max_count : int
        Maximum number of indices.

    Returns
    -------
    ndarray of shape (min(n_items, max_count),)
    """
    n_selected = min(n_items, max_count)
    return np.arange(n_selected) * n_items // max(n_selected, 1)


def compute_digest(*values: Any) -> str:
    """Return a content hash.

    Parameters
    ----------
    *values
        Arrays, numbers, strings, and lists and dicts of those.

    Returns
    -------
    str
        The first 32 hexadecimal digits of a SHA-256 digest.
    """

    def serialize_value(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not hasattr(value, "__array__"):
            return repr(value)
        array = np.ascontiguousarray(value)
        if array.dtype.kind not in "biuf":
            return array.tolist()
        return array.dtype.str, array.shape, hashlib.sha256(array.data).hexdigest()

    return hashlib.sha256(json.dumps(values, default=serialize_value).encode()).hexdigest()[:32]
