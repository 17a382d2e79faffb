// What goes in the Transcript box. Whisper's words come and go with their clip; what a person typed stays.
//
// Each function takes the clip, the box's text and the text's origin, which is `{text, clip, isHeard}`: the text as
// last seen, the path of the clip that it was begun for, and whether Whisper wrote it. It returns the text, the origin,
// the warning under the box, and the note about Whisper.

const UNCHANGED = { __type__: "update" };
const LISTENING = '<p class="note">Whisper is listening…</p>';
const OTHER_CLIP = '<p class="problem">This transcript was written for another clip. Check that it fits this one.</p>';

let replaceable = null; // the text that was there when Whisper's was asked for
let overwritten = {}; // the origin of the last text that was deleted or written over, which Undo may bring back

// Leaves the text as it is, with a warning if it was written for another clip.
function keepText(clip, text, origin, note = UNCHANGED) {
  const isStale = text.trim() && clip && origin.clip !== clip.path;
  return [UNCHANGED, origin, isStale ? OTHER_CLIP : "", note];
}

// Whether a change left half of a text in place, at its two ends. If not, it is a new text.
function isEdit(before, after) {
  const shorter = Math.min(before.length, after.length);
  let start = 0;
  while (start < shorter && before[start] === after[start]) start++;
  let end = 0;
  while (end < shorter && before.at(-1 - end) === after.at(-1 - end)) end++;
  return shorter > 0 && start + end >= shorter / 2;
}

window.transcript = {
  textChanged(clip, text, origin) {
    if (text === origin.text) return keepText(clip, text, origin);
    const before = origin.text?.trim() ?? "";
    if (isEdit(before, text.trim())) return keepText(clip, text, { text, clip: origin.clip });

    const newOrigin = text === overwritten.text ? overwritten : { text, clip: clip?.path };
    if (before) overwritten = origin;
    return keepText(clip, text, newOrigin);
  },

  clipChanged(clip, text, origin) {
    const note = clip ? LISTENING : "";
    replaceable = null;
    const isWhispers = origin.isHeard && text === origin.text;
    if (isWhispers && origin.clip !== clip?.path) return ["", {}, "", note];
    return keepText(clip, text, { ...origin, clip: origin.clip ?? clip?.path }, note); // it may be typed before its clip
  },

  // The user has asked for Whisper's transcript.
  asked(clip, text, origin) {
    replaceable = text;
    return keepText(clip, text, origin, LISTENING);
  },

  // Whisper has answered, with `{clip, note, words}`. There are no words if it failed.
  heard(clip, text, origin, heard) {
    const isForThisClip = heard.clip === (clip?.path ?? null);
    if (!isForThisClip) return [UNCHANGED, UNCHANGED, UNCHANGED, UNCHANGED];

    const mayReplace = !text.trim() || text === replaceable;
    if (heard.words && mayReplace) return [heard.words, { text: heard.words, clip: heard.clip, isHeard: true }, "", ""];
    return keepText(clip, text, origin, text === heard.words ? "" : heard.note);
  },

  // The call to Whisper did not get through.
  failed(clip, text, origin) {
    return keepText(clip, text, origin, "");
  },
};
