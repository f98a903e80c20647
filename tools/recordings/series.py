"""A file as a time series: a row for each moment, a column for each signal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gearwarden.models.arrays import Floats
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.axes import refuse_spectrum
from gearwarden.tools.recordings.contents import Contents
from gearwarden.tools.recordings.formats import open_contents
from gearwarden.tools.recordings.long_tables import widened

_OVER_RANGE = 9.89e37  # instruments write 9.9e37 for a value beyond their range, or "Infinity"


def open_series(path: Path, settings: RecordingSettings) -> Contents:
    contents = open_contents(path, settings)
    refuse_spectrum(contents)
    if contents.cells is None or contents.is_ours:
        return contents
    table = widened(contents, settings) or contents

    def read(positions: Sequence[int]) -> Iterator[Floats]:
        for block in table.read(positions):
            is_over = np.abs(block) > _OVER_RANGE
            yield np.where(is_over, np.nan, block) if is_over.any() else block

    return replace(table, read=read)
