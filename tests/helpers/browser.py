"""The demo in the system's Chromium, with a tap on all that the page sends to the speakers."""

import base64
import re
import shutil
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from helpers.support import VOX_TTS, decode
from helpers.wire import http

PATIENCE_MS = 60_000  # it only turns a hang into a failure
expect.set_options(timeout=PATIENCE_MS)

HOSTILE = '<img src=x onerror="window.hacked=1">'

TAP = """
const RECORDER = `registerProcessor("tap", class extends AudioWorkletProcessor {
  process([input]) { this.port.postMessage(input[0] ?? new Float32Array(128)); return true; }
})`;
window.tapped = [];
window.elementsPlayed = 0;
const { connect } = AudioNode.prototype, { play } = HTMLMediaElement.prototype, Context = AudioContext;
HTMLMediaElement.prototype.play = function () { window.elementsPlayed++; return play.call(this); };
document.addEventListener("play", () => window.elementsPlayed++, true);
window.AudioContext = class extends Context {
  constructor(options) {
    super(options);
    this.mix = new GainNode(this);
    window.tapIsReady = this.audioWorklet
      .addModule(URL.createObjectURL(new Blob([RECORDER], { type: "text/javascript" })))
      .then(() => {
        const tap = new AudioWorkletNode(this, "tap");
        tap.port.onmessage = ({ data }) => window.tapped.push(data);
        connect.call(connect.call(this.mix, tap), this.destination);
      });
  }
};
AudioNode.prototype.connect = function (target, ...rest) {
  return connect.call(this, target instanceof AudioDestinationNode ? target.context.mix : target, ...rest);
};
"""
TAKE_TAPPED = """async () => {
  const length = tapped.length;
  while (tapped.length < length + 200) await new Promise(done => setTimeout(done, 50));  // a repeat would show here
  const reader = new FileReader();
  reader.readAsDataURL(new Blob(tapped.splice(0)));
  await new Promise(done => reader.onload = done);
  return reader.result.split(",")[1];
}"""

COUNT_EVENTS = """
window.unanswered = 0;
const { fetch: send } = window;
window.fetch = async (url, ...rest) => {
  if (!/gradio_api\\/run/.test(url)) return send(url, ...rest);
  unanswered++;
  try {
    const reply = await send(url, ...rest);
    await reply.clone().text();
    return reply;
  } finally {
    unanswered--;
  }
};
"""
SETTLE = """async () => {
  for (let calm = 0; calm < 10; calm = unanswered ? 0 : calm + 1) await new Promise(requestAnimationFrame);
}"""
IS_ON_TOP = """element => {
  const { x, y, width, height } = element.getBoundingClientRect();
  return document.elementFromPoint(x + width / 2, y + height / 2) === element;
}"""

# WCAG's ratio for each text and placeholder that can be seen. It exempts disabled controls.
CONTRASTS = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const [color, alpha = 1] of [["white"], ...layers]) {
      Object.assign(canvas, { fillStyle: color, globalAlpha: alpha }).fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((level) => (level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const found = [];
  for (const element of document.body.querySelectorAll("*")) {
    const own = [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE).map((node) => node.data);
    const isBox = element.matches("textarea, input:not([type=radio], [type=checkbox], [type=range])");
    const text = (isBox ? element.value || element.placeholder : own.join("")).trim();
    const isSeen = element.checkVisibility({ opacityProperty: true, visibilityProperty: true });
    if (!text || !isSeen || element.closest(":disabled, [aria-hidden=true], .sr-only")) continue;
    const styles = [];
    for (let node = element; node; node = node.parentElement) styles.unshift(getComputedStyle(node));
    const back = styles.map((style) => [style.backgroundColor]);
    const { color } = getComputedStyle(element, isBox && !element.value ? "::placeholder" : null);
    const pair = [luminance(back), luminance([...back, [color, styles.reduce((all, s) => all * s.opacity, 1)]])];
    found.push([Math.max(...pair) / Math.min(...pair), text.slice(0, 40)]);
  }
  return found;
}"""


@contextmanager
def chromium(microphone):
    """`microphone` is a wav file, which it hears in a loop."""
    # Chrome first: on Ubuntu the other two are a snap, which can't read the tests' temporary files.
    program = shutil.which("google-chrome") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("no Chromium on the PATH")
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[*flags, f"--use-file-for-fake-audio-capture={microphone}"]
        )


@contextmanager
def separate_demo(server, port=0):
    command = [VOX_TTS, "demo", "--url", server.url, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            url = re.search(r"is at (\S+)", process.stdout.readline().decode())[1]
            yield SimpleNamespace(url=url, process=process)
        finally:
            process.terminate()


class Visitor:
    """One open demo page, worked as a person would."""

    def __init__(self, browser, url, **options):
        page = browser.new_page(**options)
        self.page = page
        page.set_default_timeout(PATIENCE_MS)
        self.outside = []  # what the page tried to fetch from anywhere else; none of it is let out
        page.route(re.compile(r"^(?!http://127\.0\.0\.1:|blob:|data:)"), self._refuse)
        self.refused = []  # what the demo's gate kept from its own page
        page.on("response", self._note_refusal)
        self.loads = 0
        page.on("load", self._count_load)
        page.add_init_script(TAP + COUNT_EVENTS)
        page.goto(url)
        expect(self.button("Speak")).to_be_enabled()
        page.locator("h1").click()  # the gesture that lets audio start
        page.evaluate("window.tapIsReady")

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def _note_refusal(self, reply):
        if reply.status in (403, 404):
            self.refused.append(reply.url)

    def _count_load(self, _):
        self.loads += 1

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(re.compile(rf"^\s*{label}(?! for)")).locator("visible=true").first

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def press(self, button="Speak"):
        with self.page.expect_request(re.compile(r"/speech/[\w-]+$")):
            self.button(button).click()

    def speak(self, text):
        self.field("Text").fill(text)
        self.press()
        return self.finish()

    def finish(self):
        """Waits for the speech to end, and returns the file that is offered."""
        expect(self.page.locator("#player")).to_contain_text("Finished.")
        reply = http.get(self.page.locator("#result audio").evaluate("audio => audio.src"))
        return decode(reply.content, "wav")[0]

    def heard(self):
        """All that was played since the last call, from its first sound to its last."""
        assert self.page.evaluate("elementsPlayed") == 0
        played = np.frombuffer(base64.b64decode(self.page.evaluate(TAKE_TAPPED)), np.float32)
        # Start times are seconds in a double, so some fall a hair off a sample, and interpolation turns a 0 into 1e-12.
        return np.trim_zeros(np.where(np.abs(played) < 1e-9, 0, played))

    def figure(self, name):
        return self.page.locator(f"#result dt:text-is('{name}') + dd").inner_text()

    def pick(self, data, name="clip.wav", type="audio/wav"):
        self.page.locator("#clip input[type=file]").set_input_files({"name": name, "mimeType": type, "buffer": data})

    def upload(self, *file):
        """In place of any clip that is there."""
        clear = self.page.locator("#clip").get_by_label("Clear")
        if clear.count():
            clear.click()
        self.pick(*file)
        expect(self.page.locator("#clip a[download]")).to_be_visible()

    def choose(self, label, option):
        self.field(label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def answer(self, button, *, yes):
        """Presses a button that asks first, and returns its question."""
        questions = []

        def reply(dialog):
            questions.append(dialog.message)
            if yes:
                dialog.accept()
            else:
                dialog.dismiss()

        if isinstance(button, str):
            button = self.button(button)
        self.page.once("dialog", reply)
        with self.page.expect_event("dialog"):
            button.click()
        self.settle()
        return questions[0]

    def settle(self):
        """Waits until the page has had, and shown, the reply to every event that it has sent."""
        self.page.evaluate(SETTLE)

    def expect(self, selector):
        return expect(self.page.locator(selector))

    def expect_message(self, text):
        self.expect_in_reach(self.page.locator("#message").get_by_text(text))

    def expect_in_reach(self, locator):
        """On the screen, with nothing over it."""
        expect(locator).to_be_visible()
        self.page.wait_for_function(IS_ON_TOP, arg=locator.element_handle())
