"""Calibration of the default pipeline's intents, spans and facets.

The exit status is 1 if any calibration error exceeds 3 percentage points.
"""

import argparse
import sys
from collections.abc import Iterator

import slu_prob
from experiments.harness import print_table
from slu_prob.data import load_corpus

CORPORA = (
    *("atis", "snips", "massive_en", "massive_ko", "massive_zh", "cais", "clinc150"),
    *("mit_movie", "mit_movie_trivia", "mit_restaurant"),
)
MAX_CALIBRATION_ERROR = 0.03
MEASURES = "calibration_error", "chance_error", "log_loss"


def iter_stage_scores(scores: dict) -> Iterator[tuple[str, str, float, float, float]]:
    """Yield each stage's name, its accuracy, F1 or error rate, and its `MEASURES`."""
    for stage, metric in ("intent", "accuracy"), ("slot", "f1"):
        if f"{stage}_log_loss" in scores:
            score = f"{metric} {100 * scores[f'{stage}_{metric}']:.1f}"
            yield stage, score, *(scores[f"{stage}_{name}"] for name in MEASURES)
    for facet in scores.get("facet_log_loss", ()):
        score = f"error {100 * scores['facet_error'][facet]:.1f}"
        yield facet, score, *(scores[f"facet_{name}"][facet] for name in MEASURES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=CORPORA)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument(
        "--model", help="model file to score instead of fitting, as for movie_genre"
    )
    options = parser.parse_args()
    if options.model and len(options.corpora) > 1:
        parser.error("--model requires exactly one corpus name")
    rows, max_error = [], 0.0
    for corpus in options.corpora:
        if options.model:
            pipeline = slu_prob.load(options.model)
        else:
            pipeline = slu_prob.Pipeline().fit(load_corpus(corpus, "train"))
        scores = slu_prob.evaluate(pipeline, load_corpus(corpus, options.split)).to_dict()
        for stage, score, error, sampling_error, log_loss in iter_stage_scores(scores):
            cells = f"{100 * error:.1f}", f"{100 * sampling_error:.1f}", f"{log_loss:.3f}"
            rows.append([corpus, stage, score, *cells])
            print(*rows[-1], sep=" | ", file=sys.stderr)  # progress: the table takes minutes
            max_error = max(max_error, error)
    print_table(["corpus", "stage", "score", "error", "perfect model, 95%", "log loss"], rows)
    sys.exit(max_error > MAX_CALIBRATION_ERROR)


if __name__ == "__main__":
    main()
