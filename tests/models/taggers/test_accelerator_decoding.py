"""Decoding with accelerator batch sizes, simulated on the CPU."""

import numpy as np
import pytest

from slu_prob import example
from slu_prob.inference.runtime.profile import simulate_accelerator
from slu_prob.models.taggers import SemiCRFTagger
from slu_prob.models.taggers.packing import pack_tokens


def test_a_gpu_gets_one_batch_and_a_single_utterance_one_sequence():
    lengths = np.full(4096, 9)
    assert len(pack_tokens(lengths)) > 20
    with simulate_accelerator():
        assert len(pack_tokens(lengths)) == 1
        assert pack_tokens(lengths[:1]).shape == (1, 16, 1)


@pytest.mark.full
def test_accelerator_batches_give_the_same_spans():
    records = list(example.utterances())[:60]
    tagger, texts = SemiCRFTagger(random_state=0).fit(records), [r.text for r in records]
    cpu_spans = [span for spans in tagger.predict_spans(texts) for span in spans]
    with simulate_accelerator():
        gpu_spans = [span for spans in tagger.predict_spans(texts) for span in spans]
    assert cpu_spans
    assert [span[:3] for span in gpu_spans] == [span[:3] for span in cpu_spans]
    np.testing.assert_allclose([s[3] for s in gpu_spans], [s[3] for s in cpu_spans], atol=1e-4)
