"""Sizes far beyond what recipes make. Larger input is refused at once, before it can use up the machine."""

from dataclasses import dataclass

from kaldi_qlm.errors import InputError


@dataclass(frozen=True)
class Limit:
    most: int
    what: str
    remedy: str

    def check(self, size: float, place: object = "") -> None:
        if size > self.most:
            message = f"the limit is {self.most:,} {self.what}, and this has more; {self.remedy}"
            raise InputError(f"{place}: {message}" if place else message)


LINE = Limit(10_000_000, "characters on a line", "put each sentence on its own line")
SENTENCE = Limit(100_000, "symbols in a sentence", "put each sentence on its own line")
RECORD = Limit(1_000_000_000, "bytes in a record", "check that the file is whole, or split the utterance")
LATTICE = Limit(5_000_000, "arcs in a lattice to be rescored", "prune it with lattice-prune")
LABEL = Limit(50_000_000, "as a symbol's number", "number the symbols more densely")
MBR = Limit(150_000_000, "pairs of a state and a slot in MBR decoding", "prune the lattice, or leave out --mbr")
NBEST = Limit(200_000_000, "arcs in all the paths of an N-best list", "lower --nbest, or rescore the whole lattice")
