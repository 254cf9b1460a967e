"""The interpretation paper's baselines. Each returns label column indices; the last is "none"."""

from collections.abc import Sequence

import numpy as np

from slu_prob.models.interpreter import TokenizedText
from slu_prob.models.lm import BackoffLM

# The paper's "genre" and "description" slots, the only ones that its baselines use.
SLOT_TYPES = ["genre", "plot"]


def predict_with_dictionary(
    train: Sequence[TokenizedText], targets: np.ndarray, test: Sequence[TokenizedText]
) -> np.ndarray:
    """DIC: the most frequent genre of the longest genre slot of ``train`` found in the text."""
    counts: dict[str, np.ndarray] = {}
    for text, labels in zip(train, targets.astype(int), strict=True):
        for value in extract_slot_values(text, ["genre"]):
            entry = f" {' '.join(value)} "
            counts[entry] = counts.get(entry, 0) + labels
    entries, none_column = sorted(counts, key=len, reverse=True), targets.shape[1] - 1
    lines = (f" {' '.join(text.tokens)} " for text in test)
    return np.array(
        [next((counts[e].argmax() for e in entries if e in line), none_column) for line in lines]
    )


def predict_with_language_model(
    model: BackoffLM,
    targets: np.ndarray,
    test: Sequence[TokenizedText],
    *,
    naive_bayes: bool = False,
) -> np.ndarray:
    """LM: Eq. 9 on the slots' values. With ``naive_bayes``, NB: on the whole text as well.

    The columns of ``targets`` are the model's labels and "none". No document is labelled "none",
    so it is predicted for a text that has no slot in `SLOT_TYPES`.
    """
    values = [extract_slot_values(text, SLOT_TYPES) for text in test]
    text_index = np.repeat(np.arange(len(test)), list(map(len, values)))
    log_joint = np.tile(np.log(targets[:, :-1].sum(axis=0) + 1), (len(test), 1))
    np.add.at(
        log_joint,
        text_index,
        model.score_labels([v for text_values in values for v in text_values], False),
    )
    if naive_bayes:
        log_joint += model.score_labels([text.tokens for text in test], False)
    return np.where(list(map(bool, values)), log_joint.argmax(axis=1), len(model.labels_))


def extract_slot_values(text: TokenizedText, slot_types: Sequence[str]) -> list[list[str]]:
    spans = (s for s in text.spans if s.type in slot_types and s.probability > 0.5)
    return [text.tokens[span.start : span.end] for span in spans]
