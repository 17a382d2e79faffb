#!/usr/bin/env bash
# Install what is missing, then serve. Arguments go to `vox-tts serve`.
set -euo pipefail
root="$(dirname "$0")/.."
"$root/scripts/setup.sh"
export VOX_TTS_MODEL="${VOX_TTS_MODEL:-auto}" VOX_TTS_DEMO="${VOX_TTS_DEMO:-true}"
exec "$root/.venv/bin/vox-tts" serve "$@"
