"""The learning curve, as a picture."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kaldi_qlm.training.loop import Epoch


def learning_curve(history: Sequence[Epoch], best: Epoch, title: str) -> bytes:
    """A PNG of the perplexities by epoch."""
    numbers = [epoch.number for epoch in history]
    training, dev = np.exp([(epoch.training_loss, epoch.dev_loss) for epoch in history]).T
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(numbers, training, marker=".", label="training text, during the epoch")
    axes.plot(numbers, dev, marker=".", label="dev text")
    axes.plot(best.number, dev.min(), "k*", markersize=11, label=f"saved: epoch {best.number}, {dev.min():.2f}")
    # The first epoch's training loss is far above the rest, and would flatten them.
    if len(history) > 2:
        axes.set_ylim(top=1.02 * max(training[1:].max(), dev.max()))
    axes.set(title=title, xlabel="epoch", ylabel="perplexity")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
