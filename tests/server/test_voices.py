"""The voice routes."""

import errno
from urllib.parse import quote

import numpy as np
import openai
import pytest

from helpers.scripted import serving
from helpers.support import audio_file, compressed, data_url, open_engine, recording, tone
from helpers.wire import http, post, sdk
from vox_serving.routes.voices import StoredVoice, VoiceList
from vox_tts import VoiceStore
from vox_tts.voices import archive

VOICES = "/v1/audio/voices"


@pytest.fixture
def serve(standin, tmp_path):
    return lambda **settings: serving(open_engine(standin, timesteps=2), voices_dir=str(tmp_path), **settings)


@pytest.fixture(scope="module")
def server(standin, tmp_path_factory):
    engine = open_engine(standin, timesteps=2)
    with serving(engine, voices_dir=str(tmp_path_factory.mktemp("voices"))) as running:
        yield running


def upload(server, clip, headers=None, **fields):
    files = {"audio_sample": ("voice.wav", clip, "audio/wav")}  # whatever it holds
    return http.post(server.url + VOICES, data={"name": "narrator"} | fields, files=files, headers=headers)


def test_the_sdk_stores_designs_uses_and_removes_voices(server):
    audio = sdk(server).audio
    recorded = audio.voices.create(name="Anna", audio_sample=("a.wav", recording()), consent="cons_1")
    designed = audio.voices.create(name="Old man", type="prompt", prompt="A calm old man", script_hint="Well now.")
    assert (recorded.id, recorded.object, recorded.type, recorded.prompt) == (
        "Anna",
        "audio.voice",
        "audio_sample",
        None,
    )
    assert (designed.id, designed.type, designed.prompt) == ("Old man", "prompt", "A calm old man")
    for voice in (recorded, designed):
        request = {"model": "tts-1", "voice": {"id": voice.id}, "input": "Hi.", "extra_body": {"max_new_tokens": 1}}
        assert audio.speech.create(**request).content
        gone = audio.voices.delete(voice.id)
        assert (gone.id, gone.deleted, gone.object) == (voice.id, True, "audio.voice.deleted")
        with pytest.raises(openai.BadRequestError, match="The voices are default"):
            audio.speech.create(**request)
        with pytest.raises(openai.NotFoundError):
            audio.voices.delete(voice.id)


def test_vllm_omnis_keys(serve):
    with serve(compat="vllm-omni") as server:
        notes = {"ref_text": "Hi.", "consent": "yes", "speaker_description": "<b>warm</b>"}
        created = upload(server, recording(), **notes, seed="1").json()
        assert created["success"]
        assert created["voice"].items() >= notes.items()
        assert [warning.split()[:2] for warning in created["warnings"]] == [["the", "clip"], ["seed", "is"]]
        listed = http.get(server.url + VOICES).json()
        assert (listed["voices"][:3], listed["uploaded_voices"]) == (
            ["default", "narrator", "alloy"],
            [created["voice"]],
        )
        continued = post(server, ref_audio=data_url(recording()), ref_text="Hi.", clone_mode="continuation")
        assert post(server, voice="narrator").content == continued.content
        assert http.delete(f"{server.url}{VOICES}/narrator").json()["success"]


def test_uploading_a_name_again_gives_the_new_voice_at_once(server):
    for seed in (1, 2):
        upload(server, recording(seed=seed), ref_text="")
        assert post(server, voice="narrator").content == post(server, ref_audio=data_url(recording(seed=seed))).content


@pytest.mark.parametrize("name", ["旁白 🍐", "a/../b?c#d", "<script>", "100%", ".."])
def test_a_name_is_only_text(server, name):
    assert upload(server, recording(), name=name).json()["id"] == name
    assert {"id": name, "name": name} in http.get(server.url + VOICES).json()["voices"]
    assert post(server, voice=name.upper()).status_code == 200
    assert http.delete(f"{server.url}{VOICES}/{quote(name, safe='').replace('.', '%2E')}").json()["id"] == name


@pytest.mark.parametrize(
    "clip",
    [
        compressed("ipod", "aac"),
        compressed("webm", "libopus"),
        compressed("ogg", "libopus"),
        compressed("mp3", "libmp3lame", cover=True),
        recording(16_000, 8_000),
        recording(192_000, 96_000, channels=2, format="FLAC"),
    ],
    ids=["m4a", "webm", "ogg", "mp3 with cover art", "8 kHz", "96 kHz stereo flac"],
)
def test_recordings_as_people_make_them_are_accepted_under_a_wrong_extension(server, clip):
    assert upload(server, clip).json()["seconds"] == pytest.approx(2, abs=0.05)
    assert post(server, voice="narrator").status_code == 200


@pytest.mark.parametrize(
    ("clip", "status", "limit"),
    [
        (audio_file(np.full(200 * 8000, 0.1), 8000, "FLAC"), 400, "1 to 60 s"),
        (recording(1600), 400, "1 to 60 s"),
        (audio_file(np.random.default_rng(0).normal(0, 1e-4, 32_000), 16_000), 400, "silent"),
        (b"RIFF and no more", 400, "wav, flac, mp3, m4a, ogg, webm"),
        (bytes(25 * 2**20 + 1), 413, "25 MB"),
    ],
    ids=["200 s", "0.1 s", "hiss", "corrupt", "too large"],
)
def test_a_bad_clip_gets_a_4xx_that_gives_the_limit(server, clip, status, limit):
    reply = upload(server, clip)
    assert (reply.status_code, reply.json()["error"]["param"]) == (status, "audio_sample")
    assert limit in reply.json()["error"]["message"]
    assert server.service.bodies.held_bytes == 0


def test_advice_on_a_clip_is_a_warning_on_speech(server):
    clipped = data_url(audio_file(tone(2, peak=2).clip(-1, 1), 48_000))
    assert all(words in post(server, ref_audio=clipped).headers["x-warning"] for words in ("5 to 30 s", "clipping"))


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"json": {"name": "a"}}, "audio_sample"),
        ({"json": {"name": "a", "type": "prompt"}}, "prompt"),
        ({"json": {"name": "a", "prompt": "calm", "script_hint": "🍐"}}, "script_hint"),
        ({"json": {"name": "default", "prompt": "calm"}}, "name"),
        ({"files": {"audio_sample": recording()}}, "name"),
        ({"files": {"name": (None, "a"), "audio_sample": (None, "me.wav")}}, "audio_sample"),
        (
            {"files": {"audio_sample": recording()}, "data": {"name": "a", "speaker_description": "a" * 5000}},
            "speaker_description",
        ),
        ({"content": b"junk", "headers": {"content-type": "multipart/form-data; boundary=x"}}, None),
        ({"content": b"junk", "headers": {"content-type": "multipart/form-data"}}, None),
    ],
    ids=range(9),
)
def test_a_bad_form_is_a_400_that_names_the_field(server, body, param):
    error = (reply := http.post(server.url + VOICES, **body)).json()["error"]
    assert (reply.status_code, error["param"]) == (400, param)
    assert (param or "multipart") in error["message"]


def test_lists_and_misspelt_names_read_and_serialise_only_a_changed_voice(serve, tmp_path, monkeypatch):
    other, read, serialised = VoiceStore(tmp_path), [], []
    names = [f'"旁白" {number:02}' for number in range(60)]
    for name in names:
        other.add(name, recording())
    with serve() as server:
        http.get(server.url + VOICES)
        other.add(names[7], recording(), ref_text="A new one.")
        read_voice, of = archive.read_voice, StoredVoice.of
        monkeypatch.setattr(archive, "read_voice", lambda *file: read.append(file) or read_voice(*file))
        monkeypatch.setattr(StoredVoice, "of", lambda voice: serialised.append(voice.name) or of(voice))
        refusal, reply = post(server, voice="nobody").json()["error"], http.get(server.url + VOICES)
    assert (len(read), serialised) == (1, [names[7]])
    assert refusal["message"].endswith(f"The voices are {', '.join(['default', *names[:49]])} and more.")
    listed = VoiceList.model_validate_json(reply.content)
    assert (reply.text, reply.headers["content-type"]) == (
        listed.model_dump_json(exclude_none=True),
        "application/json",
    )
    assert listed.uploaded_voices == [of(voice) for voice in other.list()]


def test_without_the_key_only_the_built_in_names_are_listed(serve):
    key = {"authorization": "Bearer k"}
    with serve(api_key="k") as server:
        assert upload(server, recording()).status_code == 401
        built_in = http.get(server.url + VOICES, headers=key).json()
        upload(server, recording(), key, ref_text="A secret.")
        for headers in ({}, {"authorization": "Bearer wrong"}):
            assert http.get(server.url + VOICES, headers=headers).json() == built_in
        assert http.get(server.url + VOICES, headers=key).json()["uploaded_voices"][0]["ref_text"] == "A secret."
        assert http.delete(f"{server.url}{VOICES}/narrator").status_code == 401


def test_another_sites_page_cannot_store_a_voice(serve):
    with serve(cors_origin=["https://app.example"]) as server:
        origins = ["https://other.example", "null", "https://app.example", server.url]
        statuses = [upload(server, recording(), {"origin": origin}).status_code for origin in origins]
        assert statuses == [403, 403, 200, 200]


def test_a_damaged_voice_fails_alone(serve, tmp_path):
    with serve() as server:
        upload(server, recording())
        next(tmp_path.glob("*.voice")).write_bytes(b"rot")
        reply = post(server, voice="narrator")
        assert (reply.status_code, reply.json()["error"]["code"]) == (500, "voice_store")
        assert http.get(server.url + VOICES).json()["uploaded_voices"] == []
        assert http.delete(f"{server.url}{VOICES}/narrator").status_code == 200


def test_piper_refuses_to_store_what_it_could_not_speak(piper_server):
    assert "--model openbmb/VoxCPM2" in upload(piper_server, recording()).json()["error"]["message"]


@pytest.mark.parametrize(
    ("text", "spoken"), [("## Plan: **buy** pears 🍐", "Plan: buy pears"), ("\ufeffHi.\r\n", "Hi.")]
)
def test_markup_is_not_spoken(server, text, spoken):
    assert post(server, input=text).content == post(server, input=spoken).content


def test_code_that_is_left_out_gets_a_warning(server):
    assert "fenced code" in post(server, input="Run:\n```\nls\n```").headers["x-warning"]


def test_normalize_reaches_the_model(server):
    assert post(server, input="第3章。", normalize=True).content == post(server, input="第三章。").content
    german = post(server, input="Wir haben 12 Tassen.", normalize=True, language="de")
    assert german.content == post(server, input="Wir haben 12 Tassen.").content
    assert "normalize is ignored" in german.headers["x-warning"]


def test_an_upload_needs_no_temporary_folder(server, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/no/such/folder")
    assert upload(server, recording(1_000_000, 48_000), name="large").status_code == 200
    http.delete(f"{server.url}{VOICES}/large")


@pytest.mark.parametrize(
    ("failing", "code"), [("os.fsync", "voice_store"), ("vox_tts.voices.store.accept", "disk_full")]
)
def test_a_full_disk_is_named(server, monkeypatch, failing, code):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(failing, full)
    error = upload(server, recording(), name="unsaved").json()["error"]
    assert (error["code"], "No space left" in error["message"]) == (code, True)
