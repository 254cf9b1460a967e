"""Sampling target of the topic tree, for the shared Bayesian workflow."""

from functools import partial

import numpy as np

from slu_prob.inference.samplers.ncrp.state import Hyperparameters, TreeState
from slu_prob.models.bayesian import SamplingTarget, Trace, compute_digest
from slu_prob.models.topic_tree.density import compute_training_likelihoods
from slu_prob.models.topic_tree.snapshot import (
    TreeSnapshot,
    create_snapshot,
    pack_state,
    unpack_state,
)
from slu_prob.models.topic_tree.statistics import compute_text_statistics
from slu_prob.models.topic_tree.training import TreeTrainingData


def build_tree_target(training: TreeTrainingData) -> SamplingTarget[TreeState, TreeSnapshot]:
    data = training.sampler.data

    def log_likelihood(state: TreeState, generator: np.random.Generator) -> np.ndarray:
        if training.counts.shape[0] > len(training.first_copy):
            raise ValueError(
                'the pointwise log-likelihood is undefined with several_labels="duplicate",'
                " because a document with several labels counts as several items"
            )
        return compute_training_likelihoods(state, generator, data)

    return SamplingTarget(
        sampler=training.sampler,
        label="Sampling the topic tree",
        extract_draw=partial(create_snapshot, data=data),
        build_traces=partial(_build_traces, training),
        pack_state=partial(pack_state, corpus=data.corpus),
        unpack_state=partial(unpack_state, corpus=data.corpus),
        data_id=compute_digest(
            training.texts_id, training.labels, training.first_copy, data.corpus.allowed
        ),
        observed=compute_text_statistics(*training.observed),
        n_observed=len(training.lengths),
        log_likelihood=log_likelihood,
        keeps_state=training.settings.keep_state,
    )


def _build_traces(training: TreeTrainingData, info: dict[str, np.ndarray]) -> dict[str, Trace]:
    """Return the traces, all of which are invariant to node numbering."""
    levels, probes = range(training.settings.depth), training.probe_names
    inferred = [
        name for name in Hyperparameters._fields if getattr(training.settings, name) is None
    ]
    traces = {
        name: Trace(info[name], "level", levels) if info[name].ndim == 3 else Trace(info[name])
        for name in ("n_nodes", "level_weights", *inferred)
    }
    traces |= {name: Trace(info[name], group="sample_stats") for name in ("lp", "acceptance_rate")}
    predicted = ["log_density", *["label_probability"] * bool(training.labels)] if probes else []
    return traces | {
        name: Trace(info[name][..., : len(probes)], "probe", probes, "predictions")
        for name in predicted
    }
