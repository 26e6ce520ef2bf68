"""A decode, wherever it is: a decode directory, a table of lattices, or N-best lists."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.decode_layout import LATTICES, RECORD
from kaldi_qlm.formats.lattices import Utterance, read_lattices, write_lattices
from kaldi_qlm.formats.nbest import are_hypotheses, by_utterance, could_be_hypothesis, only_linear, read_nbest_tables
from kaldi_qlm.formats.overwriting import files_behind, refuse_overwriting
from kaldi_qlm.formats.specifiers import is_specifier
from kaldi_qlm.formats.streams import Location, is_file
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.lattice.core import union

# The tables of nbest-to-linear, by the names that Kaldi's scripts give them.
_GRAPH_TABLES, _ACOUSTIC_TABLES = ("lm_cost", "lmwt.withlm"), ("ac_cost", "acwt")
_RECORDS_TO_TELL_NBEST = 200


class Entry(NamedTuple):
    """An utterance, and where it is from."""

    key: str
    lattice: Lattice
    file: str = ""
    job: int = 1

    @property
    def place(self) -> str:
        return f"{self.file}: utterance {self.key}" if self.file else f"utterance {self.key}"


class Decode:
    """An N-best list comes as one lattice with a path for each hypothesis.

    `holds_nbest` says whether a table's records are hypotheses; by default its first records tell.
    With `only_job`, the other jobs of a decode directory are left aside.
    """

    def __init__(self, location: Location, holds_nbest: bool | None = None, only_job: int | None = None) -> None:
        self.location = location
        self.num_jobs, self.only_job = 1, only_job
        self.record: dict | None = None
        # The lattice files that a failed job has left out.
        self.missing: list[Path] = []
        self.holds_nbest = False
        self._jobs: dict[int, tuple[Location, Callable[[bool], Iterable[Utterance]]]] = {}
        if not (_names_directory(location) and Path(location).is_dir()):
            self._open_table(location, holds_nbest)
        elif (Path(location) / "words").is_file():
            self._open_nbest_tables(Path(location))
        else:
            self._open_directory(DecodeDirectory(location), only_job)
        if only_job and only_job > self.num_jobs:
            raise InputError(f"{location}: there is no job {only_job}; it has {self.num_jobs}")

    @classmethod
    def of(cls, source: "Location | Decode") -> "Decode":
        return source if isinstance(source, Decode) else cls(source)

    def rescored_origin(self) -> Path | None:
        """The directory of ours that these archives lie in, if they were not given as that directory."""
        files = () if self.record else files_behind([self.location])
        return next((file.parent for file in files if file.match(LATTICES) and file.with_name(RECORD).exists()), None)

    def entries(self, with_lm: bool = False) -> Iterator[Entry]:
        """Call once. `with_lm` adds the LM costs that a rescored directory records, as a column."""
        seen = set()
        for job, (file, read) in self._jobs.items():
            for key, lattice in read(with_lm):
                entry = Entry(key, lattice, str(file), job)
                if key in seen:
                    raise InputError(f"{entry.place}: this key comes a second time; keep one of the lattices")
                seen.add(key)
                yield entry
        if not seen and not self.only_job:
            raise InputError(f"{self.location}: there are no lattices in it")

    def find(self, key: str | None) -> Entry:
        """The utterance with this key, or failing that with the same in another case. Without a key, the first."""
        alike = None
        for entry in self.entries():
            if key is None or key == entry.key:
                return entry
            alike = entry if key.lower() == entry.key.lower() else alike
        if not alike:
            raise InputError(f"{self.location}: it has no utterance {key}")
        return alike

    def _open_directory(self, directory: DecodeDirectory, only_job: int | None) -> None:
        self.num_jobs, self.record = len(directory.jobs()), directory.record()
        for job in [only_job] if only_job else directory.jobs():
            if directory.has_job(job):
                self._jobs[job] = directory.lattice_file(job), partial(directory.read_job, job)
            else:
                self.missing.append(directory.lattice_file(job))

    def _open_table(self, location: Location, holds_nbest: bool | None) -> None:
        records, head = read_lattices(location), []
        for record in records:
            head.append(record)
            if len(head) == _RECORDS_TO_TELL_NBEST or not could_be_hypothesis(*record):
                break
        if holds_nbest is None:
            holds_nbest = bool(head) and could_be_hypothesis(*head[-1]) and are_hypotheses(head)
        if holds_nbest is None:
            raise InputError(
                f"{location}: '{head[0][0]}' could be an utterance, or a hypothesis in an N-best list; "
                "say which with --input lattices or --input nbest"
            )
        utterances: Iterable[Utterance] = chain(head, records)
        if holds_nbest:
            lists = by_utterance(only_linear(utterances, location), location)
            utterances = ((key, union(lattices)) for key, lattices in lists)
        self.holds_nbest, self._jobs[1] = holds_nbest, (location, lambda _: utterances)

    def _open_nbest_tables(self, directory: Path) -> None:
        def table(*names: str) -> Path | None:
            return next((directory / name for name in names if (directory / name).is_file()), None)

        graph, acoustic = table(*_GRAPH_TABLES), table(*_ACOUSTIC_TABLES)
        if not (graph and acoustic):
            raise InputError(f"{directory}: beside 'words', N-best tables need 'lm_cost' and 'ac_cost'")
        lists = read_nbest_tables(directory / "words", graph, acoustic, table("ali"))
        utterances = ((key, union([one.as_lattice() for one in hypotheses])) for key, hypotheses in lists)
        self.holds_nbest, self._jobs[1] = True, (directory / "words", lambda _: utterances)


def write_decode(output: Location, entries: Iterable[Entry], source: Decode, record: Mapping[str, object]) -> None:
    """Write a table, or a decode directory with the jobs of `source`. `record` may grow until the end."""
    refuse_overwriting([source.location], [output])
    if not _names_directory(output):
        write_lattices(output, (entry[:2] for entry in entries))
        return
    if source.only_job:
        DecodeDirectory(output).check_fits(source.only_job, record)
    with DecodeDirectory(output).replacement(source.only_job) as staging:
        directory = DecodeDirectory(staging)
        for job, group in groupby(entries, lambda entry: entry.job):
            directory.write_job(job, (entry[:2] for entry in group))
        directory.finish(source.num_jobs, record)


def _names_directory(location: Location) -> bool:
    return is_file(location) and not is_specifier(location)
