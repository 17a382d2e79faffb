// Keeps the form through a reload, in this tab's own storage. The API key is never part of it.

const NAME = "vox-tts-draft";

function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // it is full, or turned off
  }
}

const kept = withStorage((storage) => JSON.parse(storage.getItem(NAME))); // now, before the blank form is kept

window.draft = {
  keep: (values) => void withStorage((storage) => storage.setItem(NAME, JSON.stringify(values))),
  restore: (values) => (kept?.length === values.length ? kept : values.map(() => ({ __type__: "update" }))),
};
