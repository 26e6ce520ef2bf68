"""Tables of question, answer and label, as WikiQA and YahooQA come and as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.streams import Location, open_input

_COLUMNS = "question", "answer", "label"
_SYNONYMS = {"sentence": "answer", "flag": "label", "questionid": "key", "qid": "key"}
_LABEL = re.compile(r"(?P<right>true|1(\.0*)?)|false|0(\.0*)?", re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_LAYOUT = "give question, answer and label in this order, or a header with these names"


@dataclass(frozen=True)
class Question:
    text: str
    answers: list[str] = field(default_factory=list)
    # Whether each answer is right; empty if the table was read without labels.
    labels: list[bool] = field(default_factory=list)

    @property
    def is_contested(self) -> bool:
        """Whether it has both a right and a wrong answer. If not, every ranking is as good as another."""
        return any(self.labels) and not all(self.labels)


def read_questions(location: Location, labelled: bool = True) -> list[Question]:
    """Rows belong together by their question ID if there is one, or else by their question."""
    with open_input(location) as stream:
        content = stream.read()
    questions: dict[str, Question] = {}
    with located(location):
        for number, row in _named_rows(_decoded(content), _COLUMNS if labelled else _COLUMNS[:2]):
            question = questions.setdefault(row.get("key") or row["question"], Question(row["question"]))
            if question.text != row["question"]:
                raise InputError(f"line {number}: the ID '{row['key']}' was another question's; give each its own")
            question.answers.append(row["answer"])
            # Labels that are not needed are checked too, since other text there means that the columns are others.
            if row.get("label"):
                if not (label := _LABEL.fullmatch(row["label"])):
                    raise InputError(f"line {number}: the label is '{row['label'][:40]}', not 0 or 1; {_LAYOUT}")
                if labelled:
                    question.labels.append(bool(label["right"]))
        if not questions:
            raise InputError("there are no questions in it")
        if labelled and not any(question.is_contested for question in questions.values()):
            raise InputError("no question has both a right and a wrong answer; add wrong ones, with the label 0")
    return [*questions.values()]


def _decoded(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeError:
        raise InputError("this is not UTF-8 text; convert it with iconv") from None


def _named_rows(text: str, needed: tuple[str, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    names: list[str] = []
    for number, cells in _rows(text):
        header = [_SYNONYMS.get(name, name) for name in (re.sub(r"[ _]", "", cell.lower()) for cell in cells)]
        # A header comes again where files were joined.
        if "question" in header and "answer" in header and (not names or header == names):
            names = header
            if wrong := [name for name in needed if names.count(name) != 1]:
                raise InputError(f"line {number}: the header must name exactly one column '{wrong[0]}'")
            continue
        names = names or [*_COLUMNS[: max(len(cells), len(needed))]]
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise InputError(
                f"line {number}: there are {len(cells)} fields, not {len(names)}; {_LAYOUT}, "
                "with tabs, commas or semicolons between them, and quotes around text that has those"
            )
        row = dict(zip(names, cells, strict=False))
        if empty := [name for name in needed if not row[name]]:
            raise InputError(f"line {number}: the {empty[0]} is empty; fill it in, or remove the row")
        yield number, row


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """The line that each row ends on, and its cells with single spaces between their words."""
    delimiter = _delimiter(text)
    # WikiQA's tab-separated files have stray quotes, so there a quote never reaches beyond its cell.
    tabs = delimiter == "\t"
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quotechar=None if tabs else '"',
        quoting=csv.QUOTE_NONE if tabs else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for row in reader:
            cells = [" ".join((_unquoted(cell) if tabs else cell).split()) for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}; close each quote, and double those inside one") from None


def _delimiter(text: str) -> str:
    """A tab if the first row has one. Prose has commas and semicolons, but only one of them cuts rows evenly."""
    lines = text.lstrip().splitlines(keepends=True)[:50]
    if not lines or "\t" in lines[0]:
        return "\t"

    def even_rows(delimiter: str) -> int:
        counts = [len(row) for row in csv.reader((line[:2000] for line in lines), delimiter=delimiter)]
        return counts.count(counts[0]) * (counts[0] > 1)

    return max(",;", key=even_rows)


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
