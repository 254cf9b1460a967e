import copy
import json
from collections import Counter
from itertools import pairwise

import jax
import numpy as np
import pytest
from oracles.ncrp import Oracle
from scipy.sparse import csr_array
from scipy.spatial.distance import jensenshannon
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

import slu_prob
from slu_prob import DataError
from slu_prob.inference.samplers.ncrp.corpus import ROW_WIDTH, pack_corpus
from slu_prob.models import TopicTree
from slu_prob.models.bayesian import compare
from slu_prob.models.topic_tree.training import prepare_training_data

COMMON = ["the", "film", "story", "ending"]
MOODS = {"light": ["warm", "bright", "sweet", "gentle"], "dark": ["grim", "cold", "night", "slow"]}
GENRES = {
    "comedy": ("light", ["funny", "joke", "laugh", "prank"]),
    "romance": ("light", ["love", "kiss", "heart", "wedding"]),
    "horror": ("dark", ["ghost", "scream", "haunted", "blood"]),
    "drama": ("dark", ["sad", "grief", "loss", "tears"]),
}
TRUE_GENRES = list(GENRES) * 40


def simulate_documents(seed=0):
    generator = np.random.default_rng(seed)
    return [
        [
            str(generator.choice([COMMON, MOODS[GENRES[genre][0]], GENRES[genre][1]][level]))
            for level in generator.choice(3, 24, p=generator.dirichlet([4, 4, 4]))
        ]
        for genre in TRUE_GENRES
    ]


DOCUMENTS = simulate_documents()
# Single-label, multi-label and unlabelled documents in one fit.
LABELS = [
    [[genre], [genre, TRUE_GENRES[i // 3]], None][i % 3] for i, genre in enumerate(TRUE_GENRES)
]


@pytest.fixture(scope="module")
def tree():
    return TopicTree(random_state=0).fit(DOCUMENTS, LABELS)


@pytest.fixture(scope="module")
def unlabelled():
    return TopicTree(n_sweeps=200, n_chains=1, random_state=0).fit(DOCUMENTS)


@pytest.fixture(scope="module")
def supervised():
    return TopicTree(kind="supervised", n_sweeps=20, n_chains=1, random_state=0).fit(
        DOCUMENTS, [[genre] for genre in TRUE_GENRES]
    )


def assert_recovered(tree):
    assert adjusted_rand_score([GENRES[genre][0] for genre in TRUE_GENRES], tree.paths_[:, 1]) > 0.9
    assert adjusted_rand_score(TRUE_GENRES, tree.paths_[:, 2]) > 0.9
    root = tree.describe(n_words=4, max_children=2)
    assert set(root.words) == set(COMMON)
    assert sorted(sorted(mood.words) for mood in root.children) == sorted(
        map(sorted, MOODS.values())
    )


def test_a_synthetic_hierarchy_is_recovered(unlabelled):
    assert_recovered(unlabelled)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(1, 9))
def test_a_synthetic_hierarchy_is_recovered_from_any_seed(unlabelled, seed):
    assert_recovered(clone(unlabelled).set_params(random_state=seed).fit(DOCUMENTS))


def test_missing_and_ambiguous_labels_are_inferred(tree):
    labels = np.array(tree.labels_)[tree.draws[0].label[tree.paths_[:, -1]]]
    assert (labels == TRUE_GENRES).mean() > 0.9
    assert all(label in allowed for label, allowed in zip(labels, LABELS, strict=True) if allowed)


def test_the_tree_is_rendered_as_text_json_and_a_figure(tree, tmp_path):
    root = tree.describe(n_words=4, max_children=2)
    assert str(root).startswith("160 documents: ")
    assert any("horror" in line and "ghost" in line for line in str(root).splitlines())
    leaves = [leaf for mood in json.loads(root.to_json())["children"] for leaf in mood["children"]]
    assert {leaf["label"]: set(leaf["words"]) for leaf in leaves} == {
        genre: set(words) for genre, (_, words) in GENRES.items()
    }
    figure = root.plot()
    figure.savefig(tmp_path / "tree.png")
    assert sum("ghost" in text.get_text() for text in figure.axes[0].texts) == 1


def test_fitted_attributes_agree(tree):
    assert tree.topic_word_.shape == (tree.paths_.max() + 1, len(tree.vocabulary_))
    np.testing.assert_allclose(tree.topic_word_.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(tree.level_weights_.sum(axis=1), 1, rtol=1e-5)
    horror_leaf = tree.paths_[TRUE_GENRES.index("horror"), -1]
    assert tree.topic_word_[horror_leaf, tree.vocabulary_["ghost"]] > 0.15


def test_inferred_paths_follow_tree_edges_and_do_not_mutate_the_model(tree):
    before = copy.deepcopy(tree.export_state())
    paths, [probabilities] = tree.predict_paths([["slow", "sad", "ending"]])
    assert tuple(paths[probabilities.argmax()]) == tuple(tree.paths_[TRUE_GENRES.index("drama")])
    edges = {(path[i], path[i + 1]) for path in tree.paths_ for i in range(2)}
    assert all(b == -1 or (a, b) in edges for path in paths for a, b in pairwise(path))
    np.testing.assert_equal(tree.export_state(), before)


def test_mixed_text_is_shared_between_branches_and_a_new_one(tree):
    text = [["funny", "ghost", "story"]]
    paths, [probabilities] = tree.predict_paths(text)
    assert probabilities.sum() == pytest.approx(1)
    assert probabilities[paths[:, -1] == -1].sum() > 1e-3
    by_label = dict(zip(tree.labels_, tree.transform(text)[0], strict=True))
    assert min(by_label["comedy"], by_label["horror"]) > 0.05


def test_text_with_no_known_word_gets_the_prior(tree):
    """The prior of a destination and label is a ratio of joints, which the oracle gives."""
    draw, paths = tree.draws[0], [tuple(path) for path in tree.paths_.tolist()]
    labels = draw.label[tree.paths_[:, -1]].tolist()
    oracle = Oracle(3, 0, 4, 2, (), (), float(tree.traces_["gamma"][0, -1]), cap=2)
    expected = [
        [
            np.exp(oracle.log_tree([*paths, path], [*labels, g]) - oracle.log_tree(paths, labels))
            * (leaf_label in (-1, g))
            for g in range(4)
        ]
        for path, leaf_label in zip(map(tuple, draw.lineage.tolist()), draw.label, strict=True)
    ]
    np.testing.assert_allclose(draw.prior, expected, rtol=1e-3)
    known, empty, unknown = tree.predict_paths([["ghost"], [], ["qzx"]]).probabilities
    np.testing.assert_allclose(
        [empty, unknown], [np.sum(expected, axis=1) / np.sum(expected)] * 2, rtol=1e-3
    )
    assert not np.allclose(known, empty)


def test_similarity_follows_the_equations(tree):
    text, draw = ["ghost", "grim", "ghost", "love", "the"], tree.draws[0]

    def count_by_level(words, path, theta):
        counts = np.bincount([tree.vocabulary_[w] for w in words], minlength=len(tree.vocabulary_))
        weights = theta[:, None] * tree.topic_word_[list(path)]
        return counts * weights / weights.sum(axis=0)

    def normalize_rows(x):
        return x / x.sum(axis=-1, keepdims=True)

    def compute_similarity(p, q):
        return 10 ** (-2 * jensenshannon(p, q, axis=-1) ** 2)

    expected = np.zeros(4)
    for path in Counter(map(tuple, tree.paths_)):
        members = np.flatnonzero(tree.paths_[:, -1] == path[-1])
        theta = tree.level_weights_[members].mean(axis=0)
        mean = np.mean(
            [normalize_rows(count_by_level(DOCUMENTS[d], path, theta)) for d in members], axis=0
        )
        text_counts = count_by_level(text, path, theta)
        words = compute_similarity(normalize_rows(text_counts), mean) @ [1, 2, 3] / 3
        similarity = words * compute_similarity(
            normalize_rows(text_counts.sum(axis=1) + draw.alpha), theta
        )
        expected[draw.label[path[-1]]] = max(expected[draw.label[path[-1]]], similarity)

    settings, fitted = tree.export_state()
    first = {"draws_": fitted["draws_"][:1], "profiles_": fitted["profiles_"][:1]}
    one_draw = TopicTree.from_state(settings | {"features": "similarity"}, fitted | first)
    np.testing.assert_allclose(one_draw.transform([text, []]), [expected, np.zeros(4)], rtol=1e-3)


def test_holdout_perplexity_is_that_of_the_true_model(tree):
    # Twelve words are equally likely on any path. The levels' variation is not predicted.
    assert 11.8 < tree.perplexity(simulate_documents(seed=1)) < 12.5
    assert (
        tree.perplexity([["ghost"]], [["haunted"] * 3])
        < 15
        < tree.perplexity([["ghost"]], [["kiss"]])
    )


def test_without_labels_features_are_a_distribution_over_paths(unlabelled):
    np.testing.assert_allclose(unlabelled.transform([["ghost"], []]).sum(axis=1), 1)
    with pytest.raises(ValueError, match="no labels"):
        unlabelled.predict_proba([["ghost"]])


def test_traces_contain_no_node_ids(tree):
    posterior = tree.to_datatree()["posterior"]
    assert set(posterior) == {"n_nodes", "level_weights", "alpha", "eta", "gamma"}
    assert dict(posterior.sizes) == {"chain": 2, "draw": 50, "level": 3}
    assert posterior["n_nodes"][0, -1].sum() == len(tree.topic_word_)


def test_a_chain_is_reproducible_for_any_number_of_chains(tree):
    single_chain = (
        clone(tree).set_params(n_chains=1, n_sweeps=52, n_warmup=50).fit(DOCUMENTS, LABELS)
    )
    np.testing.assert_array_equal(single_chain.traces_["lp"][0], tree.traces_["lp"][0, :2])


def test_probes_trace_what_the_stored_draws_predict(tree, monkeypatch):
    monkeypatch.setattr("slu_prob.models.topic_tree.initialization.PILOT_TOKENS", 0)
    texts = [["funny", "ghost", "ghost"], ["qzx"], ["love"]]
    probed = clone(tree).set_params(probes=texts, n_sweeps=4, n_chains=1).fit(DOCUMENTS, LABELS)
    predictions, draw = probed.to_datatree()["predictions"], probed.draws[0]
    names = predictions["probe"].values.tolist()
    assert names[::2] == ["funny ghost ghost: horror", "love: romance"]
    traced_labels = [probed.labels_.index(name.rpartition(" ")[2]) for name in names]
    expected = probed.transform_draws(texts)[0, range(3), traced_labels]
    np.testing.assert_allclose(predictions["label_probability"][0, -1], expected, rtol=1e-4)
    love = draw.compute_word_probabilities([probed.vocabulary_["love"]])[0] @ draw.prior.sum(axis=1)
    expected = [0, np.log(love / draw.prior.sum())]
    np.testing.assert_allclose(predictions["log_density"][0, -1, 1:], expected, atol=1e-4)


def test_simulated_documents_have_the_words_of_their_labels(supervised):
    texts, labels = supervised.simulate(200, random_state=0)
    assert {len(text) for text in texts} == {24}
    predicted = np.array(supervised.labels_)[supervised.predict_proba(texts).argmax(axis=1)]
    assert (predicted == np.ravel(labels)).mean() > 0.9


def test_predictive_checks_detect_misspecification(tree, supervised):
    # The constrained tree's upper levels ignore labels, and here a genre has one mood.
    name = "words that two texts of one label share"
    assert 0 < supervised.posterior_predictive_check(20).p_values[name] < 1
    assert tree.posterior_predictive_check(20).p_values[name] == 0
    check = TopicTree(eta=100).prior_predictive_check(DOCUMENTS, LABELS, n_replicates=10)
    assert check.p_values["share of repeats within a text"] == 0


def test_trees_are_compared_by_holdout_density(supervised, unlabelled):
    trees = {"without labels": unlabelled, "with": supervised}
    best, other = compare(trees, simulate_documents(seed=1), [[g] for g in TRUE_GENRES]).standings
    assert best.name == "with"
    # Conditioning on one of four genres raises a text's log density by at most log 4.
    assert 3 * other.difference_error < -other.difference < len(TRUE_GENRES) * np.log(4)
    other_texts = TopicTree(n_sweeps=2, n_chains=1).fit([["the"], ["film"]])
    with pytest.raises(DataError, match="different data"):
        compare(trees | {"other": other_texts}, [text[::-1] for text in DOCUMENTS[:2]])
    with pytest.raises(DataError, match="are the training texts"):
        compare(trees, DOCUMENTS)


def test_empty_documents_and_duplicated_labels():
    data = [["a"], [], ["b"]], [["x", "y"], None, ["y"]]
    tree = TopicTree(kind="supervised", n_sweeps=4, n_chains=1, several_labels="duplicate")
    tree.fit(*data)
    assert tree.paths_.shape == tree.level_weights_.shape == (3, 3)
    alpha = tree.draws[0].alpha
    np.testing.assert_allclose(tree.level_weights_[1], alpha / alpha.sum(), rtol=1e-5)
    assert tree.describe().n_documents == 4
    with pytest.raises(ValueError, match="several_labels"):
        tree.to_datatree(*data, log_likelihood=True)


DISJOINT_DOCUMENTS = [[f"word{i}"] * 30 for i in range(48)]  # each favours a separate branch
HIGH_GAMMA_TREE = TopicTree(
    gamma_prior=(300, 0.1), n_sweeps=16, n_warmup=2, n_chains=1, random_state=0
)


def test_a_tree_that_exceeds_its_capacity_draws_the_same_and_can_resume(monkeypatch, tmp_path):
    monkeypatch.setattr("slu_prob.models.topic_tree.initialization.PILOT_TOKENS", 0)
    preallocated = clone(HIGH_GAMMA_TREE).set_params(n_sweeps=32).fit(DISJOINT_DOCUMENTS)
    monkeypatch.setattr("slu_prob.models.topic_tree.initialization.MIN_SLOTS", 64)
    with jax.enable_x64(True):  # a common setting among NumPyro users
        grown = clone(HIGH_GAMMA_TREE)
        assert len(grown.fit_transform(iter(DISJOINT_DOCUMENTS))) == len(DISJOINT_DOCUMENTS)
    assert len(grown.topic_word_) > 64
    assert grown.draws[0].counts.sum(axis=0).tolist() == grown.draws[0].token_counts.tolist()

    slu_prob.save(grown, tmp_path / "tree.slu")
    extended = slu_prob.load(tmp_path / "tree.slu").extend(DISJOINT_DOCUMENTS, n_sweeps=16)
    np.testing.assert_array_equal(extended.paths_, preallocated.paths_)
    for name, trace in preallocated.traces_.items():
        np.testing.assert_allclose(extended.traces_[name], trace, rtol=1e-4)


@pytest.mark.full
def test_numpyro_runs_the_kernel_and_names_the_capacity(monkeypatch):
    from numpyro.infer import MCMC

    # Without pilot runs the initial tree is small.
    monkeypatch.setattr("slu_prob.models.topic_tree.initialization.PILOT_TOKENS", 0)
    tree = TopicTree(2, alpha=1, eta=0.01, gamma=50)

    def run_mcmc(capacity):
        kernel = tree.mcmc_kernel(DISJOINT_DOCUMENTS, capacity=capacity)
        mcmc = MCMC(kernel, num_warmup=10, num_samples=5, progress_bar=False)
        mcmc.run(jax.random.key(0))
        return tree.from_mcmc(mcmc, DISJOINT_DOCUMENTS)["posterior"]

    posterior = run_mcmc(128)
    assert set(posterior) == {"n_nodes", "level_weights"}
    assert posterior["n_nodes"].sel(level=1).min() > 32
    with pytest.raises(ValueError, match="capacity must be above"):
        run_mcmc(4)
    with pytest.raises(Exception, match="capacity=24"):
        run_mcmc(24)


def test_small_corpora_share_their_shapes(tree):
    def get_shapes(documents, labels):
        sampler = prepare_training_data(tree.get_params(), documents, labels).sampler
        return sampler.kernel, jax.tree.map(np.shape, sampler.data)

    assert get_shapes(DOCUMENTS, LABELS) == get_shapes([["a"], ["b"]], [["x"], None])


@pytest.mark.full
def test_padding_changes_no_draw(tree, monkeypatch):
    monkeypatch.setattr("slu_prob.inference.samplers.ncrp.corpus.SMALL_ROWS", 0)
    unpadded = clone(tree).set_params(n_chains=1).fit(DOCUMENTS, LABELS)
    np.testing.assert_array_equal(unpadded.paths_, tree.paths_)
    np.testing.assert_allclose(unpadded.traces_["eta"][0], tree.traces_["eta"][0], rtol=1e-4)


def test_one_long_document_pads_no_other():
    counts = csr_array(np.random.default_rng(0).multinomial([20] * 20_000 + [50_000], [0.1] * 10))
    allowed = np.ones((20_001, 1), bool)
    corpus, layout = pack_corpus(counts, allowed)
    assert corpus.words.size < 1.25 * counts.sum()
    assert layout.blocks[0] == pack_corpus(counts[:-1], allowed[:-1])[1].blocks[0]
    assert layout.blocks[1].n_rows * ROW_WIDTH >= 50_000


@pytest.mark.parametrize(
    "setting",
    [
        {"depth": 6},
        {"alpha_prior": 5},
        {"kind": "ctc"},
        {"eta": 0},
        {"max_leaves_per_label": 0},
        {"n_sweeps": 0},
        {"probes": ["a ghost story"]},
    ],
)
def test_an_invalid_setting_is_named_in_the_error(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        TopicTree(**setting).fit(DOCUMENTS)


@pytest.mark.parametrize(
    ("documents", "labels", "message"),
    [
        (["a ghost story"], None, "list of tokens"),
        ([[], []], None, "no word"),
        ([["a"]], [["x"], ["y"]], "`labels` has 2 entries"),
        ([["a"]], ["horror"], "list of strings"),
    ],
)
def test_invalid_documents_are_rejected(documents, labels, message):
    with pytest.raises(DataError, match=message):
        TopicTree().fit(documents, labels)


def test_prediction_needs_a_fit():
    with pytest.raises(NotFittedError):
        TopicTree().transform([["a"]])
