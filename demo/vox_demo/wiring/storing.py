"""Listing, saving and deleting voices."""

from typing import Any

import gradio as gr

from vox_demo import markup
from vox_demo.actions import Actions, NewVoice, cloned_voice, designed_voice, required
from vox_demo.controls import Controls
from vox_demo.events import Events, Values, ask_first
from vox_demo.visit import Visit
from vox_demo.voices import Voices
from vox_tts.request import DEFAULT_VOICE

_OTHER_CLIP = "The transcript was written for another clip. Save it with this one?"


class Storing:
    def __init__(self, actions: Actions, ui: Controls, visit: gr.State) -> None:
        self._actions, self._ui = actions, ui
        events, lists = Events(ui.message), [ui.voice, ui.chosen, ui.stored]
        clone = [ui.key, ui.clone_name, ui.clip, ui.transcript, ui.transcript_origin, ui.mode]
        design = [ui.key, ui.design_name, ui.design_text, ui.description, visit]
        events.on([ui.key.blur, ui.speak_tab.select, ui.voices_tab.select], self.list_voices, [ui.key], lists)
        events.press_asking(ui.save_clone.click, self._save_clone, clone, lists, "Saving…")
        events.press_asking(ui.save_design.click, self._save_design, design, lists, "Saving…")
        events.press_asking(ui.delete.click, self._delete, [ui.key, ui.chosen, ui.voice], lists)

    async def list_voices(self, key: str) -> Values:
        voices = await self._actions.voices(key)
        updates = self._lists(voices)
        if not (voices.stored or await self._actions.accepts(key)):
            updates[self._ui.stored] = markup.note("Enter this server's key to see its stored voices.")
        return updates

    def _lists(self, voices: Voices) -> Values:
        return {
            self._ui.voice: gr.update(choices=voices.names),
            self._ui.chosen: gr.update(choices=list(dict.fromkeys([*voices.stored_names, *voices.names]))),
            self._ui.stored: markup.voices(voices.stored),
        }

    async def _save_clone(
        self, agreed: str, key: str, name: str, clip: str | None, transcript: str, origin: dict[str, Any], mode: str
    ) -> Values:
        voice = await cloned_voice(clip, transcript, mode)
        is_doubtful = voice.fields["ref_text"] and origin.get("clip") not in (None, clip)
        return await self._save(agreed, key, name, voice, _OTHER_CLIP if is_doubtful else "")

    async def _save_design(self, agreed: str, key: str, name: str, text: str, description: str, visit: Visit) -> Values:
        voice = designed_voice(text, description, visit.seed_of_design(text, description))
        return await self._save(agreed, key, name, voice)

    async def _save(self, agreed: str, key: str, name: str, voice: NewVoice, doubt: str = "") -> Values:
        ui, name = self._ui, required(name, "Give the voice a name first.")
        clash = (await self._actions.voices(key)).before_saving(name)
        ask_first("\n\n".join(filter(None, [doubt, clash])), agreed)
        name, advice = await self._actions.save(key, name, voice)
        updates = await self.list_voices(key)
        for menu in ui.voice, ui.chosen:
            updates[menu]["value"] = name
        return updates | {ui.message: markup.success(f"Saved {name}. It is now the voice under Speak.", advice)}

    async def _delete(self, agreed: str, key: str, name: str | None, speaking: str | None) -> Values:
        ui, name = self._ui, required(name, "Choose a voice first.")
        ask_first((await self._actions.voices(key)).before_deleting(name), agreed)
        await self._actions.delete(key, name)
        voices = await self._actions.voices(key)
        updates, news = self._lists(voices), f"Deleted {name}."
        updates[ui.chosen]["value"] = None
        if voices.can_speak(name):
            news += " The built-in voice of that name is back."
        if speaking and not voices.can_speak(speaking):
            updates[ui.voice]["value"] = DEFAULT_VOICE
            news += f" The voice under Speak is now {DEFAULT_VOICE}."
        return updates | {ui.message: markup.success(news)}
