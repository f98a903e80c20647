"""Puts a history's files in the order of their times."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs

from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine
from gearwarden.tools.recordings.contents import SettingNeeded
from gearwarden.tools.recordings.dates import day_first_in_name, time_in_name
from gearwarden.tools.recordings.folders import list_recordings
from gearwarden.tools.recordings.stream import Recording, open_recording

# A file that is opened for its time stays open, up to this much of files in all.
_KEPT_BYTES = 50_000_000


class File(NamedTuple):
    path: Path
    opened: Callable[[], Recording]


def in_order_of_time(paths: Sequence[Path], machine: Machine, rate: float | None) -> list[File]:
    """Each folder is sorted. Folders and files are sorted among themselves unless they overlap."""
    groups = [list_recordings([path]) for path in paths]
    files = [file for group in groups for file in group]
    machine = _with_day_order(machine, files)
    openers: dict[Path, Callable[[], Recording]] = {
        file: partial(open_recording, file, machine, rate) for file in files
    }
    if len(files) > 1 and (times := _start_times(files, machine, openers)):
        groups = [sorted(group, key=times.__getitem__) for group in groups]
        by_time = sorted(groups, key=lambda group: times[group[0]])
        if all(times[a[-1]] <= times[b[0]] for a, b in pairwise(by_time)):
            groups = by_time
    return [File(file, openers[file]) for group in groups for file in group]


def _with_day_order(machine: Machine, files: list[Path]) -> Machine:
    """Beside 30-01-2026.csv, 02-03-2026.csv is of March."""
    if machine.recording.day_first is not None:
        return machine
    shown = {first for file in files if (first := day_first_in_name(file)) is not None}
    if len(shown) != 1 or all(map(time_in_name, files)):
        return machine
    recording = structs.replace(machine.recording, day_first=shown.pop())
    return structs.replace(machine, recording=recording)


def _start_times(
    files: list[Path], machine: Machine, openers: dict[Path, Callable[[], Recording]]
) -> dict[Path, float]:
    """Empty if unknown. A file with no time, or a damaged one, stays behind its neighbour."""
    named = {file: time_in_name(file, machine.recording.day_first) for file in files}
    if None not in named.values() and len(set(named.values())) == len(named):
        return {file: time or 0.0 for file, time in named.items()}
    kept = 0

    def start(file: Path) -> float | None:
        nonlocal kept
        try:
            recording = openers[file]()
        except InputError:  # reported in its turn
            return named[file]
        kept += file.stat().st_size
        if kept < _KEPT_BYTES:
            openers[file] = lambda: recording
        return recording.start_time

    # Thousands of files with no time are not all opened twice to learn that.
    is_timed = any(named.values()) or any(map(start, [*files[:2], *files[-2:]]))
    found = [start(file) if is_timed else None for file in files]
    if not all(found):
        found = _as_names_show(files, machine) or found
    if not any(found):
        return {}
    latest = next(filter(None, found), 0.0)
    return {file: (latest := time or latest) for file, time in zip(files, found, strict=True)}


def _as_names_show(files: list[Path], machine: Machine) -> list[float | None]:
    """Names such as 02-03-2026 give no date, but they give an order if both readings agree."""
    if machine.recording.day_first is not None or not all(time_in_name(f, True) for f in files):
        return []
    readings = [[time_in_name(file, first) for file in files] for first in (True, False)]
    one_way, other_way = (np.argsort(np.array(times), kind="stable") for times in readings)
    if (one_way != other_way).any():
        cause = f"{files[0]}: the order of these files depends on whether the day comes first"
        raise SettingNeeded(cause, "day_first", "true or false")
    return readings[0]
