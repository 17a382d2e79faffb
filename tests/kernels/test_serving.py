"""The whole server on interpreted kernels, against the `voxcpm` package."""

from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import pytest
import torch

from helpers.support import PATCH_SAMPLES, data_url, decode, recording, relative_error
from oracle import load_oracle
from vox_serving.child_server import live_server

pytest.importorskip("triton", reason="Triton is for Linux only")

TEXT, TRANSCRIPT = "你好，图书馆明天开门。", "今天天气真好。"


@pytest.mark.release  # four minutes
@pytest.mark.timeout(3600)
def test_chinese_plain_and_cloned_at_once(small_standin, tmp_path):
    (clip := tmp_path / "clip.wav").write_bytes(recording())
    flags = ["--kernels=fused", "--device=cpu", "--dtype=float32", "--timesteps=3", "--max-streams=2"]
    common = {"input": TEXT, "seed": 1, "max_new_tokens": 2, "response_format": "pcm", "sample_rate": 48_000}
    cloned = {"ref_audio": data_url(clip.read_bytes()), "ref_text": TRANSCRIPT, "clone_mode": "continuation"}
    with (
        live_server("--model", str(small_standin), *flags) as server,
        httpx.Client(base_url=server.url, timeout=None) as http,
        ThreadPoolExecutor(2) as clients,
    ):
        calls = [clients.submit(http.post, "/v1/audio/speech", json=common | voice) for voice in ({}, cloned)]
        seen = []
        while wait(calls, timeout=1).not_done:
            seen.append(http.get("/health").json())
    replies = [call.result() for call in calls]
    assert max(health["active_streams"] for health in seen) == 2
    assert (seen[0]["kernels"], seen[0]["kernels_reason"]) == ("fused", None)

    oracle = load_oracle(small_standin, "float32")
    for reply, voice in zip(replies, [{}, {"prompt_wav_path": str(clip), "prompt_text": TRANSCRIPT}], strict=True):
        torch.manual_seed(1)
        expected = oracle.generate(TEXT, inference_timesteps=3, max_len=2, retry_badcase=False, **voice)
        error = relative_error(decode(reply.raise_for_status().content, "pcm")[0], expected)
        print(f"{error:.1e}")
        assert (len(expected), error < 5e-4) == (2 * PATCH_SAMPLES, True)
