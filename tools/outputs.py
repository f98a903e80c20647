"""Writing results without harming what is already there."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gearwarden.agent.host.files import atomically
from gearwarden.models.errors import InputError

# Our own results are tables too. One that starts with these may be written again.
_RESULT_MARKS = (b"recording,time,seconds,", b",kte,kte_low,", b"\nsimulated-")


def check_output(path: Path, inputs: Iterable[Path | None] = (), overwrite: bool = False) -> None:
    """Refuse, before any long work, a path that cannot be written or that holds the user's data.

    An input is never replaced. Nor is any other recording or machine file, unless `overwrite`
    says that the user asked for it. `inputs` may be files or folders.
    """
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give a file name")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not path.is_file():
        return
    given = [one for one in inputs if one and one.exists()]
    if any(path.samefile(one) for one in given) or _is_read_from(path, given):
        raise InputError(f"{path}: is also an input, and would be overwritten")
    if not overwrite and (kind := _users_data(path.resolve())):
        raise InputError(
            f"{path}: exists and looks like {kind}, so it is not overwritten; "
            "choose another name, or delete it first"
        )


def _is_read_from(path: Path, inputs: Iterable[Path]) -> bool:
    from gearwarden.tools.recordings.folders import recordings_in

    folders = (folder for folder in inputs if folder.is_dir())
    files = (file for folder in folders for file in recordings_in(folder, quietly=True))
    return any(file.exists() and path.samefile(file) for file in files)


def _users_data(path: Path) -> str | None:
    from gearwarden.tools.recordings.folders import is_recording

    with path.open("rb") as file:
        start = file.read(1 << 14)
    if not start or any(mark in start for mark in _RESULT_MARKS):
        return None
    if path.suffix.lower() == ".toml":
        return "a machine file"
    return "a recording" if is_recording(path) else None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside `path`, which takes its place only if the block ends well."""
    if path.exists() and not path.is_file():
        yield path  # a pipe or a device
    else:
        with atomically(path.resolve()) as draft:
            yield draft
