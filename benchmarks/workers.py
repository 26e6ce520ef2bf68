"""Whole-lattice rescoring with each kind of model, on one core and on two."""

from harness import RNN, copies, decode, header, rescore, row, timed

header("model", "decode", "1 core (s)", "2 cores (s)", "gain", "peak MB")
for name, model, system, times in (
    ("QLM", "qlm", "tri3", 10),
    ("LSTM", "lstm", "tri3", 10),
    ("rnnlm, 280 units", RNN, "tri3", 10),
    ("rnnlm, 280 units", RNN, "tri4_nnet", 6),
):
    source = copies(f"{times}_{system}", decode(system), times)
    one, two = (timed(rescore(model, source, "out"), cores) for cores in (1, 2))
    row(name, f"{times} times {system} test", one.seconds, two.seconds, one.seconds / two.seconds, round(one.megabytes))
