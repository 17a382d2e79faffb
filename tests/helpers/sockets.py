"""Talking to a live server's WebSockets."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

LIVE, REALTIME = "/v1/audio/speech/stream", "/v1/realtime"


class Talk:
    def __init__(self, socket):
        self.socket = socket

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def say(self, text, done=True):
        self.send("input.text", text=text)
        if done:
            self.send("input.done")

    def next(self):
        """The deadline only turns a hang into a failure."""
        frame = self.socket.recv(timeout=120)
        return frame if isinstance(frame, bytes) else json.loads(frame)

    def until(self, kind):
        """All that comes, up to and including an event of this type."""
        frames = [self.next()]
        while isinstance(frames[-1], bytes) or frames[-1]["type"] != kind:
            frames.append(self.next())
        return frames

    def utterance(self):
        """Its `sentences`, each its two events merged with its `audio`; its `errors`; and its `done` event."""
        *frames, done = self.until("session.done")
        sentences, errors = [], []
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
    with pytest.raises(ConnectionClosed) as closed:
        client.until("nothing")
    return closed.value.rcvd.code


@contextmanager
def talk(server, path=LIVE, config=None, **options):
    url = server.url.replace("http", "ws") + path
    with connect(url, max_size=None, open_timeout=120, close_timeout=0.1, **options) as socket:
        talk = Talk(socket)
        if config is not None:
            talk.send("session.config", **config)
        yield talk
