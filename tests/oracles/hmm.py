"""A naive reference implementation of the HMM in docs/generative-models.md, for tiny problems.

It shares no code with the sampler.
"""

from collections import Counter, defaultdict
from itertools import product

import numpy as np

BOUNDARY, OUTSIDE = "boundary", "outside"
N_CLASSES = 8  # word shapes; the test words are short and alphabetic, so they share one class


def enumerate_segmentations(n_words, slot_types, start=0):
    """Yield every tuple of disjoint spans, each as (type, start, stop) in word indices."""
    if start == n_words:
        yield ()
        return
    yield from enumerate_segmentations(n_words, slot_types, start + 1)
    for stop, slot_type in product(range(start + 1, n_words + 1), slot_types):
        for rest in enumerate_segmentations(n_words, slot_types, stop):
            yield ((slot_type, start, stop), *rest)


def encode_tags(n_words, spans):
    tags = []
    for slot_type, start, stop in spans:
        gap = start - len(tags)
        prefix_tags = [OUTSIDE] * gap + [f"two_before:{slot_type}", f"before:{slot_type}"]
        tags += [*prefix_tags[len(prefix_tags) - gap :], f"begin:{slot_type}"]
        tags += [f"inside:{slot_type}"] * (stop - start - 1)
    return tags + [OUTSIDE] * (n_words - len(tags))


def list_transitions(tags):
    """Return each (earlier, latest, following) tag triple whose last tag is not deterministic."""
    padded = [BOUNDARY, BOUNDARY, *tags, BOUNDARY]
    triples = zip(padded, padded[1:], padded[2:], strict=False)
    return [triple for triple in triples if "before" not in triple[1]]


class Franchise:
    """Exact marginal likelihoods, by summing over every seating of a restaurant franchise.

    An event lists its rows from the lowest back-off level up, each as (concentration name, row,
    outcome, base probability).
    """

    def __init__(self, labelled, vocabulary, slot_types, concentration):
        self.n_words, self.n_types = len(vocabulary), len(slot_types)
        self.concentration = concentration
        self.pairs, self.contexts = set(), set()
        for words, spans in labelled:
            tags = encode_tags(len(words), spans)
            self.pairs |= {step[:2] for step in list_transitions(tags) if step[1] != BOUNDARY}
            self.contexts |= set(zip(tags, [None, *words], strict=False))

    def compute_likelihood(self, utterances):
        trees = defaultdict(list)
        for words, spans in utterances:
            tags = encode_tags(len(words), spans)
            transitions = [self.make_transition_event(*step) for step in list_transitions(tags)]
            for event in [
                *transitions,
                *map(self.make_emission_event, tags, [None, *words], words),
            ]:
                trees[event[-1][:2]].append(event)  # only events that share a top row interact
        return np.prod([self.sum_over_seatings(events) for events in trees.values()], axis=0)

    def make_transition_event(self, earlier, latest, following):
        kind = latest if latest in (BOUNDARY, OUTSIDE) else "slot"
        n = self.n_types
        n_legal = {BOUNDARY: 3 * n + 1, OUTSIDE: n + 2, "slot": 3 * n + 3}[kind]
        outcome = "inside" if following.startswith("inside") else following
        rows = [
            (("second_order", kind), (earlier, latest), outcome, 1),
            (("first_order", kind), latest, outcome, 1),
            (("move", kind), kind, outcome, 1 / n_legal),
        ]
        return rows[(earlier, latest) not in self.pairs :]

    def make_emission_event(self, tag, previous, word):
        entity = tag.split(":")[1].split(".")[-1] if tag.startswith(("begin", "inside")) else None
        rows = [
            (("bigram", tag), (tag, previous), word, 1),
            (("word", tag), tag, word, 1),
            (("entity", entity), entity, word, 0.5 / self.n_words),
            (("class", "all"), entity, "letters", (self.n_words + 1) / (self.n_words + N_CLASSES)),
        ]
        return rows[(tag, previous) not in self.contexts :]

    def sum_over_seatings(self, events):
        seatings = {frozenset(): 1.0}
        for event in events:
            extended = defaultdict(float)
            for seating, weight in seatings.items():
                counts = Counter(dict(seating))
                for name, row, outcome, base_probability in event:
                    alpha = self.concentration[name]
                    n_cell, n_row = counts[name, row, outcome], counts[name, row]
                    counts.update([(name, row, outcome), (name, row)])
                    if n_cell:
                        extended[frozenset(counts.items())] += weight * n_cell / (n_row + alpha)
                    weight = weight * alpha * base_probability / (n_row + alpha)
                extended[frozenset(counts.items())] += weight
            seatings = extended
        return sum(seatings.values())


def make_letter_record(words, spans, **fields):
    """Return a record of one-letter words, in which word i is at character offset 2i."""
    slots = [{"type": name, "start": 2 * a, "end": 2 * b - 1} for name, a, b in spans]
    return {"text": " ".join(words), "slots": slots, **fields}
