"""Turns the files and folders that a user names into a list of recordings."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import listing
from gearwarden.tools.recordings.dates import time_in_name
from gearwarden.tools.recordings.formats import READER_OF_SUFFIX, open_contents

MAX_DEPTH = 8
_MOST_SERIES = 8

_log = logging.getLogger(__name__)
# Notes and licences bear these suffixes as often as data does.
_DOUBTFUL = ("", ".txt", ".log")
_ROW_OF_NUMBERS = re.compile(
    rb"^[^a-df-su-yA-DF-SU-Y]*\d[^a-df-su-yA-DF-SU-Y]*$|\d[,;\t] ?[-\d]"
    rb"|[xyzXYZ](?: ?[:=] *| +)-?\d|[:=] *-?\d+\.\d"  # a serial log's
)


def list_recordings(paths: Iterable[Path | str]) -> list[Path]:
    """In the order given. A folder's files come by the times in their names, or else in natural
    order (2 before 10). `read_history` also looks at the times inside them.
    """
    recordings = []
    for path in map(Path, paths):
        if path.is_dir():
            found = recordings_in(path)
            if not found:
                raise InputError(f"{path}: holds no recordings")
            times = {file: time for file in found if (time := time_in_name(file)) is not None}
            is_flat = len(times) == len(found) and len({file.parent for file in found}) == 1
            recordings += sorted(found, key=times.__getitem__) if is_flat else found
        elif path.exists():
            recordings.append(path)
        else:
            raise InputError(f"{path}: no such file or folder")
    return recordings


def recordings_in(folder: Path, depth: int = MAX_DEPTH, quietly: bool = False) -> list[Path]:
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not entry.name.startswith((".", "~$", "__MACOSX"))]
    entries.sort(key=lambda entry: _natural(entry.name))
    files = [Path(entry.path) for entry in entries if not entry.is_dir()]
    shapes = Counter(_without_digits(file) for file in files)
    found = [file for file in files if is_recording(file, shapes[_without_digits(file)] > 2)]
    found = _without_other_series(_without_companions(found))
    # A subfolder beside recordings is usually something else, such as "faulty" or "old".
    if not found and depth:
        inner = (Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False))
        return [file for sub in inner for file in recordings_in(sub, depth - 1, quietly)]
    taken = {file.name for file in found}
    if not quietly and (left := [entry.name for entry in entries if entry.name not in taken]):
        _log.info("%s: left out %s", folder, listing(left, 5))
    return found


def _without_companions(files: list[Path]) -> list[Path]:
    """Beside a numbered series of WAV files, labels.csv or summary.xlsx is no recording."""
    numbered = [file for file in files if re.search(r"\d", file.stem)]
    if len(numbered) < max(3, len(files) - len(numbered) + 1):
        return files
    suffixes = {file.suffix.lower() for file in numbered}
    return [file for file in files if file.suffix.lower() in suffixes]


def _without_other_series(files: list[Path]) -> list[Path]:
    """Beside acc_00001.csv and so on, temp_00001.csv may hold other sensors.

    With no names to go by, a different number of columns shows that.
    """
    sizes = Counter(map(_without_digits, files))
    if not 1 < len(sizes) <= _MOST_SERIES:
        return files
    (main, most), (_, next_most) = sizes.most_common(2)
    if most < 3 * next_most:
        return files
    firsts = {_without_digits(file): file for file in reversed(files)}
    widths = {series: _unnamed_width(file) for series, file in firsts.items()}
    if not widths[main]:
        return files
    return [file for file in files if widths[_without_digits(file)] in (None, widths[main])]


def _unnamed_width(file: Path) -> int | None:
    """Of a text table with no header; None for any other file, and for a damaged one."""
    if READER_OF_SUFFIX.get(file.suffix.lower(), "text").startswith("text"):
        with suppress(InputError):
            columns = open_contents(file, RecordingSettings()).columns
            return None if any(column.name for column in columns) else len(columns)
    return None


def is_recording(file: Path, is_in_series: bool = False) -> bool:
    suffix = file.suffix.lower()
    if suffix == ".gz":
        return READER_OF_SUFFIX.get(Path(file.stem).suffix.lower()) == "text.open_text"
    if suffix[1:].isdigit():  # named by its time or its number
        return True
    if suffix not in _DOUBTFUL:
        return suffix in READER_OF_SUFFIX
    if is_in_series:  # then a damaged one must be reported, not passed over
        return True
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        lines = stream.read(1 << 16).replace(b"\0", b"").splitlines()[-40:]  # UTF-16 has zeros
    lines = [line for line in lines if line.strip()]
    return 2 * sum(bool(_ROW_OF_NUMBERS.search(line[:200])) for line in lines) >= len(lines) > 0


def _without_digits(file: Path) -> str:
    return re.sub(r"\d+", "0", file.name)


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
