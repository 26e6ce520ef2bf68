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

# $cmd and Kaldi's scoring paste their arguments into a shell command, and $cmd replaces JOB in it.
is_plain() {
  [[ $1 =~ ^[A-Za-z0-9_./,:=+@%-]+$ && $1 != *JOB* ]]
}

# Prints an argument so that it comes through $cmd as it is.
quoted() {
  if is_plain "$1"; then
    printf %s "$1"
  else
    printf "\$'%s'" "$(printf %s "$1" | od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g')"
  fi
}

# Sets $plain to a name for this directory that Kaldi's scripts can take: its own, or else a link's.
plain_name() {
  plain=$1
  ! is_plain "$1" || return 0
  if [ -z "${links:-}" ]; then
    links=.qlm_links.$$
    mkdir -p "$links"
    trap 'rm -r "$links"' EXIT
  fi
  plain=$links/$((++num_links))
  ln -s "$(cd -- "$1" && pwd)" "$plain"
}

# Usage: submit <threads> [<options of $cmd>] <log-dir> <log-name> -- <arguments of kaldi-qlm>
# A job takes as many threads as it has asked the queue for, and no more. Names in the arguments must be quoted.
submit() {
  local threads=$1 queue_options=() log_dir log_name
  shift
  [ "$threads" -eq 1 ] || queue_options+=(--num-threads "$threads")
  while [ "$3" != -- ]; do
    queue_options+=("$1")
    shift
  done
  log_dir=$1 log_name=$2
  shift 3
  mkdir -p "$log_dir"
  find "$log_dir/" -maxdepth 1 -name "${log_name/JOB/*}" -delete
  plain_name "$log_dir"
  $cmd "${queue_options[@]}" "$plain/$log_name" \
    env "OMP_NUM_THREADS=$num_threads" "OPENBLAS_NUM_THREADS=$num_threads" "MKL_NUM_THREADS=$num_threads" \
    kaldi-qlm "$@" && return
  grep -r --include "${log_name/JOB/*}" -e '^kaldi-qlm: error' -e '^Error:' "$log_dir" >&2 || true
  die "a job failed; see $log_dir/${log_name/JOB/*}"
}

# Prints a decode directory's num_jobs, without white space or a byte-order mark.
jobs_of() {
  LC_ALL=C tr -cd '[:graph:]' < "$1/num_jobs"
}

# Whether some rescoring script, ours or Kaldi's, made this decode directory.
is_rescored() {
  [ -e "$1/rescoring.json" ] || [ -e "$1/log/rescorelm.1.log" ] || [ -e "$1/log/lat2nbest.1.log" ]
}

# Usage: rescore_jobs <preferred-lm> <lang> <model> <in> <out> [<options of kaldi-qlm rescore>]
# <preferred-lm> is G.fst or G.carpa, for a lang directory that has both.
# The lattices in <out> change only once every job has ended well.
rescore_jobs() {
  local old_lm=$2/$1 lang=$2 model=$3 in=$4 out=$5 workers=$num_threads num_jobs file option arguments
  shift 5
  need_files "$lang/words.txt" "$model" "$in/num_jobs"
  num_jobs=$(jobs_of "$in")
  [[ $num_jobs =~ ^[1-9][0-9]*$ ]] || die "$in/num_jobs does not hold a number"
  [ ! "$in" -ef "$out" ] || die "the output $out is the input; choose another"
  for file in "$out"/{lat.*.gz,[wc]er_[0-9]*,score_[0-9]*,scoring_kaldi}; do
    [ ! -e "$file" ] || is_rescored "$out" || die "$out holds a first pass; choose another output"
  done
  # A directory that kaldi-qlm wrote says itself which LM it holds.
  [ -e "$in/rescoring.json" ] || [ ! -e "$old_lm" ] || set -- --old-lm "$old_lm" "$@"
  arguments=("$(quoted "$lang")" "$(quoted "$model")" "$(quoted "$in")" "$(quoted "$out")/qlm_jobs/JOB")
  for option in "$@"; do
    arguments+=("$(quoted "$option")")
  done
  if [[ $cmd =~ ^([^ ]*/)?run\.pl( |$) && $cmd != *--max-jobs-run* ]]; then
    # On this machine, one job can load the models once for all the workers.
    workers=$((num_jobs * num_threads)) num_jobs=1
    [ "$workers" -le "$(nproc)" ] || workers=$(nproc)
  else
    arguments+=(--job JOB)
  fi

  rm -rf "$out/qlm_jobs"
  submit "$workers" "JOB=1:$num_jobs" "$out/log" qlm_rescore.JOB.log -- rescore "${arguments[@]}" --jobs "$workers"
  # Old scores go with the old lattices, or RESULTS would show them.
  rm -rf "$out"/{[wc]er_[0-9]*,score_[0-9]*,scoring_kaldi}
  kaldi-qlm gather --force "$out"/qlm_jobs/* "$out"
  rm -r "$out/qlm_jobs"
}

# Usage: score_with <script> <data> <lang> <decode>
score_with() {
  local directory directories=()
  [ -x "$1" ] || die "not scoring, because $1 does not exist or is not executable"
  for directory in "${@:2}"; do
    plain_name "$directory"
    directories+=("$plain")
  done
  "$1" --cmd "$cmd" "${directories[@]}" || die "scoring failed; see $4/scoring/log, or pass --skip-scoring true"
}
