#!/usr/bin/env bash
# Copies what `kaldi-qlm demo` needs out of a run of egs/timit/run.sh on the stand-in corpus.
set -euo pipefail

if [ $# -ne 1 ]; then
  echo "Usage: $0 <work-dir>" >&2
  exit 1
fi
demo=$(dirname "$0")/../../kaldi_qlm/recipe/demo

mkdir -p "$demo/lang"
cp "$1"/data/lang_test_bg/{words.txt,G.fst} "$demo/lang/"
for part in train dev test; do
  cp "$1/data/$part/text" "$demo/$part.txt"
done
for part in dev test; do
  mkdir -p "$demo/decode_$part"
  gunzip -c "$1/exp/tri3/decode_$part"/lat.*.gz | gzip -9n > "$demo/decode_$part/lat.1.gz"
  echo 1 > "$demo/decode_$part/num_jobs"
done
