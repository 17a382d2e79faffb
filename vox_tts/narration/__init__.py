"""Text of any length as one speaker's speech, made of an engine's short segments.

Start with `narrator.py`, which reads a `NarrationJob` (`job.py`) as one stream of audio. The others are its parts:

One segment    generation.py makes it; with spoken_text.py, seeds.py, planning.py, verifying.py and cache.py
Who speaks     speaker.py, with the opening.py of one that was given no voice; cast.py has a text's speakers
The stream     pauses.py between the segments, and timing.py for their words
Limits         client.py, with its allowance.py of text; fair_share.py of the slots; token_budget.py
Waiting        condition.py
"""
