"""Selection and fitting of each facet's upstream models."""

from collections.abc import Mapping
from itertools import chain

import numpy as np
from sklearn.base import clone

from slu_prob.models.base import Model
from slu_prob.models.interpreter.cross_fitting import fit_and_score_out_of_fold
from slu_prob.models.interpreter.document_store import DOCUMENTS, DocumentStore
from slu_prob.models.interpreter.features import FEATURES, HYPOTHESIS_FEATURES, NONE, Examples
from slu_prob.models.interpreter.scorers import FacetScorer, LanguageModelScorer, TreeScorer

Scorers = Mapping[str, FacetScorer]

# Fitting an SVM or an embedding scorer on the documents does not improve on these.
_DOCUMENT_FEATURES = frozenset({"lm", "tree", "retrieval"})
_MAX_TREE_LABELS = 50  # with more labels, fitting a tree per utterance fold takes many minutes


def get_default_features(uses_hypotheses: bool, has_documents: bool) -> frozenset[str]:
    """Return the default feature sets.

    Scoring every hypothesis is expensive, so with n-best input the slower models are included only
    if there are documents.
    """
    if not uses_hypotheses:
        return frozenset(FEATURES)
    return frozenset(HYPOTHESIS_FEATURES).union(_DOCUMENT_FEATURES if has_documents else ())


def fit_document_scorers(
    templates: Scorers, document_store: DocumentStore, facet: str
) -> dict[str, FacetScorer]:
    """Fit one tree on all documents and the other models per source, once each, without folds."""
    sources, fitted = document_store.group_by_source(facet), dict[str, FacetScorer]()
    for feature, template in templates.items():
        if sources and feature in _DOCUMENT_FEATURES:
            corpora = (
                {DOCUMENTS: document_store.get_examples(facet)} if feature == "tree" else sources
            )
            fitted |= {
                f"{feature}/{name}": clone(template).fit(examples)
                for name, examples in corpora.items()
            }
    return fitted


def collect_labels(utterances: Examples, document_scorers: Scorers) -> list[str]:
    """Return the sorted values of ``utterances`` and ``document_scorers``, followed by `NONE`."""
    document_labels = (scorer.labels_ for scorer in document_scorers.values())
    return [*sorted(set(chain(*utterances.labels, *document_labels)) - {NONE}), NONE]


def drop_expensive_scorers(templates: Scorers, labels: list[str]) -> Scorers:
    """Drop the tree from ``templates`` if there are too many labels to fit it per fold."""
    exceeds_limit = len(labels) > _MAX_TREE_LABELS
    return {
        name: template
        for name, template in templates.items()
        if not (exceeds_limit and name == "tree")
    }


def fit_utterance_scorers(
    templates: Scorers,
    document_scorers: Scorers,
    utterances: Examples,
    labels: list[str],
    folds: np.ndarray,
) -> tuple[dict[str, FacetScorer], dict[str, np.ndarray]]:
    """Return all fitted scorers and their out-of-fold scores of ``utterances``."""
    utterance_scorers = {
        f"{feature}/utterances": clone(template)
        for feature, template in templates.items()
        if feature != "tree" or not document_scorers
    }
    scores = {
        name: fit_and_score_out_of_fold(scorer, utterances, labels, folds)
        for name, scorer in utterance_scorers.items()
    }
    scores |= {name: s.score(utterances.texts, labels) for name, s in document_scorers.items()}
    return {**utterance_scorers, **document_scorers}, scores


def get_posterior_models(scorers: Scorers) -> dict[str, Model]:
    """Return the models that have a posterior, by names like "tree" and "lm_utterances"."""
    return {
        "tree" if isinstance(scorer, TreeScorer) else name.replace("/", "_"): scorer.model_
        for name, scorer in scorers.items()
        if isinstance(scorer, TreeScorer | LanguageModelScorer)
        and hasattr(scorer.model_, "to_datatree")
    }
