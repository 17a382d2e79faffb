// Gradio answers a lost connection by reloading the page. So it is never shown one: an event fails like any other,
// and an upload, which may be the only copy of a recording, waits for the network.

const send = window.fetch.bind(window);
const UNREACHABLE = "The server could not be reached. Nothing on this page is lost, so try again in a moment.";
const UNEXPLAINED = "That failed, and the demo's log says why. Nothing on this page is lost.";

let failure = "";

window.network = {
  // Why the last event failed, as HTML.
  problem: () =>
    Object.assign(document.createElement("p"), { className: "problem", role: "alert", textContent: failure }).outerHTML,

  // Only for a request that can safely be repeated.
  async fetchWhenReachable(...request) {
    for (;;) {
      try {
        return await send(...request);
      } catch {
        await new Promise((done) => setTimeout(done, 1000));
      }
    }
  },
};

async function sendEvent(...request) {
  try {
    const reply = await send(...request);
    const body = await reply.json(); // a proxy's error page is not JSON
    if (reply.ok) return Response.json(body);
    failure = body.error || UNEXPLAINED;
  } catch {
    failure = UNREACHABLE;
  }
  return Response.json({ error: "" }, { status: 503 });
}

window.fetch = (url, ...rest) => {
  if (/\/gradio_api\/run\//.test(url)) return sendEvent(url, ...rest);
  if (/\/gradio_api\/upload\b/.test(url)) return network.fetchWhenReachable(url, ...rest);
  return send(url, ...rest);
};
