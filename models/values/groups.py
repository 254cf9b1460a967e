"""Grouping of related slots, such as the size and toppings of one pizza."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, Self

from slu_prob.data import Record, words
from slu_prob.models.annotation.spans import SpanLike

_BIAS = "bias"
_PENALTY = 0.1  # L2 penalty, chosen for training sets with few labelled groups


class SlotGrouper(NamedTuple):
    """Logistic regression that predicts, for each slot, whether it starts a new group.

    The features are the slot types in the current group and the words since the previous slot.
    Groups are not encoded as tags, because a tagger would learn spurious associations between
    values and group numbers.
    """

    slot_types: list[str]
    weights: dict[str, float]

    @classmethod
    def from_records(cls, records: Iterable[Record]) -> Self | None:
        """Fit on the ``group`` keys of the records' slots. Return None if there are none."""
        slot_types: set[str] = set()
        rows, labels, weights = [], [], []
        for record in records:
            grouped = (s for s in record.slots or () if s.extra.get("group") is not None)
            members: list[SpanLike] = []
            name = None
            for slot in sorted(grouped, key=attrgetter("start")) if record.weight else ():
                slot_types.add(slot.type)
                is_new, name = str(slot.extra["group"]) != name, str(slot.extra["group"])
                if members:
                    rows.append(dict.fromkeys(_extract_features(record.text, members, slot), 1))
                    labels.append(is_new)
                    weights.append(record.weight)
                members = [slot] if is_new else [*members, slot]
        return (
            cls(sorted(slot_types), _fit_regression(rows, labels, weights)) if slot_types else None
        )

    def assign_groups(self, text: str, slots: Sequence[SpanLike]) -> list[str | None]:
        """Return the group ("1", "2"...) of each slot in text order; None for ungrouped types."""
        names: list[str | None] = []
        members: list[SpanLike] = []
        group_number = 1
        for slot in slots:
            if slot.type not in self.slot_types:
                names.append(None)
                continue
            features = _extract_features(text, members, slot) if members else ()
            if sum(self.weights.get(feature, 0) for feature in features) > 0:
                members, group_number = [], group_number + 1
            members.append(slot)
            names.append(str(group_number))
        return names


def _extract_features(text: str, members: Sequence[SpanLike], slot: SpanLike) -> list[str]:
    """Return the features of ``slot``, given the ``members`` of the current group."""
    last, is_repeat = members[-1], any(slot.type == member.type for member in members)
    between = dict.fromkeys(words(text[last.end : slot.start]))
    return [
        _BIAS,
        f"repeats {is_repeat}",
        f"repeats {is_repeat} {slot.type}",
        f"types {last.type} {slot.type}",
        *(f"word {word}" for word in between),
    ]


def _fit_regression(
    rows: list[dict[str, int]], labels: list[bool], weights: list[float]
) -> dict[str, float]:
    from sklearn.feature_extraction import DictVectorizer  # both are slow to import
    from sklearn.linear_model import LogisticRegression

    if len(set(labels)) < 2:
        return {_BIAS: float(any(labels))}
    vectorizer = DictVectorizer()
    model = LogisticRegression(alpha=_PENALTY, fit_intercept=False)
    model.fit(vectorizer.fit_transform(rows), labels, sample_weight=weights)
    return dict(zip(vectorizer.feature_names_, model.coef_[0].tolist(), strict=True))
