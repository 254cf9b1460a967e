"""Intent accuracy, compared with a TF-IDF linear SVM.

The exit status is 1 if the default's accuracy is more than 0.3 points below the SVM's.
"""

import argparse
import sys

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.svm import LinearSVC

from experiments.harness import print_table
from slu_prob.data import Record, load_corpus, words
from slu_prob.models import Router

CORPORA = "atis", "snips", "massive_en", "massive_ko", "massive_zh", "cais", "clinc150"
MIN_ACCURACY_MARGIN = -0.3


def join_tokens(records: list[Record]) -> list[str]:
    """Pre-tokenise for the SVM, which would otherwise treat a Chinese sentence as one word."""
    return [" ".join(words(record.text)) for record in records]


def fit_svm(train: list[Record]) -> Pipeline:
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\S+"),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True),
    )
    peer = make_pipeline(features, LinearSVC(random_state=0))
    return peer.fit(join_tokens(train), [record.intent for record in train])


def measure_accuracies(corpus: str, split: str) -> list[float]:
    """Return the accuracies of the classifier, of joint intent-slot decoding, and of the SVM."""
    train, test = load_corpus(corpus, "train"), load_corpus(corpus, split)
    expected = np.array([record.intent for record in test])
    router = Router(mode="joint").fit(train)
    routed = np.array([prediction.intent.name for prediction in router.predict(test)])
    predictions = (
        router.classifier_.predict(test),
        routed,
        fit_svm(train).predict(join_tokens(test)),
    )
    return [100 * np.mean(predicted == expected) for predicted in predictions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=CORPORA)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    options = parser.parse_args()
    results = {corpus: measure_accuracies(corpus, options.split) for corpus in options.corpora}
    print_table(
        ["corpus", "default", "revised by slots", "SVM"],
        [[name, *(f"{accuracy:.2f}" for accuracy in row)] for name, row in results.items()],
    )
    sys.exit(any(default - svm < MIN_ACCURACY_MARGIN for default, _, svm in results.values()))


if __name__ == "__main__":
    main()
