import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

from slu_prob.models.base.linear_svm import compute_svm_margins, fit_svm
from slu_prob.models.features.ngrams import TfIdf, extract_word_ngrams

TEXTS = ["play some jazz jazz", "play the news", "wake me at nine", "jazz", ""]
TOKENS = [text.split() for text in TEXTS]


def test_word_ngrams():
    assert extract_word_ngrams(["a", "b", "c"], 3) == ["a", "b", "c", "a b", "b c", "a b c"]
    assert extract_word_ngrams(["a"], 3) == ["a"]


def test_tfidf_gives_the_inner_products_of_scikit_learn():
    vectorizers = [
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True),
    ]
    expected = np.hstack([vectorizer.fit_transform(TEXTS).toarray() for vectorizer in vectorizers])
    tfidf = TfIdf()
    for features in tfidf.fit_transform(TOKENS), tfidf.transform(TOKENS):
        np.testing.assert_allclose((features @ features.T).toarray(), expected @ expected.T, 1e-5)


def test_unknown_words_reduce_the_vector_norm():
    tfidf = TfIdf(characters=False)
    tfidf.fit_transform(TOKENS)
    rows = tfidf.transform([["jazz"], ["jazz", "qzx", "vrrp"], ["qzx"]]).toarray()
    known, mixed, unknown = np.linalg.norm(rows, axis=1)
    assert unknown == 0 < mixed < 0.5 < known


def test_the_svm_minimises_the_weighted_squared_hinge_loss():
    rng = np.random.default_rng(0)
    features, costs = rng.normal(size=(60, 5)) / 2, rng.integers(0, 3, 60) / 2
    targets = np.stack([features[:, 0] + rng.normal(size=60) / 2 > 0, np.ones(60, bool)], axis=1)
    coefficients = fit_svm(csr_array(features), targets, costs, seed=0)
    margins = compute_svm_margins(csr_array(features), coefficients)
    features = np.column_stack([features, (features**2).sum(axis=1) / 4])
    for actual, signs in zip(margins.T, 2 * targets.T - 1, strict=True):

        def compute_loss(w, signs=signs):
            return w @ w / 2 + costs @ np.maximum(1 - signs * (features @ w), 0) ** 2

        np.testing.assert_allclose(
            actual, features @ minimize(compute_loss, np.zeros(6)).x, atol=0.05
        )
