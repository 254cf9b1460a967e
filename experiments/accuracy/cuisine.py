"""Effect of documents on surface forms that no training utterance contains, in a second domain.

SGD's users request a cuisine by one of a fixed list of forms, such as "ramen" for japanese. Each
fold holds out whole forms, and trains the default interpreter on the turns that contain none of
them. Every turn requests a value, so an error is an incorrect top value. If a value has no other
form in the training data, only documents can supply it; those turns are reported in a separate row.
Errors are correlated within a form, so the 95% intervals and the paired test resample forms.

Documents are filtered to the values that occur in SGD, as in a catalogue of its restaurants.
"""

import argparse
from collections import Counter

import numpy as np
from scipy.stats import bootstrap, permutation_test

from experiments.harness import print_table
from slu_prob.data import Record, load_corpus, words
from slu_prob.models import FacetInterpreter
from slu_prob.models.interpreter import FEATURES

SGD_GENRE_NAMES = {"biography": "biographical", "sport": "sports"}
OUTLINE_STEP = 10  # a tenth of the outlines is closer in size to the cuisine documents
HEADER = (
    *("unseen forms", "forms", "turns", "most frequent value"),
    *("without documents", "with documents", "gain", "p"),
)


def load_documents(facet: str) -> list[Record]:
    if facet == "cuisine":
        return load_corpus("sgd_cuisine", "documents")
    return [
        outline.replace(
            facets={"genre": [SGD_GENRE_NAMES.get(name, name) for name in outline.facets["genre"]]}
        )
        for outline in load_corpus("movie_genre", "documents")[::OUTLINE_STEP]
    ]


def filter_documents(documents: list[Record], turns: list[Record], facet: str) -> list[Record]:
    """Return the documents that have a value requested in ``turns``, without their other values."""
    values = {turn.facets[facet][0] for turn in turns}
    return [
        document.replace(facets={facet: shared_values})
        for document in documents
        if (shared_values := [value for value in document.facets[facet] if value in values])
    ]


def assign_form_folds(turns: list[Record], facet: str, n_folds: int) -> list[set[str]]:
    """Assign forms round-robin in value order, which spreads a value's forms across folds."""
    pairs = sorted((turn.facets[facet], turn.extra["form"]) for turn in turns)
    forms = list(dict.fromkeys(form for _, form in pairs))
    return [set(forms[fold::n_folds]) for fold in range(n_folds)]


def split_turns(
    turns: list[Record], facet: str, test_forms: set[str]
) -> tuple[list[Record], list[Record]]:
    def pad_with_spaces(text: str) -> str:
        return f" {' '.join(words(text))} "

    phrases = [pad_with_spaces(form) for form in test_forms]
    train = [
        turn for turn in turns if not any(map(pad_with_spaces(turn.text).__contains__, phrases))
    ]
    return train, [turn for turn in turns if turn.extra["form"] in test_forms]


def has_known_value(train: list[Record], test: list[Record], facet: str) -> list[bool]:
    values = {turn.facets[facet] for turn in train}
    return [turn.facets[facet] in values for turn in test]


def compute_error_mask(
    train: list[Record],
    test: list[Record],
    facet: str,
    documents: list[Record],
    features: list[str],
) -> np.ndarray:
    """Return errors of shape (turn, system): majority value, without documents, with documents."""
    [(majority_value, _)] = Counter(turn.facets[facet][0] for turn in train).most_common(1)
    predictions = [[majority_value] * len(test)]
    for training_documents in None, documents:
        model = FacetInterpreter(features).fit(train, training_documents)
        best = model.predict_proba([turn.text for turn in test])[facet].argmax(axis=1)
        predictions.append([model.values_[facet][column] for column in best])
    return np.transpose(predictions) != [turn.facets[facet] for turn in test]


def format_row(name: str, forms: np.ndarray, error_mask: np.ndarray) -> list[object]:
    membership = np.equal.outer(np.unique(forms), forms).astype(int)
    sizes, by_system = membership.sum(axis=1), (membership @ error_mask).T
    gains = by_system[1] - by_system[2]

    def compute_percent(counts: np.ndarray, sizes: np.ndarray, axis: int = -1) -> np.ndarray:
        return 100 * counts.sum(axis) / sizes.sum(axis)

    def format_with_interval(counts: np.ndarray) -> str:
        draws = bootstrap((counts, sizes), compute_percent, paired=True, method="percentile", rng=0)
        low, high = draws.confidence_interval
        return f"{compute_percent(counts, sizes):.1f} ({low:.1f} to {high:.1f})"

    p = permutation_test((gains,), np.sum, permutation_type="samples", rng=0).pvalue
    return [
        name,
        len(sizes),
        len(forms),
        *map(format_with_interval, [*by_system, gains]),
        f"{p:.2g}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facet", choices=["cuisine", "genre"], default="cuisine")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    options = parser.parse_args()
    facet = options.facet

    turns = [t for part in ("train", "valid", "test") for t in load_corpus(f"sgd_{facet}", part)]
    documents = filter_documents(load_documents(facet), turns, facet)
    splits = [
        split_turns(turns, facet, test_forms)
        for test_forms in assign_form_folds(turns, facet, options.folds)
    ]
    error_mask = np.vstack(
        [compute_error_mask(*split, facet, documents, options.features) for split in splits]
    )
    test_turns = [turn for _, test in splits for turn in test]
    forms = np.array([turn.extra["form"] for turn in test_turns])
    is_name = forms == [turn.facets[facet][0] for turn in test_turns]
    is_known = np.concatenate([has_known_value(train, test, facet) for train, test in splits])
    groups = {
        "of a value seen in training": is_known,
        "- the value's name": is_known & is_name,
        "- any other surface form": is_known & ~is_name,
        "of a value never seen in training": ~is_known,
    }
    print_table(
        HEADER, [format_row(name, forms[mask], error_mask[mask]) for name, mask in groups.items()]
    )


if __name__ == "__main__":
    main()
