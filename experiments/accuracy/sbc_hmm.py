"""The HMM's cases for simulation-based calibration. `sbc.py` runs them."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from slu_prob.inference.mcmc.driver import Kernel, Sampler, SweepInfo
from slu_prob.inference.runtime.shapes import pad_array
from slu_prob.inference.samplers.hmm import kernel as hmm
from slu_prob.inference.samplers.hmm.backoff import IMPOSSIBLE
from slu_prob.models.annotation.utterances import Annotation
from slu_prob.models.bayesian.sbc import Case
from slu_prob.models.taggers.hmm.layout import ConcentrationPrior
from slu_prob.models.taggers.hmm.lexicon import SymbolLexicon
from slu_prob.models.taggers.hmm.problem import HMMProblem
from slu_prob.models.taggers.hmm.simulation import MAX_WORDS, HMMSimulator
from slu_prob.models.taggers.hmm.structure import HMMConfig, HMMStructure
from slu_prob.models.taggers.packing import MIN_STEPS
from slu_prob.models.taggers.tags import Role, States, TagSet

N_UTTERANCES = 12
N_TRANSITION_GROUPS = 9  # three kinds at three levels
TAGS, LEXICON = TagSet(1), SymbolLexicon(["a", "b", "c"], ["letters"])
PAIRS = np.array([[Role.BEFORE, Role.BEGIN], [Role.OUTSIDE, Role.OUTSIDE]])
CONTEXTS = np.array([Role.OUTSIDE, Role.BEGIN, len(TAGS) + Role.BEGIN])  # after "a", "a" and "b"
# A fit derives the structure from its data. Here it must be fixed before the data are simulated.
BACKOFF = (
    HMMStructure(["x"], LEXICON, States(TAGS, PAIRS), CONTEXTS),
    HMMConfig(
        ConcentrationPrior(4, 0.7),
        ConcentrationPrior(4, 0.7),
        unknown_share=0.3,
        max_pairs=len(PAIRS),
        backoff=True,
    ),
)
TEXTBOOK = (  # with fixed concentrations, its rows are overrelaxed
    HMMStructure(["x"], LEXICON, States(TAGS, PAIRS[:0]), CONTEXTS[:0]),
    HMMConfig(
        ConcentrationPrior(6, 0),
        ConcentrationPrior(3, 0),
        unknown_share=0.3,
        max_pairs=0,
        backoff=False,
    ),
)


def kernel(key: Array, state: hmm.HMMState, data: hmm.HMMData) -> tuple[hmm.HMMState, SweepInfo]:
    """Run `hmm.kernel`, and report the statistics to rank."""
    state, info = hmm.kernel(key, state, data)
    log_concentrations, tags = state.draw.log_concentration, info["tag_counts"]
    return state, {
        "hidden slots": tags[Role.BEGIN],
        "hidden words in slots": tags[Role.BEGIN] + tags[Role.INSIDE],
        "transition concentrations": log_concentrations[:N_TRANSITION_GROUPS].sum(),
        # Padding entries are zero.
        "emission concentrations": log_concentrations[N_TRANSITION_GROUPS:].sum(),
        "initial slot probability": info["traced"][0],
    }


def double_counting_kernel(
    key: Array, state: hmm.HMMState, data: hmm.HMMData
) -> tuple[hmm.HMMState, SweepInfo]:
    """Injected bug: add the observed paths' counts to counts that already include them."""
    return kernel(key, state._replace(counts=state.counts + data.counts), data)


def simulate_with_extra_jacobian(
    generator: np.random.Generator,
) -> tuple[Sampler[hmm.HMMState], dict[str, Any]]:
    """Injected bug: multiply the density of log α by α, which shifts its prior mean.

    Only the kernel's data changes, so the correct kernel's compiled code is reused.
    """
    sampler, truth = simulate_replication(*BACKOFF, kernel, generator)
    prior = sampler.data.hierarchy
    shifted = prior._replace(prior_mean=prior.prior_mean + prior.prior_scale**2)
    return replace(sampler, data=sampler.data._replace(hierarchy=shifted)), truth


def simulate_replication(
    structure: HMMStructure,
    config: HMMConfig,
    step: Kernel[hmm.HMMState],
    generator: np.random.Generator,
) -> tuple[Sampler[hmm.HMMState], dict[str, Any]]:
    """Corpora and hidden tags are selected by length only, which keeps the ranks uniform."""
    simulator = HMMSimulator(structure, config)
    while True:
        seatings = simulator.sample_prior(generator)
        corpus = simulator.simulate_corpus(seatings, N_UTTERANCES, generator)
        is_hidden = np.cumsum(corpus.lengths + 1) <= MIN_STEPS  # one packed sequence: fixed shape
        if is_hidden.any() and corpus.lengths.max() < MAX_WORDS:
            break
    observed_spans = corpus.spans[~is_hidden[corpus.utterances.row[corpus.spans[:, 0]]]]
    problem = HMMProblem(
        replace(corpus, spans=observed_spans, complete=~is_hidden),
        ["x"],
        config,
        structure=structure,
    )
    initial_cell = problem.transitions.get_named_cells(TAGS.format_names(["x"]))[
        "boundary -> begin:x"
    ]
    data = _pad_to_fixed_shape(problem.data)._replace(
        traced=jax.device_put(np.array([initial_cell]))
    )

    hidden = corpus.select_rows(np.flatnonzero(is_hidden))
    truth: dict[str, Any] = {
        "hidden slots": len(hidden.spans),
        "hidden words in slots": np.diff(hidden.spans[:, :2]).sum(),
    }
    if config.backoff:
        for name, levels in zip(["transition", "emission"], seatings, strict=True):
            truth[f"{name} concentrations"] = sum(np.log(s.concentration).sum() for s in levels)
    else:
        truth["initial slot probability"] = _draw_initial_slot_probability(
            corpus, config, generator
        )
    return Sampler(lambda key: hmm.init(key, data), step, data), truth


def _pad_to_fixed_shape(data: hmm.HMMData) -> hmm.HMMData:
    assert data.hidden is not None
    cells = pad_array(np.asarray(data.hidden.emission_cell), MIN_STEPS, IMPOSSIBLE)
    return data._replace(hidden=data.hidden._replace(emission_cell=jax.device_put(cells)))


def _draw_initial_slot_probability(
    corpus: Annotation, config: HMMConfig, generator: np.random.Generator
) -> float:
    """The simulator marginalises the rows, so draw the true probability given the corpus."""
    n_initial_slots = np.isin(corpus.utterances.starts, corpus.spans[:, 0]).sum()
    concentration = config.transition_prior.median
    shape = concentration / TAGS.legal[Role.BOUNDARY].sum() + n_initial_slots
    return float(generator.beta(shape, concentration + N_UTTERANCES - shape))


make_case = partial(Case, n_warmup=20, thin=5)
CASES = {
    "HMM with back-off": make_case(partial(simulate_replication, *BACKOFF, kernel)),
    "textbook HMM": make_case(partial(simulate_replication, *TEXTBOOK, kernel)),
}
BROKEN = {
    "HMM with back-off": make_case(simulate_with_extra_jacobian),
    "textbook HMM": make_case(partial(simulate_replication, *TEXTBOOK, double_counting_kernel)),
}
