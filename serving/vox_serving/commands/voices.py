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


def show(settings: Settings, _: Namespace) -> None:
    """A line for each voice, with tabs between its columns."""
    store = VoiceStore(settings.voices_dir)
    if not (voices := store.list()):
        print(f"There are no stored voices in {store.folder}.", file=sys.stderr)
    for voice in voices:
        note = "".join(letter if letter.isprintable() else " " for letter in voice.description or voice.ref_text or "")
        note = textwrap.shorten(note, 60, placeholder="…") if " " in note else note[:60]
        print(voice.name, voice.type, f"{voice.seconds:.1f} s", date.fromtimestamp(voice.created_at), note, sep="\t")


def add(settings: Settings, options: Namespace) -> None:
    store = VoiceStore(settings.voices_dir, recogniser=Recogniser(settings.asr_model, settings.device))
    _check_name(options, store)
    notes = {"ref_text": options.ref_text, "description": options.description, "consent": options.consent}
    try:
        _report(store.add(options.name, options.audio, **notes), store)
    except InvalidRequestError as error:
        raise error.renamed(audio_sample=str(options.audio)) from error


def design(settings: Settings, options: Namespace) -> None:
    store = VoiceStore(settings.voices_dir)
    _check_name(options, store)
    with Synthesizer(load_engine(replace(settings.engine_config, max_streams=1)), store) as tts:
        _report(
            tts.design_voice(options.name, options.description, ref_text=options.ref_text, seed=options.seed), store
        )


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


def _report(voice: Voice, store: VoiceStore) -> None:
    print(f"Stored {voice.name!r} ({voice.seconds:.1f} s) in {store.folder}.")
    for warning in voice.warnings:
        print(f"Warning: {warning}.", file=sys.stderr)
