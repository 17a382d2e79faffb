// Shows the last speech's words, and marks the one that is being heard, whichever player it comes from.

const pane = Object.assign(document.createElement("p"), { id: "words", dir: "auto", tabIndex: 0, role: "group" });
pane.ariaLabel = "The words spoken";

let loading = null;
let times = []; // [start, end] in ms, for as many of the words as have been timed
let marked = null;
let frame = 0;

async function* linesOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let chunk, rest = ""; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines;
  }
}

function add([space, text]) {
  pane.append(space, Object.assign(document.createElement("span"), { textContent: text }));
}

function mark(word) {
  if (word === marked) return;
  marked?.removeAttribute("aria-current");
  (marked = word)?.setAttribute("aria-current", "true");
  if (!word) return;
  // Not `scrollIntoView`, which would move the page as well.
  const top = word.offsetTop - pane.scrollTop;
  if (top < 0 || top + word.offsetHeight > pane.clientHeight) pane.scrollTop = word.offsetTop - 2;
}

window.words = {
  pane,

  // Resolves when no more will be timed. Hanging up on the last speech's words frees the server's Whisper.
  async load(token) {
    loading?.abort();
    const { signal } = (loading = new AbortController());
    pane.replaceChildren();
    times = [];
    try {
      for await (const line of linesOf(await fetch(`speech/${token}/words`, { method: "POST", signal }))) {
        signal.throwIfAborted();
        const news = JSON.parse(line);
        news.words?.forEach(add);
        times = times.concat(news.times ?? []);
      }
    } catch {
      // The speech goes on without marks.
    }
  },

  // `clock` gives the seconds that have been heard, and null once the playing is over.
  follow(clock) {
    cancelAnimationFrame(frame);
    const seconds = clock();
    const index = seconds === null ? -1 : times.findLastIndex(([start]) => start <= seconds * 1000);
    mark(index >= 0 && seconds * 1000 < times[index][1] ? pane.children[index] : null);
    if (seconds !== null) frame = requestAnimationFrame(() => words.follow(clock));
  },
};

function followReplay({ target: audio }) {
  if (!audio.matches("#result audio")) return;
  words.follow(() => (audio.isConnected && !audio.paused ? audio.currentTime : null));
}

document.addEventListener("play", followReplay, true);
