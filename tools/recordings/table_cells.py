"""Turns the cells of a table into numbers, once its columns are known."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from gearwarden.kernels.units import conversion
from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import cells, dates
from gearwarden.tools.recordings.cells import Cell, is_missing
from gearwarden.tools.recordings.contents import Column, DamagedRecording, SettingNeeded
from gearwarden.tools.recordings.rows import Row, cell_kind, is_filler


@dataclass
class TableCells:
    path: Path
    first_row: int  # of the data, from 0
    width: int  # cells in a usual row
    columns: list[Column]
    decimals: list[str | None]
    day_first: bool = False
    row_word: str = "line"
    # Empty as far as we have looked, so perhaps a column for remarks, which are no damage.
    empty: frozenset[int] = frozenset()
    heading: Sequence[Row] = ()

    def holds_data(self, row: Row) -> bool:
        """Loggers repeat their header when they restart, and so do files joined end to end."""
        return not is_filler(row) and row not in self.heading

    def numbers(
        self, rows: Sequence[Row], row_numbers: Sequence[int], positions: Sequence[int]
    ) -> Float64s:
        """(rows, chosen columns). The error names the cell that is no number."""
        values = np.empty((len(rows), len(positions)))
        for place, position in enumerate(positions):
            column = [row[position] if position < len(row) else "" for row in rows]
            values[:, place] = self.column_numbers(column, row_numbers, position)
        return values

    def column_numbers(
        self, column: Sequence[Cell], row_numbers: Sequence[int], position: int
    ) -> Float64s:
        # A file may start with nothing but whole numbers, which show no decimal mark.
        if self.columns[position].kind == "number":
            self.decimals[position] = self.decimals[position] or cells.decimal_mark(column)
            with suppress(ValueError):
                return cells.plain_numbers(column, self.decimals[position])
        elif self.columns[position].kind == "date":
            with suppress(ValueError, TypeError):
                return dates.iso_times(cast(Sequence[str], column))
        values = np.empty(len(column))
        for index, cell in enumerate(column):
            try:
                values[index] = self.value(cell, position)
            except ValueError as error:
                raise self._refusal(cell, position, row_numbers[index], error) from None
        return values

    def value(self, cell: Cell, position: int) -> float:
        kind = self.columns[position].kind
        if position in self.empty and cell_kind(cell) != "number":
            return math.nan
        if kind not in ("date", "clock"):
            try:
                return cells.parse_number(cell, self.decimals[position])
            except ValueError:
                quantity, unit = cells.split_quantity(cell), self.columns[position].unit
                if not (quantity and unit):
                    raise
            scale, offset = conversion(quantity[1], unit)
            return cells.parse_number(quantity[0], self.decimals[position]) * scale + offset
        if is_missing(cell):
            return math.nan
        if kind == "clock":
            return dates.parse_clock(str(cell))
        return dates.parse_date(str(cell), self.day_first)

    def settle_day_order(self, rows: Iterable[Row], settings: RecordingSettings) -> None:
        """Decide what 01/02/2026 means, or mark the column as ambiguous."""
        date, clock = (
            next((i for i, column in enumerate(self.columns) if column.kind == kind), None)
            for kind in ("date", "clock")
        )
        if date is None or settings.day_first is not None:
            self.day_first = bool(settings.day_first)
            return
        stamps = (
            (str(row[date]), "" if clock is None else str(row[clock]))
            for row in rows
            if max(date, clock or 0) < len(row) and dates.is_date(row[date])
        )
        self.day_first, doubtful = dates.day_order(stamps, dates.time_in_name(self.path))
        self.columns[date] = replace(self.columns[date], ambiguous=doubtful)

    def _refusal(self, cell: Cell, position: int, row_number: int, error: ValueError) -> InputError:
        column = self.columns[position]
        place = f"{self.path}, {self.row_word} {row_number}, column {column.name or position + 1!r}"
        shown = repr(str(cell).strip()[:40])
        if isinstance(error, cells.AmbiguousNumber):
            cause = f"{place}: the comma in {shown} could mark decimals or thousands"
            return SettingNeeded(cause, "decimal", '"," or "."')
        wanted = {"date": "a date", "clock": "a time of day"}.get(column.kind, "a number")
        if cells.split_quantity(cell):
            wanted += f" in {column.unit}" if column.unit else "; put the unit in the header"
        return DamagedRecording(f"{place}: {shown} is not {wanted}")
