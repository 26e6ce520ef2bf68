# shellcheck shell=bash
# What the kaldi-qlm scripts share. Source it from the recipe's directory, after parse_options.sh.
# The scripts' options ($cmd, $num_threads) are set there:
# shellcheck disable=SC2154

die() {
  echo "$0: $*" >&2
  exit 1
}

need_files() {
  local file
  for file in "$@"; do
    [ -e "$file" ] || die "expected $file to exist"
  done
}

command -v kaldi-qlm > /dev/null || die "kaldi-qlm is not on PATH; add its directory in path.sh"

# Usage: submit [<options of $cmd>] <log> -- <arguments of kaldi-qlm>
# A job takes as many threads as it has asked the queue for, and no more.
submit() {
  local queue_options=() log
  [ "$num_threads" -eq 1 ] || queue_options+=(--num-threads "$num_threads")
  while [ "$2" != -- ]; do
    queue_options+=("$1")
    shift
  done
  log=$1
  shift 2
  $cmd "${queue_options[@]}" "$log" \
    env "OMP_NUM_THREADS=$num_threads" "OPENBLAS_NUM_THREADS=$num_threads" "MKL_NUM_THREADS=$num_threads" \
    kaldi-qlm "$@" && return
  grep -H 'kaldi-qlm: error' "$(dirname "$log")"/"$(basename "${log%%JOB*}")"* >&2 || true
  die "a job failed; see ${log/JOB/*}"
}

# Whether some rescoring script, ours or Kaldi's, made this decode directory.
is_rescored() {
  [ -e "$1/rescoring.json" ] || [ -e "$1/log/rescorelm.1.log" ] || [ -e "$1/log/lat2nbest.1.log" ]
}

# Usage: rescore_jobs <preferred-lm> <lang> <model> <in> <out> [<options of kaldi-qlm rescore>]
# <preferred-lm> is G.fst or G.carpa, for a lang directory that has both.
# The lattices in <out> change only once every job has ended well.
rescore_jobs() {
  local old_lm=$2/$1 lang=$2 model=$3 in=$4 out=$5 job num_jobs
  shift 5
  need_files "$lang/words.txt" "$model" "$in/num_jobs"
  num_jobs=$(tr -d '[:space:]' < "$in/num_jobs")
  [ ! "$in" -ef "$out" ] || die "the output $out is the input; choose another"
  [ ! -e "$out/lat.1.gz" ] || is_rescored "$out" || die "$out holds a first pass; choose another output"
  # A directory that kaldi-qlm wrote says itself which LM it holds.
  [ -e "$in/rescoring.json" ] || [ ! -e "$old_lm" ] || set -- "$@" --old-lm "$old_lm"

  mkdir -p "$out/log"
  rm -rf "$out/qlm_jobs"
  submit "JOB=1:$num_jobs" "$out/log/qlm_rescore.JOB.log" -- \
    rescore "$lang" "$model" "$in" "$out/qlm_jobs/JOB" --job JOB --jobs "$num_threads" "$@"

  # Old scores go with the old lattices, or RESULTS would show them.
  rm -rf "$out"/{num_jobs,lat.*.gz,lm_costs.*.gz,wer_[0-9]*,score_[0-9]*}
  mv "$out/qlm_jobs/1/rescoring.json" "$out/"
  for job in $(seq "$num_jobs"); do
    mv "$out/qlm_jobs/$job/"{lat,lm_costs}".$job.gz" "$out/"
  done
  rm -r "$out/qlm_jobs"
  echo "$num_jobs" > "$out/num_jobs"
}

# Usage: score_with <script> <data> <lang> <decode>
score_with() {
  [ -x "$1" ] || die "not scoring, because $1 does not exist or is not executable"
  "$1" --cmd "$cmd" "$2" "$3" "$4" || die "scoring failed; see $4/scoring/log, or pass --skip-scoring true"
}
