"""Text simulation from a Pitman-Yor model, and text statistics for predictive checks."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, pairwise

import numpy as np

from slu_prob.inference.structured.ngram import ABSENT, ROOT
from slu_prob.models.lm.counts import NgramTrie
from slu_prob.models.lm.restaurants import ModelSeating
from slu_prob.models.lm.stream import END, START

MAX_TEXT_LENGTH = 100  # in words; under the prior, a text may never emit `</s>`

type Context = tuple[int, ...]
type Dishes = tuple[np.ndarray, np.ndarray, np.ndarray]  # words, customers and tables


@dataclass
class Restaurant:
    """Chinese restaurant representation of a Pitman-Yor process.

    ``cumulative_weights`` is the cumulative sum of the weights of ``dishes``, which may repeat.
    """

    discount: float
    strength: float
    base: Callable[[], int]
    uniform: Callable[[], float]
    n_customers: int = 0
    dishes: list[int] = field(default_factory=list)
    cumulative_weights: list[float] = field(default_factory=lambda: [0.0])

    def seat_customer(self) -> int:
        """Add one customer to the restaurant, and return the sampled dish."""
        point = self.uniform() * (self.strength + self.n_customers)
        is_existing_table = point < self.cumulative_weights[-1]
        dish = (
            self.dishes[bisect(self.cumulative_weights, point) - 1]
            if is_existing_table
            else self.base()
        )
        self.dishes.append(dish)
        self.cumulative_weights.append(
            self.cumulative_weights[-1] + (1 if is_existing_table else 1 - self.discount)
        )
        self.n_customers += 1
        return dish


def simulate_texts(
    generator: np.random.Generator,
    n_texts: int,
    words: Sequence[str],
    discounts: np.ndarray,
    strengths: np.ndarray,
    get_dishes: Callable[[Context], Dishes] | None = None,
) -> list[list[str]]:
    """Sample texts from one model. ``get_dishes`` returns the initial seating of a context.

    Texts may contain ``<unk>`` and are truncated at `MAX_TEXT_LENGTH` words. Each sampled word is
    added to the counts, which is equivalent to drawing the word distributions first.
    """

    def draw_uniform_word() -> int:
        word = int(generator.integers(len(words) - 1))
        return word + (word >= START)

    def draw_word(context: Context) -> int:
        return get_restaurant(context).seat_customer()

    @cache
    def get_restaurant(context: Context) -> Restaurant:
        discount, strength = float(discounts[len(context)]), float(strengths[len(context)])
        base = partial(draw_word, context[1:]) if context else draw_uniform_word
        new_restaurant = Restaurant(discount, strength, base, generator.random)
        if get_dishes is not None:
            dishes, n, t = get_dishes(context)
            new_restaurant.n_customers, new_restaurant.dishes = int(n.sum()), dishes.tolist()
            new_restaurant.cumulative_weights += np.cumsum(n - discount * t).tolist()
        return new_restaurant

    def simulate_text() -> list[str]:
        word_ids = [START]
        while len(word_ids) <= MAX_TEXT_LENGTH:
            context = tuple(word_ids[max(len(word_ids) + 1 - len(discounts), 0) :])
            if (word := draw_word(context)) == END:
                break
            word_ids.append(word)
        return [words[word] for word in word_ids[1:]]

    return [simulate_text() for _ in range(n_texts)]


def make_dish_lookup(
    trie: NgramTrie, pooled: ModelSeating, draw: int
) -> Callable[[Context], Dishes]:
    """Return a function from a context to its dishes in one stored draw of the pooled model."""
    seen, free = (np.unpackbits(bits, count=len(trie.words)).view(bool) for bits in pooled[:2])
    customers, tables = np.tile(seen.astype(np.int32), (2, 1))
    customers[free], tables[free] = pooled.customers[draw], pooled.tables[draw]

    @cache
    def find_children(context: Context) -> slice:
        node = ROOT
        if context:
            siblings = find_children(context[:-1])
            node = siblings.start + bisect(trie.words[siblings], context[-1]) - 1
            if node < siblings.start or trie.words[node] != context[-1]:
                node = ABSENT
        start, stop = 1 + trie.prefixes[1:].searchsorted(np.array([node, node + 1], np.int32))
        return slice(start, stop)

    def get_dishes(context: Context) -> Dishes:
        nodes = find_children(context)
        return trie.words[nodes], customers[nodes], tables[nodes]

    return get_dishes


def compute_text_statistics(token_lists: Sequence[Sequence[str]]) -> dict[str, float]:
    """Compute summary statistics over the first `MAX_TEXT_LENGTH` words of each text."""
    texts = [list(text[:MAX_TEXT_LENGTH]) for text in token_lists]
    lengths, counts = list(map(len, texts)), Counter(chain.from_iterable(texts))
    pairs, n_words = list(chain.from_iterable(map(pairwise, texts))), max(sum(lengths), 1)
    return {
        "mean length": float(np.mean(lengths)),
        "spread of lengths": float(np.std(lengths)),
        "share of the commonest word": max(counts.values(), default=0) / n_words,
        "distinct words per word": len(counts) / n_words,
        "distinct pairs per pair": len(set(pairs)) / max(len(pairs), 1),
        "repeats within a text per word": sum(len(t) - len(set(t)) for t in texts) / n_words,
    }
