"""How a handler is tied to the page: how it fails, says that it is busy, and asks first."""

import json
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Literal

import gradio as gr
from gradio.blocks import Block
from gradio.events import Dependency

from vox_demo import markup
from vox_demo.wording import explain
from vox_tts.errors import VoxError

Values = dict[Block, Any]  # the controls' updates
Handler = Callable[..., Awaitable[Values]]
Parts = Sequence[Any]
Mode = Literal["once", "multiple", "always_last"]

_CONFIRM = "question => { if (!(question && confirm(question))) throw new Error('Nothing more to do.'); }"


class QuestionError(VoxError):
    def __init__(self, question: str) -> None:
        super().__init__("Something changed while the page was asking, so nothing was done. Try again.")
        self.question = question


def ask_first(question: str, agreed: str) -> None:
    """Returns if there is nothing to ask, or the user has agreed to these very words."""
    if question and question != agreed:
        raise QuestionError(question)


def in_browser(triggers: Sequence[Any], script: str, inputs: Parts, outputs: Parts) -> Dependency:
    """For what must not wait for a reply, or be overtaken by typing."""
    return _listen(triggers, None, inputs, outputs, js=script)


class Events:
    """A handler's failure is told in `message`, and changes nothing else."""

    def __init__(self, message: gr.HTML) -> None:
        self._message = message

    def on(
        self, triggers: Sequence[Any], handler: Handler, inputs: Parts, outputs: Parts, mode: Mode = "always_last"
    ) -> Dependency:
        """`mode` is what becomes of a trigger while the handler is running."""

        async def handle(*values: Any) -> Values:
            try:
                return await handler(*values) or {self._message: gr.skip()}  # Gradio takes no empty update
            except VoxError as error:
                return {self._message: markup.problem(explain(error))}

        call = _listen(triggers, handle, inputs, [*outputs, self._message], trigger_mode=mode)
        in_browser([call.failure], "() => network.problem()", [], [self._message])
        return call

    def say(self, triggers: Sequence[Any], words: str) -> None:
        in_browser(triggers, f"() => {json.dumps(markup.note(words))}", [], [self._message])

    def press(
        self, trigger: Any, handler: Handler, inputs: Parts, outputs: Parts, busy: str = "", mode: Mode = "once"
    ) -> Dependency:
        """The last message goes at once, and `busy` stands until the handler gives another."""
        self.say([trigger], busy)
        return self.on([trigger], handler, inputs, outputs, mode)

    def press_asking(self, trigger: Any, handler: Handler, inputs: Parts, outputs: Parts, busy: str = "") -> None:
        """For a handler that may `ask_first`. It takes what has been agreed to, and is called again after a yes."""
        question = gr.Textbox("", visible=False)

        async def unasked(*values: Any) -> Values:
            try:
                return await handler("", *values)
            except QuestionError as error:
                return {question: error.question, self._message: ""}

        in_browser([trigger], "() => ''", [], [question])
        first = self.press(trigger, unasked, inputs, [*outputs, question], busy)
        answer = in_browser([first.success], _CONFIRM, [question], [])
        self.press(answer.success, handler, [question, *inputs], outputs, busy)


def _listen(triggers: Sequence[Any], *arguments: Any, **options: Any) -> Dependency:
    """Not through Gradio's queue, whose stream reloads the page when it breaks. The server does the queueing."""
    # `gr.on` can't follow another event.
    listen: Callable[..., Dependency] = triggers[0] if len(triggers) == 1 else partial(gr.on, triggers)
    return listen(*arguments, queue=False, show_progress_on=[], api_visibility="private", **options)
