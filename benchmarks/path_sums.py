"""Do the QLM's exact arc posteriors give a better search, or fewer errors, than the pruned search? On tri3 dev."""

import time
from dataclasses import replace

import numpy as np

from harness import LANG, WORK, decode, evaluate, gunzipped, header, rescore, row, shell
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import write_lattices
from kaldi_qlm.lattice import ordered
from kaldi_qlm.rescoring.composition import compose
from kaldi_qlm.rescoring.path_sums import sum_paths
from kaldi_qlm.rescoring.rescorer import Rescorer

# The sum needs the QLM's probability to the power 1, so both sides use a weight of 1.
LMWT, SOURCE = 10, decode("tri3", "dev")
rescorer = Rescorer(LANG, [WORK / "qlm"])


def with_posteriors(lattice):
    """Graph costs that give each arc its exact posterior: -ln P(arc | its source)."""
    lattice_costs = lattice.costs(LMWT) - lattice.lm[:, 0]
    posteriors = sum_paths(lattice, rescorer.models[0].model, rescorer.words, lattice_costs).posteriors + 1e-30
    graph = -np.log(posteriors / np.bincount(lattice.source, posteriors)[lattice.source])
    return replace(lattice, graph=graph.astype(np.float32), acoustic=np.zeros_like(lattice.acoustic))


def rates(name, lattices):
    shell(f"""lattice-mbr-decode --acoustic-scale={1 / LMWT} {lattices} ark,t:mbr
        awk '{{print $1; for (i = 2; i <= NF; i++) print i - 2, i - 1, $i; print NF - 1 "\\n"}}' mbr > mbr.ark""")
    return [evaluate(source, "dev", f"--lmwt {LMWT}")["error_rate"] for source in (name, "mbr.ark")]


header("costs from", "seconds", "PER, best path", "PER, MBR")
started = time.perf_counter()
shell(rescore("qlm", SOURCE, "searched", f"--weight 1 --lmwt {LMWT} --jobs 1"))
row("the pruned search", time.perf_counter() - started, *rates("searched", gunzipped("searched")))

started = time.perf_counter()
keys, lattices = zip(*DecodeDirectory(SOURCE), strict=True)
composed = compose([*map(ordered, lattices)], rescorer.old_lm)
write_lattices(WORK / "summed.ark", zip(keys, map(with_posteriors, composed), strict=True))
row("exact arc posteriors", time.perf_counter() - started, *rates("summed.ark", "ark:summed.ark"))
