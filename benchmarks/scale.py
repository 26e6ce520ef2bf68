"""Time and memory at sizes far beyond the usual, and at a tenth of those; and how soon the limits refuse more."""

from dataclasses import replace
from itertools import chain, cycle, islice

import numpy as np

from harness import LANG, MAP, WORK, decode, header, rescore, row, text, timed
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import write_lattices
from kaldi_qlm.formats.transcripts import read_transcripts, write_transcripts
from kaldi_qlm.lattice import END, EPSILON, ordered
from kaldi_qlm.lattice.core import side_by_side

# Address space in kB, and seconds.
CAPS = "ulimit -v 6000000; timeout 300"
REFERENCES = read_transcripts(text("test"))


def in_a_row(utterances):
    """One utterance: each lattice's final weights lead into the next."""
    keys, lattices = zip(*((key, ordered(lattice)) for key, lattice in utterances), strict=True)
    whole, starts = side_by_side(lattices)
    following = np.append(starts[1:], whole.num_states)[np.searchsorted(starts, whole.source, "right") - 1]
    joins = (whole.label == END) & (following < whole.num_states)
    target, label = np.where(joins, following, whole.target), np.where(joins, EPSILON, whole.label)
    lattice = replace(whole, target=target.astype(np.int32), label=label.astype(np.int32))
    return [("long", lattice, [*chain.from_iterable(REFERENCES[key] for key in keys)])]


def until(total, size, utterances):
    for utterance in cycle(utterances):
        yield utterance
        if (total := total - size(*utterance)) <= 0:
            return


def many_arcs(share):
    richest = sorted(DecodeDirectory(decode("tri4_nnet")), key=lambda one: -one[1].num_arcs)[:20]
    return in_a_row(until(share * 1_000_000, lambda _, lattice: lattice.num_arcs, richest))


def many_symbols(share):
    return in_a_row(until(share * 5000, lambda key, _: len(REFERENCES[key]), [*DecodeDirectory(decode("tri2"))]))


def many_utterances(share):
    utterances = islice(cycle(DecodeDirectory(decode("sgmm2_4"))), int(share * 20_000))
    return [(f"{key}_{number}", lattice, REFERENCES[key]) for number, (key, lattice) in enumerate(utterances)]


def commands(name):
    scoring = f"{LANG} {name}.txt ark:{name}.ark"
    training = f"kaldi-qlm train KIND {name}.train scaled --dev {name}.txt --epochs 1"
    return {
        "`rescore`": rescore("qlm", f"ark:{name}.ark", "out"),
        "`rescore --lattice-beam 4`": rescore("qlm", f"ark:{name}.ark", "out", "--lattice-beam 4"),
        "`rescore --nbest 100`": rescore("qlm", f"ark:{name}.ark", "out", "--nbest 100"),
        "`evaluate`": f"kaldi-qlm evaluate {scoring} --map {MAP}",
        "`evaluate --mbr --lmwt 9`": f"kaldi-qlm evaluate {scoring} --map {MAP} --mbr --lmwt 9",
        "`compare --html`": f"kaldi-qlm compare {scoring} out --map {MAP} --html page.html",
        "`show`": f"kaldi-qlm show {LANG} ark:{name}.ark --model qlm",
        "`ppl`": f"kaldi-qlm ppl qlm {name}.txt",
        "`train qlm`, an epoch": training.replace("KIND", "qlm"),
        "`train lstm`, an epoch": training.replace("KIND", "lstm"),
    }


def prepare(name, utterances):
    write_lattices(WORK / f"{name}.ark", (utterance[:2] for utterance in utterances))
    transcripts = {key: symbols for key, _, symbols in utterances}
    write_transcripts(WORK / f"{name}.txt", transcripts)
    write_transcripts(WORK / f"{name}.train", read_transcripts(text("dev")) | transcripts)


def measured(command):
    run = timed(f"{CAPS} {command}")
    return f"{run.seconds:.1f} s, {run.megabytes:.0f} MB"


cases = {"arcs": many_arcs, "symbols": many_symbols, "utterances": many_utterances}
for name, make in cases.items():
    prepare(f"{name}_tenth", make(0.1))
    prepare(name, make(1))
titles = "100,000 arcs", "1,000,000", "500 symbols", "5,000", "2,000 utterances", "20,000"
columns = [commands(name + ending) for name in cases for ending in ("_tenth", "")]
table = [[*map(measured, column.values())] for column in columns]
header("one core", *titles)
for command, *cells in zip(columns[0], *table, strict=True):
    row(command, *cells)

header("beyond a limit", "refused after")
for name, command in {
    "an endless line of text": "kaldi-qlm ppl qlm \"yes a | tr -d '\\n' |\"",
    "an endless text lattice": rescore("qlm", "\"ark:echo key; yes '0 1 1 0,0,' |\"", "out"),
    "`--nbest 1000000000`": rescore("qlm", decode("tri1"), "out", "--nbest 1000000000"),
}.items():
    run = timed(f"{CAPS} {command} 2> refusal || grep -q 'the limit is' refusal")
    row(name, f"{run.seconds:.1f} s, {run.megabytes:.0f} MB")
