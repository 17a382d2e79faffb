"""The buttons that speak, and the result and verdict under the player."""

from collections.abc import Callable
from typing import Any

import gradio as gr
from gradio.blocks import Block

from vox_demo import markup
from vox_demo.actions import Actions, Options
from vox_demo.controls import Controls
from vox_demo.events import Events, Values, in_browser
from vox_demo.utterance import Utterance
from vox_demo.visit import Visit
from vox_demo.wording import UserError

_EXPIRED = "The last speech is no longer kept. Speak it again."
_CLEAR = "() => ['', '', '', { __type__: 'update', interactive: false }]"


class Speaking:
    def __init__(self, actions: Actions, ui: Controls, visit: gr.State) -> None:
        self._actions, self._ui, self._visit = actions, ui, visit
        self._events = events = Events(ui.message)

        self._speaks(ui.speak, actions.speak, ui.text, ui.voice, ui.style)
        self._speaks(ui.clone, actions.clone, ui.clone_text, ui.clip, ui.transcript, ui.mode)
        self._speaks(ui.design, actions.design, ui.design_text, ui.description)
        self._speaks(ui.preview, actions.preview, ui.chosen)

        shown, outcome = [visit, ui.player, ui.format], [ui.result, ui.check]
        in_browser([ui.player.play], _CLEAR, [], [ui.result, ui.subtitles, ui.verdict, ui.check])
        events.on([ui.player.submit], self._conclude, shown, outcome)
        events.on([ui.player.focus, ui.format.change], self._show, shown, outcome)
        # Apart from the result, which may be playing again by the time the last word is timed.
        events.on([ui.player.submit, ui.player.apply, ui.player.focus], self._offer_subtitles, [visit], [ui.subtitles])
        Events(ui.verdict).press(ui.check.click, self._check, [ui.key, visit], [], "Whisper is listening…", "multiple")

    def _speaks(self, button: gr.Button, prepare: Callable[..., Utterance], *fields: Block) -> None:
        ui = self._ui
        options = [ui.key, ui.streamed, ui.seed, ui.cfg_value, ui.speed]

        async def begin(visit: Visit, *values: Any) -> Values:
            visit.begin(utterance := prepare(Options(*values[: len(options)]), *values[len(options) :]))
            return {self._visit: visit, ui.player: utterance.token}  # giving the visit back renews its life

        self._events.press(button.click, begin, [self._visit, *options, *fields], [self._visit, ui.player])

    async def _conclude(self, visit: Visit, token: str | None, format: str) -> Values:
        updates = await self._show(visit, token, format)
        if (latest := visit.latest) and latest.error:
            cut = "The speech was cut off. " if latest.audio_seconds else ""
            updates[self._ui.message] = markup.problem(cut + latest.error)
        return updates

    async def _show(self, visit: Visit, token: str | None, format: str) -> Values:
        hears = (await self._actions.health()).get("can_transcribe", True)  # if it is away, Check will say so
        speech = visit.speech
        if speech and speech.is_kept:
            result = markup.result(speech, format)
        else:
            result = markup.note(_EXPIRED if token and not visit.latest else "")
        checkable = bool(speech and speech.complete and hears)
        return {self._ui.result: result, self._ui.check: gr.update(interactive=checkable)}

    async def _offer_subtitles(self, visit: Visit) -> Values:
        return {self._ui.subtitles: markup.subtitles(visit.speech) if visit.speech else ""}

    async def _check(self, key: str, visit: Visit) -> Values:
        if not ((speech := visit.speech) and speech.complete):
            raise UserError(_EXPIRED)
        verdict = await self._actions.check(key, speech)
        return {self._ui.verdict: verdict} if visit.speech is speech else {}
