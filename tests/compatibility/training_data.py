"""The arguments of `fit` for the samplers in the sample files, which `extend` needs again."""

from collections import Counter
from itertools import chain

from slu_prob import example
from slu_prob.data import words

UTTERANCES, FILMS = example.utterances()[::14], example.films()[::25]
MAX_DOCUMENT_FREQUENCY = 10  # the interpreter removes more frequent words before it fits a tree


def get_tagger_data():
    return (UTTERANCES,)


def get_document_data():
    return [words(film.text) for film in FILMS], [film.facets["genre"] for film in FILMS]


def get_tree_data():
    token_lists, labels = get_document_data()
    counts = Counter(chain.from_iterable(map(set, token_lists)))
    content_words = {word for word, count in counts.items() if count <= MAX_DOCUMENT_FREQUENCY}
    return [[word for word in tokens if word in content_words] for tokens in token_lists], labels
