"""The batch and block sizes that suit each kind of device.

A CPU is fastest on blocks that fit its cache, and an accelerator on few, large calls.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import jax

from slu_prob.inference.runtime.devices import get_default_device


@jax.tree_util.register_static
@dataclass(frozen=True)
class DeviceProfile:
    """Every setting that depends on the kind of device. In a pytree it is a static node.

    Attributes
    ----------
    batches_chains : bool
        Whether the MCMC chains of one device run under `jax.vmap`, and not in threads.
    merges_training_batches : bool
        Whether a gradient step takes several batches.
    chain_batch_values : int
        Steps times sequences times states in a batch of a linear-chain recursion.
    decoding_batch_positions : int or None
        Steps times sequences in a tagger's decoding batch. With None, each tagger chooses.
    ngram_window_sizes : tuple of int
        The numbers of words that n-gram scoring is compiled for, in increasing order.
    boosting_tile : tuple of int
        The examples, and the cells of each, that one scatter of boosting handles.
    tree_block_scale : int
        The factor by which the topic tree's largest block exceeds its base size.
    min_seating_block : int
        The minimum number of customers that the HMM seats at once.
    max_gamma_block : int
        The maximum number of gamma variates that the Pitman-Yor kernel draws at once.
    max_stirling_strip : int
        The maximum number of table counts that the Stirling recursion advances at once.
    """

    batches_chains: bool
    merges_training_batches: bool
    chain_batch_values: int
    decoding_batch_positions: int | None
    ngram_window_sizes: tuple[int, ...]
    boosting_tile: tuple[int, int]
    tree_block_scale: int
    min_seating_block: int
    max_gamma_block: int
    max_stirling_strip: int


CPU_PROFILE = DeviceProfile(
    batches_chains=False,
    merges_training_batches=False,
    chain_batch_values=2**19,
    decoding_batch_positions=None,
    ngram_window_sizes=(64, 1024, 16384),
    boosting_tile=(32, 16),
    tree_block_scale=1,
    min_seating_block=1,
    max_gamma_block=4096,
    max_stirling_strip=512,
)
ACCELERATOR_PROFILE = DeviceProfile(
    batches_chains=True,
    merges_training_batches=True,
    chain_batch_values=2**26,
    decoding_batch_positions=2**16,
    ngram_window_sizes=(*CPU_PROFILE.ngram_window_sizes, 2**19),
    boosting_tile=(1024, 64),
    tree_block_scale=64,
    min_seating_block=2**18,
    max_gamma_block=sys.maxsize,
    max_stirling_strip=sys.maxsize,
)

_profile_by_platform = {"cpu": CPU_PROFILE}


def get_device_profile() -> DeviceProfile:
    """Return the default device's profile. Call it outside compiled code, which would cache it."""
    return _profile_by_platform.get(get_default_device().platform, ACCELERATOR_PROFILE)


@contextmanager
def simulate_accelerator() -> Iterator[None]:
    """Use the accelerator's profile on the CPU within the ``with`` block, in every thread."""
    previous, _profile_by_platform["cpu"] = _profile_by_platform["cpu"], ACCELERATOR_PROFILE
    try:
        yield
    finally:
        _profile_by_platform["cpu"] = previous
