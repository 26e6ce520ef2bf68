"""TIMIT's standard split and phone transcripts, as Kaldi's recipe makes them, without Kaldi."""

from pathlib import Path
from typing import TYPE_CHECKING

from kaldi_qlm.corpora.manifests import import_lhotse
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.atomic_directory import atomic_directory
from kaldi_qlm.formats.streams import read_fields
from kaldi_qlm.formats.transcripts import Transcripts, write_transcripts

if TYPE_CHECKING:
    from lhotse import Recording

PHONE_MAP = "phones.60-48-39.map"
_RECORDINGS, _SUPERVISIONS = "recordings.jsonl.gz", "supervisions.jsonl.gz"


def prepare_timit(corpus: Path, output: Path) -> dict[str, Transcripts]:
    """Write `<part>/text` with 48 phones, and lhotse's recordings and supervisions, for train, dev and test.

    The SA sentences, which every speaker reads, and the glottal stop are left out. lhotse's own recipe
    keeps the first and leaves an empty symbol for the second, so only its tables are used.
    """
    lhotse = import_lhotse()
    from lhotse.recipes.timit import get_phonemes, get_speakers

    to_48, to_39 = get_phonemes(48), get_phonemes(39)
    dev_speakers, test_speakers = get_speakers()
    files = {"train": _label_files(corpus, "train", None)}
    files |= {"dev": _label_files(corpus, "test", dev_speakers), "test": _label_files(corpus, "test", test_speakers)}
    texts = {part: {key: _phones(file, to_48) for key, file in found.items()} for part, found in files.items()}
    recordings = {part: [_recording(key, file) for key, file in found.items()] for part, found in files.items()}

    for part, text in texts.items():
        supervisions = [
            lhotse.SupervisionSegment(
                one.id, one.id, 0, one.duration, text=" ".join(text[one.id]), speaker=one.id.split("_")[0]
            )
            for one in recordings[part]
        ]
        with atomic_directory(output / part, (_RECORDINGS, _SUPERVISIONS, "text")) as staging:
            write_transcripts(staging / "text", text)
            lhotse.RecordingSet.from_recordings(recordings[part]).to_file(staging / _RECORDINGS)
            lhotse.SupervisionSet.from_segments(supervisions).to_file(staging / _SUPERVISIONS)
    write_transcripts(
        output / PHONE_MAP, {phone: [*filter(None, (to_48[phone], to_39[phone]))] for phone in sorted(to_48)}
    )
    return texts


def _label_files(corpus: Path, half: str, speakers: list[str] | None) -> dict[str, Path]:
    """By key, `<speaker>_<sentence>` in the case of the corpus's own names."""
    files = {
        f"{file.parent.name}_{file.stem}": file
        for root in corpus.iterdir()
        if root.name.lower() == half
        for file in root.glob("*/*/*.[pP][hH][nN]")
        if not file.stem.lower().startswith(("sa", ".")) and (speakers is None or file.parent.name.lower() in speakers)
    }
    absent = set(speakers or ()) - {file.parent.name.lower() for file in files.values()}
    if absent or not files:
        what = f"the speaker {min(absent)}" if files else f"{half}/<dialect>/<speaker>/*.phn"
        raise InputError(f"{corpus}: it lacks {what}; name the directory that has TIMIT's whole TRAIN and TEST")
    return dict(sorted(files.items()))


def _phones(file: Path, to_48: dict[str, str]) -> list[str]:
    phones = []
    for number, fields in read_fields(file):
        if len(fields) != 3 or fields[2] not in to_48:
            raise InputError(f"{file}: line {number}: a start, an end and one of TIMIT's 61 phones were expected")
        phones.append(to_48[fields[2]])
    return [*filter(None, phones)]


def _recording(key: str, label_file: Path) -> "Recording":
    audio = sorted(label_file.parent.glob(f"{label_file.stem}.[wW][aA][vV]"))
    if not audio:
        raise InputError(f"{label_file}: there is no WAV file beside it")
    try:
        return import_lhotse().Recording.from_file(audio[0].resolve(), key)
    except Exception as error:  # lhotse has no error class of its own
        raise InputError(f"{audio[0]}: this is neither SPHERE nor RIFF audio ({str(error).splitlines()[0]})") from None
