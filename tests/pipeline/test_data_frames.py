"""The pipeline and its models accept a data frame wherever they accept records."""

import pandas as pd
import pytest

from slu_prob import Pipeline, evaluate
from slu_prob.data import DataError, as_records
from slu_prob.models import FacetInterpreter

ROWS = [
    *[("find a [genre : scary] film", "find", "horror", 1)] * 4,
    *[("find a [genre : funny] film", "find", "comedy", 2)] * 4,
    *[("hello there", "greet", [], 3)] * 4,
]
FRAME = pd.DataFrame(ROWS, columns=["Annotation", "Intent", "facet:genre", "rater"])
FILMS = pd.DataFrame(
    {
        "title": ["It", "Big"] * 3,
        "plot": ["a ghost haunts a grave", "a prank at a party"] * 3,
        "genre": ["horror", "comedy"] * 3,
    }
)


@pytest.mark.full
def test_data_frames_are_accepted_by_every_method_from_fit_to_suggest(caplog):
    pipeline = Pipeline(random_state=0).fit(FRAME, FILMS)
    assert "training ignores the utterance keys 'rater'" in caplog.text
    texts = pd.DataFrame({"Text": ["find a scary film", None, "hello there"]})
    first, _, last = pipeline.parse_many(texts)
    assert (first.intent.name, last.intent.name) == ("find", "greet")
    assert evaluate(pipeline, FRAME).intent_accuracy == 1
    assert pipeline.suggest(texts, 1)[0].record.text in {*texts["Text"]}
    for model in pipeline.intent_classifier_, pipeline.tagger_, pipeline.interpreter_:
        assert list(model.predict(texts)) == list(model.predict(as_records(texts)))


@pytest.mark.full
def test_a_document_genre_column_is_equivalent_to_a_facet_column():
    prefixed = FILMS.rename(columns={"genre": "facet:genre"})
    implicit, explicit = (
        FacetInterpreter(random_state=0).fit(FRAME, documents) for documents in (FILMS, prefixed)
    )
    texts = ["a ghost", "a prank"]
    assert (implicit.predict_proba(texts)["genre"] == explicit.predict_proba(texts)["genre"]).all()


def test_a_non_label_column_is_named_when_there_is_nothing_to_learn():
    with pytest.raises(DataError, match=r"Found the keys 'mood', but .*facet:NAME"):
        Pipeline().fit({"text": ["hi"], "mood": ["glad"]})
