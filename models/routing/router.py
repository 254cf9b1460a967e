"""`Router`: joint decoding with an intent classifier and a slot tagger."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from sklearn.base import clone

from slu_prob.data import (
    DataError,
    Record,
    RecordLike,
    Slot,
    Tree,
    as_records,
    parse_tree,
    with_flat_labels,
)
from slu_prob.data.lexicon import share_lexicons
from slu_prob.models.annotation.conversion import Pins
from slu_prob.models.annotation.spans import SpanLike, count_spans, is_complete
from slu_prob.models.base import Model, as_seed, check_count
from slu_prob.models.base.concurrency import run_in_background
from slu_prob.models.intent import Candidate, Decision, IntentClassifier
from slu_prob.models.routing import trees
from slu_prob.models.routing.mixture import mix_taggings
from slu_prob.models.routing.routes import Routes, best_readings, revise
from slu_prob.models.routing.unlabelled import evaluate_unlabelled
from slu_prob.models.taggers import TAGGERS, Span, Tagger, Tagging

type Mode = Literal["staged", "summed", "joint"]
type PinRows = list[Sequence[SpanLike]] | None

_MIN_EVIDENCE = 1e-3  # added to the likelihood, so that a tagger error cannot exclude an intent


class JointFrame(NamedTuple):
    """An intent with its slots and its tree, and their joint probability."""

    intent: str | None
    slots: tuple[Slot, ...]
    probability: float
    tree: str | None


class JointPrediction(NamedTuple):
    """A router's prediction for one record.

    A field is None if its stage was not fitted or it was not requested.

    Attributes
    ----------
    intent : Decision or None
        Best intent.
    tagging : Tagging or None
        Best and likely spans.
    tree : str or None
        Tree in the notation of the training data.
    frames : list of JointFrame or None
        The ``k_best`` most probable frames.
    ranking : list of Candidate or None
        Most probable intents, best first.
    intents : sequence of float
        Probability of each of the classifier's ``intents_``; ``[1.0]`` without a classifier.
    """

    intent: Decision | None
    tagging: Tagging | None
    tree: str | None
    frames: list[JointFrame] | None
    ranking: list[Candidate] | None
    intents: Sequence[float]


def create_default_tagger(records: Iterable[Record] = ()) -> Tagger:
    """Create the default tagger for a training set.

    Parameters
    ----------
    records : iterable of Record
        Training records.

    Returns
    -------
    Tagger
        An unfitted tree parser if any record has a nested tree, otherwise the first of `TAGGERS`.
    """
    roots = (parse_tree(r.tree, r.text) for r in records if r.tree is not None and r.weight > 0)
    is_nested = any(child.children for root in roots for child in root.children)
    return TAGGERS["tree" if is_nested else next(iter(TAGGERS))]()


class Router(Model):
    """A two-stage model that predicts the intent, then the slots that the intent allows.

    Parameters
    ----------
    classifier : IntentClassifier or None
        Template, cloned and fitted if records have intents; None uses an SVM.
    tagger : Tagger or None
        Template, cloned and fitted if records have slots; None selects by data.
    mode : {"staged", "summed", "joint"}
        Tag under the best intent, marginalise over intents, or also revise them.
    tag_unlabelled : bool or None
        Also train an HMM on unlabelled utterances; None decides by validation F1.
    random_state : int, RandomState or None
        Seed for the folds and the default templates.

    Attributes
    ----------
    classifier_ : IntentClassifier or None
        Fitted classifier; None if no record has an intent.
    tagger_ : Tagger or None
        Fitted tagger; None if no record has slot labels.
    notation_ : dict or None
        Labels of the training trees, by intent and by slot type; None without trees.
    used_unlabelled_ : bool
        Whether the tagger was also trained on utterances without slot labels.
    unlabelled_reason_ : str or None
        Reason for that decision; None if there were no such utterances.

    Notes
    -----
    "staged" tags under the classifier's best intent. "summed" averages the span probabilities
    over the likely intents. "joint" first updates the intent probabilities with the tagger's
    evidence, and then averages. An utterance with one likely intent takes one tagger pass in any
    mode. Prediction never reads a record's labels.
    """

    def __init__(
        self,
        classifier: IntentClassifier | None = None,
        tagger: Tagger | None = None,
        mode: Mode = "summed",
        tag_unlabelled: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.classifier = classifier
        self.tagger = tagger
        self.mode = mode
        self.tag_unlabelled = tag_unlabelled
        self.random_state = random_state

    def fit(self, records: Iterable[RecordLike], y: None = None) -> Self:
        """Fit the classifier and the tagger concurrently.

        Parameters
        ----------
        records : iterable of RecordLike
            Training records. Those with weight 0 are skipped.
        y : None
            Ignored; the labels are in the records.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        if self.mode not in get_args(Mode.__value__):
            raise ValueError(
                f"routing must be one of {get_args(Mode.__value__)}, not {self.mode!r}"
            )
        if not isinstance(self.tag_unlabelled, bool | None):
            raise ValueError(f"tag_unlabelled must be a bool or None, not {self.tag_unlabelled!r}")
        seed = as_seed(self.random_state)
        utterances = [
            with_flat_labels(r) for r in share_lexicons(as_records(records)) if r.weight > 0
        ]
        tagged = [record for record in utterances if record.slots is not None]
        classifier = tagger = reason = None
        use_unlabelled = False
        if any(record.intent is not None for record in utterances):
            classifier = clone(self.classifier or IntentClassifier(random_state=seed))
            classifier.check_settings()  # fail before the tagger is trained
        with run_in_background(
            lambda: classifier and classifier.fit(utterances)
        ) as wait_for_classifier:
            if tagged:
                tagger = clone(
                    self.tagger or create_default_tagger(tagged).set_params(random_state=seed)
                )
                if len(tagged) < len(utterances):
                    use_unlabelled, reason = evaluate_unlabelled(
                        tagger, utterances, self.tag_unlabelled, seed
                    )
                tagger.fit(utterances if use_unlabelled else tagged)
            wait_for_classifier()
        self.classifier_: IntentClassifier | None = classifier
        self.tagger_: Tagger | None = tagger
        notation = trees.TreeNotation.from_records(utterances)
        self.notation_ = notation._asdict() if notation.roots or self.supports_trees else None
        self.used_unlabelled_, self.unlabelled_reason_ = use_unlabelled, reason
        return self

    def predict(
        self,
        records: Iterable[RecordLike],
        min_probability: float = 0.05,
        *,
        intents: Iterable[str | None] | None = None,
        pins: Pins | None = None,
        topic: str | None = None,
        k_best: int = 0,
        ranking: int = 0,
    ) -> list[JointPrediction]:
        """Predict the intent and slots of each record.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to decode.
        min_probability : float
            Minimum probability of a span in ``tagging.likely``.
        intents : iterable of str or None, optional
            Fixed intent of each record, or None to predict it.
        pins : iterable of sequence of Pin, optional
            Pins of each record. They also exclude the intents that do not allow the pinned types.
        topic : str, optional
            Topic whose `TopicTagger` model decodes every record.
        k_best : int
            Number of frames to return. The search covers every intent that could be among them.
        ranking : int
            Number of ranked intents to return.

        Returns
        -------
        list of JointPrediction
            One prediction per record.
        """
        self._require_fitted()
        check_count("k_best", k_best, 0)
        check_count("ranking", ranking, 0)
        if topic is not None and not hasattr(self.tagger_, "predict_topics"):
            raise DataError(f"`topic` is {topic!r}, but this model has no tagger for each topic")
        utterances = as_records(records)
        pinned = self._validate_pins(pins, utterances)
        probabilities, out_of_scope = self._compute_intent_probabilities(
            utterances, intents, pinned
        )
        absent = [None] * len(utterances)

        decisions: Sequence[Decision | None] = absent
        if self.classifier_ is not None:
            decisions = self.classifier_.decisions(probabilities, out_of_scope)
        taggings: Sequence[Tagging | None] = absent
        notations: Sequence[str | None] = absent
        if self.tagger_ is not None:
            tagged = self._tag_records(utterances, probabilities, pinned, topic, min_probability)
            taggings = [tagging for tagging, _ in tagged]
            notations = [
                self.render_tree(record, intent, tagging.best, tree)
                for record, intent, (tagging, tree) in zip(
                    utterances, probabilities.argmax(axis=1).tolist(), tagged, strict=True
                )
            ]
        frames = (
            self._find_best_frames(utterances, probabilities, pinned, topic, k_best)
            if k_best
            else absent
        )
        ranked = self._rank_intents(utterances, probabilities, ranking) if ranking else absent
        return list(
            map(
                JointPrediction,
                decisions,
                taggings,
                notations,
                frames,
                ranked,
                probabilities.tolist(),
            )
        )

    def predict_spans(
        self, records: Iterable[RecordLike], min_probability: float = 0.05
    ) -> list[list[Span]]:
        """Predict the likely spans of each record.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances to decode.
        min_probability : float
            Minimum probability of a returned span.

        Returns
        -------
        list of list of Span
            Spans of each record, which may overlap.
        """
        predictions = self.predict(records, min_probability)
        return [
            prediction.tagging.likely if prediction.tagging else [] for prediction in predictions
        ]

    def score(self, records: Iterable[RecordLike], y: None = None) -> float:
        """Return the mean of intent accuracy and slot F1.

        Parameters
        ----------
        records : iterable of RecordLike
            Labelled records.
        y : None
            Ignored; the labels are in the records.

        Returns
        -------
        float
            Mean over the metrics that have both a fitted stage and labels.
        """
        self._require_fitted()
        gold, scores = list(map(with_flat_labels, as_records(records))), []
        if self.classifier_ is not None and any(record.intent for record in gold):
            scores.append(self.classifier_.score(gold))
        if self.tagger_ is not None and (tagged := list(filter(is_complete, gold))):
            predicted = [
                prediction.tagging.best if prediction.tagging else []
                for prediction in self.predict(tagged)
            ]
            scores.append(count_spans(tagged, predicted).f1)
        if not scores:
            raise DataError("cannot score: the records have no labels that this model predicts")
        return float(np.mean(scores))

    @property
    def supports_trees(self) -> bool:
        """Whether the tagger is a parser."""
        self._require_fitted()
        return self.tagger_ is not None and self.tagger_.supports_trees

    @property
    def _intent_names(self) -> Sequence[str | None]:
        """The intent names. Without a classifier, the only one is None, which allows every type."""
        return [None] if self.classifier_ is None else self.classifier_.intents_

    def _validate_pins(self, pins: Pins | None, records: list[Record]) -> PinRows:
        if pins is None:
            return None
        rows = list(pins)
        if self.tagger_ is not None:
            self.tagger_.log_allowed(records, [], pins=rows)  # validates pins without decoding
        elif any(rows):
            raise DataError("`pins` is not empty, but this model has no slot tagger")
        return rows if any(rows) else None

    def _compute_intent_probabilities(
        self, records: list[Record], intents: Iterable[str | None] | None, pins: PinRows
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return probabilities (record, intent) and the out-of-scope mask.

        A record with a fixed intent is never out of scope.
        """
        if self.classifier_ is None:
            probabilities, out_of_scope = np.ones((len(records), 1)), np.zeros(len(records), bool)
        else:
            probabilities, out_of_scope = self.classifier_.assess(records)
        for row, record_pins in zip(probabilities, pins or (), strict=False):
            possible = [self.supports_slots(name, record_pins) for name in self._intent_names]
            if (total := row @ possible) > 0:
                row *= possible / total

        fixed_intents = [None] * len(records) if intents is None else list(intents)
        if isinstance(intents, str) or len(fixed_intents) != len(records):
            raise DataError(
                f"`intents` must be a list of length {len(records)}, with one intent or None per"
                " record"
            )
        for row, name in zip(probabilities, fixed_intents, strict=True):
            if name is not None:
                if name not in self._intent_names:
                    known = ", ".join(filter(None, self._intent_names)) or "none"
                    raise DataError(f"unknown intent {name!r}; known intents: {known}")
                row[:] = np.arange(len(row)) == self._intent_names.index(name)

        if self.mode == "joint" and self.classifier_ is not None and self.tagger_ is not None:
            tagger, names = self.tagger_, self.classifier_.intents_

            def log_evidence(rows: np.ndarray, intent: int) -> np.ndarray:
                batch, batch_pins = [records[r] for r in rows], pins and [pins[r] for r in rows]
                allowed = tagger.log_allowed(batch, [names[intent]], pins=batch_pins)[:, 0]
                return np.asarray(np.logaddexp(allowed, np.log(_MIN_EVIDENCE)))

            probabilities = revise(probabilities, log_evidence)
        return probabilities, out_of_scope & np.array(
            [name is None for name in fixed_intents], bool
        )

    def supports_slots(self, intent: str | None, slots: Sequence[SpanLike]) -> bool:
        """Return whether ``intent`` occurred in training with the type of each of ``slots``."""
        self._require_fitted()
        tagger = self.tagger_
        if not slots or tagger is None or intent not in tagger.intents_:
            return True
        types = [tagger.slot_types_.index(slot.type) for slot in slots if slot.type is not None]
        return bool(tagger.allowed_[tagger.intents_.index(intent), types].all())

    def _build_route_inputs(
        self, routes: Routes, records: list[Record], pins: PinRows
    ) -> tuple[list[Record], PinRows]:
        """Return each route's record and pins. An intent that forbids a pinned type is dropped."""
        routed = routes.records(records, self._intent_names)
        if pins is None:
            return routed, None
        rows = [pins[row] for row in routes.row]
        return [
            record
            if self.supports_slots(record.intent, record_pins)
            else record.replace(intent=None)
            for record, record_pins in zip(routed, rows, strict=True)
        ], rows

    def _tag_records(
        self,
        records: list[Record],
        probabilities: np.ndarray,
        pins: PinRows,
        topic: str | None,
        min_probability: float,
    ) -> list[tuple[Tagging, Tree | None]]:
        routes = (Routes.best if self.mode == "staged" else Routes.likely)(probabilities)
        routed, routed_pins = self._build_route_inputs(routes, records, pins)
        tagged = trees.tag_records(self.tagger_, routed, min_probability, routed_pins, topic)
        passes = routes.gather(zip(routed, tagged, strict=True), len(records))
        return [self._mix_passes(record_passes, min_probability) for record_passes in passes]

    def _mix_passes(
        self,
        passes: list[tuple[float, tuple[Record, tuple[Tagging, Tree | None]]]],
        min_probability: float,
    ) -> tuple[Tagging, Tree | None]:
        _, (best_record, (tagging, tree)) = max(passes, key=itemgetter(0))
        if len(passes) == 1:
            return tagging, tree
        weighted = [(weight, pass_tagging) for weight, (_, (pass_tagging, _)) in passes]
        # A tree's root is its intent, so only the best intent's tree is a candidate.
        candidates = [tagging] if tree else [pass_tagging for _, pass_tagging in weighted]
        return mix_taggings(
            weighted,
            candidates,
            lambda s: self.supports_slots(best_record.intent, [s]),
            min_probability,
        ), tree

    def _find_best_frames(
        self,
        records: list[Record],
        probabilities: np.ndarray,
        pins: PinRows,
        topic: str | None,
        k: int,
    ) -> list[list[JointFrame]]:
        def decode_k_best(routes: Routes) -> list[list[tuple[trees.Analysis, float]]]:
            if self.tagger_ is None:
                return [[(((), None), 1.0)]] * len(routes.row)
            routed, routed_pins = self._build_route_inputs(routes, records, pins)
            return trees.decode_k_best(self.tagger_, routed, k, routed_pins, topic)

        return [
            [
                JointFrame(
                    self._intent_names[intent],
                    slots,
                    p,
                    self.render_tree(record, intent, slots, tree),
                )
                for intent, (slots, tree), p in ranked
            ]
            for record, ranked in zip(
                records, best_readings(probabilities, decode_k_best, k), strict=True
            )
        ]

    def _rank_intents(
        self, records: list[Record], probabilities: np.ndarray, k: int
    ) -> Sequence[list[Candidate] | None]:
        """Rank intents, reporting the classifier's likelihoods unless a row was revised."""
        if (classifier := self.classifier_) is None:
            return [None] * len(records)
        is_unrevised = np.isclose(probabilities, classifier.predict_proba(records)).all(axis=1)
        original, revised = (
            classifier.rank(records, k=k),
            classifier.rank(records, probabilities, k),
        )
        return [(original if flag else revised)[row] for row, flag in enumerate(is_unrevised)]

    def render_tree(
        self, record: Record, intent: int, slots: Sequence[Slot | Span], tree: Tree | None
    ) -> str | None:
        """Format ``tree``, or else the flat tree of ``slots``, in the training data's notation.

        ``intent`` is an intent index. Return None if the model has no ``notation_``.
        """
        self._require_fitted()
        if self.notation_ is None:
            return None
        return trees.TreeNotation(**self.notation_).render_tree(
            record.text, self._intent_names[intent], slots, tree
        )
