"""The adapter from an `HMMProblem` to the Bayesian workflow's sampler and named traces."""

from collections.abc import Mapping, Sequence
from functools import partial

import jax
import numpy as np

from slu_prob.inference.mcmc.driver import Sampler
from slu_prob.inference.samplers.hmm import kernel as hmm
from slu_prob.inference.samplers.hmm.backoff import HierarchyDraw
from slu_prob.models.annotation.utterances import Annotation
from slu_prob.models.bayesian import SamplingTarget, Trace, compute_digest, select_spaced_indices
from slu_prob.models.taggers.hmm.problem import HMMProblem
from slu_prob.models.taggers.hmm.statistics import compute_statistics
from slu_prob.models.taggers.tags import Role


def build_sampler(data: hmm.HMMData) -> Sampler[hmm.HMMState]:
    return Sampler(lambda key: hmm.init(key, data), hmm.kernel, data)


def build_target(
    problem: HMMProblem, annotation: Annotation, probe_names: Sequence[str], keeps_state: bool
) -> SamplingTarget[hmm.HMMState, HierarchyDraw]:
    utterances = annotation.utterances
    observed = annotation.select_rows(select_spaced_indices(len(utterances)))
    texts = [utterances.words, utterances.ids, utterances.lengths]
    labels = [problem.structure.slot_types, utterances.allowed, annotation.spans]
    return SamplingTarget(
        build_sampler(problem.data),
        label="Sampling the slot tagger",
        extract_draw=lambda state: state.draw,
        build_traces=partial(_build_traces, problem, probe_names),
        pack_state=_pack_state,
        unpack_state=_unpack_state,
        data_id=compute_digest(texts, labels, annotation.complete, annotation.weights),
        observed=compute_statistics(observed),
        n_observed=len(observed.lengths),
        log_likelihood=lambda state, _: problem.log_likelihood(state.draw),
        keeps_state=keeps_state,
    )


def _build_traces(
    problem: HMMProblem, probe_names: Sequence[str], info: Mapping[str, np.ndarray]
) -> dict[str, Trace]:
    concentration = info["concentration"]
    traces = {
        name: Trace(concentration[..., group_slice].copy(), groups.dimension, list(groups.labels))
        for name, groups, group_slice, prior in problem.concentrations
        if prior.spread
    }
    for name, values in problem.split_traced(info["traced"]).items():
        traces[name] = Trace(values, f"{name}_cell", list(problem.traced[name]))
    if "tag_counts" in info and (types := problem.structure.slot_types):
        begin_tags = problem.structure.states.tags.find_tags(Role.BEGIN)
        traces["hidden_slots"] = Trace(info["tag_counts"].take(begin_tags, -1), "slot_type", types)
    predicted = problem.probes.predict(*map(np.concatenate, (info["monitored"], concentration)))
    for name, values in zip(["log_probability", "expected_slots"], predicted, strict=True):
        values = values.reshape(*info["lp"].shape, -1)
        traces[name] = Trace(values, "probe", list(probe_names), group="predictions")
    return traces | {"lp": Trace(info["lp"], group="sample_stats")}


def _pack_state(state: hmm.HMMState) -> dict[str, np.ndarray]:
    arrays = state.draw._asdict() | {"path_counts": state.counts}
    return {name: np.asarray(array) for name, array in arrays.items()}


def _unpack_state(arrays: Mapping[str, np.ndarray]) -> hmm.HMMState:
    draw = HierarchyDraw._make(jax.device_put(arrays[name]) for name in HierarchyDraw._fields)
    return hmm.HMMState(draw, jax.device_put(arrays["path_counts"]))
