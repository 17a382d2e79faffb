"""`--replicas` and `--ray-address`, on real Rays that listen on loopback alone."""

import ipaddress
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from helpers.sockets import REALTIME, close_code, talk
from helpers.support import VOX_TTS, data_url, recording, wait_until
from helpers.wire import SHORT, events, http, post
from vox_serving.child_server import live_server
from vox_serving.commands.replicas import PRIVATE_RAY

pytestmark = pytest.mark.slow

KEY, ORIGIN = "sk-for-no-log", "https://app.example"
AUTH = {"authorization": f"Bearer {KEY}"}
LONG = {"input": "图" * 280}  # which the endless stand-in speaks until it is stopped
PATCH_BYTES = 7680  # as pcm

# Another team's cluster, with an application of theirs. It lasts until its standard input closes.
NEIGHBOUR = """
import sys, ray
from ray import serve
from vox_serving.replicas import cluster, ray_internals

@serve.deployment(ray_actor_options={"num_cpus": 0})
class Theirs:
    def __init__(self):
        ray_internals.confine_replica()

    def __call__(self):
        return "still here"

with cluster.connected(None):
    serve.start(http_options={"port": int(sys.argv[1])})
    serve.run(Theirs.bind(), name="theirs", route_prefix="/theirs")
    print("address", ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""

# `serve deploy` and `serve status` go through Ray's dashboard, which these Rays lack. These are its own calls.
DEPLOY_CONFIG = """
import sys, time, ray
from ray import serve
from ray.serve.context import _get_global_client
from ray.serve.schema import ServeDeploySchema

ray.init(sys.argv[1])
config = {"name": "configured", "import_path": "vox_serving.replicas.deployments:application"}
_get_global_client().deploy_apps(ServeDeploySchema(applications=[config | {"args": {"model": "piper"}}]))
while (app := serve.status().applications["configured"]).status not in ("RUNNING", "DEPLOY_FAILED"):
    time.sleep(0.1)
print(app.status, app.message)
if app.status == "DEPLOY_FAILED":
    serve.delete("configured")
"""
REPORT = """
import sys, ray
from ray.serve.context import _get_global_client

ray.init(sys.argv[1])
print(_get_global_client().get_serve_details())
"""

# Nothing that a client can send kills an engine, so this reaches into the replica.
CLOSE_ENGINE = """
import sys, ray
ray.init(sys.argv[1])
actor = ray.get_actor(f"SERVE_REPLICA::vox-tts#Replica#{sys.argv[2]}", namespace="serve")
close = lambda self: self._replica_impl._user_callable_wrapper.user_callable._service.engine.close()
ray.get(actor.__ray_call__.remote(close))
"""


@pytest.fixture(scope="module", autouse=True)
def ray_folder():
    """Not under `tmp_path`, which is too long a path for Ray's sockets. The token lets tests join their own Rays."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_worker_niceness", "0")  # at Ray's 15, other tests starve its workers past its time limits
        yield Path(folder)


@pytest.fixture(scope="module")
def pair(endless_standin, tmp_path_factory):
    flags = ["--replicas", "2", "--device", "cpu", "--max-streams", "1", "--max-queue", "1", "--drain-timeout", "120"]
    access = [
        "--api-key",
        KEY,
        "--cors-origin",
        ORIGIN,
        "--demo",
        "--voices-dir",
        str(tmp_path_factory.mktemp("voices")),
    ]
    with live_server("--model", str(endless_standin), *flags, *access) as server:
        yield server


def run_serve(*flags, **environment):
    return subprocess.run([VOX_TTS, "serve", *flags], env=os.environ | environment, capture_output=True, text=True)


def speak(server, **fields):
    return http.post(f"{server.url}/v1/audio/speech", json=SHORT | fields, headers=AUTH)


def stream(server, **fields):
    return http.stream("POST", f"{server.url}/v1/audio/speech", json={"response_format": "pcm"} | fields, headers=AUTH)


@contextmanager
def unread_request(server):
    body = httpx.Request("POST", "/", json=LONG | {"response_format": "wav"}).content
    head = f"POST /v1/audio/speech HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {KEY}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode() + body)
        yield


def from_each(request):
    """Each replica's reply to the same request, by its name."""
    replies = {}

    def both_have_answered():
        reply = request()
        replies.setdefault(reply.headers["x-replica"], reply)
        return len(replies) == 2

    wait_until(both_have_answered)
    return replies


def one_audio(server, **fields):
    first, second = (reply.raise_for_status().content for reply in from_each(lambda: speak(server, **fields)).values())
    assert first == second
    return first


def by_replica(server, name, **labels):
    while (reply := http.get(f"{server.url}/metrics", headers=AUTH)).status_code == 503:
        pass  # a replica was slow to report
    families = text_string_to_metric_families(reply.raise_for_status().text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return {sample.labels["replica"]: sample.value for sample in samples if labels.items() <= sample.labels.items()}


def total(server, name, **labels):
    return sum(by_replica(server, name, **labels).values())


def streams(server):
    return by_replica(server, "vox_tts_active_streams")


def wait_until_idle(server):
    wait_until(lambda: list(streams(server).values()) == [0, 0])


def process_of(server, replica):
    """From the log, where a request's line names its process."""
    reply = from_each(lambda: http.get(f"{server.url}/v1/models"))[replica]
    line = re.compile(rf"pid=(\d+)\).* GET /v1/models 200 id={reply.headers['x-request-id']} ")
    wait_until(lambda: line.search(server.log.read_text()))
    return psutil.Process(int(line.search(server.log.read_text())[1]))


def family_of(server):
    return [(driver := psutil.Process(server.process.pid)), *driver.children(recursive=True)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_replaced(server, replica):
    wait_until(lambda: len(names := streams(server)) == 2 and replica not in names)
    assert one_audio(server)


def test_one_seed_gives_one_audio_from_both(pair):
    assert one_audio(pair, seed=1) != one_audio(pair, seed=2)


def test_sleep_unloads_both(pair):
    before = one_audio(pair)
    http.post(f"{pair.url}/sleep", headers=AUTH).raise_for_status()
    replies = from_each(lambda: http.get(f"{pair.url}/health"))
    assert [reply.json()["loaded"] for reply in replies.values()] == [False, False]
    assert one_audio(pair) == before


def test_they_agree_on_a_built_in_voice(pair):
    assert one_audio(pair, voice="nova") != one_audio(pair)


def test_a_voice_stored_through_one_is_used_by_both_also_when_replaced(pair):
    heard = []
    for clip in (recording(seed=1), recording(seed=2)):
        form = {"data": {"name": "anna"}, "files": {"audio_sample": clip}}
        http.post(f"{pair.url}/v1/audio/voices", headers=AUTH, **form).raise_for_status()
        heard.append(one_audio(pair, voice="anna"))
        assert heard[-1] == speak(pair, ref_audio=data_url(clip)).content
    assert heard[0] != heard[1]


def test_the_key_and_the_origins_apply(pair):
    assert http.get(f"{pair.url}/metrics").json()["error"]["code"] == "invalid_api_key"
    reply = http.get(f"{pair.url}/v1/models", headers={"origin": ORIGIN})
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, ORIGIN)
    assert len(reply.headers.get_list("x-request-id")) == 1
    with pytest.raises(InvalidStatus, match="401"), talk(pair):
        pass


def test_both_websockets_speak(pair):
    with talk(pair, config={"response_format": "pcm", "max_new_tokens": 3}, additional_headers=AUTH) as live:
        live.say("Good evening.")
        assert [len(sentence["audio"]) > 0 for sentence in live.utterance().sentences] == [True]
    with talk(pair, REALTIME, additional_headers=AUTH) as realtime:
        realtime.send("response.create", response={"input": [{"content": [{"text": LONG["input"]}]}]})
        assert realtime.until("response.output_audio.delta")[-1]["delta"]
        realtime.send("response.cancel")
        assert realtime.until("response.done")[-1]["response"]["status"] == "cancelled"
    wait_until_idle(pair)


def test_metrics_cover_both(pair):
    def counts():
        return by_replica(pair, "vox_tts_requests_total", route="/v1/audio/models")

    replies = from_each(lambda: http.get(f"{pair.url}/v1/audio/models"))
    wait_until(lambda: counts().keys() == replies.keys())
    assert all(count >= 1 for count in counts().values())


def test_a_hang_up_frees_the_slot_and_is_counted_as_one(pair):
    before = total(pair, "vox_tts_errors_total", cause="client_disconnected")
    with stream(pair, **LONG) as reply:
        assert streams(pair)[reply.headers["x-replica"]] == 1
    wait_until(lambda: total(pair, "vox_tts_errors_total", cause="client_disconnected") == before + 1)
    wait_until_idle(pair)


def test_a_failure_after_the_200_aborts_the_connection(pair):
    lines = []
    with stream(pair, input="Hi.", stream_format="sse") as reply, pytest.raises(httpx.RemoteProtocolError):
        lines.extend(reply.iter_lines())
    assert events("\n".join(lines))[-1]["error"]["code"] == "runaway"


def test_a_full_queue_is_our_429_beside_idle_websockets(pair):
    def is_full():
        if total(pair, "vox_tts_queued_requests") == 2:
            return True
        held.enter_context(unread_request(pair))
        return False

    with ExitStack() as held:
        for _ in range(16):  # Ray's own cap is 5
            held.enter_context(talk(pair, additional_headers=AUTH))
        wait_until(is_full)
        refused = speak(pair)
        assert (refused.status_code, refused.json()["error"]["code"]) == (429, "queue_full")
        assert http.get(f"{pair.url}/health").json()["queued_requests"] == 1
    wait_until_idle(pair)


def test_the_demo_runs_once(pair):
    page = http.get(pair.url, follow_redirects=True)
    assert (page.status_code, page.url.path) == (200, "/demo/")
    assert len({http.get(f"{pair.url}/demo/config").json()["app_id"] for _ in range(10)}) == 1


def test_ray_keeps_to_loopback_and_is_not_told_the_key(pair, ray_folder):
    addresses, commands = set(), []
    for process in family_of(pair):
        with suppress(psutil.NoSuchProcess):
            commands.append(" ".join(process.cmdline()))
            addresses |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
    assert {ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses} == {True}
    assert not [command for command in commands if "dashboard.py" in command or KEY in command]
    files = [path for path in ray_folder.rglob("*") if path.is_file()]
    assert len(files) > 10
    assert not [path for path in (*files, pair.log) if KEY.encode() in path.read_bytes()]


def test_its_port_is_not_shared_with_a_second_server(pair):
    result = run_serve("--replicas", "2", "--port", str(httpx.URL(pair.url).port))
    assert result.returncode == 1
    assert "Change --host or --port" in result.stderr


def test_a_killed_replica_fails_only_its_own_requests_and_comes_back(pair):
    processes = {name: process_of(pair, name) for name in streams(pair)}
    with ExitStack() as held:
        talks = {}
        while len(talks) < 2:
            live = held.enter_context(talk(pair, config={"max_new_tokens": 1}, additional_headers=AUTH))
            talks.setdefault(live.socket.response.headers["x-replica"], live)
        # A replica has one slot, so two streams that have both begun are on different ones, or the first is over.
        replies = {}
        while len(replies) < 2:
            reply = held.enter_context(stream(pair, **LONG, max_new_tokens=150))
            replies[reply.headers["x-replica"]] = reply
        victim = reply.headers["x-replica"]
        processes[victim].kill()

        with pytest.raises(httpx.RemoteProtocolError):
            replies.pop(victim).read()
        with pytest.raises(ConnectionClosedError):
            talks.pop(victim).next()
        (survivor,), (live,) = replies.values(), talks.values()
        assert len(survivor.read()) == 150 * PATCH_BYTES
        live.say("Still here.")
        assert live.utterance().texts == ["Still here."]
    assert speak(pair).status_code == 200
    assert_replaced(pair, victim)


def test_a_replica_whose_engine_has_failed_is_replaced(pair):
    (address,) = {flag for each in family_of(pair) for flag in each.cmdline() if flag.startswith("--gcs-address=")}
    victim = min(streams(pair))
    command = [sys.executable, "-c", CLOSE_ENGINE, address.partition("=")[2], victim]
    subprocess.run(command, env=os.environ | PRIVATE_RAY, check=True)
    assert_replaced(pair, victim)


def test_sigterm_drains_and_leaves_no_process(pair):
    """The last to use the pair."""
    family = family_of(pair)
    config = {"stream_audio": True, "max_new_tokens": 150}
    with stream(pair, **LONG, max_new_tokens=150) as reply, talk(pair, config=config, additional_headers=AUTH) as live:
        live.say(LONG["input"])
        live.until("audio.start")
        pair.process.send_signal(signal.SIGTERM)
        assert live.until("session.done")[-1]["status"] == "completed"
        assert close_code(live) == 1012
        assert len(reply.read()) == 150 * PATCH_BYTES
    assert pair.process.wait() == 0
    assert [process for process in family if is_alive(process)] == []


def test_a_model_that_cannot_load_is_one_clear_error(tmp_path):
    result = run_serve("--replicas", "2", "--port", "0", "--model", f"piper:{tmp_path}/absent.onnx")
    assert result.returncode == 1
    assert result.stderr.count("vox-tts serve: ") == 1
    assert result.stderr.partition("vox-tts serve: ")[2].startswith(f"{tmp_path}/absent.onnx")
    ours = [line for line in result.stderr.splitlines() if "(ServeController" not in line]  # at times it adds its own
    assert "Traceback" not in "".join(ours)


@pytest.fixture(scope="module")
def neighbour():
    """The cluster of `NEIGHBOUR`, whose node has no API key."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-c", NEIGHBOUR, str(port)]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("VOX_TTS_API_KEY", raising=False)
        for name, value in PRIVATE_RAY.items():
            patch.setenv(name, value)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            address = next(line.split()[1] for line in process.stdout if line.startswith("address "))
            yield SimpleNamespace(address=address, url=f"http://127.0.0.1:{port}")


@pytest.mark.release
def test_it_joins_a_cluster_with_its_own_key_and_removes_only_its_own_application(neighbour, ray_folder):
    flags = ["--model", "piper", "--ray-address", neighbour.address]
    with live_server(*flags, "--api-key", KEY) as server:
        assert server.url == neighbour.url
        second = run_serve(*flags, "--keyless", "--port", "0")
        assert (second.returncode, "already has an application" in second.stderr) == (1, True)
        assert speak(server).status_code == 200
        assert post(server).status_code == 401
        report = subprocess.check_output([sys.executable, "-c", REPORT, neighbour.address], text=True)
    assert server.process.returncode == 0
    assert http.get(f"{server.url}/health").status_code == 404
    assert http.get(f"{server.url}/theirs").text == "still here"
    assert "vox-tts" in report
    assert KEY not in report
    assert not [path for path in ray_folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.release
def test_a_config_serves_nothing_from_a_node_without_the_key(neighbour):
    outcome = subprocess.check_output([sys.executable, "-c", DEPLOY_CONFIG, neighbour.address], text=True)
    assert "DEPLOY_FAILED" in outcome
    assert "VOX_TTS_API_KEY is not set" in outcome
    assert post(neighbour).status_code == 404


def test_a_cluster_that_is_not_there_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        result = run_serve("--keyless", "--ray-address", address := f"127.0.0.1:{unheard.getsockname()[1]}")
    assert result.returncode == 1
    assert f"Can't join the Ray cluster at {address}" in result.stderr


def test_one_replica_needs_no_ray_and_two_name_the_extra(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ray'] = None")  # importing it now fails
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with live_server("--model", "piper", "--replicas", "1") as server:
        reply = speak(server)
    assert (reply.status_code, "x-replica" in reply.headers) == (200, False)
    result = run_serve("--replicas", "2")
    assert (result.returncode, "pip install 'vox-tts[ray]'" in result.stderr) == (1, True)
