"""How a handler is tied to the page: how it fails, says that it is busy, and asks first."""

import json
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Literal

import gradio as gr
from gradio.blocks import Block
from gradio.events import Dependency

from vox_demo import markup
from vox_tts.errors import VoxError

Updates = dict[Block, Any]  # for each control that changes, its new value or a `gr.update`
Handler = Callable[..., Awaitable[Updates]]  # takes its inputs' values
Blocks = Sequence[Any]  # a listener's inputs or outputs
Mode = Literal["once", "multiple", "always_last"]  # what becomes of a trigger while its handler is running

_CONFIRM = "question => { if (!(question && confirm(question))) throw new Error('Nothing more to do.'); }"


class QuestionError(VoxError):
    """A handler needs the user's yes. The message is seen only if the question has changed since it was put."""

    def __init__(self, question: str) -> None:
        super().__init__("Something changed while the page was asking, so nothing was done. Try again.")
        self.question = question


def ask_first(question: str, agreed: str) -> None:
    """Raise `QuestionError`, unless the question is empty or the user has agreed to these very words."""
    if question and question != agreed:
        raise QuestionError(question)


def in_browser(triggers: Sequence[Any], script: str, inputs: Blocks, outputs: Blocks) -> Dependency:
    """Run a JavaScript function at each trigger. It waits for no reply, so typing can't overtake it."""
    return _listen(triggers, None, inputs, outputs, js=script)


class Events:
    """Ties handlers to triggers. A handler's failure is shown in `message`, and changes nothing else."""

    def __init__(self, message: gr.HTML) -> None:
        self._message = message

    def on(
        self, triggers: Sequence[Any], handler: Handler, inputs: Blocks, outputs: Blocks, mode: Mode = "always_last"
    ) -> Dependency:
        """Call the handler at each trigger. The result's `success` and `failure` are triggers in their turn."""

        async def handle(*values: Any) -> Updates:
            try:
                updates = await handler(*values)
            except VoxError as error:
                return {self._message: markup.failure(error)}
            return updates or {self._message: gr.skip()}  # Gradio takes no empty update

        call = _listen(triggers, handle, inputs, [*outputs, self._message], trigger_mode=mode)
        in_browser([call.failure], "() => network.problem()", [], [self._message])
        return call

    def show_note(self, triggers: Sequence[Any], text: str) -> None:
        """Replace the message at each trigger, without waiting for a reply. An empty text clears it."""
        html = json.dumps(markup.note(text))
        in_browser(triggers, f"() => {html}", [], [self._message])

    def press(
        self, trigger: Any, handler: Handler, inputs: Blocks, outputs: Blocks, busy: str = "", mode: Mode = "once"
    ) -> Dependency:
        """Tie a button to its handler. `busy` replaces the last message at once, until the handler gives another."""
        self.show_note([trigger], busy)
        return self.on([trigger], handler, inputs, outputs, mode)

    def press_asking(
        self, trigger: Any, handler: Handler, inputs: Blocks, outputs: Blocks, busy: str = ""
    ) -> Dependency:
        """Tie a button to a handler that may `ask_first`, and whose first argument is the question agreed to.

        That is empty at first. If the handler asks, the browser puts its question, and after a yes calls it again.
        The result is that second call.
        """
        question = gr.Textbox("", visible=False)

        async def first_try(*values: Any) -> Updates:
            try:
                return await handler("", *values)
            except QuestionError as error:
                return {question: error.question, self._message: ""}

        in_browser([trigger], "() => ''", [], [question])
        first = self.press(trigger, first_try, inputs, [*outputs, question], busy)
        answer = in_browser([first.success], _CONFIRM, [question], [])
        return self.press(answer.success, handler, [question, *inputs], outputs, busy)


def _listen(triggers: Sequence[Any], *arguments: Any, **options: Any) -> Dependency:
    """Add a listener that avoids Gradio's queue, whose stream reloads the page when it breaks. The server queues."""
    # `gr.on` can't follow another event.
    listen: Callable[..., Dependency] = triggers[0] if len(triggers) == 1 else partial(gr.on, triggers)
    return listen(*arguments, queue=False, show_progress_on=[], api_visibility="private", **options)
