"""Figures 3 to 7 of Ekanadham and Huerta, "Topic-Specific Parser Design in an Air Travel Natural
Language Understanding Application", on ATIS.

    python -m experiments.papers.topics [--tagger single-tree] [--split valid]

ATIS's intents are grouped into six of the paper's topics; ATIS has no booking requests and no
cue-only utterances. Every parser receives only the text, so the topic only selects the parser.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import slu_prob
from experiments.accuracy.attribute_errors import (
    MEASURES,
    compute_error_percent,
    count_errors,
    format_change,
)
from experiments.harness import print_table
from slu_prob.data import Record, load_corpus
from slu_prob.models import IntentClassifier, TopicTagger, TreeParser
from slu_prob.models.base import Model
from slu_prob.models.taggers import TAGGERS

TOPICS = {
    "flight availability": ["flight"],
    "price checking": ["airfare", "cheapest"],
    "flight information": ["aircraft", "capacity", "flight_no", "flight_time", "meal", "quantity"],
    "ground transportation": ["ground_fare", "ground_service"],
    "airline inquiries": ["airline"],
    "general information": [
        "abbreviation",
        "airport",
        "city",
        "day_name",
        "distance",
        "restriction",
    ],
}
TOPIC_OF = {f"atis_{intent}": topic for topic, intents in TOPICS.items() for intent in intents}
TEMPLATES = {**TAGGERS, "single-tree": partial(TreeParser, 1, advised=False)}  # the paper's parser
FIGURE_3 = "I want to fly to New York tomorrow ."
N_TIMED = 100


def load_topic_records(split: str) -> list[Record]:
    """Load ATIS with the topic as the intent. A compound intent maps by its first component."""
    records = load_corpus("atis", split)
    return [record.replace(intent=TOPIC_OF[record.intent.split("#")[0]]) for record in records]


def print_ranking(classifier: IntentClassifier) -> None:
    print(f"\nFigure 3: {FIGURE_3}\n")
    print_table(
        ["topic", "likelihood", "gap, %", "probability"],
        [
            [
                score.name,
                f"{score.likelihood:.4f}",
                f"{100 * score.gap:.1f}",
                f"{score.probability:.3f}",
            ]
            for score in classifier.rank([FIGURE_3])[0]
        ],
    )


def print_accuracies(classifiers: dict[str, IntentClassifier], test: list[Record]) -> None:
    topics = np.array([record.intent for record in test])
    columns = {}
    for kind, classifier in classifiers.items():
        columns[kind] = classifier.predict(test) == topics
        columns[f"unclear, {kind}"] = np.array([d.unclear for d in classifier.decide(test)])
    print("\nFigure 5: the classifier's accuracy, %\n")
    print_table(
        ["topic", "utterances", *columns],
        [
            [name, mask.sum(), *(f"{100 * column[mask].mean():.1f}" for column in columns.values())]
            for name, mask in build_topic_masks(topics).items()
        ],
    )


def print_errors(errors: dict[str, np.ndarray], topics: np.ndarray, measure: str) -> None:
    """The first of ``errors`` is the baseline."""
    rows = [
        [
            name,
            *(f"{compute_error_percent(counts[mask], measure):.1f}" for counts in errors.values()),
        ]
        for name, mask in build_topic_masks(topics).items()
    ]
    baseline, *others = errors.values()
    changes = (format_change(baseline, counts, measure, range(len(topics))) for counts in others)
    print_table(["topic", *errors], [*rows, ["change (95% interval)", "", *changes]])


def build_topic_masks(topics: np.ndarray) -> dict[str, np.ndarray]:
    return {topic: topics == topic for topic in TOPICS} | {"all": np.ones(len(topics), bool)}


def measure_megabytes(*models: Model) -> float:
    with TemporaryDirectory() as directory:
        paths = [Path(directory, str(index)) for index in range(len(models))]
        for model, path in zip(models, paths, strict=True):
            slu_prob.save(model, path)
        return sum(path.stat().st_size for path in paths) / 1e6


def measure_response_time(predict: Callable[[list[str]], object], texts: list[str]) -> list[str]:
    """Return median milliseconds per single call, and batch throughput, in warm CPU time."""

    def time_batch(batch: list[str]) -> float:
        predict(batch)
        start_time = time.process_time()
        predict(batch)
        return time.process_time() - start_time

    latency = median(time_batch([text]) for text in texts[:N_TIMED])
    return [f"{1000 * latency:.1f}", f"{len(texts) / time_batch(texts):,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tagger", choices=TEMPLATES, default="tree")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    options = parser.parse_args()
    train, test = load_topic_records("train"), load_topic_records(options.split)
    texts, topics = [record.text for record in test], np.array([record.intent for record in test])

    classifiers = {kind: IntentClassifier(kind).fit(train) for kind in ("tfidf", "svm")}
    action = classifiers["tfidf"]
    print_ranking(action)
    print_accuracies(classifiers, test)

    template = TEMPLATES[options.tagger](random_state=0)
    # If validation selects the pooled model, only a fixed weight shows the effect of weighting.
    systems = {
        "Type II": TopicTagger(template).fit(train),
        "weight 8": TopicTagger(template, weights=[8]).fit(train),
        "in-topic data": TopicTagger(template, weights=[math.inf]).fit(train),
    }
    smoothed, pooled = systems["Type II"], systems["Type II"].pooled_
    print("\nAV errors in held-out training utterances, by the weight of in-topic data\n")
    print_table(
        ["topic", *(f"{weight:g}" for weight in smoothed.weights), "chosen"],
        [
            [topic, *(f"{n:g}" for n in errors), f"{smoothed.weights_[topic]:g}"]
            for topic, errors in smoothed.held_out_errors_.items()
        ],
    )

    predictions = {"Type I": pooled.predict(texts)}
    for name, model in systems.items():
        predictions[f"{name}, gold topic"] = model.predict(texts, topics=topics)
        predictions[f"{name}, predicted topic"] = model.predict(texts, topics=action.predict(texts))
    errors = {name: count_errors(test, spans) for name, spans in predictions.items()}
    titles = "Figures 4 and 6: sentence AV error, %", "Figure 7: token AV error, %"
    for title, measure in zip(titles, MEASURES, strict=True):
        print(f"\n{title}\n")
        print_errors(errors, topics, measure)

    rows = [
        [
            "Type I",
            1,
            f"{measure_megabytes(pooled):.1f}",
            *measure_response_time(pooled.predict, texts),
        ]
    ]
    for name, model in systems.items():
        times = measure_response_time(
            lambda batch, m=model: m.predict(batch, topics=action.predict(batch)), texts
        )
        rows.append(
            [name, 1 + len(model.models_), f"{measure_megabytes(model, action):.1f}", *times]
        )
    print("\nSize and response time. Topic parsers include the classifier and the pooled parser\n")
    print_table(["system", "parsers", "MB", "CPU ms per call", "utterances per CPU second"], rows)


if __name__ == "__main__":
    main()
