#!/usr/bin/env bash
# Writes each line's key and its cost, -ln P. Takes the place of utils/rnnlm_compute_scores.sh.
# shellcheck disable=SC1091,SC2034

# Begin configuration section.
num_threads=1
# Kaldi's script takes these, and here they change nothing: every model is normalised, and tells its own kind.
ensure_normalized_probs=false
rnnlm_ver=rnnlm-0.3e
# End configuration section.

[ -f path.sh ] && . ./path.sh
. utils/parse_options.sh
set -eo pipefail

if [ $# -ne 4 ]; then
  echo "Usage: $0 [--num-threads <n>] <model-dir> <temp-dir> <input-text> <output-scores>" >&2
  exit 1
fi
. "$(dirname "$0")/qlm_common.sh"

[ ! "$3" -ef "$4" ] || die "the output $4 is the input; choose another"
mkdir -p "$2"
score=(env OPENBLAS_NUM_THREADS=1 kaldi-qlm score "$1" "$3" --jobs "$num_threads")
if [[ $4 == /dev/std* || $4 == /dev/fd/* ]] || { [ -e "$4" ] && [ ! -f "$4" ]; }; then
  exec "${score[@]}" >> "$4"
fi
output=$(realpath -- "$4")
trap 'rm -f "$output.$$"' EXIT
"${score[@]}" > "$output.$$"
mv "$output.$$" "$output"
