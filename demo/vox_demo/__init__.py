"""The demo page. It is a client of the public HTTP API, and loads no model.

`app` serves the page, behind `gate`. `page` builds it: `controls` lays it out, and `wiring` ties each control to
one of the `actions`, by way of `events`. `markup` writes the HTML that comes back.
`uploads` keeps the clips, and `checking` judges a speech.

Audio does not go through Gradio. Pressing Speak only makes an `utterance`, and gives its token to
`browser/player.js`, which then fetches the audio and the `words` from `app`'s own routes.
"""
