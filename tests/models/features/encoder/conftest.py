import pytest
from support import tiny_bert

from slu_prob.models import SentenceEncoder
from slu_prob.models.features.encoder import model


@pytest.fixture
def model_directory(tmp_path):
    return tiny_bert.write_model(tmp_path / "bert")


@pytest.fixture
def encoder(model_directory):
    return SentenceEncoder(model_directory).fit()


@pytest.fixture
def encoded_inputs(monkeypatch):
    """The token lists passed to the transformer."""
    inputs, pack = [], model.pack_texts
    monkeypatch.setattr(
        model, "pack_texts", lambda token_lists: inputs.extend(token_lists) or pack(token_lists)
    )
    return inputs
