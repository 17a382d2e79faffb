"""The lengths of text and of clips within which VoxCPM2 speaks well."""

from vox_tts.engine import Limits

# From its users' reports. It was trained on up to 30 s, and its speech can run over our estimate.
LIMITS = Limits(
    continued_seconds=25,
    continued_clip_seconds=12,
    least_room_seconds=5,
    opening_seconds=10,
    shortest_seconds=1.5,
    chinese_characters=50,
)
