"""TOP's files: tab-separated and never quoted, with a tree in bracket notation on each line."""

from collections.abc import Iterable, Iterator

from slu_prob.data.errors import DataError
from slu_prob.data.files import Line, StrPath, read_lines
from slu_prob.data.formats.header import is_header
from slu_prob.data.formats.rows import Row, build_table
from slu_prob.data.formats.table import parse_records
from slu_prob.data.locations import set_location
from slu_prob.data.records import Record
from slu_prob.data.trees import extract_leaf_text


def read_top(path: StrPath, encoding: str) -> Iterator[Record]:
    return parse_top_records(read_lines(path, encoding))


def parse_top_records(lines: Iterable[Line]) -> Iterator[Record]:
    """Parse TOP rows. Without a header, the tree is the last cell and the text is the first."""
    rows = (Row(line.location, line.text.split("\t")) for line in lines if line.text.strip())
    for row in rows:
        if is_header(row.cells) and not row.cells[-1].startswith("["):
            data_rows = (_check_row_width(row, data_row) for data_row in rows)
            yield from parse_records(build_table(row, data_rows))
            return
        *texts, tree = filter(str.strip, row.cells)
        try:
            record = Record(text=texts[0] if texts else extract_leaf_text(tree), tree=tree.strip())
        except DataError as error:
            raise row.make_error(error) from None
        yield set_location(record, row.location)


def _check_row_width(header: Row, row: Row) -> Row:
    """Reject a short row: the parts of a wrapped line would be read as unlabelled texts."""
    if len(row.cells) < len(header.cells):
        raise row.make_error(
            f"only {len(row.cells)} of {len(header.cells)} cells; a row is one line"
        )
    return row
