#!/usr/bin/env bash
# Takes the place of rnnlm/lmrescore_pruned.sh: qlm_rescore.sh with that script's defaults.
exec "$(dirname "$0")/qlm_rescore.sh" --preferred-lm G.fst --lattice-prune-beam 8 "$@"
