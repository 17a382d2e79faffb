#!/usr/bin/env bash
# Install vox-tts into .venv, with the build of torch that suits this machine. `--dev` adds the test tools.
# UV_TORCH_BACKEND names the build yourself: on Linux, `cpu` leaves out several gigabytes of CUDA libraries.
set -euo pipefail
cd "$(dirname "$0")/.."

find_python() {
  for candidate in "${PYTHON:-python3}" python3.13 python3.12 python3.11; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "vox-tts needs Python 3.11 or later. Install it, or name it in PYTHON." >&2
  return 1
}

# The conflicts that pip would warn of are the oracle's dependencies, which are left out on purpose.
install() { .venv/bin/python -m pip install --quiet --no-warn-conflicts "$@"; }
torch_has() { .venv/bin/python -c "import sys, torch; sys.exit(not $1)" 2>/dev/null; }
gpu_works() { torch_has 'torch.ones(1, device="cuda").sum().item()'; }

# The releases on which the tests have passed. A newer one may work, but nobody's first run should have to find out.
tested_torch='torch>=2.11,<2.14'

# Install one of PyTorch's own builds. The first argument names it, and the rest go to `uv pip install`.
install_torch_build() {
  install uv
  .venv/bin/uv pip install --python .venv/bin/python --torch-backend "$@"
}

install_cuda_torch() {
  if ! torch_has torch.version.cuda; then
    # PyPI's Linux builds are CUDA builds. The exclusion keeps pip from settling for a CPU build that it has.
    present=$(.venv/bin/python -c 'import torch; print(",!=" + torch.__version__)' 2>/dev/null || true)
    install --upgrade "$tested_torch$present"
  fi
  # PyPI's build needs a recent driver and card. uv knows which of PyTorch's own builds suits this driver,
  # and the CUDA 12.6 build still has kernels for Pascal and Volta.
  for backend in auto cu126; do
    gpu_works && return
    install_torch_build "$backend" --reinstall-package torch "$tested_torch" || true
  done
  gpu_works || echo "torch can't use this machine's NVIDIA GPU. Update the driver, delete .venv, and try again." >&2
}

if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
  python=$(find_python)
  "$python" -m venv .venv || {
    echo "Python can't make a virtual environment. On Debian and Ubuntu: apt install python3-venv" >&2
    exit 1
  }
fi

gpus=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU' || true)

# The stamp says what was last installed, so that later starts are quick, and work offline.
stamp=".venv/installed${1:-}"
wanted="$(cat pyproject.toml scripts/setup.sh | cksum) $gpus ${UV_TORCH_BACKEND:-}"
if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
  exit 0
fi

echo "Installing into .venv. The first time takes a few minutes." >&2
install 'pip>=25.1'  # for dependency groups
if [ -n "${UV_TORCH_BACKEND:-}" ]; then
  install_torch_build "$UV_TORCH_BACKEND" --reinstall-package torch --group torch
elif [ "$gpus" -gt 0 ]; then
  install_cuda_torch
else
  install --group torch
fi
install --editable '.[all]'
if [ "${1:-}" = --dev ]; then
  install --group dev
  install --no-deps --group oracle
fi
echo "$wanted" >"$stamp"
