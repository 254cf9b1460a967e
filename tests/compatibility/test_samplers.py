"""`extend` and `diagnose` work on the sample files of format 1, and their chain states decode."""

import json

import numpy as np
import pytest
from compatibility.files import FORMAT_1_PATHS
from compatibility.training_data import get_document_data, get_tagger_data, get_tree_data
from numpy.testing import assert_array_equal, assert_equal

import slu_prob
from slu_prob.cli import main
from slu_prob.models.lm.restaurants import split_seatings

SAMPLERS = {
    "bayesian": {"tagger", "genre_lm_utterances", "genre_lm_documents", "genre_tree"},
    "default": {"genre_tree"},
    "speech": set(),
    "trees": set(),
    "hmm_tagger": {"HMMTagger"},
    "topic_tree": {"TopicTree"},
}


def load_sampler(sample, name=None):
    model = slu_prob.load(FORMAT_1_PATHS[sample])
    return model if name is None else model.samplers[name]


def run_diagnose(sample, *options):
    with pytest.raises(SystemExit) as exit_info:
        main(["diagnose", str(FORMAT_1_PATHS[sample]), *map(str, options)])
    assert not exit_info.value.code


@pytest.mark.parametrize("sample", SAMPLERS)
def test_the_diagnose_command_reports_every_sampler(sample, capsys):
    run_diagnose(sample, "--json")
    assert set(json.loads(capsys.readouterr().out)["samplers"]) == SAMPLERS[sample]


def test_the_report_compares_every_stored_statistic_with_simulated_data(tmp_path):
    run_diagnose("bayesian", "--output", tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    for sampler in load_sampler("bayesian").samplers.values():
        check = sampler.posterior_predictive_check(5)
        assert len(check.observed) >= 5
        for name, values in check.simulated.items():
            assert name in report
            assert np.isfinite(values).any(), name


@pytest.mark.parametrize(
    ("sample", "name", "get_data"),
    [
        ("bayesian", "tagger", get_tagger_data),
        ("bayesian", "genre_lm_documents", get_document_data),
        ("bayesian", "genre_tree", get_tree_data),
        ("default", "genre_tree", get_tree_data),
    ],
)
def test_a_sampler_of_a_pipeline_is_extended_saved_and_extended_again(
    sample, name, get_data, tmp_path
):
    pipeline = load_sampler(sample)
    n_sweeps = pipeline.samplers[name].n_sweeps
    pipeline.samplers[name].extend(*get_data(), n_sweeps=2)
    pipeline.save(tmp_path / "extended.slu")
    pipeline = slu_prob.load(tmp_path / "extended.slu")
    sampler = pipeline.samplers[name].extend(*get_data(), n_sweeps=2)
    assert slu_prob.diagnose(pipeline).to_dict()["samplers"][name]["n_sweeps"] == n_sweeps + 4
    assert sampler.traces["lp"].values.shape == (sampler.n_chains, (n_sweeps + 4) // 2)
    assert np.isfinite(sampler.traces["lp"].values).all()


@pytest.mark.parametrize(
    ("sample", "name", "get_data"),
    [
        pytest.param("hmm_tagger", None, get_tagger_data, marks=pytest.mark.full),
        ("topic_tree", None, get_tree_data),
        ("bayesian", "genre_lm_documents", get_document_data),
    ],
)
def test_a_stored_chain_state_is_continued(sample, name, get_data):
    sampler = load_sampler(sample, name)
    sampler.set_params(n_warmup=sampler.chains_["n_warmup"])
    # Resampling from the first sweep would overwrite these zeros.
    sampler.traces_["lp"] = np.zeros_like(sampler.traces_["lp"])
    log_density = sampler.extend(*get_data(), n_sweeps=2).traces["lp"].values
    assert_array_equal(log_density[:, :-2], 0)
    assert log_density[:, -2:].all()


# The last stored draw was derived from the stored state, so unpacking must reproduce it.


def unpack_final_state(sampler, data):
    target, [arrays] = sampler._build_target(*data), sampler.chains_["ends"]
    assert_equal(target.pack_state(state := target.unpack_state(arrays)), arrays)
    return target.extract_draw(state)


def test_the_layout_of_the_hmm_state_is_pinned():
    tagger = load_sampler("hmm_tagger")
    draw = unpack_final_state(tagger, get_tagger_data())
    hmm_data, _ = tagger._build_problem(*tagger._prepare_annotation(*get_tagger_data()))
    for actual, expected in zip(hmm_data.extract_seatings([draw]), tagger.seatings_, strict=True):
        for name in "keys", "counts":
            assert_equal([level[name] for level in actual], [level[name] for level in expected])


def test_the_layout_of_the_topic_tree_state_is_pinned():
    tree = load_sampler("topic_tree")
    snapshot = unpack_final_state(tree, get_tree_data())
    assert_array_equal(snapshot.paths, tree.paths_)
    assert_array_equal(snapshot.draw.counts.toarray(), tree.draws[0].counts.toarray())
    assert_array_equal(snapshot.draw.eta, tree.draws[0].eta)


def test_the_layout_of_the_pitman_yor_state_is_pinned():
    model = load_sampler("bayesian", "genre_lm_documents")
    state = unpack_final_state(model, get_document_data())
    layout = model._build_layout(*get_document_data())
    seatings = split_seatings(layout.models, layout.free, [state])
    for actual, expected in zip(seatings, model.seatings_, strict=True):
        assert_array_equal(actual.tables[0], expected["tables"][-1])
        assert_array_equal(actual.customers[0], expected["customers"][-1])
    assert_array_equal(state.discount, model.discounts_[-1])
