"""Ablation of each upstream model on MovieGenre's test split, and three other settings.

The default upstream models are fitted once. Each ablation refits only the log-linear combiners and
the booster, on the remaining evidence.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from sklearn.metrics import log_loss

from experiments.accuracy.genre_errors import (
    STRATA,
    format_error_rate,
    format_mcnemar_p,
    format_stratum_errors,
    is_misclassified,
)
from experiments.harness import print_table
from slu_prob.data import Record, load_corpus
from slu_prob.models import FacetInterpreter, SentenceEncoder
from slu_prob.models.interpreter import FEATURES, Evidence, Examples, Stack, TokenizedText

ABLATED_FEATURES = {
    "the language models": "lm",
    "the tree": "tree",
    "the SVM": "linear",
    "retrieval": "retrieval",
    "documents": "documents",
}


class EvidenceSplits(NamedTuple):
    """One setting's evidence: out of fold on the training split, and on the test split."""

    train: Evidence
    test: Evidence

    @classmethod
    def from_model(
        cls, model: FacetInterpreter, train: list[Record], test: list[Record], documents=None
    ):
        return cls(model.fit_transform(train, documents)["genre"], model.transform(test)["genre"])

    def merge_scores(self, other: "EvidenceSplits") -> "EvidenceSplits":
        """Add the scores of ``other``, replacing those that have the same name."""
        pairs = zip(self, other, strict=True)
        return EvidenceSplits(*(replace(old, scores=old.scores | new.scores) for old, new in pairs))


def drop_slots(evidence: Evidence) -> Evidence:
    """Remove the slots, and every language-model channel but the first: the rest score slots."""
    scores = {n: s[..., :1] if n.startswith("lm/") else s for n, s in evidence.scores.items()}
    texts = [TokenizedText(text.tokens) for text in evidence.texts]
    return replace(evidence, texts=texts, slot_types=[], scores=scores)


def iter_settings(
    train: list[Record], test: list[Record], use_encoder: bool
) -> Iterator[tuple[str, EvidenceSplits]]:
    outlines, reviews = (load_corpus("movie_genre", split) for split in ("documents", "reviews"))
    default = EvidenceSplits.from_model(FacetInterpreter(), train, test, outlines)
    yield "the default", default
    yield "without the tagger", EvidenceSplits(*map(drop_slots, default))
    for name, feature in ABLATED_FEATURES.items():
        yield (
            f"without {name}",
            EvidenceSplits(*(evidence.without(feature) for evidence in default)),
        )

    text_only = [Record(text=r.text, facets=r.facets, source=r.extra["source"]) for r in outlines]
    by_words = EvidenceSplits.from_model(FacetInterpreter(["retrieval"]), train, test, text_only)
    yield "without titles, years and people", default.merge_scores(by_words)
    yield (
        "with reviews",
        EvidenceSplits.from_model(FacetInterpreter(), train, test, outlines + reviews),
    )
    if use_encoder:
        encoded = EvidenceSplits.from_model(
            FacetInterpreter(["lexical"], encoder=SentenceEncoder()), train, test
        )
        yield "with the encoder", default.merge_scores(encoded)
    yield (
        "all-Bayesian",
        EvidenceSplits.from_model(FacetInterpreter.bayesian(), train, test, outlines),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", action="store_true", help="add a row that downloads a model")
    train, test = (load_corpus("movie_genre", split) for split in ("train", "test"))
    booster = FacetInterpreter.default_templates()["booster"]
    rows, errors = [], []
    for name, splits in iter_settings(train, test, parser.parse_args().encoder):
        train_targets, test_targets = (
            Examples.of("genre", records, evidence.texts).targets(evidence.labels)
            for records, evidence in zip((train, test), splits, strict=True)
        )
        stack = Stack(FEATURES, booster).fit(splits.train, train_targets)
        probabilities = stack.predict_proba(splits.test)
        errors.append(error_mask := is_misclassified(test_targets, probabilities.argmax(axis=1)))
        loss = log_loss(test_targets.ravel(), probabilities.ravel(), normalize=False) / len(test)
        rates = (
            format_error_rate(error_mask),
            *format_stratum_errors(error_mask, test),
            format_mcnemar_p(error_mask, errors[0]),
        )
        rows.append([name, *rates, f"{loss:.3f}", stack.booster_.n_rounds_])
    print_table(["setting", "error, %", *STRATA, "p", "log loss", "stumps"], rows)


if __name__ == "__main__":
    main()
