# This workflow has never run: it has only been linted, with actionlint.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04  # its image has Google Chrome, for the demo's tests
    timeout-minutes: 60
    env:
      # The runner has little disk, so it gets torch without CUDA's libraries, and keeps no second copy of a package.
      UV_TORCH_BACKEND: cpu
      UV_NO_CACHE: "1"
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"  # the oldest that is supported
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04  # a runner of its own, since one disk would not hold both jobs
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Make room for torch's CUDA libraries
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Build the image
        run: docker build --tag vox-tts .
      - name: Check that its command starts
        run: docker run --rm vox-tts --help
