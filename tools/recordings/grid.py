"""A table whose cells are all in memory, such as a sheet of a workbook."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import BLOCK_VALUES, Contents
from gearwarden.tools.recordings.table_search import HEAD_ROWS, Row, find_layout, is_footer


def open_grid(
    path: Path, what: str, rows: Sequence[Row], settings: RecordingSettings, row_word: str
) -> Contents:
    layout = find_layout(path, rows[:HEAD_ROWS], settings)
    layout.row_word = row_word
    end = len(rows)
    while end > layout.first_row and is_footer(rows[end - 1], layout.width):
        end -= 1
    data = [index for index in range(layout.first_row, end) if layout.holds_data(rows[index])]

    def cells() -> Iterator[Row]:
        return (rows[index] for index in data)

    def read(positions: Sequence[int]) -> Iterator[Float64s]:
        step = max(1, BLOCK_VALUES // len(positions))
        for start in range(0, len(data), step):
            block = data[start : start + step]
            yield np.array([layout.numbers(rows[i], i + 1, positions) for i in block], np.float64)

    layout.settle_day_order(cells(), settings)
    return Contents(path, what, layout.columns, read, cells)
