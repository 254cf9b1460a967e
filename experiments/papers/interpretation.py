"""The interpretation paper's Tables 2 and 3, on five folds of MovieGenre's training split.

SIM follows the paper: boosted stumps only, on features from the documents. The document models are
not trained on utterances, so all folds share one fit. No other model is fitted on the fold that it
scores.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import compress

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import MultiLabelBinarizer

from experiments.accuracy.genre_errors import (
    STRATA,
    format_error_rate,
    format_mcnemar_p,
    format_stratum_errors,
    is_misclassified,
)
from experiments.harness import print_table
from experiments.papers import interpretation_baselines as baselines
from slu_prob.data import Record, load_corpus
from slu_prob.models import BoostedStumps, KneserNeyLM, SemiCRFTagger, TopicTree
from slu_prob.models.base.folds import make_validation_masks
from slu_prob.models.interpreter import (
    NONE,
    Examples,
    LanguageModelScorer,
    TokenizedText,
    TreeScorer,
)
from slu_prob.models.taggers import Span

N_FOLDS = 5
ACTUAL, ESTIMATED, UNUSED = "actual", "estimated", "unused"
SLOT_FEATURES = {"LM", "slot-E", "slot-V"}
FEATURE_SETS = (
    *("Lex", "LM", "CTC", "CTC posterior"),
    *("Lex + slot-E", "Lex + slot-V", "Lex + LM", "Lex + CTC", "Lex + CTC posterior"),
    "Lex + LM + CTC + slot-E + slot-V",
)

Errors = dict[tuple[str, str, str], np.ndarray]  # by task, system and slots


class DocumentModels:
    """Trigram models of the outlines, of the reviews and of both, and a tree of the outlines."""

    def __init__(self, outlines: list[Record], reviews: list[Record], n_sweeps: int) -> None:
        sources = [
            Examples.of("genre", source, list(map(TokenizedText.from_record, source)))
            for source in (outlines, reviews)
        ]
        self.by_source = [
            LanguageModelScorer(KneserNeyLM(), baselines.SLOT_TYPES).fit(source)
            for source in sources
        ]
        self.pooled_lm = KneserNeyLM().fit(
            sources[0].tokens + sources[1].tokens, sources[0].labels + sources[1].labels
        )
        self.tree = TreeScorer(TopicTree(n_sweeps=n_sweeps, n_chains=1, random_state=0))
        self.tree.fit(sources[0])
        self.genres = self.pooled_lm.labels_

    def compute_tree_features(self, texts: list[TokenizedText], kind: str) -> csr_array:
        self.tree.model_.set_params(features=kind)
        return csr_array(self.tree.score(texts, self.genres).mean(axis=0)[..., 0])

    def compute_lm_features(self, texts: list[TokenizedText]) -> csr_array:
        scores = [scorer.score(texts, self.genres)[0] for scorer in self.by_source]
        return csr_array(np.hstack(scores).reshape(len(texts), -1))


def estimate_slots(records: list[Record], folds: np.ndarray) -> Iterator[list[TokenizedText]]:
    """For each test fold, tag every text with a model trained on neither it nor the text's fold."""

    @cache
    def fit_tagger(excluded_folds: frozenset[int]) -> SemiCRFTagger:
        train_mask = ~folds[list(excluded_folds)].any(axis=0)
        return SemiCRFTagger(random_state=0).fit(compress(records, train_mask))

    for test in range(len(folds)):
        texts = {}
        for fold, fold_mask in enumerate(folds):
            spans = fit_tagger(frozenset({test, fold})).predict_spans(
                compress(records, fold_mask), 0.5
            )
            texts |= dict(zip(np.flatnonzero(fold_mask), spans, strict=True))
        yield [TokenizedText.from_record(record, texts[row]) for row, record in enumerate(records)]


def compute_presence_features(
    texts: list[TokenizedText], feature: str, is_train: np.ndarray
) -> csr_array:
    """Return a 0/1 column for each indicator that occurs in at least three training texts."""
    vectorizer = CountVectorizer(analyzer=lambda text: text.extract_indicators([feature]), min_df=3)
    return csr_array(vectorizer.fit(compress(texts, is_train)).transform(texts))


def compute_slot_features(
    texts: list[TokenizedText], documents: DocumentModels, is_train: np.ndarray
) -> dict:
    types = MultiLabelBinarizer().fit_transform([{s.type for s in text.spans} for text in texts])
    return {
        "LM": documents.compute_lm_features(texts),
        "slot-E": csr_array(types),
        "slot-V": compute_presence_features(texts, "slot_value", is_train),
    }


def evaluate_sim(
    features: csr_array, targets: np.ndarray, test_mask: np.ndarray, n_rounds: int
) -> dict:
    """Return the error masks of SIM-mult and SIM-bin on the texts in ``test_mask``."""

    def compute_margins(labels: np.ndarray, n_rounds: int) -> np.ndarray:
        booster = BoostedStumps(n_rounds, n_bins=32, calibrate=False)
        return booster.fit(features[~test_mask], labels[~test_mask]).decision_function(
            features[test_mask]
        )

    return {
        "mult": is_misclassified(
            targets[test_mask], compute_margins(targets, n_rounds).argmax(axis=1)
        ),
        "bin": (compute_margins(targets[:, -1:], n_rounds)[:, 0] > 0) != targets[test_mask, -1],
    }


def run_cross_validation(records: list[Record], documents: DocumentModels, n_rounds: int) -> Errors:
    actual = [
        TokenizedText.from_record(r, [Span(s.type, s.start, s.end, 1.0) for s in r.slots])
        for r in records
    ]
    targets = Examples.of("genre", records, actual).targets([*documents.genres, NONE])
    tree_blocks = {
        "CTC": documents.compute_tree_features(actual, "similarity"),
        "CTC posterior": documents.compute_tree_features(actual, "posterior"),
    }
    folds = make_validation_masks(len(records), N_FOLDS, seed=0)
    errors: Errors = defaultdict(lambda: np.zeros(len(records), bool))
    for test_mask, estimated in zip(folds, estimate_slots(records, folds), strict=True):
        train, test = list(compress(actual, ~test_mask)), list(compress(actual, test_mask))
        predicted = baselines.predict_with_dictionary(train, targets[~test_mask], test)
        errors["mult", "DIC", UNUSED][test_mask] = is_misclassified(targets[test_mask], predicted)
        word_blocks = tree_blocks | {
            "Lex": compute_presence_features(actual, "lexical", ~test_mask)
        }
        blocks = {UNUSED: word_blocks}
        for slots, texts in (ACTUAL, actual), (ESTIMATED, estimated):
            blocks[slots] = word_blocks | compute_slot_features(texts, documents, ~test_mask)
            for name in "LM, Eq. 9", "NB":
                arguments = (
                    documents.pooled_lm,
                    targets[~test_mask],
                    list(compress(texts, test_mask)),
                )
                predicted = baselines.predict_with_language_model(
                    *arguments, naive_bayes=name == "NB"
                )
                errors["mult", name, slots][test_mask] = is_misclassified(
                    targets[test_mask], predicted
                )
        for name in FEATURE_SETS:
            parts = name.split(" + ")
            for slots in (UNUSED,) if SLOT_FEATURES.isdisjoint(parts) else (ACTUAL, ESTIMATED):
                features = hstack([blocks[slots][part] for part in parts], format="csr")
                for task, error_mask in evaluate_sim(
                    features, targets, test_mask, n_rounds
                ).items():
                    errors[task, f"SIM: {name}", slots][test_mask] = error_mask
    return dict(errors)


def print_report(errors: Errors, records: list[Record]) -> None:
    """Print the error tables. Each p-value compares a system with SIM on lexical features only."""
    for task, title in ("mult", "Baselines and SIM-mult"), ("bin", "SIM-bin"):
        reference = errors[task, "SIM: Lex", UNUSED]
        rows = [
            [
                *key,
                format_error_rate(error_mask),
                *format_stratum_errors(error_mask, records),
                format_mcnemar_p(error_mask, reference),
            ]
            for (row_task, *key), error_mask in errors.items()
            if row_task == task
        ]
        print(f"\n{title}\n")
        print_table(["system", "slots", "error, %", *STRATA, "p"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--sweeps", type=int, default=6)
    options = parser.parse_args()
    records, *sources = (load_corpus("movie_genre", s) for s in ("train", "documents", "reviews"))
    print_report(
        run_cross_validation(records, DocumentModels(*sources, options.sweeps), options.rounds),
        records,
    )


if __name__ == "__main__":
    main()
