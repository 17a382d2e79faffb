// Plays one utterance after another, each as its 16-bit pcm arrives. Gradio runs this once, and provides
// `element`, `props` (whose `value` is the utterance's token), `watch` and `trigger`.
//
// It triggers `play` at the first audio, `submit` when no more will come, `apply` when no more words will be timed,
// and `focus` when what the page shows may have gone out of date.

const LEAD_SECONDS = 0.12; // held in hand at the start, and again after running dry

let context = null;
let current = null;

// Browsers start audio only inside a gesture, and the token comes a moment after the click.
function wake() {
  context ??= new AudioContext({ sampleRate: props.rate });
  context.resume();
}

function show(message, played = 0, canStop = false) {
  element.querySelector("[role=status]").textContent = message;
  element.querySelector("progress").value = played;
  element.querySelector("button").disabled = !canStop;
}

class Playback {
  #token;
  #abort = new AbortController();
  #sources = new Set();
  #received = 0; // samples
  #end = 0; // the sample of the context's clock at which what has been scheduled ends
  #ending = null; // what to say once all has been played; null while more may come
  #ticker = setInterval(() => this.#report(), 100);

  async play(token) {
    this.#token = token;
    this.#report();
    try {
      await this.#receive(token);
    } catch {
      this.#ending = this.#received ? "Cut off: the connection was lost." : "The connection was lost.";
    }
    const reply = await network.fetchWhenReachable(`speech/${token}/end`, { method: "POST" });
    const isComplete = await reply.json().catch(() => false);
    this.#ending ??= !this.#received ? "Nothing was spoken." : isComplete ? "Finished." : "Cut off.";
    trigger("submit");
  }

  async #receive(token) {
    const reply = await fetch(`speech/${token}`, { method: "POST", signal: this.#abort.signal });
    if (!reply.ok) throw new Error(reply.statusText);
    const reader = reply.body.getReader();
    let odd = []; // the network may part the two bytes of a sample
    for (let chunk; !(chunk = await reader.read()).done; ) {
      const bytes = new Uint8Array(odd.length + chunk.value.length);
      bytes.set(odd);
      bytes.set(chunk.value, odd.length);
      odd = bytes.slice(bytes.length & ~1);
      this.#schedule(new Int16Array(bytes.buffer, 0, bytes.length >> 1));
    }
  }

  stop(message) {
    this.#abort.abort(); // which makes the demo hang up on the server
    for (const source of this.#sources) source.stop();
    clearInterval(this.#ticker);
    show(message);
    current = null;
  }

  #begin() {
    trigger("play");
    words.load(this.#token).then(() => trigger("apply"));
    words.follow(() => (current === this ? this.#played / props.rate - (context.outputLatency || 0) : null));
  }

  get #played() {
    return this.#received - Math.min(this.#received, Math.max(0, this.#end - context.currentTime * props.rate));
  }

  #schedule(samples) {
    if (!samples.length || this.#abort.signal.aborted) return;
    if (!this.#received) this.#begin();
    const buffer = context.createBuffer(1, samples.length, props.rate);
    const floats = buffer.getChannelData(0);
    for (let i = 0; i < samples.length; i++) floats[i] = samples[i] / 32768;
    // Counted in whole samples, so that each chunk starts exactly where the last one ends.
    const now = context.currentTime * props.rate;
    if (this.#end <= now) this.#end = Math.ceil(now + LEAD_SECONDS * props.rate);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    source.onended = () => this.#sources.delete(source);
    source.start(this.#end / props.rate);
    this.#sources.add(source);
    this.#end += samples.length;
    this.#received += samples.length;
  }

  #report() {
    if (this.#ending && !this.#sources.size) return this.stop(this.#ending);
    const waiting = this.#received ? "Waiting for more…" : "Waiting for the first audio…";
    show(this.#sources.size ? "Playing…" : waiting, this.#played / this.#received || 0, true);
  }
}

element.after(words.pane); // not inside, which Gradio redraws with each token
document.addEventListener("click", wake, true);
document.addEventListener("play", () => current?.stop("Stopped."), true); // the result's own player takes over
element.addEventListener("click", (event) => event.target.closest("button") && current?.stop("Stopped."));
window.addEventListener("beforeunload", (event) => current && event.preventDefault()); // the browser then asks
for (const kind of ["focus", "online"]) window.addEventListener(kind, () => navigator.onLine && trigger("focus"));

let played = null;
watch("value", () => {
  if (!props.value || props.value === played) return;
  played = props.value;
  wake();
  current?.stop("Stopped.");
  (current = new Playback()).play(played);
});
