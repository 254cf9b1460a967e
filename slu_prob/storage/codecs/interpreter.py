"""Codecs of the facet interpreter and its components."""

from slu_prob.models import FacetInterpreter
from slu_prob.models.interpreter.combiner import LogLinearCombiner
from slu_prob.models.interpreter.embedding import EmbeddingScorer
from slu_prob.models.interpreter.name_scorer import NameScorer
from slu_prob.models.interpreter.retrieval import RetrievalScorer
from slu_prob.models.interpreter.scorers import LanguageModelScorer, LinearScorer, TreeScorer
from slu_prob.models.interpreter.stack import Stack
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.codecs.values import DATA, VALUE, Field, MappingCodec

MODEL_CODECS = [
    ModelCodec(
        "facet_interpreter",
        FacetInterpreter,
        parameters={
            "features": "features",
            "tagger": "tagger",
            "language_model": "language_model",
            "tree": "tree",
            "booster": "booster",
            "encoder": "encoder",
            "document_values": "document_values",
            "n_folds": "n_folds",
            "random_state": "random_state",
        },
        state={
            "values": Field("values_", DATA),
            "router": "router_",
            "slot_types": "slot_types_",
            "uses_hypotheses": "uses_hypotheses_",
            "scorers": Field("scorers_", MappingCodec(MappingCodec(VALUE))),
            "classifiers": Field("stacks_", MappingCodec(VALUE)),
        },
    ),
    ModelCodec(
        "facet_stacking_classifier",
        Stack,
        parameters={"features": "features", "booster": "booster"},
        state={
            "vocabulary": Field("vocabulary_", DATA),
            "score_means": Field("score_means_", DATA),
            "log_prior": "log_prior_",
            "trained_label_mask": "is_trained_",
            "booster_input_mask": "is_booster_input_",
            "softmax_combiner": "softmax_combiner_",
            "sigmoid_combiner": "sigmoid_combiner_",
            "booster": "booster_",
        },
    ),
    ModelCodec(
        "log_linear_combiner",
        LogLinearCombiner,
        parameters={
            "exclusive": "exclusive",
            "prior_mean": "prior_mean",
            "lower_bounds": "lower_bounds",
        },
        state={"shared_weights": "shared_weights_", "label_weights": "label_weights_"},
    ),
    ModelCodec(
        "facet_embedding_scorer",
        EmbeddingScorer,
        parameters={"encoder": "encoder"},
        state={
            "labels": "labels_",
            "mean_vector": "mean_vector_",
            "coefficients": "coef_",
            "log_prior": "log_prior_",
        },
    ),
    ModelCodec(
        "facet_language_model_scorer",
        LanguageModelScorer,
        parameters={"template": "template", "slot_types": "slot_types"},
        state={"labels": "labels_", "model": "model_"},
    ),
    ModelCodec(
        "facet_linear_scorer",
        LinearScorer,
        parameters={"seed": "seed"},
        state={
            "labels": "labels_",
            "vectorizer": "tfidf_",
            "coefficients": "coef_",
            "uses_hypotheses": "uses_hypotheses_",
        },
    ),
    ModelCodec("facet_name_scorer", NameScorer, parameters={}, state={"labels": "labels_"}),
    ModelCodec(
        "facet_retrieval_scorer",
        RetrievalScorer,
        parameters={},
        state={
            "labels": "labels_",
            "prior": "prior_",
            "document_labels": "targets_",
            "document_log_weights": "log_weights_",
            "term_hashes": "term_hashes_",
            "posting_offsets": "posting_offsets_",
            "posting_documents": "posting_documents_",
            "posting_weights": "posting_weights_",
        },
    ),
    ModelCodec(
        "facet_tree_scorer",
        TreeScorer,
        parameters={"template": "template"},
        state={"labels": "labels_", "model": "model_", "prior": "prior_"},
    ),
]
