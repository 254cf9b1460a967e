"""Preparation of a tree's training data and sampler from its parameters and documents."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from slu_prob.data import DataError, build_vocabulary, encode
from slu_prob.inference.mcmc.driver import Sampler
from slu_prob.inference.samplers.ncrp.corpus import pack_corpus
from slu_prob.inference.samplers.ncrp.kernel import TreeData
from slu_prob.inference.samplers.ncrp.state import TreeState
from slu_prob.models.bayesian import compute_digest, select_spaced_indices
from slu_prob.models.features.ngrams import build_count_matrix
from slu_prob.models.topic_tree.initialization import build_tree_sampler
from slu_prob.models.topic_tree.probes import choose_probes
from slu_prob.models.topic_tree.settings import TreeSettings

type Labels = Iterable[Sequence[str] | None]


class TreeTrainingData(NamedTuple):
    settings: TreeSettings
    vocabulary: dict[str, int]
    labels: list[str]
    counts: csr_array  # (document copy, word)
    first_copy: np.ndarray
    sampler: Sampler[TreeState]
    probe_names: list[str]
    texts_id: str
    # Evenly spaced documents and their labels, for predictive checks.
    observed: tuple[list[Sequence[str]], list[Sequence[str]]]

    @property
    def lengths(self) -> np.ndarray:
        """Lengths of the ``observed`` documents, which simulated documents reuse."""
        return np.array([len(tokens) for tokens in self.observed[0]])


def prepare_training_data(
    params: dict[str, Any], token_lists: Iterable[Sequence[str]], labels: Labels | None
) -> TreeTrainingData:
    settings, documents = TreeSettings.from_params(params), list(token_lists)
    vocabulary = build_vocabulary(documents, settings.min_count)
    if not vocabulary:
        raise DataError(
            f"`token_lists` has no word that occurs at least min_count={settings.min_count} times"
        )
    label_lists = validate_labels(labels, len(documents), settings.kind)
    names = sorted(build_vocabulary(label_lists))
    source, allowed = build_label_mask(label_lists, names, settings.several_labels == "duplicate")

    words = encode([documents[i] for i in source.tolist()], vocabulary)
    counts = build_count_matrix(words, len(vocabulary))
    corpus, layout = pack_corpus(counts, allowed, settings.block_size)
    probes, probe_names = choose_probes(
        settings.probes, documents, vocabulary, counts, allowed, names
    )
    start, priors = settings.init_hyperparameters()
    data = TreeData(corpus, settings.build_seating(len(names), len(corpus.n_rows)), priors, probes)
    sampler = build_tree_sampler(data, layout, start, counts)
    first_copy = np.searchsorted(source, np.arange(len(documents)))
    sample_rows = select_spaced_indices(len(documents)).tolist()
    known_tokens: list[Sequence[str]] = [
        [w for w in documents[i] if w in vocabulary] for i in sample_rows
    ]
    texts_id, observed = (
        compute_digest(documents),
        (known_tokens, [label_lists[i] for i in sample_rows]),
    )
    return TreeTrainingData(
        settings, vocabulary, names, counts, first_copy, sampler, probe_names, texts_id, observed
    )


def validate_labels(labels: Labels | None, n_documents: int, kind: str) -> list[Sequence[str]]:
    """Validate and return each document's labels. They are empty if ``kind`` is "unsupervised"."""
    label_lists = [()] * n_documents if labels is None else [() if x is None else x for x in labels]
    if len(label_lists) != n_documents:
        raise DataError(
            f"`labels` has {len(label_lists)} entries for {n_documents} documents;"
            " pass one entry per document"
        )
    if kind == "unsupervised":
        return [()] * n_documents
    for position, document_labels in enumerate(label_lists):
        is_list = isinstance(document_labels, Collection) and not isinstance(document_labels, str)
        if not (is_list and all(isinstance(name, str) for name in document_labels)):
            raise DataError(
                f"item {position}: labels must be a list of strings, not {document_labels!r}"
            )
    return list(label_lists)


def build_label_mask(
    label_lists: list[Sequence[str]], names: list[str], duplicate: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each copy's source document index, and its mask of allowed ``names``.

    With ``duplicate``, a document has one copy per label. If ``names`` is empty, the mask has a
    single column, which is True for every document.
    """
    index = {name: column for column, name in enumerate(names)}
    has_label = (
        build_count_matrix(encode(label_lists, index), max(len(index), 1)).astype(bool).toarray()
    )
    source = np.arange(len(label_lists))
    if duplicate:
        source, column = np.nonzero(np.column_stack([has_label, ~has_label.any(axis=1)]))
        has_label = column[:, None] == np.arange(has_label.shape[1])
    return source, has_label | ~has_label.any(axis=1, keepdims=True)
