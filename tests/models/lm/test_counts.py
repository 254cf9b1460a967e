import numpy as np
import pytest

from slu_prob.models.lm.counts import _sort_selected


@pytest.mark.parametrize("key_bits", [3, 53, 54, 62], ids="{} bits".format)
def test_keys_sort_whether_or_not_their_indices_fit_in_the_unused_bits(key_bits):
    rng = np.random.default_rng(0)
    keys, is_chosen = rng.integers(1 << key_bits, size=1000), rng.random(1000) < 0.8
    sorted_keys, indices = _sort_selected(keys, is_chosen)
    assert sorted_keys.tolist() == sorted(keys[is_chosen]) == keys[indices].tolist()
    assert sorted(indices) == np.flatnonzero(is_chosen).tolist()
