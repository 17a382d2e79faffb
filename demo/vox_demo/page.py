"""The page, and the parts of it that follow the server: its status, and what it can do."""

import gradio as gr
from gradio.components import Component

from vox_demo import markup
from vox_demo.actions import Actions
from vox_demo.controls import EXAMPLES, Controls
from vox_demo.events import Events, Handler, Values, ask_first, in_browser
from vox_demo.visit import Visit
from vox_demo.wiring.cloning import Cloning
from vox_demo.wiring.speaking import Speaking
from vox_demo.wiring.storing import Storing

_HOUR = 3600


def build_page(actions: Actions) -> gr.Blocks:
    blocks = gr.Blocks(title="vox-tts", analytics_enabled=False, delete_cache=(_HOUR, _HOUR))
    with blocks:
        _Page(actions, blocks)
    return blocks


class _Page:
    def __init__(self, actions: Actions, blocks: gr.Blocks) -> None:
        self._actions = actions
        self._ui = ui = Controls()
        self._waiting = gr.Timer(2, active=False)  # for a server that is not ready
        everything = [block for block in blocks.blocks.values() if isinstance(block, Component)]
        everything.remove(ui.message)

        # Gradio runs a trigger's listeners in turn, so those that need no reply come first.
        in_browser([blocks.load], "(...values) => draft.restore(values)", ui.draft, ui.draft)
        in_browser([control.change for control in ui.draft], "(...values) => draft.keep(values)", ui.draft, [])
        events = Events(ui.message)
        events.say([tab.select for tab in (ui.speak_tab, ui.clone_tab, ui.design_tab, ui.voices_tab)], "")

        visit = gr.State(Visit(), time_to_live=24 * _HOUR)  # Gradio makes it an hour once the page is closed
        Speaking(actions, ui, visit)
        Cloning(actions, ui)
        self._storing = Storing(actions, ui, visit)
        events.on([blocks.load, self._waiting.tick, ui.player.focus], self._adapt, [ui.key], everything)
        for button, example in zip(ui.examples, EXAMPLES, strict=True):
            events.press_asking(button.click, self._filler(*example[2:]), [ui.text, ui.style], [ui.text, ui.style])

    async def _adapt(self, key: str) -> Values:
        ui, health = self._ui, await self._actions.health()
        ready = health["status"] == "ok"
        updates: Values = {ui.status: markup.status(health), self._waiting: gr.Timer(active=not ready)}
        if ready:
            changes = ui.changes_for(health)
            changes[ui.voice] |= (listed := await self._storing.list_voices(key)).pop(ui.voice)
            updates |= listed | {part: gr.update(**new) for part, new in changes.items()}
        return updates

    def _filler(self, text: str, style: str) -> Handler:
        async def fill(agreed: str, *present: str) -> Values:
            if any(words.strip() and not any(words in example[2:] for example in EXAMPLES) for words in present):
                ask_first("Replace your text and style with the example?", agreed)
            health = await self._actions.health()
            return {self._ui.text: text, self._ui.style: style if health.get("follows_style") else ""}

        return fill
