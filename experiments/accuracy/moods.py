"""Effect of film documents on the interpretation of mood requests, such as "cheer me up".

The default interpreter is trained on MovieGenre, which has no mood requests, and evaluated on
moods.jsonl. Those requests are model-written and model-labelled, so the evidence is weak. An error
is a top prediction outside a request's acceptable genres. "None" is always an error, so errors are
also counted with "none" excluded. Intervals are 95% Wilson intervals. McNemar's exact test compares
each system with the one that has no documents.

With --halves, the interpreter is instead evaluated by two-fold cross-validation on moods.jsonl.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import slu_prob
from experiments.accuracy.genre_errors import format_error_rate, format_mcnemar_p
from experiments.harness import print_table
from slu_prob.data import Record, load_corpus, read_records
from slu_prob.models import FacetInterpreter, SentenceEncoder

MOODS = Path(__file__).parents[1] / "moods.jsonl"
BASELINE = "no-documents"
# The splits used as documents, and whether the sentence encoder is enabled.
SYSTEMS = {
    BASELINE: ((), False),
    "outlines": (("documents",), False),
    "outlines-reviews": (("documents", "reviews"), False),
    "encoder": ((), True),
    "encoder-outlines": (("documents",), True),
}
HEADER = "system", 'predicts "none" %', "error %", "p", 'error % with "none" excluded', "p"


def fit_interpreter(system: str, utterances: list[Record]) -> FacetInterpreter:
    splits, has_encoder = SYSTEMS[system]
    documents = [document for split in splits for document in load_corpus("movie_genre", split)]
    model = FacetInterpreter(encoder=SentenceEncoder() if has_encoder else None)
    return model.fit(utterances, documents)


def fit_movie_genre(system: str, directory: Path | None) -> FacetInterpreter:
    path = directory and directory / f"{system}.slu"
    if path and path.exists():
        return slu_prob.load(path)
    model = fit_interpreter(system, load_corpus("movie_genre", "train"))
    if path:
        slu_prob.save(model, path)
    return model


def predict_genres(model: FacetInterpreter, moods: list[Record]) -> list[list[str | None]]:
    """Return the top predictions, unrestricted and with "none" excluded."""
    texts = [mood.text for mood in moods]
    predicted = [
        facets["genre"][0][0] if facets["genre"] else None for facets in model.predict(texts)
    ]
    best = model.predict_proba(texts)["genre"].argmax(axis=1)
    return [predicted, [model.values_["genre"][column] for column in best]]


def predict_two_fold(system: str, moods: list[Record]) -> list[list[str | None]]:
    predictions = np.empty((2, len(moods)), object)
    for half in 0, 1:
        predictions[:, half::2] = predict_genres(
            fit_interpreter(system, moods[1 - half :: 2]), moods[half::2]
        )
    return predictions.tolist()


def find_majority_genre(records: list[Record]) -> str:
    counts = Counter(genre for record in records for genre in record.facets["genre"])
    return counts.most_common(1)[0][0]


def compute_error_mask(predicted: list[str | None], moods: list[Record]) -> np.ndarray:
    pairs = zip(predicted, moods, strict=True)
    return np.array([genre not in mood.facets["genre"] for genre, mood in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [system for system in SYSTEMS if system != BASELINE]
    parser.add_argument("--systems", nargs="*", choices=choices, default=["outlines"])
    parser.add_argument(
        "--models",
        type=Path,
        help="cache directory of SYSTEM.slu files: existing ones are loaded, missing ones saved",
    )
    parser.add_argument("--halves", action="store_true", help="cross-validate on moods.jsonl")
    options = parser.parse_args()
    if options.models:
        options.models.mkdir(parents=True, exist_ok=True)

    moods = list(read_records(MOODS))
    predictions = {}
    for name, records in ("training", load_corpus("movie_genre", "train")), ("these moods", moods):
        genre = find_majority_genre(records)
        predictions[f"always {genre}, the most frequent in {name}"] = [[genre] * len(moods)] * 2
    for system in BASELINE, *options.systems:
        if options.halves:
            predictions[system] = predict_two_fold(system, moods)
        else:
            predictions[system] = predict_genres(fit_movie_genre(system, options.models), moods)

    rows = []
    for system, variants in predictions.items():
        rows.append([system, f"{100 * variants[0].count(None) / len(moods):.1f}"])
        for predicted, baseline in zip(variants, predictions[BASELINE], strict=True):
            error_mask = compute_error_mask(predicted, moods)
            rows[-1] += (
                format_error_rate(error_mask),
                format_mcnemar_p(error_mask, compute_error_mask(baseline, moods)),
            )
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
