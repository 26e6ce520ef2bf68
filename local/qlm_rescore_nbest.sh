#!/usr/bin/env bash
# Rescores the N best paths of each lattice. Takes the place of steps/rnnlmrescore.sh.
# shellcheck disable=SC1091,SC2034

# Begin configuration section.
cmd=run.pl
N=10
inv_acwt=
use_phi=false
test=false
stage=1
skip_scoring=false
rescore_opts=
num_threads=1
# Kaldi's script takes these, and here they change nothing. Alignments cost no time, so they are always kept;
# and a model tells its own kind.
keep_ali=true
rnnlm_ver=rnnlm-0.3e
# End configuration section.

help_message="Usage: $0 [options] <weight> <old-lang-dir> <model-dir> <data-dir> <input-decode-dir> <output-decode-dir>
 e.g.: $0 --N 10000 0.75 data/lang_test_bg exp/qlm data/test exp/tri3/decode_test exp/tri3/decode_test_qlm
  --N <n>                   # default: 10
  --inv-acwt <lmwt>         # the LM weight at which the N best are taken; default: 12
  --use-phi <true|false>    # true if steps/lmrescore.sh made the input
  --test <true|false>       # write the N best with their old costs, and stop
  --stage <n>               # 1 to 8 rescore, which is one step here; 9 only scores
  --rescore-opts <options>  # for kaldi-qlm rescore, as in '--lattice-beam 10'
  --cmd <run.pl|queue.pl [options]>, --num-threads <n>, --skip-scoring <true|false>"

echo "$0 $*"
[ -f path.sh ] && . ./path.sh
. utils/parse_options.sh
set -eo pipefail

[ $# -eq 6 ] || { echo "$help_message" >&2; exit 1; }
. "$(dirname "$0")/qlm_common.sh"

weight=$1
# The default would override a tuned LM weight.
[[ $rescore_opts == *--tuned* ]] || inv_acwt=${inv_acwt:-12}
read -r -a options <<< "$rescore_opts"
! $use_phi || options+=(--phi)
if $test; then
  weight=0 skip_scoring=true
fi
if [ "$stage" -le 8 ]; then
  rescore_jobs G.carpa "$2" "$3" "$5" "$6" --weight "$weight" --nbest "$N" ${inv_acwt:+--lmwt "$inv_acwt"} \
    "${options[@]}"
fi
$skip_scoring || score_with local/score.sh "$4" "$2" "$6"
