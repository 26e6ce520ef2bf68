#!/usr/bin/env bash
# Trains a QLM on data/train, rescores every first-pass decode under exp/, and prints the results.
# exp/tri3/decode_test gives exp/tri3/decode_test_qlm, which RESULTS finds.
# shellcheck disable=SC1091,SC2034

# Begin configuration section.
cmd=run.pl
kind=qlm
model=
suffix=
weight=0.75
nbest=
lang=data/lang_test_bg
decodes='exp/*/decode*'
train_opts=
skip_scoring=false
num_threads=1
use_gpu=false
# End configuration section.

help_message="Usage: $0 [options]
  --kind <kind>            # qlm, lstm, rnn or tslm; default: qlm
  --model <model-dir>      # use this model instead of training exp/<kind>
  --suffix <name>          # of the outputs; default: the model directory's name
  --weight <w>             # the model's share of the LM cost; default: 0.75, as in the paper
  --nbest <n>              # rescore N-best lists, as the paper does, instead of whole lattices
  --lang <lang-dir>        # default: data/lang_test_bg; decode_<set>_<x> takes data/lang_test_<x> if that exists
  --decodes <pattern>      # default: 'exp/*/decode*'
  --train-opts <options>   # for kaldi-qlm train
  --cmd <run.pl|queue.pl [options]>, --num-threads <n>, --use-gpu <true|false>, --skip-scoring <true|false>"

echo "$0 $*"
[ -f path.sh ] && . ./path.sh
. utils/parse_options.sh
set -eo pipefail

[ $# -eq 0 ] || { echo "$help_message" >&2; exit 1; }
here=$(dirname "$0")
. "$here/qlm_common.sh"
need_files "$lang/words.txt"
job_options=(--cmd "$cmd" --num-threads "$num_threads")

# Sets $part and $decode_lang from a name such as decode_test or decode_dev_tg.
identify() {
  local rest=${1##*/decode_}
  part=$rest
  while [ ! -f "data/$part/text" ] && [[ $part == *_* ]]; do
    part=${part%_*}
  done
  decode_lang=data/lang_test${rest#"$part"}
  [ "$rest" != "$part" ] && [ -d "$decode_lang" ] || decode_lang=$lang
}

# Prints why a decode cannot be rescored, if it cannot.
flaw() {
  local job
  identify "$1"
  [ -f "data/$part/text" ] || { echo "its name matches no data directory"; return; }
  [ -f "$1/num_jobs" ] || { echo "num_jobs is missing"; return; }
  for job in $(seq "$(jobs_of "$1")"); do
    [ -n "$(gzip -cdf "$1/lat.$job.gz" 2> /dev/null | head -c 1)" ] || { echo "lat.$job.gz is missing or empty"; return; }
  done
}

inputs=() notes=()
for decode in $decodes; do
  decode=${decode%/}
  if [ ! -d "$decode" ] || [[ $decode == *.si ]] || is_rescored "$decode" || [ -e "$decode/log/qlm_rescore.1.log" ]; then
    continue
  fi
  reason=$(flaw "$decode")
  if [ -n "$reason" ]; then
    notes+=("$decode is incomplete and was left out: $reason")
  else
    inputs+=("$decode")
  fi
done
[ ${#inputs[@]} -gt 0 ] || die "no complete first-pass decode matches $decodes. ${notes[*]}"

if [ -z "$model" ]; then
  model=exp/$kind
  recipe="$train_opts $(cksum < data/train/text)"
  if [ ! -f "$model/model.json" ] || [ "$(cat "$model/trained_with" 2> /dev/null)" != "$recipe" ]; then
    dev=
    [ ! -f data/dev/text ] || dev=data/dev
    "$here/qlm_train.sh" "${job_options[@]}" --use-gpu "$use_gpu" --kind "$kind" --dev "$dev" \
      --train-opts "$train_opts" data/train "$model"
    echo "$recipe" > "$model/trained_with"
  fi
fi
suffix=${suffix:-$(basename "$model")}

declare -A scored
for decode in "${inputs[@]}"; do
  identify "$decode"
  output=${decode}_$suffix
  echo "$0: rescoring $decode into $output; its old LM is taken to be that of $decode_lang"
  rescore_jobs G.fst "$decode_lang" "$model" "$decode" "$output" --weight "$weight" ${nbest:+--nbest "$nbest"}
  if $skip_scoring; then
    scored[$decode]=-
    continue
  fi
  # TIMIT's score.sh aligns phones, for which it needs the acoustic model.
  scorer=score.sh
  [ -f "$decode/../final.mdl" ] || scorer=score_basic.sh
  score_with "local/$scorer" "data/$part" "$decode_lang" "$output"
  best=$({ grep -Hs WER "$output"/wer_*; grep -Hs Sum "$output"/score_*/*.sys; true; } | utils/best_wer.sh)
  [[ $best != *PARTIAL* ]] || scorer+=", which found only some of the keys"
  scored[$decode]="$(cut -d ' ' -f 2 <<< "$best") ($scorer)"
done

# Usage: error_rate <decode> <part> [<lmwt>]. Prints the rate and the LM weight.
error_rate() {
  local map=conf/phones.60-48-39.map
  [ -f $map ] || map=
  OPENBLAS_NUM_THREADS=1 kaldi-qlm evaluate "$decode_lang" "data/$2/text" "$1" --mode all ${map:+--map "$map"} \
    ${3:+--lmwt "$3"} 2> /dev/null | awk '/^%WER/ { print $2, $NF }'
}

mkdir -p exp/qlm_results
results=exp/qlm_results/$suffix.tsv
printf 'decode\tfirst pass\t%s\tLMWTs\tpicked on\tbest by the recipe\n' "$suffix" > "$results"
for decode in "${inputs[@]}"; do
  identify "$decode"
  dev=${decode/decode_$part/decode_dev} picked_on=$part rates=() lmwts=()
  [ -z "${scored[$dev]}" ] || picked_on=dev
  for ending in "" "_$suffix"; do
    lmwt=
    [ "$picked_on" = "$part" ] || lmwt=$(error_rate "$dev$ending" dev | cut -d ' ' -f 2)
    result=$(error_rate "$decode$ending" "$part" "$lmwt") || die "kaldi-qlm evaluate failed on $decode$ending"
    rates+=("${result% *}") lmwts+=("${result#* }")
  done
  printf '%s\t%s\t%s\t%s, %s\t%s\t%s\n' "$decode" "${rates[@]}" "${lmwts[@]}" "$picked_on" "${scored[$decode]}" >> "$results"
done

echo
echo "Error rates of the best path, in per cent. The last column is the recipe's own scoring, at its best LM weight."
awk -F '\t' 'NR == FNR { for (i = 1; i <= NF; i++) if (length($i) > width[i]) width[i] = length($i); next }
  { for (i = 1; i < NF; i++) printf "%-" width[i] "s  ", $i; print $NF }' "$results" "$results"
for note in "${notes[@]}"; do
  echo "$note"
done
