// What goes in the Transcript box. Whisper's words come and go with their clip; what a person typed stays.
//
// Each function takes the clip, the box's text and the text's origin, which is `{text, clip, isHeard}`: the text as
// last seen, the path of the clip that it is for, and whether Whisper wrote it. It returns the text, the origin, and
// the note under the box.

const UNCHANGED = { __type__: "update" };
const LISTENING = '<p class="note">Whisper is listening…</p>';
const OTHER_CLIP = '<p class="problem">This transcript was written for another clip. Check that it fits this one.</p>';

let news = ""; // from Whisper, as HTML that the server has escaped
let replaceable = null; // the text that was there when Whisper's was asked for

function update(clip, text, origin, newText = UNCHANGED) {
  const isStale = newText === UNCHANGED && text.trim() && clip && origin.clip !== clip.path;
  return [newText, origin, (isStale ? OTHER_CLIP : "") + news];
}

window.transcript = {
  textChanged(clip, text, origin) {
    return update(clip, text, text === origin.text ? origin : { text, clip: clip?.path });
  },

  clipChanged(clip, text, origin) {
    [news, replaceable] = [clip ? LISTENING : "", null];
    if (origin.isHeard && text === origin.text && origin.clip !== clip?.path) return update(clip, text, {}, "");
    return update(clip, text, { ...origin, clip: origin.clip ?? clip?.path }); // it may be typed before its clip
  },

  asked(clip, text, origin) {
    [news, replaceable] = [LISTENING, text];
    return update(clip, text, origin);
  },

  heard(clip, text, origin, heard) {
    if (heard.clip !== (clip?.path ?? null)) return [UNCHANGED, UNCHANGED, UNCHANGED];
    const mayReplace = !text.trim() || text === replaceable;
    news = heard.words && (mayReplace || text === heard.words) ? "" : heard.note;
    if (!(heard.words && mayReplace)) return update(clip, text, origin);
    return update(clip, text, { text: heard.words, clip: heard.clip, isHeard: true }, heard.words);
  },

  failed(clip, text, origin) {
    news = "";
    return update(clip, text, origin);
  },
};
