"""Kaldi's table specifiers, such as `ark:gunzip -c lat.1.gz |` and `ark,t:-`."""

from dataclasses import dataclass

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.streams import Location

# Hints about sorting, flushing and prefetching change nothing for one sequential pass. Nor does `p`,
# which would let a damaged record vanish without a word.
_OPTIONS = {"ark", "scp", "t", "b", "bg", "f", "nf", "o", "no", "p", "np", "s", "ns", "cs", "ncs"}


@dataclass(frozen=True)
class Specifier:
    """`archive` and `script` are extended filenames. Writing with `ark,scp:` gives both."""

    archive: Location | None
    script: Location | None = None
    text: bool = False


def is_specifier(name: Location) -> bool:
    """Whether the name starts like `ark:` or `scp,p:`."""
    return isinstance(name, str) and ":" in name and bool({"ark", "scp"} & set(_options(name)))


def parse_specifier(name: Location) -> Specifier:
    """Anything that is not a specifier is the extended filename of an archive."""
    if not is_specifier(name):
        return Specifier(name)
    options, location = _options(str(name)), str(name).split(":", 1)[1]
    if unknown := sorted(set(options) - _OPTIONS):
        raise InputError(f"{name}: '{unknown[0]}' is not an option of Kaldi's specifiers")
    if "ark" not in options:
        return Specifier(None, location, "t" in options)
    if "scp" not in options:
        return Specifier(location or "-", None, "t" in options)
    archive, _, script = location.partition(",")
    if not script:
        raise InputError(f"{name}: two files are needed, as in ark,scp:lat.ark,lat.scp")
    return Specifier(archive, script, "t" in options)


def _options(name: str) -> list[str]:
    return [option.strip() for option in name.split(":", 1)[0].split(",")]
