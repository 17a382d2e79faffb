"""A checkpoint loads as people really have it, or the error names what is wrong with it."""

import codecs
import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from make_standin import config_document
from vox_tts import LoadError, SpeechRequest, Synthesizer
from vox_tts.voxcpm.config import parse_config

REQUEST = SpeechRequest("Hello 你好。", seed=0, max_new_tokens=2)
TENSOR = "base_lm.layers.1.self_attn.k_proj.weight"


@pytest.fixture
def folder(standin, tmp_path):
    return shutil.copytree(standin, tmp_path / "模型 copy")


def edit_tensors(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


def speaks_as(tts, folder):
    with Synthesizer.load(folder, device="cpu") as loaded:
        return np.array_equal(loaded.speak(REQUEST).samples, tts.speak(REQUEST).samples)


def test_the_standin_has_exactly_the_oracles_tensors(standin, oracle):
    vae = torch.load(standin / "audiovae.pth")["state_dict"]
    tensors = load_file(standin / "model.safetensors") | {f"audio_vae.{name}": value for name, value in vae.items()}
    expected = oracle.tts_model.state_dict()
    assert {name: value.shape for name, value in tensors.items()} == {n: value.shape for n, value in expected.items()}


def test_the_released_config_is_read_without_a_warning(caplog):
    config = parse_config(config_document("full"))
    assert (config.input_samples_per_patch, config.output_samples_per_patch) == (2560, 7680)
    assert (config.dit.head_size, config.dit.kv_heads, config.residual_lm.rope) == (128, 2, None)
    assert not caplog.records


def test_a_fine_tune_with_extras_loads_with_warnings(tts, folder, caplog):
    edit_tensors(folder, lambda t: t.update({name: value.float() for name, value in t.items()}, spare=torch.ones(1)))
    config = json.dumps(config_document("tiny") | {"notes": "微调"}, indent=1, ensure_ascii=False)
    (folder / "config.json").write_bytes(codecs.BOM_UTF8 + config.replace("\n", "\r\n").encode())
    assert speaks_as(tts, folder)
    assert "spare" in caplog.text
    assert "notes" in caplog.text


@pytest.mark.parametrize("save", [torch.save, save_file])
def test_a_bare_vae_without_training_tensors(tts, folder, save):
    vae = torch.load(folder / "audiovae.pth")["state_dict"]
    vae = {name: value for name, value in vae.items() if "logvar" not in name and "boundaries" not in name}
    (folder / "audiovae.pth").write_bytes(b"the safetensors copy wins")
    save(vae, folder / ("audiovae.pth" if save is torch.save else "audiovae.safetensors"))
    assert speaks_as(tts, folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors.pop(TENSOR), "has no tensor"),
        (lambda tensors: tensors.update({TENSOR: tensors[TENSOR][:-1]}), r"shape \[31, 48\].*\[32, 48\]"),
        (lambda tensors: tensors.update({TENSOR: tensors[TENSOR].to(torch.int8)}), "int8"),
        (lambda tensors: tensors[TENSOR][3].fill_(torch.nan), "NaN"),
    ],
)
def test_a_wrong_tensor_is_named(folder, change, cause):
    edit_tensors(folder, change)
    with pytest.raises(LoadError, match=cause) as refusal:
        Synthesizer.load(folder)
    assert TENSOR in str(refusal.value)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors", "audiovae.pth"])
@pytest.mark.parametrize("kept", [None, 0, 0.5], ids=["missing", "empty", "cut short"])
def test_a_damaged_file_is_named(folder, name, kept):
    if kept is None:
        (folder / name).unlink()
    else:
        os.truncate(folder / name, int(kept * (folder / name).stat().st_size))
    with pytest.raises(LoadError, match=name):
        Synthesizer.load(folder)


def test_a_git_lfs_pointer_is_recognised(folder):
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    with pytest.raises(LoadError, match="git lfs pull"):
        Synthesizer.load(folder)


def test_a_pickle_runs_no_code(folder, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": MakesAFolder()}, folder / "audiovae.pth")
    with pytest.raises(LoadError, match=r"audiovae\.pth"):
        Synthesizer.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("architecture", "voxcpm"),
        ("lm_config.use_mup", True),
        ("lm_config.use_mup", None),
        ("lm_config.max_position_embeddings", 65_536),
        ("lm_config.hidden_size", "48"),
        ("lm_config.hidden_size", None),
        ("encoder_config", []),
        ("encoder_config.kv_channels", 32),
        ("dit_config.dit_mean_mode", True),
        ("audio_vae_config.use_noise_block", True),
        ("audio_vae_config.decoder_rates", [8, 0]),
    ],
)
def test_a_config_that_we_cannot_honour_is_refused_by_name(path, value):
    document = section = config_document("tiny")
    *parents, key = path.split(".")
    for parent in parents:
        section = section[parent]
    section[key] = value
    with pytest.raises(LoadError, match=path):
        parse_config(document)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "./nowhere"}, "neither a folder nor a hub id"),
        ({"device": "tpu"}, "auto, cpu, cuda"),
        ({"device": "cuda:99"}, "no device cuda:99"),
        ({"dtype": "float16"}, "float32 or bfloat16"),
        ({"timesteps": 1}, "timesteps"),
        ({"max_streams": 0}, "max_streams"),
        ({"max_streams": 10**12, "device": "cpu"}, "too little free memory.*--max-streams"),
    ],
)
def test_wrong_options(standin, options, cause):
    with pytest.raises(LoadError, match=cause):
        Synthesizer.load(**{"model": standin} | options)


@pytest.fixture
def mirror(standin):
    """A hub on loopback that has the stand-in as `ours/tiny`, and refuses every other repository."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = standin / self.path.rpartition("/")[2]
            status = 403 if not self.path.startswith("/ours/tiny/") else 200 if file.is_file() else 404
            data = file.read_bytes() if status == 200 else b""
            self.send_response(status)
            self.send_header("x-repo-commit", "0" * 40)
            self.send_header("etag", hashlib.sha256(data).hexdigest())
            self.send_header("content-length", str(len(data)))
            if status == 404:
                self.send_header("x-error-code", "EntryNotFound")
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def load_in_a_new_process(model, home, **environment):
    program = f"from vox_tts import Synthesizer; print(len(Synthesizer.load({model}).speak('Hello.').samples))"
    environment = os.environ | {"HF_HUB_CACHE": str(home), "TQDM_POSITION": "-1"} | environment  # a bar without a tty
    return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_a_mirror_serves_the_checkpoint_with_progress_and_then_the_cache_does(mirror, tmp_path):
    first = load_in_a_new_process("'ours/tiny'", tmp_path, HF_ENDPOINT=mirror)
    assert int(first.stdout) > 0, first.stderr
    assert "100%" in first.stderr
    offline = load_in_a_new_process("'ours/tiny'", tmp_path, HF_ENDPOINT=mirror, HF_HUB_OFFLINE="1")
    assert int(offline.stdout) > 0, offline.stderr


def test_a_refused_download_gives_the_ways_out_and_no_other_model(mirror, tmp_path):
    result = load_in_a_new_process("", tmp_path, HF_ENDPOINT=mirror)
    assert result.returncode == 1
    message = result.stderr.rpartition("LoadError:")[2]
    assert all(part in message for part in ("openbmb/VoxCPM2", "403", "HF_ENDPOINT", "--model piper"))
