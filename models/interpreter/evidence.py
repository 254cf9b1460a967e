"""Upstream model scores, computed once and reusable for subsets of texts or models."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import lcm
from typing import Self

import numpy as np
from jaxtyping import Float

from slu_prob.models.interpreter.features import TokenizedText


@dataclass(frozen=True)
class Evidence:
    """Texts and their scores under each upstream model, for one facet.

    Attributes
    ----------
    texts : list of TokenizedText
        The scored texts.
    labels : list of str
        The facet's values, followed by `NONE`.
    slot_types : list of str
        Slot types of the tagger.
    scores : dict of str to ndarray of shape (n_draws, n_texts, n_labels, n_channels)
        Scores by model name, which is the feature set and the training corpus: "lm/utterances",
        "lm/documents/reviews". A model without a posterior has one draw.
    """

    texts: list[TokenizedText]
    labels: list[str]
    slot_types: list[str]
    scores: dict[str, Float[np.ndarray, "_draws texts labels _channels"]]

    def without(self, *parts: str) -> Self:
        """Drop models by name.

        Parameters
        ----------
        *parts : str
            Name components, such as "lm" or "reviews". A model with any of them is dropped.

        Returns
        -------
        Evidence
        """
        remaining_names = [name for name in self.scores if set(parts).isdisjoint(name.split("/"))]
        return replace(self, scores={name: self.scores[name] for name in remaining_names})

    def average_draws(self) -> dict[str, Float[np.ndarray, "texts labels _channels"]]:
        """Return each model's scores, averaged over its draws."""
        return {name: model_scores.mean(axis=0) for name, model_scores in self.scores.items()}

    def iter_draws(self) -> Iterator[dict[str, Float[np.ndarray, "texts labels _channels"]]]:
        """Yield joint draws of the independent models, using each model's draws equally often."""
        for draw in range(lcm(*map(len, self.scores.values()))):
            yield {
                name: model_scores[draw % len(model_scores)]
                for name, model_scores in self.scores.items()
            }
