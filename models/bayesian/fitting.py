"""Fitting, extending and replaying the chains of a Bayesian model."""

from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from sklearn.base import clone

from slu_prob.data import DataError
from slu_prob.inference.mcmc.driver import Schedule
from slu_prob.inference.runtime import devices
from slu_prob.models.base import Model, as_seed, check_count
from slu_prob.models.bayesian.chains import ChainLog, run_chains
from slu_prob.models.bayesian.checkpointing import open_logs
from slu_prob.models.bayesian.target import SamplingTarget, compute_digest
from slu_prob.models.bayesian.traces import Trace

# Parameters that may change between `fit` and `extend`.
_MUTABLE_PARAMETERS = "n_sweeps", "n_warmup", "n_stored", "random_state"


class SamplingResult[Draw](NamedTuple):
    """Each chain's stored draws, the seed, and the fitted attributes that `_store_result` sets."""

    draws: list[list[Draw]]
    seed: int
    fitted: dict[str, Any]


class SampledModel(Model, ABC):
    """Model that is fitted by MCMC.

    In every method, ``*data`` is the positional arguments of the model's ``fit``.

    Attributes
    ----------
    traces_ : dict of str to ndarray
        Values of each traced variable, with shape (n_chains, n_draws, ...).
    axes_ : dict of str to dict
        Dimension name, labels and ArviZ group of each traced variable.
    chains_ : dict
        Seed, sweep counts, data digest, parameters of the fit, and each chain's last state.
    observed_ : dict
        Statistics of the training data, and the number of texts that they cover.
    """

    n_sweeps: int
    n_warmup: int | None
    n_chains: int
    n_stored: int
    random_state: int | np.random.RandomState | None

    traces_: dict[str, np.ndarray]
    axes_: dict[str, dict[str, Any]]
    chains_: dict[str, Any]
    observed_: dict[str, Any]

    @abstractmethod
    def _build_target(self, *data: Any, **kwargs: Any) -> SamplingTarget[Any, Any]:
        """Return the posterior given ``data``. The model need not be fitted and is not modified."""

    @property
    def traces(self) -> dict[str, Trace]:
        """Traces of all variables over the sweeps after warm-up. ArviZ is not required."""
        self._require_fitted()
        return {name: Trace(values, **self.axes_[name]) for name, values in self.traces_.items()}

    def extend(self, *data: Any, n_sweeps: int) -> Self:
        """Continue every chain for additional sweeps.

        Parameters
        ----------
        *data
            The training data that was passed to ``fit``.
        n_sweeps : int
            Number of additional sweeps per chain.

        Returns
        -------
        self

        Notes
        -----
        The traces equal those of one longer run. So do the stored draws, unless that run would have
        stored one during the earlier sweeps; then they are evenly spaced over the new sweeps.
        """
        self._require_fitted()
        check_count("n_sweeps", n_sweeps)
        total = self.chains_["n_sweeps"] + n_sweeps
        extended = clone(self).set_params(n_sweeps=total, random_state=self.chains_["seed"])
        extended._continued = self
        _, fitted = extended.fit(*data).export_state()
        self._reset_fitted_state()
        self.__dict__.update(fitted, n_sweeps=total)
        return self

    def _run_chains[State, Draw](self, target: SamplingTarget[State, Draw]) -> SamplingResult[Draw]:
        """Run the chains, resuming from a checkpoint or from the model being extended, if any."""
        schedule = self._build_schedule()
        seed = int(devices.broadcast_from_first_host(np.uint32(as_seed(self.random_state))))
        chains: dict[str, Any] = {
            "seed": seed,
            "n_chains": self.n_chains,
            "n_sweeps": schedule.n_sweeps,
            "n_warmup": schedule.n_warmup,
            "data_id": target.data_id,
        }
        parameters = deepcopy(self.get_params(deep=False) | {"random_state": seed})
        identity = chains | {"parameters": _select_fixed_parameters(parameters)}
        if not devices.is_same_on_all_hosts(compute_digest(identity)):
            raise DataError("every host must fit the same data with the same settings")
        previous = self._get_previous_model(target, schedule)
        n_completed = previous.chains_["n_sweeps"] if previous else 0
        if schedule.stored_sweeps[0] <= n_completed:
            schedule = replace(schedule, n_warmup=n_completed)

        with jax.enable_x64(False):
            logs = open_logs(target, self.n_chains, (identity, schedule.stored_sweeps, n_completed))
            for log, arrays in zip(
                logs, previous.chains_["ends"] if previous else (), strict=False
            ):
                log.resume_point = log.resume_point or (n_completed, target.unpack_state(arrays))
            traces = target.build_traces(
                run_chains(target.sampler, schedule, seed, logs, target.label)
            )
            final_states = [
                target.pack_state(log.resume_point[1])
                for log in logs
                if log.resume_point and target.keeps_state
            ]

        values = {name: trace.values for name, trace in traces.items()}
        if previous:
            n_retained = schedule.n_sweeps - self._build_schedule().n_warmup
            values = {
                n: np.hstack([previous.traces_[n], x])[:, -n_retained:] for n, x in values.items()
            }
        chains |= {"n_stored": len(logs[0].draws), "parameters": parameters, "ends": final_states}
        fitted = {
            "traces_": values,
            "axes_": {
                name: {"dimension": t.dimension, "labels": list(t.labels), "group": t.group}
                for name, t in traces.items()
            },
            "chains_": chains,
            "observed_": {"statistics": target.observed, "n_texts": target.n_observed},
        }
        return SamplingResult([log.draws for log in logs], seed, fitted)

    def _store_result(self, result: SamplingResult[Any]) -> None:
        self.__dict__.update(result.fitted)

    def _get_previous_model(
        self, target: SamplingTarget[Any, Any], schedule: Schedule
    ) -> "SampledModel | None":
        """Return the model that `extend` continues, or None to run the chains from the start.

        A model cannot be continued if it lacks its last states or some of the required traces.
        """
        previous: SampledModel | None = vars(self).get("_continued")
        if previous is None:
            return None
        previous._check_same_target(target)
        has_traces = previous.chains_["n_warmup"] <= schedule.n_warmup
        return previous if has_traces and previous.chains_["ends"] else None

    def _replay_chains(self, *data: Any) -> dict[str, Trace]:
        """Rerun the chains, and return the traces with each training item's log-likelihood."""
        self._require_fitted()
        target = self._build_target(*data)
        self._check_same_target(target)
        if target.log_likelihood is None:
            raise ValueError(f"a {type(self).__name__} has no pointwise log-likelihood")
        seed, n_sweeps, n_warmup = (self.chains_[n] for n in ("seed", "n_sweeps", "n_warmup"))
        generators = np.random.default_rng(seed).spawn(self.n_chains)
        logs = [
            ChainLog(partial(_evaluate_log_likelihood, target.log_likelihood, generator))
            for generator in generators
        ]
        schedule = Schedule(n_sweeps, n_warmup, n_stored=n_sweeps)
        info = run_chains(target.sampler, schedule, seed, logs, "Finding pointwise likelihoods")
        values = np.array([log.draws for log in logs])
        return target.build_traces(info) | {"text": Trace(values, "item", group="log_likelihood")}

    def _log_likelihood(self, *data: Any) -> np.ndarray:
        """Return the log-likelihood of each training item, with shape (chain, draw, item)."""
        return self._replay_chains(*data)["text"].values

    def _build_schedule(self) -> Schedule:
        for name in "n_sweeps", "n_chains", "n_stored":
            check_count(name, getattr(self, name))
        n_warmup = self.n_sweeps // 2 if self.n_warmup is None else self.n_warmup
        check_count("n_warmup", n_warmup, minimum=0)
        return Schedule(self.n_sweeps, n_warmup, self.n_stored)

    def _check_same_target(self, target: SamplingTarget[Any, Any]) -> None:
        self._check_parameters_unchanged()
        if target.data_id != self.chains_["data_id"]:
            raise DataError(
                "`data` differs from the training data; pass the same items in the same order"
            )

    def _check_parameters_unchanged(self) -> None:
        """Raise ValueError if a fixed parameter has changed since the fit.

        Values are compared by digest, so a list equals a tuple of the same items.
        """
        message = "the settings have changed since this model was fitted"
        if (original := self.chains_["parameters"]) is None:  # not recorded in the model file
            raise ValueError(f"{message}: fit it again")
        changes = [
            f"{name} was {original[name]!r} and is {value!r}"
            for name, value in _select_fixed_parameters(self.get_params(deep=False)).items()
            if compute_digest(value) != compute_digest(original[name])
        ]
        if changes:
            raise ValueError(f"{message} ({'; '.join(changes)}): restore them, or fit it again")


def _select_fixed_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters that must not change between a fit and its continuation."""
    return {name: value for name, value in parameters.items() if name not in _MUTABLE_PARAMETERS}


def _evaluate_log_likelihood(
    log_likelihood: Any, generator: np.random.Generator, state: Any
) -> np.ndarray:
    return np.asarray(log_likelihood(state, generator), np.float32)
