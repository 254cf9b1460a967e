"""The manual lists every page, public name, command and option, and its links resolve."""

import re
import runpy
from pathlib import Path

import pytest
from typer.main import get_command

import slu_prob.models
from slu_prob.cli import app

ROOT = Path(__file__).parents[1]
README, MANUAL = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))


def read_prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def iter_links(page):
    """Yield each local link's path and anchor, which is empty if there is none."""
    text = re.sub(r"`[^`\n]*`", "", read_prose(page))
    for target in re.findall(r'(?:\]\(|src="|href=")(?!https?:)([^)"]+)', text):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def extract_anchors(page):
    """Return the anchors that GitHub generates for the headings of ``page``."""
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def iter_cli_names(command, name):
    """Yield the names of ``command``, its subcommands and all their long options."""
    yield name
    for parameter in command.params:
        yield from (option for option in parameter.opts if option.startswith("--"))
    for subcommand_name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_cli_names(subcommand, f"{name} {subcommand_name}")


def test_every_link_resolves():
    broken = [
        f"{page.name}: {path.name}#{anchor}"
        for page in [*ROOT.glob("*.md"), *MANUAL]
        for path, anchor in iter_links(page)
        if not path.exists() or (anchor and anchor not in extract_anchors(path))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert set(MANUAL) <= {path for path, _ in iter_links(README)}


def test_the_reference_page_matches_the_docstrings():
    generate_reference = runpy.run_path(ROOT / "docs/generate_reference.py")["generate_reference"]
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    assert page == generate_reference(), "run python docs/generate_reference.py"


@pytest.mark.parametrize("name", slu_prob.models.__all__)
def test_the_reference_page_has_the_parameters_of_every_estimator(name):
    assert f"### {name}\n" in (ROOT / "docs/reference.md").read_text("utf-8")


def test_the_commands_page_names_every_command_and_option():
    page = read_prose(ROOT / "docs/commands.md")
    names = set(iter_cli_names(get_command(app), "slu-prob"))
    assert {"slu-prob data convert", "--device"} <= names
    assert not {name for name in names if not re.search(rf"{name}(?![\w-])", page)}
