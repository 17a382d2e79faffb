"""The parts of the page that list, save and delete voices."""

from typing import Any

import gradio as gr

from vox_demo import markup
from vox_demo.actions import Actions, NewVoice, cloned_voice, designed_voice, required
from vox_demo.controls import Controls
from vox_demo.events import Events, Updates, ask_first, in_browser
from vox_demo.visit import Visit
from vox_demo.voices import Voices
from vox_tts.request import DEFAULT_VOICE

_OTHER_CLIP = "The transcript was written for another clip. Save it with this one?"
_AS_STORED = {  # for the modes that a stored voice does not simply keep
    "reference": "In Reference mode the transcript is not saved. To keep it, choose Both and save again.",
    "continuation": "A saved voice with a transcript speaks in Both mode, and not in Continuation.",
}
_MARK_ROW = "name => { window.chosenVoice = name; dispatchEvent(new Event('voicechosen')); }"


class Storing:
    """The listeners that keep the lists of voices up to date, and those of Save and Delete."""

    def __init__(self, actions: Actions, ui: Controls, visit: gr.State) -> None:
        self._actions = actions
        self._ui = ui

        lists = [ui.voice, ui.chosen, ui.stored]
        clone = [ui.key, ui.clone_name, ui.clip, ui.transcript, ui.transcript_origin, ui.mode]
        design = [ui.key, ui.design_name, ui.design_text, ui.description, visit]
        events = Events(ui.message)
        listing = [ui.key, ui.voice, ui.chosen]
        in_browser([ui.stored.select], "() => window.chosenVoice", [], [ui.chosen])
        in_browser([ui.chosen.change], _MARK_ROW, [ui.chosen], [])
        events.on([ui.key.blur, ui.speak_tab.select, ui.voices_tab.select], self.list_voices, listing, lists)
        events.on([ui.player.submit], self._list_if_voice_was_refused, [visit, *listing], lists)
        events.press_asking(ui.save_design.click, self._save_design, design, lists, busy="Saving…")
        events.press_asking(ui.delete.click, self._delete, [ui.key, ui.chosen, ui.voice], lists)
        outputs = [*lists, ui.transcript_origin]
        agreed = events.press_asking(ui.save_clone.click, self._save_clone, clone, outputs, busy="Saving…")
        update_warning = "(...state) => transcript.textChanged(...state)"
        in_browser([agreed.success], update_warning, ui.transcript_state, ui.transcript_box)

    async def list_voices(self, key: str, speak_voice: str | None = None, chosen: str | None = None) -> Updates:
        """Fill the two menus of voices, and the list of the stored ones. A menu whose voice has gone lets go of it."""
        ui = self._ui
        voices = await self._actions.voices(key)
        updates = self._lists(voices)
        if not voices.stored and not await self._actions.accepts_key(key):
            updates[ui.stored] = markup.note("Enter this server's key to see its stored voices.")
            return updates
        if chosen and not voices.can_speak(chosen):
            updates[ui.chosen]["value"] = None
            updates[ui.message] = markup.note(f"There is no voice called {chosen}.")
        if speak_voice and speak_voice != DEFAULT_VOICE and not voices.can_speak(speak_voice):
            updates[ui.voice]["value"] = DEFAULT_VOICE
            gone = f"There is no voice called {speak_voice}. The voice under Speak is now {DEFAULT_VOICE}."
            updates[ui.message] = markup.note(gone)
        return updates

    async def _list_if_voice_was_refused(
        self, visit: Visit, key: str, speak_voice: str | None, chosen: str | None
    ) -> Updates:
        if visit.latest and visit.latest.is_voice_refused:
            return await self.list_voices(key, speak_voice, chosen)
        return {}

    def _lists(self, voices: Voices) -> Updates:
        stored_first = list(dict.fromkeys(voices.stored_names + voices.names))
        return {
            self._ui.voice: gr.update(choices=voices.names),
            self._ui.chosen: gr.update(choices=stored_first),
            self._ui.stored: markup.voices(voices.stored),
        }

    async def _save_clone(
        self, agreed: str, key: str, name: str, clip: str | None, transcript: str, origin: dict[str, Any], mode: str
    ) -> Updates:
        voice = await cloned_voice(clip, transcript, mode)
        doubt = ""
        if voice.fields["ref_text"] and origin.get("clip") not in (None, clip):
            doubt = _OTHER_CLIP
        updates = await self._save(agreed, key, name, voice, doubt)
        if doubt:  # the user has said that it fits
            updates[self._ui.transcript_origin] = {"text": transcript, "clip": clip}
        if transcript.strip():
            updates[self._ui.message] += markup.note(_AS_STORED.get(mode, ""))
        return updates

    async def _save_design(
        self, agreed: str, key: str, name: str, text: str, description: str, visit: Visit
    ) -> Updates:
        voice = designed_voice(visit.heard_design(text, description))
        return await self._save(agreed, key, name, voice)

    async def _save(self, agreed: str, key: str, name: str, voice: NewVoice, doubt: str = "") -> Updates:
        """Store the voice and choose it in both menus. First ask about the `doubt`, and about a name that is taken."""
        name = required(name, "Give the voice a name first.")
        voices = await self._actions.voices(key)
        questions = [doubt, voices.question_before_saving(name)]
        ask_first("\n\n".join(question for question in questions if question), agreed)

        name, advice = await self._actions.save(key, name, voice)
        updates = await self.list_voices(key)
        updates[self._ui.voice]["value"] = name
        updates[self._ui.chosen]["value"] = name
        updates[self._ui.message] = markup.success(f"Saved {name}. It is now the voice under Speak.", advice)
        return updates

    async def _delete(self, agreed: str, key: str, name: str | None, speak_voice: str | None) -> Updates:
        """Delete a voice, after asking. `speak_voice` is the one under Speak, which may then be gone."""
        name = required(name, "Choose a voice first.")
        voices = await self._actions.voices(key)
        if not voices.can_speak(name) and await self._actions.accepts_key(key):  # it was deleted elsewhere
            return await self.list_voices(key, speak_voice, name)
        ask_first(voices.question_before_deleting(name), agreed)

        await self._actions.delete(key, name)
        voices = await self._actions.voices(key)
        updates = self._lists(voices)
        updates[self._ui.chosen]["value"] = None
        message = f"Deleted {name}."
        if voices.is_lora(name):
            message += " The LoRA of that name now speaks in its own voice."
        elif voices.can_speak(name):
            message += " The built-in voice of that name is back."
        if speak_voice and not voices.can_speak(speak_voice):
            updates[self._ui.voice]["value"] = DEFAULT_VOICE
            message += f" The voice under Speak is now {DEFAULT_VOICE}."
        updates[self._ui.message] = markup.success(message)
        return updates
