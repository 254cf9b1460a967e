"""Downloads of a fake ATIS corpus from a loopback server."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from slu_prob.data import DataError, Record, fetch_corpus, load_corpus, read_records
from slu_prob.data.corpora import sources

FILES = {"test/seq.in": b"to Rome\n", "test/label": b"fly\n", "train/seq.in": b"hello\n"}
EXPECTED = [Record(text="to Rome", intent="fly")]


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path.removeprefix("/owner/repo/abc/"))
        self.send_response(404 if body is None else 200)
        self.end_headers()
        self.wfile.write(body or b"")


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    table = [
        sources.CorpusFile(
            f"atis/{name}", "owner/repo", "abc", name, hashlib.sha256(body).hexdigest()
        )
        for name, body in FILES.items()
    ]
    monkeypatch.setattr(sources, "list_sources", lambda: table)
    monkeypatch.setattr(sources, "user_cache_path", lambda name: tmp_path)
    monkeypatch.delenv("SLU_PROB_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.files, server.requests = dict(FILES), []
        monkeypatch.setenv("SLU_PROB_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_split_downloads_only_its_files_once(server):
    assert load_corpus("atis", "test") == list(read_records("corpus:atis/test")) == EXPECTED
    assert server.requests == ["/owner/repo/abc/test/seq.in", "/owner/repo/abc/test/label"]


def test_a_corrupt_cached_file_is_downloaded_again():
    (fetch_corpus("atis") / "test/label").write_text("walk\n")
    assert load_corpus("atis", "test") == EXPECTED


@pytest.mark.parametrize(("body", "cause"), [(b"to Oslo\n", "SHA256"), (None, "404")])
def test_a_failed_download_is_reported_and_not_cached(server, tmp_path, body, cause):
    server.files["test/seq.in"] = body
    with pytest.raises(DataError, match=rf"seq\.in: download failed: .*{cause}.*\Z"):
        fetch_corpus("atis")
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_local_directory_is_verified_and_never_downloaded_into(server, monkeypatch):
    directory = fetch_corpus("atis")
    server.requests.clear()
    monkeypatch.setenv("SLU_PROB_DATA", str(directory.parent))
    assert load_corpus("atis", "test") == EXPECTED
    (directory / "test/label").write_text("walk\n")
    with pytest.raises(DataError, match="label: its sha256"):
        load_corpus("atis", "test")
    (directory / "test/label").unlink()
    with pytest.raises(DataError, match="label: No such file"):
        load_corpus("atis", "test")
    assert server.requests == []


@pytest.mark.parametrize(
    ("path", "choice"),
    [("corpus:attis/test", "atis, snips"), ("corpus:atis/dev", "valid"), ("corpus:atis", "train")],
)
def test_unknown_names_list_the_choices(path, choice):
    with pytest.raises(DataError, match=f"choose from .*{choice}"):
        list(read_records(path))
