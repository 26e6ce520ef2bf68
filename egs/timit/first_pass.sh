# shellcheck shell=bash
# The acoustic models of Kaldi's TIMIT recipe, each decoded with its bigram and with a trigram.
# run.sh sets the variables used here.
# shellcheck disable=SC2154

jobs=(--nj "$nj" --cmd "$cmd")
# Decoding splits by speaker, and the test set has 24.
decode_jobs=(--nj "$((nj < 24 ? nj : 24))" --cmd "$cmd")

prepare_data() {
  local/timit_data_prep.sh "$corpus"
  local/timit_prepare_dict.sh
  # Silence is a word in TIMIT, so the lexicon must not add any.
  utils/prepare_lang.sh --sil-prob 0.0 --position-dependent-phones false --num-sil-states 3 \
    data/local/dict sil data/local/lang_tmp data/lang
  local/timit_format_data.sh

  # The trigram, estimated as the recipe's bigram is. IRSTLM refuses to overwrite its output.
  local trigram=data/local/nist_lm/lm_phone_tg
  rm -rf $trigram.ilm.gz data/lang_test_tg
  IRSTLM=${IRSTLM:-$KALDI_ROOT/tools/irstlm} build-lm.sh -i data/local/data/lm_train.text -n 3 -o $trigram.ilm.gz
  compile-lm $trigram.ilm.gz -t=yes /dev/stdout | grep -v '<unk>' | gzip > $trigram.arpa.gz
  cp -R data/lang data/lang_test_tg
  gunzip -c $trigram.arpa.gz |
    arpa2fst --disambig-symbol=#0 --read-symbol-table=data/lang/words.txt - data/lang_test_tg/G.fst
}

make_features() {
  local part
  for part in train dev test; do
    steps/make_mfcc.sh "${jobs[@]}" data/$part exp/make_mfcc/$part mfcc
    steps/compute_cmvn_stats.sh data/$part exp/make_mfcc/$part mfcc
  done
}

# Usage: decode_all <script> <system> [<system whose fMLLR transforms to use>]
decode_all() {
  local suffix part
  for suffix in "" _tg; do
    utils/mkgraph.sh "data/lang_test${suffix:-_bg}" "exp/$2" "exp/$2/graph$suffix"
    for part in dev test; do
      "$1" "${decode_jobs[@]}" ${3:+--transform-dir "exp/$3/decode_$part$suffix"} \
        "exp/$2/graph$suffix" data/$part "exp/$2/decode_$part$suffix"
    done
  done
}

# The paper has no monophone row, so this system only aligns.
train_mono() {
  steps/train_mono.sh "${jobs[@]}" data/train data/lang exp/mono
  steps/align_si.sh --boost-silence 1.25 "${jobs[@]}" data/train data/lang exp/mono exp/mono_ali
}

train_tri1() {
  steps/train_deltas.sh --cmd "$cmd" "$leaves" "$gaussians" data/train data/lang exp/mono_ali exp/tri1
  decode_all steps/decode.sh tri1
  steps/align_si.sh "${jobs[@]}" data/train data/lang exp/tri1 exp/tri1_ali
}

train_tri2() {
  steps/train_lda_mllt.sh --cmd "$cmd" --splice-opts "--left-context=3 --right-context=3" \
    "$leaves" "$gaussians" data/train data/lang exp/tri1_ali exp/tri2
  decode_all steps/decode.sh tri2
  steps/align_si.sh "${jobs[@]}" --use-graphs true data/train data/lang exp/tri2 exp/tri2_ali
}

train_tri3() {
  steps/train_sat.sh --cmd "$cmd" "$leaves" "$gaussians" data/train data/lang exp/tri2_ali exp/tri3
  decode_all steps/decode_fmllr.sh tri3
  steps/align_fmllr.sh "${jobs[@]}" data/train data/lang exp/tri3 exp/tri3_ali
}

# Usage: has_program <program> <system that needs it>
has_program() {
  command -v "$1" > /dev/null || ! echo "$0: this Kaldi has no $1, so $2 is left out"
}

train_on_tri3() {
  if has_program sgmm2-init SGMM2; then
    steps/train_ubm.sh --cmd "$cmd" 400 data/train data/lang exp/tri3_ali exp/ubm4
    steps/train_sgmm2.sh --cmd "$cmd" 7000 9000 data/train data/lang exp/tri3_ali exp/ubm4/final.ubm exp/sgmm2_4
    decode_all steps/decode_sgmm2.sh sgmm2_4 tri3
  fi
  $neural || return 0
  if has_program nnet-train-parallel "the paper's Dan NN"; then
    # The stock recipe runs 30 jobs of 16 threads, which needs a cluster.
    local threads=$((nj < 16 ? nj : 16))
    steps/nnet2/train_tanh.sh --cmd "$cmd" --num-jobs-nnet "$((nj / threads))" --num-threads "$threads" \
      --parallel-opts "--num-threads $threads" --num-hidden-layers 2 --mix-up 5000 \
      --initial-learning-rate 0.015 --final-learning-rate 0.002 data/train data/lang exp/tri3_ali exp/tri4_nnet
    decode_all steps/nnet2/decode.sh tri4_nnet tri3
  fi
  if has_program nnet-train-frmshuff "Karel's DNN" && cuda-gpu-available &> /dev/null; then
    local/nnet/run_dnn.sh
  else
    echo "$0: Karel's DNN needs a GPU and a Kaldi built for it, so it is left out"
  fi
}
