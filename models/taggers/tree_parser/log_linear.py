"""The log-linear scorer, fitted once per fold so that the trees train on out-of-fold scores."""

from typing import NamedTuple, Self

import jax
import numpy as np

from slu_prob.inference.optimization import adagrad
from slu_prob.inference.runtime.feature_table import ABSENT, TableWeights
from slu_prob.inference.runtime.shapes import pad_array
from slu_prob.inference.structured.parsing import log_linear
from slu_prob.inference.structured.parsing.derivation import Grammar, PartialParse
from slu_prob.inference.structured.parsing.log_linear import (
    N_CLOSE_COLUMNS,
    DecisionTargets,
    LogLinearScorer,
)
from slu_prob.models.features.token_features import build_design_matrix, search_sorted
from slu_prob.models.taggers.tree_parser.step_features import NO_KEY, StepFeatures

BATCH_SIZE = 128
_OPTIMISER_CONFIG = adagrad.OptimiserConfig(table=0.5, dense=0.1, damping=0.1, dropout=0.3)
_EPOCH_RANGE, _TARGET_STEPS = (6, 20), 600  # small corpora get more epochs
_FULL_RATE_BATCHES = 100
_MAX_UNPRUNED_KEYS = 2**15  # above this many distinct keys, singletons are dropped


class IndexedFeatures(NamedTuple):
    """`StepFeatures` with the keys replaced by ``rows`` of a table for ``n_keys`` known keys."""

    word: np.ndarray
    word_features: np.ndarray
    rows: np.ndarray
    n_keys: int

    @classmethod
    def from_step_features(
        cls, features: StepFeatures, grammar: Grammar, known_keys: np.ndarray
    ) -> Self:
        indices = search_sorted(known_keys, features.keys.ravel()).reshape(features.keys.shape)
        rows = np.where(indices < 0, ABSENT, indices + log_linear.count_context_rows(grammar))
        return cls(features.word, features.word_features, rows.astype(np.int32), len(known_keys))

    def select_steps(self, steps: np.ndarray) -> Self:
        return type(self)(
            self.word[steps], self.word_features[steps], self.rows[steps], self.n_keys
        )


class GoldDecisions(NamedTuple):
    """The decisions of the training derivations and the partial parse before each, by step."""

    before_close: PartialParse
    before_open: PartialParse
    closes: DecisionTargets
    opens: DecisionTargets


class LogLinearWeights(NamedTuple):
    """The log-linear scorer's weights. ``table`` has the context rows, then the key rows."""

    table: np.ndarray
    bias: np.ndarray
    label_pair_weights: np.ndarray

    @classmethod
    def make_zeros(cls, grammar: Grammar, n_keys: int) -> Self:
        n_chains, width = grammar.columns.shape
        shapes = (
            (log_linear.count_context_rows(grammar) + n_keys, N_CLOSE_COLUMNS + width),
            n_chains,
            (width, width),
        )
        return cls._make(np.zeros(shape, np.float32) for shape in shapes)

    def fit(
        self,
        grammar: Grammar,
        rows: np.ndarray,
        gold: GoldDecisions,
        step_mask: np.ndarray,
        seed: int,
    ) -> Self:
        """Return weights fitted to the steps in ``step_mask``. ``rows`` is (step, feature)."""
        steps = np.flatnonzero(step_mask & (gold.closes.weight + gold.opens.weight > 0))
        steps = np.random.default_rng(seed).permutation(steps)
        n_batches = len(steps) // BATCH_SIZE + 1

        def split_batches(values: np.ndarray) -> np.ndarray:
            padded = pad_array(values[steps], n_batches * BATCH_SIZE)
            return padded.reshape(n_batches, BATCH_SIZE, *values.shape[1:])

        contexts = (log_linear.get_context_rows(grammar, partial) for partial in gold[:2])
        data = gold.before_close.labels, gold.before_open.used_columns, gold.closes, gold.opens
        n_epochs = int(np.clip(_TARGET_STEPS // n_batches, *_EPOCH_RANGE))
        table, (_, bias, label_pair_weights) = adagrad.train_weights(
            log_linear.log_loss,
            TableWeights(self.table, (grammar.columns, self.bias, self.label_pair_weights)),
            jax.tree.map(split_batches, adagrad.Batches((rows, *contexts), data)),
            # On a small corpus, a few large updates would make the scorer overconfident.
            _OPTIMISER_CONFIG._replace(
                table=_OPTIMISER_CONFIG.table * min(n_batches / _FULL_RATE_BATCHES, 1) ** 0.5
            ),
            n_epochs=adagrad.CLASSIFIER_SCALING.scale_epochs(n_epochs, n_batches),
            seed=seed,
        )
        return type(self)(table, bias, label_pair_weights)

    def build_scorer(self, grammar: Grammar) -> LogLinearScorer:
        return LogLinearScorer(
            self.table[: log_linear.count_context_rows(grammar)], self.bias, self.label_pair_weights
        )

    def sum_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the sum of each step's table rows."""
        return np.asarray(build_design_matrix(rows, len(self.table)) @ self.table)


def select_frequent_keys(keys: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(keys[keys != NO_KEY], return_counts=True)
    return np.asarray(distinct[counts > (len(distinct) > _MAX_UNPRUNED_KEYS)])
