"""A document to one audio file, with chapters, tags and subtitles, by way of a folder of finished segments.

narrating.py     `narrate`: one run, from the checks to the report
outlining.py     `outline`: what a run would speak, without a model
folder.py        the folder's lock, and what is left in it at the end
manifest.py      what the folder records besides speech: the seed, the speaker and the redone segments
old_releases.py  how earlier releases cut a text and named its files
output.py        the audio file and the subtitles
"""

from vox_tts.audiobook.narrating import Progress, Report, narrate
from vox_tts.audiobook.outlining import Outline, outline

__all__ = ["Outline", "Progress", "Report", "narrate", "outline"]
