"""The classes of utterances as they are read, and the soft labels of their mixtures as they are written."""

from collections.abc import Mapping, Sequence

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.specifiers import parse_specifier
from kaldi_qlm.formats.streams import Location, read_fields


def read_classes(location: Location) -> dict[str, str]:
    """A class of several words, such as a transcript, becomes one symbol."""
    classes: dict[str, str] = {}
    for number, (key, *words) in read_fields(parse_specifier(location).archive or location):
        if key in classes:
            raise InputError(f"{location}: line {number}: the key '{key}' comes a second time; remove one")
        if not words:
            raise InputError(f"{location}: line {number}: '{key}' has no class; put one after it, behind a space")
        classes[key] = "_".join(words)
    if not classes:
        raise InputError(f"{location}: there are no classes in it")
    return classes


def check_labelled(keys: Sequence[str], classes: Mapping[str, str]) -> None:
    if unlabelled := next((key for key in keys if key not in classes), None):
        other_case = next((key for key in classes if key.lower() == unlabelled.lower()), None)
        remedy = f"it has '{other_case}', so check the case" if other_case else "add one, or remove its features"
        raise InputError(f"utterance {unlabelled} has no line here; {remedy}")


def soft_label(first: str, second: str, share: float) -> str:
    """As Kaldi writes the posterior of one frame."""
    weights = {first: 1} if first == second else {first: share, second: 1 - share}
    return f"[ {' '.join(f'{name} {weight:g}' for name, weight in weights.items() if weight)} ]"
