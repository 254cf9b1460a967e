"""Training of the log-linear scorer and the two forests from gold derivations.

The scorer has about 50 features per step and is the mean of three fits, each without a third of the
data. Its two best outcomes and their margins are features of the trees. Each tree is grown by
entropy on a sample of mostly hard decisions, and then counts all decisions. A ninth of the
utterances (up to about 1,000) is the validation set for the interpolation weights and the span
calibration, and is then added to the counts.
"""

from collections import Counter
from typing import NamedTuple, cast

import jax
import numpy as np
from scipy.special import softmax

from slu_prob.inference.structured.parsing import decisions, derivation
from slu_prob.inference.structured.parsing.beam import ParserWeights
from slu_prob.inference.structured.parsing.derivation import NULL, Grammar
from slu_prob.inference.structured.parsing.log_linear import DecisionTargets
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.taggers.tree_parser.forest import DecisionExamples, InterpolatedForest
from slu_prob.models.taggers.tree_parser.log_linear import (
    GoldDecisions,
    IndexedFeatures,
    LogLinearWeights,
)
from slu_prob.models.taggers.tree_parser.treebank import Treebank, get_root_steps

N_FOLDS = 3
_MAX_VALIDATION_UTTERANCES = 1000
_STEPS_PER_CHUNK = 4096
_MIN_DECISIONS_TO_SUBSAMPLE = 5000  # below this, all decisions have the same inclusion probability
_MIN_INCLUSION_PROB, _MAX_INCLUSION_PROB = 0.08, 0.8
# The forests' exponent grows with corpus size, because trees need more data than the scorer.
_CORPUS_SIZES, _FOREST_EXPONENTS = (1000, 10000), (0.4, 0.7)


class ParserParameters(NamedTuple):
    """A parser's fitted parameters, apart from its grammar and vocabulary."""

    weights: LogLinearWeights
    close_forest: InterpolatedForest
    open_forest: InterpolatedForest
    forest_exponent: float  # the log-linear scorer's exponent is 1 - forest_exponent

    def build_parser(self, grammar: Grammar) -> ParserWeights:
        exponents = np.array([self.forest_exponent, 1 - self.forest_exponent], np.float32)
        n_chains, depth = grammar.chains.shape
        forests = (
            self.close_forest.build_forest(depth, exponents),
            self.open_forest.build_forest(n_chains, exponents),
        )
        return cast(
            ParserWeights,
            jax.device_put(ParserWeights(grammar, self.weights.build_scorer(grammar), *forests)),
        )


def fit_parameters(
    treebank: Treebank, features: IndexedFeatures, n_trees: int, use_scorer: bool, seed: int
) -> tuple[ParserParameters, ParserParameters, np.ndarray]:
    """Return the final parameters, those of the holdout model, and the indices to calibrate on.

    These are the validation utterances of which the holdout scorer saw no duplicate.
    """
    grammar, lengths = treebank.inventory.grammar, treebank.lengths
    gold = _replay_derivations(treebank, features.word)
    fold_key = _assign_fold_keys(treebank)
    is_validation = (fold_key % (3 * N_FOLDS) == 2 * N_FOLDS) & (
        fold_key < 3 * N_FOLDS * _MAX_VALIDATION_UTTERANCES
    )
    fold = (fold_key % N_FOLDS).repeat(lengths + 1)  # the validation set is within fold 0

    def fit_fold(
        fold_index: int,
    ) -> tuple[LogLinearWeights, list[tuple[np.ndarray, DecisionExamples]]]:
        weights = LogLinearWeights.make_zeros(grammar, features.n_keys)
        if use_scorer:
            weights = weights.fit(
                grammar, features.rows, gold, fold != fold_index, seed + fold_index
            )
        return weights, _build_examples(grammar, weights, features, gold, fold == fold_index)

    fold_weights, examples = zip(*map_jobs(fit_fold, range(N_FOLDS), threads=True), strict=True)

    holdout_forests, final_forests = [], []
    for parts, gold_decisions in zip(zip(*examples, strict=True), gold[2:], strict=True):
        steps, merged = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
        if len(steps) < _MIN_DECISIONS_TO_SUBSAMPLE or not use_scorer:
            merged.inclusion_prob[:] = 1 if n_trees == 1 else _MAX_INCLUSION_PROB
        validation_mask = is_validation.repeat(lengths + 1)[steps]
        training, validation = (
            merged.select_rows(~validation_mask),
            merged.select_rows(validation_mask),
        )
        forest = InterpolatedForest.from_examples(training, n_trees, seed).add_counts(training)
        holdout_forests.append(forest.fit_lambdas(validation, gold_decisions.legal.shape[1]))
        final_forests.append(holdout_forests[-1].add_counts(validation))
    mean_weights = jax.tree.map(lambda *arrays: sum(arrays) / N_FOLDS, *fold_weights)
    exponent = (
        float(np.interp(len(lengths), _CORPUS_SIZES, _FOREST_EXPONENTS)) if use_scorer else 1.0
    )
    groups = treebank.utterances.group_ids
    is_unseen = ~np.isin(groups, groups[fold_key % N_FOLDS != 0])
    return (
        ParserParameters(mean_weights, final_forests[0], final_forests[1], exponent),
        ParserParameters(fold_weights[0], holdout_forests[0], holdout_forests[1], exponent),
        np.flatnonzero(is_validation & is_unseen),
    )


def _assign_fold_keys(treebank: Treebank) -> np.ndarray:
    """Return an integer per utterance that determines its fold.

    Duplicates get consecutive keys, counted separately for each labelling of a text, so that
    conflicting labellings share a fold. Otherwise each would be scored by a model fitted on the
    other, and the trees would learn to contradict the scorer. In a fold group of several texts,
    all utterances get the key of its first member.
    """
    utterances, fold_keys, text_ids = treebank.utterances, [], []
    text_index: dict[bytes, int] = {}
    copies: Counter[tuple[bytes, bytes]] = Counter()
    texts = map(np.ndarray.tobytes, np.split(utterances.ids, utterances.starts[1:]))
    chains = map(np.ndarray.tobytes, np.split(treebank.chain, get_root_steps(utterances)[1:]))
    for text, chain in zip(texts, chains, strict=True):
        fold_keys.append(text_index.setdefault(text, len(text_index)) + copies[text, chain])
        copies[text, chain] += 1
        text_ids.append(text_index[text])
    groups, keys, ids = utterances.group_ids, np.array(fold_keys), np.array(text_ids)
    first_members = np.unique(groups, return_index=True)[1][groups]
    is_mixed = np.isin(groups, groups[ids != ids[first_members]])
    return np.asarray(np.where(is_mixed, keys[first_members], keys))


def _build_examples(
    grammar: Grammar,
    weights: LogLinearWeights,
    features: IndexedFeatures,
    gold: GoldDecisions,
    step_mask: np.ndarray,
) -> list[tuple[np.ndarray, DecisionExamples]]:
    """Return the indices and examples of the close decisions, then of the open decisions.

    Only steps in ``step_mask`` with positive weight are used. Most decisions are easy, so the
    inclusion probability increases with the log-linear scorer's error probability.
    """
    examples, scorer = [], weights.build_scorer(grammar)
    context_builders = decisions.build_close_context, decisions.build_open_context
    for build_context, partial, gold_decisions in zip(
        context_builders, gold[:2], gold[2:], strict=True
    ):
        steps, parts = np.flatnonzero(step_mask & (gold_decisions.weight > 0)), []
        for chunk in np.array_split(steps, len(steps) // _STEPS_PER_CHUNK + 1):
            word_inputs = weights.sum_rows(features.rows[chunk]), features.word_features[chunk]
            tree_features, scores = build_context(
                grammar, scorer, _select_rows(partial, chunk), *word_inputs
            )
            outcome = gold_decisions.outcome[chunk]
            error_prob = 1 - softmax(scores, axis=1)[np.arange(len(chunk)), outcome]
            inclusion_prob = np.clip(5 * error_prob, _MIN_INCLUSION_PROB, _MAX_INCLUSION_PROB)
            parts.append(
                DecisionExamples(
                    tree_features, outcome, gold_decisions.weight[chunk], inclusion_prob
                )
            )
        examples.append((steps, DecisionExamples(*map(np.concatenate, zip(*parts, strict=True)))))
    return examples


def _select_rows[Arrays](arrays: Arrays, rows: np.ndarray) -> Arrays:
    return cast(Arrays, jax.tree.map(lambda array: array[rows], arrays))


def _replay_derivations(treebank: Treebank, word: np.ndarray) -> GoldDecisions:
    """Replay all gold derivations in parallel. A decision with one legal outcome has weight 0."""
    grammar, utterances = treebank.inventory.grammar, treebank.utterances
    recorded = [derivation.initialize_parse(grammar, word.shape) for _ in range(2)]
    steps, n_remaining = get_root_steps(utterances), utterances.lengths
    partial = derivation.initialize_parse(grammar, steps.shape)
    while len(steps):
        closed = derivation.close_brackets(partial, treebank.kept_depth[steps])
        for buffer, values in zip([*recorded[0], *recorded[1]], [*partial, *closed], strict=True):
            buffer[steps] = values
        partial = derivation.open_chain(grammar, closed, treebank.chain[steps], word[steps])
        partial, steps, n_remaining = _select_rows(
            (partial, steps + 1, n_remaining - 1), n_remaining > 0
        )

    weight = (treebank.weights / treebank.weights.mean()).repeat(utterances.lengths + 1)
    closing = np.where(treebank.kept_depth == recorded[0].depth, NULL, treebank.kept_depth)
    legal = (
        derivation.get_legal_closes(recorded[0]),
        derivation.get_legal_opens(grammar, recorded[1]),
    )
    closes, opens = (
        DecisionTargets(
            mask, outcome, (weight * is_observed * (mask.sum(1) > 1)).astype(np.float32)
        )
        for mask, outcome, is_observed in zip(
            legal, (closing, treebank.chain), treebank.is_observed, strict=True
        )
    )
    return GoldDecisions(recorded[0], recorded[1], closes, opens)
