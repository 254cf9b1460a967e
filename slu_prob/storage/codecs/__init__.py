"""The current format: each model class's type identifier, and the key of everything it stores.

In every table the key is what a file holds, and must not change once its format is released.
The value is the Python name, which is free to change. A class outside `slu_prob.models` keeps its
codec in its own package.
"""

from slu_prob.storage.codecs import (
    common,
    intent,
    interpreter,
    language_models,
    stages,
    taggers,
    topic_tree,
)
from slu_prob.storage.codecs.model import ModelCodec

MODEL_CODECS: list[ModelCodec] = [
    codec
    for module in (common, intent, interpreter, language_models, stages, taggers, topic_tree)
    for codec in module.MODEL_CODECS
]
