"""Several recordings read as one machine's history, with progress."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gearwarden.models.machine.description import Machine
from gearwarden.tools.progress import progress
from gearwarden.tools.recordings.order import in_order_of_time
from gearwarden.tools.recordings.stream import Block, DamagedRecording


def read_history(
    machine: Machine,
    rate: float | None,
    paths: Sequence[Path],
    description: str,
    on_damage: Callable[[DamagedRecording], None] | None = None,
) -> Iterator[tuple[Path, bool, Block]]:
    """Each block with its file, and whether it is that file's first. Files come oldest first.

    Given `on_damage`, a damaged file is passed to it and the rest are still read.
    """
    files = in_order_of_time(paths, machine, rate)
    unit = " s of signal" if rate else " rows"
    with progress(description, unit=unit, unit_scale=True) as bar:
        for number, (path, opened) in enumerate(files, 1):
            bar.set_postfix_str(f"file {number} of {len(files)}", refresh=False)
            try:
                for i, block in enumerate(opened().blocks()):
                    yield path, i == 0, block
                    bar.update(len(block.samples) / (rate or 1))
            except DamagedRecording as damage:
                if on_damage is None:
                    raise
                on_damage(damage)
