"""Formatting of results as aligned plain-text tables."""

from collections.abc import Iterable, Sequence


def format_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], float_format: str = ".3g"
) -> str:
    cells = [
        headings,
        *([f"{x:{float_format}}" if isinstance(x, float) else str(x) for x in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
