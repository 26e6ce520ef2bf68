"""What is done to references and hypotheses before they are compared."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.streams import split_fields
from kaldi_qlm.formats.transcripts import Transcripts, unbracketed


@dataclass(frozen=True)
class Normaliser:
    """`<s>` and `</s>` are dropped. Then comes a filter, and then a map whose None deletes a symbol.

    A filter is a shell command such as `local/wer_ref_filter`, which reads and prints `key symbols` lines.
    """

    folding: Mapping[str, str | None] = field(default_factory=dict)
    reference_filter: str | None = None
    hypothesis_filter: str | None = None

    def references(self, transcripts: Transcripts) -> Transcripts:
        return self._normalised(transcripts, self.reference_filter)

    def hypotheses(self, transcripts: Transcripts) -> Transcripts:
        return self._normalised(transcripts, self.hypothesis_filter)

    def _normalised(self, transcripts: Transcripts, command: str | None) -> Transcripts:
        transcripts = _filtered({key: unbracketed(symbols) for key, symbols in transcripts.items()}, command)
        fold = self.folding.get
        return {key: [*filter(None, map(fold, symbols, symbols))] for key, symbols in transcripts.items()}


def _filtered(transcripts: Transcripts, command: str | None) -> Transcripts:
    if not command or not transcripts:
        return transcripts
    lines = "".join(f"{' '.join([key, *symbols])} \n" for key, symbols in transcripts.items())
    run = subprocess.run(["bash", "-o", "pipefail", "-c", command], input=lines.encode(), stdout=subprocess.PIPE)
    if run.returncode:
        raise InputError(f"the filter '{command}' failed with status {run.returncode}")
    rows = [fields for line in run.stdout.decode(errors="replace").split("\n") if (fields := split_fields(line))]
    if len(rows) != len(transcripts):
        raise InputError(f"the filter '{command}' must print one line, key first, for each that it reads")
    # By position, since a filter that changes case changes the keys too.
    filtered = {row[0]: row[1:] for row in rows}
    return (
        filtered
        if filtered.keys() == transcripts.keys()
        else dict(zip(transcripts, (row[1:] for row in rows), strict=True))
    )
