"""Maps that fold symbols before errors are counted, such as TIMIT's `phones.60-48-39.map`."""

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.streams import Location, read_fields


def read_phone_map(location: Location) -> dict[str, str | None]:
    """Each line's symbols become its last one. A symbol alone on a line, like TIMIT's `q`, is deleted."""
    folded: dict[str, str | None] = {}
    for number, fields in read_fields(location):
        if len(fields) > 3:
            raise InputError(f"{location}: line {number}: one to three symbols were expected, as in 'ao ao aa'")
        result = fields[-1] if len(fields) > 1 else None
        for symbol in fields[:-1] or fields:
            if folded.setdefault(symbol, result) != result:
                raise InputError(f"{location}: line {number}: an earlier line maps '{symbol}' to something else")
    if not folded:
        raise InputError(f"{location}: the map is empty")
    return folded
