"""The round trip against real sockets. Where only its bookkeeping is under test, the recogniser is scripted."""

import base64
import json
import socket
import threading
import time
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from helpers.support import SENTENCE, audio_file, recording
from vox_serving.cli import main
from vox_tts.asr.recogniser import Recogniser
from vox_tts.errors import RecogniserError

TEXT = "The old ferry left the harbor just after sunrise with a box of letters."
SPEECH = recording(96_000, 24_000)
HOSTILE = '</dd><script>alert(1)</script><img src=x onerror="alert(1)"> \x1b[2J \u202e \ud800 ../../up'


class Peer(BaseHTTPRequestHandler):
    """Answers each body with `server.answer`: bytes come whole, a list in chunks, and a pair as an error."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send(200, b'{"data": [{"id": "peer-1"}]}')

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.bodies.append({**body, "path": self.path, "key": self.headers["authorization"]})
        match self.server.answer(body):
            case bytes() as data:
                self.send(200, data)
            case int() as status, message:
                self.send(status, json.dumps({"error": {"message": message}}).encode())
            case chunks:  # only an empty one ends the stream cleanly
                self.send(200, b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks), chunked=True)

    def send(self, status, data, chunked=False):
        self.send_response(status)
        self.send_header(*(("transfer-encoding", "chunked") if chunked else ("content-length", len(data))))
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def peer():
    with HTTPServer(("127.0.0.1", 0), Peer) as server:
        server.url, server.bodies, server.answer = f"http://127.0.0.1:{server.server_port}", [], lambda body: SPEECH
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hears(monkeypatch):
    """A list of what the recogniser will hear or raise; after those it hears TEXT."""
    script = []

    def transcribe(self, recordings, language):
        if isinstance(heard := script.pop(0) if script else TEXT, BaseException):
            raise heard
        return [heard]

    monkeypatch.setattr(Recogniser, "transcribe", transcribe)
    monkeypatch.setattr(Recogniser, "knows", lambda self, language: language != "tlh")
    return script


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the command asks to sleep. It is spared them, and other threads are not."""
    asked = []
    real_sleep = time.sleep
    command_thread = threading.current_thread()

    def sleep(seconds):
        if threading.current_thread() is command_thread:
            asked.append(seconds)
        else:
            real_sleep(seconds)

    monkeypatch.setattr(time, "sleep", sleep)
    return asked


@pytest.fixture
def run(tmp_path, capsys):
    def run(url, *flags, cases=({},), report="report"):
        folder, file = tmp_path / report, tmp_path / "cases.jsonl"
        file.write_text("\n".join(json.dumps({"text": TEXT, "language": "en", **case}) for case in cases))
        flags = [*(["--url", url] if url else []), *(["--cases", file] if cases else []), *flags, "--report", folder]
        if "--asr-model" not in flags:
            flags += ["--asr-model", "openai/whisper-base"]
        status = main(["roundtrip", "--device", "cpu", *map(str, flags)])
        saved = json.loads((folder / "results.json").read_bytes()) if list(folder.glob("*.json")) else {}
        results = saved.get("results", [])
        return SimpleNamespace(
            status=status,
            output=capsys.readouterr().out,
            folder=folder,
            saved=saved,
            statuses=[result["status"] for result in results],
            reasons=["; ".join(result["reasons"]) for result in results],
        )

    return run


@pytest.mark.slow
def test_piper_passes_what_it_can_do(run, piper_server):
    done = run(f"{piper_server.url}/v1/", "--only", "english/plain/s", "english/cloned/w", "mixed/plain/w", cases=())
    assert (done.status, done.statuses) == (0, ["passed", "skipped", "skipped"])
    assert "a model that can clone" in done.reasons[1]
    assert "can't read" in done.reasons[2]
    assert "Spoken by piper:en_US-ljspeech-medium; heard by openai/whisper-base" in done.output


def test_a_stand_ins_noise_fails(run, server):
    done = run(server.url, "--only", "english/plain/streamed", "--asr-model", "openai/whisper-tiny", cases=())
    assert (done.status, done.statuses) == (1, ["failed"])
    assert done.saved["results"][0]["heard"] is not None


@pytest.mark.slow
def test_faults_in_real_speech_fail(run, peer, piper_server):
    def speak(text):
        body = {"input": text, "response_format": "wav", "stream_format": "audio", "sample_rate": 24_000}
        return httpx.post(f"{piper_server.url}/v1/audio/speech", json=body, timeout=60).content

    wav = speak(TEXT)
    header, chunks = wav[:44], [wav[start : start + 7680] for start in range(44, len(wav), 7680)]
    streams = {
        "good": [header, *chunks, b""],
        "played twice": [header, *chunks, *chunks, b""],
        "chunks twice": [header, *(2 * chunk for chunk in chunks), b""],
        "aborted": [header, *chunks[:-1]],
        "truncated": [header, *chunks[: len(chunks) * 6 // 10], b""],
        "wrong": [speak(SENTENCE), b""],
    }
    peer.answer = lambda body: streams[body["voice"]]
    done = run(peer.url, cases=[{"voice": fault, "stream": True} for fault in streams])
    assert (done.status, done.statuses) == (1, ["passed"] + ["failed"] * 5)
    for reason, words in zip(done.reasons[1:], ["repeats", "repeats", "cut off", " words ", "differ"], strict=True):
        assert words in reason


@pytest.mark.slow
def test_it_can_start_its_own_server(run, hears):
    done = run(None, "--serve", "piper")
    assert done.statuses == ["passed"]
    assert "Serving" in (done.folder / "server.log").read_text()
    failed = run(None, "--serve", "piper:nobody")
    assert failed.status == 2
    assert "neither a Piper voice's name" in failed.output
    assert "neither a Piper voice's name" in (failed.folder / "server.log").read_text()


@pytest.mark.parametrize(
    ("answer", "status", "words"),
    [
        (SPEECH, 0, "Passed: 1 passed"),
        ((500, "It broke."), 1, "HTTP 500: It broke."),
        ([SPEECH], 1, "cut off"),
        (SPEECH[:-20_000], 1, "wav was cut off"),
        (SPEECH[:40] + b"\xff\xff\xff\x7f" + SPEECH[44:], 0, "Passed"),
        ((503, "The engine failed."), 1, "HTTP 503"),
        ((503, "The model is still loading."), 2, "not ready"),
        (b"{}", 1, "is damaged"),
        (audio_file(np.zeros(96_000), 24_000), 1, "silent"),
        ((400, "No such voice."), 2, "Every case was skipped"),
        ((404, "No such voice."), 2, "Every case was skipped"),
        ((401, "sk-secret is wrong."), 2, "Check --api-key"),
        ((404, "Not found."), 2, "Check --url"),
        ((429, "Later."), 2, "stays busy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_exit_status_says_whose_fault_it_is(run, peer, hears, waits, answer, status, words):
    peer.answer = lambda body: answer
    done = run(peer.url, "--api-key", "sk-secret")
    assert done.status == status
    assert words in done.output
    assert "sk-secret" not in done.output
    assert sum(waits) == (31 if words in ("stays busy", "not ready") else 0)
    assert len(peer.bodies) == len(waits) + 1


@pytest.mark.parametrize(
    ("mark", "silences", "reason"),
    [
        ("[pause:4s]", (4, 0.3), ""),
        ("[pause:4s]", (0, 0), ""),
        ("", (4, 0.3), "a silence of 4.0 s"),
        ("[pause:2s]", (2, 4), "a silence of 4.0 s"),
        ("[pause:4s]", (4, 5), "a silence of 5.0 s"),
        ("[pause:4s]", (8, 0), "a silence of 4.5 s"),
    ],
)
def test_only_a_silence_that_the_text_asks_for_passes(run, peer, hears, mark, silences, reason):
    rate = 24_000
    first, second, third = np.random.default_rng(0).normal(0, 0.1, (3, rate))
    early, late = (np.zeros(round(seconds * rate)) for seconds in silences)
    samples = np.concatenate([first, early, second, late, third])
    peer.answer = lambda body: audio_file(samples, rate)
    done = run(peer.url, cases=[{"text": TEXT.replace("harbor", f"harbor. {mark}")}])
    assert done.statuses == ["failed" if reason else "passed"]
    assert reason in done.reasons[0]
    assert done.saved["results"][0]["seconds"] == len(samples) / rate


def test_no_server_no_case_or_no_recogniser_cannot_be_judged(run, peer, tmp_path, monkeypatch):
    with socket.socket() as deaf, monkeypatch.context() as patch:
        patch.setattr(Recogniser, "knows", lambda self, language: True)
        deaf.bind(("127.0.0.1", 0))
        unserved = run(f"127.0.0.1:{deaf.getsockname()[1]}")
    for done, words in [
        (unserved, "No server answers"),
        (run(peer.url, "--only", "nothing"), "matches --only"),
        (run(peer.url, "--asr-model", tmp_path), "could not be loaded"),
    ]:
        assert (done.status, done.statuses) == (2, [])
        assert words in done.output
    assert not peer.bodies


@pytest.mark.parametrize(("answer", "status"), [((500, "It broke."), 1), (SPEECH, 2)], ids=["failed", "passed"])
def test_failures_stand_when_the_server_dies(run, peer, hears, monkeypatch, answer, status):
    def refuse(*_, **__):
        raise httpx.ConnectError("Refused.")

    peer.answer = lambda body: monkeypatch.setattr(httpx.AsyncClient, "stream", refuse) or answer
    done = run(peer.url, cases=[{}, {}])
    assert (done.status, len(done.statuses)) == (status, 1)
    assert "No server answers" in done.output


def test_loading_is_waited_for_only_at_first(run, peer, hears, waits):
    loading = (503, "The model is still loading.")
    answers = iter([loading, SPEECH, loading])
    peer.answer = lambda body: next(answers)
    assert run(peer.url, cases=[{}, {}]).statuses == ["passed", "failed"]
    assert len(waits) == 1


@pytest.mark.parametrize(
    ("voice", "to_a_bad_clip", "status"),
    [
        ("anna", (400, "No."), "passed"),
        ("default", (400, "No."), "passed"),
        ("anna", (500, "Can't decode it."), "passed"),
        ("anna", (500, "It broke."), "skipped"),
        ("anna", SPEECH, "skipped"),
    ],
    ids=["refuses", "takes a voice or a clip", "fails on the clip", "fails", "ignores"],
)
def test_a_clone_counts_if_the_clip_matters(run, peer, hears, voice, to_a_bad_clip, status):
    def answer(body):
        if body["voice"] != (voice if "ref_audio" in body else "anna"):
            return 400, "Not that voice."
        return to_a_bad_clip if 0 < len(body.get("ref_audio", "")) < 100 else SPEECH

    peer.answer = answer
    assert run(peer.url, "--voice", "anna", cases=[{"ref_text": "Me."}]).statuses == [status]


@pytest.mark.parametrize(
    ("answers", "words"), [([SPEECH, (500, "It broke.")], "a broken reply"), ([SPEECH], "no words were heard in any")]
)
def test_no_baseline_excuses_a_broken_or_mute_server(run, peer, hears, answers, words):
    replies, cases = iter(2 * answers), [{}] * len(answers)
    peer.answer = lambda body: next(replies)
    hears += "", ""
    done = run(peer.url, "--baseline", run(peer.url, cases=cases, report="before").folder, cases=cases)
    assert done.status == 1
    assert words in done.output


def test_the_request_is_as_the_options_say(run, peer, hears):
    run(f"{peer.url}/tts/v1", "--api-key", "k", "--voice", "anna", "--limit", 1, cases=[{}, {}])
    run(peer.url, "--model", "big")
    assert [(body["path"], body["key"], body["model"], body["voice"]) for body in peer.bodies] == [
        ("/tts/v1/audio/speech", "Bearer k", "peer-1", "anna"),
        ("/v1/audio/speech", None, "big", "default"),
    ]


def test_what_is_silently_not_done_is_skipped(run, peer, hears):
    done = run(peer.url, cases=[{}, {"stream": True}, {"ref_text": "Me."}, {"language": "tlh"}])
    assert (done.status, done.statuses) == (0, ["passed"] + ["skipped"] * 3)
    for reason, words in zip(done.reasons[1:], ["whole", "ignores ref_audio", "does not know"], strict=True):
        assert words in reason


def test_the_server_speaks_a_reference_once(run, peer, hears):
    peer.answer = lambda body: (400, "Not audio.") if 0 < len(body.get("ref_audio", "")) < 100 else SPEECH
    assert run(peer.url, cases=[{"ref_text": "Me."}] * 2).statuses == ["passed"] * 2
    assert [body["input"] for body in peer.bodies].count("Me.") == 1
    assert base64.b64decode(peer.bodies[-1]["ref_audio"].removeprefix("data:audio/wav;base64,")) == SPEECH


def test_a_clip_is_sent_and_no_other_file(run, peer, hears, tmp_path):
    (tmp_path / "me.wav").write_bytes(SPEECH)
    peer.answer = lambda body: SPEECH if len(body["ref_audio"]) > len(SPEECH) else (400, "Not audio.")
    done = run(peer.url, cases=[{"ref_audio": "me.wav", "ref_text": "Me."}, {"ref_audio": "cases.jsonl"}])
    assert (done.status, done.statuses, peer.bodies[-1]["ref_text"]) == (2, ["passed"], "Me.")


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), RecogniserError("Deaf.")])
def test_a_run_that_stops_keeps_its_results(run, peer, hears, stop):
    hears += TEXT, stop
    done = run(peer.url, cases=[{}] * 3)
    assert (done.status, done.statuses) == (2, ["passed"])
    assert "2 not run" in (done.folder / "report.html").read_text()


def test_totals_are_by_language(run, peer, hears):
    hears += TEXT, "The door is shut.", "你好，这是一个测试城市"
    done = run(
        peer.url, cases=[{}, {"text": "The door was shut."}, {"text": "你好，这是一个测试程序。", "language": None}]
    )
    assert [tuple(total.values()) for total in done.saved["totals"]] == [
        ("en", "WER", 2, 1, 18, 1 / 18, 0.125),
        ("zh", "CER", 1, 2, 10, 0.2, 0.2),
    ]


def test_a_baseline_shows_only_what_got_worse(run, peer, hears):
    def against_baseline(*heard, flags=()):
        hears[:] = heard
        done = run(peer.url, "--baseline", baseline, *flags, cases=[{}, {}])
        return done.status, done.saved["regressions"] if done.status < 2 else done.output

    hears += TEXT, "Wrong."
    baseline = run(peer.url, cases=[{}, {}], report="before").folder
    slurred = TEXT.replace("old ferry left", "cold fairy lift")
    assert against_baseline(TEXT, "Wrong.") == (0, [])
    assert against_baseline("Wrong.", TEXT) == (1, ["line 1: passed in the baseline, failed now"])
    assert against_baseline(slurred, "Wrong.") == (1, ["en: WER rose from 50.00 to 60.71 %"])
    assert against_baseline(slurred, "Wrong.", flags=["--tolerance", 0.2]) == (0, [])
    assert "heard by openai/whisper-base" in against_baseline(flags=["--asr-model", "other"])[1]
    assert "none of these cases" in run(peer.url, "--baseline", baseline, cases=[{"text": "New."}]).output
    answers = iter([(400, "No longer."), SPEECH])
    peer.answer = lambda body: next(answers)
    assert against_baseline() == (1, ["line 1: passed in the baseline, skipped now"])
    (baseline / "results.json").write_text("[]")
    assert "not the results.json" in against_baseline()[1]


def test_hostile_text_stays_text(run, peer, hears, tmp_path):
    hears.append(f"Other {HOSTILE}")
    peer.answer = lambda body: (500, HOSTILE) if body["input"] == TEXT else SPEECH
    text = HOSTILE.replace("\ud800", "")
    done = run(peer.url, "--model", HOSTILE, cases=[{"name": HOSTILE, "text": text, "language": "<i>"}, {}])
    tags, words, page = [], [], HTMLParser()
    page.handle_starttag, page.handle_data = lambda tag, attributes: tags.append((tag, dict(attributes))), words.append
    page.feed((done.folder / "report.html").read_text())
    assert not {"script", "img", "i"} & {tag for tag, _ in tags}
    assert "".join(words).count("<script>alert(1)</script>") == 5  # the model, name, text, transcript and error
    assert "ins" in dict(tags)
    assert set(player := dict(tags)["audio"]) == {"controls", "preload", "aria-label", "src"}
    assert player["src"].startswith("data:audio/mpeg;base64,")
    assert not {"\x1b", "\u202e"} & set(done.output + "".join(words))
    assert done.saved["results"][0]["name"] == HOSTILE
    assert {path.name for path in tmp_path.rglob("*")} == {"cases.jsonl", "report", "report.html", "results.json"}
