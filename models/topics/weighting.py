"""Training of topic models, and selection of the in-topic record weight on a validation set."""

from collections.abc import Sequence
from itertools import compress, product
from math import inf
from typing import NamedTuple, cast

import numpy as np

from slu_prob.data import Record
from slu_prob.models.attributes import AttributeErrors, attribute_errors
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.base.folds import encode_groups, get_fold_groups, shuffle_groups
from slu_prob.models.progress import Advance
from slu_prob.models.taggers import Tagger, TreeParser

POOLED_WEIGHT = 1  # the weight at which a topic's model is the pooled one
_VALIDATION_STRIDE = 5  # every fifth fold group of a topic is held out


class TopicTrainer(NamedTuple):
    """An unfitted tagger, its training records, and each record's topic or None."""

    template: Tagger
    records: list[Record]
    topics: np.ndarray

    def fit(self, topic: str | None = None, weight: float = POOLED_WEIGHT) -> Tagger:
        """Fit with the topic's records weighted by ``weight``; infinity drops all others."""
        topic_mask = self.topics == topic
        if weight == inf:
            records = list(compress(self.records, topic_mask))
        else:
            records = [
                record.model_copy(update={"weight": record.weight * weight}) if in_topic else record
                for record, in_topic in zip(self.records, topic_mask, strict=True)
            ]
        return self.template.clone_for_fold(records, self.records).fit(records)

    def count_validation_errors(
        self,
        topic_rows: dict[str, np.ndarray],
        weights: Sequence[float],
        seed: int,
        advance: Advance,
    ) -> dict[str, list[float]]:
        """Count attribute-value errors per topic and weight on a subset of ``topic_rows``.

        The subsets of all topics are held out together, so one pooled model is every baseline.
        """
        generator, is_training = np.random.default_rng(seed), np.ones(len(self.records), bool)
        validation, groups = {}, get_fold_groups(self.records)
        for topic, rows in topic_rows.items():
            rows = rows[shuffle_groups(groups[rows], generator)]
            validation_rows = rows[encode_groups(groups[rows].tolist()) % _VALIDATION_STRIDE == 0]
            validation[topic] = [self.records[row] for row in validation_rows]
            is_training &= ~np.isin(groups, groups[validation_rows])
        training = list(compress(self.records, is_training))
        trainer = TopicTrainer(
            self.template.clone_for_fold(training, self.records), training, self.topics[is_training]
        )
        pooled = trainer.fit() if POOLED_WEIGHT in weights else None

        def evaluate_candidate(candidate: tuple[str, float]) -> float:
            topic, weight = candidate
            model = pooled if pooled and weight == POOLED_WEIGHT else trainer.fit(topic, weight)
            pairs = zip(validation[topic], _count_errors(model, validation[topic]), strict=True)
            return sum(record.weight * errors.n_errors for record, errors in pairs)

        counts = iter(map_jobs(evaluate_candidate, product(topic_rows, weights), advance))
        return {topic: [next(counts) for _ in weights] for topic in topic_rows}


def _count_errors(model: Tagger, gold: Sequence[Record]) -> list[AttributeErrors]:
    """Count the errors in a parser's trees, or in any other tagger's slots."""
    if model.supports_trees:
        return attribute_errors(gold, [parse.tree for parse in as_parser(model).parse(gold)])
    return attribute_errors(gold, model.predict(gold))


def as_parser(model: Tagger) -> TreeParser:
    if not model.supports_trees:
        raise ValueError(
            f"{type(model).__name__} does not predict trees; `template` must be a TreeParser"
        )
    return cast(TreeParser, model)
