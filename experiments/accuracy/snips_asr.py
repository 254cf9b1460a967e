"""Intent accuracy on recognised Snips, after training on references or on recogniser output."""

import numpy as np
from scipy.stats import binomtest, sem

from experiments.harness import print_table
from slu_prob.data import Record, best_hypotheses, load_corpus
from slu_prob.models import IntentClassifier


def get_references(records: list[Record]) -> list[str]:
    return [record.text for record in records]


def get_top_hypotheses(records: list[Record]) -> list[str]:
    return [record.nbest[0].text for record in records]


def predict_from_nbest(model: IntentClassifier, records: list[Record]) -> np.ndarray:
    """Weight hypotheses by 1 / rank. Only the test split has lists, so weights cannot be fitted."""
    nbest_lists = [best_hypotheses(record) for record in records]
    weights = np.concatenate([nbest.weights for nbest in nbest_lists])
    probabilities = model.predict_proba([text for nbest in nbest_lists for text in nbest.texts])
    offsets = np.cumsum([0, *(len(nbest.texts) for nbest in nbest_lists[:-1])])
    return model.classes_[np.add.reduceat(weights[:, None] * probabilities, offsets).argmax(1)]


def format_accuracy(is_correct: np.ndarray) -> str:
    """Format the accuracy in percent, with a 95% Wilson interval."""
    low, high = binomtest(is_correct.sum(), len(is_correct)).proportion_ci(method="wilson")
    return f"{100 * is_correct.mean():.1f} ({100 * low:.1f} to {100 * high:.1f})"


def format_gain(is_correct: np.ndarray, baseline: np.ndarray) -> str:
    """Format the gain over ``baseline``, with a 95% interval from the paired differences."""
    differences = 100 * (is_correct.astype(float) - baseline)
    return f"{differences.mean():+.1f} ± {1.96 * sem(differences):.1f}"


def main() -> None:
    train, test = load_corpus("snips_asr", "train"), load_corpus("snips_asr", "test")
    intents, expected = [r.intent for r in train], np.array([r.intent for r in test])
    training_sets = {
        "references": (get_references(train), intents),
        "recogniser output": (get_top_hypotheses(train), intents),
        "both": (get_references(train) + get_top_hypotheses(train), 2 * intents),
    }
    is_correct = {}
    for name, examples in training_sets.items():
        model = IntentClassifier().fit(*examples)
        is_correct[name] = [
            model.predict(get_references(test)) == expected,
            model.predict(get_top_hypotheses(test)) == expected,
            predict_from_nbest(model, test) == expected,
        ]
    baseline = is_correct["references"][1]
    tests = ["references", "top hypothesis", "list"]
    print_table(
        ["trained on", *tests, "gain from training, top hypothesis", "gain from the list"],
        [
            [
                name,
                *map(format_accuracy, (reference, top, nbest)),
                format_gain(top, baseline),
                format_gain(nbest, top),
            ]
            for name, (reference, top, nbest) in is_correct.items()
        ],
    )


if __name__ == "__main__":
    main()
