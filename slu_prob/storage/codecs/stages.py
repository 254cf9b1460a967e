"""Codecs of the stages that have no components of their own."""

from slu_prob.models import ExclusionFinder, HypothesisWeigher, Prompter, Router, ValueResolver
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.codecs.values import DATA, Field, NullableCodec, RecordCodec

_TREE_LABELS = RecordCodec(
    {"root_labels": Field("roots", DATA), "child_labels": Field("children", DATA)}
)
_LEARNED_PHRASES = RecordCodec(
    {
        "cues": "cues",
        "trailing_cues": "trailing_cues",
        "fillers": "fillers",
        "conjunctions": "conjunctions",
    }
)

MODEL_CODECS = [
    ModelCodec(
        "router",
        Router,
        parameters={
            "classifier": "classifier",
            "tagger": "tagger",
            "mode": "mode",
            "tag_unlabelled": "tag_unlabelled",
            "random_state": "random_state",
        },
        state={
            "classifier": "classifier_",
            "tagger": "tagger_",
            "tree_labels": Field("notation_", NullableCodec(_TREE_LABELS)),
            "used_unlabelled": "used_unlabelled_",
            "unlabelled_reason": "unlabelled_reason_",
        },
    ),
    ModelCodec(
        "exclusion_finder",
        ExclusionFinder,
        parameters={
            "cues": "cues",
            "prefix_cues": "prefix_cues",
            "trailing_cues": "trailing_cues",
            "false_cues": "false_cues",
            "fillers": "fillers",
            "conjunctions": "conjunctions",
            "connectives": "connectives",
            "stops": "stops",
            "description_openers": "description_openers",
        },
        state={
            "learned_phrases": Field("learned_", _LEARNED_PHRASES),
            "neutral_slots": Field("neutral_slots_", DATA),
            "closed_slots": Field("closed_slots_", default=[]),
            "language": Field("language_", default="en"),
            "cue_reliability": Field("reliability_", DATA),
        },
    ),
    ModelCodec(
        "hypothesis_weigher",
        HypothesisWeigher,
        parameters={"scale": "scale", "decay": "decay", "max_hypotheses": "max_hypotheses"},
        state={"scale": "scale_", "decay": "decay_"},
    ),
    ModelCodec(
        "prompter",
        Prompter,
        parameters={
            "states": "states",
            "needs": "needs",
            "questions": "questions",
            "opening": "opening",
        },
        state={
            "request_states": Field("states_", DATA),
            "required_names": Field("needs_", DATA),
            "initial_state": "opening_",
            "mutually_exclusive_pairs": "exclusive_pairs_",
        },
    ),
    ModelCodec(
        "value_resolver",
        ValueResolver,
        parameters={"synonyms": "synonyms", "kinds": "kinds", "language": "language"},
        state={"synonyms": Field("synonyms_", DATA), "kinds": Field("kinds_", DATA)},
    ),
]
