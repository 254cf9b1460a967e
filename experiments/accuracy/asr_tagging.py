"""Tagging of DSTC2's ASR output, with n-best decoding and with training on hypotheses.

    python -m experiments.accuracy.asr_tagging

The layout follows Tables 4 and 5 of Liu et al., "Data Driven Methods for Utterance Semantic
Tagging", who propose those two methods. Every occurrence of a labelled value in the transcript is a
span. The metric is F1 by type and value on the dev split, from the words only: no tagger receives
an intent or the system act. The MEMM has only the features of the paper's Table 1.
"""

from experiments.harness import print_table
from slu_prob import Pipeline, Record, evaluate
from slu_prob.data import load_corpus
from slu_prob.metrics.metric_counts import RecordMetrics
from slu_prob.metrics.recognition import count_recognition_errors
from slu_prob.metrics.scores import compute_point_estimates
from slu_prob.models import HMMTagger, HypothesisWeigher, MEMMTagger, SemiCRFTagger
from slu_prob.models.taggers import Tagger

TAGGERS = {"HMM": HMMTagger(), "MaxEnt": MEMMTagger(features="paper"), "semi-CRF": SemiCRFTagger()}


def load_slot_records(split: str) -> list[Record]:
    cleared_fields = {"intent": None, "facets": {}, "excluded": {}, "state": ()}
    return [turn.model_copy(update=cleared_fields) for turn in load_corpus("dstc2_nbest", split)]


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def compute_table_5_row(tagger: Tagger, train: list[Record], test: list[Record]) -> list[str]:
    baseline = Pipeline(tagger=tagger, train_on_hypotheses=False).fit(train)
    # Reusing the fitted scale and decay avoids fitting another holdout model.
    weigher = HypothesisWeigher(baseline.weigher_.scale_, baseline.weigher_.decay_)
    adapted = Pipeline(tagger=tagger, weigher=weigher).fit(train)
    transcripts = [turn.drop_hypotheses() for turn in test]
    top_hypotheses = [turn.model_copy(update={"nbest": turn.nbest[:1]}) for turn in test]
    conditions = (
        (baseline, transcripts),
        (baseline, top_hypotheses),
        (baseline, test),
        (adapted, top_hypotheses),
        (adapted, test),
    )
    f1 = [
        format_percent(evaluate(model, turns, by_value=True).slot_f1) for model, turns in conditions
    ]
    return [*f1, f"{weigher.scale:.2g}"]


def main() -> None:
    train, test = load_slot_records("train"), load_slot_records("valid")
    weigher = HypothesisWeigher().fit()
    errors = compute_point_estimates(
        [RecordMetrics(count_recognition_errors(turn, weigher)) for turn in test]
    )
    print_table(
        ["sentences", "tags", *(name.key.replace("_", " ") for name in errors)],
        [[len(test), sum(len(turn.slots) for turn in test), *map(format_percent, errors.values())]],
    )
    print()
    input_names = ["transcript", "top hypothesis", "10-best"]
    print_table(
        [
            "tagger",
            *input_names,
            *(f"trained on hypotheses: {name}" for name in input_names[1:]),
            "scale",
        ],
        [[name, *compute_table_5_row(tagger, train, test)] for name, tagger in TAGGERS.items()],
    )


if __name__ == "__main__":
    main()
