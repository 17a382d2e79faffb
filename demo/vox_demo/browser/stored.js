// The rows of the stored voices. Gradio runs this once, and provides `element`, `watch` and `trigger`.

function markChosen() {
  for (const row of element.querySelectorAll("li")) {
    row.querySelector("button").ariaPressed = String(row.dataset.name === window.chosenVoice);
  }
}

element.addEventListener("click", (event) => {
  const row = event.target.closest("li");
  if (!row) return;
  window.chosenVoice = row.dataset.name;
  trigger("select");
});
window.addEventListener("voicechosen", markChosen);
watch("value", () => requestAnimationFrame(markChosen));
markChosen();
