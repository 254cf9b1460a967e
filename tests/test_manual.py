"""Every example in the README and the manual runs, each page in a separate directory."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from slu_prob import example
from slu_prob.config import configure_pipeline
from slu_prob.data import write_records
from slu_prob.query import TableMapping

ROOT = Path(__file__).parents[1]
FAST_PAGES = {
    *("README.md", "tutorial.md", "chat.md", "commands.md"),
    *("formats.md", "model-files.md", "queries.md"),
}
CODE_BLOCK_PATTERN = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CSV_BLOCK_PATTERN = re.compile(r'^```csv title="([\w.-]+)"\n(.*?)^```', re.MULTILINE | re.DOTALL)

# Input files that the examples read but do not create.
FILE_WRITERS = {
    "films.db": example.create_database,
    "utterances.jsonl": lambda path: write_records(example.utterances(), path),
    "synopses.jsonl": lambda path: write_records(example.films(), path),
    "test.jsonl": lambda path: write_records(example.utterances()[::10], path),
    "directors.txt": lambda path: Path(path).write_text("Jane Campion\n"),
    "movies-1980s.json": lambda path: Path(path).write_text('[{"title": "Big", "year": 1988}]'),
    "movies-1990s.json": lambda path: Path(path).write_text('[{"title": "Heat", "year": 1995}]'),
    "more.csv": lambda path: Path(path).write_text("title,year,genre\nAlien,1979,horror\n"),
}


def extract_examples(page):
    """Return each block's language and code, padded with newlines to preserve line numbers."""
    text = page.read_text("utf-8")
    return [
        (block[1], "\n" * text.count("\n", 0, block.start(2)) + block[2])
        for block in CODE_BLOCK_PATTERN.finditer(text)
    ]


def run_python(code, page, namespace):
    """Run ``code``; an expression with a literal as its trailing comment must equal it."""
    lines = code.splitlines()
    for statement in ast.parse(code).body:
        if not isinstance(statement, ast.Expr):
            exec(compile(ast.Module([statement], []), page, "exec"), namespace)
            continue
        value = eval(compile(ast.Expression(statement.value), page, "eval"), namespace)
        comment = lines[statement.end_lineno - 1].partition("  # ")[2]
        try:
            expected = ast.literal_eval(comment)
        except (SyntaxError, ValueError):
            continue
        assert "..." in comment or value == expected, f"{page}:{statement.end_lineno}"


def run_shell(code):
    """Run the `slu-prob` commands in ``code``, unless the block needs a corpus."""
    if re.search("corpus:|data fetch", code):
        return
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for line in code.replace("\\\n", "").splitlines():
        if re.search(r"(^|\| )slu-prob ", line):
            environment = os.environ | {"PATH": path}
            process = subprocess.run(line, shell=True, env=environment, stdin=subprocess.DEVNULL)
            lacks_gpu = "gpu-check" in line and jax.default_backend() == "cpu"
            assert process.returncode == (2 if lacks_gpu else 0), line


def read_toml(code, page):
    """Write ``code`` to the file named in its first comment, for later commands, and load it."""
    name_match = re.match(r"\s*#.*?([\w-]+\.toml)", code)
    path = Path(name_match[1] if name_match else "example.toml")
    path.write_text(code, "utf-8")
    if page.name == "queries.md":
        TableMapping.from_toml(path)
    else:
        configure_pipeline(path)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page.name in FAST_PAGES else pytest.mark.full)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        if extract_examples(page)
    ],
)
def test_a_pages_examples_run(page, request, tmp_path, monkeypatch):
    blocks, namespace = extract_examples(page), {"__name__": "__main__"}
    if any(re.search("corpus:|load_corpus", code) for kind, code in blocks if kind == "python"):
        monkeypatch.setenv("SLU_PROB_DATA", str(request.getfixturevalue("corpora")))
    monkeypatch.chdir(tmp_path)
    all_code = "".join(code for _, code in blocks)
    if "films.slu" in all_code:
        shutil.copy(request.getfixturevalue("model_file"), "films.slu")
    for name, write_file in FILE_WRITERS.items():
        if name in all_code and not re.search(rf'create_\w+\(\s*"{name}', all_code):
            write_file(name)
    for name, table in CSV_BLOCK_PATTERN.findall(page.read_text("utf-8")):
        Path(name).write_text(table, "utf-8")
    for language, code in blocks:
        if language == "python":
            run_python(code, page, namespace)
        elif language == "sh":
            run_shell(code)
        else:
            read_toml(code, page)


def test_an_incorrect_result_comment_fails():
    run_python("x = 2\nx + 1  # 3\nx  # any number", "page.md", {})
    with pytest.raises(AssertionError, match=r"page\.md:2"):
        run_python("x = 2\nx + 1  # 4", "page.md", {})
