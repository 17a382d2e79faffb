"""The buttons that speak, and the result and verdict under the player."""

from collections.abc import Callable
from typing import Any

import gradio as gr
from gradio.blocks import Block

from vox_demo import markup
from vox_demo.actions import Actions, Options
from vox_demo.controls import Controls
from vox_demo.events import Events, Updates, in_browser
from vox_demo.utterance import Utterance
from vox_demo.visit import Visit
from vox_demo.wording import UserError, explain

_EXPIRED = "The last speech is no longer kept. Speak it again."
_CLEAR_OUTPUT = "() => ['', '', '', { __type__: 'update', interactive: false }]"  # three remarks, and Check


class Speaking:
    """The listeners of the buttons that speak, and of the player, whose events `player.js` explains."""

    def __init__(self, actions: Actions, ui: Controls, visit: gr.State) -> None:
        self._actions = actions
        self._ui = ui
        self._visit = visit
        self._events = Events(ui.message)

        self._speak_on(ui.speak, actions.speak, [ui.text, ui.voice, ui.style])
        self._speak_on(ui.clone, actions.clone, [ui.clone_text, ui.clip, ui.transcript, ui.mode])
        self._speak_on(ui.design, actions.design, [ui.design_text, ui.description])
        self._speak_on(ui.preview, actions.preview, [ui.chosen])

        audio_began = ui.player.play
        audio_ended = ui.player.submit
        words_ended = ui.player.apply
        user_returned = ui.player.focus
        inputs = [visit, ui.player, ui.format]
        outputs = [ui.result, ui.check]
        in_browser([audio_began], _CLEAR_OUTPUT, [], [ui.result, ui.subtitles, ui.verdict, ui.check])
        self._events.on([audio_ended], self._show_result_and_error, inputs, outputs)
        self._events.on([user_returned, ui.format.change], self._show_result, inputs, outputs)
        # Apart from the result, which may be playing again by the time the last word is timed.
        self._events.on([audio_ended, words_ended, user_returned], self._offer_subtitles, [visit], [ui.subtitles])

        checking = Events(ui.verdict)
        checking.press(ui.check.click, self._check, [ui.key, visit], [], busy="Whisper is listening…", mode="multiple")

    def _speak_on(self, button: gr.Button, prepare: Callable[..., Utterance], fields: list[Block]) -> None:
        """Have the button call `prepare` with the options and the fields' values, and hand the player its token."""
        ui = self._ui
        option_controls = [ui.key, ui.streamed, ui.seed, ui.cfg_value, ui.speed, ui.normalize]
        controls: list[Any] = [*option_controls, *fields]

        async def begin(visit: Visit, *entered: Any) -> Updates:
            # A disabled control may hold a value from another server, which the user could not put right.
            disabled = ui.disabled_for(await self._actions.health())
            pairs = zip(controls, entered, strict=True)
            values = [control.value if control in disabled else value for control, value in pairs]
            options = Options(*values[: len(option_controls)])
            field_values = values[len(option_controls) :]
            utterance = prepare(options, *field_values)
            visit.begin(utterance)
            return {self._visit: visit, ui.player: utterance.token}  # giving the visit back renews its life

        self._events.press(button.click, begin, [self._visit, *controls], [self._visit, ui.player])

    async def _show_result_and_error(self, visit: Visit, token: str | None, format: str) -> Updates:
        updates = await self._show_result(visit, token, format)
        failed = visit.take_failure()
        if not failed or not failed.error:
            return updates
        if failed.audio_seconds:  # which stays true when the server is back
            message = markup.problem(f"The speech was cut off. {explain(failed.error, failed.labels)}", "form")
        else:
            message = markup.failure(failed.error, failed.labels)
        updates[self._ui.message] = message
        return updates

    async def _show_result(self, visit: Visit, token: str | None, format: str) -> Updates:
        health = await self._actions.health()
        can_transcribe = health.get("can_transcribe", True)  # if the server is away, Check will say so
        speech = visit.speech
        if speech and speech.is_kept:
            result = markup.result(speech, format)
        elif token and not visit.latest:  # the page has spoken, but the demo has forgotten it
            result = markup.note(_EXPIRED)
        else:
            result = ""
        can_check = bool(speech and speech.complete and can_transcribe)
        return {self._ui.result: result, self._ui.check: gr.update(interactive=can_check)}

    async def _offer_subtitles(self, visit: Visit) -> Updates:
        return {self._ui.subtitles: markup.subtitles(visit.speech) if visit.speech else ""}

    async def _check(self, key: str, visit: Visit) -> Updates:
        speech = visit.speech
        if not speech or not speech.complete:
            raise UserError(_EXPIRED)
        verdict = await self._actions.check(key, speech)
        if visit.speech is not speech:  # another has been spoken meanwhile
            return {}
        return {self._ui.verdict: verdict}
