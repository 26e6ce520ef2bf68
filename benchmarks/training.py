"""Each kind of model with its defaults, on two cores."""

import json

from harness import RNN, header, row, shell, text, timed


def perplexities(model):
    dev, test = (json.loads(shell(f"kaldi-qlm ppl {model} {text(part)} --json")) for part in ("dev", "test"))
    return dev["perplexity"], test["perplexity"], test["perplexity_end_uncounted"], test["perplexity_without_end"]


header("model", "training (s)", "dev", "test", "test, end uncounted", "test, without end")
for kind in ("qlm", "lstm", "rnn"):
    run = timed(f"kaldi-qlm train {kind} {text('train')} {kind} --dev {text('dev')}", cores=2)
    row(kind, round(run.seconds), *perplexities(kind))
row("rnnlm, 280 units", "", *perplexities(RNN))
