"""The joint density, with topics and level weights integrated out, and the hyperparameter step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaln
from jax.scipy.stats import norm
from jaxtyping import Float, Int

from slu_prob.inference.mcmc.slice_sampling import slice_sample
from slu_prob.inference.runtime.numerics import log_beta, log_rising
from slu_prob.inference.samplers.ncrp.corpus import CorpusLayout, PackedCorpus
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior, count_restaurants, log_seating
from slu_prob.inference.samplers.ncrp.state import Hyperparameters, TreeNodes, TreeState


class LogNormal(NamedTuple):
    """A log-normal prior, truncated below at ``minimum``."""

    median: float
    scale: float
    minimum: float = 0.0

    def log_density(self, log_value: Array) -> Array:
        centre, bound = jnp.log(self.median), jnp.log(self.minimum)
        density = norm.logpdf(log_value, centre, self.scale) - norm.logsf(bound, centre, self.scale)
        return jnp.where(log_value > bound - 1e-6, density, -jnp.inf)  # exp and log both round


class Hyperpriors(NamedTuple):
    """The prior of each hyperparameter, or None if it is fixed."""

    alpha: LogNormal | None
    eta: LogNormal | None
    gamma: LogNormal | None


class CountHistograms(NamedTuple):
    """Counts of counts: the sufficient statistics of the tokens for the joint density."""

    cells: Int[Array, "level count"]  # (word, node) pairs with each count
    levels: Int[Array, "level count"]  # documents with each count at each level
    lengths: Int[Array, " count"]  # documents of each length


def compute_histograms(
    state: TreeState, corpus: PackedCorpus, layout: CorpusLayout
) -> CountHistograms:
    paths, _, levels = state.assignment
    depth, token_mask, by_document = paths.shape[1], corpus.repeats > 0, state.level_counts
    count = state.word_counts[corpus.words, paths[corpus.document[:, None], levels]]
    tokens = (
        jnp.zeros((depth, layout.max_frequency), int).at[levels, count].add(token_mask.astype(int))
    )
    return CountHistograms(
        cells=tokens // jnp.maximum(jnp.arange(layout.max_frequency), 1),
        levels=jnp.zeros((depth, layout.max_length), int).at[jnp.arange(depth), by_document].add(1),
        lengths=jnp.bincount(by_document.sum(axis=1), length=layout.max_length),
    )


def log_joint(
    state: TreeState,
    histograms: CountHistograms,
    corpus: PackedCorpus,
    seating: SeatingPrior,
    priors: Hyperpriors,
) -> Array:
    """Return log p(words, levels, paths, labels, logs of the inferred hyperparameters).

    Parameters
    ----------
    state : TreeState
        The assignment, its counts and the hyperparameters.
    histograms : CountHistograms
        The result of `compute_histograms` for ``state``.
    corpus : PackedCorpus
        The documents.
    seating : SeatingPrior
        The prior over labels and paths.
    priors : Hyperpriors
        The hyperpriors.

    Returns
    -------
    Array of shape ()
    """
    hyper, nodes, labels = state.hyper, state.nodes, state.label_counts
    concentration = jnp.asarray(seating.label_concentration)
    factorials = [
        (histogram * _log_gamma_of_count(jnp.arange(histogram.shape[-1]))).sum()
        for histogram in (histograms.cells, histograms.levels, -histograms.lengths)
    ]
    terms = [
        _compute_word_terms(hyper.eta, histograms, nodes, corpus.n_words).sum(),
        _compute_level_term(hyper.alpha, histograms),
        sum(factorials) - _log_gamma_of_count(nodes.total).sum(),
        *log_seating(nodes, count_restaurants(nodes, seating, len(labels)), seating, hyper.gamma),
        log_rising(concentration, labels).sum(),
        -log_rising(concentration * seating.n_labels, labels.sum()),
        *(p.log_density(jnp.log(x)).sum() for p, x in zip(priors, hyper, strict=True) if p),
    ]
    return jnp.stack(terms).sum()


def draw_hyperparameters(
    key: Array,
    state: TreeState,
    histograms: CountHistograms,
    corpus: PackedCorpus,
    seating: SeatingPrior,
    priors: Hyperpriors,
) -> Hyperparameters:
    """Take a slice-sampling step on the log of each inferred hyperparameter."""
    alpha_key, eta_key, gamma_key = jax.random.split(key, 3)
    alpha, eta, gamma = state.hyper
    alpha_prior, eta_prior, gamma_prior = priors

    if alpha_prior:

        def draw_alpha(level: Array, alpha: Array) -> Array:
            def log_alpha_density(x: Array) -> Array:
                candidate = alpha.at[level].set(jnp.exp(x[0]))
                return _compute_level_term(candidate, histograms) + alpha_prior.log_density(x)

            level_key = jax.random.fold_in(alpha_key, level)
            log_alpha = slice_sample(level_key, log_alpha_density, jnp.log(alpha[level, None]))
            return alpha.at[level].set(jnp.exp(log_alpha[0]))

        alpha = lax.fori_loop(0, len(alpha), draw_alpha, alpha)

    if eta_prior:

        def log_eta_density(x: Array) -> Array:
            words = _compute_word_terms(jnp.exp(x), histograms, state.nodes, corpus.n_words)
            return words + eta_prior.log_density(x)

        eta = jnp.exp(slice_sample(eta_key, log_eta_density, jnp.log(eta)))

    if gamma_prior:
        restaurants = count_restaurants(state.nodes, seating, len(state.label_counts))

        def log_gamma_density(x: Array) -> Array:
            paths, _ = log_seating(state.nodes, restaurants, seating, jnp.exp(x[0]))
            return paths + gamma_prior.log_density(x)

        gamma = jnp.exp(slice_sample(gamma_key, log_gamma_density, jnp.log(gamma[None]))[0])

    return Hyperparameters(alpha, eta, gamma)


# A rising factorial is (n − 1)! / B(base, n). The factorials are large and depend on no
# hyperparameter, so the terms below omit them, which avoids most of the rounding error.


def _log_gamma_of_count(n: Array) -> Array:
    return gammaln(jnp.maximum(n, 1))


def _log_rising_remainder(base: Array, n: Array) -> Array:
    return jnp.where(n > 0, -log_beta(base, jnp.maximum(n, 1)), 0)


def _sum_over_counts(base: Array, histogram: Array) -> Array:
    remainder = _log_rising_remainder(base[..., None], jnp.arange(histogram.shape[-1]))
    return (histogram * remainder).sum(axis=-1)


def _compute_word_terms(
    eta: Array, histograms: CountHistograms, nodes: TreeNodes, n_words: Array
) -> Float[Array, " level"]:
    totals = _log_rising_remainder(n_words * eta[nodes.level], nodes.total)
    return _sum_over_counts(eta, histograms.cells) - jax.ops.segment_sum(
        totals, nodes.level, len(eta)
    )


def _compute_level_term(alpha: Array, histograms: CountHistograms) -> Array:
    levels = _sum_over_counts(alpha, histograms.levels).sum()
    return levels - _sum_over_counts(alpha.sum(), histograms.lengths)
