"""Interpolated modified Kneser-Ney from its definition, with dicts and recursion."""

import math
import random
from collections import Counter, defaultdict

START, END, UNKNOWN = object(), object(), object()


class Oracle:
    def __init__(self, texts, order, vocabulary):
        self.order, self.vocabulary = order, set(vocabulary)
        ngram_counts = Counter(
            sentence[start : start + length]
            for sentence in [(START, *text, END) for text in texts]
            for length in range(1, order + 1)
            for start in range(len(sentence) - length + 1)
        )
        del ngram_counts[START,]
        continuation_counts = Counter(ngram[1:] for ngram in ngram_counts)
        self.counts_by_context = defaultdict(dict)
        count_of_counts = defaultdict(Counter)
        for ngram, count in ngram_counts.items():
            if len(ngram) < order and ngram[0] is not START:
                count = continuation_counts[ngram]
            self.counts_by_context[ngram[:-1]][ngram[-1]] = count
            count_of_counts[len(ngram)][count] += 1
        self.discounts = [
            _estimate_discounts(count_of_counts[length]) for length in range(1, order + 1)
        ]

    def compute_probability(self, word, context):
        uniform = 1 / (len(self.vocabulary) + 2)
        lower = self.compute_probability(word, context[1:]) if context else uniform
        counts = self.counts_by_context.get(context)
        if not counts:
            return lower
        discount = [0, *self.discounts[len(context)]]
        backoff_mass = sum(discount[min(count, 3)] for count in counts.values())
        count = counts.get(word, 0)
        return (count - discount[min(count, 3)] + backoff_mass * lower) / sum(counts.values())

    def score(self, text, boundaries=True):
        text = tuple(word if word in self.vocabulary else UNKNOWN for word in text)
        text = (START, *text, END) if boundaries else text
        return sum(
            math.log(
                self.compute_probability(word, text[max(position - self.order + 1, 0) : position])
            )
            for position, word in enumerate(text)
            if word is not START
        )


def _estimate_discounts(n):
    if n[1] and n[2] and n[3]:
        y = n[1] / (n[1] + 2 * n[2])
        estimate = [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
        if min(estimate) > 1e-9:
            return estimate
    return [0.5, 1.0, 1.5]


def sample_zipf_texts(n_texts, n_words, seed):
    rng = random.Random(seed)
    words = [f"w{rank}" for rank in range(n_words)]
    weights = [(rank + 1) ** -1.4 for rank in range(n_words)]
    return [rng.choices(words, weights, k=rng.randrange(9)) for _ in range(n_texts)]
