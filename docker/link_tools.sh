#!/usr/bin/env bash
# Makes a checkout of Kaldi's scripts usable without compiling: the places where its recipes look for programs
# become links to conda-forge's Kaldi and to Debian's irstlm, sctk and sox.
set -euo pipefail

if [ $# -ne 2 ]; then
  echo "Usage: $0 <kaldi-root> <conda-prefix>" >&2
  exit 1
fi
tools=$1/tools
shims=$(dirname "$0")/shims

mkdir -p "$tools/openfst/bin" "$tools/sph2pipe_v2.5"
ln -sfnT /usr/lib/irstlm "$tools/irstlm"
ln -sfnT /usr/lib/sctk "$tools/sctk"
ln -sfnT "$2/bin" "$tools/conda-bin"
cp "$shims/sph2pipe" "$tools/sph2pipe_v2.5/"
cp "$shims/fstproject" "$tools/openfst/bin/"
# Each recipe's path.sh reads this file, and then puts tools/openfst/bin in front.
cat > "$tools/env.sh" <<'END'
export IRSTLM=$KALDI_ROOT/tools/irstlm
export PATH=$PATH:$KALDI_ROOT/tools/conda-bin
END
