"""The registry of stored types, which converts a graph of models to nodes and back."""

from collections.abc import Iterable

from slu_prob.models.base import Model
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.errors import ModelFileError
from slu_prob.storage.nodes import Node, Reference


class Registry:
    """A lookup of codecs by type identifier and by class.

    Parameters
    ----------
    codecs : iterable of ModelCodec
        One codec per stored class. A file cannot instantiate any other class.
    """

    def __init__(self, codecs: Iterable[ModelCodec]) -> None:
        self._by_type_id = {codec.type_id: codec for codec in codecs}
        self._by_class = {codec.model_class: codec for codec in self._by_type_id.values()}

    def encode_model(self, root: Model) -> list[Node]:
        """Return one node per distinct model in ``root``, with the node of ``root`` last."""
        if not isinstance(root, Model):
            raise ModelFileError(f"only a model can be saved, not a {type(root).__name__}")
        nodes: list[Node] = []
        references: dict[int, Reference] = {}

        def get_reference(model: Model) -> Reference:
            if id(model) not in references:
                if (codec := self._by_class.get(type(model))) is None:
                    raise ModelFileError(f"a model file cannot hold a {type(model).__name__}")
                nodes.append(codec.encode(model, get_reference))
                references[id(model)] = Reference(len(nodes) - 1)
            return references[id(model)]

        get_reference(root)
        return nodes

    def construct_model(self, nodes: list[Node]) -> Model:
        """Invert `encode_model`. ``nodes`` must be in the current format."""
        models: list[Model] = []
        for node in nodes:
            if (codec := self._by_type_id.get(node["type"])) is None:
                raise ModelFileError(
                    f"contains a model type unknown to this slu-prob: {node['type']!r};"
                    " a newer version may read it"
                )
            models.append(codec.decode(node, lambda reference: models[reference.index]))
        return models[-1]
