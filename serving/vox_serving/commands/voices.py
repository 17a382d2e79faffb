"""`vox-tts voices`. A server that uses the same folder sees each change at once."""

import sys
import textwrap
from argparse import Namespace
from dataclasses import replace
from datetime import date

from vox_serving.settings import Settings
from vox_tts import InvalidRequestError, Synthesizer, Voice, VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.loading import load_engine
from vox_tts.voices.folder import VoiceFolder
from vox_tts.voices.voice import check_name

_NOTE_WIDTH = 60  # characters


def show(settings: Settings, _: Namespace) -> None:
    """Print a line for each voice, with tabs between its columns."""
    store = VoiceStore(settings.voices_dir)
    voices = store.list()
    if not voices:
        print(f"There are no stored voices in {store.folder}.", file=sys.stderr)
    for voice in voices:
        created = date.fromtimestamp(voice.created_at)
        print(voice.name, voice.type, f"{voice.seconds:.1f} s", created, _short_note(voice), sep="\t")


def add(settings: Settings, options: Namespace) -> None:
    """Store a recording as a voice."""
    recogniser = Recogniser(settings.asr_model, settings.device, settings.asr_device)
    store = VoiceStore(settings.voices_dir, recogniser=recogniser)
    _check_name(options, store)
    try:
        voice = store.add(
            options.name,
            options.audio,
            ref_text=options.ref_text,
            description=options.description,
            consent=options.consent,
        )
    except InvalidRequestError as error:
        raise error.renamed(audio_sample=str(options.audio)) from error
    _report(voice, store)


def design(settings: Settings, options: Namespace) -> None:
    """Load the model, and store the voice that it makes from a description."""
    store = VoiceStore(settings.voices_dir)
    _check_name(options, store)
    engine = load_engine(replace(settings.engine_config, max_streams=1))
    with Synthesizer(engine, store) as tts:
        voice = tts.design_voice(options.name, options.description, ref_text=options.ref_text, seed=options.seed)
        _report(voice, store)


def remove(settings: Settings, options: Namespace) -> None:
    store = VoiceStore(settings.voices_dir)
    if not store.remove(options.name):
        raise InvalidRequestError(f"There is no stored voice {options.name!r} in {store.folder}.")
    print(f"Removed {options.name!r} from {store.folder}.")


def _check_name(options: Namespace, store: VoiceStore) -> None:
    """Refuse a name that is bad or taken, before a clip is read or a model is loaded for nothing."""
    name = check_name(options.name)
    stored = VoiceFolder(store.folder).find(name)
    if stored and not options.replace:
        raise InvalidRequestError(
            f"There is already a voice {stored.name!r} in {store.folder}. Use another name, or add --replace."
        )


def _short_note(voice: Voice) -> str:
    """Return the start of a voice's description or transcript, without what would upset a terminal."""
    note = voice.description or voice.ref_text or ""
    note = "".join(character if character.isprintable() else " " for character in note)
    if " " not in note:  # as in Chinese, of which `shorten` would leave nothing
        return note[:_NOTE_WIDTH]
    return textwrap.shorten(note, _NOTE_WIDTH, placeholder="…")


def _report(voice: Voice, store: VoiceStore) -> None:
    print(f"Stored {voice.name!r} ({voice.seconds:.1f} s) in {store.folder}.")
    for warning in voice.warnings:
        print(f"Warning: {warning}.", file=sys.stderr)
