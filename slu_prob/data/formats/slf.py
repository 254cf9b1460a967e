"""HTK's Standard Lattice Format (SLF).

Words may be on links or nodes, fields may have long or short names, and a file may contain several
lattices. Quotes, backslash escapes, octal escapes in the file's encoding, comments, `start=` and
`end=` are supported, and unknown fields are ignored. Node and link counts that differ from `N=` or
`L=` are rejected.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice

from slu_prob.data.errors import DataError
from slu_prob.data.files import Line, StrPath, get_display_name, read_lines, resolve_files
from slu_prob.data.formats.slf_fields import LineFields
from slu_prob.data.formats.slf_scores import Link, score_links
from slu_prob.data.limits import MAX_ARCS
from slu_prob.data.records import Record
from slu_prob.data.speech.lattices import Arc, Lattice
from slu_prob.data.speech.output import extract_spoken_words

SLF_SUFFIXES = (".slf", ".lat", ".htk")


def read_slf(path: StrPath, encoding: str) -> Iterator[Record]:
    """Yield one record per lattice in a file, or in a directory's files sorted by name."""
    for file in resolve_files(path, SLF_SUFFIXES):
        for definition in _read_definitions(file, encoding):
            name = definition.header.get("U")
            extra = {"utterance": name.values["U"]} if name else {}
            yield Record(lattice=definition.build_lattice(), file=get_display_name(file), **extra)


def read_lattice(path: StrPath, encoding: str = "utf-8") -> Lattice:
    """Read the lattice of an HTK Standard Lattice Format (SLF) file.

    Parameters
    ----------
    path : str or path-like
        File that contains exactly one lattice.
    encoding : str
        Text encoding of the file and of its octal escapes.

    Returns
    -------
    Lattice
    """
    first, *others = islice(_read_definitions(path, encoding), 2)
    if others:
        raise others[0].first_line.make_error("a second lattice begins here; one was expected")
    return first.build_lattice()


@dataclass
class _LatticeDefinition:
    """The lines of one lattice. `header` maps each header field to the line that sets it."""

    first_line: Line
    header: dict[str, LineFields] = field(default_factory=dict)
    nodes: dict[int, LineFields] = field(default_factory=dict)
    links: dict[int, LineFields] = field(default_factory=dict)

    def add_line(self, fields: LineFields) -> None:
        names = fields.values.keys()
        if ("L" if "I" in names else "S") in names and "J" not in names:
            raise fields.line.make_error("sub-lattices are not supported, and a link needs J=")
        if not names & {"I", "J"}:
            if fields.values.get("dir", "").startswith("b"):
                raise fields.line.make_error("backward lattices are not supported")
            self.header |= dict.fromkeys(names, fields)
            return
        name, table = ("J", self.links) if "J" in names else ("I", self.nodes)
        if table.setdefault(fields.get_index(name), fields) is not fields:
            raise fields.line.make_error(f"{name}={fields.get_index(name)} is defined twice")
        if len(table) > MAX_ARCS:
            raise fields.line.make_error(f"more than the limit of {MAX_ARCS:,} links or nodes")

    def build_lattice(self) -> Lattice:
        self._check_size()
        links = [self._build_link(fields) for fields in self.links.values()]
        scores, lm_weight = score_links(self.header, links)
        arcs = [
            Arc(link.start, link.end, link.word, score)
            for link, score in zip(links, scores, strict=True)
            if score > -math.inf
        ]
        starts, ends = {link.start for link in links}, {link.end for link in links}
        start = self._find_terminal_node("start", starts - ends if links else self.nodes)
        end = self._find_terminal_node("end", ends - starts if links else self.nodes)
        # No link enters the first node, so its word needs an additional arc.
        if start in self.nodes and extract_spoken_words(word := self.nodes[start].values.get("W")):
            new_start = 1 + max(self.nodes)
            arcs, start = [Arc(new_start, start, word), *arcs], new_start
        try:
            return Lattice(arcs=arcs, start=start, end=end, lm_weight=lm_weight)
        except DataError as error:
            raise self.first_line.make_error(error) from None

    def _find_terminal_node(self, name: str, candidates: Collection[int]) -> int | None:
        """Return the header's `start` or `end`, or else the only one of `candidates`."""
        if name in self.header:
            return self.header[name].get_index(name)
        return next(iter(candidates)) if len(candidates) == 1 else None

    def _check_size(self) -> None:
        if "L" not in self.header:
            raise self.first_line.make_error(
                "the header does not specify the number of links, as L= or LINKS="
            )
        counts = {"L": len(self.links)}
        if self.nodes and "N" in self.header:  # nodes need not be defined at all
            counts["N"] = len(self.nodes)
        for name, actual in counts.items():
            if (declared := self.header[name].get_index(name)) != actual:
                raise self.header[name].line.make_error(
                    f"{name}={declared}, but {actual} are defined"
                )

    def _build_link(self, link: LineFields) -> Link:
        start, end = link.get_index("S"), link.get_index("E")
        for node in start, end:
            if self.nodes and node not in self.nodes:
                raise link.line.make_error(f"node {node} is not defined")
        # The word is on the link or on its end node.
        lines = [link, self.nodes[end]] if self.nodes else [link]
        labels = {line.values.get("W", "") for line in lines} - {"", "!NULL"}
        if len(labels) > 1:
            raise link.line.make_error(
                f"the link's word is not that of node {end}, which it enters"
            )
        return Link(start, end, next(iter(labels), None), link, self.nodes.get(end))


def _read_definitions(path: StrPath, encoding: str) -> Iterator[_LatticeDefinition]:
    """Yield at least one definition. A header line after nodes or links starts a new lattice."""
    definition = None
    for line in read_lines(path, encoding):
        if line.text.strip() == "." or not (fields := LineFields(line, encoding)).values:
            continue
        is_header = not fields.values.keys() & {"I", "J", "S"}
        if definition and is_header and (definition.nodes or definition.links):
            yield definition
            definition = None
        definition = definition or _LatticeDefinition(line)
        definition.add_line(fields)
    if definition is None:
        raise DataError(f"{get_display_name(path)}:1: no lattice: the input is empty")
    yield definition
