"""Phone error rates of the paper's five systems with the default QLM. Every weight is picked on dev."""

import json

import numpy as np

from harness import LANG, MAP, SYSTEMS, WORK, decode, evaluate, header, rescore, row, shell, text

# One job of tri4_nnet's dev decode is missing.
PRESENT = "--mode present"


def test_rate(dev, test):
    return evaluate(test, "test", f"--lmwt {evaluate(dev, 'dev', PRESENT + ' --lmwt 1:20')['lmwt']}")["error_rate"]


header("system", "first pass", "weight 0.75", "tuned", "weight", "LMWT", "penalty")
rates = []
for system in SYSTEMS:
    dev, test = decode(system, "dev"), decode(system)
    shell(rescore("qlm", dev, "dev", "--keep-going") + "\n" + rescore("qlm", test, "test"))
    shell(f"kaldi-qlm tune {LANG} qlm {text('dev')} {dev} tuned.json --map {MAP} {PRESENT}")
    shell(rescore("qlm", test, "tuned", "--tuned tuned.json"))
    rates.append(
        [test_rate(dev, test), test_rate("dev", "test"), evaluate("tuned", "test", "--tuned tuned.json")["error_rate"]]
    )
    tuned = json.loads((WORK / "tuned.json").read_text())
    row(system, *rates[-1], *tuned["weights"], f"{tuned['lmwt']:g}", tuned["penalty"])
means = np.mean(rates, axis=0)
row("mean gain", "", *(means[0] - means[1:]), "", "", "")

lmwts = 1, 2, 4, 7, 10, 13, 17
header("dev PER at LMWT", *lmwts)
for system in ("tri3", "dnn4_pretrain-dbn_dnn"):
    dev, own = decode(system, "dev"), []
    shell(rescore("qlm", dev, "dev"))
    sweep = evaluate("dev", "dev", f"--lmwt {','.join(map(str, lmwts))}")["sweep"]
    row(f"{system}, one default search", *(result["error_rate"] for result in sweep))
    for lmwt in lmwts:
        shell(rescore("qlm", dev, "dev", f"--lmwt {lmwt} --beam 8"))
        own.append(evaluate("dev", "dev", f"--lmwt {lmwt}")["error_rate"])
    row(f"{system}, a search at each weight, beam 8", *own)
