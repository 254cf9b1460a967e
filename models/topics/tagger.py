"""`TopicTagger`: dispatch of each record to a tagger or parser fitted for its topic."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import inf
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from slu_prob.data import (
    DataError,
    Lexicon,
    Record,
    RecordLike,
    as_records,
    with_flat_labels,
    words,
)
from slu_prob.data.lexicon import share_lexicons
from slu_prob.models.annotation.conversion import Pins
from slu_prob.models.annotation.spans import SpanLike, is_complete
from slu_prob.models.base import as_seed, check_count
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.features.lexicon import merge_lexicon
from slu_prob.models.intent import IntentClassifier
from slu_prob.models.progress import reporting, start_task
from slu_prob.models.routing import create_default_tagger
from slu_prob.models.taggers import Frame, ParseTree, Span, Tagger, Tagging
from slu_prob.models.topics.rules import TopicRules, Topics
from slu_prob.models.topics.weighting import POOLED_WEIGHT, TopicTrainer, as_parser

type TopicOverrides = Iterable[str | None] | None


class TopicTagger(Tagger):
    """One tagger or parser per topic, smoothed toward the pooled data.

    Parameters
    ----------
    template : Tagger or None
        Tagger or parser cloned per topic; None selects the data's default.
    topics : mapping, sequence of mapping or None
        Topic-to-intents mapping or list of rules; None makes each intent a topic.
    weights : sequence of float
        Candidate multipliers for in-topic records; 1 is pooled, infinity is topic-only.
    min_records : int
        Topics with fewer fully labelled records use the pooled model.
    classifier : IntentClassifier or None
        Predicts topics that the intent does not determine; None uses an SVM.
    random_state : int, RandomState or None
        Seed for the validation split and the default templates.

    Attributes
    ----------
    pooled_ : Tagger
        Model fitted on all records.
    models_ : dict of str to Tagger
        Models of the topics that do not use the pooled model.
    weights_ : dict of str to float
        Selected weight of each topic.
    held_out_errors_ : dict of str to list of float
        Validation errors of each topic that was searched, in ascending order of weight.
    intent_topics_ : dict of str to str
        Topic of each intent; empty if the intent does not determine the topic.
    classifier_ : IntentClassifier or None
        Topic classifier; None if the intent determines the topic.

    Notes
    -----
    See `TopicRules` for the rules. If the intent determines the topic, a record's ``intent``, as
    set by a `Router`, selects the model. Otherwise ``classifier_`` predicts the topic.
    `predict_topics` returns the selected topics. The decoding methods also accept ``topics``,
    with one topic per record, or None to select it as above. The parser methods are available if
    ``template`` is a parser.

    Each topic uses the weight with the fewest attribute-value errors on a validation set of a
    fifth of its records; ties go to the smallest weight. The default weights take two pooled fits
    and two or three fits per topic. A single weight skips the search.
    """

    def __init__(
        self,
        template: Tagger | None = None,
        topics: Topics | None = None,
        *,
        weights: Sequence[float] = (1, 8, inf),
        min_records: int = 100,
        classifier: IntentClassifier | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.template = template
        self.topics = topics
        self.weights = weights
        self.min_records = min_records
        self.classifier = classifier
        self.random_state = random_state

    def fit(self, records: Iterable[RecordLike], y: None = None) -> Self:
        """Fit the pooled model, select each topic's weight, and fit the topic models.

        Parameters
        ----------
        records : iterable of RecordLike
            Training records. Those with weight 0 or no tokens are skipped.
        y : None
            Ignored; the labels are in the records.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        weights, seed = self._validate_weights(), as_seed(self.random_state)
        check_count("min_records", self.min_records, 2)
        utterances = [
            with_flat_labels(r)
            for r in share_lexicons(as_records(records))
            if r.weight and words(r.text)
        ]
        rules = self._validate_rules(utterances)
        topics = np.array(rules.label(utterances), object)
        if not (sizes := Counter(filter(None, topics))):
            raise DataError("no record has a topic: none has all the labels that `topics` uses")
        trainer = TopicTrainer(self._resolve_template(utterances), utterances, topics)
        complete = np.array(list(map(is_complete, utterances)))
        complete_rows = {
            topic: np.flatnonzero(complete & (topics == topic)) for topic in sorted(sizes)
        }
        eligible = {
            topic: rows
            for topic, rows in complete_rows.items()
            if len(rows) >= self.min_records and sizes[topic] < len(utterances)
        }

        n_validation_fits = len(eligible) * len(weights) if len(weights) > 1 else 0
        advance = start_task(
            "Fitting a model for each topic", 1 + n_validation_fits + len(eligible)
        )
        with reporting(None):
            pooled = trainer.fit()
            advance(1)
            errors = (
                trainer.count_validation_errors(eligible, weights, seed, advance)
                if n_validation_fits
                else {}
            )
        best_weights: dict[str, float] = dict.fromkeys(complete_rows, POOLED_WEIGHT)
        best_weights |= {
            topic: weights[int(np.argmin(errors.get(topic, [0])))] for topic in eligible
        }
        unpooled = [topic for topic in eligible if best_weights[topic] != POOLED_WEIGHT]
        advance(len(eligible) - len(unpooled))
        fitted = map_jobs(lambda topic: trainer.fit(topic, best_weights[topic]), unpooled, advance)
        models = dict(zip(unpooled, fitted, strict=True))
        classifier, intent_topics = None, {}
        if rules.uses_only_intents:
            intent_topics = {
                r.intent: t for r, t in zip(utterances, topics, strict=True) if r.intent
            }
        else:
            classifier = clone(self.classifier or IntentClassifier(random_state=seed))
            classifier.fit(utterances, topics)

        self.pooled_, self.models_, self.weights_ = pooled, models, best_weights
        self.held_out_errors_, self.intent_topics_ = errors, intent_topics
        self.classifier_: IntentClassifier | None = classifier
        self.slot_types_, self.intents_ = pooled.slot_types_, pooled.intents_
        self.allowed_ = pooled.allowed_
        return self

    def predict_topics(self, records: Iterable[RecordLike]) -> list[str | None]:
        """Predict the topic of each record.

        Parameters
        ----------
        records : iterable of RecordLike
            Utterances, with their intents if the intent determines the topic.

        Returns
        -------
        list of str or None
            Topics; None where the intent determines the topic but is missing or unknown.
        """
        self._require_fitted()
        if self.classifier_ is not None:
            return list(self.classifier_.predict(records))
        return [self.intent_topics_.get(record.intent or "") for record in as_records(records)]

    def predict(
        self,
        records: Iterable[RecordLike],
        *,
        pins: Pins | None = None,
        topics: TopicOverrides = None,
    ) -> list[list[Span]]:
        """Apply `Tagger.predict` with each record's topic model; ``topics`` overrides it."""
        return self._dispatch_by_topic(
            lambda m, batch, batch_pins: m.predict(batch, pins=batch_pins), records, pins, topics
        )

    def tag(
        self,
        records: Iterable[RecordLike],
        min_probability: float = 0.05,
        *,
        pins: Pins | None = None,
        topics: TopicOverrides = None,
    ) -> list[Tagging]:
        """Apply `Tagger.tag` with each record's topic model; ``topics`` overrides it."""
        return self._dispatch_by_topic(
            lambda m, batch, batch_pins: m.tag(batch, min_probability, pins=batch_pins),
            records,
            pins,
            topics,
        )

    def k_best(
        self,
        records: Iterable[RecordLike],
        k: int = 5,
        *,
        pins: Pins | None = None,
        topics: TopicOverrides = None,
    ) -> list[list[Frame]]:
        """Apply `Tagger.k_best` with each record's topic model; ``topics`` overrides it."""
        return self._dispatch_by_topic(
            lambda m, batch, batch_pins: m.k_best(batch, k, pins=batch_pins), records, pins, topics
        )

    def sample(
        self,
        records: Iterable[RecordLike],
        n: int = 1,
        random_state: int | np.random.RandomState | None = None,
        *,
        pins: Pins | None = None,
        topics: TopicOverrides = None,
    ) -> list[list[Frame]]:
        """Apply `Tagger.sample` with each record's topic model; ``topics`` overrides it."""
        seeds = np.random.RandomState(as_seed(random_state))
        return self._dispatch_by_topic(
            lambda m, batch, batch_pins: m.sample(batch, n, seeds, pins=batch_pins),
            records,
            pins,
            topics,
        )

    def log_allowed(
        self,
        records: Iterable[RecordLike],
        intents: Sequence[str] | None = None,
        *,
        pins: Pins | None = None,
    ) -> np.ndarray:
        """Apply `Tagger.log_allowed` with the pooled model; a topic's would favour its intents."""
        self._require_fitted()
        return self.pooled_.log_allowed(records, intents, pins=pins)

    @property
    def supports_trees(self) -> bool:
        self._require_fitted()
        return self.pooled_.supports_trees

    @property
    def needs_integer_weights(self) -> bool:
        return self.template is not None and self.template.needs_integer_weights

    def parse(
        self,
        records: Iterable[RecordLike],
        *,
        pins: Pins | None = None,
        topics: TopicOverrides = None,
    ) -> list[ParseTree]:
        """Apply `TreeParser.parse` by topic. ``template`` must be a parser."""
        return self._dispatch_by_topic(
            lambda m, batch, batch_pins: as_parser(m).parse(batch, pins=batch_pins),
            records,
            pins,
            topics,
        )

    def k_best_trees(
        self,
        records: Iterable[RecordLike],
        k: int = 5,
        *,
        pins: Pins | None = None,
        topics: TopicOverrides = None,
    ) -> list[list[ParseTree]]:
        """Apply `TreeParser.k_best_trees` by topic. ``template`` must be a parser."""
        return self._dispatch_by_topic(
            lambda m, batch, batch_pins: as_parser(m).k_best_trees(batch, k, pins=batch_pins),
            records,
            pins,
            topics,
        )

    def tag_with_trees(
        self,
        records: Iterable[RecordLike],
        min_probability: float = 0.05,
        k: int = 1,
        *,
        pins: Pins | None = None,
        topics: TopicOverrides = None,
    ) -> list[tuple[Tagging, list[ParseTree]]]:
        """Apply `TreeParser.tag_with_trees` by topic. ``template`` must be a parser."""
        return self._dispatch_by_topic(
            lambda m, batch, batch_pins: as_parser(m).tag_with_trees(
                batch, min_probability, k, pins=batch_pins
            ),
            records,
            pins,
            topics,
        )

    def clone_for_fold(self, fold: Sequence[Record], records: Sequence[Record]) -> Self:
        copy = super().clone_for_fold(fold, records)
        copy.template = self._resolve_template(records).clone_for_fold(fold, records)
        if self.topics is not None:
            copy.topics = self._build_rules(self.topics, records).restrict_to_fold(fold, records)
        return copy

    def _dispatch_by_topic[Result](
        self,
        predict: Callable[[Tagger, list[Record], Pins | None], list[Result]],
        records: Iterable[RecordLike],
        pins: Pins | None,
        topics: TopicOverrides,
    ) -> list[Result]:
        """Call ``predict`` on each model with its records; return the results in input order."""
        self._require_fitted()
        utterances = as_records(records)
        pinned = None if pins is None else list(pins)
        if pinned is not None:
            self.log_allowed(utterances, [], pins=pinned)  # validates pins without decoding
        groups: dict[Tagger, list[int]] = defaultdict(list, {self.pooled_: []})
        for row, topic in enumerate(self._resolve_topics(utterances, topics)):
            groups[
                self._select_model(topic, utterances[row], pinned[row] if pinned else ())
            ].append(row)
        results: dict[int, Result] = {}
        for model, rows in groups.items():
            batch_pins = pinned and [pinned[row] for row in rows]
            results.update(
                zip(rows, predict(model, [utterances[r] for r in rows], batch_pins), strict=True)
            )
        return [results[row] for row in range(len(utterances))]

    def _resolve_topics(self, records: list[Record], overrides: TopicOverrides) -> list[str | None]:
        topics: list[str | None] = [None] * len(records) if overrides is None else list(overrides)
        if isinstance(overrides, str) or len(topics) != len(records):
            raise DataError(
                f"`topics` must be a list of length {len(records)}, with one topic or None per"
                " record"
            )
        if unknown := [topic for topic in topics if topic not in (None, *self.weights_)]:
            known = ", ".join(self.weights_)
            raise DataError(f"unknown topic {unknown[0]!r}; known topics: {known}")
        unset = [record for record, topic in zip(records, topics, strict=True) if topic is None]
        predicted = iter(self.predict_topics(unset))
        return [topic or next(predicted) for topic in topics]

    def _select_model(self, topic: str | None, record: Record, pins: Sequence[SpanLike]) -> Tagger:
        """Return the topic's model, or the pooled one if it lacks the intent or a pinned type."""
        model = self.models_.get(topic or "", self.pooled_)
        supports_intent = record.intent in model.intents_ or record.intent not in self.intents_
        supports_pins = all(pin.type is None or pin.type in model.slot_types_ for pin in pins)
        return model if supports_intent and supports_pins else self.pooled_

    def _resolve_template(self, records: Sequence[Record]) -> Tagger:
        seed = as_seed(self.random_state)
        return self.template or create_default_tagger(records).set_params(random_state=seed)

    def _validate_rules(self, records: list[Record]) -> TopicRules:
        if self.topics is None:
            intents = sorted({record.intent for record in records if record.intent is not None})
            if not intents:
                raise DataError("no record has an intent; pass a list of rules as `topics`")
            return TopicRules({intent: [intent] for intent in intents})
        rules = self._build_rules(self.topics, records)
        rules.check_names(records)
        return rules

    def _build_rules(self, topics: Topics, records: Sequence[Record]) -> TopicRules:
        """Build the rules with the template's dictionaries and the lexicon as word classes."""
        params = {"dictionaries": getattr(self.template, "dictionaries", None)}
        return TopicRules(topics, **params | merge_lexicon(params, Lexicon.of(records), records))

    def _validate_weights(self) -> list[float]:
        weights: Any = self.weights
        is_list = isinstance(weights, list | tuple) and len(weights) > 0
        if not (
            is_list and all(isinstance(weight, Real) and float(weight) >= 1 for weight in weights)
        ):
            raise ValueError(f"weights must be a list of numbers >= 1, not {weights!r}")
        return sorted(set(map(float, weights)))
