"""The sample files' predictions and bytes, and the features that they depend on, are stable."""

import json

import numpy as np
import pytest
from compatibility.files import (
    CHECKSUMS_PATH,
    FORMAT_1_PATHS,
    FORMAT_2_DIRECTORY,
    compute_checksum,
    convert_sample,
    read_expected,
)
from compatibility.predictions import PIPELINE_NAMES, describe_model, to_approx

import slu_prob
from slu_prob.data import words
from slu_prob.models.features.ngrams import TfIdf
from slu_prob.models.features.token_features import VIEWS
from slu_prob.models.interpreter import retrieval
from slu_prob.models.taggers.tree_parser import step_features

# test_any_model.py checks the predictions of the pipelines.
SMALL_SAMPLES = [path for name, path in FORMAT_1_PATHS.items() if name not in PIPELINE_NAMES]
SMALL_SAMPLES += sorted(FORMAT_2_DIRECTORY.glob("*.slu"))


@pytest.mark.parametrize("path", SMALL_SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_sample_gives_its_recorded_predictions(path):
    actual, expected = describe_model(slu_prob.load(path)), read_expected(path.stem)
    assert actual["settings"] == expected["settings"]
    assert actual["answers"] == to_approx(expected["answers"])


@pytest.mark.parametrize("name", FORMAT_1_PATHS)
def test_format_2_has_the_pinned_bytes_and_survives_a_round_trip(name, tmp_path):
    path = convert_sample(name, tmp_path)
    assert compute_checksum(path) == json.loads(CHECKSUMS_PATH.read_text())[name]
    slu_prob.save(slu_prob.load(path), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_optional_attributes_that_do_not_affect_probabilities_survive_the_migration():
    tagger, classifier = (FORMAT_1_PATHS[name] for name in ("tuned_tagger", "numbered_intents"))
    assert slu_prob.load(tagger).dev_scores_ == [(2.0, 1.0, 0.0), (20.0, 1.0, 0.0)]
    assert slu_prob.load(classifier).classes_.dtype.kind == "i"


# A file stores the results of the functions below, so a change to one needs a migration.


def test_tokenization_is_pinned():
    text = "Nora’s 80s SCI-FI, don't: 7:30pm $4.50 Straße İz ＴＶ 明天 오전 ไปที่ 👍🏽 co\u00admedy"
    expected = "nora 's 80s sci - fi , don 't : 7 : 30pm $ 4 . 50"
    assert words(text) == f"{expected} strasse iz tv 明 天 오전 ไ ป ที่ 👍🏽 comedy".split()
    assert words("Nora's 80s SCI-FI, don't: 7:30pm $4.50") == expected.split()  # the ASCII path


def test_ngram_feature_names_are_pinned():
    vectorizer = TfIdf()
    vectorizer.fit_transform([["a", "bc"]], [["ask"]])
    character_ngrams = ["<a", "a>", "<a>", "<b", "bc", "c>", "<bc", "bc>", "<bc>"]
    expected = ["a", "bc", "a bc", *(f" {ngram}" for ngram in character_ngrams), "  ask"]
    assert sorted(vectorizer.features_) == sorted(expected)


def test_token_feature_values_are_pinned():
    expected = {"word": "café-42x", "shape": "a-00a", "prefix1": "c", "prefix4": "café"}
    expected |= {"suffix2": "2x", "suffix3": "42x"}
    assert {view: VIEWS[view]("café-42x") for view in expected} == expected


def test_retrieval_term_hashes_are_pinned():
    terms = retrieval._extract_query_terms(["westerns", "né"])
    assert terms == ["weste", "né", "  weste", "  né", " westerns", " né", " westerns né"]
    assert retrieval._hash_terms(terms[:2]).tolist() == [2702455775, 4074086649]


def test_parser_feature_hashes_are_pinned():
    hashes = step_features._hash_values(-4, np.array([2, 70_000]), np.array([-99, 1]))
    assert hashes.tolist() == [-833534514107479589, -7904735533620037195]
