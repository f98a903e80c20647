"""A whole table in memory, for work on rows that are not a time series."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import Contents, DamagedRecording, require_legible
from gearwarden.tools.recordings.formats import open_contents
from gearwarden.tools.recordings.matching import Match, column_titles, find_column

MAX_VALUES = 50_000_000


@dataclass(frozen=True)
class Table:
    contents: Contents

    @property
    def path(self) -> Path:
        return self.contents.path

    def numeric(self) -> list[Match]:
        columns = enumerate(self.contents.columns)
        return [Match(i, column.unit) for i, column in columns if column.kind == "number"]

    def name(self, position: int) -> str:
        """The name without its unit, unless only the unit's brackets tell two columns apart."""
        names = [column.name for column in self.contents.columns]
        name = names[position]
        return name if name and names.count(name) == 1 else self.contents.title(position)

    def find(self, name: str) -> Match:
        if match := find_column(self.contents, name):
            return match
        for position, column in enumerate(self.contents.columns):
            if not column.name and name in (str(position + 1), self.contents.title(position)):
                return Match(position, column.unit)
        known = column_titles(self.contents) or "no header, so give a column's number"
        self.require_legible(column.label or "" for column in self.contents.columns)
        raise InputError(f"{self.path}: has no column {name!r}; it has {known}")

    def values(self, positions: list[int]) -> Float64s:
        """(rows, columns), with NaN for blanks."""
        blocks, size = [], 0
        for block in self.contents.read(positions):
            blocks.append(block)
            size += block.size
            if size > MAX_VALUES:
                raise InputError(f"{self.path}: holds over {MAX_VALUES:,} values")
        if not size:
            raise DamagedRecording(f"{self.path}: holds no rows")
        return np.concatenate(blocks, dtype=np.float64)

    def texts(self, positions: list[int]) -> list[list[str]] | None:
        """Cells as they were written, row by row; None where the format keeps only numbers."""
        if self.contents.cells is None:
            return None
        rows = [
            [_text(row[i]) if i < len(row) else "" for i in positions]
            for row in self.contents.cells()
        ]
        self.require_legible(cell for row in rows for cell in row)
        return rows

    def require_legible(self, texts: Iterable[str]) -> None:
        """For text that goes on into a result."""
        require_legible(self.path, texts)


def read_table(path: Path, settings: RecordingSettings | None = None) -> Table:
    return Table(open_contents(path, settings or RecordingSettings()))


def _text(cell: str | float) -> str:
    return cell.strip() if isinstance(cell, str) else f"{cell:.15g}"
