"""Voices that last: the store on disk, the built-in ones, and finding the one that a request names.

A `voice.Voice` and its audio are one file, an `archive`, in a `folder`. `store.VoiceStore` is the public interface, and
needs no model. `resolver.VoiceResolver` serves one engine, with which it can `design` a voice from a description.
The names of `loras` are chosen as voices are.
"""
