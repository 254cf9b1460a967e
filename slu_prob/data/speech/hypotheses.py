"""The best distinct hypotheses of a record, for any type of ASR output."""

from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from slu_prob.data.records import RecordLike, as_record
from slu_prob.data.speech.nbest import Hypothesis, NBestPaths
from slu_prob.data.speech.output import MAX_MAGNITUDE, ScoredPaths, find_best_strings

MAX_HYPOTHESES = 32  # default number of hypotheses that a model reads per record


@dataclass(frozen=True, eq=False)
class Heard:
    """The best distinct ASR hypotheses of a record, with their probabilities.

    Attributes
    ----------
    texts : tuple of str
        Distinct hypotheses, best first.
    log_shares : ndarray of shape (n_texts,)
        Log probability of each hypothesis, normalised over all paths.
    """

    texts: tuple[str, ...]
    log_shares: np.ndarray
    _paths: ScoredPaths = field(repr=False)

    @property
    def coverage(self) -> float:
        """The total probability of `texts`: the sum of `exp(log_shares)`."""
        return min(1.0, float(np.exp(self.log_shares).sum()))

    @property
    def weights(self) -> np.ndarray:
        """The probabilities of `texts`, renormalised to sum to 1."""
        weights: np.ndarray = np.exp(self.log_shares - np.logaddexp.reduce(self.log_shares))
        return weights

    def log_shares_at(self, scales: ArrayLike) -> np.ndarray:
        """Compute `log_shares` for the same texts at several score scales, in one pass.

        Parameters
        ----------
        scales : array-like of shape (n_scales,)
            Non-negative multipliers of the ASR scores.

        Returns
        -------
        ndarray of shape (n_scales, n_texts)
        """
        return self._paths.compute_log_probs(self.texts, _validate_scales(scales))


def best_hypotheses(record: RecordLike, k: int = 10, scale: float = 1.0) -> Heard:
    """Return the `k` most probable distinct hypotheses of a record.

    Parameters
    ----------
    record : Record, str or mapping
        A record without ASR output has its text as the only hypothesis.
    k : int
        Maximum number of hypotheses.
    scale : float
        A hypothesis's weight is the sum of `exp(scale * score)` over its paths.

    Returns
    -------
    Heard
    """
    if not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be an integer of at least 1, not {k!r}")
    record = as_record(record)
    paths = record.build_paths() or NBestPaths([Hypothesis(text=record.text)])
    return Heard(*find_best_strings(paths, k, _validate_scales(scale).item()), paths)


def _validate_scales(scales: ArrayLike) -> np.ndarray:
    array = np.asarray(scales, float).ravel()
    if not ((array >= 0) & (array <= MAX_MAGNITUDE)).all():
        raise ValueError(f"a score scale must be finite and non-negative, not {scales!r}")
    return array
