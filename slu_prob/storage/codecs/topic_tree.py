"""The codec of the topic tree."""

from slu_prob.models import TopicTree
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.codecs.sampling import SAMPLING_PARAMETERS, build_sampler_fields
from slu_prob.storage.codecs.values import DATA, Field, ListCodec, RecordCodec

_PARAMETERS = {
    "depth": "depth",
    "kind": "kind",
    "max_leaves_per_label": "max_leaves_per_label",
    "alpha": "alpha",
    "eta": "eta",
    "gamma": "gamma",
    "gamma_overflow": "gamma_overflow",
    "alpha_prior": "alpha_prior",
    "eta_prior": "eta_prior",
    "gamma_prior": "gamma_prior",
    "min_eta": "min_eta",
    "label_concentration": "label_concentration",
    "several_labels": "several_labels",
    "min_count": "min_count",
    "features": "features",
    "keep_profiles": "keep_profiles",
    "block_size": "block_size",
    "keep_state": "keep_state",
    **SAMPLING_PARAMETERS,
}
_DRAW = RecordCodec(
    {
        "node_paths": "lineage",
        "node_labels": "label",
        "document_counts": "size",
        "token_counts": "token_counts",
        "prior": "prior",
        "alpha": "alpha",
        "eta": "eta",
        "gamma": "gamma",
        "level_weights": "level_weights",
        "word_count_values": "count_data",
        "word_count_nodes": "count_nodes",
        "word_count_offsets": "count_starts",
    }
)
_PROFILES = RecordCodec(
    {
        "word_probabilities": "words",
        "leaves": "leaves",
        "word_offsets": "starts",
        "level_weights": "level_weights",
    }
)
_CHAIN_STATE = {
    "paths": "paths",
    "labels": "labels",
    "levels": "levels",
    "word_count_shape": "table_shape",
    "alpha": "alpha",
    "eta": "eta",
    "gamma": "gamma",
}
_STATISTICS = {
    "distinct_word_count": "distinct words",
    "top_ten_word_fraction": "share of the ten commonest words",
    "repeated_word_fraction": "share of repeats within a text",
    "top_label_fraction": "share of the commonest label",
    "mean_word_overlap": "words that two texts share",
    "mean_word_overlap_within_label": "words that two texts of one label share",
}

MODEL_CODECS = [
    ModelCodec(
        "topic_tree",
        TopicTree,
        parameters=_PARAMETERS,
        state={
            "vocabulary": Field("vocabulary_", DATA),
            "labels": "labels_",
            "lengths": "lengths_",
            "paths": "paths_",
            "level_weights": "level_weights_",
            "draws": Field("draws_", ListCodec(_DRAW)),
            "profiles": Field("profiles_", ListCodec(_PROFILES)),
            "texts_digest": "texts_id_",
            "text_hashes": Field("text_hashes_", optional=True),
            **build_sampler_fields(_PARAMETERS, _CHAIN_STATE, _STATISTICS),
        },
    ),
]
