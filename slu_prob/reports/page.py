"""Rendering of report templates, and protection against overwriting other files.

The diagnosis report has trace and rank plots of the four worst quantities of each verdict. For a
topic tree, it shows the first chain's last draw, with the 20 largest branches of each node.
"""

from pathlib import Path
from typing import Any

from slu_prob.data import SluProbError
from slu_prob.data.files import StrPath, atomic_path
from slu_prob.reports import plots

_SIGNATURE = b'<meta name="generator" content="slu-prob">'
_HEADER_SIZE = 512  # a report has the signature within this many leading bytes


def check_replaceable(path: StrPath) -> None:
    """Raise `SluProbError` if a report must not be written to ``path``.

    Call this before any expensive work.

    Parameters
    ----------
    path : str or path-like
        Rejected if its directory is missing, or if it is a non-empty file that is not a report.
    """
    target = Path(path)
    if not target.parent.is_dir():
        raise SluProbError(f"{path}: cannot write: directory {target.parent} does not exist")
    if target.is_file() and target.stat().st_size:
        with target.open("rb") as file:
            if _SIGNATURE not in file.read(_HEADER_SIZE):
                raise SluProbError(f"{path}: exists and is not a report; choose another path")


def write_page(path: StrPath, template: str, **context: Any) -> None:
    """Render a template and write it atomically.

    Parameters
    ----------
    path : str or path-like
        The HTML file to write.
    template : str
        The name of a file in ``slu_prob/reports/templates``.
    **context
        The template's variables.
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("slu_prob.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["geometry"] = plots
    environment.filters["commas"] = "{:,.0f}".format
    page = environment.get_template(template).render(context)
    with atomic_path(path) as temporary_path:
        # User text may contain a lone surrogate.
        temporary_path.write_text(page, "utf-8", errors="backslashreplace")
