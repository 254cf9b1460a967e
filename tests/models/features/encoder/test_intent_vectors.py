import numpy as np
import pytest

import slu_prob
from slu_prob.models import IntentClassifier, SentenceEncoder

TEXTS, INTENTS = ["a funny film", "a comedy", "a scary film", "a war film"], list("aabb")


def test_embeddings_are_combined_with_ngrams_and_saved(model_directory, tmp_path):
    model = IntentClassifier(encoder=SentenceEncoder(model_directory)).fit(TEXTS, INTENTS)
    assert model.predict(TEXTS).tolist() == INTENTS
    # The first text has no known n-gram, so only its embedding can make the scores differ.
    unknown, empty = model.decision_function(["明", ""])
    assert np.ptp(unknown) > 0 == np.ptp(empty)
    assert model.decide(["明"])[0].out_of_scope
    assert model.decide([]) == []
    slu_prob.save(model, tmp_path / "model")
    assert slu_prob.load(tmp_path / "model").decide(TEXTS) == model.decide(TEXTS)


def test_the_tfidf_classifier_rejects_an_encoder(model_directory):
    with pytest.raises(ValueError, match="`encoder` must be None"):
        IntentClassifier("tfidf", encoder=SentenceEncoder(model_directory)).fit(TEXTS, INTENTS)
