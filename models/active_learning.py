"""Active learning: ranking unlabelled utterances by uncertainty, frequency and diversity."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from slu_prob.data import DataError, Record, RecordLike, as_records, words
from slu_prob.models.base import check_count
from slu_prob.models.features.ngrams import TfIdf, is_blank
from slu_prob.models.routing import JointPrediction, Router
from slu_prob.models.taggers import Span

_MIN_UNCERTAINTY = 1e-6  # so that diversity still ranks utterances with zero uncertainty


class Suggestion(NamedTuple):
    """An utterance to label, with the model's prediction and uncertainty.

    Attributes
    ----------
    record : Record
        First occurrence of the utterance in the input.
    intent : str or None
        Predicted intent; None without a classifier.
    slots : list of Span or None
        Predicted slots; None without a tagger.
    intent_doubt : float
        One minus the probability margin between the two best intents.
    slot_doubt : float
        Expected number of wrong or missed spans.
    n_copies : int
        Number of input records with the same tokens and state. Duplicates are listed once.
    """

    record: Record
    intent: str | None
    slots: list[Span] | None
    intent_doubt: float
    slot_doubt: float
    n_copies: int

    @property
    def value(self) -> float:
        """The acquisition score: uncertainty times ``1 + log(n_copies)``.

        Frequent utterances matter more, but sublinearly, since one label covers all duplicates.
        """
        uncertainty = self.intent_doubt + self.slot_doubt + _MIN_UNCERTAINTY
        return float(uncertainty * (1 + np.log(self.n_copies)))


def suggest(router: Router, records: Iterable[RecordLike], n: int = 100) -> list[Suggestion]:
    """Select the most informative utterances to label.

    Parameters
    ----------
    router : Router
        Fitted model whose uncertainty is measured.
    records : iterable of RecordLike
        Candidates. Records with an intent, slots or a tree are skipped, as are their duplicates.
    n : int
        Maximum number of suggestions.

    Returns
    -------
    list of Suggestion
        Distinct utterances, most informative first.
    """
    check_count("n", n)
    distinct: dict[_UtteranceKey, Record] = {}
    counts, labelled = Counter[_UtteranceKey](), set[_UtteranceKey]()
    for record in as_records(records):
        key = _UtteranceKey(tuple(words(record.text)), record.state)
        if (record.intent, record.slots, record.tree) != (None, None, None):
            labelled.add(key)
        distinct.setdefault(key, record)
        counts[key] += 1
    keys = [key for key in distinct if key not in labelled and not is_blank(key.tokens)]
    predictions = router.predict([distinct[key] for key in keys])
    if router.classifier_ is None and router.tagger_ is None:
        raise DataError("cannot rank by uncertainty: this model has neither intents nor slots")
    suggestions = [
        _build_suggestion(distinct[key], prediction, counts[key])
        for key, prediction in zip(keys, predictions, strict=True)
    ]
    order = _rank_with_diversity(np.array([suggestion.value for suggestion in suggestions]), keys)
    return [suggestions[row] for row in islice(order, n)]


class _UtteranceKey(NamedTuple):
    """The fields that identify duplicate model inputs."""

    tokens: tuple[str, ...]
    state: tuple[str, ...]


def _build_suggestion(record: Record, prediction: JointPrediction, n_copies: int) -> Suggestion:
    second, best = sorted([0.0, *prediction.intents])[-2:]
    slots, errors = None, 0.0
    if (tagging := prediction.tagging) is not None:
        slots, best_spans = tagging.best, {span[:3] for span in tagging.best}
        errors += sum(1 - span.probability for span in slots)
        errors += sum(span.probability for span in tagging.likely if span[:3] not in best_spans)
    intent = prediction.intent.name if prediction.intent else None
    return Suggestion(record, intent, slots, 1 - best + second, errors, n_copies)


def _rank_with_diversity(values: np.ndarray, keys: list[_UtteranceKey]) -> Iterator[int]:
    """Yield indices greedily, discounting each value by its maximum cosine with earlier ones."""
    features = TfIdf().fit_transform([key.tokens for key in keys])
    # The word and character blocks each have unit norm, so halving a dot product gives the cosine.
    by_feature, similarity = features.T.tocsr() / 2, np.zeros(len(keys))
    is_selected = np.zeros(len(keys), bool)
    for _ in keys:
        row = int(np.where(is_selected, -np.inf, values * (1 - similarity)).argmax())
        yield row
        is_selected[row] = True
        similarity = np.maximum(similarity, (features[[row]] @ by_feature).toarray()[0])
