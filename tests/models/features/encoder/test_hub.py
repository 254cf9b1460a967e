"""Downloads through the real client from a mock Hub on loopback, and of the real default model."""

import hashlib
import os
import resource
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants
from numpy.testing import assert_allclose, assert_equal
from support import tiny_bert
from tokenizers import Tokenizer, Truncation

from slu_prob import example
from slu_prob.models import SentenceEncoder
from slu_prob.models.features.encoder import EncoderError

REPOSITORY = "owner/tiny"
OPTIONAL_FILE = "config_sentence_transformers.json"
REQUIRED_FILES = [
    "config.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "tokenizer.json",
    "model.safetensors",
]
OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40
DISCONNECT = "disconnect"


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        repository, _, path = self.path.removeprefix("/").partition("/resolve/")
        revision, _, filename = path.partition("/")
        if repository != REPOSITORY:
            return self.send_reply(404, {"X-Error-Code": "RepoNotFound"})
        hub.requests.append((self.command, filename))
        commit = hub.main_commit if revision == "main" else revision
        hub.main_commit = hub.next_commit
        if hub.failures.get(filename) == DISCONNECT:
            return None
        if filename in hub.failures:
            return self.send_reply(hub.failures[filename], {})
        file = hub.directories[commit] / filename
        if not file.is_file():
            return self.send_reply(404, {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"})
        body = file.read_bytes()
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}
        return self.send_reply(200, headers, body)

    do_GET = do_HEAD

    def send_reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(model_directory, tmp_path, monkeypatch):
    """After its first request, the main branch moves from `main_commit` to `next_commit`."""
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.directories, server.failures, server.requests = {OLD_COMMIT: model_directory}, {}, []
        server.main_commit = server.next_commit = OLD_COMMIT
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 10,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", lambda seconds: None)  # the client's retry backoff
        huggingface_hub.close_session()  # a session reads the proxy variables once
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
        huggingface_hub.close_session()


def assert_download_equals(expected_encoder):
    downloaded = SentenceEncoder(REPOSITORY).fit()
    assert_equal(vars(downloaded) | {"model": None}, vars(expected_encoder) | {"model": None})


def list_downloads(hub):
    return [filename for method, filename in hub.requests if method == "GET"]


def test_only_required_files_are_downloaded_and_only_once(hub, model_directory, encoder):
    (model_directory / "unused.json").write_text("{}")
    for _ in range(2):
        assert_download_equals(encoder)
        assert list_downloads(hub) == REQUIRED_FILES


def test_all_files_come_from_one_commit(hub, model_directory, encoder, tmp_path):
    hub.directories[NEW_COMMIT] = shutil.copytree(model_directory, tmp_path / "new")
    tiny_bert.write_json(tmp_path / "new/sentence_bert_config.json", {"max_seq_length": 7})
    hub.next_commit = NEW_COMMIT
    assert_download_equals(encoder)
    assert SentenceEncoder(REPOSITORY).fit().max_tokens_ == 7


@pytest.mark.parametrize("has_optional_file", [False, True])
@pytest.mark.parametrize("offline_mode", [False, True])
def test_cached_model_loads_without_hub(
    hub, model_directory, encoder, monkeypatch, has_optional_file, offline_mode
):
    if has_optional_file:
        tiny_bert.write_json(model_directory / OPTIONAL_FILE, {"default_prompt_name": None})
    SentenceEncoder(REPOSITORY).fit()
    hub.failures = dict.fromkeys([*REQUIRED_FILES, OPTIONAL_FILE], DISCONNECT)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline_mode)
    assert_download_equals(encoder)


@pytest.mark.parametrize("failure", [DISCONNECT, 403, 404, 503])
def test_failed_request_for_optional_file_is_an_error(hub, model_directory, monkeypatch, failure):
    """This 404 lacks the Hub's error code, so it may come from a proxy or a partial mirror."""
    tiny_bert.write_json(model_directory / OPTIONAL_FILE, {"default_prompt_name": "query"})
    hub.failures[OPTIONAL_FILE] = failure
    with pytest.raises(EncoderError, match=rf"cannot download {OPTIONAL_FILE} .*{failure}.*\Z"):
        SentenceEncoder(REPOSITORY).fit()

    hub.failures.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(EncoderError, match=f"cannot download {OPTIONAL_FILE} .*offline mode"):
        SentenceEncoder(REPOSITORY).fit()

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with pytest.raises(EncoderError, match="default_prompt_name = 'query' is not supported"):
        SentenceEncoder(REPOSITORY).fit()
    assert "model.safetensors" not in list_downloads(hub)


@pytest.mark.parametrize("filename", REQUIRED_FILES)
def test_missing_required_file_is_named(hub, model_directory, filename):
    (model_directory / filename).unlink()
    with pytest.raises(EncoderError, match=f"^{REPOSITORY}/{filename}: no such file"):
        SentenceEncoder(REPOSITORY).fit()


@pytest.mark.parametrize(
    ("model", "cause"),
    [("owner/unknown", "Repository Not Found"), ("a/b/c", "Repo id"), (REPOSITORY, DISCONNECT)],
)
def test_unknown_or_unreachable_model_gives_one_line(hub, model, cause):
    hub.failures["config.json"] = DISCONNECT
    with pytest.raises(EncoderError, match=rf"^{model}: no such directory, and .*{cause}.*\Z"):
        SentenceEncoder(model).fit()


def test_full_disk_names_cache_directory(hub, encoder, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(EncoderError, match=r"model\.safetensors.*File too large") as error_info:
            SentenceEncoder(REPOSITORY).fit()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(tmp_path / "cache") in str(error_info.value)
    assert_download_equals(encoder)


@pytest.fixture
def require_real_hub(monkeypatch):
    # The client overflows when it connects with an HF_HUB_ETAG_TIMEOUT above 2**31 milliseconds.
    timeout = min(constants.HF_HUB_ETAG_TIMEOUT, 300)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", timeout)
    try:
        url = huggingface_hub.hf_hub_url(SentenceEncoder().model, "config.json")
        huggingface_hub.get_hf_file_metadata(url, timeout=timeout)
    except Exception as error:  # the client's errors have no other common base class
        stop = pytest.fail if os.environ.get("SLU_PROB_REQUIRE_HUB") else pytest.skip
        stop(f"the Hugging Face Hub is unreachable: {error}")


# Every 64th component of `encode_with_onnx`'s vector for each text.
ONNX_COMPONENTS = {
    "Something to cheer me up!": [-0.04892, 0.01725, 0.09233, -0.03447, -0.03199, -0.0162],
    "a war film": [-0.08425, 0.08347, 0.03301, -0.02457, 0.00108, -0.02456],
    "Amélie, 千と千尋 🎬": [-0.01024, -0.03221, -0.01532, -0.00567, -0.05898, -0.00712],
    "": [-0.11884, -0.07584, 0.00733, -0.08648, -0.05063, -0.04672],
}


@pytest.mark.usefixtures("require_real_hub")
def test_minilm_matches_recorded_onnx_vectors():
    vectors = SentenceEncoder().fit().transform(list(ONNX_COMPONENTS))
    assert vectors.shape == (len(ONNX_COMPONENTS), 384)
    assert_allclose(vectors[:, ::64], list(ONNX_COMPONENTS.values()), atol=5e-4)


def encode_with_onnx(texts):
    """Return unit vectors from the ONNX export of all-MiniLM-L6-v2, in single precision."""
    import onnxruntime

    def download_file(filename):
        return huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", filename)

    session = onnxruntime.InferenceSession(download_file("onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(download_file("tokenizer.json")).compile()
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text, padding=None, truncation=Truncation(256)).ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        vectors.append(mean / np.linalg.norm(mean))
    return np.array(vectors)


@pytest.mark.full
@pytest.mark.usefixtures("require_real_hub")
def test_minilm_matches_onnx_runtime():
    texts = [*ONNX_COMPONENTS, "a ghost ship " * 99]
    texts += [record.text for record in example.utterances()][::10]
    expected = encode_with_onnx(texts)
    recorded = list(ONNX_COMPONENTS.values())
    assert_allclose(recorded, expected[: len(recorded), ::64], atol=1e-5)
    assert_allclose(SentenceEncoder().fit().transform(texts), expected, atol=5e-4)
