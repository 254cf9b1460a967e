"""The codec of one model class."""

from dataclasses import replace

from slu_prob.models.base import Model
from slu_prob.storage.codecs.values import (
    DATA,
    VALUE,
    Fields,
    GetModel,
    GetReference,
    RecordCodec,
)
from slu_prob.storage.errors import ModelFileError
from slu_prob.storage.nodes import Node

_NODE_KEYS = {"type", "parameters", "state"}


class ModelCodec:
    """The codec between models of exactly one class and nodes.

    Parameters
    ----------
    type_id
        The name of the class in files. It never changes.
    model_class
        The class.
    parameters
        By stored key, every parameter of the constructor.
    state
        By stored key, every fitted attribute. An unfitted model has none of them.
    """

    def __init__(
        self, type_id: str, model_class: type[Model], *, parameters: Fields, state: Fields
    ) -> None:
        self.type_id, self.model_class = type_id, model_class
        self.parameters, self.state = build_parameters_codec(parameters), RecordCodec(state)

    def encode(self, model: Model, get_reference: GetReference) -> Node:
        parameters, state = model.export_state()
        name = self.type_id
        return {
            "type": name,
            "parameters": self.parameters.encode(parameters, f"{name}.parameters", get_reference),
            "state": self.state.encode(state, f"{name}.state", get_reference) if state else {},
        }

    def decode(self, node: Node, get_model: GetModel) -> Model:
        name = self.type_id
        if node.keys() != _NODE_KEYS:
            raise ModelFileError(
                f"{name} does not fit this slu-prob's format: it has the sections {sorted(node)},"
                f" not {sorted(_NODE_KEYS)}"
            )
        parameters = self.parameters.decode(node["parameters"], f"{name}.parameters", get_model)
        is_fitted = node["state"] != {}
        state = self.state.decode(node["state"], f"{name}.state", get_model) if is_fitted else {}
        return self.model_class.from_state(parameters, state)


def build_parameters_codec(parameters: Fields) -> RecordCodec:
    """Return the codec of a constructor's parameters, in which any dict is treated as user data."""
    fields = RecordCodec(parameters).fields
    return RecordCodec(
        {
            key: replace(field, codec=DATA) if field.codec is VALUE else field
            for key, field in fields.items()
        }
    )
