"""Decision trees and their deleted interpolation, against scikit-learn and plain recursion."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from slu_prob.models.taggers.tree_parser.forest import DecisionExamples, InterpolatedForest

N_OUTCOMES = 4


def make_examples(seed, noise, n=1500):
    """The outcome depends on two of three features, or is random with probability ``noise``."""
    rng = np.random.default_rng(seed)
    features = rng.integers(12, size=(n, 3)).astype(np.float32)
    noiseless = (features[:, 0] // 3 + features[:, 1] // 4).astype(int) % 3
    outcome = np.where(rng.random(n) < noise, rng.integers(3, size=n), noiseless)
    return DecisionExamples(features, outcome, rng.uniform(0.5, 2, n), np.ones(n))


def predict_probabilities(trees, features):
    forest = trees.build_forest(N_OUTCOMES, None)
    return forest.leaves[forest.row[trees.find_leaves(features)]].mean(0)


def test_stored_trees_lead_to_the_leaves_that_scikit_learn_finds(monkeypatch):
    fitted, fit = [], DecisionTreeClassifier.fit
    monkeypatch.setattr(
        DecisionTreeClassifier, "fit", lambda self, *data: fitted.append(self) or fit(self, *data)
    )
    [leaves] = InterpolatedForest.from_examples(make_examples(0, 0.3), 1, 0).find_leaves(
        features := make_examples(1, 0).features
    )
    assert leaves.tolist() == fitted[0].apply(features).tolist()
    assert len(set(leaves)) > 50


def test_a_leaf_interpolates_the_weighted_frequencies_on_its_path():
    train, valid = make_examples(0, 0.3), make_examples(1, 0.3, 200)
    trees = (
        InterpolatedForest.from_examples(train, 3, 0)
        .add_counts(train)
        .fit_lambdas(valid, N_OUTCOMES)
        .add_counts(valid)
    )
    features, outcome, weight, _ = map(np.concatenate, zip(train, valid, strict=True))

    def smooth_path(node, query, in_node, parent):
        counts = np.bincount(outcome[in_node], weight[in_node], N_OUTCOMES)
        coefficient = trees.lambdas[int(np.log2(1 + counts.sum()))]
        mixed = coefficient * counts / counts.sum() + (1 - coefficient) * parent
        if trees.child[node] == node:
            return mixed
        feature, threshold = trees.split_feature[node], trees.threshold[node]
        side = query[feature] > threshold
        in_child = in_node & ((features[:, feature] > threshold) == side)
        return smooth_path(trees.child[node] + side, query, in_child, mixed)

    queries, all_rows = make_examples(2, 0, 20).features, np.ones(len(outcome), bool)
    expected = [[smooth_path(r, a, all_rows, 1 / N_OUTCOMES) for r in trees.roots] for a in queries]
    total = weight.sum()
    smoothed = (total * np.mean(expected, axis=1) + 1 / N_OUTCOMES) / (total + 1)
    assert predict_probabilities(trees, queries) == pytest.approx(smoothed, rel=1e-4)


def test_validation_data_set_the_interpolation_weights_of_small_leaves():
    def compute_losses(noise):
        train, valid, test = (make_examples(seed, noise) for seed in range(3))
        trees = InterpolatedForest.from_examples(train, 1, 0).add_counts(train)
        probabilities = (
            predict_probabilities(forest, test.features)[np.arange(len(test.outcome)), test.outcome]
            for forest in (trees, trees.fit_lambdas(valid, N_OUTCOMES))
        )
        return [-np.log(p).mean() for p in probabilities]

    before, after = compute_losses(noise=1)
    assert after == pytest.approx(np.log(3), abs=0.03)
    assert before > after + 0.2
    assert compute_losses(noise=0)[1] < 0.02
