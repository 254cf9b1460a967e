"""The `TreeParser` estimator."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from math import exp
from typing import NamedTuple, cast

import numpy as np

from slu_prob.data import Record, RecordLike, Slot, Tree, as_records, format_tree, words
from slu_prob.inference.runtime.shapes import round_to_bucket
from slu_prob.inference.structured.parsing.derivation import Grammar
from slu_prob.models.annotation.conversion import Pins, TextBatch
from slu_prob.models.annotation.spans import (
    CalibrationData,
    Tagging,
    TokenFrames,
    TokenSpans,
    evaluate_spans,
)
from slu_prob.models.annotation.utterances import Annotation, Utterances, expand_ranges
from slu_prob.models.base import as_seed, check_count
from slu_prob.models.base.concurrency import map_pipelined
from slu_prob.models.features.dictionaries import Source
from slu_prob.models.features.word_classes import WordClasser
from slu_prob.models.taggers.base import TokenTagger, check_threshold
from slu_prob.models.taggers.calibration import CALIBRATION_FLOOR
from slu_prob.models.taggers.tree_parser.forest import InterpolatedForest
from slu_prob.models.taggers.tree_parser.log_linear import (
    IndexedFeatures,
    LogLinearWeights,
    select_frequent_keys,
)
from slu_prob.models.taggers.tree_parser.search import (
    MAX_SHORT_LENGTH,
    SHORT_BEAM_WIDTH,
    BeamSearcher,
)
from slu_prob.models.taggers.tree_parser.search_results import SearchResult
from slu_prob.models.taggers.tree_parser.step_features import (
    FeatureVocabulary,
    StepFeatureExtractor,
)
from slu_prob.models.taggers.tree_parser.training import ParserParameters, fit_parameters
from slu_prob.models.taggers.tree_parser.treebank import (
    LabelInventory,
    Treebank,
    add_capitals,
    build_treebank,
    get_root_steps,
    pair_with_trees,
)


class ParseTree(NamedTuple):
    """A parse of one utterance.

    Attributes
    ----------
    tree : Tree
        The tree, with character offsets into the text.
    notation : str
        Its bracket notation.
    slots : tuple of Slot
        Its outermost slots.
    probability : float
        Its probability, conditional on any pins.
    """

    tree: Tree
    notation: str
    slots: tuple[Slot, ...]
    probability: float


class TreeParser(TokenTagger):
    """A statistical decision-tree parser for nested trees and flat slots.

    Parameters
    ----------
    n_trees : int
        Number of decision trees averaged for each decision.
    advised : bool
        Combine the trees with a log-linear scorer; False with ``n_trees=1`` is the paper's model.
    beam_width : int
        Number of partial parses kept; can be changed after fitting.
    dictionaries : mapping of str to Source, or None
        Phrase lists by word class name; see `WordClasser`.
    random_state : int, RandomState or None
        Seed for the folds and the trees.

    Attributes
    ----------
    labels_, grammar_, slot_type_, roots_
        The fields of the `LabelInventory`.
    classer_ : WordClasser
        The fitted word classer.
    lexicon_ : dict
        The fields of the `FeatureVocabulary`.
    keys_ : ndarray of shape (n_keys,)
        The sorted feature hashes of the log-linear scorer.
    scorer_weights_, close_forest_, open_forest_, forest_exponent_
        The fields of the `ParserParameters`.

    Notes
    -----
    The paper is Ekanadham and Huerta, "Topic-Specific Parser Design in an Air Travel Natural
    Language Understanding Application".

    The parser is also a `Tagger`, whose spans are the root's children. A known ``intent``
    restricts the root to those that occurred with that intent in training.
    """

    def __init__(
        self,
        n_trees: int = 12,
        *,
        advised: bool = True,
        beam_width: int = 8,
        dictionaries: Mapping[str, Source] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_trees = n_trees
        self.advised = advised
        self.beam_width = beam_width
        self.dictionaries = dictionaries
        self.random_state = random_state

    @property
    def supports_trees(self) -> bool:
        return True

    def parse(self, records: Iterable[RecordLike], *, pins: Pins | None = None) -> list[ParseTree]:
        """Return each record's most probable tree.

        Parameters
        ----------
        records : iterable of RecordLike
            Input records or strings.
        pins : iterable of sequences of Pin, optional
            Each record's constraints; see `predict`.

        Returns
        -------
        list of ParseTree
        """
        return [trees[0] for trees in self.k_best_trees(records, 1, pins=pins)]

    def k_best_trees(
        self, records: Iterable[RecordLike], k: int = 5, *, pins: Pins | None = None
    ) -> list[list[ParseTree]]:
        """Return each record's ``k`` most probable trees.

        Parameters
        ----------
        records : iterable of RecordLike
            Input records or strings.
        k : int
            Maximum number of trees per record.
        pins : iterable of sequences of Pin, optional
            Each record's constraints; see `predict`.

        Returns
        -------
        list of list of ParseTree
            Each record's distinct trees, best first; fewer than ``k`` if no more exist.
        """
        return [trees for _, trees in self.tag_with_trees(records, 1, k, pins=pins)]

    def tag_with_trees(
        self,
        records: Iterable[RecordLike],
        min_probability: float = 0.05,
        k: int = 1,
        *,
        pins: Pins | None = None,
    ) -> list[tuple[Tagging, list[ParseTree]]]:
        """Compute `tag` and `k_best_trees` in one search.

        Parameters
        ----------
        records : iterable of RecordLike
            Input records or strings.
        min_probability : float
            Minimum probability of a likely span, in (0, 1].
        k : int
            Maximum number of trees per record.
        pins : iterable of sequences of Pin, optional
            Each record's constraints; see `predict`.

        Returns
        -------
        list of (Tagging, list of ParseTree)
            Each record's spans and trees. The ``best`` spans are those of the best tree.
        """
        check_threshold(min_probability)
        check_count("k", k)
        parts = map_pipelined(
            partial(self._parse_batch, min_probability, k), self._iter_batches(records, pins)
        )
        return [result for part in parts for result in part]

    def _annotate_records(self, inputs: Iterable[RecordLike]) -> Treebank:
        nonempty = [record for record in as_records(inputs) if record.weight and words(record.text)]
        # Folds are assigned by position, so trees would exploit any periodicity in the labels.
        order = np.random.default_rng(as_seed(self.random_state)).permutation(len(nonempty))
        records, trees = pair_with_trees([nonempty[n] for n in order])
        annotation = super()._annotate_records(records)
        return build_treebank(annotation, len(self.intents_), records, trees)

    def _fit(self, annotation: Annotation, slot_types: list[str]) -> CalibrationData | None:
        check_count("n_trees", self.n_trees)
        check_count("beam_width", self.beam_width)
        if not isinstance(self.advised, bool | np.bool_):
            raise ValueError(f"advised must be True or False, not {self.advised!r}")
        treebank, seed = cast(Treebank, annotation), as_seed(self.random_state)
        generator = np.random.default_rng(seed)
        self.labels_, grammar, self.slot_type_, self.roots_ = treebank.inventory
        self.grammar_ = grammar._asdict()
        features = self._fit_features(treebank, generator)

        final_fit, holdout_fit, rows = fit_parameters(
            treebank, features, self.n_trees, bool(self.advised), seed
        )
        self.scorer_weights_, self.close_forest_, self.open_forest_ = (
            component._asdict() for component in final_fit[:3]
        )
        self.scorer_weights_["table"] = final_fit.weights.table.astype(np.float16)
        self.forest_exponent_ = final_fit.forest_exponent
        if not (len(rows) and slot_types):
            return None
        validation = treebank.to_annotation().select_rows(rows).mask_random_intents(generator)
        derivations = self._build_searcher(holdout_fit).search_derivations(
            validation.utterances,
            features.select_steps(
                expand_ranges(get_root_steps(treebank.utterances)[rows], validation.lengths + 1)
            ),
            np.full(len(rows), self.beam_width),
        )
        return evaluate_spans(
            SearchResult(self._inventory, validation.utterances, derivations).extract_spans(
                CALIBRATION_FLOOR
            ),
            validation,
        )

    def _fit_features(self, treebank: Treebank, generator: np.random.Generator) -> IndexedFeatures:
        """Fit the word classer on the innermost brackets, and return out-of-fold features."""
        utterances, innermost = treebank.utterances, treebank.innermost
        self.classer_ = WordClasser(self.dictionaries)
        word_classes = self.classer_.fit_tokens(
            replace(treebank.to_annotation(), spans=innermost),
            self.labels_[: innermost[:, 2].max(initial=-1) + 1],
        )
        self.lexicon_ = FeatureVocabulary.from_utterances(utterances)._asdict()
        step_features = self._extractor.extract_with_dropout(utterances, word_classes, generator)
        self.keys_ = (
            select_frequent_keys(step_features.keys) if self.advised else np.zeros(0, np.int64)
        )
        return IndexedFeatures.from_step_features(
            step_features, self._inventory.grammar, self.keys_
        )

    def _decode(self, utterances: Utterances, min_probability: float) -> TokenSpans:
        return self._run_search(utterances).extract_spans(min_probability)

    def _k_best(self, utterances: Utterances, k: int) -> TokenFrames:
        # Several trees can have the same segmentation.
        return self._run_search(utterances, 4 * k if k > 1 else 1).extract_k_best(k)

    def _sample(self, utterances: Utterances, n: int, seed: int) -> TokenFrames:
        return self._run_search(utterances, SHORT_BEAM_WIDTH).sample(n, seed)

    def _log_normaliser(self, utterances: Utterances) -> np.ndarray:
        return self._run_search(utterances).log_totals

    def _add_token_features(self, batch: TextBatch) -> TextBatch:
        batch.utterances = add_capitals(batch.utterances, batch.texts, batch.tokens)
        return batch

    def _run_search(self, utterances: Utterances, n_requested: int = 1) -> SearchResult:
        check_count("beam_width", self.beam_width)
        width = self.beam_width if n_requested <= self.beam_width else round_to_bucket(n_requested)
        widths = np.where(
            utterances.lengths <= MAX_SHORT_LENGTH, max(width, SHORT_BEAM_WIDTH), width
        )
        step_features = self._extractor.extract_features(
            utterances, self.classer_.classify(utterances)
        )
        features = IndexedFeatures.from_step_features(
            step_features, self._inventory.grammar, self.keys_
        )
        return SearchResult(
            self._inventory,
            utterances,
            self._searcher.search_derivations(utterances, features, widths),
        )

    def _parse_batch(
        self, min_probability: float, k: int, batch: TextBatch
    ) -> list[tuple[Tagging, list[ParseTree]]]:
        trees = {}
        taggings = [Tagging([], []) for _ in batch.items]
        if len(batch.rows):
            result = self._run_search(batch.utterances, k)
            spans = self._decode_calibrated(
                lambda _, threshold: result.extract_spans(threshold, result.best_indices),
                batch.utterances,
                min_probability,
            )
            taggings = batch.to_taggings(spans, min_probability)
            for row, index in enumerate(batch.rows.tolist()):
                trees[index] = self._build_ranked_trees(result, row, batch, k)
        return [
            (tagging, trees.get(index) or [self._build_empty_tree(item)])
            for index, (tagging, item) in enumerate(zip(taggings, batch.items, strict=True))
        ]

    def _build_ranked_trees(
        self, result: SearchResult, row: int, batch: TextBatch, k: int
    ) -> list[ParseTree]:
        index, first = batch.rows[row], batch.utterances.starts[row]
        token_slice = slice(first, first + batch.utterances.lengths[row])
        offsets = batch.tokens.starts[token_slice].tolist(), batch.tokens.ends[token_slice].tolist()
        ranked: list[ParseTree] = []
        for hypothesis in result.get_hypotheses(row):
            if len(ranked) == k:
                break
            tree = result.build_tree(hypothesis, *offsets)
            if any(batch.is_literal_split(index, c.start, c.end) for c in tree.children):
                continue
            slots = tuple(
                Slot(self._label_slot_types[c.label], c.start, c.end) for c in tree.children
            )
            probability = min(exp(result.log_probability[hypothesis]), 1.0)
            ranked.append(
                ParseTree(tree, format_tree(tree, batch.texts[index]), slots, probability)
            )
        return ranked

    def _build_empty_tree(self, item: str | Record) -> ParseTree:
        """Return the tree of a text without words: the most frequent root its intent allows."""
        [intent] = self._schema.encode_intents([None if isinstance(item, str) else item.intent])
        label = self._inventory.grammar.chains[self.roots_[intent], 0].min()
        tree = Tree(self.labels_[label - 1], 0, 0)
        return ParseTree(tree, format_tree(tree, ""), (), 1.0)

    def _build_searcher(self, parameters: ParserParameters) -> BeamSearcher:
        return BeamSearcher(
            self._inventory, parameters.weights, parameters.build_parser(self._inventory.grammar)
        )

    @cached_property
    def _searcher(self) -> BeamSearcher:
        weights = LogLinearWeights(
            **{name: array.astype(np.float32) for name, array in self.scorer_weights_.items()}
        )
        forests = InterpolatedForest(**self.close_forest_), InterpolatedForest(**self.open_forest_)
        return self._build_searcher(ParserParameters(weights, *forests, self.forest_exponent_))

    @cached_property
    def _inventory(self) -> LabelInventory:
        return LabelInventory(self.labels_, Grammar(**self.grammar_), self.slot_type_, self.roots_)

    @cached_property
    def _extractor(self) -> StepFeatureExtractor:
        return StepFeatureExtractor(FeatureVocabulary(**self.lexicon_))

    @cached_property
    def _label_slot_types(self) -> dict[str, str]:
        """The slot type of each label that can be a child of the root."""
        first_labels = zip(self._inventory.grammar.chains[:, 0], self.slot_type_, strict=True)
        return {
            self.labels_[label - 1]: self.slot_types_[slot_type]
            for label, slot_type in first_labels
            if slot_type >= 0
        }
