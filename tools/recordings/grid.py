"""A table whose cells are all in memory, such as a sheet of a workbook."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import BLOCK_VALUES, Contents
from gearwarden.tools.recordings.rows import Row, is_footer
from gearwarden.tools.recordings.table_search import HEAD_ROWS, find_table


def open_grid(
    path: Path, what: str, rows: Sequence[Row], settings: RecordingSettings, row_word: str
) -> Contents:
    table = find_table(path, rows[:HEAD_ROWS], settings)
    table.row_word = row_word
    end = len(rows)
    while end > table.first_row and is_footer(rows[end - 1], table.width):
        end -= 1
    data = [index for index in range(table.first_row, end) if table.holds_data(rows[index])]

    def cells() -> Iterator[Row]:
        return (rows[index] for index in data)

    def read(positions: Sequence[int]) -> Iterator[Float64s]:
        step = max(1, BLOCK_VALUES // len(positions))
        for start in range(0, len(data), step):
            block = data[start : start + step]
            yield table.numbers([rows[i] for i in block], [i + 1 for i in block], positions)

    table.settle_day_order(cells(), settings)
    return Contents(path, what, table.columns, read, cells, table.value)
