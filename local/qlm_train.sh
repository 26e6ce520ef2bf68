#!/usr/bin/env bash
# Trains a language model of any kind on the text of a data directory.
# shellcheck disable=SC1091,SC2034

# Begin configuration section.
cmd=run.pl
kind=qlm
dev=
seed=0
train_opts=
num_threads=1
use_gpu=false
# End configuration section.

help_message="Usage: $0 [options] <data-dir> <model-dir>
 e.g.: $0 --dev data/dev data/train exp/qlm
  --kind <kind>           # qlm, lstm, rnn or tslm; default: qlm
  --dev <data-dir>        # for early stopping; by default some training text is held out
  --seed <n>
  --train-opts <options>  # for kaldi-qlm train, as in '--size 20'
  --cmd <run.pl|queue.pl [options]>, --num-threads <n>, --use-gpu <true|false>"

echo "$0 $*"
[ -f path.sh ] && . ./path.sh
. utils/parse_options.sh
set -eo pipefail

[ $# -eq 2 ] || { echo "$help_message" >&2; exit 1; }
. "$(dirname "$0")/qlm_common.sh"

need_files "$1/text" ${dev:+"$dev/text"}
read -r -a options <<< "$train_opts"
gpu=() device=cpu
if $use_gpu; then
  gpu=(--gpu 1) device=cuda
fi
submit "$num_threads" "${gpu[@]}" "$2/log" train.log -- \
  train "$kind" "$(quoted "$1/text")" "$(quoted "$2")" ${dev:+--dev "$(quoted "$dev/text")"} \
  --seed "$seed" --device "$device" "${options[@]}"
grep ' from epoch ' "$2/log/train.log"
