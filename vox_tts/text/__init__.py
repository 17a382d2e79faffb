"""Turns text, as people and chat models write it, into segments that the model can speak.

`segmenting.Segmenter` passes a text through these stages, in this order. Each is fed a stream, holds back only what it
can't yet decide, and gives the same result however the stream was cut. A stage tells the later ones of paragraphs,
headings and marks through the sentinels in `characters`.

A *mark* is a pause or a change of voice, as in `[pause:2s]`, which is taken out of the text and obeyed. A *directive*
is left in it for the model: phonemes, as in `{ni3}`, or a tag, as in `[sigh]`.

1. `characters.InvisibleFilter` drops invisible characters, and unifies line ends.
2. `reasoning.ReasoningFilter` drops a chat model's reasoning and tool calls.
   Then `embedded.EmbeddedFilter` drops front matter and unspoken XML, and rewrites formulas with `latex`.
3. `block_markup.BlockParser` reads Markdown's lines: paragraphs, headings, lists, tables, and code between `fences`.
4. `stream_fragments.Fragmenter` re-cuts the stream wherever a sentence might end, whatever pieces it arrived in.
5. `inline_markup.InlineParser` strips `links`, emphasis, tags, `citations`, ruby and struck-out text.
   It hands marks and SSML to `pauses_and_voices.MarkReader`, and has `superscripts` tell a power from a note's mark.
6. `hyphens` joins the words that a line end has parted. `characters.SpaceNormalizer` drops emoji, and tidies
   white space.
7. `sentences.SentenceSplitter` finds where sentences end, with `abbreviations`.
   It splits overlong ones with `long_sentences`.
8. `sentence_packing.SentencePacker` gathers sentences into a `segment.TextSegment` of about 15 seconds.
   It has `heading_numerals` put a heading's Roman numeral into digits.

`segmenting.WholeText` runs them on a finished text, and `live.LiveText` on one that is still being written. A book
comes as the paragraphs of `structure`, which are not Markdown: `literal` takes the place of stages 1 to 3 and 5, and
`line_pauses` punctuates their lines.

A segment may then be changed, in this order:

9. `pronouncing.Pronouncer` replaces the words that a user has listed.
10. `normalizing.Normalizer` spells out numbers and dates, by the rules in `numbers`.
11. `resizing` cuts it in two where a model needs other lengths. It also joins live segments that are too short.

The rest serve several stages, and other packages:

- `words` follows the written words through stages 9 and 10, for timestamps.
- `language_guessing` tells a text's language by its script and its commonest words.
- `language_hints` reads a request's language hint, and tells Chinese and English from the rest.
- `writing_systems` has each writing system's spaces and punctuation, and the estimate of how long a text takes to say.
"""
