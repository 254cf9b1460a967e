"""The modules that a new process imports."""

import subprocess
import sys
from pathlib import Path

import pytest

from slu_prob import example

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "stored" / "format-1"
SLOW_TO_IMPORT = {
    *("arviz_base", "arviz_stats", "dateparser", "jinja2", "matplotlib", "numpyro", "optax"),
    *("pooch", "scipy.stats", "sqlalchemy", "text_to_num", "xarray"),
    *(f"sklearn.{name}" for name in ("linear_model", "metrics", "model_selection", "svm", "tree")),
}
PRINT_MODULES = "import atexit, sys; atexit.register(lambda: print('\\n', *sys.modules))"
COMMAND = "from slu_prob.__main__ import run; run()"


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process


def list_imports(*arguments):
    return set(
        run_python(f"{PRINT_MODULES}; {COMMAND}", *arguments).stdout.splitlines()[-1].split()
    )


@pytest.mark.parametrize(
    "name",
    ["default", *(pytest.param(name, marks=pytest.mark.full) for name in ("bayesian", "trees"))],
)
def test_parsing_imports_nothing_that_only_training_or_options_need(name):
    modules = list_imports("parse", SAMPLE_DIRECTORY / f"{name}.slu", "find a scary movie")
    assert "jax" in modules
    assert not modules & SLOW_TO_IMPORT


def test_help_and_converting_import_no_model(tmp_path):
    requests = Path(example.__file__).with_name("utterances.jsonl")
    for arguments in ["--help"], ["data", "convert", requests, "-o", tmp_path / "out.jsonl"]:
        assert not list_imports(*arguments) & {"jax", "scipy", "sklearn", *SLOW_TO_IMPORT}
