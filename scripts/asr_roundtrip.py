"""`vox-tts roundtrip`, for a checkout."""

import sys

from vox_serving.cli import main

if __name__ == "__main__":
    sys.exit(main(["roundtrip", *sys.argv[1:]]))
