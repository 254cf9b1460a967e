"""A small random sentence-transformers model directory, and an unbatched NumPy BERT."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import softmax
from scipy.stats import norm

WORDS = "a the film funny scary comedy horror laugh scream ghost joke find some ##s".split()  # noqa: SIM905
VOCABULARY = {word: id for id, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS])}
HIDDEN_SIZE, INTERMEDIATE_SIZE, N_HEADS, N_LAYERS = 12, 20, 3, 2
MAX_POSITIONS, MAX_TOKENS, EPSILON = 100, 90, 1e-3


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def write_model(directory):
    config = {
        "model_type": "bert",
        "vocab_size": len(VOCABULARY),
        "hidden_size": HIDDEN_SIZE,
        "intermediate_size": INTERMEDIATE_SIZE,
        "num_attention_heads": N_HEADS,
        "num_hidden_layers": N_LAYERS,
        "max_position_embeddings": MAX_POSITIONS,
        "layer_norm_eps": EPSILON,
    }
    modules = [
        {"type": "sentence_transformers.models.Transformer", "path": ""},
        {"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"},
    ]
    pooling = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}
    preprocessing = {"max_seq_length": MAX_TOKENS, "do_lower_case": True}
    write_json(directory / "config.json", config)
    write_json(directory / "modules.json", modules)
    write_json(directory / "1_Pooling/config.json", pooling)
    write_json(directory / "sentence_bert_config.json", preprocessing)
    write_json(directory / "tokenizer.json", _make_tokenizer_config())
    save_file(_make_weights(), directory / "model.safetensors")
    return directory


def _make_tokenizer_config():
    """Like published configs, this sets padding and truncation that the encoder must override."""
    return {
        "version": "1.0",
        "truncation": {"max_length": 5, "strategy": "LongestFirst", "stride": 0},
        "padding": {
            "strategy": {"Fixed": 8},
            "direction": "Right",
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "[PAD]",
        },
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": VOCABULARY,
        },
    }


def _make_weights():
    shapes = {
        "embeddings.word_embeddings.weight": (len(VOCABULARY), HIDDEN_SIZE),
        "embeddings.position_embeddings.weight": (MAX_POSITIONS, HIDDEN_SIZE),
        "embeddings.token_type_embeddings.weight": (2, HIDDEN_SIZE),
    }
    affines = {"embeddings.LayerNorm": (HIDDEN_SIZE,)}
    for layer in range(N_LAYERS):
        for name, shape in {
            "attention.self.query": (HIDDEN_SIZE, HIDDEN_SIZE),
            "attention.self.key": (HIDDEN_SIZE, HIDDEN_SIZE),
            "attention.self.value": (HIDDEN_SIZE, HIDDEN_SIZE),
            "attention.output.dense": (HIDDEN_SIZE, HIDDEN_SIZE),
            "attention.output.LayerNorm": (HIDDEN_SIZE,),
            "intermediate.dense": (INTERMEDIATE_SIZE, HIDDEN_SIZE),
            "output.dense": (HIDDEN_SIZE, INTERMEDIATE_SIZE),
            "output.LayerNorm": (HIDDEN_SIZE,),
        }.items():
            affines[f"encoder.layer.{layer}.{name}"] = shape
    for name, shape in affines.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        # Multiples of 1/64 are exact in half precision, so the tests can use a tolerance of 1e-5.
        steps = rng.integers(-20, 21, shape) * (4 if "word" in name else 1)
        weights[name] = (steps / 64 + name.endswith("LayerNorm.weight")).astype(np.float32)
    return weights


def compute_reference_embedding(directory, pieces, first_token=False):
    """Return the unit-norm embedding of the text whose word pieces are ``pieces``."""
    weights = {k: v.astype(float) for k, v in load_file(directory / "model.safetensors").items()}

    def apply_dense(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def apply_layer_norm(name, x):
        z = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + EPSILON)
        return z * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    ids = [VOCABULARY[piece] for piece in ["[CLS]", *pieces, "[SEP]"]]
    x = apply_layer_norm(
        "embeddings",
        weights["embeddings.word_embeddings.weight"][ids]
        + weights["embeddings.position_embeddings.weight"][: len(ids)]
        + weights["embeddings.token_type_embeddings.weight"][0],
    )
    for prefix in (f"encoder.layer.{layer}" for layer in range(N_LAYERS)):
        queries, keys, values = (
            np.hsplit(apply_dense(f"{prefix}.attention.self.{role}", x), N_HEADS)
            for role in ("query", "key", "value")
        )
        heads = [
            softmax(q @ k.T / np.sqrt(HIDDEN_SIZE / N_HEADS), axis=1) @ v
            for q, k, v in zip(queries, keys, values, strict=True)
        ]
        merged = apply_dense(f"{prefix}.attention.output.dense", np.hstack(heads))
        x = apply_layer_norm(f"{prefix}.attention.output", x + merged)
        intermediate = apply_dense(f"{prefix}.intermediate.dense", x)
        x = apply_layer_norm(
            f"{prefix}.output",
            x + apply_dense(f"{prefix}.output.dense", intermediate * norm.cdf(intermediate)),
        )
    vector = x[0] if first_token else x.mean(0)
    return vector / np.linalg.norm(vector)
