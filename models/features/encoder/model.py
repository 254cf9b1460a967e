"""Unit-norm sentence embeddings from a pretrained BERT-style sentence-transformers model."""

from collections import OrderedDict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

import jax
import numpy as np

from slu_prob.data import DataError
from slu_prob.inference.neural.transformer import (
    Affine,
    Bert,
    Embeddings,
    EncoderLayer,
    PackedTexts,
    encode_sentences,
)
from slu_prob.models.base import Model, check_count
from slu_prob.models.features.encoder.checkpoint import EncoderError, import_extra, read_checkpoint
from slu_prob.models.features.encoder.packing import pack_texts
from slu_prob.models.progress import start_task

_MIN_TOKENS = 3  # one word piece plus the two special tokens
_MIN_CACHE_CAPACITY = 8192  # texts


class SentenceEncoder(Model):
    """A pretrained sentence-transformers model that maps texts to unit-norm embeddings.

    Parameters
    ----------
    model : str or Path
        Local directory if one exists, otherwise a Hugging Face Hub name.
    max_tokens : int or None
        Silent truncation length, including two special tokens; None is the model's maximum.

    Attributes
    ----------
    max_tokens_ : int
        Truncation length in word pieces.

    Notes
    -----
    The default model is for English, and its maximum length is 256 tokens.

    Arithmetic is float32, on weights rounded to float16. The default model agrees with ONNX
    Runtime at full precision to 5e-4 per component. A saved model stores the weights once for all
    facets.

    Embeddings are cached for 8,192 texts or twice the largest request, whichever is more. The
    cache is not saved.
    """

    def __init__(
        self,
        model: str | Path = "sentence-transformers/all-MiniLM-L6-v2",
        max_tokens: int | None = None,
    ) -> None:
        self.model = model
        self.max_tokens = max_tokens

    def fit(self, texts: object = None, labels: object = None) -> Self:
        """Load the pretrained weights, downloading them if necessary.

        Parameters
        ----------
        texts, labels : object
            Ignored; accepted for compatibility with scikit-learn pipelines.

        Returns
        -------
        self

        Raises
        ------
        EncoderError
            If the model is unavailable or unsupported, or ``max_tokens`` exceeds its maximum.
        """
        self._reset_fitted_state()
        check_count("max_tokens", self.max_tokens, _MIN_TOKENS, allow_none=True)
        checkpoint = read_checkpoint(self.model)
        limit = checkpoint.max_tokens
        if (self.max_tokens or 0) > limit:
            raise EncoderError(
                f"max_tokens must be at most {limit} for {self.model}, not {self.max_tokens}"
            )
        self.max_tokens_ = int(self.max_tokens or limit)
        self.embeddings_, self.layers_ = checkpoint.embeddings, checkpoint.layers
        self.architecture_ = checkpoint.architecture
        self.tokenizer_, self.lower_case_ = checkpoint.tokenizer, checkpoint.lower_case
        return self

    def transform(self, texts: Iterable[str]) -> np.ndarray:
        """Encode texts, reusing the cached embeddings of recent ones.

        Parameters
        ----------
        texts : iterable of str
            Texts to encode.

        Returns
        -------
        ndarray of shape (n_texts, n_features)
            Unit-norm float32 embeddings.
        """
        self._require_fitted()
        strings = list(texts)
        if isinstance(texts, str) or not all(isinstance(text, str) for text in strings):
            raise DataError("`texts` must be a list of strings")
        vectors = self._cache.get_vectors(strings)
        missing = [text for text in dict.fromkeys(strings) if text not in vectors]
        vectors.update(zip(missing, self._encode_texts(missing), strict=True))
        self._cache.store_vectors(vectors)
        n_features = self.embeddings_["words"].shape[1]
        return np.array([vectors[text] for text in strings], np.float32).reshape(-1, n_features)

    def _encode_texts(self, texts: list[str]) -> list[np.ndarray]:
        if not texts:
            return []
        # Drop lone surrogates, which would make the tokenizer reject the whole batch.
        texts = [text.encode(errors="ignore").decode() for text in texts]
        normalized = [text.lower() for text in texts] if self.lower_case_ else texts
        token_lists = [encoding.ids for encoding in self._tokenizer.encode_batch(normalized)]
        vectors: dict[int, np.ndarray] = {}
        advance = start_task("Encoding texts", len(texts))
        for text_indices, packed in pack_texts(token_lists):
            batch = np.asarray(
                encode_sentences(self._bert, PackedTexts(*jax.device_put(list(packed))))
            )
            # A view would keep its whole batch in memory.
            vectors.update({index: batch[row].copy() for row, index in enumerate(text_indices)})
            advance(len(text_indices))
        return [vectors[index] for index in range(len(texts))]

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizers = import_extra("tokenizers")
        tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer_)
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=self.max_tokens_)
        return tokenizer.compile()

    @cached_property
    def _bert(self) -> Bert:
        def to_device_float32(array: np.ndarray) -> jax.Array:
            return cast(jax.Array, jax.device_put(array.astype(np.float32, order="C")))

        def build_affine(arrays: list[np.ndarray]) -> Affine:
            return Affine(*map(to_device_float32, arrays))

        stored = self.embeddings_
        embeddings = Embeddings(
            jax.device_put(stored["words"]),
            to_device_float32(stored["positions"]),
            build_affine(stored["norm"]),
        )
        layers = [
            EncoderLayer(*(build_affine(layer[name]) for name in EncoderLayer._fields))
            for layer in self.layers_
        ]
        return Bert(embeddings, layers, **self.architecture_)

    @cached_property
    def _cache(self) -> "_VectorCache":
        return _VectorCache()


class _VectorCache:
    """An LRU cache of embeddings, whose capacity grows to twice the largest request.

    A training set of any size therefore stays cached across its folds, along with the documents,
    while a stream of batches does not increase memory use.
    """

    def __init__(self) -> None:
        self._vectors: OrderedDict[str, np.ndarray] = OrderedDict()
        self._capacity = _MIN_CACHE_CAPACITY

    def get_vectors(self, texts: list[str]) -> dict[str, np.ndarray]:
        return {text: vector for text in texts if (vector := self._vectors.get(text)) is not None}

    def store_vectors(self, vectors: dict[str, np.ndarray]) -> None:
        self._capacity = max(self._capacity, 2 * len(vectors))
        for text in vectors:
            self._vectors.pop(text, None)
        self._vectors.update(vectors)
        while len(self._vectors) > self._capacity:
            self._vectors.popitem(last=False)
