"""The interface of every slot tagger, which maps records to character spans."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Self, cast

import numpy as np
from sklearn.base import clone

from slu_prob.data import DataError, Record, RecordLike, as_records
from slu_prob.models.annotation.conversion import Pins
from slu_prob.models.annotation.spans import Frame, Span, Tagging, count_spans, is_complete
from slu_prob.models.base import Model


class Tagger(Model, ABC):
    """The abstract base class of slot taggers.

    Prediction uses a record's ``text`` and ``intent``, may use its ``state``, and never uses its
    ``slots``. A known intent allows only the slot types that occurred with it in training.

    Attributes
    ----------
    slot_types_, intents_ : list of str
        The labels, sorted.
    allowed_ : bool ndarray of shape (n_intents, n_slot_types)
        Whether each intent allows each slot type.
    """

    slot_types_: list[str]
    intents_: list[str]
    allowed_: np.ndarray

    @abstractmethod
    def fit(self, records: Iterable[RecordLike], y: None = None) -> Self:
        """Fit the tagger.

        Parameters
        ----------
        records : iterable of RecordLike
            Labelled, partly labelled and unlabelled training records.
        y : None
            Ignored.

        Returns
        -------
        self
        """

    @abstractmethod
    def predict(
        self, records: Iterable[RecordLike], *, pins: Pins | None = None
    ) -> list[list[Span]]:
        """Return the spans of each record's most probable segmentation.

        Parameters
        ----------
        records : iterable of RecordLike
            Input records or strings.
        pins : iterable of sequences of Pin, optional
            Each record's constraints; a `Slot` or `Span` also serves as a pin. Every result
            satisfies them, and probabilities are conditional on them.

        Returns
        -------
        list of list of Span
            Each record's spans, with their marginal probabilities.
        """

    @abstractmethod
    def tag(
        self,
        records: Iterable[RecordLike],
        min_probability: float = 0.05,
        *,
        pins: Pins | None = None,
    ) -> list[Tagging]:
        """Compute `predict` and `predict_spans` in one pass.

        Parameters
        ----------
        records : iterable of RecordLike
            Input records or strings.
        min_probability : float
            Minimum probability of a likely span, in (0, 1].
        pins : iterable of sequences of Pin, optional
            Each record's constraints; see `predict`.

        Returns
        -------
        list of Tagging
            Each record's ``best`` and ``likely`` spans.
        """

    @abstractmethod
    def k_best(
        self, records: Iterable[RecordLike], k: int = 5, *, pins: Pins | None = None
    ) -> list[list[Frame]]:
        """Return each record's ``k`` most probable segmentations.

        Parameters
        ----------
        records : iterable of RecordLike
            Input records or strings.
        k : int
            Maximum number of segmentations per record.
        pins : iterable of sequences of Pin, optional
            Each record's constraints; see `predict`.

        Returns
        -------
        list of list of Frame
            Each record's distinct frames, best first; fewer than ``k`` if no more exist.
        """

    @abstractmethod
    def sample(
        self,
        records: Iterable[RecordLike],
        n: int = 1,
        random_state: int | np.random.RandomState | None = None,
        *,
        pins: Pins | None = None,
    ) -> list[list[Frame]]:
        """Sample segmentations of each record from the model's distribution.

        Parameters
        ----------
        records : iterable of RecordLike
            Input records or strings.
        n : int
            Number of independent samples per record.
        random_state : int, RandomState or None
            Random seed.
        pins : iterable of sequences of Pin, optional
            Each record's constraints; see `predict`.

        Returns
        -------
        list of list of Frame
            ``n`` frames per record.
        """

    @abstractmethod
    def log_allowed(
        self,
        records: Iterable[RecordLike],
        intents: Sequence[str] | None = None,
        *,
        pins: Pins | None = None,
    ) -> np.ndarray:
        """Return the log probability that all of a record's slots have types that an intent allows.

        The record's ``intent`` is ignored, and the candidate intent is not used as a feature, so
        the result is the evidence that the slots give about the intent.

        Parameters
        ----------
        records : iterable of RecordLike
            Input records or strings.
        intents : sequence of str, optional
            Candidate intents. None uses ``intents_``.
        pins : iterable of sequences of Pin, optional
            Each record's constraints; see `predict`.

        Returns
        -------
        ndarray of shape (n_records, n_intents)
        """

    @property
    def supports_trees(self) -> bool:
        """Whether the tagger also has the methods of a `TreeParser`."""
        return False

    @property
    def needs_integer_weights(self) -> bool:
        """Whether `fit` rejects records with non-integer weights."""
        return False

    def predict_spans(
        self,
        records: Iterable[RecordLike],
        min_probability: float = 0.05,
        *,
        pins: Pins | None = None,
    ) -> list[list[Span]]:
        """Return every span whose probability is at least ``min_probability``.

        Parameters
        ----------
        records : iterable of RecordLike
            Input records or strings.
        min_probability : float
            Minimum probability of a likely span, in (0, 1].
        pins : iterable of sequences of Pin, optional
            Each record's constraints; see `predict`.

        Returns
        -------
        list of list of Span
            Each record's spans, which may overlap.
        """
        return [tagging.likely for tagging in self.tag(records, min_probability, pins=pins)]

    def score(self, records: Iterable[RecordLike], y: None = None) -> float:
        """Return the exact-span micro F1.

        Parameters
        ----------
        records : iterable of RecordLike
            Test records. Only fully labelled ones are scored, given their intents if any.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        gold = list(filter(is_complete, as_records(records)))
        if not gold:
            raise DataError("cannot score: no record is fully labelled with 'slots'")
        return count_spans(gold, self.predict(gold)).f1

    def clone_for_fold(self, fold: Sequence[Record], records: Sequence[Record]) -> Self:
        """Return an unfitted clone for training on one fold.

        Parameters
        ----------
        fold : sequence of Record
            The fold's training records.
        records : sequence of Record
            All training records.

        Returns
        -------
        Tagger
            A clone without the settings that refer to names in ``records`` but not in ``fold``.
        """
        return cast(Self, clone(self))
