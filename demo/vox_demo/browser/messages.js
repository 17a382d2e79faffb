// A message goes when its cause does. Each names that in `data-cause`, and `wiring/messages.py` says when it has gone.
// The page is told of typing, but must keep asking about the causes that lie outside it.

const UNCHANGED = { __type__: "update" };
const ASK_EVERY_MS = 1000;

const isShown = (cause) => document.querySelector(`[data-cause=${cause}]`) !== null;

async function isServerReady() {
  try {
    const reply = await fetch("ready", { cache: "no-store" });
    return (await reply.json()) === true;
  } catch {
    return false;
  }
}

window.messages = {
  // Takes what each place holds, as HTML, and returns the updates that empty those with a message of this cause.
  without: (cause, places) => places.map((html) => (html?.includes(`data-cause="${cause}"`) ? "" : UNCHANGED)),

  // Calls `serverChanged` when the server is back or has begun to need a key, and `stillTiming` while Whisper is.
  async watch({ serverChanged, stillTiming }) {
    for (;;) {
      await new Promise((done) => setTimeout(done, ASK_EVERY_MS));
      if (isShown("server")) {
        if (await isServerReady()) serverChanged();
      } else if (isShown("key") && !document.querySelector("#key input")?.offsetParent) {
        serverChanged();
      } else if (isShown("timing")) {
        stillTiming();
      }
    }
  },
};
