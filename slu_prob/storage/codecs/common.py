"""Codecs of the components that several stages use."""

from slu_prob.inference.neural.transformer import Affine
from slu_prob.models import BoostedStumps, SentenceEncoder
from slu_prob.models.calibration import Calibrator
from slu_prob.models.features.ngrams import TfIdf
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.codecs.values import Field, ListCodec, PositionalCodec, RecordCodec

_AFFINE = PositionalCodec(RecordCodec({"weight": "weight", "bias": "bias"}), Affine._fields)
_ARCHITECTURE = RecordCodec(
    {
        "n_heads": "n_heads",
        "layer_norm_epsilon": "epsilon",
        "uses_cls_pooling": "pools_first_token",
    }
)
_EMBEDDINGS = RecordCodec(
    {
        "tokens": "words",
        "positions": "positions",
        "layer_norm": Field("norm", _AFFINE),
    }
)
_TRANSFORMER_LAYER = RecordCodec(
    {
        "query_key_value": Field("query_key_value", _AFFINE),
        "attention_output": Field("attention_output", _AFFINE),
        "attention_norm": Field("attention_norm", _AFFINE),
        "feed_forward_input": Field("feed_forward_input", _AFFINE),
        "feed_forward_output": Field("feed_forward_output", _AFFINE),
        "output_norm": Field("output_norm", _AFFINE),
    }
)

MODEL_CODECS = [
    ModelCodec(
        "boosted_stumps",
        BoostedStumps,
        parameters={
            "n_rounds": "n_rounds",
            "max_rounds": "max_rounds",
            "learning_rate": "learning_rate",
            "smoothing": "smoothing",
            "n_bins": "n_bins",
            "calibrate": "calibrate",
            "random_state": "random_state",
        },
        state={
            "columns": "columns_",
            "signs": "signs_",
            "thresholds": "thresholds_",
            "votes": "votes_",
            "bias": "bias_",
            "n_rounds": "n_rounds_",
            "n_features_in": "n_features_in_",
            "calibrator": "calibrator_",
        },
    ),
    ModelCodec(
        "calibrator",
        Calibrator,
        parameters={"exclusive": "exclusive", "scale": "scale"},
        state={"scales": "scales_", "shift": "shift_", "loss": "loss_"},
    ),
    ModelCodec(
        "sentence_encoder",
        SentenceEncoder,
        parameters={"model": "model", "max_tokens": "max_tokens"},
        state={
            "architecture": Field("architecture_", _ARCHITECTURE),
            "embeddings": Field("embeddings_", _EMBEDDINGS),
            "layers": Field("layers_", ListCodec(_TRANSFORMER_LAYER)),
            "tokenizer": "tokenizer_",
            "lower_case": "lower_case_",
            "max_tokens": "max_tokens_",
        },
    ),
    ModelCodec(
        "tfidf_vectorizer",
        TfIdf,
        parameters={"order": "order", "characters": "characters", "min_count": "min_count"},
        state={"features": "features_", "idf": "idf_"},
    ),
]
