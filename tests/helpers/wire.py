"""Talking to a live server over HTTP."""

import base64
import json
import socket

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

SHORT = {"input": "Hello world.", "seed": 0, "max_new_tokens": 3, "response_format": "wav"}

# One client, since making one reads every TLS certificate. A connection each, since tests break them.
http = httpx.Client(timeout=120, limits=httpx.Limits(max_keepalive_connections=0))


def post(server, path="/v1/audio/speech", headers=None, **fields):
    """Ask for `SHORT` speech, with these fields changed."""
    return http.post(server.url + path, content=json.dumps(SHORT | fields), headers=headers)


def sdk(server, api_key="unused"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=api_key, max_retries=0)


def load(server):
    """Return the numbers of active streams and of queued requests."""
    health = http.get(f"{server.url}/health").json()
    return health["active_streams"], health["queued_requests"]


def metric(server, name, **labels):
    """Return the sum of the samples with this name and these labels."""
    families = text_string_to_metric_families(http.get(f"{server.url}/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def events(text):
    """Parse a body of server-sent events."""
    return [json.loads(line.removeprefix("data: ")) for line in text.splitlines() if line]


def audio_of(reply):
    """Return a reply's audio file, whether it came as bytes or in events."""
    if reply.headers["content-type"] != "text/event-stream":
        return reply.content
    return b"".join(base64.b64decode(event.get("audio", "")) for event in events(reply.text))


def open_socket(server, data):
    """Return a connection that has sent `data`, and reads only when the test does."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(120)
    connection.connect(("127.0.0.1", httpx.URL(server.url).port))
    connection.sendall(data)
    return connection


def request_head(length, path="/v1/audio/speech"):
    return f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n\r\n".encode()


def open_request(server, path="/v1/audio/speech", **fields):
    """Return a connection that has sent a whole request, and has not read the reply."""
    body = json.dumps(fields).encode()
    return open_socket(server, request_head(len(body), path) + body)
