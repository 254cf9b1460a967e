"""The `Pipeline` estimator."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
from sklearn.base import clone

from slu_prob.data import RecordLike, as_record, as_records, with_flat_labels
from slu_prob.data.files import StrPath
from slu_prob.data.lexicon import share_lexicons
from slu_prob.metrics.counting import prepare_gold_records, score_parses
from slu_prob.metrics.scores import compute_overall_score
from slu_prob.models import (
    ExclusionFinder,
    FacetInterpreter,
    HMMTagger,
    HypothesisWeigher,
    IntentClassifier,
    Prompter,
    Router,
    ValueResolver,
)
from slu_prob.models.active_learning import Suggestion, suggest
from slu_prob.models.annotation.spans import SpanLike
from slu_prob.models.base import Model, as_seed
from slu_prob.models.routing import Mode, create_default_tagger
from slu_prob.models.taggers import Tagger
from slu_prob.models.values.groups import SlotGrouper
from slu_prob.pipeline.codec import build_pipeline_codec
from slu_prob.pipeline.fitting import Stages, fit_stages
from slu_prob.pipeline.negation import fit_fallback_finder
from slu_prob.pipeline.options import BATCH_SIZE, ParseKwargs, ParseOptions, iter_batches
from slu_prob.pipeline.parsing import parse_batch
from slu_prob.pipeline.slots import assign_slot_groups
from slu_prob.results import Parse
from slu_prob.storage import Registry, write_model
from slu_prob.storage.codecs import MODEL_CODECS

if TYPE_CHECKING:
    from xarray import DataTree

    from slu_prob.query import Catalogue


class Pipeline(Model):
    """End-to-end estimator that fits and applies every stage for which the records have labels.

    Parameters
    ----------
    intent_classifier, tagger, interpreter, values, exclusions, prompter, weigher : Model or None
        Estimators from `slu_prob.models` to clone for each stage. None selects the default.
    routing : {"staged", "summed", "joint"}
        How intent and slot predictions are combined; see `Router`.
    tag_unlabelled : bool or None
        Whether the tagger trains on utterances without slot labels. None decides by validation.
    train_on_hypotheses : bool
        Whether the stages train on ASR hypotheses. If False, only the weigher does.
    random_state : int, RandomState or None
        Seed for every stage. None keeps each estimator's own seed.

    Attributes
    ----------
    intent_classifier_ : IntentClassifier or None
        The router's intent classifier, if the records had intents.
    tagger_ : Tagger or None
        The router's tagger or parser, if the records had slots or trees.
    interpreter_ : FacetInterpreter or None
        The facet model, if the records had facets.
    exclusions_ : ExclusionFinder or None
        The model of negated slots and excluded values, if the records had slots or facets.
    router_ : Router
        The joint decoder of intents and slots.
    values_ : ValueResolver
        The resolver of slot values.
    prompter_ : Prompter
        The model that selects a dialogue's next question.
    weigher_ : HypothesisWeigher
        The model that converts ASR scores to hypothesis weights.
    heard_slots_ : Calibrator or None
        The calibrator of slot probabilities that are summed over hypotheses. Set it to None to get
        the uncalibrated sums.
    used_unlabelled_ : bool
        Whether the tagger was trained on utterances without slot labels.
    """

    def __init__(
        self,
        intent_classifier: IntentClassifier | None = None,
        tagger: Tagger | None = None,
        interpreter: FacetInterpreter | None = None,
        values: ValueResolver | None = None,
        exclusions: ExclusionFinder | None = None,
        prompter: Prompter | None = None,
        weigher: HypothesisWeigher | None = None,
        routing: Mode = "summed",
        tag_unlabelled: bool | None = None,
        train_on_hypotheses: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.intent_classifier = intent_classifier
        self.tagger = tagger
        self.interpreter = interpreter
        self.values = values
        self.exclusions = exclusions
        self.prompter = prompter
        self.weigher = weigher
        self.routing = routing
        self.tag_unlabelled = tag_unlabelled
        self.train_on_hypotheses = train_on_hypotheses
        self.random_state = random_state

    @classmethod
    def bayesian(cls, random_state: int | np.random.RandomState | None = 0) -> Self:
        """Create a pipeline whose tagger and upstream facet models are Bayesian.

        The tagger is an HMM, and Pitman-Yor language models and the topic tree provide the
        booster's scores. The intent classifier and the booster have no posterior.

        Parameters
        ----------
        random_state : int, RandomState or None
            Seed for every stage.

        Returns
        -------
        Pipeline
            An unfitted pipeline.
        """
        interpreter = FacetInterpreter.bayesian()
        return cls(tagger=HMMTagger(), interpreter=interpreter, random_state=random_state)

    def fit(
        self, records: Iterable[RecordLike], documents: Iterable[RecordLike] | None = None
    ) -> Self:
        """Fit every stage for which ``records`` has labels.

        Parameters
        ----------
        records : iterable of RecordLike
            Training utterances. Their `Lexicon`, if any, is passed to the tagger and the value
            resolver.
        documents : iterable of RecordLike, optional
            Additional texts for the facet models, labelled by facet or unlabelled.

        Returns
        -------
        Pipeline
            The fitted estimator.
        """
        self._reset_fitted_state()
        if not isinstance(self.train_on_hypotheses, bool):
            raise ValueError(
                f"train_on_hypotheses must be a bool, not {self.train_on_hypotheses!r}"
            )
        utterances = list(map(with_flat_labels, share_lexicons(as_records(records))))
        document_records = None if documents is None else as_records(documents)
        classifier = self.intent_classifier or IntentClassifier()
        tagger = self.tagger or create_default_tagger(utterances)
        templates = Stages(
            clone(self.weigher or HypothesisWeigher()),
            self._clone_with_seed(Router(classifier, tagger, self.routing, self.tag_unlabelled)),
            clone(self.values or ValueResolver()),
            clone(self.exclusions or ExclusionFinder()),
            self._clone_with_seed(self.interpreter or FacetInterpreter()),
        )
        prompter = clone(self.prompter or Prompter()).fit(utterances)
        stages = fit_stages(templates, utterances, document_records, self.train_on_hypotheses)
        self.heard_slots_ = stages.asr_slot_calibrator
        self.weigher_, self.router_, self.values_, self.exclusions_, self.interpreter_, _ = stages
        self.intent_classifier_, self.tagger_ = self.router_.classifier_, self.router_.tagger_
        self.prompter_: Prompter = prompter
        if grouping := SlotGrouper.from_records(utterances):
            self.grouping_ = grouping._asdict()
        self.used_unlabelled_ = self.router_.used_unlabelled_
        return self

    def parse(
        self,
        utterance: RecordLike,
        catalogue: "Catalogue | None" = None,
        *,
        intent: str | None = None,
        pins: Sequence[SpanLike] | None = None,
        **options: Unpack[ParseKwargs],
    ) -> Parse:
        """Parse one utterance.

        Parameters
        ----------
        utterance : RecordLike
            A text or a record. A record's labels are ignored.
        catalogue : Catalogue, optional
            Database for which to build and run a query.
        intent : str, optional
            The intent, if it is known.
        pins : sequence of Pin, optional
            Span constraints that the result must satisfy.
        topic : str, optional
            With a `TopicTagger`, the topic whose model to use.
        k_best : int, default 0
            Number of most probable joint intent and slot predictions to return as ``frames``.
        ranking : int, default 0
            Number of most probable intents and topics to return, with their gaps.
        alternatives : float, optional
            Minimum probability of the other spans to return as ``alternatives``.
        spread : bool, default False
            Whether to return each facet value's standard deviation over the upstream models' draws.
        explain : bool, default False
            Whether to return ``explanations``, the contributions to each facet value's log-odds.
        now : datetime, optional
            Reference time for expressions such as "tomorrow". Defaults to the local time.

        Returns
        -------
        Parse
            The predictions of every fitted stage.

        Notes
        -----
        For a record with ASR output and no pins, predictions are summed over the hypotheses.
        A single hypothesis gives exactly the parse of its text, with no ``hypotheses`` field.
        Coordinated facet values ("a comedy or a western") are each reported if the hypotheses that
        contain them have a total weight of at least 0.4. Explanations cover ``text`` alone, or the
        whole n-best list if the interpreter was trained on hypotheses.
        """
        [result] = self.parse_many(
            [as_record(utterance)],
            catalogue,
            intents=[intent],
            pins=None if pins is None else [pins],
            **options,
        )
        return result

    def parse_many(
        self,
        utterances: Iterable[RecordLike],
        catalogue: "Catalogue | None" = None,
        batch_size: int = BATCH_SIZE,
        *,
        intents: Iterable[str | None] | None = None,
        pins: Iterable[Sequence[SpanLike]] | None = None,
        **options: Unpack[ParseKwargs],
    ) -> Iterator[Parse]:
        """Parse utterances lazily, in batches.

        Parameters
        ----------
        utterances : iterable of RecordLike
            Texts or records.
        catalogue : Catalogue, optional
            Database for which to build and run each query.
        batch_size : int
            Maximum number of utterances to read ahead and parse together.
        intents : iterable of (str or None), optional
            One known intent, or None, per utterance.
        pins : iterable of sequences of Pin, optional
            One sequence of span constraints per utterance.
        **options
            The remaining keyword arguments of `parse`.

        Returns
        -------
        iterator of Parse
            One parse per utterance, in input order.
        """
        self._require_fitted()
        stages = Stages(
            self.weigher_,
            self.router_,
            self.values_,
            self.exclusions_ or self._fallback_exclusions,
            self.interpreter_,
            self.heard_slots_,
        )
        parse_options = ParseOptions(catalogue=catalogue, **options)
        parses = (
            parse
            for batch in iter_batches(utterances, intents, pins, batch_size)
            for parse in parse_batch(stages, batch, parse_options)
        )
        if not hasattr(self, "grouping_"):
            return parses
        return (assign_slot_groups(parse, SlotGrouper(**self.grouping_)) for parse in parses)

    def score(self, records: Iterable[RecordLike], y: None = None) -> float:
        """Return the mean of intent accuracy, slot F1, tree exact match and 1 - facet error.

        Parameters
        ----------
        records : iterable of RecordLike
            Labelled test records.
        y : None
            Ignored; present for compatibility with scikit-learn.

        Returns
        -------
        float
            The mean over the metrics whose stage is fitted and whose labels are in ``records``.
        """
        gold = prepare_gold_records(records)
        metrics = score_parses(self.parse_many(gold), gold, self.values_, self.weigher_)
        return compute_overall_score(metrics)

    def suggest(self, utterances: Iterable[RecordLike], n: int = 100) -> list[Suggestion]:
        """Select the unlabelled utterances that would be most informative to label.

        Parameters
        ----------
        utterances : iterable of RecordLike
            Candidates. Records with an intent, slots or a tree, and their duplicates, are skipped.
        n : int
            Maximum number of suggestions.

        Returns
        -------
        list of Suggestion
            Distinct utterances, most informative first.
        """
        self._require_fitted()
        return suggest(self.router_, utterances, n)

    def save(self, path: StrPath) -> None:
        """Write the pipeline to a model file, which `slu_prob.load` reads.

        Parameters
        ----------
        path : str or path-like
            Output file. On failure, its previous content is unchanged.
        """
        write_model(self, path, REGISTRY)

    @property
    def samplers(self) -> dict[str, Any]:
        """The fitted models that have a posterior, by name."""
        self._require_fitted()
        models: dict[str, Any] = {"tagger": self.tagger_}
        if self.interpreter_ is not None:
            models |= self.interpreter_.samplers
        return {name: model for name, model in models.items() if hasattr(model, "to_datatree")}

    def to_datatree(self) -> "DataTree":
        """Export the posteriors of `samplers` in ArviZ's layout.

        Returns
        -------
        xarray.DataTree
            One child per sampler, such as ``tree["tagger"]``, which can be passed to ArviZ.
            In a child's name, ``/`` is escaped as ``%2F`` and ``%`` as ``%25``.
        """
        from xarray import DataTree

        escapes = str.maketrans({"/": "%2F", "%": "%25"})  # a slash would mean a nested child
        samplers = self.samplers.items()
        return DataTree(children={n.translate(escapes): m.to_datatree() for n, m in samplers})

    @cached_property
    def _fallback_exclusions(self) -> ExclusionFinder | None:
        """The finder of a model file that has slots but no ``exclusions_``."""
        if self.tagger_ is None:
            return None
        return fit_fallback_finder(self.exclusions, self.tagger_, self.values_.language)

    def _clone_with_seed[Stage: Model](self, template: Stage) -> Stage:
        stage: Stage = clone(template)
        if self.random_state is not None:
            seed_names = [name for name in stage.get_params() if name.endswith("random_state")]
            stage.set_params(**dict.fromkeys(seed_names, as_seed(self.random_state)))
        return stage


STORED_CODECS = [*MODEL_CODECS, build_pipeline_codec(Pipeline)]
REGISTRY = Registry(STORED_CODECS)
