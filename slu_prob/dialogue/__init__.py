"""Text dialogue with a pipeline: the type-to system of Ekanadham and Huerta."""

from slu_prob.dialogue.conversation import Dialogue, Reply
from slu_prob.dialogue.request import Request

__all__ = ["Dialogue", "Reply", "Request"]
