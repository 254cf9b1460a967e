"""Rendering of a tree draw as text, JSON or a figure."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from slu_prob.models.topic_tree.draw import TreeDraw

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Topic:
    """Summary of one node and its subtree.

    Attributes
    ----------
    node : int
        Node index in the draw.
    label : str or None
        Label of the node, if it has one.
    n_documents, n_tokens : int
        Numbers of documents and tokens assigned to the node.
    words : list of str
        Most frequent words, in descending order.
    children : list of Topic
        Children, in descending order of document count.
    n_hidden : int
        Number of children omitted because of ``max_children``.
    """

    node: int
    label: str | None
    n_documents: int
    n_tokens: int
    words: list[str]
    children: list["Topic"]
    n_hidden: int

    @staticmethod
    def from_draw(
        draw: TreeDraw, words: list[str], labels: list[str], n_words: int, max_children: int | None
    ) -> "Topic":
        counts = draw.counts.T.tocsr()
        parent = draw.lineage[np.arange(len(draw.size)), np.maximum(draw.level - 1, 0)]

        def build_topic(node: int) -> "Topic":
            node_counts = counts[[node]]
            top = node_counts.indices[np.argsort(-node_counts.data, kind="stable")[:n_words]]
            children = np.flatnonzero((parent == node) & (draw.level > 0))
            shown = children[np.argsort(-draw.size[children], kind="stable")[:max_children]]
            return Topic(
                node=node,
                label=labels[draw.label[node]] if labels and draw.label[node] >= 0 else None,
                n_documents=int(draw.size[node]),
                n_tokens=int(draw.token_counts[node]),
                words=[words[word] for word in top],
                children=[build_topic(child) for child in shown.tolist()],
                n_hidden=len(children) - len(shown),
            )

        return build_topic(0)

    def __str__(self) -> str:
        lines = []
        for depth, topic in self._iter_preorder():
            suffix = f" (+{topic.n_hidden} smaller branches)" if topic.n_hidden else ""
            lines.append(f"{'  ' * depth}{topic._heading}: {' '.join(topic.words)}{suffix}")
        return "\n".join(lines)

    def to_json(self) -> str:
        """Return the subtree as an indented JSON string."""
        return json.dumps(asdict(self), indent=2, ensure_ascii=False)

    def plot(self) -> "Figure":
        """Plot the subtree from left to right, with edge widths that grow with document counts.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from matplotlib import colormaps
        from matplotlib.figure import Figure

        topics = list(self._iter_preorder())
        leaves = [topic.node for _, topic in topics if not topic.children]
        height = {node: -float(row) for row, node in enumerate(leaves)}
        for _, topic in reversed(topics):
            if topic.children:
                height[topic.node] = float(np.mean([height[c.node] for c in topic.children]))
        n_columns = 1 + max(depth for depth, _ in topics)
        width = 0.8 + 0.075 * max(len(" ".join(topic.words)) for _, topic in topics)
        labels = sorted({topic.label for _, topic in topics if topic.label})

        figure = Figure(figsize=(max(width, 2) * n_columns, 0.45 * (len(leaves) + 1)))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, n_columns - 0.5), ylim=(-len(leaves), 1))
        axes.set_axis_off()
        for depth, topic in topics:
            y = height[topic.node]
            for child in topic.children:
                xs = depth + np.array([0, 0.5, 0.5, 1])
                ys = [y, y, height[child.node], height[child.node]]
                thickness = 0.5 + 8 * child.n_documents / self.n_documents
                axes.plot(xs, ys, color="0.7", linewidth=thickness)
            colour = colormaps["Set3"](labels.index(topic.label) % 12) if topic.label else "0.95"
            box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "0.6"}
            text = f"{topic._heading}\n{' '.join(topic.words)}"
            axes.text(depth, y, text, size=9, ha="center", va="center", bbox=box, parse_math=False)
        return figure

    @property
    def _heading(self) -> str:
        size = f"{self.n_documents:,} document{'s' * (self.n_documents != 1)}"
        return f"{self.label}, {size}" if self.label else size

    def _iter_preorder(self, depth: int = 0) -> Iterator[tuple[int, "Topic"]]:
        yield depth, self
        for child in self.children:
            yield from child._iter_preorder(depth + 1)
