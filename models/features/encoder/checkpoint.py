"""Reading a sentence-transformers model from a directory or from the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)
from safetensors import SafetensorError
from safetensors.numpy import load_file

from slu_prob.data import SluProbError

_CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "model.safetensors"  # never a pickle, which could run code
_SUPPORTED_MODULES = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
_POOLS_FIRST_TOKEN = {"mean": False, "mean_tokens": False, "cls": True, "cls_token": True}


class EncoderError(SluProbError, ValueError):
    """An error in downloading, reading or running a pretrained model."""


class Checkpoint(NamedTuple):
    """A loaded model. Weights are float16, keyed by the fields of `Embeddings`/`EncoderLayer`."""

    embeddings: dict[str, Any]
    layers: list[dict[str, Any]]
    architecture: dict[str, Any]  # the other fields of `Bert`
    tokenizer: str  # as JSON
    max_tokens: int
    lower_case: bool


class _BertConfig(BaseModel):
    model_config = ConfigDict(protected_namespaces=())

    model_type: Literal["bert"]
    hidden_act: Literal["gelu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    max_position_embeddings: PositiveInt
    type_vocab_size: PositiveInt = 2
    layer_norm_eps: float = 1e-12


class _ModuleEntry(BaseModel):
    type: str
    path: str


class _TokenizerConfig(BaseModel):
    model_config = ConfigDict(protected_namespaces=())

    # A float, because transformers writes about 1e30 for no limit.
    model_max_length: float | None = Field(
        default=None, ge=1, validation_alias=AliasChoices("model_max_length", "max_len")
    )


class _PreprocessingConfig(BaseModel):
    processor_kwargs: _TokenizerConfig | None = Field(
        default=None, validation_alias=AliasChoices("processor_kwargs", "tokenizer_args")
    )
    max_seq_length: PositiveInt | None = None
    do_lower_case: bool = False


class _PromptConfig(BaseModel):
    default_prompt_name: None = None


def import_extra(name: str) -> Any:
    """Import a module of the ``encoder`` extra, or raise `EncoderError` if it is missing."""
    try:
        return import_module(name)
    except ImportError as error:
        raise EncoderError(
            f"the sentence encoder needs {name}: pip install 'slu-prob[encoder]'"
        ) from error


def read_checkpoint(model: str | Path) -> Checkpoint:
    """Read a model from a local directory or, if there is none, from one commit on the Hub.

    The files are ``config.json``, ``modules.json`` (Transformer, Pooling and an optional
    Normalize), the pooling module's ``config.json``, ``sentence_bert_config.json``
    (``max_seq_length``, ``do_lower_case``), ``tokenizer.json``, ``model.safetensors`` (with
    ``BertModel`` tensor names) and the optional ``config_sentence_transformers.json`` and
    ``tokenizer_config.json``. The weights are fetched last, so that an unsupported model is
    rejected before the large download.

    A failed request for an optional file, or a 404 without ``EntryNotFound``, raises
    `EncoderError`, because the file could change the vectors. A confirmed absence is cached for
    offline use.
    """
    tokenizers = import_extra("tokenizers")
    files = _ModelFiles(model)
    config = _read_json(files.fetch_file(_CONFIG_FILE), _BertConfig)
    architecture = {
        "n_heads": config.num_attention_heads,
        "epsilon": config.layer_norm_eps,
        "pools_first_token": _uses_cls_pooling(files),
    }
    preprocessing = _read_json(files.fetch_file("sentence_bert_config.json"), _PreprocessingConfig)
    max_tokens = _find_max_tokens(files, preprocessing, config.max_position_embeddings)
    if prompts := files.fetch_optional("config_sentence_transformers.json"):
        _read_json(prompts, _PromptConfig)
    with _wrap_read_errors(files.fetch_file("tokenizer.json")) as path:
        tokenizer = path.read_text("utf-8")
        n_words = tokenizers.Tokenizer.from_str(tokenizer).compile().get_vocab_size()
        if n_words > config.vocab_size:
            raise ValueError(f"has {n_words} tokens, but the model has {config.vocab_size}")
    with _wrap_read_errors(files.fetch_file(_WEIGHTS_FILE)) as path:
        embeddings, layers = _convert_tensors(load_file(path), config)
    return Checkpoint(
        embeddings, layers, architecture, tokenizer, max_tokens, preprocessing.do_lower_case
    )


class _ModelFiles:
    """The files of the directory ``model``, or else of one commit of that Hub repository."""

    def __init__(self, model: str | Path) -> None:
        self._model = str(model)
        directory = Path(model).expanduser()
        self._directory = directory if directory.is_dir() else None
        self._commit: str | None = None
        if self._directory is None:
            # The Hub cache stores a file as snapshots/COMMIT/FILENAME.
            self._commit = self.fetch_file(_CONFIG_FILE).parent.name

    def fetch_file(self, filename: str) -> Path:
        if (path := self.fetch_optional(filename)) is None:
            raise EncoderError(f"{self._model}/{filename}: no such file; the encoder requires it")
        return path

    def fetch_optional(self, filename: str) -> Path | None:
        """Return the path, or None if the file is known to be absent; a failed request raises."""
        if self._directory is None:
            return self._download_file(filename)
        path = self._directory / filename
        # A dangling link, as in an incomplete copy of the Hub cache, is an unreadable file.
        return path if path.exists() or path.is_symlink() else None

    def _download_file(self, filename: str) -> Path | None:
        hub, errors = import_extra("huggingface_hub"), import_extra("huggingface_hub.errors")
        try:
            if self._commit is not None:
                # The cache records which files a commit lacks, but `hf_hub_download` ignores that.
                cached = hub.try_to_load_from_cache(self._model, filename, revision=self._commit)
                if cached is hub._CACHED_NO_EXIST:  # exported and documented, despite its name
                    return None
            return Path(hub.hf_hub_download(self._model, filename, revision=self._commit))
        except errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # the client's errors have no other common base class
            prefix = "" if self._commit else "no such directory, and "
            cause = str(error)
            if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
                cause = str(error.__cause__)  # its own message omits the failed request's error
            raise EncoderError(
                f"{self._model}: {prefix}cannot download {filename} from the Hugging Face Hub"
                f" to {hub.constants.HF_HUB_CACHE}: {' '.join(cause.split())}"
            ) from error


@contextmanager
def _wrap_read_errors(path: Path) -> Iterator[Path]:
    try:
        yield path
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        cause = f"{key}: {first_error['msg']}" if key else first_error["msg"]
        if first_error["type"] in ("literal_error", "none_required"):
            cause = (
                f"{key} = {first_error['input']!r} is not supported ({first_error['msg'].lower()})"
            )
        raise EncoderError(f"{path}: {cause}") from error
    except (OSError, SafetensorError, ValueError) as error:
        raise EncoderError(f"{path}: {error}") from error


def _read_json[Content](path: Path, schema: type[Content]) -> Content:
    with _wrap_read_errors(path):
        return TypeAdapter(schema).validate_json(path.read_text("utf-8-sig"))


def _find_max_tokens(
    files: _ModelFiles, preprocessing: _PreprocessingConfig, n_positions: int
) -> int:
    """Return the first length limit in sentence-transformers' order, capped at ``n_positions``."""
    overrides = preprocessing.processor_kwargs or _TokenizerConfig()
    limit = overrides.model_max_length or preprocessing.max_seq_length
    if limit is None and (path := files.fetch_optional("tokenizer_config.json")):
        limit = _read_json(path, _TokenizerConfig).model_max_length
    return int(min(limit or n_positions, n_positions))


def _uses_cls_pooling(files: _ModelFiles) -> bool:
    path = files.fetch_file("modules.json")
    modules = _read_json(path, list[_ModuleEntry])
    if (
        module_types := [module.type.rpartition(".")[2] for module in modules]
    ) not in _SUPPORTED_MODULES:
        raise EncoderError(
            f"{path}: the modules {module_types} are not supported (only Transformer, Pooling and"
            " an optional Normalize)"
        )
    path = files.fetch_file(str(PurePosixPath(modules[1].path, _CONFIG_FILE)))
    settings = _read_json(path, dict[str, Any])
    prefix = "pooling_mode_"
    flags = [key.removeprefix(prefix) for key in settings if prefix in key and settings[key]]
    mode = str(settings.get("pooling_mode") or " and ".join(flags))
    if mode not in _POOLS_FIRST_TOKEN:
        raise EncoderError(f"{path}: pooling by {mode!r} is not supported (only mean or cls)")
    return _POOLS_FIRST_TOKEN[mode]


def _convert_tensors(
    tensors: dict[str, np.ndarray], config: _BertConfig
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    hidden, intermediate = config.hidden_size, config.intermediate_size
    if hidden % config.num_attention_heads:
        raise ValueError(
            f"hidden_size = {hidden} in config.json cannot be split evenly among"
            f" num_attention_heads = {config.num_attention_heads}"
        )

    def get_tensor(name: str, *shape: int) -> np.ndarray:
        if name not in tensors or tensors[name].shape != shape:
            raise ValueError(f"config.json requires a tensor {name} of shape {shape}")
        if not np.abs(tensors[name]).max() <= np.finfo(np.float16).max:
            raise ValueError(f"{name} is not finite in half precision")
        return tensors[name].astype(np.float16)

    def get_affine(name: str, *shape: int) -> list[np.ndarray]:
        return [get_tensor(f"{name}.weight", *shape).T, get_tensor(f"{name}.bias", shape[0])]

    def get_layer(name: str) -> dict[str, Any]:
        roles = ("query", "key", "value")
        parts = [get_affine(f"{name}.attention.self.{role}", hidden, hidden) for role in roles]
        return {
            "query_key_value": [np.hstack(arrays) for arrays in zip(*parts, strict=True)],
            "attention_output": get_affine(f"{name}.attention.output.dense", hidden, hidden),
            "attention_norm": get_affine(f"{name}.attention.output.LayerNorm", hidden),
            "feed_forward_input": get_affine(f"{name}.intermediate.dense", intermediate, hidden),
            "feed_forward_output": get_affine(f"{name}.output.dense", hidden, intermediate),
            "output_norm": get_affine(f"{name}.output.LayerNorm", hidden),
        }

    def get_embedding_table(name: str, n_rows: int) -> np.ndarray:
        return get_tensor(f"embeddings.{name}_embeddings.weight", n_rows, hidden)

    # Every input is a single segment, so that embedding is folded into the position embeddings.
    first_segment = get_embedding_table("token_type", config.type_vocab_size)[0]
    embeddings = {
        "words": get_embedding_table("word", config.vocab_size),
        "positions": get_embedding_table("position", config.max_position_embeddings)
        + first_segment,
        "norm": get_affine("embeddings.LayerNorm", hidden),
    }
    return embeddings, [get_layer(f"encoder.layer.{n}") for n in range(config.num_hidden_layers)]
