"""The clip and its transcript. `transcript.js` decides what goes in the box, since only it sees the latest typing."""

import gradio as gr

from vox_demo import markup
from vox_demo.actions import Actions, inspect_clip
from vox_demo.controls import Controls
from vox_demo.events import Events, Values, in_browser
from vox_demo.wording import UserError, explain
from vox_tts.errors import VoxError


class Cloning:
    def __init__(self, actions: Actions, ui: Controls) -> None:
        self._actions, self._ui = actions, ui
        self._heard = gr.JSON({}, visible=False)

        box, events = [ui.transcript, ui.transcript_origin, ui.transcript_note], Events(ui.clip_note)
        now = [ui.clip, ui.transcript, ui.transcript_origin]
        # Not `input`, which misses pasting, deleting and Chinese input.
        in_browser([ui.transcript.change], "(...now) => transcript.textChanged(...now)", now, box)
        in_browser([ui.clip.change], "(...now) => transcript.clipChanged(...now)", now, box)
        in_browser([ui.transcribe.click], "(...now) => transcript.asked(...now)", now, box)
        events.say([ui.clip.change], "")
        events.on([ui.clip.change], self._inspect, [ui.clip], [])
        for trigger, handler in (ui.clip.change, self._offer), (ui.transcribe.click, self._transcribe):
            call = events.on([trigger], handler, [ui.key, ui.clip], [self._heard], "multiple")
            in_browser([call.success], "(...now) => transcript.heard(...now)", [*now, self._heard], box)
            in_browser([call.failure], "(...now) => transcript.failed(...now)", now, box)

    async def _inspect(self, clip: str | None) -> Values:
        return {self._ui.clip_note: "".join(map(markup.note, await inspect_clip(clip))) if clip else ""}

    async def _offer(self, key: str, clip: str | None) -> Values:
        """Unasked, so it keeps quiet where there is nothing for Whisper to do."""
        silence: Values = {self._heard: {"clip": clip, "note": ""}}
        try:
            await inspect_clip(clip)
        except VoxError:
            return silence
        hears = (await self._actions.health()).get("can_transcribe", True)
        return await self._transcribe(key, clip) if hears else silence

    async def _transcribe(self, key: str, clip: str | None) -> Values:
        try:
            if not (words := (await self._actions.transcribe(key, clip)).strip()):
                raise UserError("Whisper heard no words in the clip.")
        except VoxError as error:
            return {self._heard: {"clip": clip, "note": markup.problem(explain(error))}}
        return {self._heard: {"clip": clip, "words": words, "note": markup.note(f"Whisper heard: {words}")}}
