import math
import subprocess

import pytest
from numpy.testing import assert_allclose
from oracles.kneser_ney import sample_zipf_texts

from experiments.speed.language_models import find_lmplz
from slu_prob.models.lm import KneserNeyLM

pytestmark = pytest.mark.full

TEXTS = sample_zipf_texts(20_000, 5_000, seed=0)
N_LABELLED = 3


@pytest.fixture(scope="module", params=[2, 3, 4, 5])
def model(request):
    labels = [["few"]] * N_LABELLED + [None] * (len(TEXTS) - N_LABELLED)
    return KneserNeyLM(request.param).fit(TEXTS, labels)


def parse_ngram_lines(arpa):
    rows = [line.split("\t") for line in arpa.splitlines() if "\t" in line]
    return {row[1]: (float(row[0]), float(row[2]) if row[2:] else 0) for row in rows}


@pytest.mark.parametrize("label", [None, "few"])
def test_each_ngram_agrees_with_lmplz(model, label, tmp_path):
    assert find_lmplz(), "lmplz is not installed: run experiments/install-kenlm VENV"
    texts = TEXTS[:N_LABELLED] if label else TEXTS
    options = (
        f"-o {model.order} -S 100M --discount_fallback --vocab_pad {len(model.vocabulary_) + 2}"
    )
    lmplz = subprocess.run(
        [find_lmplz(), "-T", tmp_path, *options.split()],
        input="".join(" ".join(text) + "\n" for text in texts),
        capture_output=True,
        text=True,
        check=True,
    )
    model.to_arpa(tmp_path / "model.arpa", label)
    actual, expected = (
        parse_ngram_lines((tmp_path / "model.arpa").read_text()),
        parse_ngram_lines(lmplz.stdout),
    )
    assert actual.keys() == expected.keys() | model.vocabulary_.keys()
    assert_allclose(actual["<s>"][1], expected.pop("<s>")[1], atol=1e-4)
    assert_allclose([actual[ngram] for ngram in expected], list(expected.values()), atol=1e-4)


def test_kenlm_gives_the_same_scores_from_an_exported_file(model, tmp_path):
    import kenlm

    model.to_arpa(tmp_path / "model.arpa")
    kenlm_model = kenlm.Model(str(tmp_path / "model.arpa"))
    queries = sample_zipf_texts(500, 8_000, seed=1)
    for boundaries in (True, False):
        expected = [
            kenlm_model.score(" ".join(text), bos=boundaries, eos=boundaries) for text in queries
        ]
        assert_allclose(
            model.score_samples(queries, boundaries) / math.log(10), expected, atol=1e-4
        )
