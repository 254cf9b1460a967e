"""Unit tests of the log-linear combiner, retrieval scorer, document store and evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax

from slu_prob.data import Record
from slu_prob.models.interpreter import Evidence, TokenizedText
from slu_prob.models.interpreter.combiner import LogLinearCombiner
from slu_prob.models.interpreter.document_store import DocumentStore
from slu_prob.models.interpreter.retrieval import RetrievalScorer


def make_film(text, genre, **fields):
    return Record(text=text, facets={"genre": [genre]}, **fields)


FILMS = [
    make_film("a jet where everything goes wrong", "comedy", year=1980, cast=["Leslie Nielsen"]),
    make_film("a jet where everything goes wrong", "thriller", year=2005, cast=["Jodie Foster"]),
    make_film("two students marry", "romance", title="Love Story"),
    *(make_film(f"a love story in town{n}", "drama") for n in range(8)),
]
GENRES = ["comedy", "drama", "romance", "thriller"]


def compute_genre_probabilities(films, request):
    scorer = RetrievalScorer().fit(DocumentStore(films).get_examples("genre"))
    deltas = scorer.score([TokenizedText(request.split())], GENRES)[0, 0, :, 1]
    return dict(zip(GENRES, deltas + scorer.prior_, strict=True))


@pytest.mark.parametrize("exclusive", [True, False])
def test_the_combiner_finds_the_mode_of_its_posterior(exclusive):
    rng = np.random.default_rng(0)
    channels, features = rng.normal(size=(60, 3, 2)) * [1, 5], rng.normal(size=(60, 2))
    targets = np.eye(3, dtype=bool)[(channels @ [1, -0.2] + rng.gumbel(size=(60, 3))).argmax(1)]
    weights, prior_mean = rng.uniform(0.5, 2, 60), np.array([0.5, 0.5])

    def compute_loss(point):
        logits = channels @ point[:2] + features @ point[2:].reshape(2, 3)
        signed = np.where(targets, logits, -logits)
        log_p = targets * log_softmax(logits, 1) if exclusive else log_expit(signed)
        return np.sum((point - np.pad(prior_mean, (0, 6))) ** 2) / 2 - weights @ log_p.sum(1)

    mode = minimize(compute_loss, np.zeros(8), bounds=[(0, None)] * 2 + [(None, None)] * 6).x
    combiner = LogLinearCombiner(exclusive, prior_mean, np.zeros(2)).fit(
        channels, features, targets, weights
    )
    assert_allclose(np.append(combiner.shared_weights_, combiner.label_weights_), mode, atol=0.01)
    assert combiner.shared_weights_[1] == 0


@pytest.mark.parametrize(
    ("request_", "genre"),
    [("a jet with leslie nielsen", "comedy"), ("a jet in 2005", "thriller"), ("marry", "romance")],
)
def test_names_distinguish_documents_with_the_same_words(request_, genre):
    posterior, prior = (
        compute_genre_probabilities(FILMS, request_),
        compute_genre_probabilities(FILMS, ""),
    )
    assert max(GENRES, key=lambda name: posterior[name] - prior[name]) == genre


def test_a_title_of_common_words_has_less_weight_than_a_name():
    assert compute_genre_probabilities(FILMS, "love story")["romance"] < 0.5
    assert compute_genre_probabilities(FILMS, "jodie foster")["thriller"] > 0.9


def test_no_match_gives_the_prior():
    assert_allclose(
        list(compute_genre_probabilities(FILMS, "qzx").values()),
        np.array([1, 8, 1, 1]) / 11,
        atol=1e-6,
    )


def test_match_probability_is_proportional_to_document_weight():
    actual = compute_genre_probabilities([FILMS[0].replace(weight=3.0), *FILMS[1:]], "jet")
    assert actual["comedy"] == pytest.approx(3 * actual["thriller"], rel=1e-3)


def test_extra_fields_may_have_any_type():
    irregular = FILMS[0].replace(
        note="\ud800", rating=7.5, seen=True, crew={"a": 1}, tags=[[1], None, ""]
    )
    assert DocumentStore([irregular]).get_examples("genre").texts[0].names == [
        "1980",
        "Leslie Nielsen",
        "\ud800",
        "",
    ]
    assert compute_genre_probabilities([irregular, *FILMS[1:]], "leslie nielsen")["comedy"] > 0.9


def test_documents_are_grouped_by_source():
    reviews = [make_film("so funny", "comedy", source="reviews"), Record(text="?", source="tweets")]
    sources = DocumentStore([*FILMS, *reviews]).group_by_source("genre")
    sizes = {name: len(examples.texts) for name, examples in sources.items()}
    assert sizes == {"documents": 11, "documents/reviews": 1}
    assert not sources["documents/reviews"].texts[0].names


def test_one_source_per_document_is_merged_into_a_single_source(caplog):
    films = [record.replace(source=f"page {n}") for n, record in enumerate(FILMS)]
    assert list(DocumentStore(films).group_by_source("genre")) == ["documents"]
    assert "11 sources" in caplog.text


def test_evidence_is_sliced_by_model_and_weights_draws_equally():
    rng = np.random.default_rng(0)
    sizes = {"lm/utterances": 1, "lm/documents/reviews": 2, "tree/documents": 3}
    scores = {name: rng.normal(size=(n, 2, 2, 1)) for name, n in sizes.items()}
    evidence = Evidence([TokenizedText(["a"]), TokenizedText(["b"])], ["x", ""], [], scores)
    assert list(evidence.without("documents").scores) == ["lm/utterances"]
    assert list(evidence.without("lm").scores) == ["tree/documents"]
    for name, values in scores.items():
        assert_allclose(np.mean([draw[name] for draw in evidence.iter_draws()], 0), values.mean(0))
