"""Migrations: pure functions from the nodes of one format to those of the next.

A migration imports no model and no codec, because those describe the current format only.
"""

from collections.abc import Callable

from slu_prob.storage.container import FORMAT_VERSION
from slu_prob.storage.migrations.format_1 import migrate_format_1
from slu_prob.storage.nodes import Node

_MIGRATIONS: dict[int, Callable[[list[Node]], list[Node]]] = {1: migrate_format_1}  # by source


def migrate_nodes(nodes: list[Node], version: int) -> list[Node]:
    """Convert ``nodes`` from format ``version`` to the current one, without modifying them."""
    for source_version in range(version, FORMAT_VERSION):
        nodes = _MIGRATIONS[source_version](nodes)
    return nodes
