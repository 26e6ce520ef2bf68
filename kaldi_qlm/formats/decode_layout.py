"""The files of a decode directory: `lat.1.gz` to `lat.N.gz`, and N in `num_jobs`.

One that we wrote also says which language model its graph costs now hold: in words in `rescoring.json`,
and arc by arc in `lm_costs.N.gz`. That is what a second rescoring takes out.
"""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.atomic_directory import atomic_directory
from kaldi_qlm.formats.streams import open_input

NUM_JOBS, RECORD, LATTICES = "num_jobs", "rescoring.json", "lat.*.gz"
# In the order in which they appear.
DECODE_FILES = RECORD, "lm_costs.*.gz", LATTICES, NUM_JOBS
_MOST_JOBS = 100_000


class DecodeLayout:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def lattice_file(self, job: int) -> Path:
        return self.path / f"lat.{job}.gz"

    def costs_file(self, job: int) -> Path:
        return self.path / f"lm_costs.{job}.gz"

    def jobs(self) -> range:
        file = self.path / NUM_JOBS
        if not file.is_file():
            raise InputError(
                f"{self.path}: there is no {NUM_JOBS} here, so this is not a finished decode directory; "
                "name one that has it and lat.1.gz, or an archive as in ark:lat.1.gz"
            )
        count = file.read_text("utf-8-sig", "replace").strip()
        if not (count.isdecimal() and len(count) < 10 and 0 < int(count) <= _MOST_JOBS):
            raise InputError(f"{file}: the number of lat.N.gz files was expected, not '{count[:20]}'")
        for found in sorted(self.path.glob(LATTICES)):
            if (job := found.name[4:-3]).isdecimal() and int(job) > int(count):
                raise InputError(
                    f"{found}: {NUM_JOBS} says that there are only {count} jobs; "
                    f"remove this file if an earlier run left it, or correct {NUM_JOBS}"
                )
        return range(1, int(count) + 1)

    def has_job(self, job: int) -> bool:
        """A job that failed before its first lattice leaves an empty file, gzipped or not."""
        if not self.lattice_file(job).exists():
            return False
        with open_input(self.lattice_file(job)) as stream:
            return bool(stream.read(1))

    def record(self) -> dict | None:
        """How the lattices were rescored; None if not by us."""
        if not (file := self.path / RECORD).exists():
            return None
        try:
            record: dict = {"input": "", "holds": [], "search": {}, "unchanged": {}, "missing_files": []}
            record |= json.loads(file.read_bytes())
            record["search"] = {**record["search"]}
            record["holds"] = [{**part, "weight": float(part["weight"])} for part in record["holds"]]
            return record | {"unchanged": {**record["unchanged"]}, "missing_files": [*record["missing_files"]]}
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{file}: the file is damaged; rescore into this directory again") from None

    def check_fits(self, job: int, record: Mapping[str, object]) -> None:
        """Raise unless the other jobs here are of the rescoring that `record` describes."""
        others = {*self.path.glob(LATTICES)} - {self.lattice_file(job)}
        if others and (own := self.record()) and not _same_rescoring(own, record):
            raise InputError(
                f"{self.path}: its other jobs are from another `kaldi-qlm rescore` command; "
                "remove their lat.N.gz, or choose another output"
            )

    def finish(self, num_jobs: int, record: Mapping[str, object]) -> None:
        (self.path / RECORD).write_text(json.dumps(record, indent=1) + "\n")
        (self.path / NUM_JOBS).write_text(f"{num_jobs}\n")

    def replacement(self, job: int | None = None, force: bool = False) -> AbstractContextManager[Path]:
        """A scratch directory for the files that will replace an earlier output of ours, or one job of it.
        With `force`, anyone's."""
        if any(self.path.glob(LATTICES)) and not ((self.path / RECORD).exists() or force):
            raise InputError(
                f"{self.path}: it has lattices that kaldi-qlm did not write; choose another output, or remove them"
            )
        only = (NUM_JOBS, self.lattice_file(job).name, self.costs_file(job).name) if job else ()
        return atomic_directory(self.path, DECODE_FILES, only)


def gather(parts: Sequence[str | Path], output: str | Path, force: bool = False) -> dict:
    """Join the directories that single jobs of one rescoring wrote, and give the record of the whole."""
    layouts = [*map(DecodeLayout, parts)]
    jobs, record = layouts[0].jobs(), layouts[0].record() or {}
    holders: dict[int, DecodeLayout] = {}
    for layout in layouts:
        own = layout.record()
        if not own or layout.jobs() != jobs or not _same_rescoring(own, record):
            raise InputError(f"{layout.path}: this is not from the same `kaldi-qlm rescore` command as {parts[0]}")
        holders |= {job: layout for job in jobs if layout.has_job(job)}
        record["unchanged"] |= own["unchanged"]
        record["missing_files"] = sorted({*record["missing_files"], *own["missing_files"]})
    missing = {Path(file).name for file in record["missing_files"]}
    for job in jobs:
        if job not in holders and layouts[0].lattice_file(job).name not in missing:
            raise InputError(f"no directory has job {job} of {len(jobs)}; run `kaldi-qlm rescore --job {job}`")
    with DecodeLayout(output).replacement(force=force) as staging:
        whole = DecodeLayout(staging)
        for job, layout in holders.items():
            shutil.copyfile(layout.lattice_file(job), whole.lattice_file(job))
            shutil.copyfile(layout.costs_file(job), whole.costs_file(job))
        whole.finish(len(jobs), record)
    return record


def agree(part: Mapping[str, object], other: Mapping[str, object]) -> bool:
    """Two records of a search or an LM, in all that both tell. A checksum tells more than a name."""
    keys = {key for key in part.keys() & other.keys() if key != "checksum" or (part[key] and other[key])}
    if "checksum" in keys:
        keys.discard("lm")
    return all(json.dumps(part[key]) == json.dumps(other[key]) for key in keys)


def _same_rescoring(record: Mapping, other: Mapping) -> bool:
    inputs = {os.path.realpath(str(one["input"])) for one in (record, other)}
    ours, theirs = ([one["search"], *one["holds"]] for one in (record, other))
    return len(inputs) == 1 and len(ours) == len(theirs) and all(map(agree, ours, theirs))
