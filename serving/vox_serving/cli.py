"""The `vox-tts` command."""

import argparse
import logging
from importlib.metadata import version

from pydantic import ValidationError

from vox_serving.serve import serve
from vox_serving.settings import Settings


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="vox-tts", description="Speech from VoxCPM2.")
    parser.add_argument("--version", action="version", version=version("vox-tts"))
    serve_parser = parser.add_subparsers(required=True, metavar="command").add_parser(
        "serve",
        help="run the OpenAI-compatible speech server",
        epilog="Each flag is also a variable: --max-streams is VOX_TTS_MAX_STREAMS.",
        argument_default=argparse.SUPPRESS,  # so that an absent flag leaves its variable in force
        allow_abbrev=False,  # an abbreviation would stop working when a similar flag is added
    )
    for name, field in Settings.model_fields.items():
        default = "" if field.default in (None, []) else f" (default: {field.default})"
        action = "append" if field.default == [] else "store"
        serve_parser.add_argument(_flag(name), action=action, help=f"{field.description}{default}")

    try:
        settings = Settings(**vars(parser.parse_args(argv)))
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        serve_parser.error(f"{_flag(name)} (or VOX_TTS_{name.upper()}) is {first['input']!r}: {first['msg']}")

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    for name in ("vox_tts", "vox_serving"):
        logging.getLogger(name).setLevel(logging.INFO)
    return serve(settings)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
