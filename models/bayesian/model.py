"""Base class of the generative models: simulation, checks, and ArviZ and NumPyro interfaces."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from slu_prob.models.base import as_seed, check_count
from slu_prob.models.base.concurrency import map_jobs
from slu_prob.models.bayesian.checks import PredictiveCheck, Sensitivity
from slu_prob.models.bayesian.fitting import SampledModel
from slu_prob.models.bayesian.target import FitArgs, as_lists
from slu_prob.models.bayesian.traces import Trace, as_datatree
from slu_prob.models.progress import start_task

if TYPE_CHECKING:
    from numpyro.infer import MCMC
    from xarray import DataTree

    from slu_prob.inference.mcmc.numpyro_adapter import GibbsKernel

type Seed = int | np.random.RandomState | None
N_REPLICATES = 100


class BayesianModel(SampledModel):
    """Sampled model that can also simulate data.

    In every method, ``*data`` is the positional arguments of the model's ``fit``.
    """

    @abstractmethod
    def _compute_statistics(self, *data: Any, **kwargs: Any) -> dict[str, float]:
        """Return named statistics of observed or simulated data. The model need not be fitted."""

    @abstractmethod
    def _simulate_posterior(
        self, generator: np.random.Generator, n_texts: int, draw: int
    ) -> FitArgs:
        """Simulate data given one stored draw. Draws are indexed chain by chain."""

    @abstractmethod
    def _make_prior_simulator(
        self, *data: Any, **kwargs: Any
    ) -> Callable[[np.random.Generator, int], FitArgs]:
        """Return a simulator with the vocabulary and labels of ``data``.

        Each call of the simulator uses a new draw from the prior.
        """

    @abstractmethod
    def _get_alternative_priors(self) -> dict[str, dict[str, Any]]:
        """Return plausible alternative priors, as parameter overrides by name."""

    def simulate(self, n_texts: int = 10, random_state: Seed = None) -> FitArgs:
        """Simulate data from one randomly chosen stored draw.

        Parameters
        ----------
        n_texts : int
            Number of texts to simulate.
        random_state : int, RandomState or None
            Seed of the simulation.

        Returns
        -------
        tuple
            Positional arguments for ``fit``.
        """
        self._require_fitted()
        check_count("n_texts", n_texts)
        generator = _make_generator(random_state)
        return self._simulate_posterior(
            generator, n_texts, int(generator.integers(self._count_stored_draws()))
        )

    def simulate_prior(self, *data: Any, n_texts: int = 10, random_state: Seed = None) -> FitArgs:
        """Simulate data from one draw of the prior. The model need not be fitted.

        Parameters
        ----------
        *data
            Arguments of ``fit``, which define the vocabulary and the labels.
        n_texts : int
            Number of texts to simulate.
        random_state : int, RandomState or None
            Seed of the simulation.

        Returns
        -------
        tuple
            Positional arguments for ``fit``.
        """
        check_count("n_texts", n_texts)
        return self._make_prior_simulator(*data)(_make_generator(random_state), n_texts)

    def prior_predictive_check(
        self, *data: Any, n_replicates: int = N_REPLICATES, random_state: Seed = 0
    ) -> PredictiveCheck:
        """Compare statistics of ``data`` with those of data simulated from the prior.

        Parameters
        ----------
        *data
            Arguments of ``fit``. The model need not be fitted.
        n_replicates : int
            Number of simulated data sets.
        random_state : int, RandomState or None
            Seed of the simulation.

        Returns
        -------
        PredictiveCheck
            Statistics of up to 200 evenly spaced texts, and of replicates of that size.
        """
        check_count("n_replicates", n_replicates)
        data, generator = as_lists(data), _make_generator(random_state)
        target, simulate = self._build_target(*data), self._make_prior_simulator(*data)
        replicates = [
            self._compute_statistics(*simulate(generator, target.n_observed))
            for _ in range(n_replicates)
        ]
        return PredictiveCheck.from_replicates(target.observed, replicates)

    def posterior_predictive_check(
        self, n_replicates: int = N_REPLICATES, random_state: Seed = 0
    ) -> PredictiveCheck:
        """Compare statistics of the training data with those of data simulated from the draws.

        Parameters
        ----------
        n_replicates : int
            Number of simulated data sets, divided evenly among the stored draws.
        random_state : int, RandomState or None
            Seed of the simulation.

        Returns
        -------
        PredictiveCheck
            Statistics of up to 200 evenly spaced training texts, and of replicates of that size.
        """
        self._require_fitted()
        check_count("n_replicates", n_replicates)
        generator, n_texts = _make_generator(random_state), self.observed_["n_texts"]
        n_draws = self._count_stored_draws()
        replicates = [
            self._compute_statistics(
                *self._simulate_posterior(generator, n_texts, i * n_draws // n_replicates)
            )
            for i in range(n_replicates)
        ]
        return PredictiveCheck.from_replicates(self.observed_["statistics"], replicates)

    def prior_sensitivity(
        self, *data: Any, priors: Mapping[str, Mapping[str, Any]] | None = None
    ) -> Sensitivity:
        """Fit clones under the current prior and under alternatives, and compare the posteriors.

        Parameters
        ----------
        *data
            Arguments of ``fit``.
        priors : mapping of str to mapping, optional
            Parameter overrides for each named alternative. By default, the model chooses a few.

        Returns
        -------
        Sensitivity
            Shifts of the posterior mean of every traced variable and probe, largest first.
        """
        data = as_lists(data)
        alternatives = self._get_alternative_priors() if priors is None else priors
        models = [clone(self).set_params(**settings) for settings in ({}, *alternatives.values())]
        advance = start_task("Fitting under each prior", len(models))
        baseline, *others = map_jobs(lambda model: model.fit(*data).traces, models, advance)
        return Sensitivity.from_traces(baseline, dict(zip(alternatives, others, strict=True)))

    def to_datatree(
        self, *data: Any, log_likelihood: bool = False, posterior_predictive: bool = False
    ) -> "DataTree":
        """Return the traces in ArviZ's format.

        Parameters
        ----------
        *data
            Training data, required if and only if ``log_likelihood`` is True.
        log_likelihood : bool
            Whether to add the pointwise log-likelihood, which reruns the chains.
        posterior_predictive : bool
            Whether to add the statistics of simulated and of observed data.

        Returns
        -------
        xarray.DataTree
            The groups posterior, sample_stats and predictions, plus those requested. Default probes
            are identified by their index in the training data, and their text is not stored.
        """
        if log_likelihood != bool(data):
            raise ValueError(
                "log_likelihood=True needs the training data; otherwise `data` must be empty"
            )
        tree = as_datatree(self._replay_chains(*data) if log_likelihood else self.traces)
        if posterior_predictive:
            from xarray import Dataset

            n_chains = self.chains_["n_chains"]
            check = self.posterior_predictive_check(n_chains * max(N_REPLICATES // n_chains, 1))
            simulated = {n: Trace(x.reshape(n_chains, -1)) for n, x in check.simulated.items()}
            tree["posterior_predictive"] = as_datatree(simulated)["posterior"].to_dataset()
            tree["observed_data"] = Dataset(check.observed)
        tree.attrs.update({name: self.chains_[name] for name in ("n_sweeps", "n_warmup")})
        return tree

    def mcmc_kernel(self, *data: Any, capacity: int = 512) -> "GibbsKernel[Any]":
        """Return this model's Gibbs kernel, for `numpyro.infer.MCMC`.

        Parameters
        ----------
        *data
            Arguments of ``fit``.
        capacity : int
            Number of node slots of a topic tree. Other models have a fixed size and ignore it.

        Returns
        -------
        GibbsKernel
        """
        from slu_prob.inference.mcmc.numpyro_adapter import GibbsKernel

        check_count("capacity", capacity)
        return GibbsKernel(self._build_target(*data).sampler, capacity)

    def from_mcmc(self, mcmc: "MCMC", *data: Any) -> "DataTree":
        """Convert NumPyro samples to the variable names and groups of `to_datatree`.

        Parameters
        ----------
        mcmc : numpyro.infer.MCMC
            A completed run of `mcmc_kernel`.
        *data
            The data that was passed to `mcmc_kernel`.

        Returns
        -------
        xarray.DataTree
        """
        info = {n: np.asarray(x) for n, x in mcmc.get_samples(group_by_chain=True).items()}
        return as_datatree(self._build_target(*data).build_traces(info))

    def _count_stored_draws(self) -> int:
        return int(self.chains_["n_chains"] * self.chains_["n_stored"])


def _make_generator(random_state: Seed) -> np.random.Generator:
    return np.random.default_rng(as_seed(random_state))
