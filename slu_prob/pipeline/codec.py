"""The pipeline's model file codec. Stored keys must not change; the Python names may."""

from slu_prob.models.base import Model
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.codecs.values import DATA, Field, RecordCodec

_SLOT_GROUPING = RecordCodec({"slot_types": "slot_types", "weights": Field("weights", DATA)})


def build_pipeline_codec(pipeline_class: type[Model]) -> ModelCodec:
    """Return the codec of `Pipeline`, which is passed in to avoid a circular import."""
    return ModelCodec(
        "pipeline",
        pipeline_class,
        parameters={
            "intent_classifier": "intent_classifier",
            "tagger": "tagger",
            "interpreter": "interpreter",
            "values": "values",
            "exclusions": "exclusions",
            "prompter": "prompter",
            "weigher": "weigher",
            "routing": "routing",
            "tag_unlabelled": "tag_unlabelled",
            "train_on_hypotheses": "train_on_hypotheses",
            "random_state": "random_state",
        },
        state={
            "router": "router_",
            "intent_classifier": "intent_classifier_",
            "tagger": "tagger_",
            "interpreter": "interpreter_",
            "prompter": "prompter_",
            "value_resolver": "values_",
            "exclusion_finder": "exclusions_",
            "hypothesis_weigher": "weigher_",
            "asr_slot_calibrator": "heard_slots_",
            "slot_grouping": Field("grouping_", _SLOT_GROUPING, optional=True),
            "used_unlabelled": "used_unlabelled_",
        },
    )
