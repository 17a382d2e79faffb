"""One module for each group of routes. They read a request, call the library, and send its result.

Two hold no route: `sockets` is what both WebSockets share, and `live_utterance` is the sending half of `live_speech`.
"""
