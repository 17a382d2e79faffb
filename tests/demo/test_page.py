"""The demo, driven in a real browser against live servers."""

import re
import zipfile
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from helpers.browser import HOSTILE, separate_demo
from helpers.scripted import ScriptedEngine, serving
from helpers.support import SENTENCE, compressed, decode, wait_until
from helpers.wire import http, load
from vox_serving.child_server import live_server
from vox_tts import VoiceStore

pytestmark = pytest.mark.slow

KEY = "sk-right"


@pytest.fixture(scope="module")
def cloner(terse_standin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    flags = ["--device", "cpu", "--timesteps", "2", "--asr-model", "openai/whisper-tiny", "--voices-dir", str(folder)]
    with live_server("--model", str(terse_standin), "--demo", "--api-key", KEY, *flags) as server:
        yield SimpleNamespace(url=server.url, folder=folder, voices=VoiceStore(folder))


def assert_heard_once(visitor, audio):
    np.testing.assert_allclose(visitor.heard(), np.trim_zeros(audio), atol=1e-6)


def test_piper_speaks_whisper_checks_and_the_rest_is_disabled(visit):
    with live_server(
        "--model", "piper", "--demo", "--asr-model", "openai/whisper-base", "--drain-timeout", "3600"
    ) as server:
        visitor = visit(server.url)
        page = visitor.page
        assert page.url.endswith("/demo/")
        expect(page.locator("#status")).to_contain_text("not VoxCPM2")
        expect(visitor.button("你好")).to_be_hidden()
        expect(visitor.field("Style")).to_be_disabled()

        audio = visitor.speak(SENTENCE)
        assert np.abs(visitor.heard()).sum() == pytest.approx(np.abs(audio).sum(), rel=1e-3)  # a busy CPU may pause it
        assert (visitor.figure("Model"), visitor.figure("Seed")) == ("piper:en_US-ljspeech-medium", "none")
        assert float(visitor.figure("RTF")) > 0
        with page.expect_download() as download:
            page.get_by_text("Download mp3").click()
        assert len(decode(download.value.path().read_bytes(), "mp3")[0]) == pytest.approx(len(audio), abs=3000)
        assert "something new." in http.get(page.get_by_text("WebVTT").evaluate("link => link.href")).text
        visitor.button("Check with Whisper").click()
        expect(page.locator("#verdict")).to_contain_text(re.compile("Passed.*beautiful day"))
        visitor.field("Text").fill("Take a deep breath. [pause:4s] Now let it go.")
        visitor.press()
        visitor.expect("#result").to_contain_text("Take a deep breath")
        visitor.button("Check with Whisper").click()
        visitor.expect("#verdict").to_contain_text("Whisper heard")
        assert page.locator("#verdict").inner_text().startswith("Passed")

        visitor.tab("Clone")
        expect(page.get_by_text("can't clone or design").first).to_be_visible()
        expect(visitor.button("Listen to the clone")).to_be_disabled()

        server.process.terminate()  # with the page still open
        assert (server.process.wait(), "Traceback" in server.log.read_text()) == (0, False)


def test_every_run_is_heard_once_without_gaps(visit, studio):
    visitor = visit(studio.demo)
    for text in ("paced 2", "paced 2", "0.1"):  # twice in a row, then a stream of one chunk
        audio = visitor.speak(text)
        assert len(audio) == float(text.split()[-1]) * 48_000
        assert_heard_once(visitor, audio)
    visitor.field("Stream").uncheck()
    assert_heard_once(visitor, visitor.speak("0.15"))


@pytest.mark.parametrize("way", ["Stop", "Stop before any audio", "speak again", "leave"])
def test_speech_starts_with_the_first_chunk_and_stopping_frees_the_slot(visit, studio, way):
    visitor = visit(studio.demo)
    visitor.field("Stream").set_checked(way != "Stop before any audio")
    visitor.field("Text").fill("hang")  # a second of tone, and then nothing ever again
    visitor.press()
    wait_until(lambda: load(studio) == (1, 0))
    if way != "Stop before any audio":
        expect(visitor.page.locator("#player")).to_contain_text("Waiting for more")
        assert np.count_nonzero(visitor.heard()) == pytest.approx(48_000, rel=0.01)
    if way == "leave":
        asked = []
        visitor.page.once("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
        visitor.page.goto("about:blank")
        assert asked == ["beforeunload"]
    elif way == "speak again":
        assert_heard_once(visitor, visitor.speak("0.15"))
    else:
        visitor.button("Stop").click()
    wait_until(lambda: load(studio) == (0, 0))


def test_stop_silences_what_has_arrived_and_a_replay(visit, studio):
    visitor = visit(studio.demo)
    visitor.field("Text").fill("60")
    visitor.press()
    visitor.page.wait_for_function("tapped.some(block => block.some(Boolean))")
    visitor.expect("#result").to_contain_text("Download")
    visitor.field("Text").fill("Long. " * 5_000)
    visitor.press()
    visitor.expect_message("(--max-input-chars)")
    visitor.heard()
    assert len(visitor.heard()) > 0  # a refusal does not
    visitor.button("Stop").click()
    assert (len(visitor.heard()) > 0, len(visitor.heard())) == (True, 0)

    replay = visitor.page.locator("#result audio")
    replay.evaluate("audio => audio.play()")
    visitor.button("Stop").click()
    expect(replay).to_have_js_property("paused", True)
    expect(visitor.button("Stop")).to_be_disabled()


def test_two_browsers_at_once_get_their_own_audio(visit, studio):
    visitors = {"2": visit(studio.demo), "1.2": visit(studio.demo)}
    for seconds, visitor in visitors.items():
        visitor.field("Text").fill(f"paced {seconds}")
    for visitor in visitors.values():
        visitor.press()
    for seconds, visitor in visitors.items():
        audio = visitor.finish()
        assert len(audio) == float(seconds) * 48_000
        assert_heard_once(visitor, audio)


def test_the_page_never_acts_with_the_servers_own_key(visit, cloner):
    visitor = visit(cloner.url)
    visitor.press()
    visitor.expect_message("The API key is missing or wrong. Enter this server's key at the top of the page.")
    assert KEY not in http.get(f"{cloner.url}/demo/config").text
    visitor.field("API key").fill(KEY)
    visitor.expect("#message").to_be_hidden()
    visitor.button("你好").click()
    expect(visitor.field("Text")).to_have_value("你好，这是一个测试程序。")
    visitor.press()
    assert len(visitor.finish())
    visitor.button("Check with Whisper").click()
    expect(visitor.page.locator("#verdict del").last).to_contain_text("程序")
    assert KEY not in visitor.page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_an_upload_waits_for_the_key(visit, cloner, speech_file):
    for headers in ({}, {"x-api-key": "sk-wrong"}):
        reply = http.post(f"{cloner.url}/demo/gradio_api/upload", files={"files": b"Anything."}, headers=headers)
        assert reply.status_code == 401
    visitor = visit(cloner.url)
    visitor.tab("Voices")
    visitor.expect("#stored").to_contain_text("Enter this server's key")
    visitor.tab("Clone")
    visitor.pick(speech_file.read_bytes())
    visitor.expect("#upload-note").to_contain_text("The API key is missing or wrong")
    visitor.field("API key").fill(KEY)
    visitor.expect("#clip a[download]").to_be_visible()
    visitor.expect("#upload-note").to_have_count(0)


def test_a_separate_demo_asks_its_server_about_an_uploads_key():
    def upload(key):
        url = f"{demo.url}gradio_api/upload"
        return http.post(url, files={"files": b"Anything."}, headers={"x-api-key": key}).status_code

    with ExitStack() as running, separate_demo(running.enter_context(serving(ScriptedEngine(), api_key=KEY))) as demo:
        assert [upload(""), upload("sk-wrong"), upload(KEY)] == [401, 401, 200]
        running.close()
        assert upload(KEY) == 503


def test_only_what_the_page_itself_asks_for_is_answered(studio):
    api, url = studio.demo + "gradio_api", f"{studio.url}/health"
    listeners = http.get(f"{studio.demo}config").json()["dependencies"]
    index = next(one["id"] for one in listeners if one["backend_fn"] and one["targets"][0][1] == "load")
    event = {"data": ["", None, None], "fn_index": index, "session_hash": "a"}
    file = {"path": url, "meta": {"_type": "gradio.FileData"}}
    replies = [
        http.post(f"{api}/run/predict", json=event),
        http.post(f"{api}/run/predict", json=event, headers={"origin": "http://other.example", "host": "box:8000"}),
        http.post(f"{api}/run/predict", json=event, headers={"origin": "null"}),
        http.post(f"{api}/queue/join", json=event),
        http.post(f"{api}/run/predict", json=event | {"data": [file]}),
        http.get(f"{api}/file={url}"),
        http.get(f"{api}/deep_link?session_hash=a"),
    ]
    assert [reply.status_code for reply in replies] == [200, 403, 403, 404, 400, 404, 404]


def test_clone_from_a_file_then_save_reuse_preview_and_delete(visit, cloner, speech_file):
    visitor = visit(cloner.url)
    page = visitor.page
    visitor.field("API key").fill(KEY)
    page.get_by_text("Advanced", exact=True).click()
    visitor.field("Seed").fill("7")
    visitor.tab("Clone")
    page.locator("#clip input[type=file]").set_input_files(speech_file)
    expect(visitor.field("Transcript")).to_have_value(re.compile("beautiful day"))
    visitor.field("Transcript").fill(HOSTILE)
    visitor.field("Text for the clone").fill("Hello.")
    visitor.press("Listen to the clone")
    cloned = visitor.finish()
    visitor.field("Name of the clone").fill(HOSTILE)
    visitor.button("Save the clone").click()
    visitor.expect_message(f"Saved {HOSTILE}")
    assert [(voice.name, voice.ref_text) for voice in cloner.voices.list()] == [(HOSTILE, HOSTILE)]

    visitor.tab("Speak")
    assert np.array_equal(visitor.speak("Hello."), cloned)
    assert visitor.figure("Seed") == "7"

    visitor.tab("Voices")
    expect(page.locator("#stored")).to_contain_text(f"{HOSTILE} recorded")
    visitor.press("Preview")
    assert len(visitor.finish())
    visitor.answer("Delete", yes=True)
    expect(page.locator("#stored")).to_contain_text("No voices")
    assert cloner.voices.list() == []


@pytest.mark.parametrize("source", ["microphone", "m4a"])
def test_clone_from_a_microphone_or_a_phones_file(visit, cloner, source):
    visitor = visit(cloner.url, permissions=["microphone"])
    page = visitor.page
    visitor.field("API key").fill(KEY)
    visitor.tab("Clone")
    if source == "microphone":
        page.get_by_label("Record audio").click()
        page.locator("#clip .record-button").click()
        expect(page.locator("#clip .stop-button")).to_be_visible()
        page.evaluate("dispatchEvent(new Event('focus'))")  # as after the browser has asked for the microphone
        assert visitor.answer(page.get_by_label("Upload file"), yes=False) == "Discard this clip?"
        visitor.expect("#clip .duration").to_have_text(re.compile(r"0:(0[6-9]|[1-5]\d)"))
        page.locator("#clip .stop-button").click()
        expect(visitor.field("Transcript")).to_have_value(re.compile("morning|beautiful|learn"))
    else:
        visitor.upload(compressed("ipod", "aac"), "memo.m4a", "audio/mp4")
        page.get_by_label("Reference", exact=True).check()
    visitor.press("Listen to the clone")
    assert len(visitor.finish())


def test_the_design_that_was_heard_is_the_one_that_is_saved(visit, cloner):
    visitor = visit(cloner.url)
    visitor.field("API key").fill(KEY)
    visitor.tab("Design")
    visitor.field("Description").fill("A calm old man")
    visitor.field("Name of the design").fill("Old man")
    visitor.button("Save the design").click()
    visitor.expect_message("Listen to this description and text first")
    visitor.press("Listen to the design")
    heard = visitor.finish()
    visitor.button("Save the design").click()
    visitor.expect_message("Saved Old man")
    (file,) = cloner.folder.glob("*.voice")
    saved, _ = decode(zipfile.Path(file, "audio.wav").read_bytes(), "wav")
    np.testing.assert_allclose(saved, heard, atol=1 / 32768)
    assert cloner.voices.remove("Old man")
