"""Sampling target of the Pitman-Yor model: corpus layout, traces and state packing."""

from collections.abc import Sequence

import jax
import numpy as np

from slu_prob.inference.mcmc.driver import Sampler
from slu_prob.inference.samplers.pitman_yor.franchise import (
    add_child_tables,
    get_free_layers,
    pack_franchise,
)
from slu_prob.inference.samplers.pitman_yor.initialization import build_pitman_yor_sampler
from slu_prob.inference.samplers.pitman_yor.joint import (
    PitmanYorData,
    PitmanYorPriors,
    PitmanYorState,
)
from slu_prob.inference.samplers.pitman_yor.kernel import PitmanYorKernel
from slu_prob.inference.samplers.pitman_yor.probes import ProbedKernel
from slu_prob.models.bayesian import SamplingTarget, Trace, compute_digest, select_spaced_indices
from slu_prob.models.bayesian.chains import Traces
from slu_prob.models.bayesian.target import Arrays
from slu_prob.models.lm.base import Labels, TokenLists, read_corpus
from slu_prob.models.lm.probes import locate_probes
from slu_prob.models.lm.restaurants import build_layers
from slu_prob.models.lm.simulation import compute_text_statistics
from slu_prob.models.lm.stream import as_stream

N_PROBES, PROBE_LENGTH = 8, 14
N_OBSERVED = 100  # texts per predictive check; simulation costs one Python call per word
UINT8_MAX = 255


class FranchiseLayout:
    """A corpus packed as a Chinese restaurant franchise.

    ``free`` masks the cells of each layer that are part of the sampler's state. ``fixed`` is the
    pair (discount, strength), with None for a value that is inferred.
    """

    def __init__(
        self,
        token_lists: TokenLists,
        labels: Labels | None,
        order: int,
        priors: PitmanYorPriors,
        fixed: tuple[float | None, float | None],
        probes: Sequence[Sequence[str]] | None,
    ) -> None:
        self._texts, self._order, self._priors = list(token_lists), order, priors
        self.corpus = corpus = read_corpus(self._texts, labels, order)
        self.models = list(map(corpus.ngrams.count_ngrams, corpus.subsets))
        trie = corpus.ngrams.trie
        self._franchise, bounds, self.free = pack_franchise(
            build_layers(self.models), trie.n_outcomes
        )
        self._kernel = PitmanYorKernel(bounds, *fixed)
        groups = ["pooled", "labels"] if corpus.labels else ["pooled"]
        self.layers = [f"{group} {n + 1}" for group in groups for n in range(self._order)]
        if probes is None:
            indices = select_spaced_indices(len(self._texts), N_PROBES)
            self._probe_names = [f"training text {index}" for index in indices]
            probes = [self._texts[index][:PROBE_LENGTH] for index in indices]
        else:
            self._probe_names = [
                f"{index}: {' '.join(probe)}" for index, probe in enumerate(probes)
            ]
        self._probes = as_stream(probes, corpus.vocabulary)

    def build_target(self) -> SamplingTarget[PitmanYorState, PitmanYorState]:
        corpus, problem = self.corpus, PitmanYorData(self._franchise, self._priors)
        probes = locate_probes(self._probes, corpus.ngrams.trie, self.models, self.free)
        init = build_pitman_yor_sampler(self._kernel, problem).init
        observed = [
            self._texts[index] for index in select_spaced_indices(len(self._texts), N_OBSERVED)
        ]
        return SamplingTarget(
            Sampler(init, ProbedKernel(self._kernel), (problem, probes)),
            label="Sampling the language models",
            extract_draw=lambda state: state,
            build_traces=self._build_traces,
            pack_state=self._pack_state,
            unpack_state=self._unpack_state,
            data_id=compute_digest(
                list(corpus.vocabulary), corpus.ngrams.stream, corpus.labels, corpus.subsets
            ),
            observed=compute_text_statistics(observed),
            n_observed=len(observed),
        )

    def _build_traces(self, info: Traces) -> dict[str, Trace]:
        inferred = [n for n in ("discount", "strength") if getattr(self._kernel, n) is None]
        traces = {n: Trace(info[n], "layer", self.layers) for n in [*inferred, "n_tables"]}
        traces |= {n: Trace(info[n], group="sample_stats") for n in ("lp", "acceptance_rate")}
        starts = self._probes.offsets[:-1]
        top_layers = range(self._order - 1, len(self.layers), self._order)
        for name, layer in zip(
            ["log_probability", "label_log_probability"], top_layers, strict=False
        ):
            log_probs = info["probes"][:, :, layer, : len(self._probes.values)].copy()
            log_probs[..., starts] = 0  # `<s>` is conditioned on, not predicted
            totals = np.add.reduceat(log_probs, starts, axis=-1)
            traces[name] = Trace(totals, "probe", self._probe_names, "predictions")
        return traces

    def _pack_state(self, state: PitmanYorState) -> Arrays:
        """Pack table counts at one byte per free cell, with counts of 255 or more in ``large``."""
        tables, _, discount, strength = jax.device_get(state)
        tables = tables[tables > 0]
        small, large = tables.clip(max=UINT8_MAX).astype(np.uint8), tables[tables >= UINT8_MAX]
        return {"small": small, "large": large, "discount": discount, "strength": strength}

    def _unpack_state(self, arrays: Arrays) -> PitmanYorState:
        layers = get_free_layers(jax.device_get(self._franchise))
        sizes = np.array([len(layer.parents) for layer in layers])
        flat = arrays["small"].astype(np.int32)
        flat[flat == UINT8_MAX] = arrays["large"]
        by_layer = np.split(flat, sizes.cumsum()[:-1])
        customers = add_child_tables(
            layers, [layer.observed for layer in layers], lambda k, _: by_layer[k]
        )
        counts = np.zeros((2, *self._franchise.parents.shape), np.int32)
        counts[:, np.arange(counts.shape[2]) < sizes[:, None]] = flat, np.concatenate(customers)
        return PitmanYorState(*jax.device_put([*counts, arrays["discount"], arrays["strength"]]))
