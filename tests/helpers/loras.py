"""A `Humming` engine with named LoRAs, and what its segments say of who spoke."""

from dataclasses import replace

from helpers.humming import Humming
from vox_tts.engine import NamedLora
from vox_tts.voxcpm.limits import LIMITS

# One segment, which is too long to be an opening; and a heading, so that there is more to say.
LONG_START = (
    "It was late, and the lamps were lit, and nobody in the house was asleep, nor in the town. "
    "The wind had dropped at dusk, and the boats lay still in the harbour, one beside another.\n\n# The end"
)


class HummingLoras(Humming):
    """Each set of weights hums at a pitch of its own. The keywords are the LoRAs' names, with their fingerprints."""

    def __init__(self, **fingerprints):
        super().__init__(limits=LIMITS)
        self.load(**fingerprints)

    def load(self, **fingerprints):
        loras = tuple(NamedLora(name, fingerprint) for name, fingerprint in fingerprints.items())
        self.info = replace(self.info, loras=loras)

    async def start(self, segment, *, admitted=False):
        offset = int(segment.lora.fingerprint, 16) if segment.lora else 0
        hum = await super().start(replace(segment, seed=segment.seed + offset), admitted=admitted)
        self.segments[-1] = segment
        return hum


def lora_of(segment):
    return segment.lora and segment.lora.name


def clip_of(segment):
    return segment.reference and segment.reference.clip.digest
