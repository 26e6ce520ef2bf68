#!/usr/bin/env bash
# Sets up .venv and .kaldi in the checkout, then runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/pip ] || python3 -m venv .venv
.venv/bin/pip show --quiet torch 2> /dev/null || .venv/bin/pip install --quiet torch==2.13.0
.venv/bin/pip install --quiet --editable '.[test]'

# Kaldi's own programs are the judge.
if [ ! -x .kaldi/bin/lattice-copy ]; then
  if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    "$conda" create --yes --quiet --prefix "$PWD/.kaldi" --override-channels --channel conda-forge 'kaldi=5.5.1172=cpu*'
  else
    echo "There is no micromamba, mamba or conda to install Kaldi with; tests use the one on PATH, or skip." >&2
  fi
fi

# A plain install that came before leaves its kernels' cache behind, which Python would take for the package.
PYTHONPATH=$PWD PATH="$PWD/.venv/bin:$PWD/.kaldi/bin:$PATH" exec pytest "$@"
