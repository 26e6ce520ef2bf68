#!/usr/bin/env bash
# Rescores whole lattices. Takes the place of steps/lmrescore_rnnlm_lat.sh.
# shellcheck disable=SC1091,SC2034

# Begin configuration section.
cmd=run.pl
weight=
acwt=
skip_scoring=false
lattice_prune_beam=
rescore_opts=
num_threads=1
preferred_lm=G.carpa
# Kaldi's scripts take these, and here they change nothing. The search decides for itself which histories to
# merge and bounds its own work; every model is normalised, and tells its own kind.
max_ngram_order=4
max_arcs=
normalize=false
rnnlm_ver=
# End configuration section.

help_message="Usage: $0 [options] <old-lang-dir> <model-dir> <data-dir> <input-decode-dir> <output-decode-dir>
 e.g.: $0 --weight 0.75 data/lang_test_bg exp/qlm data/test exp/tri3/decode_test exp/tri3/decode_test_qlm
  --weight <w>                 # the model's share of the LM cost; default: 0.5
  --acwt <scale>               # the acoustic scale to search at; default: 0.1
  --lattice-prune-beam <beam>  # prune the output
  --rescore-opts <options>     # for kaldi-qlm rescore, as in '--beam 6' or '--tuned tuned.json'
  --cmd <run.pl|queue.pl [options]>, --num-threads <n>, --skip-scoring <true|false>"

echo "$0 $*"
[ -f path.sh ] && . ./path.sh
. utils/parse_options.sh
set -eo pipefail

[ $# -eq 5 ] || { echo "$help_message" >&2; exit 1; }
. "$(dirname "$0")/qlm_common.sh"

# The defaults would override tuned weights.
[[ $rescore_opts == *--tuned* ]] || weight=${weight:-0.5} acwt=${acwt:-0.1}
lmwt=
if [ -n "$acwt" ]; then
  lmwt=$(awk -v acwt="$acwt" 'BEGIN { if (acwt + 0 <= 0) exit 1; print 1 / acwt }') || die "--acwt must be above 0"
fi
read -r -a options <<< "$rescore_opts"
rescore_jobs "$preferred_lm" "$1" "$2" "$4" "$5" ${weight:+--weight "$weight"} ${lmwt:+--lmwt "$lmwt"} \
  ${lattice_prune_beam:+--lattice-beam "$lattice_prune_beam"} "${options[@]}"
$skip_scoring || score_with local/score.sh "$3" "$1" "$5"
