"""Text from lhotse's supervision and cut manifests."""

from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from types import ModuleType

from kaldi_qlm import limits
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.streams import Location, split_fields
from kaldi_qlm.formats.transcripts import Transcripts, stream_transcripts, unbracketed

_MANIFEST_SUFFIXES = (".jsonl", ".json", ".yaml", ".yml")


def read_text(location: Location, keys: bool = True, known: Container[str] = ()) -> Transcripts:
    """A manifest if its name says so, and otherwise what `read_transcripts` reads."""
    return dict(_entries(location, keys, known))


def stream_text(location: Location, keys: bool = True) -> Iterator[list[str]]:
    """The same sentences without their keys, one at a time."""
    return (symbols for _, symbols in _entries(location, keys, ()))


def _entries(location: Location, keys: bool, known: Container[str]) -> Iterable[tuple[str, list[str]]]:
    if str(location).removesuffix(".gz").endswith(_MANIFEST_SUFFIXES):
        return read_manifest(Path(location)).items()
    return stream_transcripts(location, keys, known)


def read_manifest(path: Path) -> Transcripts:
    """Each supervision's text, under the supervision's id, as lhotse's export to Kaldi has it."""
    lhotse = import_lhotse()
    # Given such a name, lhotse would run it or fetch it; an absolute path is only ever a file.
    path = path.resolve(strict=True)
    try:
        items = list(lhotse.load_manifest(path) or ())
    except Exception as error:  # lhotse has no error class of its own
        raise InputError(f"{path}: lhotse cannot read this manifest ({error})") from None
    transcripts: Transcripts = {}
    for item in items:
        for supervision in getattr(item, "supervisions", [item]):
            if getattr(supervision, "text", None) is None:
                raise InputError(f"{path}: {supervision.id} has no text; give supervisions or cuts that have")
            symbols = unbracketed(split_fields(supervision.text))
            limits.SENTENCE.check(len(symbols), f"{path}: {supervision.id}")
            # Cuts that overlap share supervisions.
            if transcripts.setdefault(supervision.id, symbols) != symbols:
                raise InputError(f"{path}: two supervisions have the id {supervision.id} and different texts")
    if not transcripts:
        raise InputError(f"{path}: there are no supervisions in it")
    return transcripts


def import_lhotse() -> ModuleType:
    try:
        import lhotse
    except ImportError:
        raise InputError("this needs lhotse: pip install lhotse urllib3") from None
    return lhotse
