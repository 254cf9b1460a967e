import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression
from support.tiny_bert import HIDDEN_SIZE, VOCABULARY, WORDS

import slu_prob
from slu_prob.models import FacetInterpreter, SentenceEncoder
from slu_prob.models.interpreter.embedding import EmbeddingScorer
from slu_prob.models.interpreter.features import NONE, Examples, TokenizedText

LABELS = [NONE, "comedy", "horror"]


@pytest.fixture(scope="module")
def examples():
    rng = np.random.default_rng(0)
    texts = [TokenizedText(rng.choice(WORDS[:-1], 6).tolist()) for _ in range(80)]
    cues = {"comedy": "joke", "horror": "ghost"}
    labels = [[label for label in cues if cues[label] in text.tokens] or [NONE] for text in texts]
    return Examples(texts, labels, rng.uniform(0.5, 2, len(texts)))


def test_the_output_layer_is_a_weighted_logistic_regression(encoder, examples):
    scorer = EmbeddingScorer(encoder).fit(examples)
    vectors = encoder.transform([" ".join(tokens) for tokens in examples.tokens])
    rows, classes = np.nonzero(examples.targets(LABELS))
    weights = examples.weights[rows] / np.bincount(rows)[rows]
    reference = LogisticRegression(alpha=0.1, tol=1e-6).fit(vectors[rows], classes, weights)
    prior = np.bincount(classes, weights) / weights.sum()
    posterior = np.exp(scorer.score(examples.texts, LABELS)[0, ..., 0]) * prior
    # The tolerance allows for the reference's unpenalised intercept.
    assert_allclose(posterior, reference.predict_proba(vectors), atol=0.015)


def test_a_label_without_examples_is_scored_by_its_name(encoder, examples):
    scorer = EmbeddingScorer(encoder).fit(examples)
    scores = scorer.score(
        [TokenizedText(["scary", "film"]), *examples.texts], ["scary_film", NONE]
    )[0]
    assert scores[:, 0, 1].argmax() == 0
    assert np.average(scores[1:, 0, 1], weights=examples.weights) == pytest.approx(0, abs=1e-4)
    assert not scores[:, 0, 0].any()
    assert not scores[:, 1, 1].any()


def test_a_single_label_is_neutral(encoder):
    scorer = EmbeddingScorer(encoder).fit(
        Examples([TokenizedText(["a"])], [["comedy"]], np.ones(1))
    )
    assert scorer.score([TokenizedText([])], ["comedy"])[0, 0, 0, 0] == 0
    assert scorer.score([], ["comedy"]).shape == (1, 0, 1, 2)


def test_facets_and_folds_share_one_encoder(model_directory, examples, encoded_inputs, tmp_path):
    records = [
        {
            "text": " ".join(tokens),
            "facets": {"genre": [label for label in labels if label != NONE], "first": tokens[:1]},
        }
        for tokens, labels in zip(examples.tokens, examples.labels, strict=True)
    ]
    interpreter = FacetInterpreter(["lexical"], encoder=SentenceEncoder(model_directory)).fit(
        records
    )
    expected = interpreter.predict_proba(records)
    assert len(encoded_inputs) == len(
        {*(record["text"] for record in records), *LABELS, *WORDS[:-1]}
    )

    path = tmp_path / "interpreter.slu"
    slu_prob.save(interpreter, path)
    shutil.rmtree(model_directory)
    shapes = [array.shape for array in load_file(path).values()]
    assert shapes.count((len(VOCABULARY), HIDDEN_SIZE)) == 1
    for facet, probabilities in slu_prob.load(path).predict_proba(records).items():
        assert_allclose(probabilities, expected[facet], atol=1e-4)
