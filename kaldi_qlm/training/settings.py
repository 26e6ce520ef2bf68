"""What can be set in training, and each kind's defaults."""

from dataclasses import dataclass, replace

from kaldi_qlm.errors import InputError


@dataclass(frozen=True)
class Settings:
    # D for the QLM; the hidden layer for the others.
    size: int
    # The most epochs. Training stops sooner when `patience` epochs bring no gain on the dev text.
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    # How much of the running average of the weights each step keeps. The average is the model.
    averaging: float
    # On the outputs and the recurrent weights; a third of it on the embeddings.
    dropout: float = 0.0
    # The share of each of the QLM's own blocks that a step pulls towards the shared one, before momentum.
    shrinkage: float = 0.0


# All chosen on TIMIT's dev text.
DEFAULTS = {
    "qlm": Settings(40, epochs=45, patience=3, batch_size=128, learning_rate=3000, averaging=0.95, shrinkage=5e-4),
    "lstm": Settings(512, epochs=32, patience=4, batch_size=64, learning_rate=0.005, averaging=0.995, dropout=0.6),
    "rnn": Settings(384, epochs=60, patience=4, batch_size=64, learning_rate=0.002, averaging=0.99, dropout=0.2),
}


def settings_for(kind: str, **changes: float | None) -> Settings:
    """The kind's defaults, with those of `changes` that are not None."""
    if kind not in DEFAULTS:
        raise InputError(f"there is no model kind '{kind}'; choose from {', '.join(DEFAULTS)}")
    given: dict = {name: value for name, value in changes.items() if value is not None}
    if kind == "qlm" and given.get("dropout"):
        raise InputError("the QLM has no dropout; that setting is for lstm and rnn")
    settings = replace(DEFAULTS[kind], **given)
    if "dropout" not in given:
        # A small network has no capacity to spare.
        settings = replace(settings, dropout=settings.dropout * min(1, settings.size / DEFAULTS[kind].size))
    if min(settings.size, settings.epochs, settings.patience, settings.batch_size, settings.learning_rate) <= 0:
        raise InputError("the size, epochs, patience, batch size and learning rate must be above 0")
    if not (0 <= settings.dropout < 1 and 0 <= settings.averaging < 1):
        raise InputError("dropout and averaging must be at least 0 and below 1")
    return settings
