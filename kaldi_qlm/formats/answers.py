"""Tables of question, answer and label, as WikiQA and YahooQA come and as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.streams import Location, lines_of, open_text

_COLUMNS = "question", "answer", "label"
_SYNONYMS = {"sentence": "answer", "flag": "label", "questionid": "key", "qid": "key"}
_TRUTHS = {"true": "1", "false": "0"}
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_LAYOUT = "give question, answer and label in this order, or a header with these names"
_ROWS_TO_JUDGE_BY = 50

_Row = tuple[int, list[str]]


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
    questions: dict[str, Question] = {}
    with open_text(location) as text, located(location):
        lines = (f"{line}\n" for line in lines_of(text))
        for number, row in _named_rows(_rows(lines), _COLUMNS if labelled else _COLUMNS[:2]):
            question = questions.setdefault(row.get("key") or row["question"], Question(row["question"]))
            if question.text != row["question"]:
                raise InputError(f"line {number}: the ID '{row['key']}' was another question's; give each its own")
            question.answers.append(row["answer"])
            # Labels that are not needed are checked too, since other text there means that the columns are others.
            if row.get("label"):
                is_right = _is_right(row["label"], number)
                if labelled:
                    question.labels.append(is_right)
    # Only now, since a command that fails gives no rows either, and its own message says more.
    if not questions:
        raise InputError(f"{location}: there are no questions in it")
    if labelled and not any(question.is_contested for question in questions.values()):
        raise InputError(f"{location}: no question has both a right and a wrong answer; add some, labelled 1 and 0")
    return [*questions.values()]


def _is_right(label: str, number: int) -> bool:
    with suppress(ValueError):
        if (value := float(_TRUTHS.get(label.lower(), label))) in (0, 1):
            return bool(value)
    raise InputError(f"line {number}: the label is '{label[:40]}', not 0 or 1; {_LAYOUT}")


def _named_rows(rows: Iterator[_Row], needed: tuple[str, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    if not (head := [*islice(rows, _ROWS_TO_JUDGE_BY)]):
        return
    number, cells = head[0]
    # A header that lacks a column, or has another name for it, is still no question.
    names = _names(cells) if any(map(str.__eq__, map(str.lower, cells), _COLUMNS)) else _header(cells)
    if not names and (late := next((number for number, cells in head if _header(cells)), None)):
        raise InputError(f"line {late}: there are rows above this header; remove them")
    if names and (wrong := [name for name in needed if names.count(name) != 1]):
        raise InputError(f"line {number}: the header must name exactly one column '{wrong[0]}'")
    columns = names or _COLUMNS[: max(len(cells), len(needed))]
    for number, cells in chain(head, rows):
        # A header comes again where files were joined.
        if header := _header(cells):
            if header != names:
                raise InputError(f"line {number}: this header is not that of the rows above; make their columns agree")
            continue
        if len(cells) < len(columns) or any(cells[len(columns) :]):
            raise InputError(
                f"line {number}: there are {len(cells)} fields, not {len(columns)}; {_LAYOUT}, with tabs, commas or "
                "semicolons between them. Text can hold no tab, and needs quotes if it holds one of the others"
            )
        row = dict(zip(columns, cells, strict=False))
        if empty := [name for name in needed if not row[name]]:
            raise InputError(f"line {number}: the {empty[0]} is empty; fill it in, or remove the row")
        yield number, row


def _header(cells: list[str]) -> list[str] | None:
    """The columns' names, if this row is a header."""
    names = _names(cells)
    return names if "question" in names and "answer" in names else None


def _names(cells: list[str]) -> list[str]:
    plain = (cell.lower().replace(" ", "").replace("_", "") for cell in cells)
    return [_SYNONYMS.get(name, name) for name in plain]


def _rows(lines: Iterator[str]) -> Iterator[_Row]:
    """The line that each row ends on, and its cells with single spaces between their words."""
    head = [*islice(lines, _ROWS_TO_JUDGE_BY)]
    delimiter = _delimiter([*filter(str.strip, head)])
    # WikiQA's tab-separated files have stray quotes, so there a quote never reaches beyond its cell.
    tabs = delimiter == "\t"
    reader = csv.reader(
        chain(head, lines),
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
        remedy = "shorten this text" if tabs else "close each quote, and double those inside one"
        raise InputError(f"line {reader.line_num}: {error}; {remedy}") from None


def _delimiter(lines: list[str]) -> str:
    """A tab if the first row or most have one. Prose has commas and semicolons, but only one cuts rows evenly."""
    if not lines or "\t" in lines[0] or sum("\t" in line for line in lines) > len(lines) / 2:
        return "\t"

    def even_rows(delimiter: str) -> int:
        counts = [len(row) for row in csv.reader((line[:2000] for line in lines), delimiter=delimiter)]
        return counts.count(counts[0]) * (counts[0] > 1)

    return max(",;", key=even_rows)


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
