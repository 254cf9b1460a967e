"""The `HMMTagger` estimator."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from slu_prob.data import RecordLike, words
from slu_prob.inference.mcmc.driver import Schedule
from slu_prob.inference.samplers.hmm import kernel as hmm
from slu_prob.inference.samplers.hmm.backoff import HierarchyDraw
from slu_prob.models.annotation.spans import CalibrationData, evaluate_spans
from slu_prob.models.annotation.utterances import Annotation, Utterances, shift_right
from slu_prob.models.base import check_count, check_positive
from slu_prob.models.base.folds import shuffle_groups
from slu_prob.models.bayesian import (
    BayesianModel,
    FitArgs,
    Pointwise,
    SamplingTarget,
    compute_digest,
    select_spaced_indices,
)
from slu_prob.models.bayesian.chains import ChainLog, run_chains
from slu_prob.models.taggers.calibration import CALIBRATION_FLOOR, MIN_CALIBRATION_SPANS
from slu_prob.models.taggers.decoding import ChainTagger, Graph, Scorer
from slu_prob.models.taggers.hmm.emissions import WordScorer
from slu_prob.models.taggers.hmm.layout import ConcentrationPrior
from slu_prob.models.taggers.hmm.lexicon import SymbolLexicon
from slu_prob.models.taggers.hmm.problem import HMMProblem
from slu_prob.models.taggers.hmm.simulation import HMMSimulator, LevelSeating
from slu_prob.models.taggers.hmm.statistics import compute_statistics
from slu_prob.models.taggers.hmm.structure import HMMConfig, HMMStructure
from slu_prob.models.taggers.hmm.target import build_sampler, build_target
from slu_prob.models.taggers.tags import States, TagSet

if TYPE_CHECKING:
    from slu_prob.models.taggers.hmm.numpyro_models import GibbsBlock

HOLDOUT_FRACTION, MAX_HOLDOUT_SIZE = 0.2, 500
CALIBRATION_SCHEDULE = Schedule(n_sweeps=12, n_warmup=8, n_stored=4)
N_PROBES = 8
MAX_REPLAYED_SWEEPS = 200  # a longer run stores its final states, which enlarges the model file


class HMMTagger(BayesianModel, ChainTagger):
    """A second-order hidden Markov tagger with hierarchical Dirichlet priors.

    Parameters
    ----------
    transition_concentration, emission_concentration : float or None
        Fixed Dirichlet concentration for that whole hierarchy; None infers the concentrations.
    concentration_median, concentration_spread : float
        Prior of an inferred concentration α: log α ~ Normal(log median, spread²).
    unknown_share : float
        Prior probability that a word of a given class is out of vocabulary.
    max_pairs : int
        Number of most frequent tag pairs that have a second-order row.
    backoff : bool
        False gives a first-order HMM whose Dirichlet rows have a uniform base.
    calibrate : bool
        Calibrate spans on a fifth of the labelled records (up to 500), with a 12-sweep chain.
    trace_rows : bool
        Trace the ``first_order`` transition and ``word`` emission probabilities.
    probes : sequence of str or None
        Texts whose predictions are traced at every draw; None uses eight training texts.
    n_sweeps : int
        Sweeps per chain, including warm-up.
    n_warmup : int or None
        Initial sweeps to discard; None discards half.
    n_chains : int
        Number of independent chains, run in parallel.
    n_stored : int
        Draws per chain that predictions average over.
    random_state : int, RandomState or None
        Random seed.

    Attributes
    ----------
    slot_types_ : list of str
        The slot types, sorted.
    words_, classes_ : list of str
        The vocabulary, and the word classes.
    pairs_ : ndarray of shape (n_pairs, 2)
        The tag pairs that are states. Their states follow the one state per tag.
    transitions_ : ndarray of shape (n_tags + n_pairs, n_tags)
        The probability of each next tag, by state.
    emissions_ : dict of str to ndarray
        The emission probabilities, as the keyword arguments of `WordScorer`.
    seatings_ : list of list of dict
        The counts and concentrations of each stored draw, which `simulate` conditions on.

    Notes
    -----
    One Gibbs sampler fits labelled, partly labelled and unlabelled records. The spans of a partly
    labelled record are pinned at both ends. Weights must be integers. A record with weight 0 or no
    words is omitted, and is not a log-likelihood item.

    A concentration controls how close a row is to its back-off distribution. Inferred
    concentrations are separate for each level and group of rows. Predictions use mean probabilities
    over the stored draws; probe predictions are uncalibrated.

    The trace dimensions are ``kind``, ``tag``, ``entity`` or ``rows`` for concentrations,
    ``slot_type`` for ``hidden_slots``, and ``transition_cell`` and ``emission_cell`` (labelled like
    ``begin:to.city -> oslo``) for rows.
    """

    words_: list[str]
    classes_: list[str]
    pairs_: np.ndarray
    transitions_: np.ndarray
    emissions_: dict[str, np.ndarray]
    seatings_: list[list[dict[str, np.ndarray]]]

    def __init__(
        self,
        *,
        transition_concentration: float | None = None,
        emission_concentration: float | None = None,
        concentration_median: float = 10.0,
        concentration_spread: float = 1.5,
        unknown_share: float = 0.5,
        max_pairs: int = 64,
        backoff: bool = True,
        calibrate: bool = True,
        trace_rows: bool = False,
        probes: Sequence[str] | None = None,
        n_sweeps: int = 40,
        n_warmup: int | None = None,
        n_chains: int = 2,
        n_stored: int = 4,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.transition_concentration = transition_concentration
        self.emission_concentration = emission_concentration
        self.concentration_median = concentration_median
        self.concentration_spread = concentration_spread
        self.unknown_share = unknown_share
        self.max_pairs = max_pairs
        self.backoff = backoff
        self.calibrate = calibrate
        self.trace_rows = trace_rows
        self.probes = probes
        self.n_sweeps = n_sweeps
        self.n_warmup = n_warmup
        self.n_chains = n_chains
        self.n_stored = n_stored
        self.random_state = random_state

    @property
    def needs_integer_weights(self) -> bool:
        return True

    def numpyro_model(self, records: Iterable[RecordLike]) -> Callable[..., None]:
        """Return the posterior that `fit` samples as a NumPyro model, with hidden tags summed out.

        The tagger need not be fitted, and is not modified.

        Parameters
        ----------
        records : iterable of RecordLike
            Training records.

        Returns
        -------
        callable
            The model. A keyword such as ``word_concentration=Gamma(2, 0.1)`` replaces that level's
            prior. The sample sites are ``<level>_concentration`` and ``rows_<level>_<width>``, in
            which the outcomes that the data cannot use are merged into one. The deterministic sites
            ``transition`` and ``emission`` match the traces of ``trace_rows``.
        """
        from slu_prob.models.taggers.hmm.numpyro_models import full_model

        return partial(
            full_model,
            HMMProblem(*self._prepare_annotation(records), self._build_config(), trace_rows=True),
        )

    def gibbs_block(self, records: Iterable[RecordLike]) -> "GibbsBlock":
        """Return the sampler as a Gibbs step of `HMCGibbs`, for custom concentration priors.

        The tagger need not be fitted, and is not modified.

        Parameters
        ----------
        records : iterable of RecordLike
            Training records.

        Returns
        -------
        GibbsBlock
        """
        from slu_prob.models.taggers.hmm.numpyro_models import GibbsBlock

        return GibbsBlock(HMMProblem(*self._prepare_annotation(records), self._build_config()))

    def pointwise(self, records: Iterable[RecordLike]) -> Pointwise:
        """Return each training utterance's log-likelihood under each draw, for LOO.

        Parameters
        ----------
        records : iterable of RecordLike
            The records that the tagger was fitted on.

        Returns
        -------
        Pointwise
            Log-likelihoods of shape (chain, draw, item). Each is that of an utterance's words and
            observed tags given the sampled rows, times its weight.
        """
        log_likelihood = self._log_likelihood(records)
        return Pointwise(
            "loo", log_likelihood, self.chains_["data_id"], compute_digest(sorted(self.words_))
        )

    def _fit(self, annotation: Annotation, slot_types: list[str]) -> CalibrationData | None:
        problem, target = self._build_problem(annotation, slot_types)
        run = self._run_chains(target)
        draws = [draw for chain in run.draws for draw in chain]
        self.__dict__.update(
            problem.compute_tables(draws), seatings_=problem.extract_seatings(draws)
        )
        self._store_result(run)
        return self._evaluate_holdout(problem, annotation, run.seed) if self.calibrate else None

    def _prepare_annotation(self, records: Iterable[RecordLike]) -> tuple[Annotation, list[str]]:
        """Return the annotation and slot types that `fit` would use, without modifying ``self``."""
        cloned = clone(self)
        return cloned._annotate_records(records), cloned.slot_types_

    def _build_problem(
        self, annotation: Annotation, slot_types: list[str]
    ) -> tuple[HMMProblem, SamplingTarget[hmm.HMMState, HierarchyDraw]]:
        config, probes = self._build_config(), self._select_probes(annotation.utterances)
        problem = HMMProblem(annotation, slot_types, config, self.trace_rows, list(probes.values()))
        keeps_state = self.n_sweeps > MAX_REPLAYED_SWEEPS
        return problem, build_target(problem, annotation, list(probes), keeps_state)

    def _select_probes(self, utterances: Utterances) -> dict[str, list[str]]:
        if self.probes is not None:
            return {text: words(text) for text in self.probes}
        rows = select_spaced_indices(len(utterances), N_PROBES)
        names = (f"training text {row}" for row in rows)
        return dict(zip(names, utterances.select_rows(rows).to_token_lists(), strict=True))

    def _build_target(
        self, records: Iterable[RecordLike]
    ) -> SamplingTarget[hmm.HMMState, HierarchyDraw]:
        return self._build_problem(*self._prepare_annotation(records))[1]

    def _compute_statistics(self, records: Iterable[RecordLike]) -> dict[str, float]:
        return compute_statistics(self._prepare_annotation(records)[0])

    def _simulate_posterior(
        self, generator: np.random.Generator, n_texts: int, draw: int
    ) -> FitArgs:
        seatings = [
            [LevelSeating(s["keys"], s["counts"][draw], s["concentration"][draw]) for s in levels]
            for levels in self.seatings_
        ]
        return (self._simulator.simulate_records(seatings, n_texts, generator),)

    def _make_prior_simulator(
        self, records: Iterable[RecordLike]
    ) -> Callable[[np.random.Generator, int], FitArgs]:
        config = self._build_config()
        simulator = HMMSimulator(
            HMMProblem(*self._prepare_annotation(records), config).structure, config
        )
        return lambda generator, n: (
            simulator.simulate_records(simulator.sample_prior(generator), n, generator),
        )

    def _get_alternative_priors(self) -> dict[str, dict[str, Any]]:
        scales = ["concentration_median", "transition_concentration", "emission_concentration"]
        current = {name: value for name in scales if (value := getattr(self, name)) is not None}
        alternatives = {
            "concentrations / 10": {name: value / 10 for name, value in current.items()},
            "concentrations * 10": {name: value * 10 for name, value in current.items()},
        }
        if self.backoff:
            alternatives["unknown_share / 5"] = {"unknown_share": self.unknown_share / 5}
        return alternatives

    def _evaluate_holdout(
        self, problem: HMMProblem, annotation: Annotation, seed: int
    ) -> CalibrationData | None:
        """Evaluate held-out labelled utterances, using a short chain that excludes their counts."""
        generator = np.random.default_rng(seed)
        rows, group_ids = np.flatnonzero(annotation.complete), annotation.utterances.group_ids
        rows = rows[shuffle_groups(group_ids[rows], generator)]
        selected = rows[: min(int(HOLDOUT_FRACTION * len(rows)), MAX_HOLDOUT_SIZE)]
        rows = rows[np.isin(group_ids[rows], group_ids[selected])]
        holdout = annotation.select_rows(rows).mask_random_intents(generator)
        if len(holdout.spans) < MIN_CALIBRATION_SPANS:
            return None
        log = ChainLog[hmm.HMMState, HierarchyDraw](lambda state: state.draw)
        sampler = build_sampler(problem.exclude_rows(rows))
        run_chains(sampler, CALIBRATION_SCHEDULE, seed, [log], "Calibrating the slot tagger")
        settings, fitted = self.export_state()
        holdout_model = self.from_state(settings, fitted | problem.compute_tables(log.draws))
        return evaluate_spans(holdout_model._decode(holdout.utterances, CALIBRATION_FLOOR), holdout)

    def _graph(self) -> Graph:
        states = self._states
        with np.errstate(divide="ignore"):
            transitions = states.to_state_matrix(np.log(self.transitions_), -np.inf)
        return Graph(transitions, states.tags.role[states.tag], states.tags.slot_type[states.tag])

    def _scorer(self, utterances: Utterances) -> Scorer:
        symbols = self._lexicon.encode_words(utterances.words)[utterances.ids]
        previous = shift_right(symbols, utterances.lengths, len(self._lexicon))

        def score_tokens(tokens: np.ndarray) -> np.ndarray:
            by_tag = self._word_scorer.compute_probabilities(previous[tokens], symbols[tokens])
            return np.asarray(np.log(by_tag).take(self._states.tag, axis=1))

        return score_tokens

    @cached_property
    def _lexicon(self) -> SymbolLexicon:
        return SymbolLexicon(self.words_, self.classes_)

    @cached_property
    def _word_scorer(self) -> WordScorer:
        return WordScorer(**self.emissions_)

    @cached_property
    def _states(self) -> States:
        return States(TagSet(len(self.slot_types_)), self.pairs_)

    @cached_property
    def _simulator(self) -> HMMSimulator:
        contexts = self.emissions_["contexts"] @ [len(self._states.tags), 1]
        structure = HMMStructure(self.slot_types_, self._lexicon, self._states, contexts)
        return HMMSimulator(structure, self._build_config())

    def _build_config(self) -> HMMConfig:
        self._check_settings()
        inferred = ConcentrationPrior(self.concentration_median, self.concentration_spread)
        transition, emission = (
            inferred if fixed is None else ConcentrationPrior(fixed, spread=0)
            for fixed in (self.transition_concentration, self.emission_concentration)
        )
        return HMMConfig(
            transition, emission, self.unknown_share, self.max_pairs, bool(self.backoff)
        )

    def _check_settings(self) -> None:
        fixed = ["transition_concentration", "emission_concentration"]
        positive = ["concentration_median", "concentration_spread"]
        for name in positive + [name for name in fixed if getattr(self, name) is not None]:
            check_positive(name, getattr(self, name))
        if not (isinstance(self.unknown_share, Real) and 0 < self.unknown_share < 1):
            raise ValueError(f"unknown_share must be between 0 and 1, not {self.unknown_share!r}")
        check_count("max_pairs", self.max_pairs, 0)
        if self.probes is not None and not _is_text_list(self.probes):
            raise ValueError(
                f"probes must be a non-empty list of non-blank texts, not {self.probes!r}"
            )


def _is_text_list(texts: object) -> bool:
    if not (isinstance(texts, list | tuple) and texts):
        return False
    return all(isinstance(text, str) and words(text) for text in texts)
