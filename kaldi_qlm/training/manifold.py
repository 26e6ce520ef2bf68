"""Optimisers that keep matrices unitary.

A direction at U is a skew-Hermitian H, and the curve along it is Tagare's: U(t) = U (I + tH/2) (I - tH/2)^-1.
Such directions are valid at every U, so momentum and conjugate directions need no transport.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from kaldi_qlm.training.loop import SearchingOptimiser

_ITERATIONS_PER_BATCH = 5
# The strong Wolfe condition on the slope: near enough to the line's minimum for conjugate directions.
_FLATTENING = 0.4
_MOMENTUM, _SCALE_MEMORY, _DAMPING = 0.8, 0.95, 0.1


def lie_gradient(unitary: torch.Tensor) -> torch.Tensor:
    """The direction of steepest ascent."""
    pulled = unitary.mH @ (torch.zeros_like(unitary) if unitary.grad is None else unitary.grad)
    return (pulled - pulled.mH) / 2


def moved(unitary: torch.Tensor, step: torch.Tensor) -> torch.Tensor:
    return 2 * _over_half_step(unitary, step) - unitary


def _over_half_step(matrix: torch.Tensor, step: torch.Tensor) -> torch.Tensor:
    """M (I - H/2)^-1."""
    divisor = step / -2
    divisor.diagonal(0, -2, -1).add_(1)
    return torch.linalg.solve_ex(divisor, matrix, left=False).result


class LieAdam(torch.optim.Optimizer):
    """Adam on the directions. A step turns U by an angle of about `lr`, at any size."""

    def __init__(self, unitaries: Iterable[torch.Tensor], lr: float) -> None:
        super().__init__(unitaries, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for unitary in group["params"]:
            gradient, state = lie_gradient(unitary), self.state[unitary]
            if not state:
                state.update(step=torch.zeros(()), mean=torch.zeros_like(gradient), scale=gradient.real * 0)
            state["step"] += 1
            state["mean"].lerp_(gradient, 1 - _MOMENTUM)
            state["scale"].lerp_(gradient.real.square() + gradient.imag.square(), 1 - _SCALE_MEMORY)
            scale = (state["scale"] / (1 - _SCALE_MEMORY ** state["step"].item())).sqrt_()
            scale += scale.mean() * _DAMPING + 1e-20
            unitary.copy_(moved(unitary, state["mean"] * (-group["lr"] / len(unitary) ** 0.5 / scale)))


class ConjugateGradient(SearchingOptimiser):
    """The paper's: Polak and Ribière's directions, and Moré and Thuente's line search along each curve."""

    def __init__(self, unitaries: Iterable[torch.Tensor]) -> None:
        super().__init__(unitaries, {"lr": 1.0})
        self._unitaries = self.param_groups[0]["params"]

    def step(self, closure: Any = None) -> Any:
        """Several iterations on one batch, since directions from different batches are not conjugate."""
        first_loss, gradient = closure(), self._gradient()
        loss, direction = first_loss, -gradient
        state = self.state[self._unitaries[0]]
        for _ in range(_ITERATIONS_PER_BATCH):
            if not (slope := _inner(gradient, direction)) < 0:
                break
            # The first guess expects the line to gain as much as the last one did.
            guess = float(state.get("step", 0.1)) / -slope
            length, loss = self._line_search(closure, guess * direction, loss, guess * slope)
            if not length:
                break
            state["step"] = torch.tensor(length * guess * -slope)
            before, gradient = gradient, self._gradient()
            direction = max(_inner(gradient, gradient - before) / _inner(before, before), 0) * direction - gradient
            if _inner(gradient, direction) >= 0:
                direction = -gradient
        return first_loss

    def _line_search(
        self, closure: Callable[[], float], direction: torch.Tensor, loss: float, slope: float
    ) -> tuple[float, float]:
        """Move along the curve, leave the gradients there, and give the length and the loss."""
        origin, visited = torch.stack(self._unitaries).detach(), [0.0]

        def along(length: float) -> tuple[float, float]:
            there = moved(origin, length * direction)
            for unitary, value in zip(self._unitaries, there, strict=True):
                unitary.data.copy_(value)
            visited.append(length)
            value = closure()
            velocity = _over_half_step((origin + there) @ direction / 2, length * direction)
            return value, _inner(torch.stack([unitary.grad for unitary in self._unitaries]), velocity)

        def scaled(point: np.ndarray) -> tuple[float, list[float]]:
            value, derivative = along(point.item()) if point.item() else (loss, slope)
            return (value - loss) / -slope, [derivative / -slope]

        from scipy.optimize import minimize

        # In one dimension, one iteration of scipy's CG is one search by MINPACK's routine of Moré and Thuente.
        found = minimize(scaled, [0.0], jac=True, method="CG", options={"maxiter": 1, "c2": _FLATTENING})
        if (length := found.x.item()) != visited[-1]:
            along(length)
        return length, loss - slope * found.fun

    @torch.no_grad()
    def _gradient(self) -> torch.Tensor:
        return torch.stack([*map(lie_gradient, self._unitaries)])


def _inner(this: torch.Tensor, that: torch.Tensor) -> float:
    return torch.vdot(this.flatten(), that.flatten()).real.item()
