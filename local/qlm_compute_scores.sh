#!/usr/bin/env bash
# Writes each line's key and its cost, -ln P. Takes the place of utils/rnnlm_compute_scores.sh.
# shellcheck disable=SC1091,SC2034

# Begin configuration section.
num_threads=1
# Kaldi's script takes these, and here they change nothing: every model is normalised, and tells its own kind.
ensure_normalized_probs=false
rnnlm_ver=rnnlm-0.3e
# End configuration section.

help_message="Usage: $0 [--num-threads <n>] <model-dir> <temp-dir> <input-text> <output-scores>"

[ -f path.sh ] && . ./path.sh
. utils/parse_options.sh
set -eo pipefail

[ $# -eq 4 ] || { echo "$help_message" >&2; exit 1; }
. "$(dirname "$0")/qlm_common.sh"

mkdir -p "$2"
OPENBLAS_NUM_THREADS=1 exec kaldi-qlm score "$1" "$3" --jobs "$num_threads" --output "$4"
