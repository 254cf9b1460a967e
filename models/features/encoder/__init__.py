"""An optional pretrained sentence encoder, which requires the ``encoder`` extra."""

from slu_prob.models.features.encoder.checkpoint import EncoderError
from slu_prob.models.features.encoder.model import SentenceEncoder

__all__ = ["EncoderError", "SentenceEncoder"]
