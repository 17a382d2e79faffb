// Keeps Gradio's Audio from losing or refusing a clip, and Save from storing one twice.
// These listeners capture, so they run before Gradio's own.

function listen(kind, selector, listener) {
  const filtered = (event) => {
    if (event.target.closest?.(selector)) listener(event);
  };
  document.addEventListener(kind, filtered, { capture: true });
}

// It goes by a file's name, and takes a .webm for video. The server goes by what is inside, so let it judge.
function passAsAudio(files) {
  for (const file of files ?? []) Object.defineProperty(file, "type", { value: "audio/*" });
}
listen("click", "#clip input[type=file]", (event) => event.target.removeAttribute("accept"));
listen("change", "#clip", (event) => passAsAudio(event.target.files));
listen("drop", "#clip", (event) => passAsAudio(event.dataTransfer.files));

// Its microphone and upload buttons also clear the clip, or the recording that is being made.
listen("click", "#clip .source-selection button", (event) => {
  const signs = document.querySelectorAll("#clip :is(a[download], .stop-button, .stop-button-paused)");
  const hasClip = [...signs].some((sign) => sign.offsetParent); // which is null for what is hidden
  if (hasClip && !confirm("Discard this clip?")) event.stopPropagation();
});

// A double click saves once. Its second half would find the name taken by its first.
listen("click", "button.save", (event) => {
  if (event.detail > 1) event.stopPropagation();
});
