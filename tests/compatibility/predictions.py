"""The stored models, a prediction function for each public class, and conversion to JSON."""

import dataclasses
import json
from datetime import datetime
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import slu_prob
from slu_prob import models
from slu_prob.data import Record, words
from slu_prob.models.base import Model

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "stored" / "format-1"
# Pipelines with non-default settings come first.
PIPELINE_NAMES = ["speech", "trees", "default", "bayesian"]
MODEL_NAMES = [*PIPELINE_NAMES, *models.__all__]

NOW = datetime(2030, 3, 5, 12)
TEXTS = [
    "something that will cheer me up",
    "a western with Clint Eastwood",
    "a film from the 80s, but no horror",
    "play Alien tomorrow at five pm",
    "qzx vrrp",
    "",
]


def make_nbest(text):
    return Record(nbest=[(text, -0.4), (f"a scary {text}", -1.3)])


def parse_texts(pipeline, texts):
    parses = pipeline.parse_many([*texts, make_nbest(texts[0])], now=NOW)
    return [parse.to_dict() for parse in parses]


def tag_texts(tagger, texts):
    return tagger.predict(texts)


def score_texts(language_model, texts):
    return language_model.score_samples(list(map(words, texts)))


def predict_synthetic(booster, texts):
    """Predict on synthetic features, with the number of columns that ``booster`` was fitted on."""
    shape = len(texts), getattr(booster, "n_features_in_", 1)
    return booster.predict_proba(np.arange(np.prod(shape)).reshape(shape) % 7 / 3 - 1)


@cache
def load_interpreter():
    return slu_prob.load(FORMAT_1_DIRECTORY / "default.slu").interpreter_


PREDICTORS = {
    "BoostedStumps": predict_synthetic,
    "ExclusionFinder": lambda model, texts: model.separate(texts, load_interpreter()),
    "FacetInterpreter": lambda model, texts: model.predict_proba(texts),
    "HMMTagger": tag_texts,
    "HypothesisWeigher": lambda model, texts: [model.weigh(make_nbest(text)) for text in texts],
    "IntentClassifier": lambda model, texts: model.predict_proba(texts),
    "KneserNeyLM": score_texts,
    "MEMMTagger": tag_texts,
    "Pipeline": parse_texts,
    "PitmanYorLM": score_texts,
    "Prompter": lambda model, texts: [
        model.select_prompt("find_movie", filled) for filled in ([], ["genre"])
    ],
    "Router": lambda model, texts: model.predict_spans(texts),
    "SemiCRFTagger": tag_texts,
    "SentenceEncoder": lambda model, texts: model.transform(texts),
    "TopicTagger": tag_texts,
    "TopicTree": lambda model, texts: model.transform(list(map(words, texts))),
    "TreeParser": tag_texts,
    "ValueResolver": lambda model, texts: [
        model.resolve(slot_type, text, NOW)
        for slot_type in ("genre", "year")
        for text in [*texts, "Scary", "tomorrow at five pm", "in two weeks", "last friday"]
    ],
    "WordClasser": lambda model, texts: model.transform(texts),
}


def get_predictions(model, texts=TEXTS):
    return to_json_value(PREDICTORS[type(model).__name__](model, texts))


def describe_model(model):
    """Return the settings and predictions, which must never change for a stored model."""
    return {"settings": to_json_value(model), "answers": get_predictions(model)}


def to_json_value(value):
    """Return ``value`` after a JSON round trip. A model becomes its class name and settings."""

    def encode_object(value):
        if isinstance(value, Model):
            return {type(value).__name__: value.get_params(deep=False)}
        if isinstance(value, Record):
            return value.to_dict()
        if dataclasses.is_dataclass(value):
            return dataclasses.asdict(value)
        return value.tolist()

    return json.loads(json.dumps(value, default=encode_object))


def to_approx(value):
    """Wrap floats in a tolerance for float32 rounding across processors and JAX versions."""
    if isinstance(value, dict):
        return {key: to_approx(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(to_approx, value))
    return pytest.approx(value, rel=1e-3, abs=1e-4) if isinstance(value, float) else value


def find_fitted_models(value):
    """Return every fitted model in ``value``, each before its submodels."""
    if isinstance(value, Model):
        settings, fitted = value.export_state()
        submodels = [*find_fitted_models(fitted), *find_fitted_models(settings)]
        return [value, *submodels] if fitted or submodels else []
    if isinstance(value, dict):
        return find_fitted_models([value[key] for key in sorted(value)])
    if isinstance(value, list | tuple):
        return [model for item in value for model in find_fitted_models(item)]
    return []


def load_models():
    """Load the pipelines, and the first submodel of each public class in them, by name."""
    pipelines = {name: slu_prob.load(FORMAT_1_DIRECTORY / f"{name}.slu") for name in PIPELINE_NAMES}
    submodels = {
        type(model).__name__: model for model in reversed(find_fitted_models([*pipelines.values()]))
    }
    return pipelines | {name: submodels[name] for name in models.__all__}
