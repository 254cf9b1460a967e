"""Codecs of the slot taggers, the tree parser and its word classes."""

from slu_prob.models import (
    HMMTagger,
    MEMMTagger,
    SemiCRFTagger,
    TopicTagger,
    TreeParser,
    WordClasser,
)
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.codecs.sampling import SAMPLING_PARAMETERS, build_sampler_fields
from slu_prob.storage.codecs.values import (
    DATA,
    VALUE,
    Field,
    ListCodec,
    MappingCodec,
    NullableCodec,
    PositionalCodec,
    RecordCodec,
)

_LABEL_FIELDS = {
    "slot_types": "slot_types_",
    "intents": "intents_",
    "allowed_slot_mask": "allowed_",
}
_TOKEN_TAGGER_FIELDS: dict[str, Field | str] = {
    **_LABEL_FIELDS,
    "calibrator": "calibrator_",
    "split_separators": Field("split_separators_", default=None),
}
_GAZETTEER = RecordCodec(
    {
        "words": "words",
        "word_classes": "word_classes",
        "values": "values",
        "value_classes": "value_classes",
    }
)

_HMM_PARAMETERS = {
    "transition_concentration": "transition_concentration",
    "emission_concentration": "emission_concentration",
    "concentration_median": "concentration_median",
    "concentration_spread": "concentration_spread",
    "unknown_share": "unknown_share",
    "max_pairs": "max_pairs",
    "backoff": "backoff",
    "calibrate": "calibrate",
    "trace_rows": "trace_rows",
    **SAMPLING_PARAMETERS,
}
_HMM_EMISSIONS = RecordCodec(
    {
        "word_probabilities": "by_tag",
        "contexts": "contexts",
        "backoff_weights": "backoff_weights",
        "bigrams": "bigrams",
        "bigram_probabilities": "bigram_probabilities",
    }
)
_HMM_LEVELS = ListCodec(
    RecordCodec({"keys": "keys", "counts": "counts", "concentration": "concentration"})
)
_HMM_SEATINGS = PositionalCodec(
    RecordCodec(
        {
            "transitions": Field("transitions", _HMM_LEVELS),
            "emissions": Field("emissions", _HMM_LEVELS),
        }
    ),
    names=("transitions", "emissions"),
)
_HMM_CHAIN_STATE = {
    "cell_log_probabilities": "log_cell",
    "remainder_log_probabilities": "log_rest",
    "counts": "counts",
    "log_concentration": "log_concentration",
    "path_counts": "path_counts",
}
_HMM_STATISTICS = {
    "mean_length": "mean length",
    "length_standard_deviation": "spread of lengths",
    "distinct_word_fraction": "share of distinct words",
    "distinct_bigram_fraction": "share of distinct word pairs",
    "mean_slot_count": "slots per utterance",
    "mean_repeated_slot_count": "repeated slot types per utterance",
    "slot_word_fraction": "share of words in slots",
}

_MEMM_TUNING_SCORE = PositionalCodec(
    RecordCodec({"variance": "variance", "chunk": "chunk", "f1": "f1"}),
    names=("variance", "chunk", "f1"),
    sequence_type=tuple,
)

_PARSER_GRAMMAR = RecordCodec(
    {
        "chains": "chains",
        "allowed_chain_mask": "opens",
        "chain_columns": "columns",
        "max_depth": "max_depth",
    }
)
_PARSER_LEXICON = RecordCodec(
    {"feature_values": Field("view_values", DATA), "dialogue_states": "states"}
)
_PARSER_WEIGHTS = RecordCodec(
    {"feature_weights": "table", "bias": "bias", "label_pair_weights": "label_pair_weights"}
)
_PARSER_FOREST = RecordCodec(
    {
        "roots": "roots",
        "split_features": "split_feature",
        "thresholds": "threshold",
        "left_children": "child",
        "leaf_outcomes": "cells",
        "counts": "counts",
        "interpolation_weights": "lambdas",
    }
)

MODEL_CODECS = [
    ModelCodec(
        "hmm_tagger",
        HMMTagger,
        parameters=_HMM_PARAMETERS,
        state={
            **_TOKEN_TAGGER_FIELDS,
            "words": "words_",
            "unknown_word_classes": "classes_",
            "tag_pairs": "pairs_",
            "transitions": "transitions_",
            "emissions": Field("emissions_", _HMM_EMISSIONS),
            "seatings": Field("seatings_", _HMM_SEATINGS),
            **build_sampler_fields(_HMM_PARAMETERS, _HMM_CHAIN_STATE, _HMM_STATISTICS),
        },
    ),
    ModelCodec(
        "memm_tagger",
        MEMMTagger,
        parameters={
            "variance": "variance",
            "chunk": "chunk",
            "source_weights": "source_weights",
            "dictionaries": "dictionaries",
            "features": "features",
            "max_pairs": "max_pairs",
            "trainer": "trainer",
            "n_epochs": "n_epochs",
            "calibrate": "calibrate",
            "random_state": "random_state",
        },
        state={
            **_TOKEN_TAGGER_FIELDS,
            "weights": "weights_",
            "feature_set": "features_",
            "feature_values": Field("values_", DATA),
            "word_pairs": "word_pairs_",
            "tag_pairs": "tag_pairs_",
            "dictionaries": Field("dictionaries_", DATA),
            "dialogue_states": "states_",
            "tuning_scores": Field("dev_scores_", ListCodec(_MEMM_TUNING_SCORE), optional=True),
        },
    ),
    ModelCodec(
        "semi_crf_tagger",
        SemiCRFTagger,
        parameters={
            "dictionaries": "dictionaries",
            "patterns": "patterns",
            "trust": "trust",
            "n_lengths": "n_lengths",
            "n_epochs": "n_epochs",
            "learning_rate": "learning_rate",
            "dropout": "dropout",
            "margin": "margin",
            "random_state": "random_state",
        },
        state={
            **_TOKEN_TAGGER_FIELDS,
            "feature_weights": "table_",
            "transition_weights": "transitions_",
            "length_weights": "lengths_",
            "n_lengths": "n_depths_",
            "feature_values": Field("values_", DATA),
            "word_pairs": "pairs_",
            "gazetteer": Field("gazetteer_", _GAZETTEER),
            "dictionaries": Field("entries_", DATA),
            "patterns": Field("patterns_", DATA),
            "dialogue_states": "states_",
        },
    ),
    ModelCodec(
        "topic_tagger",
        TopicTagger,
        parameters={
            "template": "template",
            "topics": "topics",
            "weights": "weights",
            "min_records": "min_records",
            "classifier": "classifier",
            "random_state": "random_state",
        },
        state={
            **_LABEL_FIELDS,
            "pooled_model": "pooled_",
            "topic_models": Field("models_", MappingCodec(VALUE)),
            "topic_weights": Field("weights_", DATA),
            "held_out_errors": Field("held_out_errors_", DATA),
            "intent_topics": Field("intent_topics_", DATA),
            "classifier": "classifier_",
        },
    ),
    ModelCodec(
        "tree_parser",
        TreeParser,
        parameters={
            "n_trees": "n_trees",
            "advised": "advised",
            "beam_width": "beam_width",
            "dictionaries": "dictionaries",
            "random_state": "random_state",
        },
        state={
            **_TOKEN_TAGGER_FIELDS,
            "labels": "labels_",
            "grammar": Field("grammar_", _PARSER_GRAMMAR),
            "chain_slot_types": "slot_type_",
            "allowed_root_mask": "roots_",
            "word_classer": "classer_",
            "lexicon": Field("lexicon_", _PARSER_LEXICON),
            "feature_hashes": "keys_",
            "log_linear_weights": Field("scorer_weights_", _PARSER_WEIGHTS),
            "close_forest": Field("close_forest_", _PARSER_FOREST),
            "open_forest": Field("open_forest_", _PARSER_FOREST),
            "forest_exponent": "forest_exponent_",
        },
    ),
    ModelCodec(
        "word_classer",
        WordClasser,
        parameters={
            "dictionaries": "dictionaries",
            "patterns": "patterns",
            "builtin": "builtin",
            "learn": "learn",
        },
        state={
            "classes": "classes_",
            "n_learned_classes": "n_learned_",
            "dictionaries": Field("entries_", DATA),
            "patterns": Field("patterns_", DATA),
            "uses_builtin_classes": "builtin_",
            "gazetteer": Field("gazetteer_", NullableCodec(_GAZETTEER)),
        },
    ),
]
