"""Calibration of span probabilities.

The method is that of Kull, Silva Filho and Flach, "Beta calibration: a well-founded and easily
implemented improvement on logistic calibration for binary classifiers". Platt scaling has one slope
for both tails, but taggers are far more overconfident at high probabilities than at low ones.

The calibrator is fitted to spans decoded from validation utterances, a random half of which are
tagged without an intent. Spans below `CALIBRATION_FLOOR` are excluded from the fit.
"""

from functools import lru_cache

import numpy as np
from scipy.special import expit, logit

from slu_prob.models.annotation.spans import CalibrationData
from slu_prob.models.calibration import Calibrator

CALIBRATION_FLOOR = 0.02  # the `min_probability` at which to decode held-out utterances
MIN_CALIBRATION_SPANS = 20
_RESOLUTION = 1e-6  # float32 cannot resolve probabilities closer to 1 than this
_GRID = expit(np.linspace(logit(CALIBRATION_FLOOR), logit(1 - _RESOLUTION), 128))


def fit_calibrator(data: CalibrationData | None) -> Calibrator | None:
    if data is None or len(data.weight) < MIN_CALIBRATION_SPANS:
        return None
    # The scale is divided between the two features, so the prior is centred on the identity map.
    return Calibrator(scale=2.0).fit(_compute_beta_features(data.probability), *data[1:])


def calibrate_probability(calibrator: Calibrator | None, probability: np.ndarray) -> np.ndarray:
    """Return calibrated probabilities. Below `CALIBRATION_FLOOR` the map is proportional."""
    if calibrator is None:
        return np.asarray(np.clip(probability, 0, 1))
    mapped = calibrator.predict_proba(
        _compute_beta_features(np.maximum(probability, CALIBRATION_FLOOR))
    )[:, 0]
    return np.asarray(mapped * np.minimum(np.maximum(probability / CALIBRATION_FLOOR, 0), 1))


@lru_cache
def invert_threshold(calibrator: Calibrator | None, threshold: float) -> float:
    """Return a lower bound on the raw probabilities that calibrate to at least ``threshold``."""
    if calibrator is None or threshold == 1:
        return threshold
    mapped = calibrate_probability(calibrator, _GRID)
    if threshold <= mapped[0]:
        return float(CALIBRATION_FLOOR * threshold / mapped[0])
    return float(_GRID[np.searchsorted(mapped, threshold) - 1])


def _compute_beta_features(probability: np.ndarray) -> np.ndarray:
    """Return log(p) and -log(1 - p), the two terms of the log odds, as `Calibrator` sources."""
    clipped = np.minimum(np.maximum(probability.astype(float), _RESOLUTION), 1 - _RESOLUTION)
    return np.array([np.log(clipped), -np.log1p(-clipped)]).T[:, None]
