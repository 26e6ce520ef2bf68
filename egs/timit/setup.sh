# shellcheck shell=bash
# The checks and the work directory of run.sh, which sets the variables used here.
# shellcheck disable=SC1090,SC2154

# The stock path.sh finds Kaldi relative to its own place, and ours is elsewhere.
path_script() {
  printf 'export KALDI_ROOT=%q\n' "$KALDI_ROOT"
  grep -v '^export KALDI_ROOT=' "$stock/path.sh"
  # shellcheck disable=SC2016
  printf 'export PATH=$PATH:%q\n' "$(dirname "$(command -v kaldi-qlm)")"
}

# Names everything that is missing at once, so that no run fails an hour in.
check_prerequisites() {
  local missing=() programs=(kaldi-qlm perl awk) files=("$KALDI_ROOT/tools/config/common_path.sh") item
  [[ $work$corpus$KALDI_ROOT != *[[:space:]]* ]] || missing+=("paths without spaces, which Kaldi's scripts cannot take")
  if [ -n "$corpus" ]; then
    programs+=(bc python3 compute-mfcc-feats gmm-latgen-faster arpa2fst fstcompile build-lm.sh compile-lm prune-lm)
    files+=("$KALDI_ROOT/tools/sph2pipe_v2.5/sph2pipe" "$KALDI_ROOT/tools/sctk/bin/hubscr.pl")
    { [ -d "$corpus/TRAIN" ] && [ -d "$corpus/TEST" ]; } || files+=("$corpus/train" "$corpus/test")
  else
    files+=("$decodes"/data/{train,dev,test}/text "$decodes"/data/lang_test_bg/{words.txt,G.fst} "$decodes/exp")
  fi
  for item in "${files[@]}"; do
    [ -e "$item" ] || missing+=("$item")
  done
  for item in "${programs[@]}" "${cmd%% *}"; do
    (cd "$stock" && . <(path_script) && command -v "$item") &> /dev/null || missing+=("the program $item")
  done
  if [ -d "$work" ] && [ ! -L "$work/steps" ] && [ -n "$(ls -A "$work")" ] || [ "$work" -ef "$stock" ] || [ "$work" -ef "$decodes" ]; then
    missing+=("a work directory that is new, empty or from an earlier run; $work is none of these")
  fi
  [ ${#missing[@]} -eq 0 ] || die "cannot start without:$(printf '\n  %s' "${missing[@]}")"
}

make_recipe() {
  local item
  mkdir -p "$work/local"
  for item in steps utils conf RESULTS; do
    ln -sfnT "$stock/$item" "$work/$item"
  done
  ln -sfn "$stock"/local/{nnet,score*.sh,timit_*} "$work/local/"
  path_script > "$work/path.sh"
  printf 'export train_cmd=%q decode_cmd=%q cuda_cmd=%q\n' "$cmd" "$cmd" "$cmd --gpu 1" > "$work/cmd.sh"
  kaldi-qlm install --force "$work" &> /dev/null
}

# Outputs go beside the links, so the existing directory is only read.
link_decodes() {
  local item
  for item in "$decodes"/data/* "$decodes"/exp/*/decode*; do
    mkdir -p "$(dirname "${item#"$decodes"/}")"
    # Not what an earlier rescoring left there: ours of the same name would be written through the link.
    [ -e "$item/rescoring.json" ] || ln -sfnT "$item" "${item#"$decodes"/}"
  done
}
