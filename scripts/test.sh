#!/usr/bin/env bash
# Install what is missing, then run the tests. Arguments go to pytest; -n 0 runs them in one process.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh --dev
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder "$@"
