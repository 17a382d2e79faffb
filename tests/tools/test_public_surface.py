"""What releases have promised. A program that is written against these lists must keep working."""

import argparse
import inspect
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import vox_tts
from helpers.scripted import ScriptedEngine, serving
from helpers.sockets import LIVE, REALTIME, talk
from helpers.wire import http
from vox_serving.cli import _build_parser
from vox_serving.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"

CLASSES = {
    "BlockingSpeechStream": {
        "close": "()",
    },
    "DubbedCue": dict.fromkeys(["number", "text", "start", "end", "late", "sped_up", "over"]),
    "Progress": {"done": None, "total": None, "chapter": None},
    "Report": dict.fromkeys(["seconds", "model", "made", "reused", "pruned", "seed", "warnings", "left_out", "cues"]),
    "Speech": {
        "samples": None,
        "sample_rate": None,
        "seed": None,
        "warnings": None,
        "words": None,
        "save": "(path)",
    },
    "SpeechRequest": {
        "input": None,
        "voice": None,
        "instructions": None,
        "ref_audio": None,
        "ref_text": None,
        "clone_mode": None,
        "seed": None,
        "cfg_value": None,
        "max_new_tokens": None,
        "sample_rate": None,
        "speed": None,
        "language": None,
        "normalize": None,
        "verify": None,
        "inline_style": None,
        "pronunciations": None,
        "word_timestamps": None,
        "model": None,
    },
    "SpeechStream": {
        "close": "()",
    },
    "Synthesizer": {
        "adesign_voice": "async (name, description, *, ref_text=None, seed=None)",
        "aspeak": "async (request)",
        "astream": "async (request, *, realtime=True)",
        "close": "()",
        "design_voice": "(name, description, *, ref_text=None, seed=None)",
        "load": (
            "(model='openbmb/VoxCPM2', *, device='auto', dtype='auto', timesteps=10, max_streams=None, "
            "max_queue=64, lora=None, voices_dir=None, asr_model=None, kernels='auto', "
            "enforce_eager=False, quantization=None, asr_device='auto', unload_after=None)"
        ),
        "narrate": "(source, output, **options)",
        "speak": "(request)",
        "stream": "(request, *, realtime=True)",
    },
    "Voice": {
        "name": None,
        "type": None,
        "created_at": None,
        "seconds": None,
        "ref_text": None,
        "description": None,
        "consent": None,
        "warnings": None,
    },
    "VoiceStore": {
        "add": "(name, audio_sample, *, ref_text=None, description=None, consent=None)",
        "list": "()",
        "remove": "(name)",
    },
    "Word": {"word": None, "start_ms": None, "end_ms": None},
}
ERRORS = {
    "BusyError": "VoxError",
    "InvalidRequestError": "VoxError",
    "LoadError": "VoxError",
    "RecogniserError": "VoxError",
    "RunawayError": "SynthesisError",
    "SynthesisError": "VoxError",
    "UnavailableError": "VoxError",
    "VerificationError": "SynthesisError",
    "VoiceStoreError": "VoxError",
    "VoxError": "Exception",
}
FLAGS = {
    "vox-tts": "--version",
    "vox-tts serve": (
        "--api-key --asr-device --asr-model --compat --cors-origin --demo --device --drain-timeout --dtype "
        "--enforce-eager --host --idle-timeout --inline-style --kernels --keyless --log-format --log-level "
        "--lora --max-input-chars --max-queue --max-streams --model --no-demo --no-enforce-eager --no-inline-style "
        "--no-keyless --port --pronunciations --quantization --ray-address --replicas --stall-timeout --timesteps "
        "--unload-after --voices-dir"
    ),
    "vox-tts say": (
        "--api-key --asr-device --asr-model --author --cfg-value --chapter-pattern --chapters --clone-mode --cover "
        "--device --dry-run --dtype --encoding --enforce-eager --file --inline-style --instructions --keep --keep-in "
        "--kernels --language --lora --loudness --max-speed --max-streams --model --no-enforce-eager "
        "--no-inline-style --normalize --output --pronunciations --prune --quantization --redo --ref-audio --ref-text "
        "--sample-rate --seed --speed --subtitles --timesteps --title --url --verify --voice --voices-dir -f -o text"
    ),
    "vox-tts roundtrip": (
        "--api-key --asr-device --asr-model --baseline --cases --device --language --limit --max-error-rate --model "
        "--only --report --seed --serve --timeout --tolerance --url --voice"
    ),
    "vox-tts voices": "",
    "vox-tts voices list": "--voices-dir",
    "vox-tts voices add": (
        "--asr-device --asr-model --consent --description --device --ref-text --replace --voices-dir audio name"
    ),
    "vox-tts voices design": (
        "--device --dtype --enforce-eager --kernels --lora --model --no-enforce-eager --quantization --ref-text "
        "--replace --seed --timesteps --voices-dir description name"
    ),
    "vox-tts voices remove": "--voices-dir name",
    "vox-tts tune": "--device --max-streams --model",
    "vox-tts demo": "--host --port --url",
}
DEFAULTS = {
    "model": "openbmb/VoxCPM2",
    "asr_device": "auto",
    "device": "auto",
    "dtype": "auto",
    "timesteps": 10,
    "kernels": "auto",
    "host": "127.0.0.1",
    "port": 8000,
    "compat": "openai",
    "max_queue": 64,
    "replicas": 1,
    "max_input_chars": 20000,
    "stall_timeout": 300,
    "idle_timeout": 300,
    "log_level": "info",
    "log_format": "text",
    "drain_timeout": 30,
}
ROUTES = {
    "POST /v1/audio/speech": (
        "cfg_value clone_mode extra_params inference_timesteps inline_style input instructions language max_new_tokens"
        " model normalize pronunciations ref_audio ref_text references response_format sample_rate seed speed stream "
        "stream_format verify voice word_timestamps"
    ),
    "POST /v1/audio/speech/batch": (
        "cfg_value clone_mode extra_params inference_timesteps inline_style instructions items language max_new_tokens"
        " model normalize pronunciations ref_audio ref_text references response_format sample_rate seed speed stream "
        "stream_format verify voice word_timestamps"
    ),
    "GET /v1/audio/voices": "",
    "POST /v1/audio/voices": "audio_sample consent name prompt ref_text script_hint seed speaker_description type",
    "DELETE /v1/audio/voices/{name}": "",
    "POST /v1/audio/transcriptions": (
        "file language model prompt response_format stream temperature timestamp_granularities"
    ),
    "POST /v1/audio/alignments": "audio language normalize pronunciations text",
    "GET /v1/models": "",
    "GET /v1/models/{id}": "",
    "GET /v1/audio/models": "",
    "POST /sleep": "",
    "GET /health": "",
    "GET /metrics": "",
}


def signature(function):
    parameters = [one.replace(annotation=one.empty) for one in inspect.signature(function).parameters.values()]
    call = inspect.Signature([one for one in parameters if one.name != "self"])
    return f"async {call}" if inspect.iscoroutinefunction(function) else str(call)


def members(kind):
    """Each public method's signature, and each field with None."""
    if issubclass(kind, tuple):
        return dict.fromkeys(kind._fields)
    found = dict.fromkeys(field.name for field in fields(kind)) if is_dataclass(kind) else {}
    found |= dict(inspect.getmembers(kind, inspect.isroutine))
    return {name: method and signature(method) for name, method in found.items() if not name.startswith("_")}


def commands(parser, name="vox-tts"):
    subcommands = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    actions = [action for action in parser._actions if action not in subcommands and action.dest != "help"]
    yield name, " ".join(sorted(flag for action in actions for flag in action.option_strings or [action.dest]))
    for action in subcommands:
        for command, child in action.choices.items():
            yield from commands(child, f"{name} {command}")


def routes(document):
    """Each with the fields of its body."""
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            body = re.search(r"schemas/(\w+)", str(operation.get("requestBody")))
            names = document["components"]["schemas"][body[1]]["properties"] if body else ()
            yield f"{method.upper()} {path}", " ".join(sorted(names))


def test_the_librarys_names():
    assert set(vox_tts.__all__) == {*CLASSES, *ERRORS}
    assert {name: members(getattr(vox_tts, name)) for name in CLASSES} == CLASSES
    for name, parent in ERRORS.items():
        assert getattr(vox_tts, name).__base__.__name__ == parent


def test_the_public_constructors():
    assert signature(vox_tts.SpeechRequest) == (
        "(input, *, voice='default', instructions=None, ref_audio=None, ref_text=None, clone_mode=None, "
        "seed=None, cfg_value=None, max_new_tokens=None, sample_rate=None, speed=1, language=None, "
        "normalize=False, verify=False, inline_style=None, pronunciations=None, word_timestamps=False, model=None)"
    )
    assert signature(vox_tts.VoiceStore).startswith("(folder=None")


def test_the_attributes_that_are_set_on_instances(tts):
    with tts.stream("Hello.") as blocking:
        for stream in (blocking, blocking._stream):
            assert {name for name in dir(stream) if name[0] != "_"} == {
                "sample_rate",
                "seed",
                "warnings",
                "words",
                "close",
            }
    assert isinstance(tts.voices.folder, Path)
    assert vox_tts.InvalidRequestError("No.", "input").param == "input"


def test_the_commands_and_their_flags():
    assert dict(commands(_build_parser())) == FLAGS
    assert {name: field.default for name, field in Settings.model_fields.items() if field.default} == DEFAULTS
    assert Settings.model_config["env_prefix"] == "VOX_TTS_"


def test_the_routes():
    with serving(ScriptedEngine()) as server:
        assert dict(routes(http.get(f"{server.url}/openapi.json").json())) == ROUTES
        for path in (LIVE, REALTIME):
            with talk(server, path) as client:
                assert client.socket.response.status_code == 101


def code_in(pages):
    """The pages' code spans and blocks. Prose is left out, where `input` or `close` may be just a word."""
    text = "\n".join((DOCS / f"{page}.md").read_text() for page in pages.split())
    blocks = MarkdownIt().enable("table").parse(text)
    tokens = [token for block in blocks for token in block.children or [block]]
    return "\n".join(token.content for token in tokens if token.type in ("fence", "code_inline"))


@pytest.mark.parametrize(
    ("names", "pages"),
    [
        ([*ERRORS, *CLASSES, *(member for kind in CLASSES.values() for member in kind)], "python"),
        (
            [flag for flags in FLAGS.values() for flag in flags.split() if flag.startswith("--")],
            "running operating deployment narration audiobooks voices roundtrip kernels demo",
        ),
        (
            [LIVE, REALTIME, *(word for route, body in ROUTES.items() for word in f"{route} {body}".split())],
            "api live voices recognition timestamps operating",
        ),
    ],
    ids=["library", "flags", "routes"],
)
def test_the_manual_names_them_all_where_a_reader_would_look(names, pages):
    code = code_in(pages)
    assert [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code)] == []
