"""Several recordings read as one machine's history, with progress."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gearwarden.models.machine.description import Machine
from gearwarden.tools.progress import progress
from gearwarden.tools.recordings.stream import (
    Chunk,
    DamagedRecording,
    list_recordings,
    open_recording,
)


def read_history(
    machine: Machine,
    rate: float | None,
    paths: Sequence[Path],
    description: str,
    on_damage: Callable[[DamagedRecording], None] | None = None,
) -> Iterator[tuple[Path, bool, Chunk]]:
    """Each chunk with its file, and whether it is that file's first.

    Given `on_damage`, a damaged file is passed to it and the rest are still read.
    """
    files = list_recordings(paths)
    unit = " s of signal" if rate else " rows"
    with progress(description, unit=unit, unit_scale=True) as bar:
        for number, path in enumerate(files, 1):
            bar.set_postfix_str(f"file {number} of {len(files)}", refresh=False)
            try:
                for i, chunk in enumerate(open_recording(path, machine, rate).chunks()):
                    yield path, i == 0, chunk
                    bar.update(len(chunk.samples) / (rate or 1))
            except DamagedRecording as damage:
                if on_damage is None:
                    raise
                on_damage(damage)
