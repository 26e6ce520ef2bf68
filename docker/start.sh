#!/usr/bin/env bash
# What the image does by default: the recipe if a corpus is mounted at /timit, and otherwise the demo.
if [ -d /timit ]; then
  exec "$(dirname "$0")/../egs/timit/run.sh" --corpus /timit "$@" /work
fi
exec kaldi-qlm demo
