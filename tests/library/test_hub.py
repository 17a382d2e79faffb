"""What is asked of the hub, with a mirror on loopback and a cache of the test's own."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants

from helpers import whispers
from vox_tts import LoadError, Synthesizer
from vox_tts.asr.whisper_models import open_whisper
from vox_tts.piper import DEFAULT_VOICE
from vox_tts.utils import hub

OLD, NEW = "0" * 40, "1" * 40


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """`serve` makes a folder the `main` of every repository. `asked` is the paths that were requested."""
    revisions = {}
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            revision = self.path.partition("/resolve/")[2].partition("/")[0]
            if revision not in revisions:
                revision = list(revisions)[-1]
            file = revisions[revision] / Path(self.path).name
            data = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if data else 404)
            self.send_header("x-repo-commit", revision)
            self.send_header("etag", hashlib.sha1(data).hexdigest())
            self.send_header("content-length", str(len(data)))
            if not data:
                self.send_header("x-error-code", "EntryNotFound")
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    def serve(folder, revision=OLD):
        revisions[revision] = Path(folder)
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # it keeps the address that it was made with
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(serve=serve, asked=asked, cache=tmp_path / "cache")
        server.shutdown()


def check_only_a_miss_asks(mirror, load, *filenames):
    load()
    for filename in filenames:
        (file,) = mirror.cache.glob(f"*/snapshots/**/{filename}")
        file.unlink()
        load()
        assert file.is_file()
    mirror.asked.clear()
    load()
    assert mirror.asked == []


def test_voxcpm2(mirror, standin):
    mirror.serve(standin)
    check_only_a_miss_asks(mirror, lambda: Synthesizer.load("ours/tiny", device="cpu").close(), "audiovae.pth")


@pytest.mark.slow
def test_piper(mirror):
    stem = f"en/en_US/ljspeech/medium/{DEFAULT_VOICE}"
    hub.download("rhasspy/piper-voices", f"{stem}.onnx.json")
    model = hub.download("rhasspy/piper-voices", f"{stem}.onnx")
    mirror.serve(model.parent)
    check_only_a_miss_asks(mirror, lambda: Synthesizer.load("piper").close(), model.name)


@pytest.mark.slow
def test_whisper(mirror, tmp_path):
    mirror.serve(whispers.fine_tuned(tmp_path / "whisper"))
    files = "model.safetensors", "tokenizer.json", "generation_config.json"
    check_only_a_miss_asks(mirror, lambda: open_whisper("ours/whisper", torch.device("cpu"), torch.float32), *files)


def test_a_cache_is_completed_from_its_own_revision_if_that_has_the_file(mirror, tmp_path):
    for revision, names in (OLD, "ab"), (NEW, "abc"):
        folder = tmp_path / revision
        folder.mkdir()
        for name in names:
            (folder / name).write_text(revision)
        mirror.serve(folder, revision)
        assert hub.download("ours/model", "a").read_text() == OLD
    assert hub.download("ours/model", "b").read_text() == OLD
    assert hub.download("ours/model", "c").read_text() == NEW
    with pytest.raises(LoadError, match="404"):
        hub.download("ours/model", "d")
