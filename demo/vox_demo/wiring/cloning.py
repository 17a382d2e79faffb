"""The clip and its transcript. `transcript.js` decides what goes in the box, since only it sees the latest typing."""

import gradio as gr

from vox_demo import markup
from vox_demo.actions import Actions, inspect_clip, required
from vox_demo.controls import Controls
from vox_demo.events import Events, Handler, Updates, in_browser
from vox_tts.errors import VoxError


class Cloning:
    """The listeners of the clip and of the Transcript box."""

    def __init__(self, actions: Actions, ui: Controls) -> None:
        self._actions = actions
        self._ui = ui
        self._heard = gr.JSON({}, visible=False)  # Whisper's answer, for `transcript.heard`: {clip, note, words}

        state = ui.transcript_state
        box = ui.transcript_box
        # Not `input`, which misses pasting, deleting and Chinese input.
        in_browser([ui.transcript.change], "(...state) => transcript.textChanged(...state)", state, box)
        in_browser([ui.clip.change], "(...state) => transcript.clipChanged(...state)", state, box)
        in_browser([ui.transcribe.click], "(...state) => transcript.asked(...state)", state, box)

        events = Events(ui.clip_note)
        events.show_note([ui.clip.change], "")
        events.on([ui.clip.change, ui.player.retry], self._inspect, [ui.clip], [])

        def ask_whisper(trigger: object, handler: Handler) -> None:
            call = events.on([trigger], handler, [ui.key, ui.clip], [self._heard], mode="multiple")
            in_browser([call.success], "(...state) => transcript.heard(...state)", [*state, self._heard], box)
            in_browser([call.failure], "(...state) => transcript.failed(...state)", state, box)

        ask_whisper(ui.clip.change, self._transcribe_unasked)
        ask_whisper(ui.transcribe.click, self._transcribe)

    async def _inspect(self, clip: str | None) -> Updates:
        advice = await inspect_clip(clip) if clip else []
        return {self._ui.clip_note: markup.notes(advice)}

    async def _transcribe_unasked(self, key: str, clip: str | None) -> Updates:
        """Transcribe a new clip, but say nothing if it is unusable or the server has no Whisper."""
        nothing: Updates = {self._heard: {"clip": clip, "note": ""}}
        try:
            await inspect_clip(clip)
        except VoxError:
            return nothing
        health = await self._actions.health()
        if not health.get("can_transcribe", True):
            return nothing
        return await self._transcribe(key, clip)

    async def _transcribe(self, key: str, clip: str | None) -> Updates:
        try:
            transcript = await self._actions.transcribe(key, clip)
            words = required(transcript, "Whisper heard no words in the clip.").strip()
        except VoxError as error:
            return {self._heard: {"clip": clip, "note": markup.failure(error)}}
        return {self._heard: {"clip": clip, "words": words, "note": markup.note(f"Whisper heard: {words}")}}
