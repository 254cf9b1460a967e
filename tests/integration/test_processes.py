"""End-to-end fits in new processes, which share the compilation cache with all other tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.hosts import run_on_hosts

from slu_prob import Pipeline, example
from slu_prob.models import TopicTree

DOCUMENTS = [["ghost", "night"], ["joke", "laugh", "night"], ["ghost", "scream"]]
TEXT = "a western with Clint Eastwood"


def fit_tree(settings, labels=None):
    tree = TopicTree(n_sweeps=2, n_chains=1, random_state=0, **settings).fit(DOCUMENTS, labels)
    return tree.traces_["lp"]


def fit_tagger():
    """Fit on 90 records with only slot labels, and return the slot probabilities of `TEXT`."""
    records = [{"text": r.text, "slots": r.slots} for r in example.utterances() if r.slots][::4]
    slots = Pipeline().fit(records[:90]).parse(TEXT).slots
    return {(slot.type, slot.text): slot.probability for slot in slots}


def test_successive_processes_fit_different_models_on_one_cache():
    log_densities = []
    for arguments in [{}], [{"kind": "supervised"}, [["horror"], ["comedy"], ["horror"]]]:
        [log_density] = run_on_hosts(fit_tree, *arguments)
        assert_allclose(log_density, fit_tree(*arguments), rtol=1e-6)
        log_densities.append(log_density)
    assert not np.allclose(*log_densities)


@pytest.mark.full
def test_trees_with_inferred_and_fixed_gamma_share_a_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    cold, warm = (
        [run_on_hosts(fit_tree, settings) for settings in ({}, {"gamma": 1.0})] for _ in range(2)
    )
    assert_allclose(warm, cold, rtol=0, equal_nan=False)
    assert not np.allclose(*cold)


def test_a_pipeline_is_fitted_on_two_devices():
    [probabilities] = run_on_hosts(fit_tagger, n_devices=2)
    assert ("actor", "Clint Eastwood") in probabilities
    assert probabilities == pytest.approx(fit_tagger(), abs=0.01)
