"""Talking to a live server's WebSockets."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

LIVE, REALTIME = "/v1/audio/speech/stream", "/v1/realtime"


class Talk:
    """The client's end of one WebSocket."""

    def __init__(self, socket):
        self.socket = socket

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def say(self, text, done=True):
        self.send("input.text", text=text)
        if done:
            self.send("input.done")

    def next(self):
        """Return the next audio frame or event. The deadline only turns a hang into a failure."""
        frame = self.socket.recv(timeout=120)
        return frame if isinstance(frame, bytes) else json.loads(frame)

    def until(self, kind):
        """Return all that comes, up to and including an event of this type."""
        frames = [self.next()]
        while isinstance(frames[-1], bytes) or frames[-1]["type"] != kind:
            frames.append(self.next())
        return frames

    def utterance(self):
        """Read one utterance, and check that its events agree.

        The result has `sentences`, each its two events merged with its `audio`; their `texts`; the `errors`; and the
        `done` event.
        """
        *frames, done = self.until("session.done")
        sentences = []
        errors = []
        for frame in frames:
            if isinstance(frame, bytes):
                assert "total_bytes" not in sentences[-1]
                sentences[-1]["audio"] += frame
            elif frame["type"] == "audio.start":
                sentences.append(frame | {"audio": b""})
            elif frame["type"] == "audio.done":
                place = {key: frame[key] for key in ("utterance_index", "sentence_index")}
                assert place.items() <= sentences[-1].items()
                assert frame["total_bytes"] == len(sentences[-1]["audio"])
                sentences[-1] |= frame
            else:
                errors.append(frame)
        assert [sentence["sentence_index"] for sentence in sentences] == list(range(done["total_sentences"]))
        assert all(sentence["type"] == "audio.done" for sentence in sentences)
        texts = [sentence["sentence_text"] for sentence in sentences]
        return SimpleNamespace(sentences=sentences, texts=texts, errors=errors, done=done)


def close_code(client):
    """Read until the server closes the connection, and return its code."""
    with pytest.raises(ConnectionClosed) as closed:
        client.until("nothing")
    return closed.value.rcvd.code


@contextmanager
def talk(server, path=LIVE, config=None, **options):
    """Open a WebSocket, and send `config` as its `session.config` if there is one."""
    url = server.url.replace("http", "ws") + path
    with connect(url, max_size=None, open_timeout=120, close_timeout=0.1, **options) as socket:
        client = Talk(socket)
        if config is not None:
            client.send("session.config", **config)
        yield client
