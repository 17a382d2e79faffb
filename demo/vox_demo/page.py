"""Which control does what."""

from collections.abc import Awaitable, Callable
from html import escape
from typing import Any

import gradio as gr
from gradio.blocks import Block

from vox_demo import markup
from vox_demo.actions import Actions, Options, UserError
from vox_demo.controls import EXAMPLES, Controls
from vox_demo.utterance import Utterance
from vox_serving.client import ServerError

Values = dict[Block, Any]  # of the controls, to a handler; and their updates, from it

_HOUR = 3600
_CONFIRM = "(key, name) => [key, name && confirm(`Delete the voice ${name}?`) ? name : null]"


def build_page(actions: Actions) -> gr.Blocks:
    blocks = gr.Blocks(title="vox-tts", analytics_enabled=False, delete_cache=(_HOUR, _HOUR))
    with blocks:
        _Page(actions, blocks)
    blocks.queue(default_concurrency_limit=None)  # the server does the queueing
    return blocks


class _Page:
    def __init__(self, actions: Actions, blocks: gr.Blocks) -> None:
        self._actions = actions
        self._ui = ui = Controls()
        self._last = gr.State(None, time_to_live=_HOUR)  # the latest Utterance
        self._waiting = gr.Timer(2, active=False)  # for a server that is not ready

        voice_lists = [ui.voice, ui.chosen, ui.stored]
        everything = [block for block in blocks.blocks.values() if isinstance(block, gr.components.Component)]
        _on([blocks.load, self._waiting.tick], self._adapt, [ui.key], everything)
        _on([ui.key.blur, ui.speak_tab.select, ui.voices_tab.select], self._list_voices, [ui.key], voice_lists)
        for button, example in zip(ui.examples, EXAMPLES, strict=True):
            _on([button.click], self._filler(*example[2:]), [], [ui.text, ui.style])

        self._speaks(ui.speak, actions.speak, ui.text, ui.voice, ui.style)
        self._speaks(ui.clone, actions.clone, ui.clone_text, ui.clip, ui.transcript, ui.mode)
        self._speaks(ui.design, actions.design, ui.design_text, ui.description)
        self._speaks(ui.preview, actions.preview, ui.chosen)
        outcome = [self._last, ui.format]
        _on([ui.player.submit], self._conclude, outcome, [ui.result, ui.check])
        _on([ui.format.change], self._show, outcome, [ui.result, ui.check])
        _on([ui.check.click], self._check, [ui.key, self._last], [ui.verdict], busy=True)

        ui.clip.change(None, outputs=ui.transcript, js="() => ''")  # at once, or it could be saved with the new clip
        _on([ui.clip.change, ui.transcribe.click], self._transcribe, [ui.key, ui.clip], [ui.transcript], busy=True)
        self._saves(ui.save_clone, actions.save_clone, ui.clone_name, ui.clip, ui.transcript, ui.mode)
        self._saves(ui.save_design, actions.save_design, ui.design_name, ui.design_text, ui.description, self._last)
        _on([ui.delete.click], self._delete, [ui.key, ui.chosen], voice_lists, js=_CONFIRM)

    def _speaks(self, button: gr.Button, prepare: Callable[..., Utterance], *fields: Block) -> None:
        ui = self._ui
        options = [ui.key, ui.streamed, ui.seed, ui.cfg_value, ui.speed]

        async def begin(*values: Any) -> Values:
            utterance = prepare(Options(*values[: len(options)]), *values[len(options) :])
            cleared: Values = {ui.result: "", ui.verdict: "", ui.check: gr.update(interactive=False)}
            return {self._last: utterance, ui.player: utterance.token, **cleared}

        _on([button.click], begin, [*options, *fields], [self._last, ui.player, ui.result, ui.verdict, ui.check])

    def _saves(self, button: gr.Button, save: Callable[..., Awaitable[dict[str, Any]]], *fields: Block) -> None:
        ui = self._ui

        async def store(key: str, *values: Any) -> Values:
            voice = await save(key, *values)
            gr.Info(escape(f"Saved {voice['name']}. It is now the voice under Speak."))
            for warning in voice["warnings"]:
                gr.Warning(escape(warning))
            return await self._list_voices(key, choose=voice["name"])

        _on([button.click], store, [ui.key, *fields], [ui.voice, ui.chosen, ui.stored], busy=True, shown_on=fields[0])

    def _filler(self, text: str, style: str) -> Callable[..., Awaitable[Values]]:
        async def fill() -> Values:
            health = await self._actions.health()
            return {self._ui.text: text, self._ui.style: style if health.get("follows_style") else ""}

        return fill

    async def _adapt(self, key: str) -> Values:
        ui, health = self._ui, await self._actions.health()
        ready = health["status"] == "ok"
        updates: Values = {ui.status: markup.status(health), self._waiting: gr.Timer(active=not ready)}
        if ready:
            changes = ui.changes_for(health)
            changes[ui.voice] |= (listed := await self._list_voices(key)).pop(ui.voice)
            updates |= listed | {part: gr.update(**new) for part, new in changes.items()}
        return updates

    async def _list_voices(self, key: str, *, choose: str | None = None) -> Values:
        ui, (names, stored) = self._ui, await self._actions.voices(key)
        choice: dict[str, Any] = {"value": choose} if choose else {}
        return {
            ui.voice: gr.update(choices=names, **choice),
            ui.chosen: gr.update(choices=list(dict.fromkeys([*(voice["name"] for voice in stored), *names])), **choice),
            ui.stored: markup.voices(stored),
        }

    async def _delete(self, key: str, name: str | None) -> Values:
        if name:
            await self._actions.delete(key, name)
        return await self._list_voices(key, choose="default" if name else None)

    async def _conclude(self, last: Utterance | None, format: str) -> Values:
        if last and last.error:
            raise ServerError(last.error)
        return await self._show(last, format)

    async def _show(self, last: Utterance | None, format: str) -> Values:
        whole, health = last if last and last.complete else None, await self._actions.health()
        return {
            self._ui.result: markup.result(whole, format) if whole else "",
            self._ui.check: gr.update(interactive=bool(whole and health.get("can_transcribe"))),
        }

    async def _check(self, key: str, last: Utterance | None) -> Values:
        return {self._ui.verdict: await self._actions.check(key, last)}

    async def _transcribe(self, key: str, clip: str | None) -> Values:
        health = await self._actions.health()
        heard = await self._actions.transcribe(key, clip) if clip and health.get("can_transcribe") else gr.skip()
        return {self._ui.transcript: heard}


def _on(
    triggers: list[Any],
    handler: Callable[..., Awaitable[Values]],
    inputs: list[Any],
    outputs: list[Any],
    *,
    busy: bool = False,
    shown_on: Any = None,
    js: str | None = None,
) -> None:
    """A failure becomes a message, and changes no control. `busy` shows a spinner, for what takes a while."""

    async def handle(*values: Any) -> Values:
        try:
            return await handler(*values)
        except (ServerError, UserError) as error:
            gr.Warning(escape(str(error)), duration=30, title="That didn't work")  # Gradio shows it as HTML
            return {outputs[0]: gr.skip()}

    gr.on(
        triggers,
        handle,
        inputs,
        outputs,
        js=js,
        show_progress="full" if busy else "hidden",
        show_progress_on=shown_on,
        trigger_mode="always_last",
        api_visibility="private",
    )
