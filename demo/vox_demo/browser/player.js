// Plays one utterance after another, each as its 16-bit pcm arrives. Gradio runs this once, and provides
// `element`, `props` (whose `value` is the utterance's token), `watch` and `trigger`.
//
// It triggers `play` at the first audio, `submit` when no more will come, `apply` when the words' timing may be over,
// `retry` when the server is back, and `focus` when what the page shows may have gone out of date.

const LEAD_SECONDS = 0.12; // held in hand at the start, and again after running dry
const REFUSAL_MS = 2000; // a request that has waited this long is not being refused, but may be queued

let context = null; // the AudioContext
let current = null; // the Playback that is under way
let next = null; // the one asked for meanwhile, which takes over unless it is refused
let replayTicker = 0;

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

// One utterance, from fetching its audio until the last of it has been heard.
class Playback {
  #token;
  #abort = new AbortController();
  #sources = new Set(); // the chunks that are scheduled, and have not ended
  #received = 0; // samples
  #end = 0; // the sample of the context's clock at which what has been scheduled ends
  #ending = null; // what to say once all has been played; null while more may come
  #ticker = setInterval(() => this.#report(), 100);

  async play(token) {
    this.#token = token;
    next?.stop();
    if (current && !current.#received) current.stop("Stopped.");
    if (current) next = this;
    else current = this;
    setTimeout(() => this.#freeSlot(), REFUSAL_MS);
    this.#report();
    try {
      await this.#receive(token);
    } catch {
      this.#ending = this.#received ? "Cut off: the connection was lost." : "The connection was lost.";
    }
    const reply = await network.fetchWhenReachable(`speech/${token}/end`, { method: "POST" });
    const isComplete = await reply.json().catch(() => false);
    this.#ending ??= this.#outcome(isComplete);
    trigger("submit");
  }

  // Stops the speech before this one, if that is still being made, and so may hold the server's only slot.
  #freeSlot() {
    if (next === this && !this.#ending && !current.#ending) current.stop("Stopped.");
  }

  #outcome(isComplete) {
    if (!this.#received) return "Nothing was spoken.";
    return isComplete ? "Finished." : "Cut off.";
  }

  async #receive(token) {
    const reply = await fetch(`speech/${token}`, { method: "POST", signal: this.#abort.signal });
    if (!reply.ok) throw new Error(reply.statusText);
    const reader = reply.body.getReader();
    let leftover = []; // the network may part the two bytes of a sample
    for (;;) {
      const { done, value: chunk } = await reader.read();
      if (done) return;
      const bytes = new Uint8Array(leftover.length + chunk.length);
      bytes.set(leftover);
      bytes.set(chunk, leftover.length);
      const samples = Math.floor(bytes.length / 2);
      leftover = bytes.slice(2 * samples);
      this.#schedule(new Int16Array(bytes.buffer, 0, samples));
    }
  }

  stop(message) {
    this.#abort.abort(); // which makes the demo hang up on the server
    for (const source of this.#sources) source.stop();
    clearInterval(this.#ticker);
    if (current === this) {
      show(message);
      current = next;
    }
    next = null;
    current?.#report();
  }

  #begin() {
    if (next === this) current.stop("Stopped.");
    trigger("play");
    words.load(this.#token).then(() => trigger("apply"));
    words.follow(() => this.#secondsHeard());
  }

  // Null once it has stopped.
  #secondsHeard() {
    if (current !== this) return null;
    return this.#samplesPlayed() / props.rate - (context.outputLatency || 0);
  }

  #samplesPlayed() {
    const ahead = Math.max(0, this.#end - context.currentTime * props.rate);
    return Math.max(0, this.#received - ahead);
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

  // Shows the progress, and stops once there is nothing left to play or to wait for.
  #report() {
    const isPlaying = this.#sources.size > 0;
    if (this.#ending && !isPlaying) {
      this.stop(this.#ending);
    } else if (current !== this) {
      return;
    } else if (!this.#received) {
      show("Waiting for the first audio…", 0, true);
    } else {
      show(isPlaying ? "Playing…" : "Waiting for more…", this.#samplesPlayed() / this.#received, true);
    }
  }
}

function stopPlaying() {
  next?.stop();
  current?.stop("Stopped.");
}

// Shows the progress of the result's own player, so that Stop works for it too.
function reportReplay({ target: audio }) {
  if (!audio.matches("#result audio")) return;
  clearInterval(replayTicker);
  replayTicker = setInterval(() => {
    const isPlaying = audio.isConnected && !audio.paused;
    if (!isPlaying) clearInterval(replayTicker);
    if (current) return;
    if (isPlaying) show("Playing…", audio.currentTime / audio.duration || 0, true);
    else show(audio.ended ? "Finished." : "Stopped.");
  }, 100);
}

function refreshPage() {
  if (navigator.onLine) trigger("focus");
}

element.after(words.pane); // not inside, which Gradio redraws with each token
document.addEventListener("click", wake, { capture: true });
document.addEventListener("play", stopPlaying, { capture: true }); // the result's own player takes over
document.addEventListener("play", reportReplay, { capture: true });
element.addEventListener("click", (event) => {
  if (!event.target.closest("button")) return;
  stopPlaying();
  document.querySelector("#result audio")?.pause();
});
window.addEventListener("beforeunload", (event) => {
  if (current) event.preventDefault(); // the browser then asks
});
window.addEventListener("focus", refreshPage);
window.addEventListener("online", refreshPage);
messages.watch({
  serverChanged() {
    trigger("retry");
    refreshPage();
  },
  stillTiming: () => trigger("apply"),
});

let lastToken = null;
watch("value", () => {
  if (!props.value || props.value === lastToken) return;
  lastToken = props.value;
  wake();
  new Playback().play(lastToken);
});
