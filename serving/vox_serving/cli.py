"""The `vox-tts` command."""

import argparse
import sys
from collections.abc import Callable, Collection
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias, get_args

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from vox_serving.process import start_logging
from vox_serving.settings import Settings
from vox_tts import VoxError
from vox_tts.asr.verdict import MAX_ERROR_RATE
from vox_tts.request import CloneMode

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
AddArgument = Callable[..., argparse.Action]

_MODEL_FLAGS = ("model", "lora", "device", "dtype", "quantization", "timesteps", "kernels", "enforce_eager")
_ASR_FLAGS = ("asr_model", "asr_device")


class _StoreOnce(argparse.Action):
    """Stores a flag's value, and refuses a second. argparse's own action would drop the first in silence."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        given = vars(namespace).setdefault("_given", set())
        if self.dest in given:
            raise argparse.ArgumentError(self, "takes one value, and was given more than once")
        given.add(self.dest)
        setattr(namespace, self.dest, value)


def main(argv: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = _build_parser().parse_args(argv)
    settings = _settings(options)
    start_logging(settings)
    module, function = options.run.split(".")
    try:
        command = getattr(import_module(f"vox_serving.commands.{module}"), function)  # so that each loads only its own
        return command(settings, options) or 0
    except (VoxError, OSError) as error:
        print(f"{options.parser.prog}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _settings(options: argparse.Namespace) -> Settings:
    """Return the settings from the flags and the environment, or exit with the first that is wrong."""
    parser: argparse.ArgumentParser = options.parser
    given = {name: value for name, value in vars(options).items() if name in options.settings}
    try:
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        problem = first["msg"].removeprefix("Value error, ")
        parser.error(f"{_flag(name)} (or VOX_TTS_{name.upper()}) is {first['input']!r}: {problem}")


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vox-tts", description="Speech from VoxCPM2.")
    parser.add_argument("--version", action="version", version=version("vox-tts"))
    commands = parser.add_subparsers(required=True, metavar="command")
    _command(commands, "serve", "serve.serve", "run the OpenAI-compatible speech server", Settings.model_fields)
    _add_say(commands)
    _add_roundtrip(commands)
    _add_voices(commands)
    _add_tune(commands)
    _add_demo(commands)
    return parser


def _add_tune(commands: Commands) -> None:
    summary = "find the kernels' fastest tile sizes on this GPU"
    _command(commands, "tune", "tune.tune", summary, ["model", "device", "max_streams"])


def _add_demo(commands: Commands) -> None:
    demo = _command(commands, "demo", "demo.demo", "run the demo page for a server that runs elsewhere", [])
    demo.add_argument("--url", default="http://127.0.0.1:8000", help="the server (default: %(default)s)")
    demo.add_argument("--host", default="127.0.0.1", help="the address to listen on")
    demo.add_argument("--port", type=int, default=7860, help="default: %(default)s")


def _add_say(commands: Commands) -> None:
    summary = "speak a text of any length into an audio file; run it again to resume"
    flags = (*_MODEL_FLAGS, *_ASR_FLAGS, "max_streams", "voices_dir", "api_key", "inline_style", "pronunciations")
    say = _command(commands, "say", "say.say", summary, flags)
    source = say.add_mutually_exclusive_group()
    source.add_argument("text", nargs="?", help="the text; without it or --file, standard input is read")
    source.add_argument("-f", "--file", type=Path, help="an EPUB; text, Markdown or HTML; or an .srt or .vtt to dub")
    say.add_argument("--encoding", help="the text's encoding, if it is not UTF-8 or UTF-16: gb18030, cp1252, ...")
    say.add_argument("-o", "--output", type=Path, help="its ending is its format: .mp3, .m4b, .wav, ...")
    say.add_argument("--url", help="have this vox-tts server speak, instead of loading a model")
    say.add_argument("--dry-run", action="store_true", help="print the chapters and segments; needs no model and no -o")
    _add_book_flags(say.add_argument_group("books and dubbing").add_argument)
    _add_speech_flags(say.add_argument_group("speech").add_argument)


def _add_book_flags(add: AddArgument) -> None:
    add("--chapters", metavar="1,3-5", help="only these, as --dry-run numbers them; all adds the boilerplate and notes")
    add("--chapter-pattern", metavar="REGEX", help="lines that match are headings too")
    add("--title", help="replaces the book's own")
    add("--author", help="replaces the book's own")
    add("--cover", type=Path, metavar="FILE", help="an image, which replaces the book's own")
    add("--max-speed", type=float, help="the most that a cue is sped up to, in order to fit (default: 1.3)")
    add("--subtitles", type=Path, metavar="FILE", help="also write cues, to a .srt or .vtt file")
    add("--loudness", type=float, metavar="LUFS", help="bring every chapter to this level, such as -18")
    add("--keep", action="store_true", help="keep the segments, so that a rerun makes only what changed")
    add("--keep-in", type=Path, metavar="FOLDER", help="--keep, in this folder, for any output")
    add("--prune", action="store_true", help="delete the kept segments that this run does not use")
    summary = "with --keep, make the segment that holds these words again; may be repeated"
    add("--redo", action="append", default=[], metavar="WORDS", help=summary)


def _add_speech_flags(add: AddArgument) -> None:
    """Add the flags that are fields of `SpeechOptions`, from which `say` copies them by name."""
    add("--voice", default="default", help="a stored or built-in voice, or a LoRA's name")
    add("--instructions", help="a description of the voice or its manner")
    add("--ref-audio", type=Path, help="a recording to clone")
    add("--ref-text", help="what is said in that recording, or auto for Whisper's transcript")
    add("--clone-mode", choices=get_args(CloneMode))
    add("--seed", type=int, help="repeats a result")
    add("--cfg-value", type=float, help="the strength of guidance (default: 2)")
    add("--speed", type=float, default=1, help="0.25 to 4")
    add("--sample-rate", type=int, help="in Hz (default: the model's)")
    add("--normalize", action="store_true", help="spell out numbers and dates in Chinese and English")
    add("--verify", action="store_true", help="have Whisper check each segment, and redo a bad one")
    add("--language", help="a hint for Whisper and --normalize, such as zh or en")


def _add_voices(top_commands: Commands) -> None:
    parser = top_commands.add_parser("voices", help="list, add, design and remove stored voices")
    commands = parser.add_subparsers(required=True, metavar="command")
    store = ["voices_dir"]
    _command(commands, "list", "voices.show", "list the stored voices", store)

    add = _command(commands, "add", "voices.add", "store a recording as a voice", [*store, *_ASR_FLAGS, "device"])
    add.add_argument("name")
    add.add_argument("audio", type=Path, help="1 to 60 s of wav, flac, mp3, m4a, ogg or webm")
    add.add_argument("--ref-text", help="what is said in it, for the closest likeness; auto asks Whisper")
    add.add_argument("--description", help="a note to keep with it")
    add.add_argument("--consent", help="a note of the speaker's consent")

    design = _command(commands, "design", "voices.design", "make a voice from a description", [*store, *_MODEL_FLAGS])
    design.add_argument("name")
    design.add_argument("description", help="such as: an old man with a deep, calm voice")
    design.add_argument("--ref-text", help="what it should say, in 5 to 10 s (default: a stock line)")
    design.add_argument("--seed", type=int, help="repeats a result")

    for storing in (add, design):
        storing.add_argument("--replace", action="store_true", help="replace a stored voice of that name")

    remove = _command(commands, "remove", "voices.remove", "remove a stored voice", store)
    remove.add_argument("name")


def _add_roundtrip(commands: Commands) -> None:
    summary = "have any OpenAI-compatible server speak, and check with Whisper that the speech says the text"
    parser = _command(commands, "roundtrip", "roundtrip.roundtrip", summary, ["asr_device"])
    parser.epilog = "It exits with 0 for a pass, 1 for a failure or a regression, and 2 when it could not judge."
    server = parser.add_mutually_exclusive_group(required=True)
    server.add_argument("--url", help="a running server, with or without /v1")
    server.add_argument("--serve", metavar="MODEL", help="start vox-tts on this model, and check that")
    add = parser.add_argument
    add("--api-key", metavar="KEY")
    add("--model", help="the model to ask for (default: the server's only one, or tts-1)")
    add("--voice", default="default", help="for cases that name none (default: %(default)s)")
    add("--seed", type=int, default=1, help="sent with every request (default: %(default)s)")
    add("--timeout", type=positive, default=600, metavar="SECONDS", help="of silence from the server (default: 600)")
    add("--cases", type=Path, metavar="FILE", help="JSON lines, plain lines or a meta.lst (default: built-in cases)")
    add("--only", nargs="+", action="extend", metavar="TEXT", help="run the cases whose name holds any of these")
    add("--limit", type=count, metavar="N", help="run the first N cases")
    add("--language", help="of cases that name none, where their script leaves it open (default: detected)")
    add("--asr-model", metavar="MODEL", help="the recogniser (default: a Whisper that suits the device)")
    add("--device", default="auto", help="for the recogniser, and for --serve (default: %(default)s)")
    add("--max-error-rate", type=positive, default=MAX_ERROR_RATE, metavar="RATE", help="of a case (default: 0.25)")
    add("--baseline", type=Path, metavar="REPORT", help="fail only on what is worse than in this earlier report")
    add("--tolerance", type=positive, default=0.01, metavar="RATE", help="for a language's rise (default: 0.01)")
    add("--report", type=Path, metavar="DIR", help="for report.html and results.json (default: a temporary folder)")


def positive(text: str) -> float:
    """Parse a number above 0. argparse shows this function's name in its error, as it does `count`'s."""
    number = float(text)
    if not 0 < number < 1e6:
        raise ValueError
    return number


def count(text: str) -> int:
    positive(text)
    return int(text)


def _command(
    commands: Commands, name: str, run: str, summary: str, settings: Collection[str]
) -> argparse.ArgumentParser:
    """Add a command that calls `run`, a function in `vox_serving.commands`, with a flag for each of its `settings`."""
    # No abbreviations: one would stop working when a similar flag is added.
    parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    for action in (None, "store"):  # None is that of a flag which names no action
        parser.register("action", action, _StoreOnce)
    parser.set_defaults(run=run, parser=parser, settings=settings)
    note = "Each is also a variable: --voices-dir is VOX_TTS_VOICES_DIR."
    group = parser.add_argument_group("settings", note if settings else None)
    for setting in settings:
        field = Settings.model_fields[setting]
        meaning = field.description
        if field.default not in (None, []):
            meaning = f"{meaning} (default: {field.default})"
        # It has no default, so that an absent flag leaves its variable in force.
        group.add_argument(_flag(setting), action=_action_for(field), default=argparse.SUPPRESS, help=meaning)
    return parser


def _action_for(field: FieldInfo) -> str | type[argparse.Action]:
    if field.annotation in (bool, bool | None):
        return argparse.BooleanOptionalAction
    if field.default == []:
        return "append"
    return "store"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


if __name__ == "__main__":
    sys.exit(main())
