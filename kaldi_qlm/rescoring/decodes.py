"""Rescoring a whole decode, from where it is to where it goes."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.decodes import Decode, Entry, write_decode
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.models.loading import old_lms_in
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
    check_old_lm_is_known(rescorer, decode)
    report = Report(missing_files=[*map(str, decode.missing)])
    record = _record(rescorer, decode) | {"unchanged": report.unchanged, "missing_files": report.missing_files}

    def note_failure(entry: Entry, reason: str) -> None:
        report.unchanged[entry.key] = f"{entry.place}: {reason}"

    def entries() -> Iterator[Entry]:
        for entry in rescorer.rescore(
            decode.entries(with_lm=True), decode.holds_nbest, note_failure if keep_going else None
        ):
            report.rescored += entry.key not in report.unchanged
            progress()
            yield entry
        if report.unchanged and not report.rescored:
            raise InputError(f"no lattice could be rescored: {next(iter(report.unchanged.values()))}")

    write_decode(output, entries(), decode, record)
    return report


def check_old_lm_is_known(rescorer: Rescorer, decode: Decode) -> None:
    if decode.record and decode.record["unchanged"] and decode.record["holds"]:
        _check_first_lm(rescorer, decode, decode.record["holds"][0])
    elif decode.record and rescorer.options.old_lm:
        raise InputError(f"{decode.location}: it was rescored before and records the LM in it; leave out --old-lm")
    if not rescorer.options.trust_old_lm and (origin := decode.rescored_origin()):
        raise InputError(
            f"{decode.location}: these lattices were rescored before, and only their directory records the LM in them; "
            f"give {origin} itself, with --job for one file"
        )


def _check_first_lm(rescorer: Rescorer, decode: Decode, first: dict) -> None:
    """Lattices that were passed through unchanged still hold the first pass's LM."""
    options, name, phi = rescorer.options, str(first.get("lm")), first.get("phi", rescorer.options.phi)
    given = [options.old_lm] if options.old_lm else old_lms_in(rescorer.lang)
    if given and (Path(name).name not in [Path(path).name for path in given] or phi != options.phi):
        raise InputError(
            f"{decode.location}: some lattices were left unchanged, and still hold {name}; "
            f"name it with --old-lm, {'and pass' if phi else 'without'} --phi"
        )


def _record(rescorer: Rescorer, decode: Decode) -> dict[str, object]:
    weights = rescorer.weighting.weights
    held: list[dict] = (
        decode.record["holds"]
        if decode.record
        else [{"lm": rescorer.old_lm.name, "weight": 1.0, "phi": rescorer.options.phi}]
    )
    taken = sum(weight for one, weight in zip(rescorer.models, weights, strict=True) if one.model.replaces_old_lm)
    holds = [{**part, "weight": round(part["weight"] * (1 - taken), 9)} for part in held]
    holds += [{"lm": model.name, "weight": weight} for model, weight in zip(rescorer.models, weights, strict=True)]
    search = {"nbest": rescorer.options.nbest, "beam": rescorer.options.beam, **asdict(rescorer.weighting)}
    return {"input": str(decode.location), "holds": holds, "search": search}
