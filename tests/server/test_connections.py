"""Connections that never finish a request can't stop the server."""

import sys
from contextlib import ExitStack, suppress

import pytest

from helpers.scripted import ScriptedEngine, serving
from helpers.sockets import talk
from helpers.support import wait_until
from helpers.wire import http, open_request, open_socket, post, request_head
from vox_serving.child_server import live_server
from vox_serving.middleware import stalls

HEALTH = b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n"

FEW_DESCRIPTORS = """
import resource, sys
from vox_serving.cli import main
resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
sys.exit(main())
"""


def read_to_end(connection):
    with suppress(ConnectionResetError):
        while connection.recv(2**16):
            pass
    return True


def is_closed(connection):
    connection.setblocking(False)
    try:
        return read_to_end(connection)
    except BlockingIOError:
        return False


@pytest.fixture(scope="module")
def impatient():
    with serving(ScriptedEngine(), stall_timeout=1) as server:
        yield server


@pytest.mark.parametrize("sent", [b"", b"POST /v1/au", HEALTH[:-2]], ids=["nothing", "half a line", "half a head"])
def test_a_request_that_is_never_finished_is_dropped(impatient, sent):
    with open_socket(impatient, sent) as connection:
        assert read_to_end(connection)


@pytest.mark.parametrize("first", [HEALTH, request_head(10**9)], ids=["answered", "refused unread"])
def test_trickling_after_a_reply_does_not_keep_a_connection(impatient, first):
    def trickle():
        with suppress(ConnectionError):
            connection.send(b"G")
        return is_closed(connection)

    with open_socket(impatient, first) as connection:
        assert connection.recv(12).startswith(b"HTTP/1.1")
        wait_until(trickle)


def test_when_many_wait_the_oldest_go_and_none_that_is_in_use(monkeypatch):
    monkeypatch.setattr(stalls, "MAX_STALLED", 3)
    with serving(ScriptedEngine()) as server, ExitStack() as stack:
        socket = stack.enter_context(talk(server, config={}))
        speaking = stack.enter_context(open_request(server, input="hang", stream=False))
        idle = stack.enter_context(open_socket(server, HEALTH))
        wait_until(lambda: server.engine.open and idle.recv(2**16))
        waiting = [stack.enter_context(open_socket(server, b"GET /")) for _ in range(8)]
        monkeypatch.setattr(stalls, "GRACE_SECONDS", 0)
        assert all(map(read_to_end, waiting[:5]))
        assert not any(map(is_closed, [*waiting[5:], speaking, idle]))
        monkeypatch.setattr(stalls, "GRACE_SECONDS", 600)
        socket.say("0.5")
        assert socket.utterance().done["status"] == "completed"


@pytest.mark.slow
def test_running_out_of_descriptors_passes_by_itself_and_logs_one_line():
    with (
        live_server("--model", "piper", program=[sys.executable, "-c", FEW_DESCRIPTORS]) as server,
        ExitStack() as stack,
    ):
        start = len(server.log.read_text())
        for _ in range(230):
            stack.enter_context(open_socket(server, b"GET /hea"))
        wait_until(lambda: "Too many open files" in server.log.read_text())
        assert http.get(f"{server.url}/health").status_code == post(server).status_code == 200
        assert len(server.log.read_text()) - start < 1000
