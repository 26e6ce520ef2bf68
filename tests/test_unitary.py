"""The paper's parametrisation and its optimisers, against its equations as they stand."""

import math
from functools import reduce

import numpy as np
import pytest
import torch
from scipy.linalg import expm, fractional_matrix_power

from kaldi_qlm.errors import InputError
from kaldi_qlm.models.perplexity import perplexity
from kaldi_qlm.models.scoring import score
from kaldi_qlm.models.store import build_model
from kaldi_qlm.models.vocabulary import Vocabulary
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.training.corpus import Corpus
from kaldi_qlm.training.manifold import ConjugateGradient, LieAdam, lie_gradient
from kaldi_qlm.training.settings import settings_for
from kaldi_qlm.training.train import train
from kaldi_qlm.training.unitary import UnitaryQlm, batch_share, random_codes
from synthetic import SYMBOLS, echo_text

N, VOCABULARY = len(SYMBOLS), Vocabulary(SYMBOLS)
CASES = pytest.mark.parametrize(
    ("size", "code_size", "real"), [(3, 4, False), (2, 3, True), (3, 1, False), (1, 2, False)], ids=str
)


def network_for(random, size, code_size, real=False):
    text = echo_text(random, 12)
    corpus = Corpus.of(Ragged.from_rows([*map(VOCABULARY.encode, text)]))
    settings = settings_for("qlm", N + 1, form="paper", size=size, code_size=code_size)
    torch.manual_seed(0)
    network = UnitaryQlm(N + 1, corpus, settings, random.normal(size=(N + 1, code_size)) if real else None)
    return network, text, corpus.batch(corpus.members)


def equation_1(unitaries, codes, text):
    """Each sentence's cost, with whole projectors and density matrices, in double precision."""
    size = len(unitaries[0]) // N
    evolutions = [reduce(np.matmul, map(fractional_matrix_power, unitaries, code)) for code in codes]
    firsts = np.bincount([SYMBOLS.index(sentence[0]) for sentence in text], minlength=N) / len(text)
    costs = []
    for sentence in text:
        density = np.kron(np.diag(firsts), np.eye(size) / size)
        for symbol in map(SYMBOLS.index, sentence):
            projector = np.kron(np.diag(np.eye(N)[symbol]), np.eye(size))
            density = evolutions[symbol].conj().T @ projector @ density @ projector @ evolutions[symbol]
        costs.append(-math.log(density.trace().real))
    return costs


def arrays(network):
    return [unitary.detach().numpy().astype(complex) for unitary in network.unitaries]


@CASES
def test_the_saved_table_gives_the_papers_probabilities(size, code_size, real, random):
    network, text, batch = network_for(random, size, code_size, real)
    expected, model = (
        equation_1(arrays(network), network.codes, text),
        build_model("qlm", VOCABULARY, network.weights()),
    )
    assert [*score(model, dict(enumerate(text))).values()] == pytest.approx(expected, rel=1e-4)
    assert network.total_cost(batch).item() == pytest.approx(sum(expected), rel=1e-4)
    assert perplexity(model, text).perplexity_without_end == pytest.approx(
        math.exp(sum(expected) / sum(map(len, text))), rel=1e-4
    )


@CASES
def test_the_gradient_equals_finite_differences(size, code_size, real, random):
    network, text, batch = network_for(random, size, code_size, real)
    network.total_cost(batch).backward()
    for index, unitary in enumerate(network.unitaries):
        direction = random.normal(size=unitary.shape) + 1j * random.normal(size=unitary.shape)
        direction -= direction.conj().T
        costs = []
        for length in (1e-6, -1e-6):
            turned = arrays(network)
            turned[index] = turned[index] @ expm(length * direction)
            costs.append(sum(equation_1(turned, network.codes, text)))
        slope = np.vdot(lie_gradient(unitary).detach().numpy(), direction).real
        assert slope == pytest.approx((costs[0] - costs[1]) / 2e-6, rel=5e-3, abs=0.05)


@pytest.mark.parametrize("optimiser", ["cg", "adam"])
def test_optimisers_descend_and_keep_unitarity(optimiser, random):
    network, _, batch = network_for(random, 3, 4)
    stepper, losses = network.optimiser() if optimiser == "cg" else LieAdam(network.parameters(), 0.05), []

    def evaluate():
        stepper.zero_grad()
        (loss := network(batch)).backward()
        return loss.item()

    for _ in range(8 if optimiser == "cg" else 300):
        losses.append(evaluate())
        stepper.step(evaluate)
    assert losses[-1] < 0.6 * losses[0]
    assert optimiser == "adam" or losses == sorted(losses, reverse=True)
    for unitary in arrays(network):
        np.testing.assert_allclose(unitary @ unitary.conj().T, np.eye(3 * N), atol=1e-4)


def test_conjugate_gradient_finds_the_nearest_unitary():
    torch.manual_seed(0)
    target, unitary = torch.randn(6, 6, dtype=torch.complex128), torch.eye(6, dtype=torch.complex128).requires_grad_()
    optimiser = ConjugateGradient([unitary])

    def evaluate():
        optimiser.zero_grad()
        (loss := (unitary - target).abs().square().sum()).backward()
        return loss.item()

    for _ in range(25):
        optimiser.step(evaluate)
    left, _, right = torch.linalg.svd(target)
    torch.testing.assert_close(unitary.detach(), left @ right, rtol=0, atol=1e-4)


def test_batches_grow_from_a_tenth_to_all():
    assert [batch_share(0), batch_share(10), batch_share(40)] == pytest.approx([0.1, 0.99, 1], abs=1e-6)


def test_codes_are_distinct_and_not_zero():
    codes = random_codes(80, 4)
    assert len(np.unique(codes, axis=0)) == 80 and codes.any(axis=1).all() and np.isin(codes, (-1, 0, 1)).all()
    with pytest.raises(InputError, match="raise --code-size"):
        random_codes(81, 4)


def test_four_unitaries_hold_the_direct_table_and_one_does_not(random):
    text, dev = echo_text(random, 300), echo_text(random, 60)
    direct, four, one = (
        train("qlm", text, dev, size=6, epochs=10, **changes)
        for changes in ({}, {"form": "unitary"}, {"form": "unitary", "code_size": 1})
    )
    assert four.best.dev_loss == pytest.approx(direct.best.dev_loss, abs=0.02)
    rows = one.model.blocks.swapaxes(1, 2).reshape(6 * (N + 1), -1)
    np.testing.assert_allclose(rows @ rows.conj().T, np.eye(len(rows)), atol=1e-4)
    assert one.best.dev_loss < math.log(5)


def test_real_codes_train(random):
    codes = {symbol: random.uniform(-1, 1, 3) for symbol in SYMBOLS}
    assert math.exp(train("qlm", echo_text(random, 300), codes=codes, size=6).best.dev_loss) < 4
    with pytest.raises(InputError, match="the codes lack 1 symbols of the text, such as 'x'"):
        train("qlm", [["a", "x"]] * 9, codes=codes)
