// Gradio answers a lost connection by reloading the page. So it is never shown one: an event fails like any other,
// and an upload, which may be the only copy of a recording, waits for the network, the server and the key.

const send = window.fetch.bind(window);
const UNREACHABLE = "The server could not be reached. Nothing on this page is lost, so try again in a moment.";
const UNEXPLAINED = "That failed, and the demo's log says why. Nothing on this page is lost.";
const NO_KEY = "The API key is missing or wrong. Enter this server's key at the top of the page, and the clip is sent.";
const NO_SERVER = "The server is not ready. The clip is sent when it is.";

let failure = null; // why the last event failed, as an element

const pause = () => new Promise((done) => setTimeout(done, 1000));
const typedKey = () => document.querySelector("#key input")?.value ?? "";

// `cause` is as in `messages.js`.
function problem(textContent, cause) {
  const element = Object.assign(document.createElement("p"), { className: "problem", role: "alert", textContent });
  element.dataset.cause = cause;
  return element;
}

window.network = {
  // Why the last event failed, as HTML.
  problem: () => failure?.outerHTML ?? "",

  // Only for a request that can safely be repeated.
  async fetchWhenReachable(...request) {
    for (;;) {
      try {
        return await send(...request);
      } catch {
        await pause();
      }
    }
  },
};

// Sends one of Gradio's events. Any failure comes back as a 503, with its reason left in `failure`.
async function sendEvent(...request) {
  try {
    const reply = await send(...request);
    const body = await reply.json(); // a proxy's error page is not JSON
    if (reply.ok) return Response.json(body);
    failure = problem(body.error || UNEXPLAINED, "form");
  } catch {
    failure = problem(UNREACHABLE, "server");
  }
  return Response.json({ error: "" }, { status: 503 });
}

// Sends a clip with the typed key, again and again, until the demo takes it or refuses the file itself.
async function sendUpload(url, options) {
  for (;;) {
    const key = typedKey();
    const headers = new Headers(options.headers);
    headers.set("x-api-key", encodeURIComponent(key));
    const reply = await network.fetchWhenReachable(url, { ...options, headers });
    document.querySelector("#upload-note")?.remove();
    if (![401, 503].includes(reply.status)) return reply;
    const isKeyWrong = reply.status === 401;
    const note = isKeyWrong ? problem(NO_KEY, "key") : problem(NO_SERVER, "server");
    note.id = "upload-note";
    document.querySelector("#clip").after(note);
    await pause();
    while (isKeyWrong && typedKey() === key) await pause();
  }
}

window.fetch = (url, ...rest) => {
  if (/\/gradio_api\/run\//.test(url)) return sendEvent(url, ...rest);
  if (/\/gradio_api\/upload\b/.test(url)) return sendUpload(url, ...rest);
  return send(url, ...rest);
};
