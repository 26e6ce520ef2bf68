#!/usr/bin/env bash
# From the TIMIT corpus, or from existing decodes, to Tables 1 and 2 of Basile and Tamburini (2017).
# It builds a recipe in <work-dir> out of links to Kaldi's egs/timit/s5, and runs Kaldi's own scripts there.
# shellcheck disable=SC1091,SC2034

# Begin configuration section.
corpus=
decodes=
stage=0
stop_stage=7
cmd=run.pl
nj=$(nproc)
nbest=10000
neural=true
# The sizes of Kaldi's own recipe.
leaves=2500
gaussians=15000
# End configuration section.

die() {
  echo "$0: $*" >&2
  exit 1
}

here=$(cd "$(dirname "$0")" && pwd)
stock=$KALDI_ROOT/egs/timit/s5
[ -f "$stock/utils/parse_options.sh" ] || die "set KALDI_ROOT to a Kaldi that has egs/timit/s5 and egs/wsj/s5"
. "$stock/utils/parse_options.sh"
set -eo pipefail

if [ $# -ne 1 ] || [ "${corpus:+x}${decodes:+x}" != x ]; then
  cat >&2 <<END
Usage: $0 [options] --corpus <timit-dir> <work-dir>
   or: $0 [options] --decodes <dir-with-data-and-exp> <work-dir>
  --stage <n>, --stop-stage <n>  # 0 data and n-gram LMs, 1 features, 2 mono, 3 tri1, 4 tri2, 5 tri3,
                                 # 6 SGMM2 and neural systems, 7 language models, rescoring and the tables
  --nbest <n>                    # default: 10000, as in the paper
  --neural <true|false>          # false leaves out the neural acoustic models, which take hours
  --leaves <n>, --gaussians <n>  # of tri1 to tri3
  --cmd <run.pl|queue.pl [options]>, --nj <n>
END
  exit 1
fi
KALDI_ROOT=$(realpath "$KALDI_ROOT") stock=$(realpath "$stock") work=$(realpath -m "$1")
export KALDI_ROOT
corpus=${corpus:+$(realpath -m "$corpus")} decodes=${decodes:+$(realpath -m "$decodes")}
. "$here/setup.sh"
. "$here/first_pass.sh"

check_prerequisites
make_recipe
cd "$work"
. ./path.sh

in_stage() {
  [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] && echo "$0: stage $1: $2"
}

if [ -n "$corpus" ]; then
  if in_stage 0 "data and n-gram LMs"; then prepare_data; fi
  if in_stage 1 features; then make_features; fi
  if in_stage 2 mono; then train_mono; fi
  if in_stage 3 tri1; then train_tri1; fi
  if in_stage 4 tri2; then train_tri2; fi
  if in_stage 5 tri3; then train_tri3; fi
  if in_stage 6 "SGMM2 and neural systems"; then train_on_tri3; fi
elif in_stage 0 "links to the existing decodes"; then
  link_decodes
fi

if in_stage 7 "language models, rescoring and the tables"; then
  python=$(dirname "$(realpath "$(command -v kaldi-qlm)")")/python
  [ -x "$python" ] || python=python3
  "$python" "$here/tables.py" --nbest "$nbest" . exp/qlm_results
fi
