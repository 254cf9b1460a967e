"""The Chinese restaurant franchise, one customer at a time, with no Stirling numbers.

A restaurant is (label or None, context). A seating maps (restaurant, word) to its tables' sizes.
"""

from collections import defaultdict


def get_parent(restaurant):
    label, context = restaurant
    if context:
        return label, context[1:]
    return None if label is None else (None, ())


def get_layer(restaurant, order):
    label, context = restaurant
    return len(context) + (0 if label is None else order)


def iter_events(texts, labels, order):
    """Yield each (restaurant, word) observation in ``texts``."""
    for text, text_labels in zip(texts, labels, strict=True):
        words = ["<s>", *text, "</s>"]
        for label in [None, *text_labels]:
            for end in range(1, len(words)):
                yield (label, tuple(words[max(end - order + 1, 0) : end])), words[end]


class Franchise:
    def __init__(self, order, discount, strength, n_outcomes):
        self.order, self.discount, self.strength = order, discount, strength
        self.n_outcomes = n_outcomes

    def seat_customer(self, seating, restaurant, word):
        """Yield every seating that results from adding one customer, with its probability."""
        if restaurant is None:
            yield seating, 1 / self.n_outcomes
            return
        table_sizes = [m for (key, _), sizes in seating.items() if key == restaurant for m in sizes]
        total, sizes = self.strength + sum(table_sizes), seating.get((restaurant, word), ())
        for k, size in enumerate(sizes):
            joined = tuple(sorted((*sizes[:k], size + 1, *sizes[k + 1 :])))
            yield seating | {(restaurant, word): joined}, (size - self.discount) / total
        opening = (self.strength + self.discount * len(table_sizes)) / total
        for parent_seating, probability in self.seat_customer(
            seating, get_parent(restaurant), word
        ):
            yield parent_seating | {(restaurant, word): (1, *sizes)}, opening * probability

    def enumerate_seatings(self, customers):
        """Return every seating of ``customers``, with its joint probability."""
        weights = {frozenset(): 1.0}
        for customer in customers:
            next_weights = defaultdict(float)
            for seating, weight in weights.items():
                for next_seating, probability in self.seat_customer(dict(seating), *customer):
                    next_weights[frozenset(next_seating.items())] += weight * probability
            weights = next_weights
        return [(dict(seating), weight) for seating, weight in weights.items()]

    def predict(self, seating, restaurant, word):
        return sum(probability for _, probability in self.seat_customer(seating, restaurant, word))

    def count_tables(self, seating, n_layers):
        totals = [0] * n_layers
        for (restaurant, _), sizes in seating.items():
            totals[get_layer(restaurant, self.order)] += len(sizes)
        return tuple(totals)
