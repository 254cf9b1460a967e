"""The HMM's posterior as NumPyro models, with user-defined priors on the concentrations."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import Distribution, LogNormal, constraints

from slu_prob.inference.samplers.hmm import numpyro_models as hmm_numpyro
from slu_prob.inference.samplers.hmm.numpyro_models import SEATING
from slu_prob.models.taggers.hmm.problem import HMMProblem


class GibbsBlock:
    """The HMM as a Gibbs block of `numpyro.infer.HMCGibbs`.

    NUTS updates the concentrations, and `step` updates the rows, hidden tags and table counts.

    Attributes
    ----------
    sites : tuple of str
        The ``gibbs_sites`` argument of `HMCGibbs`.
    labels : dict of str to sequence of str
        The label of each element of each ``<level>_concentration``.
    """

    sites = (SEATING,)

    def __init__(self, problem: HMMProblem) -> None:
        self._problem = problem
        self.labels: dict[str, Sequence[str]] = {
            level.name: level.groups.labels for level in problem.concentrations
        }

    def model(self, **priors: Distribution) -> None:
        """Add the HMM's sites to the calling NumPyro model.

        Parameters
        ----------
        **priors : Distribution
            Each keyword is a ``<level>_concentration``, and becomes a site of that name. Its
            distribution is over one positive number, or one per entry of ``labels[name]``. Other
            levels keep the tagger's prior.
        """
        hmm_numpyro.collapsed_model(
            self._problem.data, _sample_log_concentrations(self._problem, priors)
        )

    def step(
        self, rng_key: Array, gibbs_sites: Mapping[str, Array], hmc_sites: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Run one Gibbs update. Pass this method as the ``gibbs_fn`` of `HMCGibbs`.

        Parameters
        ----------
        rng_key : Array
            PRNG key.
        gibbs_sites, hmc_sites : mapping of str to Array
            Current values of the Gibbs sites and the HMC sites.

        Returns
        -------
        dict of str to Array
            New values of the Gibbs sites.
        """
        data, log_concentration = (
            self._problem.data,
            _collect_log_concentrations(self._problem, hmc_sites),
        )
        return {
            SEATING: hmm_numpyro.update_seating(
                rng_key, data, gibbs_sites[SEATING], log_concentration
            )
        }


def full_model(problem: HMMProblem, /, **priors: Distribution) -> None:
    """Declare the concentrations and rows as NumPyro sites, with hidden tags marginalised."""
    traced = hmm_numpyro.model(problem.data, _sample_log_concentrations(problem, priors))
    for name, rows in problem.split_traced(traced).items():
        numpyro.deterministic(name, rows)


def _sample_log_concentrations(problem: HMMProblem, priors: Mapping[str, Distribution]) -> Array:
    """Sample a site for each level whose concentrations are inferred or listed in ``priors``."""
    names = [level.name for level in problem.concentrations]
    if unknown_names := sorted(set(priors) - set(names)):
        raise ValueError(
            f"unknown concentration {unknown_names[0]!r}; choose from {', '.join(names)}"
        )
    sites = {}
    for name, groups, _, (median, spread) in problem.concentrations:
        if name in priors or spread:
            prior = priors[name] if name in priors else LogNormal(np.log(median), spread)
            _check_prior(name, prior, len(groups.labels))
            expanded_prior = (
                prior if prior.event_shape else prior.expand([len(groups.labels)]).to_event(1)
            )
            sites[name] = numpyro.sample(name, expanded_prior)
    return _collect_log_concentrations(problem, sites)


def _check_prior(name: str, prior: object, size: int) -> None:
    if not isinstance(prior, Distribution) or prior.shape() not in [(), (size,)]:
        raise ValueError(f"{name} requires a NumPyro distribution of shape () or ({size},)")
    if prior.support in (constraints.real, constraints.real_vector):
        raise ValueError(f"{name} is positive, but its prior allows negative numbers")


def _collect_log_concentrations(problem: HMMProblem, sites: Mapping[str, Array]) -> Array:
    """Return all log concentrations. Levels absent from ``sites`` keep their fixed values."""
    log_concentration = problem.data.hierarchy.prior_mean
    for level in problem.concentrations:
        if level.name in sites:
            log_concentration = log_concentration.at[level.group_slice].set(
                jnp.log(sites[level.name])
            )
    return log_concentration
