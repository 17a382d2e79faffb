// Keeps the form through a reload, in this tab's own storage. The API key is never part of it.

const NAME = "vox-tts-draft";

function read() {
  try {
    return JSON.parse(sessionStorage.getItem(NAME));
  } catch {
    return null; // storage is turned off
  }
}

const kept = read(); // now, before the blank form is kept

window.draft = {
  keep(values) {
    try {
      sessionStorage.setItem(NAME, JSON.stringify(values));
    } catch {
      // Storage is full, or turned off.
    }
  },

  // Takes the form's present values, and returns those to put there.
  restore(values) {
    if (kept?.length === values.length) return kept;
    return values.map(() => ({ __type__: "update" })); // which changes nothing
  },
};
