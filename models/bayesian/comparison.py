"""Model comparison by out-of-sample predictive density.

For LOO see Vehtari, Gelman and Gabry, "Practical Bayesian model evaluation using leave-one-out
cross-validation and WAIC". Only pointwise values come from ArviZ, because its major versions
disagree on the sign of the differences.
"""

import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from slu_prob.data import DataError
from slu_prob.models.bayesian.tables import format_table
from slu_prob.models.bayesian.target import as_lists
from slu_prob.models.bayesian.traces import Trace, as_datatree

MIN_LOO_DRAWS = 100  # Pareto smoothing fits a distribution to the largest fifth of the weights
MIN_RANGE = 1e-6  # a log-likelihood with a smaller range is treated as constant
_MIN_HASHED_TOKENS = 8  # shorter texts recur by chance
_MAX_OVERLAP = 0.05  # the fraction of held-out texts that may be long training texts


class Pointwise(NamedTuple):
    """Pointwise log-likelihood of one model.

    Attributes
    ----------
    method : {"loo", "held-out"}
        Whether the items are training items ("loo") or held-out items.
    log_likelihood : ndarray of shape (n_chains, n_draws, n_items)
        Log-likelihood of each item under each draw.
    data_id, vocabulary_id : str
        Digests of the training data and of the vocabulary.
    """

    method: Literal["loo", "held-out"]
    log_likelihood: Float[np.ndarray, "chain draw item"]
    data_id: str
    vocabulary_id: str


def check_holdout_texts(texts_id: str, training_id: str) -> None:
    """Raise DataError if the held-out texts are the training corpus.

    Counts that include a text inflate its density, most of all under a flexible model.

    Parameters
    ----------
    texts_id, training_id : str
        Digests of the held-out texts and of the training texts.
    """
    if texts_id == training_id:
        raise DataError("`token_lists` are the training texts; pass held-out texts")


def hash_texts(token_lists: Iterable[Sequence[str]]) -> np.ndarray:
    """Return a hash of each text that is too long to recur by chance.

    Parameters
    ----------
    token_lists : iterable of sequence of str
        Tokenised texts.

    Returns
    -------
    ndarray of uint32
    """
    texts = ("\0".join(tokens) for tokens in token_lists if len(tokens) >= _MIN_HASHED_TOKENS)
    return np.fromiter((zlib.crc32(text.encode(errors="replace")) for text in texts), np.uint32)


def check_overlap(model: object, token_lists: Sequence[Sequence[str]]) -> None:
    """Raise DataError if more than 5% of the held-out texts are long training texts.

    Parameters
    ----------
    model : estimator
        Fitted model. One from a format 1 file has no ``text_hashes_``, and is not checked.
    token_lists : sequence of sequence of str
        Tokenised held-out texts.
    """
    overlap_count = np.isin(hash_texts(token_lists), getattr(model, "text_hashes_", ())).sum()
    if overlap_count > _MAX_OVERLAP * len(token_lists):
        raise DataError(
            f"at least {overlap_count:,} of the {len(token_lists):,} held-out texts are training"
            " texts, which favours the more flexible model; remove them"
        )


class Comparable(Protocol):
    def pointwise(self, *data: Any, **kwargs: Any) -> Pointwise: ...


class ComparisonRow(NamedTuple):
    """Result of one model in a comparison.

    Attributes
    ----------
    name : str
        Name of the model.
    elpd, error : float
        Log predictive density summed over items, and its standard error.
    difference, difference_error : float
        ``elpd`` minus that of the best model, and the paired standard error over items.
    n_unreliable : int
        Number of items whose Pareto k is too high for a reliable LOO estimate.
    """

    name: str
    elpd: float
    error: float
    difference: float
    difference_error: float
    n_unreliable: int


@dataclass(frozen=True)
class Ranking:
    """Result of `compare`.

    Attributes
    ----------
    method : {"loo", "held-out"}
        Estimator of the predictive density.
    standings : list of ComparisonRow
        One row per model, best first.
    pointwise : dict of str to ndarray of shape (n_items,)
        Log predictive density of each item, by model name.
    """

    method: str
    standings: list[ComparisonRow]
    pointwise: dict[str, np.ndarray]

    def __str__(self) -> str:
        headings = ["model", f"elpd ({self.method})", "se", "difference", "paired se", "unreliable"]
        return format_table(headings, self.standings, ".1f")


def compare(models: Mapping[str, Comparable], *data: Any) -> Ranking:
    """Rank fitted models of one class that share their training data and vocabulary.

    Parameters
    ----------
    models : mapping of str to estimator
        At least two fitted models, by name.
    *data
        For taggers and intent classifiers, the training data, for LOO. For topic trees and language
        models, held-out texts; the training corpus is rejected.

    Returns
    -------
    Ranking

    Notes
    -----
    A held-out density is averaged over the stored draws. Topic trees with different labels can be
    compared if their training texts and vocabulary match.
    """
    if len(models) < 2:
        raise ValueError(f"`models` must map names to at least two models, but has {len(models)}")
    if len(kinds := {type(model).__name__ for model in models.values()}) > 1:
        raise ValueError(
            f"`models` must all have the same class, but got {' and '.join(sorted(kinds))}"
        )
    data = as_lists(data)
    results = {name: model.pointwise(*data) for name, model in models.items()}
    _check_comparable(results)

    densities, n_unreliable = {}, {}
    for name, (method, log_likelihood, _, _) in results.items():
        densities[name], n_unreliable[name] = (
            _compute_loo(log_likelihood) if method == "loo" else (_log_mean_exp(log_likelihood), 0)
        )
    names = sorted(densities, key=lambda name: -densities[name].sum())
    best = densities[names[0]]
    standings = [
        ComparisonRow(
            name,
            *_sum_with_error(densities[name]),
            *_sum_with_error(densities[name] - best),
            n_unreliable[name],
        )
        for name in names
    ]
    return Ranking(results[names[0]].method, standings, densities)


def _check_comparable(results: Mapping[str, Pointwise]) -> None:
    (first, reference), *others = results.items()
    for name, other in others:
        if other.data_id != reference.data_id:
            raise DataError(f"{first} and {name} were fitted to different data")
        if other.vocabulary_id != reference.vocabulary_id:
            raise DataError(f"{first} and {name} have different vocabularies")
    if reference.log_likelihood.shape[-1] < 2:
        raise DataError("`data` must contain at least two items to compare models")


def _log_mean_exp(log_likelihood: np.ndarray) -> np.ndarray:
    draws = log_likelihood.reshape(-1, log_likelihood.shape[-1]).astype(float)
    return np.asarray(logsumexp(draws, axis=0) - np.log(len(draws)))


def _compute_loo(log_likelihood: np.ndarray) -> tuple[np.ndarray, int]:
    """Return each item's LOO log density, and the number of unreliable estimates.

    Items with a constant likelihood bypass ArviZ, which rejects them; they need no weighting.
    """
    from arviz_stats import loo

    if (n_draws := log_likelihood[..., 0].size) < MIN_LOO_DRAWS:
        raise ValueError(
            f"LOO needs at least {MIN_LOO_DRAWS} draws, not {n_draws};"
            " fit with more draws, or call `extend`"
        )
    densities = _log_mean_exp(log_likelihood)
    is_varying = np.ptp(log_likelihood, axis=(0, 1)) > MIN_RANGE
    if not is_varying.any():
        return densities, 0
    values = log_likelihood[..., is_varying].astype(float)
    # ArviZ estimates relative efficiency from the posterior group, so supply the total there.
    traces = {"total": Trace(values.sum(-1)), "text": Trace(values, "item", group="log_likelihood")}
    # Suppress Pareto k warnings; high values are counted below.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        result = loo(as_datatree(traces), pointwise=True)
    densities[is_varying] = result.elpd_i.values
    return densities, int((result.pareto_k.values > result.good_k).sum())


def _sum_with_error(values: np.ndarray) -> tuple[float, float]:
    """Return the sum over items and its standard error."""
    return float(values.sum()), float(np.sqrt(len(values) * values.var(ddof=1)))
