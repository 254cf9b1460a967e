"""Error rates on MovieGenre as table cells: by stratum, with intervals and a paired test."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binomtest

from slu_prob.data import Record

STRATA = ("implied", "synonym", "named", "none")


def is_misclassified(targets: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return whether each text's predicted label is outside its gold set."""
    return ~targets[np.arange(len(predicted)), predicted]


def format_error_rate(error_mask: np.ndarray) -> str:
    """Format the error rate in percent, with a 95% Wilson interval."""
    low, high = binomtest(error_mask.sum(), len(error_mask)).proportion_ci(method="wilson")
    return f"{100 * error_mask.mean():.1f} ({100 * low:.1f}-{100 * high:.1f})"


def format_stratum_errors(error_mask: np.ndarray, records: Sequence[Record]) -> list[str]:
    strata = np.array([record.extra["stratum"] for record in records])
    return [f"{100 * error_mask[strata == name].mean():.1f}" for name in STRATA]


def format_mcnemar_p(error_mask: np.ndarray, reference: np.ndarray) -> str:
    """Format the p-value of McNemar's exact test on the texts where the two masks differ."""
    is_discordant = error_mask != reference
    p = (
        binomtest(error_mask[is_discordant].sum(), is_discordant.sum()).pvalue
        if is_discordant.any()
        else 1
    )
    return "<0.001" if p < 0.001 else f"{p:.2g}"
