import itertools

import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from slu_prob import Catalogue, DataError, Pipeline, example, load
from slu_prob.models import FacetInterpreter, HMMTagger

MOOD_REQUEST = "I want something that will cheer me up"


def test_a_mood_becomes_a_genre_a_query_and_films(pipeline, tmp_path):
    assert MOOD_REQUEST not in [record.text for record in example.utterances()]
    example.create_database(tmp_path / "films.db")
    with Catalogue(tmp_path / "films.db") as films:
        result = pipeline.parse(MOOD_REQUEST, films)
    assert result.intent.name == "find_movie"
    assert [slot.type for slot in result.slots] == ["mood"]
    assert result.facets["genre"][0].value == "comedy"
    assert "comedy" not in result.query.sql
    assert result.rows
    assert all("comedy" in row["genre"] for row in result.rows)


def test_a_range_of_years_reaches_the_query(pipeline, tmp_path):
    example.create_database(tmp_path / "films.db")
    with Catalogue(tmp_path / "films.db") as films:
        query = pipeline.parse("find a comedy made between 1980 and 1990", films).query
    assert (query.parameters["year_from"], query.parameters["year_to"]) == (1980, 1990)


def test_slots_index_the_callers_text(pipeline):
    text = "  Köln: a WESTERN   with Clint  Eastwood"
    slots = pipeline.parse(text).slots
    assert "Clint  Eastwood" in [slot.text for slot in slots]
    assert all(slot.text == text[slot.start : slot.end] for slot in slots)


def test_batched_parses_equal_single_parses(pipeline):
    texts = [MOOD_REQUEST, "", "?!", "play Alien", "a war film " * 30]
    for batched, text in zip(pipeline.parse_many(texts), texts, strict=True):
        single = pipeline.parse(text)
        assert batched.intent.probability == pytest.approx(single.intent.probability, abs=1e-5)
        assert [slot.text for slot in batched.slots] == [slot.text for slot in single.slots]
        genres = [{v.value: v.probability for v in p.facets["genre"]} for p in (batched, single)]
        assert genres[0] == pytest.approx(genres[1], abs=1e-4)


def test_parse_many_is_lazy(pipeline):
    parses = pipeline.parse_many(itertools.repeat("play Alien"), batch_size=2)
    assert next(parses).intent.name == "play_movie"


@pytest.mark.parametrize("text", ["", "?!", "qzx vrrp"])
def test_text_with_no_known_word_is_out_of_scope(pipeline, text):
    assert pipeline.parse(text).intent.out_of_scope
    assert not pipeline.parse(MOOD_REQUEST).intent.out_of_scope


@pytest.mark.parametrize("field", ["intent", "slots", "facets"])
def test_only_the_stages_with_labels_are_fitted(field):
    records = [{"text": r.text, field: getattr(r, field)} for r in example.utterances()]
    interpreter = FacetInterpreter(features=["lexical", "linear"])
    result = Pipeline(interpreter=interpreter).fit(records).parse("find a comedy").to_dict()
    expected = {"text", field, *["excluded"] * (field == "facets")}
    assert {key for key, value in result.items() if value is not None} == expected


def test_training_data_without_usable_labels_is_rejected():
    with pytest.raises(DataError, match="cannot fit: no record"):
        Pipeline().fit(["play jazz"])
    records = [{"text": "a comedy", "facets": {"genre": ["comedy"]}}]
    with pytest.raises(DataError, match=r"cannot train on the documents.*\(genre\)"):
        Pipeline().fit(records, [{"text": "jokes", "facets": {"Genre": ["comedy"]}}])


def test_parsing_before_fitting_raises_not_fitted_error(pipeline):
    with pytest.raises(NotFittedError):
        clone(pipeline).parse("play Alien")


def test_the_seed_propagates_to_the_stages_without_modifying_the_templates():
    template = HMMTagger(random_state=1)
    records = [{"text": r.text, "slots": r.slots} for r in example.utterances()]
    assert Pipeline(tagger=template, random_state=7).fit(records).tagger_.random_state == 7
    assert template.random_state == 1


@pytest.fixture(scope="module")
def bayesian():
    # ArviZ needs four draws.
    pipeline = Pipeline.bayesian().set_params(interpreter__tree__n_sweeps=10)
    return pipeline.fit(example.utterances(), example.films())


def test_the_bayesian_pipeline_reports_a_spread(bayesian):
    parse = bayesian.parse(f"{MOOD_REQUEST}, but no musicals", spread=True)
    comedy, [musical] = parse.facets["genre"][0], parse.excluded["genre"]
    assert (comedy.value, musical.value) == ("comedy", "musical")
    assert comedy.spread > 0


def test_samplers_export_to_arviz_from_a_model_file(bayesian, tmp_path):
    from arviz_stats import ess

    bayesian.save(tmp_path / "model")
    posteriors = load(tmp_path / "model").to_datatree()
    assert posteriors.equals(bayesian.to_datatree())
    assert set(posteriors.children) >= {"tagger", "genre_tree"}
    assert (ess(posteriors["genre_tree"])["eta"] > 0).all()
    assert {"chain", "draw"} <= set(posteriors["tagger"]["posterior"].dims)


def test_every_facet_name_maps_to_a_distinct_posterior_group(pipeline, monkeypatch):
    names = ["a/b", "a_b", "a%2Fb"]
    monkeypatch.setattr(Pipeline, "samplers", dict.fromkeys(names, pipeline.samplers["genre_tree"]))
    assert list(pipeline.to_datatree().children) == ["a%2Fb", "a_b", "a%252Fb"]
