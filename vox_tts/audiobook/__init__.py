"""A document to one audio file, with chapters, tags and subtitles, by way of a folder of finished segments.

narrating.py     `narrate`: one run, from the checks to the report
outlining.py     `outline`: what a run would speak, without a model
reading.py       a document's segments and speakers, on their way from the pipeline into the files
source.py        opening a document, and splitting it
contents.py      its chapters: their numbers, the user's choice, and what is left out
dubbing.py       placing each cue's speech at its time
report.py        what the caller is told
folder.py        the folder's lock, and what is left in it at the end
manifest.py      what the folder records besides speech: the seed, the speaker and the redone segments
old_releases.py  how earlier releases named their files
output.py        the audio file and the subtitles
"""

from vox_tts.audiobook.dubbing import DubbedCue
from vox_tts.audiobook.narrating import narrate
from vox_tts.audiobook.outlining import Outline, outline
from vox_tts.audiobook.report import Progress, Report, UnverifiedError

__all__ = ["DubbedCue", "Outline", "Progress", "Report", "UnverifiedError", "narrate", "outline"]
