"""Codecs of the n-gram language models."""

from slu_prob.models import KneserNeyLM, PitmanYorLM
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.codecs.sampling import SAMPLING_PARAMETERS, build_sampler_fields
from slu_prob.storage.codecs.values import DATA, Field, ListCodec, RecordCodec

_BACKOFF_TABLE = RecordCodec(
    {
        "level_offsets": "level_offsets",
        "words": "words",
        "n_children": "n_children",
        "n_entries": "n_entries",
        "model_indices": "models",
        "log_ratios": "log_ratios",
        "log_backoffs": "backoffs",
    }
)
_TRIE = RecordCodec(
    {
        "level_offsets": "level_offsets",
        "words": "words",
        "prefixes": "prefixes",
        "suffixes": "suffixes",
    }
)
_SEATING = RecordCodec(
    {
        "observed_bitmask": "seen",
        "sampled_bitmask": "free",
        "customer_counts": "customers",
        "table_counts": "tables",
    }
)
_PITMAN_YOR_PARAMETERS = {
    "order": "order",
    "discount": "discount",
    "strength": "strength",
    "discount_prior": "discount_prior",
    "strength_prior": "strength_prior",
    **SAMPLING_PARAMETERS,
}
_PITMAN_YOR_CHAIN_STATE = {
    "clipped_table_counts": "small",
    "overflow_table_counts": "large",
    "discount": "discount",
    "strength": "strength",
}
_PITMAN_YOR_STATISTICS = {
    "mean_length": "mean length",
    "length_standard_deviation": "spread of lengths",
    "top_word_fraction": "share of the commonest word",
    "distinct_word_fraction": "distinct words per word",
    "distinct_bigram_fraction": "distinct pairs per pair",
    "repeated_word_fraction": "repeats within a text per word",
}

MODEL_CODECS = [
    ModelCodec(
        "kneser_ney_language_model",
        KneserNeyLM,
        parameters={"order": "order", "modified": "modified"},
        state={
            "vocabulary": Field("vocabulary_", DATA),
            "labels": "labels_",
            "table": Field("table_", _BACKOFF_TABLE),
            "discounts": Field("discounts_", optional=True),  # an ARPA file has neither of these
            "fallback_mask": Field("fell_back_", optional=True),
        },
    ),
    ModelCodec(
        "pitman_yor_language_model",
        PitmanYorLM,
        parameters=_PITMAN_YOR_PARAMETERS,
        state={
            "vocabulary": Field("vocabulary_", DATA),
            "labels": "labels_",
            "layers": "layers_",
            "discounts": "discounts_",
            "strengths": "strengths_",
            "trie": Field("trie_", _TRIE),
            "seatings": Field("seatings_", ListCodec(_SEATING)),
            "texts_digest": "texts_id_",
            "text_hashes": Field("text_hashes_", optional=True),
            **build_sampler_fields(
                _PITMAN_YOR_PARAMETERS, _PITMAN_YOR_CHAIN_STATE, _PITMAN_YOR_STATISTICS
            ),
        },
    ),
]
