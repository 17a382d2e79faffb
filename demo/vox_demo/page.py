"""The page, and the parts of it that follow the server: its status, and what it can do."""

from functools import partial

import gradio as gr
from gradio.components import Component

from vox_demo import markup
from vox_demo.actions import Actions
from vox_demo.controls import Controls
from vox_demo.events import Events, Updates, ask_first, in_browser
from vox_demo.examples import EXAMPLES, Example, is_users_own
from vox_demo.visit import Visit
from vox_demo.wiring.cloning import Cloning
from vox_demo.wiring.messages import drop_outdated_messages
from vox_demo.wiring.speaking import Speaking
from vox_demo.wiring.storing import Storing

_HOUR = 3600


def build_page(actions: Actions) -> gr.Blocks:
    blocks = gr.Blocks(title="vox-tts", analytics_enabled=False)
    with blocks:
        _Page(actions, blocks)
    return blocks


class _Page:
    """The controls with all their listeners. Making it inside `blocks` adds them there."""

    def __init__(self, actions: Actions, blocks: gr.Blocks) -> None:
        self._actions = actions
        ui = Controls()
        self._ui = ui
        self._poll = gr.Timer(2, active=False)  # runs while waiting for a server that is not ready
        everything = [block for block in blocks.blocks.values() if isinstance(block, Component)]
        everything.remove(ui.message)  # which `Events` adds to each handler's outputs

        # Gradio runs a trigger's listeners in turn, so those that need no reply come first.
        in_browser([blocks.load], "(...values) => draft.restore(values)", ui.draft, ui.draft)
        in_browser([control.change for control in ui.draft], "(...values) => draft.keep(values)", ui.draft, [])
        drop_outdated_messages(ui)
        events = Events(ui.message)
        tabs = [ui.speak_tab, ui.clone_tab, ui.design_tab, ui.voices_tab]
        events.show_note([tab.select for tab in tabs], "")

        visit = gr.State(Visit(), time_to_live=24 * _HOUR)  # Gradio makes it an hour once the page is closed
        Speaking(actions, ui, visit)  # making each of these adds its listeners
        Cloning(actions, ui)
        self._storing = Storing(actions, ui, visit)
        triggers = [blocks.load, self._poll.tick, ui.player.focus]
        events.on(triggers, self._adapt_to_server, [ui.key, ui.voice, ui.chosen], everything)
        boxes = [ui.text, ui.style]
        for button, example in zip(ui.examples, EXAMPLES, strict=True):
            events.press_asking(button.click, partial(self._fill_in, example), boxes, boxes)

    async def _adapt_to_server(self, key: str, speak_voice: str | None, chosen: str | None) -> Updates:
        """Show the server's status. If it is ready, also list its voices, and offer only what it can do."""
        ui = self._ui
        health = await self._actions.health()
        is_ready = health["status"] == "ok"
        updates: Updates = {ui.status: markup.status(health), self._poll: gr.Timer(active=not is_ready)}
        if not is_ready:
            return updates

        changes = ui.changes_for(health)
        voice_lists = await self._storing.list_voices(key, speak_voice, chosen)
        changes[ui.voice] |= voice_lists.pop(ui.voice)  # the one control that both change
        updates |= voice_lists
        for control, properties in changes.items():
            updates[control] = gr.update(**properties)
        return updates

    async def _fill_in(self, example: Example, agreed: str, text: str, style: str) -> Updates:
        if is_users_own(text) or is_users_own(style):
            ask_first("Replace your text and style with the example?", agreed)
        health = await self._actions.health()
        new_style = example.style if health.get("follows_style") else ""
        return {self._ui.text: example.text, self._ui.style: new_style}
