"""The demo in the system's Chromium, with a tap on all that the page sends to the speakers."""

import base64
import re
import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from support import VOX_TTS, decode
from wire import http

expect.set_options(timeout=90_000)  # it only turns a hang into a failure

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


@contextmanager
def chromium(microphone):
    """`microphone` is a wav file, which it hears in a loop."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[*flags, f"--use-file-for-fake-audio-capture={microphone}"]
        )


@contextmanager
def separate_demo(server):
    with subprocess.Popen([VOX_TTS, "demo", "--url", server.url, "--port", "0"], stdout=subprocess.PIPE) as process:
        try:
            yield re.search(r"is at (\S+)", process.stdout.readline().decode())[1]
        finally:
            process.terminate()


class Visitor:
    def __init__(self, browser, url, **options):
        self.page = page = browser.new_page(**options)
        self.outside = []  # what the page tried to fetch from anywhere else; none of it is let out
        page.route(re.compile(r"^(?!http://127\.0\.0\.1:|blob:|data:)"), self._refuse)
        self.refused = []  # what the demo's gate kept from its own page
        page.on("response", lambda reply: reply.status in (403, 404) and self.refused.append(reply.url))
        page.add_init_script(TAP)
        page.goto(url)
        expect(self.button("Speak")).to_be_enabled()
        page.locator("h1").click()  # the gesture that lets audio start
        page.evaluate("window.tapIsReady")

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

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

    def expect_message(self, text):
        expect(self.page.locator(".toast-body", has_text=text).first).to_be_visible()
