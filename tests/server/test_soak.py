"""2,000 mixed requests on loopback, eight at a time."""

import random
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product

import psutil
import pytest

from helpers.support import data_url, decode, recording, relative_error, wait_until
from helpers.wire import audio_of, http, load, open_request, open_socket, post, request_head
from vox_serving.child_server import live_server
from vox_tts.audio.encoding import FORMATS

pytestmark = [
    pytest.mark.release,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(sys.platform != "linux", reason="relies on glibc and TCP_USER_TIMEOUT"),
]

ROUNDS, REQUESTS = 5, 400
KINDS = {"speech": 65, "hang up": 15, "half a body": 4, "bad body": 15, "stall": 1}  # in a hundred
BAD_BODIES = [b"{", b'{"input": " "}', b'{"input": "Hi", "speed": 0}', b'{"input": "Hi", "ref_audio": "UklGRg=="}']
STALLING = {"input": "图" * 20, "max_new_tokens": 100, "speed": 0.25, "stream": True, "response_format": "wav"}  # 8 MB


def good_requests():
    voices = [{}, {"instructions": "warm"}, {"ref_audio": data_url(recording()), "ref_text": "你好。"}, {"speed": 1.5}]
    deliveries = [{"stream": False}, {"stream_format": "audio"}, {"stream_format": "sse"}]
    return [
        {"input": "Hello 世界.", "seed": seed, "max_new_tokens": 1 + seed % 5, "response_format": format}
        | voice
        | delivery
        for seed, (format, voice, delivery) in enumerate(product(FORMATS, voices, deliveries))
    ]


def test_soak(endless_standin, monkeypatch):
    # So that resident memory shows what the server holds. Left to itself, glibc keeps up to 50 MB that was freed.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "131072")
    flags = ["--device", "cpu", "--timesteps", "2", "--stall-timeout", "5"]
    with live_server("--model", str(endless_standin), *flags) as server, ExitStack() as stalled:

        def hear(fields):
            return decode(audio_of(post(server, **fields)), fields["response_format"])[0]

        def act(seed):
            rng = random.Random(seed)
            fields, expected = rng.choice(solo)
            match kind := rng.choices(list(KINDS), KINDS.values())[0]:
                case "speech":
                    # Another request's audio is off by 1.4; a lossy codec can magnify one step of rounding.
                    lossy = fields["response_format"] in ("mp3", "opus", "aac")
                    assert relative_error(hear(fields), expected) < (0.3 if lossy else 1e-3)
                case "hang up":
                    with open_request(server, **fields | {"max_new_tokens": 40}) as connection:
                        if "stream_format" in fields and rng.random() < 0.7:
                            connection.recv(1000)
                case "half a body":
                    open_socket(server, request_head(100) + b'{"input"').close()
                case "bad body":
                    assert http.post(f"{server.url}/v1/audio/speech", content=rng.choice(BAD_BODIES)).status_code == 400
                case "stall":
                    stalled.enter_context(open_request(server, **STALLING))
            return kind

        solo = [(fields, hear(fields)) for fields in good_requests()]
        process, kinds, megabytes = psutil.Process(server.process.pid), Counter(), []
        idle_files = process.num_fds()
        for first in range(0, ROUNDS * REQUESTS, REQUESTS):
            with ThreadPoolExecutor(8) as clients:
                kinds.update(clients.map(act, range(first, first + REQUESTS)))
            # The stalled readers are still connected, so it is the server that must close their sockets.
            wait_until(lambda: process.num_fds() <= idle_files and load(server) == (0, 0))
            megabytes.append(process.memory_info().rss // 2**20)

        print(f"{dict(kinds)}; after each round, {megabytes} MB")
        assert set(kinds) == set(KINDS)
        assert megabytes[-1] - megabytes[1] < 30  # the first rounds fill caches and the allocator's pools
        # Whether the server's timeout or the kernel's comes first depends on how fast the buffers fill.
        let_go = re.findall(r"characters=20 .* error=client_(?:stalled|disconnected)", server.log.read_text())
        assert len(let_go) == kinds["stall"]
        assert "Traceback" not in server.log.read_text()
