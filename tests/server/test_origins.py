"""Which web pages may use a server. Programs, which send no Origin, always may."""

import httpx
import pytest

from helpers.scripted import ScriptedEngine, serving
from helpers.sockets import LIVE, REALTIME
from helpers.wire import http, open_socket, post
from vox_serving.child_server import live_server

ACTIONS = [
    "POST /v1/audio/speech",
    "POST /v1/audio/speech/batch",
    "POST /v1/audio/transcriptions",
    "DELETE /v1/audio/voices/anna",
    "POST /v1/audio/voices",
    f"GET {LIVE}",
    f"GET {REALTIME}",
]
UPGRADE = (
    "Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + "A" * 22 + "=="
)
NONE, STRICT, ALL = [], ACTIONS[-3:], ACTIONS


def refused(server, host, origin, key=""):
    def status(action):
        lines = [f"{action} HTTP/1.1", f"Host: {host}", f"Authorization: Bearer {key}", origin and f"Origin: {origin}"]
        lines.append(UPGRADE if action.startswith("GET") else "Content-Length: 0")
        head = "\r\n".join(filter(None, lines)).format(port=httpx.URL(server.url).port)
        with open_socket(server, f"{head}\r\n\r\n".encode()) as connection:
            return int(connection.recv(12).split()[1])

    return [action for action in ACTIONS if status(action) == 403]


@pytest.fixture(scope="module")
def keyless():
    with serving(ScriptedEngine(), cors_origin="https://app.example") as server:
        yield server


@pytest.mark.parametrize(
    ("host", "origin", "expected"),
    [
        ("127.0.0.1:{port}", None, NONE),
        ("any.example:{port}", None, NONE),
        ("127.0.0.1:{port}", "http://127.0.0.1:{port}", NONE),
        ("localhost:{port}", "http://localhost:{port}", NONE),
        ("[::1]:{port}", "http://[::1]:{port}", NONE),
        ("127.0.0.1:{port}", "https://app.example", NONE),
        ("tts.example:8080", "http://tts.example:8080", NONE),  # a proxy
        ("tts.example", "https://tts.example", NONE),
        ("127.0.0.1:{port}", "chrome-extension://abcdef", STRICT),
        ("127.0.0.1:{port}", "app://obsidian.md", STRICT),
        ("127.0.0.1:{port}", "https://other.example", ALL),
        ("127.0.0.1:{port}", "http://127.0.0.1:1", ALL),
        ("127.0.0.1:{port}", "null", ALL),
        ("other.example:{port}", "http://other.example:{port}", ALL),  # its name was pointed at loopback
        ("localhost.other.example:{port}", "http://localhost.other.example:{port}", ALL),
    ],
)
def test_without_a_key(keyless, host, origin, expected):
    assert refused(keyless, host, origin) == expected


def test_the_refusal_names_the_flag_and_nothing_is_spoken(keyless):
    made = keyless.engine.chunks_made
    reply = post(keyless, input="1", headers={"origin": "https://other.example", "content-type": "text/plain"})
    assert ("--cors-origin" in reply.json()["error"]["message"], keyless.engine.chunks_made) == (True, made)


def test_with_a_key_only_websockets_mind_the_origin():
    with serving(ScriptedEngine(), api_key="k") as server:
        assert refused(server, "127.0.0.1:{port}", "https://other.example", "k") == ACTIONS[-2:]
        assert refused(server, "box.example:{port}", "http://box.example:{port}", "k") == NONE


def test_a_server_on_a_network_goes_by_any_name():
    with serving(ScriptedEngine(), host="0.0.0.0") as server:
        assert refused(server, "box.example:{port}", "http://box.example:{port}") == NONE


@pytest.mark.slow
def test_the_demo_is_no_way_round():
    with live_server("--model", "piper", "--demo") as server:
        for name, is_refused in ("other.example", True), ("localhost", False):
            host = f"{name}:{httpx.URL(server.url).port}"
            headers = {"host": host, "origin": f"http://{host}", "sec-fetch-site": "same-origin"}
            reply = http.post(f"{server.url}/demo/gradio_api/queue/join", json={}, headers=headers)
            assert (reply.status_code == 403) == is_refused
