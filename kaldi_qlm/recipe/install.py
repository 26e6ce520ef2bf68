"""Copying files of ours among a user's own."""

from pathlib import Path

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.atomic import atomic_file
from kaldi_qlm.recipe import SCRIPTS


def install_scripts(recipe: Path, overwrite: bool = False) -> list[Path]:
    """Put the scripts in the recipe's `local/`, and give their paths."""
    if not any((recipe / name).exists() for name in ("path.sh", "utils")):
        raise InputError(f"{recipe}: there is no path.sh or utils/ here; name a recipe, such as egs/timit/s5")
    scripts = copy_files(SCRIPTS, recipe / "local", overwrite, "move them away, or pass --force to replace them")
    for script in scripts:
        if script.read_bytes().startswith(b"#!"):
            script.chmod(script.stat().st_mode | 0o111)
    return scripts


def copy_files(source: Path, destination: Path, overwrite: bool, remedy: str) -> list[Path]:
    """All or, if any is there already with other content, none."""
    files = sorted(file for file in source.rglob("*") if file.is_file())
    contents = {destination / file.relative_to(source): file.read_bytes() for file in files}
    differing = [str(path) for path, content in contents.items() if path.exists() and path.read_bytes() != content]
    if differing and not overwrite:
        raise InputError(f"these files are there already, with other content: {', '.join(differing)}; {remedy}")
    for path, content in contents.items():
        if not path.exists() or str(path) in differing:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_file(path) as stream:
                stream.write(content)
    return [*contents]
