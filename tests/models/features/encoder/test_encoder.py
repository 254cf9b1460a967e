import json
import pickle
import shutil
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support.tiny_bert import (
    HIDDEN_SIZE,
    MAX_POSITIONS,
    MAX_TOKENS,
    WORDS,
    compute_reference_embedding,
    write_json,
)

import slu_prob
from slu_prob.models import SentenceEncoder
from slu_prob.models.features.encoder import EncoderError, model
from slu_prob.models.features.encoder.packing import pack_texts


@pytest.mark.parametrize(
    ("pooling", "first_token"),
    [
        ({"pooling_mode_mean_tokens": True}, False),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, True),
        ({"pooling_mode": "cls"}, True),
    ],
)
def test_packed_texts_match_the_oracle(model_directory, pooling, first_token):
    write_json(model_directory / "1_Pooling/config.json", pooling)
    rng = np.random.default_rng(0)
    texts = [rng.choice(WORDS[:-1], n) for n in [0, 62, 63, 88, *rng.integers(1, 30, 70)]]
    vectors = SentenceEncoder(model_directory).fit().transform(" ".join(text) for text in texts)
    assert_allclose(
        vectors,
        [compute_reference_embedding(model_directory, text, first_token) for text in texts],
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("Funny FILMS", ["funny", "film", "##s"]),
        ("a 映画", ["a", "[UNK]"]),
        ("a \ud83d joke", ["a", "joke"]),
        (" ", []),
    ],
)
def test_a_single_text_is_split_into_wordpieces(model_directory, encoder, text, pieces):
    assert_allclose(
        encoder.transform([text]), [compute_reference_embedding(model_directory, pieces)], atol=1e-5
    )


@pytest.mark.parametrize(("max_tokens", "n_tokens"), [(None, MAX_TOKENS - 2), (6, 4)])
def test_a_long_text_is_truncated_at_the_end(model_directory, max_tokens, n_tokens):
    pieces = WORDS[:-1] * 20
    vectors = SentenceEncoder(model_directory, max_tokens).fit().transform([" ".join(pieces)])
    assert_allclose(
        vectors, [compute_reference_embedding(model_directory, pieces[:n_tokens])], atol=1e-5
    )


@pytest.mark.parametrize(
    ("module_config", "tokenizer_config", "expected"),
    [
        ({}, {"model_max_length": 20}, 20),
        ({"max_seq_length": None}, {"max_len": 20}, 20),
        ({}, {"max_len": 30, "model_max_length": 20}, 20),
        ({"max_seq_length": 40}, {"model_max_length": 20}, 40),
        ({"max_seq_length": 40, "tokenizer_args": {"model_max_length": 50}}, {}, 50),
        ({"max_seq_length": 40, "processor_kwargs": {"model_max_length": 30}}, {}, 30),
        ({}, {"model_max_length": int(1e30)}, MAX_POSITIONS),
        ({}, {"model_max_length": 1e30}, MAX_POSITIONS),
        ({}, {}, MAX_POSITIONS),
        ({}, None, MAX_POSITIONS),
    ],
)
def test_the_length_limit_has_the_precedence_of_sentence_transformers(
    model_directory, module_config, tokenizer_config, expected
):
    write_json(model_directory / "sentence_bert_config.json", module_config)
    if tokenizer_config is not None:
        write_json(model_directory / "tokenizer_config.json", tokenizer_config)
    assert SentenceEncoder(model_directory).fit().max_tokens_ == expected


def test_packing_includes_each_text_once_with_little_padding_and_few_shapes():
    lengths = [*np.random.default_rng(0).integers(2, 40, 2000), 256, 100]
    batches = list(pack_texts([[1] * length for length in lengths]))
    assert sorted(i for text_indices, _ in batches for i in text_indices) == list(
        range(len(lengths))
    )
    assert sum(packed[0].sum() for _, packed in batches) == sum(lengths)
    assert sum(packed[0].size for _, packed in batches) < 1.05 * sum(lengths)
    assert len({packed.shape for _, packed in batches}) <= 4


def test_recent_texts_are_cached_and_evicted_by_newer_texts(encoder, encoded_inputs, monkeypatch):
    monkeypatch.setattr(model, "_MIN_CACHE_CAPACITY", 2)
    first = encoder.transform(["a", "film", "a", "joke"])
    expected = first.copy()
    first[:] = 0
    encoder.transform(["ghost"])
    assert_array_equal(encoder.transform(["a", "film", "a", "joke"]), expected)
    assert len(encoded_inputs) == 4
    for word in WORDS:
        encoder.transform([f"the {word}"])
    encoded_inputs.clear()
    encoder.transform(["a", "film", "joke"])
    assert len(encoded_inputs) == 3


def test_a_saved_encoder_needs_neither_directory_nor_hub(
    model_directory, encoder, tmp_path, monkeypatch
):
    expected = encoder.transform(["a scary film"])
    slu_prob.save(encoder, tmp_path / "encoder.slu")
    shutil.rmtree(model_directory)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for copy in slu_prob.load(tmp_path / "encoder.slu"), pickle.loads(pickle.dumps(encoder)):
        assert_array_equal(copy.transform(["a scary film"]), expected)
        assert copy.transform(["a joke"]).shape == (1, HIDDEN_SIZE)


def test_cloning_and_refitting_reset_the_fitted_state(encoder):
    with pytest.raises(NotFittedError):
        clone(encoder).transform(["a"])
    full = encoder.transform(["a scary film"])
    truncated = encoder.set_params(max_tokens=3).fit().transform(["a scary film", "a"])
    assert_allclose(truncated[0], truncated[1], atol=1e-6)
    assert not np.allclose(truncated[0], full)


def test_input_must_be_a_list_of_strings(encoder):
    assert encoder.transform([]).shape == (0, HIDDEN_SIZE)
    for invalid in "a film", [["a", "film"]], [None]:
        with pytest.raises(slu_prob.DataError, match="list of strings"):
            encoder.transform(invalid)


@pytest.mark.parametrize("max_tokens", [2, 4.5, MAX_TOKENS + 1])
def test_invalid_max_tokens_is_rejected(model_directory, max_tokens):
    with pytest.raises(ValueError, match="max_tokens must be"):
        SentenceEncoder(model_directory, max_tokens).fit()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", {"model_type": "mpnet"}, "model_type = 'mpnet' is not supported"),
        ("config.json", {"hidden_act": "relu"}, "hidden_act = 'relu' is not supported"),
        ("config.json", {"position_embedding_type": "relative_key"}, "is not supported"),
        ("config.json", {"num_hidden_layers": 3}, "requires a tensor encoder.layer.2"),
        ("config.json", {"intermediate_size": 7}, r"of shape \(7, 12\)"),
        ("config.json", {"num_attention_heads": 5}, "cannot be split"),
        ("config.json", {"vocab_size": 5}, "but the model has 5"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "mean_tokens and max_tokens"),
        ("config_sentence_transformers.json", {"default_prompt_name": "query"}, "not supported"),
        ("modules.json", [{"type": "models.Dense", "path": "2"}], "'Dense'] are not supported"),
    ],
)
def test_unsupported_configurations_are_rejected(model_directory, name, change, message):
    path = model_directory / name
    old = json.loads(path.read_text()) if path.exists() else {}
    write_json(path, old + change if isinstance(old, list) else old | change)
    with pytest.raises(EncoderError, match=message):
        SentenceEncoder(model_directory).fit()


@pytest.mark.parametrize(
    "name", ["config.json", "modules.json", "tokenizer.json", "model.safetensors"]
)
def test_a_corrupt_or_missing_file_is_named(model_directory, name):
    path = model_directory / name
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(EncoderError, match=f"{name}: "):
        SentenceEncoder(model_directory).fit()
    path.unlink()
    with pytest.raises(EncoderError, match=f"{name}: no such file"):
        SentenceEncoder(model_directory).fit()


def test_weights_that_overflow_half_precision_are_rejected(model_directory):
    weights = load_file(model_directory / "model.safetensors")
    weights["embeddings.LayerNorm.bias"] = np.full(HIDDEN_SIZE, 1e5, np.float32)
    save_file(weights, model_directory / "model.safetensors")
    with pytest.raises(EncoderError, match="not finite in half precision"):
        SentenceEncoder(model_directory).fit()


def test_dangling_link_to_optional_file_is_an_error(model_directory):
    (model_directory / "config_sentence_transformers.json").symlink_to("absent")
    with pytest.raises(EncoderError, match=r"config_sentence_transformers\.json: .*No such file"):
        SentenceEncoder(model_directory).fit()


def test_the_missing_extra_is_named(model_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(EncoderError, match=r"pip install 'slu-prob\[encoder\]'"):
        SentenceEncoder(model_directory).fit()
