"""Rescoring a whole decode, from where it is to where it goes."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.checksum import checksum_of
from kaldi_qlm.formats.decode_layout import agree
from kaldi_qlm.formats.decodes import Decode, Entry, write_decode
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.rescoring.rescorer import Rescorer


@dataclass
class Report:
    rescored: int = 0
    # Why each of the other utterances was passed through unchanged.
    unchanged: dict[str, str] = field(default_factory=dict)
    missing_files: list[str] = field(default_factory=list)


def rescore_decode(
    rescorer: Rescorer,
    source: Location | Decode,
    output: Location,
    keep_going: bool = False,
    progress: Callable[[], None] = lambda: None,
) -> Report:
    """With `keep_going`, what cannot be rescored goes through unchanged, and a missing job stays missing."""
    decode = Decode.of(source)
    if decode.missing and not keep_going:
        raise InputError(
            f"{decode.missing[0]}: the file is missing or empty; run that decoding job again, or pass --keep-going"
        )
    report = Report(missing_files=[*map(str, decode.missing)])
    record = _record(rescorer, decode) | {"unchanged": report.unchanged, "missing_files": report.missing_files}

    def note_failure(entry: Entry, reason: str) -> None:
        report.unchanged[entry.key] = f"{entry.place}: {reason}"

    def entries() -> Iterator[Entry]:
        for entry in rescorer.rescore(
            entries_to_rescore(rescorer, decode), decode.holds_nbest, note_failure if keep_going else None
        ):
            report.rescored += entry.key not in report.unchanged
            progress()
            yield entry
        if report.unchanged and not report.rescored:
            raise InputError(f"no lattice could be rescored: {next(iter(report.unchanged.values()))}")

    write_decode(output, entries(), decode, record)
    return report


def entries_to_rescore(rescorer: Rescorer, decode: Decode) -> Iterator[Entry]:
    """With the LM costs that the decode records. Raises where another LM would be taken out than the one in them."""
    if not rescorer.options.trust_old_lm and (origin := decode.rescored_origin()):
        raise InputError(
            f"{decode.location}: these lattices were rescored before, and only their directory records the LM in them; "
            f"give {origin} itself, with --job for one file"
        )
    first = {**decode.record["holds"][0], "weight": 1.0} if decode.record and decode.record["holds"] else {}
    if first and rescorer.options.old_lm and not agree(first, _described(rescorer.old_lm.name, 1.0)):
        raise InputError(f"{decode.location}: it was rescored before and records the LM in it; leave out --old-lm")
    for entry in decode.entries(with_lm=True):
        if first and not entry.lattice.lm.shape[1]:
            if not agree(first, _old_lm(rescorer)):
                raise InputError(
                    f"{entry.place}: this lattice was left unchanged, and still holds {first.get('lm')}; "
                    f"name that with --old-lm, {'and pass' if first.get('phi') else 'without'} --phi"
                )
            first = {}
        yield entry


def _described(name: str, weight: float) -> dict:
    return {"lm": name, "weight": weight, "checksum": checksum_of(name)}


def _old_lm(rescorer: Rescorer) -> dict:
    return _described(rescorer.old_lm.name, 1.0) | {"phi": rescorer.options.phi}


def _record(rescorer: Rescorer, decode: Decode) -> dict[str, object]:
    options, weights = rescorer.options, rescorer.weighting.weights
    held: list[dict] = decode.record["holds"] if decode.record else [_old_lm(rescorer)]
    taken = sum(weight for one, weight in zip(rescorer.models, weights, strict=True) if one.model.replaces_old_lm)
    holds = [{**part, "weight": round(part["weight"] * (1 - taken), 9)} for part in held]
    holds += [_described(model.name, weight) for model, weight in zip(rescorer.models, weights, strict=True)]
    search = {"nbest": options.nbest, "beam": options.beam, "lattice_beam": options.lattice_beam}
    return {"input": str(decode.location), "holds": holds, "search": search | asdict(rescorer.weighting)}
