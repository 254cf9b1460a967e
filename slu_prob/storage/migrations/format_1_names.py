"""The names of format 1, and the type identifiers and keys that they have in format 2.

Every old name in this module is data of released files. Never update one to follow the code.
"""

# New keys by old key, or the keys of a record that format 1 stored by position.
type Conversion = dict[str, str] | tuple[str, ...]

_SAMPLER: dict[str, Conversion] = {
    "state.trace_axes.*": ("dimension", "labels", "group"),
    "state.chains": {"data_id": "data_digest", "ends": "final_states"},
}

# By class name: the type identifier, and the conversions in the order in which they apply.
# A path is in keys of format 2, and "*" is every item of a list or dict. A key that is not listed
# stays the same, except that every fitted attribute has already lost its trailing underscore.
CLASSES: dict[str, tuple[str, dict[str, Conversion]]] = {
    "BoostedStumps": ("boosted_stumps", {}),
    "Calibrator": ("calibrator", {}),
    "CosineScorer": ("intent_cosine_scorer", {"state": {"coef": "coefficients"}}),
    "EmbeddingScorer": (
        "facet_embedding_scorer",
        {"state": {"centre": "mean_vector", "coef": "coefficients"}},
    ),
    "ExclusionFinder": (
        "exclusion_finder",
        {"state": {"learned": "learned_phrases", "reliability": "cue_reliability"}},
    ),
    "FacetInterpreter": (
        "facet_interpreter",
        {"state": {"reads_lists": "uses_hypotheses", "stacks": "classifiers"}},
    ),
    "HMMTagger": (
        "hmm_tagger",
        {
            "state": {
                "allowed": "allowed_slot_mask",
                "classes": "unknown_word_classes",
                "pairs": "tag_pairs",
                "axes": "trace_axes",
            },
            **_SAMPLER,
            "state.emissions": {
                "by_tag": "word_probabilities",
                "passed": "backoff_weights",
                "own": "bigram_probabilities",
            },
            "state.seatings": ("transitions", "emissions"),
            "state.chains.final_states.*": {
                "log_cell": "cell_log_probabilities",
                "log_rest": "remainder_log_probabilities",
            },
            "state.observed.statistics": {
                "mean length": "mean_length",
                "spread of lengths": "length_standard_deviation",
                "share of distinct words": "distinct_word_fraction",
                "share of distinct word pairs": "distinct_bigram_fraction",
                "slots per utterance": "mean_slot_count",
                "repeated slot types per utterance": "mean_repeated_slot_count",
                "share of words in slots": "slot_word_fraction",
            },
        },
    ),
    "HypothesisWeigher": ("hypothesis_weigher", {}),
    "IntentClassifier": (
        "intent_classifier",
        {
            "state": {
                "numbers": "integer_classes",
                "reader": "feature_extractor",
                "scope": "scope_detector",
                "bends": "uses_adaptive_temperature",
                "data_id": "data_digest",
            }
        },
    ),
    "IntentFeatures": ("intent_feature_extractor", {"parameters": {"ngrams": "vectorizer"}}),
    "KneserNeyLM": (
        "kneser_ney_language_model",
        {
            "state": {"fell_back": "fallback_mask"},
            "state.table": {
                "models": "model_indices",
                "gains": "log_ratios",
                "backoffs": "log_backoffs",
            },
        },
    ),
    "LanguageModelScorer": ("facet_language_model_scorer", {}),
    "LinearScorer": (
        "facet_linear_scorer",
        {
            "state": {
                "tfidf": "vectorizer",
                "coef": "coefficients",
                "reads_lists": "uses_hypotheses",
            }
        },
    ),
    "MEMMTagger": (
        "memm_tagger",
        {
            "state": {
                "allowed": "allowed_slot_mask",
                "features": "feature_set",
                "values": "feature_values",
                "states": "dialogue_states",
                "dev_scores": "tuning_scores",
            },
            "state.tuning_scores.*": ("variance", "chunk", "f1"),
        },
    ),
    "MarginScorer": ("intent_svm_scorer", {"state": {"coef": "coefficients"}}),
    "NameScorer": ("facet_name_scorer", {}),
    "Pipeline": (
        "pipeline",
        {
            "state": {
                "values": "value_resolver",
                "exclusions": "exclusion_finder",
                "weigher": "hypothesis_weigher",
                "heard_slots": "asr_slot_calibrator",
                "grouping": "slot_grouping",
            }
        },
    ),
    "PitmanYorLM": (
        "pitman_yor_language_model",
        {
            "state": {"texts_id": "texts_digest", "axes": "trace_axes"},
            **_SAMPLER,
            "state.seatings.*": {
                "seen": "observed_bitmask",
                "free": "sampled_bitmask",
                "customers": "customer_counts",
                "tables": "table_counts",
            },
            "state.chains.final_states.*": {
                "small": "clipped_table_counts",
                "large": "overflow_table_counts",
            },
            "state.observed.statistics": {
                "mean length": "mean_length",
                "spread of lengths": "length_standard_deviation",
                "share of the commonest word": "top_word_fraction",
                "distinct words per word": "distinct_word_fraction",
                "distinct pairs per pair": "distinct_bigram_fraction",
                "repeats within a text per word": "repeated_word_fraction",
            },
        },
    ),
    "Pool": (
        "log_linear_combiner",
        {
            "parameters": {"expected": "prior_mean", "least": "lower_bounds"},
            "state": {"shared": "shared_weights", "own": "label_weights"},
        },
    ),
    "PosteriorScorer": ("intent_posterior_scorer", {"state": {"deviation": "standard_deviation"}}),
    "Prompter": (
        "prompter",
        {
            "state": {
                "states": "request_states",
                "needs": "required_names",
                "opening": "initial_state",
                "rivals": "mutually_exclusive_pairs",
            }
        },
    ),
    "RetrievalScorer": (
        "facet_retrieval_scorer",
        {
            "state": {
                "targets": "document_labels",
                "log_weights": "document_log_weights",
                "terms": "term_hashes",
                "starts": "posting_offsets",
                "texts": "posting_documents",
                "gains": "posting_weights",
            }
        },
    ),
    "Router": (
        "router",
        {
            "state": {"notation": "tree_labels"},
            "state.tree_labels": {"roots": "root_labels", "children": "child_labels"},
        },
    ),
    "ScopeDetector": (
        "scope_detector",
        {"state": {"seen": "ngram_intent_mask", "likeness": "similarity_scorer"}},
    ),
    "SemiCRFTagger": (
        "semi_crf_tagger",
        {
            "state": {
                "allowed": "allowed_slot_mask",
                "table": "feature_weights",
                "transitions": "transition_weights",
                "lengths": "length_weights",
                "n_depths": "n_lengths",
                "values": "feature_values",
                "pairs": "word_pairs",
                "entries": "dictionaries",
                "states": "dialogue_states",
            }
        },
    ),
    "SentenceEncoder": (
        "sentence_encoder",
        {
            "state.architecture": {
                "epsilon": "layer_norm_epsilon",
                "pools_first_token": "uses_cls_pooling",
            },
            "state.embeddings": {"words": "tokens", "norm": "layer_norm"},
            "state.embeddings.layer_norm": ("weight", "bias"),
            "state.layers.*": {
                "merge": "attention_output",
                "expand": "feed_forward_input",
                "contract": "feed_forward_output",
            },
            "state.layers.*.query_key_value": ("weight", "bias"),
            "state.layers.*.attention_output": ("weight", "bias"),
            "state.layers.*.attention_norm": ("weight", "bias"),
            "state.layers.*.feed_forward_input": ("weight", "bias"),
            "state.layers.*.feed_forward_output": ("weight", "bias"),
            "state.layers.*.output_norm": ("weight", "bias"),
        },
    ),
    "Stack": (
        "facet_stacking_classifier",
        {
            "state": {
                "centres": "score_means",
                "is_trained": "trained_label_mask",
                "is_watched": "booster_input_mask",
                "pool": "softmax_combiner",
                "odds": "sigmoid_combiner",
            }
        },
    ),
    "TfIdf": ("tfidf_vectorizer", {}),
    "TopicTagger": (
        "topic_tagger",
        {
            "state": {
                "allowed": "allowed_slot_mask",
                "pooled": "pooled_model",
                "models": "topic_models",
                "weights": "topic_weights",
            }
        },
    ),
    "TopicTree": (
        "topic_tree",
        {
            "state": {"texts_id": "texts_digest", "axes": "trace_axes"},
            **_SAMPLER,
            "state.draws.*": {
                "lineage": "node_paths",
                "label": "node_labels",
                "size": "document_counts",
                "total": "token_counts",
                "count_data": "word_count_values",
                "count_nodes": "word_count_nodes",
                "count_starts": "word_count_offsets",
            },
            "state.profiles.*": {"words": "word_probabilities", "starts": "word_offsets"},
            "state.chains.final_states.*": {"table_shape": "word_count_shape"},
            "state.observed.statistics": {
                "distinct words": "distinct_word_count",
                "share of the ten commonest words": "top_ten_word_fraction",
                "share of repeats within a text": "repeated_word_fraction",
                "share of the commonest label": "top_label_fraction",
                "words that two texts share": "mean_word_overlap",
                "words that two texts of one label share": "mean_word_overlap_within_label",
            },
        },
    ),
    "TreeParser": (
        "tree_parser",
        {
            "state": {
                "allowed": "allowed_slot_mask",
                "slot_type": "chain_slot_types",
                "roots": "allowed_root_mask",
                "classer": "word_classer",
                "keys": "feature_hashes",
                "advice": "log_linear_weights",
                "closer": "close_forest",
                "opener": "open_forest",
                "power": "forest_exponent",
            },
            "state.grammar": {"opens": "allowed_chain_mask", "columns": "chain_columns"},
            "state.lexicon": {"spellings": "feature_values", "states": "dialogue_states"},
            "state.log_linear_weights": {
                "table": "feature_weights",
                "after_use": "label_pair_weights",
            },
            "state.close_forest": {
                "question": "split_features",
                "threshold": "thresholds",
                "child": "left_children",
                "cells": "leaf_outcomes",
                "lambdas": "interpolation_weights",
            },
            "state.open_forest": {
                "question": "split_features",
                "threshold": "thresholds",
                "child": "left_children",
                "cells": "leaf_outcomes",
                "lambdas": "interpolation_weights",
            },
        },
    ),
    "TreeScorer": ("facet_tree_scorer", {}),
    "ValueResolver": ("value_resolver", {}),
    "WordClasser": (
        "word_classer",
        {
            "state": {
                "n_learned": "n_learned_classes",
                "entries": "dictionaries",
                "builtin": "uses_builtin_classes",
            }
        },
    ),
}
