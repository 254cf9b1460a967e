"""Codecs of the intent classifier and its components."""

from slu_prob.models import IntentClassifier
from slu_prob.models.intent.features import IntentFeatureExtractor
from slu_prob.models.intent.posterior import PosteriorScorer
from slu_prob.models.intent.scope import ScopeDetector
from slu_prob.models.intent.scorers import CosineScorer, MarginScorer
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.codecs.values import Field

MODEL_CODECS = [
    ModelCodec(
        "intent_classifier",
        IntentClassifier,
        parameters={
            "kind": "kind",
            "cost": "cost",
            "prior_scale": "prior_scale",
            "n_components": "n_components",
            "encoder": "encoder",
            "min_relevance": "min_relevance",
            "unclear_ratio": "unclear_ratio",
            "random_state": "random_state",
        },
        state={
            "intents": "intents_",
            "integer_classes": Field("integer_classes_", optional=True),
            "feature_extractor": "feature_extractor_",
            "scorer": "scorer_",
            "scope_detector": "scope_detector_",
            "min_relevance": "min_relevance_",
            "calibrator": "calibrator_",
            "uses_adaptive_temperature": "uses_correction_",
            "data_digest": "data_digest_",
            "text_hashes": Field("text_hashes_", optional=True),
        },
    ),
    ModelCodec(
        "intent_feature_extractor",
        IntentFeatureExtractor,
        parameters={"vectorizer": "ngrams", "encoder": "encoder"},
        state={},
    ),
    ModelCodec(
        "intent_svm_scorer",
        MarginScorer,
        parameters={"cost": "cost", "seed": "seed"},
        state={"coefficients": "coef_"},
    ),
    ModelCodec(
        "intent_cosine_scorer",
        CosineScorer,
        parameters={},
        state={"coefficients": "coef_"},
    ),
    ModelCodec(
        "intent_posterior_scorer",
        PosteriorScorer,
        parameters={"prior_scale": "prior_scale", "n_components": "n_components", "seed": "seed"},
        state={
            "columns": "columns_",
            "basis": "basis_",
            "mean": "mean_",
            "standard_deviation": "std_",
        },
    ),
    ModelCodec(
        "scope_detector",
        ScopeDetector,
        parameters={"seed": "seed"},
        state={
            "words": "words_",
            "ngram_intent_mask": "ngram_intent_mask_",
            "similarity_scorer": "similarity_scorer_",
        },
    ),
]
