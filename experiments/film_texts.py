"""Film outlines and reviews, with the preprocessing that all document experiments share."""

from collections import Counter, defaultdict
from itertools import chain

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from slu_prob.data import load_corpus, words

N_HOLDOUT = 3000  # the first N_HOLDOUT shuffled outlines are held out


def load_outlines() -> tuple[list[list[str]], list[list[str]]]:
    """Return the shuffled outlines (short documents) as content words, and their genres."""
    texts, genres = _load_shuffled_outlines()
    return _extract_content_words(texts), genres


def load_unfiltered_outlines() -> tuple[list[list[str]], list[list[str]]]:
    """Return the shuffled outlines with all their tokens, and their genres."""
    texts, genres = _load_shuffled_outlines()
    return list(map(words, texts)), genres


def load_reviews() -> list[list[str]]:
    """Return one long document per film, the concatenation of its reviews, in shuffled order."""
    by_film = defaultdict(list)
    for record in load_corpus("movie_genre", "reviews"):
        by_film[record.extra["film"]].append(record.text)
    texts = [" ".join(film_reviews) for film_reviews in by_film.values()]
    return _extract_content_words(
        [texts[i] for i in np.random.default_rng(0).permutation(len(texts))]
    )


def _load_shuffled_outlines() -> tuple[list[str], list[list[str]]]:
    records = load_corpus("movie_genre", "documents")
    records = [records[i] for i in np.random.default_rng(0).permutation(len(records))]
    return [r.text for r in records], [list(r.facets["genre"]) for r in records]


def _extract_content_words(texts: list[str]) -> list[list[str]]:
    """Lowercase, and drop scikit-learn's stop words and words that occur fewer than 5 times."""
    documents = list(map(CountVectorizer(stop_words="english").build_analyzer(), texts))
    counts = Counter(chain.from_iterable(documents))
    return [[word for word in document if counts[word] >= 5] for document in documents]
