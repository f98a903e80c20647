"""Writing results without harming what is already there."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gearwarden.agent.host.files import atomically
from gearwarden.models.errors import InputError


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, a path that cannot be written or that is an input."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give a file name")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise InputError(f"{path}: is also an input, and would be overwritten")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside `path`, which takes its place only if the block ends well."""
    if path.exists() and not path.is_file():
        yield path  # a pipe or a device
    else:
        with atomically(path.resolve()) as draft:
            yield draft
