"""`Prompter`: selection of a dialogue's next question, and of the state for its answer."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, Self

from slu_prob.data import Record, RecordLike, as_records
from slu_prob.models.base import Model

_OPENING_NAME = re.compile(r"start|begin|init(ial)?|open(ing)?|greet(ing)?|welcome", re.IGNORECASE)
# A state requests a name if at least this fraction of its records fill that name.
_MIN_ANSWER_FRACTION = 0.75
# Zero co-occurrences are evidence of exclusivity only if independence predicts this many.
_MIN_EXPECTED_COOCCURRENCES = 8


class Prompt(NamedTuple):
    """A question ``text`` for the slot type or facet ``name``, answered in dialogue ``state``."""

    name: str
    text: str
    state: tuple[str, ...]


class Prompter(Model):
    """A model of which slots and facets each intent requires, and which states request them.

    Parameters
    ----------
    states : mapping of str to str, optional
        State that requests each slot type or facet; overrides learned ones.
    needs : mapping of str to sequence of str, optional
        Ordered names to request per intent (`""` for none); overrides learned ones.
    questions : mapping of str to str, optional
        Question per name; otherwise of the form "Which origin city?".
    opening : str or sequence of str, optional
        First turn's state; otherwise any named `start`, `begin`, `init`, `open`, `greeting`, etc.

    Attributes
    ----------
    states_ : dict of str to str
        Learned request states, updated with ``states``.
    needs_ : dict of str to list of str
        Learned requirements, updated with ``needs``.
    opening_ : tuple of str
        State of the first turn.
    exclusive_pairs_ : list of tuple of str
        Mutually exclusive names, such as two services' names for the same slot.

    Notes
    -----
    A name is a slot type or a facet. A state is learned as requesting a name if three quarters
    of its records fill it. A name that is as common in other states counts only if the state's
    label contains it. An intent's learned requirements are the names requested under it, most
    frequent first. Opening states are also recognised as ``initial``, ``opening``, ``greet`` and
    ``welcome``, in any case.

    Two requested names are mutually exclusive if they never co-occur although independence
    predicts that they would. Resolving either then resolves both.
    """

    def __init__(
        self,
        states: Mapping[str, str] | None = None,
        needs: Mapping[str, Sequence[str]] | None = None,
        questions: Mapping[str, str] | None = None,
        opening: str | Sequence[str] | None = None,
    ) -> None:
        self.states = states
        self.needs = needs
        self.questions = questions
        self.opening = opening

    def fit(self, records: Iterable[RecordLike], y: None = None) -> Self:
        """Learn the request states, the requirements of each intent and the opening state.

        Parameters
        ----------
        records : iterable of RecordLike
            Labelled dialogue turns. Those with weight 0 are skipped.
        y : None
            Ignored; the labels are in the records.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        utterances = [record for record in as_records(records) if record.weight > 0]
        name_sets = list(map(_get_filled_names, utterances))
        self._check_settings(set().union(*name_sets), {r.intent or "" for r in utterances})
        self.states_ = _infer_request_states(utterances, name_sets) | dict(self.states or {})
        configured_needs = {intent: list(names) for intent, names in (self.needs or {}).items()}
        self.needs_ = _infer_required_names(utterances, self.states_) | configured_needs
        self.exclusive_pairs_ = [
            pair
            for pair in _find_exclusive_pairs(name_sets, self.states_)
            if not any(set(pair) <= set(names) for names in configured_needs.values())
        ]
        opening = self.opening
        if opening is None:
            labels = {label for record in utterances for label in record.state}
            opening = sorted(filter(_OPENING_NAME.fullmatch, labels))
        self.opening_ = Record(text="", state=opening).state
        return self

    def select_prompt(self, intent: str | None, resolved: Collection[str]) -> Prompt | None:
        """Select the next question.

        Parameters
        ----------
        intent : str or None
            Current intent.
        resolved : collection of str
            Names that the user has filled or declined.

        Returns
        -------
        Prompt or None
            None if no value is missing, in which case the next turn has an empty state.
        """
        self._require_fitted()
        for name in self.needs_.get(intent or "", ()):
            is_excluded = any(
                tuple(sorted((name, other))) in self.exclusive_pairs_ for other in resolved
            )
            if name not in resolved and not is_excluded:
                text = (self.questions or {}).get(name, f"Which {name.replace('_', ' ').lower()}?")
                return Prompt(name, text, (self.states_[name],) if name in self.states_ else ())
        return None

    def _check_settings(self, names: set[str], intents: set[str]) -> None:
        needs = self.needs or {}
        if any(isinstance(intent_needs, str) for intent_needs in needs.values()):
            raise ValueError(f"needs must map each intent to a list of names; got {needs!r}")
        needed = [name for intent_needs in needs.values() for name in intent_needs]
        for setting, kind, used, known in [
            ("states", "slot type or facet", self.states or (), names),
            ("questions", "slot type or facet", self.questions or (), names),
            ("needs", "intent", needs, intents),
            ("needs", "slot type or facet", needed, names),
        ]:
            if unknown := sorted(set(used) - known):
                raise ValueError(
                    f"{setting} names the {kind} {unknown[0]!r}, which is not in the training"
                    f" data; choose from {', '.join(map(repr, sorted(known)))}"
                )


def _get_filled_names(record: Record) -> set[str]:
    """Return the slot types and facets that have a value in ``record``."""
    return {slot.type for slot in record.slots or ()} | {f for f, v in record.facets.items() if v}


def _infer_request_states(records: list[Record], name_sets: list[set[str]]) -> dict[str, str]:
    """Map each requested name to the most frequent state that requests it."""
    state_counts: Counter[str] = Counter()
    name_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for record, names in zip(records, name_sets, strict=True):
        for label in record.state:
            state_counts[label] += 1
            name_counts[label].update(sorted(names))
    overall = Counter(name for names in name_sets for name in names)
    states: dict[str, str] = {}
    for label, count in state_counts.most_common():
        # A name that is also frequent in other states counts only if the label contains it.
        candidates = [
            (name.lower() in label.lower(), hits, name)
            for name, hits in name_counts[label].items()
            if hits >= _MIN_ANSWER_FRACTION * count
            and not _OPENING_NAME.fullmatch(label)
            and (
                name.lower() in label.lower()
                or overall[name] - hits < _MIN_ANSWER_FRACTION * (len(records) - count)
            )
        ]
        if candidates:
            states.setdefault(max(candidates)[2], label)
    return states


def _infer_required_names(records: list[Record], states: dict[str, str]) -> dict[str, list[str]]:
    """Return the names requested under each intent, most frequent first."""
    names = {label: name for name, label in states.items()}
    request_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        request_counts[record.intent or ""].update(
            names[label] for label in record.state if label in names
        )
    return {
        intent: [name for name, _ in counts.most_common()]
        for intent, counts in request_counts.items()
        if counts
    }


def _find_exclusive_pairs(
    name_sets: list[set[str]], requested: Collection[str]
) -> list[tuple[str, str]]:
    """Return the pairs that never co-occur, among the utterances that fill several names."""
    multi_valued = [names for names in name_sets if len(names) > 1]
    counts = Counter(name for names in multi_valued for name in names)
    return [
        (first, second)
        for first, second in combinations(sorted(set(requested) & set(counts)), 2)
        if counts[first] * counts[second] >= _MIN_EXPECTED_COOCCURRENCES * len(multi_valued)
        and not any(first in names and second in names for names in multi_valued)
    ]
