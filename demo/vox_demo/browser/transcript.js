// What goes in the Transcript box. Whisper's words come and go with their clip; what a person typed stays.
//
// Each function takes the clip, the box's text and the text's origin, which is `{text, clip, isHeard}`: the text as
// last seen, the path of the clip that it is for, and whether Whisper wrote it. It returns the text, the origin, and
// the note under the box.

const UNCHANGED = { __type__: "update" };
const LISTENING = '<p class="note">Whisper is listening…</p>';
const OTHER_CLIP = '<p class="problem">This transcript was written for another clip. Check that it fits this one.</p>';

let whisperNote = ""; // as HTML that the server has escaped
let replaceable = null; // the text that was there when Whisper's was asked for

// Leaves the text as it is, with a warning if it was written for another clip.
function keepText(clip, text, origin) {
  const isStale = text.trim() && clip && origin.clip !== clip.path;
  const warning = isStale ? OTHER_CLIP : "";
  return [UNCHANGED, origin, warning + whisperNote];
}

window.transcript = {
  textChanged(clip, text, origin) {
    if (text === origin.text) return keepText(clip, text, origin);
    return keepText(clip, text, { text, clip: clip?.path });
  },

  clipChanged(clip, text, origin) {
    whisperNote = clip ? LISTENING : "";
    replaceable = null;
    const isWhispers = origin.isHeard && text === origin.text;
    if (isWhispers && origin.clip !== clip?.path) return ["", {}, whisperNote];
    return keepText(clip, text, { ...origin, clip: origin.clip ?? clip?.path }); // it may be typed before its clip
  },

  // The user has asked for Whisper's transcript.
  asked(clip, text, origin) {
    whisperNote = LISTENING;
    replaceable = text;
    return keepText(clip, text, origin);
  },

  // Whisper has answered, with `{clip, note, words}`. There are no words if it failed.
  heard(clip, text, origin, heard) {
    const isForThisClip = heard.clip === (clip?.path ?? null);
    if (!isForThisClip) return [UNCHANGED, UNCHANGED, UNCHANGED];

    const mayReplace = !text.trim() || text === replaceable;
    if (heard.words && mayReplace) {
      whisperNote = "";
      return [heard.words, { text: heard.words, clip: heard.clip, isHeard: true }, whisperNote];
    }
    whisperNote = text === heard.words ? "" : heard.note;
    return keepText(clip, text, origin);
  },

  // The call to Whisper did not get through.
  failed(clip, text, origin) {
    whisperNote = "";
    return keepText(clip, text, origin);
  },
};
