#!/usr/bin/env bash
# QMWF-LM on WikiQA: each variant with five seeds, its epoch chosen on dev, and the means as a table.
set -euo pipefail

if [ $# -lt 2 ]; then
  cat >&2 <<END
Usage: $0 <data-dir> <work-dir> [<embeddings-file>...]
<data-dir> has WikiQA-{train,dev,test}.tsv, the same as .txt, or {train,dev,test}.txt.
Each embeddings file gives a word variant; the first is also trained with the authors' settings.
Set SEEDS to change the seeds from "0 1 2 3 4".
END
  exit 1
fi
data=$1 work=$2
shift 2

table() {
  for file in "$data/WikiQA-$1.tsv" "$data/WikiQA-$1.txt" "$data/$1.txt"; do
    [ -f "$file" ] && echo "$file" && return
  done
  echo "$0: $data has no WikiQA-$1.tsv, WikiQA-$1.txt or $1.txt" >&2
  exit 1
}
train=$(table train)
dev=$(table dev)
test=$(table test)

# Prints MAP, MRR and P@1 on dev and on test, in one line.
figures() {
  for file in "$dev" "$test"; do
    kaldi-qlm match evaluate "$1" "$file" 2>>"$work/log" | awk 'NR == 2 {printf "%s %s %s ", $2, $3, $4}' || return
  done
  echo
}

# Reads such lines, and prints their means; the test MAP and MRR have their standard deviations.
row() {
  awk -v name="$1" '
    function spread(i) { v = squares[i] - sum[i] ^ 2 / NR; return NR > 1 && v > 0 ? sqrt(v / (NR - 1)) : 0 }
    { for (i = 1; i <= NF; i++) { sum[i] += $i; squares[i] += $i ^ 2 } }
    END { printf "| %s | %.3f | %.3f ± %.3f | %.3f ± %.3f | %.3f |\n",
          name, sum[1] / NR, sum[4] / NR, spread(4), sum[5] / NR, spread(5), sum[6] / NR }' "$work/$1.figures"
}

variant() {
  local name=$1
  shift
  for seed in ${SEEDS:-0 1 2 3 4}; do
    kaldi-qlm match train "$train" "$work/$name.$seed" --dev "$dev" --seed "$seed" "$@" >>"$work/log" 2>&1
    figures "$work/$name.$seed"
  done >"$work/$name.figures"
  row "$name"
}

mkdir -p "$work"
trap '[ $? -eq 0 ] || tail -n 1 "$work/log" >&2' EXIT
echo "| model | dev MAP | test MAP | test MRR | test P@1 |"
echo "|---|---|---|---|---|"
figures density >"$work/density.figures"
row density
variant characters --characters
for file in "$@"; do
  variant "words-$(basename "$file")" --embeddings "$file"
done
if [ $# -gt 0 ]; then
  variant "authors-$(basename "$1")" --embeddings "$1" --authors
fi
