"""What can be set in training, and the defaults of each kind of model."""

from dataclasses import dataclass, replace
from typing import Any

from kaldi_qlm.errors import InputError

# A larger vocabulary is taken to be one of words.
MOST_PHONES = 200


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
    averaging: float = 0.0
    # Over this last share of the epochs, the learning rate falls to 0.
    cooling: float = 0.0
    dropout: float = 0.0
    # Weight decay: the share of the weights that a step takes away.
    shrinkage: float = 0.0
    # With a teacher: how many of its sentences an epoch has for each of the text's.
    teacher_text: int = 0

    layers: int = 1
    softmaxes: int = 1
    # Whether the text is one running text, whose sentences each start in the state that the last one left.
    carry_state: bool = False

    # Of the QLM: one of FORMS.
    form: str | None = None
    # The paper's p: how many unitaries there are, or the dimension of a sector of the POVM.
    code_size: int = 4

    @property
    def is_taught(self) -> bool:
        return self.teacher_text > 0


KINDS = "qlm", "lstm", "rnn", "tslm"
FORMS = "direct", "unitary", "paper", "povm"

_DIRECT = Settings(40, epochs=45, patience=3, batch_size=128, learning_rate=3000, averaging=0.95, shrinkage=5e-4)
_POVM = Settings(4, epochs=12, patience=2, batch_size=128, learning_rate=0.01, averaging=0.995, code_size=32)
# Each network's settings, chosen on TIMIT's dev text; the POVM's, on the Penn Treebank's.
DEFAULTS = {
    "direct": _DIRECT,
    "unitary": replace(_DIRECT, size=10),
    "paper": Settings(10, epochs=30, patience=3, batch_size=1, learning_rate=1),
    "povm": replace(_POVM, cooling=0.3, dropout=0.2, shrinkage=1e-3),
    "lstm": Settings(512, epochs=32, patience=4, batch_size=64, learning_rate=0.005, averaging=0.995, dropout=0.6),
    "rnn": Settings(384, epochs=60, patience=4, batch_size=64, learning_rate=0.002, averaging=0.99, dropout=0.2),
    "tslm": Settings(256, epochs=40, patience=4, batch_size=64, learning_rate=0.016, averaging=0.99, dropout=0.2),
}
# What differs for words, chosen on the Penn Treebank's dev text.
_WORDS = {
    "size": 256,
    "epochs": 12,
    "patience": 4,
    "batch_size": 64,
    "averaging": 0.997,
    "cooling": 0.3,
    "shrinkage": 3e-4,
}
_FOR_WORDS: dict[str, dict[str, Any]] = {
    "lstm": _WORDS | {"learning_rate": 0.005, "dropout": 0.25},
    "rnn": _WORDS | {"learning_rate": 0.002, "dropout": 0.2},
    "tslm": _WORDS | {"learning_rate": 0.008, "dropout": 0.2, "shrinkage": 8e-4},
}
# A teacher's text is endless, so little is needed against overfitting.
_TAUGHT_TABLE = {
    "epochs": 32,
    "patience": 32,
    "batch_size": 256,
    "learning_rate": 0.25,
    "cooling": 0.7,
    "shrinkage": 5e-5,
}
_WITH_TEACHER: dict[str, dict[str, Any]] = {
    "direct": _TAUGHT_TABLE,
    "unitary": _TAUGHT_TABLE,
    **{kind: {"epochs": 12, "dropout": 0.0, "cooling": 0.5} for kind in ("lstm", "rnn", "tslm")},
}

_RECURRENT, _UNITARY = ("lstm", "rnn", "tslm"), ("unitary", "paper")
_BY_STEPS = (*_RECURRENT, "direct", "unitary", "povm")
_APPLIES_TO = {
    "dropout": (*_RECURRENT, "povm"),
    "layers": _RECURRENT,
    "softmaxes": _RECURRENT,
    "carry_state": _RECURRENT,
    "form": FORMS,
    "code_size": (*_UNITARY, "povm"),
    "batch_size": _BY_STEPS,
    "learning_rate": _BY_STEPS,
}
# Training holds about eight copies of the QLM's table, so this is 4 GB.
_MOST_TABLE_ENTRIES = 64_000_000


def settings_for(kind: str, symbols: int | None = None, taught: bool = False, **changes: Any) -> Settings:
    """The defaults for this kind and this many symbols, with those of `changes` that are not None.

    Without `symbols`, this only checks what can be checked before the text is read.
    """
    if kind not in KINDS:
        raise InputError(f"there is no model kind '{kind}'; choose from {', '.join(KINDS)} and ngram")
    given = {name: value for name, value in changes.items() if value is not None}
    # Before the text is read, any form is possible, and the POVM's takes the most settings.
    form = "direct" if symbols and symbols <= MOST_PHONES else "povm"
    network = given.setdefault("form", form) if kind == "qlm" else kind
    if kind == "qlm" and network not in FORMS:
        raise InputError(f"the QLM has no form '{network}'; choose from {', '.join(FORMS)}")
    for name in given.keys() & _APPLIES_TO.keys():
        if network not in _APPLIES_TO[name] and given[name] != getattr(DEFAULTS[network], name):
            takers = ", ".join(f"qlm --form {one}" if one in FORMS else one for one in _APPLIES_TO[name])
            raise InputError(f"--{name.replace('_', '-')} is only for {takers}")

    default = DEFAULTS[network]
    if (symbols or 0) > MOST_PHONES:
        default = replace(default, **_FOR_WORDS.get(network, {}))
    if taught:
        default = replace(default, teacher_text=7, **_WITH_TEACHER.get(network, {}))
    if taught and given.get("carry_state"):
        raise InputError("a teacher's sentences are no running text, so no state can be carried through them")
    if symbols and taught != (given.get("teacher_text", default.teacher_text) > 0):
        raise InputError("a teacher and an amount of its text above 0 go together")
    settings = replace(default, **given)
    if "dropout" not in given:
        # A small network has no capacity to spare.
        settings = replace(settings, dropout=settings.dropout * min(1, settings.size / default.size))
    _check(settings, symbols or 1)
    return settings


def _check(settings: Settings, symbols: int) -> None:
    for name in ("size", "epochs", "patience", "batch_size", "learning_rate", "layers", "softmaxes", "code_size"):
        if not getattr(settings, name) > 0:
            raise InputError(f"the {name.replace('_', ' ')} must be above 0")
    if not (0 <= settings.dropout < 1 and 0 <= settings.averaging < 1 and 0 <= settings.cooling <= 1):
        raise InputError("dropout and averaging must be at least 0 and below 1, and cooling from 0 to 1")
    copies = settings.code_size if settings.form in _UNITARY else settings.form == "direct"
    if copies * (symbols * settings.size) ** 2 > _MOST_TABLE_ENTRIES:
        raise InputError(
            f"this QLM has a block for each pair of symbols, and {symbols - 1} symbols are too many at size "
            f"{settings.size}; lower --size, or pass --form povm"
        )
