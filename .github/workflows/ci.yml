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
  linux:
    name: All checks on Linux
    runs-on: ubuntu-latest
    # .ci/run is written for Debian as root.
    container:
      image: python:3.11-bookworm
      options: --init --shm-size 1g
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  colab:
    name: Colab's versions
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v6
      - run: .ci/colab 3.13

  desktop:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      # The tests' samples are compared byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install -e ".[dev]"
      - name: Run the packaged tasks, with scripted replies and real tools
        run: |
          codegem bench --model scripted --repeats 1 --json |
            python -c 'import json, sys; runs = json.load(sys.stdin); assert runs and all(run["passed"] for run in runs), runs'
      # Most other tests use POSIX commands, signals or file modes, or need Ollama or Chromium.
      - name: Test processes, editors and protocols
        run: >-
          pytest -n 2 tests/test_platform.py tests/jupyter/test_editors.py
          tests/models/test_{gemini,hosts,limits,ollama,openai,protocols,providers,unparsed}.py
