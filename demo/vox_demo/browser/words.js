// Shows the last speech's words, and marks the one that is being heard, whichever player it comes from.

const pane = Object.assign(document.createElement("p"), { id: "words", dir: "auto", tabIndex: 0, role: "group" });
pane.ariaLabel = "The words spoken";

let loading = null; // the AbortController of the words' request
let times = []; // [start, end] in ms, for as many of the words as have been timed
let marked = null; // the element of the word that is being heard
let animationFrame = 0;

async function* linesOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { done, value: chunk } = await reader.read();
    if (done) return;
    const lines = (unfinished + chunk).split("\n");
    unfinished = lines.pop();
    yield* lines;
  }
}

function add([space, text]) {
  pane.append(space, Object.assign(document.createElement("span"), { textContent: text }));
}

// The element of the word that is said at this time, or null between words.
function wordAt(ms) {
  const index = times.findLastIndex(([start]) => start <= ms);
  if (index < 0) return null;
  const [, end] = times[index];
  return ms < end ? pane.children[index] : null;
}

function mark(word) {
  if (word === marked) return;
  marked?.removeAttribute("aria-current");
  marked = word;
  if (!word) return;
  word.setAttribute("aria-current", "true");
  // Not `scrollIntoView`, which would move the page as well.
  const top = word.offsetTop - pane.scrollTop;
  if (top < 0 || top + word.offsetHeight > pane.clientHeight) pane.scrollTop = word.offsetTop - 2;
}

window.words = {
  pane,

  // Resolves when no more will be timed. Hanging up on the last speech's words frees the server's Whisper.
  async load(token) {
    loading?.abort();
    loading = new AbortController();
    const { signal } = loading;
    pane.replaceChildren();
    times = [];
    try {
      const reply = await fetch(`speech/${token}/words`, { method: "POST", signal });
      for await (const line of linesOf(reply)) {
        signal.throwIfAborted();
        const message = JSON.parse(line);
        if (message.words) message.words.forEach(add);
        if (message.times) times = times.concat(message.times);
      }
    } catch {
      // The speech goes on without marks.
    }
  },

  // `clock` gives the seconds that have been heard, and null once the playing is over.
  follow(clock) {
    cancelAnimationFrame(animationFrame);
    const seconds = clock();
    if (seconds === null) {
      mark(null);
      return;
    }
    mark(wordAt(seconds * 1000));
    animationFrame = requestAnimationFrame(() => words.follow(clock));
  },
};

function followReplay({ target: audio }) {
  if (!audio.matches("#result audio")) return;
  words.follow(() => (audio.isConnected && !audio.paused ? audio.currentTime : null));
}

document.addEventListener("play", followReplay, { capture: true });
