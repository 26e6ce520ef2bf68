"""The QLM as Basile and Tamburini (2017) parametrise it.

Each symbol w has a code α(w), and p unitaries of size DN give it the evolution V(w) = ∏ U_i^α_i(w). The block
T[previous, next] is the part of V(previous) in the D rows of `previous` and the D columns of `next`. We keep
the D indices of one symbol together, where the paper interleaves them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import nn

from kaldi_qlm.errors import InputError
from kaldi_qlm.models.qlm import Qlm
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary
from kaldi_qlm.training.chain import table_cost
from kaldi_qlm.training.corpus import Batch, Corpus
from kaldi_qlm.training.manifold import ConjugateGradient, LieAdam
from kaldi_qlm.training.network import Network
from kaldi_qlm.training.settings import Settings

Codes = Mapping[str, Sequence[float]]

# Conjugate gradient starts on this share of the text, and has nearly all of it after this many epochs.
_FIRST_SHARE, _EPOCHS_TO_GROW = 0.1, 10
_BATCHES_PER_EPOCH = 2
# ρ0 gives 0 to a symbol that never came first, which would leave no state to go on from.
_LEAST_CHANCE = 1e-10
_FACTORING_STEPS, _FACTORING_RATE = 40, 0.4


class UnitaryQlm(Network):
    kind = "qlm"
    pads = False
    first_symbols: torch.Tensor

    def __init__(self, symbols: int, corpus: Corpus, settings: Settings, codes: np.ndarray | None = None) -> None:
        """`codes` has a row for each symbol, the boundary included; by default they are drawn from {-1, 0, 1}."""
        super().__init__(settings)
        # Without a boundary, the space has no room for it.
        self._has_boundary = settings.form != "paper"
        first = int(not self._has_boundary)
        self.codes = random_codes(symbols - first, settings.code_size) if codes is None else codes[first:]
        shape = (len(self.codes) * settings.size,) * 2
        # Near the identity it trains badly, so the start is random.
        self.unitaries = nn.ParameterList(
            torch.linalg.qr(torch.randn(shape, dtype=torch.complex64)).Q.contiguous() for _ in self.codes.T
        )
        spoken = corpus.members[corpus.sentences.lengths[corpus.members] > 0]
        firsts = np.bincount(corpus.sentences.values[corpus.sentences.offsets[spoken]], minlength=symbols)
        self.register_buffer("first_symbols", torch.tensor(firsts / len(spoken), dtype=torch.float32))

    def total_cost(self, batch: Batch) -> torch.Tensor:
        return table_cost(self._blocks(), self._start(), batch)

    def optimiser(self) -> torch.optim.Optimizer:
        return ConjugateGradient(self.parameters())

    def steps(self, corpus: Corpus) -> int:
        return _BATCHES_PER_EPOCH

    def batches(self, corpus: Corpus, epoch: int, random: np.random.Generator) -> Iterator[Batch]:
        for step in range(_BATCHES_PER_EPOCH):
            rows = corpus.epoch(random)
            yield corpus.batch(rows[: int(np.ceil(len(rows) * batch_share(epoch - 1 + step / _BATCHES_PER_EPOCH)))])

    def factor(self, model: Qlm, counts: np.ndarray, progress: Callable[[float], object]) -> None:
        """Turn the unitaries until their blocks are the model's, by least squares.

        Four unitaries have twice the freedom that a table has, and get there in a few dozen steps. Descending
        the perplexity from a random start takes thousands, and ends worse.
        """
        blocks, (start,) = model.blocks.copy(), model.start_vectors
        # A basis that begins with the model's start, since ours is the first basis vector.
        blocks[BOUNDARY] = np.linalg.qr(start[:, None], mode="complete")[0].T @ blocks[BOUNDARY]
        wanted = self.tensor(blocks).transpose(1, 2).flatten(2)
        weights = self.tensor(np.sqrt((counts + 1) / counts.mean()).astype(np.float32))
        optimiser = LieAdam(self.parameters(), _FACTORING_RATE)
        for step in range(_FACTORING_STEPS):
            optimiser.param_groups[0]["lr"] = _FACTORING_RATE * (1 - step / _FACTORING_STEPS)
            optimiser.zero_grad()
            (torch.view_as_real(self._evolved_rows() - wanted).square().sum((1, 2, 3)) @ weights).backward()
            optimiser.step()
            progress((step + 1) / _FACTORING_STEPS)

    def export(self) -> dict[str, torch.Tensor]:
        return {"blocks": torch.view_as_real(self._blocks()), "start": torch.view_as_real(self._start())}

    def _start(self) -> torch.Tensor:
        """ρ0 has the ancilla fully mixed. Behind a boundary, whose blocks are free, any pure state will do."""
        rank = 1 if self._has_boundary else self.settings.size
        return torch.eye(rank, self.settings.size).to(self.unitaries[0]) / rank**0.5

    def _blocks(self) -> torch.Tensor:
        size = self.settings.size
        blocks = self._evolved_rows().unflatten(2, (-1, size)).transpose(1, 2)
        if self._has_boundary:
            return blocks
        # The first symbol is drawn from ρ0 and leaves the ancilla as it is; the end is free.
        identity = torch.eye(size).to(blocks)
        first = self.first_symbols[BOUNDARY + 1 :, None, None].clamp(min=_LEAST_CHANCE).sqrt() * identity
        return torch.cat([identity.expand(len(blocks) + 1, 1, -1, -1), torch.cat([first[None], blocks])], 1)

    def _evolved_rows(self) -> torch.Tensor:
        """For each symbol, the D rows of V that it uses: (N, D, ND)."""
        symbols, size = len(self.codes), self.settings.size
        rows = torch.eye(symbols * size).to(self.unitaries[0]).view(symbols, size, -1)
        untouched = np.ones(symbols, bool)
        for unitary, powers in zip(self.unitaries, self.codes.T, strict=True):
            if not np.isin(powers, (-1, 0, 1)).all():
                rows, untouched = _times_powers(rows, unitary, self.tensor(powers)), np.zeros(symbols, bool)
                continue
            places, parts = [], []
            for power, factor in ((1, unitary), (-1, unitary.mH)):
                first, later = (self.tensor(np.flatnonzero((powers == power) & on)) for on in (untouched, ~untouched))
                # A symbol's first factor needs no product, since its rows are still the identity's.
                parts += [factor.unflatten(0, (symbols, size))[first], rows[later] @ factor]
                places += [first, later]
            rows = rows.index_copy(0, torch.cat(places), torch.cat(parts))
            untouched &= powers == 0
        return rows


def random_codes(symbols: int, size: int) -> np.ndarray:
    """Distinct codes in {-1, 0, 1}, without the all-zero one, whose symbol could only repeat for ever.

    With a single unitary, all symbols share it.
    """
    if size == 1:
        return np.ones((symbols, 1))
    if 3**size <= symbols:
        raise InputError(f"{size} unitaries have {3**size - 1} codes, too few for {symbols} symbols; raise --code-size")
    codes: dict[tuple, None] = {}
    while len(codes) < symbols:
        if any(code := tuple(torch.randint(-1, 2, (size,)).tolist())):
            codes[code] = None
    return np.array([*codes], float)


def codes_from(embeddings: Codes, vocabulary: Vocabulary) -> np.ndarray:
    """Real codes, a row for each symbol. The boundary's is all ones, unless `embeddings` has `</s>`."""
    if lacking := [symbol for symbol in vocabulary.symbols[BOUNDARY + 1 :] if symbol not in embeddings]:
        raise InputError(f"the codes lack {len(lacking)} symbols of the text, such as '{lacking[0]}'")
    ones = np.ones(len(embeddings[vocabulary.symbols[-1]]))
    return np.array([embeddings.get(symbol, ones) for symbol in vocabulary.symbols], float)


def batch_share(epochs_done: float) -> float:
    """The logistic curve from a tenth of the text to 99% of it."""
    odds = _FIRST_SHARE / (1 - _FIRST_SHARE)
    return 1 / (1 + (odds / 99) ** (epochs_done / _EPOCHS_TO_GROW) / odds)


def _times_powers(rows: torch.Tensor, unitary: torch.Tensor, powers: torch.Tensor) -> torch.Tensor:
    """`rows[w] @ U^powers[w]`, by the principal angles of U. They come from its Hermitian Cayley transform."""
    precise = unitary.to(torch.complex128)
    identity = torch.eye(len(precise)).to(precise)
    cayley = 1j * torch.linalg.solve(identity + precise, identity - precise)
    tangents, basis = torch.linalg.eigh((cayley + cayley.mH) / 2)
    phases = torch.exp(2j * powers[:, None, None] * tangents.atan())
    return ((rows.to(precise) @ basis * phases) @ basis.mH).to(rows)
