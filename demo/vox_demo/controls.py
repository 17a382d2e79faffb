"""The page's controls, and how they are laid out."""

from collections import defaultdict
from typing import Any

import gradio as gr
from gradio.blocks import Block
from gradio.components import Component

from vox_demo import assets, markup
from vox_demo.examples import EXAMPLES
from vox_demo.utterance import DOWNLOADS, RATE
from vox_tts.request import DEFAULT_CFG, DEFAULT_VOICE, MAX_SPEED, MIN_SPEED

_SAMPLE = "Hello, it is good to meet you. Tell me what you would like to hear, and I will read it aloud."
_CLIP_ADVICE = "5 to 30 s of clean speech, by someone who has agreed to be cloned."
_DESIGN_ADVICE = (
    "Each try gives another speaker, unless Seed (under Advanced) is set; cfg and Normalize are not used. "
    "Save keeps the last that you heard for this description and text."
)
_MODES = [("Both: the closest likeness", "both"), ("Reference", "reference"), ("Continuation", "continuation")]
_SCROLL_INTO_VIEW = """
watch("value", () => props.value && requestAnimationFrame(() => element.scrollIntoView({ block: "nearest" })))
"""
_PLAYER = """
<div class="bar"><span role="status">Nothing has been spoken yet.</span><button disabled>Stop</button></div>
<progress value="0" aria-label="Played"></progress>
"""


class Controls:
    """Every control of the page. Make this inside a `gr.Blocks`. What depends on the server starts disabled."""

    def __init__(self) -> None:
        self.status = gr.HTML("<h1>vox-tts</h1>", elem_id="status")
        self.key = gr.Textbox(
            "", label="API key", type="password", info="This server needs one.", visible=False, elem_id="key"
        )
        with gr.Row():
            with gr.Column(scale=3, min_width=300):
                with gr.Tab("Speak") as self.speak_tab:
                    self._speak_tab()
                with gr.Tab("Clone") as self.clone_tab:
                    self._clone_tab()
                with gr.Tab("Design") as self.design_tab:
                    self._design_tab()
                with gr.Tab("Voices") as self.voices_tab:
                    self._voices_tab()
                self.message = _remarks("message", _SCROLL_INTO_VIEW)
                self.streamed = gr.Checkbox(True, label="Stream: play the speech while it is being made")
                with gr.Accordion("Advanced", open=False):
                    self._advanced()
            with gr.Column(scale=2, min_width=300, elem_id="output"):
                self._output()

    @property
    def transcript_state(self) -> list[Block]:
        """What each function of `transcript.js` takes."""
        return [self.clip, self.transcript, self.transcript_origin]

    @property
    def transcript_box(self) -> list[Block]:
        """What each function of `transcript.js` returns."""
        return [self.transcript, self.transcript_origin, self.transcript_warning, self.transcript_note]

    @property
    def draft(self) -> list[Any]:
        """The controls whose values come back after a reload."""
        speak = [self.text, self.voice, self.style]
        clone = [self.clip, self.transcript, self.transcript_origin, self.mode, self.clone_text, self.clone_name]
        design = [self.description, self.design_text, self.design_name]
        advanced = [self.seed, self.format, self.cfg_value, self.speed, self.normalize]
        return [*speak, *clone, *design, self.streamed, *advanced]

    def disabled_for(self, health: dict[str, Any]) -> list[Block]:
        """Return the controls that this server has no use for. None is known while it is not ready."""
        if health["status"] != "ok":
            return []
        return [control for control, change in self.changes_for(health).items() if change.get("interactive") is False]

    def changes_for(self, health: dict[str, Any]) -> dict[Block, dict[str, Any]]:
        """Return the properties that disable what this server can't do, and say why.

        They also enable what it can do, and so undo the changes that were made for any other server.
        """
        changes: dict[Block, dict[str, Any]] = defaultdict(dict)

        def change(*controls: Block, **properties: object) -> None:
            for control in controls:
                changes[control] |= properties

        def offer(possible: bool, *controls: Component, otherwise: str) -> None:
            for control in controls:
                usual_info = control.info or ""
                change(control, interactive=possible, info=usual_info if possible else otherwise)

        can_clone = bool(health["clip_sample_rate"])
        can_transcribe = health["can_transcribe"]
        only_language = health["language"]  # None if it speaks many

        change(self.speak, interactive=True)
        change(self.key, visible=health["needs_key"])
        for button, example in zip(self.examples, EXAMPLES, strict=True):
            change(button, visible=only_language is None or example.languages == {only_language})
        offer(can_clone, self.voice, otherwise="This model has one voice.")
        offer(health["follows_style"], self.style, otherwise="This model has no styles.")
        offer(health["follows_seed"], self.seed, self.cfg_value, otherwise="This model has none.")

        cloning = [self.clip, self.transcript, self.mode, self.clone_text, self.clone, self.clone_name, self.save_clone]
        designing = [self.description, self.design_text, self.design, self.design_name, self.save_design]
        change(*cloning, *designing, interactive=can_clone)
        if can_clone:
            change(self.clone_note, value=markup.note(_CLIP_ADVICE))
            change(self.design_note, value=markup.note(_DESIGN_ADVICE))
        else:
            reason = f"{health['model']} can't clone or design a voice. That needs VoxCPM2: --model openbmb/VoxCPM2."
            change(self.clone_note, self.design_note, value=markup.note(reason))

        change(self.transcribe, interactive=can_clone and can_transcribe)
        if can_transcribe:
            change(self.transcript, info=self.transcript.info)
            change(self.check, value=self.check.value)
        else:
            change(self.transcript, info="Type it: the server lacks the asr extra.")
            change(self.check, value="Check needs the server's asr extra")
        return changes

    def _speak_tab(self) -> None:
        self.text = gr.Textbox(EXAMPLES[0].text, label="Text", lines=4, max_lines=16)
        with gr.Row(elem_id="examples"):
            self.examples = [gr.Button(example.label, size="sm", scale=0, min_width=0) for example in EXAMPLES]
        with gr.Row():
            # Custom values, since the list may be out of date. The server says which names are wrong.
            self.voice = gr.Dropdown(
                [DEFAULT_VOICE], label="Voice", info="With default, the seed draws a speaker.", allow_custom_value=True
            )
            self.style = gr.Textbox("", label="Style", info="Such as: cheerful, a little fast.")
        self.speak = gr.Button("Speak", variant="primary", interactive=False)

    def _clone_tab(self) -> None:
        self.clone_note = gr.HTML(markup.note(_CLIP_ADVICE))
        self.clip = gr.Audio(
            label="Clip",
            buttons=["download"],  # not the one that shares it with Hugging Face
            sources=["upload", "microphone"],
            type="filepath",  # as it came: any other type would need ffmpeg on the PATH
            elem_id="clip",
        )
        self.clip_note = _remarks("clip-note")
        self.transcript = gr.Textbox(
            "", label="Transcript", lines=2, info="If it is empty, Whisper fills it in. Correct what it misheard."
        )
        self.transcript_origin = gr.JSON({}, visible=False)  # see transcript.js
        self.transcript_warning = _remarks("transcript-warning")
        self.transcript_note = _remarks("transcript-note")
        self.transcribe = gr.Button("Use Whisper's transcript", size="sm")
        self.mode = gr.Radio(_MODES, value="both", label="Mode", info="Reference needs no transcript, and saves none.")
        self.clone_text = gr.Textbox(_SAMPLE, label="Text for the clone", lines=2)
        self.clone = gr.Button("Listen to the clone", variant="primary")
        self.clone_name, self.save_clone = _save_row("clone")

    def _design_tab(self) -> None:
        self.design_note = gr.HTML(markup.note(_DESIGN_ADVICE))
        self.description = gr.Textbox(
            "", label="Description", placeholder="An old man with a deep, calm voice", lines=2
        )
        self.design_text = gr.Textbox(_SAMPLE, label="Text for the design", lines=2, info="5 to 10 s of it is best.")
        self.design = gr.Button("Listen to the design", variant="primary")
        self.design_name, self.save_design = _save_row("design")

    def _voices_tab(self) -> None:
        self.stored = gr.HTML(elem_id="stored", js_on_load=assets.read("stored.js"))
        self.chosen = gr.Dropdown([], label="Stored or built-in voice", allow_custom_value=True)
        with gr.Row():
            self.preview = gr.Button("Preview", variant="primary", min_width=100)
            self.delete = gr.Button("Delete", min_width=100)

    def _advanced(self) -> None:
        with gr.Row():
            self.seed = gr.Textbox("", label="Seed", placeholder="random", info="Repeats a result.")
            self.format = gr.Dropdown(list(DOWNLOADS), label="Format", info="Of the download.")
        with gr.Row():
            self.cfg_value = gr.Slider(0, 10, DEFAULT_CFG, step=0.1, label="cfg", info="Guidance; 1 to 3 is best.")
            self.speed = gr.Slider(MIN_SPEED, MAX_SPEED, 1, step=0.05, label="Speed", info="The pitch is kept.")
        self.normalize = gr.Checkbox(False, label="Normalize: spell out numbers and dates, in Chinese and English")

    def _output(self) -> None:
        # Our own, so that chunks are joined to the sample. Gradio's player re-encodes each one, with ffmpeg.
        script = assets.read("player.js")
        self.player = gr.HTML(html_template=_PLAYER, js_on_load=script, elem_id="player", rate=RATE)
        self.result = _remarks("result")
        self.subtitles = _remarks("subtitles")
        self.check = gr.Button("Check with Whisper", interactive=False)
        self.verdict = _remarks("verdict", _SCROLL_INTO_VIEW)


def _remarks(name: str, script: str | None = None) -> gr.HTML:
    """Add a place for messages, which takes no room while it is empty."""
    return gr.HTML(elem_id=name, elem_classes="remarks", js_on_load=script)


def _save_row(what: str) -> tuple[gr.Textbox, gr.Button]:
    """Add a box for a voice's name, and the button that saves it."""
    with gr.Row(elem_classes="saving"):
        name = gr.Textbox("", label=f"Name of the {what}", scale=2)
        button = gr.Button(f"Save the {what}", elem_classes="save")
    return name, button
