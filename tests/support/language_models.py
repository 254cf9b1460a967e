"""A small corpus and a fitted Pitman-Yor model that several test modules share."""

import numpy as np
from oracles.kneser_ney import sample_zipf_texts

from slu_prob.models import PitmanYorLM

TEXTS = sample_zipf_texts(300, 200, seed=0)
LABELS = [["a"], ["b", "a"], None] * 100
QUERIES = [[], ["unseen"], *TEXTS[:10], *sample_zipf_texts(20, 300, seed=1)]


def fit_model(texts=TEXTS, labels=LABELS, **settings):
    """Fit a `PitmanYorLM`. All small labelled corpora share one compiled kernel."""
    return PitmanYorLM(n_sweeps=12, random_state=0).set_params(**settings).fit(texts, labels)


def sum_next_word_probs(model, context):
    """Sum each model's next-word probabilities, including the unknown and end tokens."""
    words = [*model.vocabulary_, "unseen"]
    scores = model.score_words([[*context, word] for word in words] + [context])
    return np.exp(scores[len(context) :: len(context) + 2]).sum(axis=0)
