"""Delimited text, a block of lines at a time.

A library splits a block of nothing but data. Any other block goes row by row, which can pass over
comments and say where a fault is. What a cell means is decided by TableCells alone.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gearwarden.agent.protocol.waveform_file import TELEMETRY_TITLE
from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import cells
from gearwarden.tools.recordings.contents import Contents, DamagedRecording, note, reading
from gearwarden.tools.recordings.decoding import find_encoding, open_as_text, refuse_binary
from gearwarden.tools.recordings.delimiters import (
    SPACES,
    find_delimiter,
    split_line,
)
from gearwarden.tools.recordings.grid import open_grid
from gearwarden.tools.recordings.printed_lines import is_serial_log
from gearwarden.tools.recordings.rows import is_filler, is_footer
from gearwarden.tools.recordings.table_cells import TableCells
from gearwarden.tools.recordings.table_search import HEAD_ROWS, find_table

BLOCK_CHARACTERS = 1 << 22
MAX_LINE = 1 << 20
FOOTER_CHARACTERS = 10_000  # a last block this short joins the one before, so a footer stays whole
# Arrow parses twice as fast as NumPy, which makes up for loading it after this many characters.
ARROW_PAYS_AFTER = 8_000_000
SMALLEST_FOR_ARROW = 1 << 18

_WHAT = "delimited text"
_HEAD_CHARACTERS = 1 << 24
_FEW_COLUMNS = 6  # so few are all parsed, and kept for the next reading
_OPEN_CELL = re.compile(r'(^|[\t;|,]) *"([^"]|"")*$')
# Arduino's serial monitor notes when each line arrived, which is not when it was sampled.
_MONITOR_STAMP = re.compile(r"^(?:\d\d:\d\d:\d\d\.\d{3} ->|\[[\d :.-]{8,26}\]) ", re.MULTILINE)

_large_text_seen = 0  # in all files so far, since a folder of them pays for Arrow as one would


def open_text(path: Path, settings: RecordingSettings) -> Contents:
    with reading(path, _WHAT):
        encoding = find_encoding(path, settings)
        head, is_whole = _read_head(path, encoding)
        if head[0].startswith("LabVIEW Measurement") and path.suffix.lower() != ".gz":
            from gearwarden.tools.recordings.lvm import open_lvm

            return open_lvm(path, settings)
        is_stamped = any(map(_MONITOR_STAMP.match, head[-3:]))
        head = [_MONITOR_STAMP.sub("", line) for line in head] if is_stamped else head
        if is_ours := _is_ours(path, head[0]):
            settings = RecordingSettings()
        elif is_serial_log(head):
            from gearwarden.tools.recordings.serial_log import open_serial_log

            return open_serial_log(path, _unstamped_blocks(path, encoding))
        head = _with_cells_whole(head)
        delimiter = find_delimiter(head, settings)
        rows = [split_line(line, delimiter) for line in head]
        if is_whole and _has_channels_in_rows(rows):
            return _open_turned(path, rows, settings)
        table = find_table(path, rows, settings, "," if delimiter == ";" else None)
        text = _Text(path, encoding, delimiter, table, is_stamped)
        table.settle_day_order(text.cells(), settings)
    return Contents(path, _WHAT, table.columns, text.read, text.cells, table.value, is_ours)


def _read_head(path: Path, encoding: str) -> tuple[list[str], bool]:
    """The first lines, and whether they are all."""
    head: list[str] = []
    size = 0
    with open_as_text(path, encoding) as file:
        while text := file.read(1 << 13):
            if not head:
                refuse_binary(path, text)
            text += _line(file, path)
            head += io.StringIO(text).readlines()
            size += len(text)
            if len(head) >= HEAD_ROWS or size > _HEAD_CHARACTERS:
                return head[:HEAD_ROWS], False
    if not head:
        raise DamagedRecording(f"{path}: is empty")
    return head, True


def _is_ours(path: Path, first_line: str) -> bool:
    if not first_line.startswith(TELEMETRY_TITLE.rstrip("0123456789")):
        return False
    if first_line.rstrip(",\n") != TELEMETRY_TITLE:
        raise InputError(f"{path}: was written by another version of gearwarden")
    return True


def _unstamped_blocks(path: Path, encoding: str) -> Iterator[str]:
    with open_as_text(path, encoding) as file:
        while block := file.read(1 << 18) + _line(file, path):
            yield _MONITOR_STAMP.sub("", block)


def _with_cells_whole(head: list[str]) -> list[str]:
    """Joins a quoted cell that runs over several lines. Empty lines keep the numbering."""
    lines = list(head)
    for first, line in enumerate(lines):
        if line.count('"') % 2 and _OPEN_CELL.search(line):
            following = range(first + 1, min(first + 100, len(lines)))
            last = next((i for i in following if lines[i].count('"') % 2), first)
            joined = " ".join(part.rstrip("\n") for part in lines[first : last + 1])
            lines[first : last + 1] = [joined + "\n", *"\n" * (last - first)]
    return lines


def _has_channels_in_rows(rows: list[list[str]]) -> bool:
    """As MATLAB and Fortran users often save a matrix. No plant logs so much so briefly."""
    is_wide = len(rows[0]) >= max(200, 4 * len(rows))
    return is_wide and all(map(cells.is_number, rows[0][1:20]))


def _open_turned(path: Path, rows: list[list[str]], settings: RecordingSettings) -> Contents:
    note(path, "is far wider than long, so each line is read as one channel")
    filled = [row for row in rows if not is_filler(row)]
    if len(set(map(len, filled))) > 1:
        raise DamagedRecording(f"{path}: its lines differ in length")
    return open_grid(path, _WHAT, list(zip(*filled, strict=True)), settings, "place")


def _line(file: io.TextIOWrapper, path: Path) -> str:
    line = file.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise DamagedRecording(
            f"{path}: has a line of over {MAX_LINE:,} characters; a recording has a row for "
            "each sample and a column for each channel"
        )
    return line


@dataclass(frozen=True)
class _Text:
    path: Path
    encoding: str
    delimiter: str
    table: TableCells
    is_stamped: bool

    def read(self, positions: Sequence[int]) -> Iterator[Float64s]:
        with reading(self.path, _WHAT):
            for first_line, block in self._blocks():
                values = self._by_columns(block, positions)
                if values is None:
                    found = list(self._rows(block, first_line))
                    rows, numbers = [row for _, row in found], [number for number, _ in found]
                    values = self.table.numbers(rows, numbers, positions)
                yield values

    def cells(self) -> Iterator[list[str]]:
        with reading(self.path, _WHAT):
            for line_number, block in self._blocks():
                yield from (row for _, row in self._rows(block, line_number))

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """Whole lines of data, with the number of the first."""
        with open_as_text(self.path, self.encoding) as file:
            for _ in range(self.table.first_row):
                _line(file, self.path)
            line_number = self.table.first_row + 1
            block = self._next_block(file)
            while block:
                following = self._next_block(file)
                if len(following) < FOOTER_CHARACTERS:
                    block, following = self._without_footer(block + following), ""
                if block:
                    yield line_number, block
                if following:
                    line_number += _count_lines(block)
                block = following

    def _next_block(self, file: io.TextIOWrapper) -> str:
        block = file.read(BLOCK_CHARACTERS) + _line(file, self.path)
        if '"' in block and block.count('"') % 2:  # a quoted cell runs on to the next line
            for line in islice(iter(lambda: _line(file, self.path), ""), 100):
                block += line
                if line.count('"') % 2:
                    break
        return _MONITOR_STAMP.sub("", block) if self.is_stamped else block

    def _without_footer(self, block: str) -> str:
        end = len(block)
        while end:
            start = block.rfind("\n", 0, end - 1) + 1
            row = split_line(block[start:end], self.delimiter)
            if not is_footer(row, self.table.width):
                if block[end - 1] == "\n" or len(row) >= self._fewest_cells():
                    break
                note(self.path, "its last line was cut short, and is left out")
            end = start
        return block[:end]

    def _fewest_cells(self) -> int:
        """Remarks at the end of a row may be left off; its values may not."""
        columns = self.table.columns[: self.table.width]
        return 1 + max(i for i, column in enumerate(columns) if column.kind != "text")

    def _rows(self, block: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        fewest, most = self._fewest_cells(), max(self.table.width, len(self.table.columns))
        lines = io.StringIO(block)
        if self.delimiter == SPACES:
            numbered = ((i, split_line(line, SPACES)) for i, line in enumerate(lines))
        else:
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
            numbered = ((reader.line_num - 1, row) for row in reader)
        for offset, row in numbered:
            if not self.table.holds_data(row):
                continue
            if len(row) < fewest or (len(row) > most and "".join(row[most:]).strip()):
                raise DamagedRecording(
                    f"{self.path}, line {first_line + offset}: has {len(row)} cells where other "
                    f"lines have {self.table.width}"
                )
            yield first_line + offset, row

    def _by_columns(self, block: str, positions: Sequence[int]) -> Float64s | None:
        """The quick way, for a block of nothing but data. None sends it row by row."""
        if max(positions) >= self.table.width or "#" in block:
            return None
        values = None
        with suppress(ValueError, InputError):
            if self.delimiter != SPACES and _is_worth_arrow(self.path, block):
                from gearwarden.tools.recordings.arrow import parse_block

                values = parse_block(block, self.delimiter, self.table, positions)
            else:
                values = self._with_numpy(block, positions)
        # A row with no value may be one of bare separators, which is no sample.
        if values is None or (np.isnan(values[:, 0]).any() and np.isnan(values).all(axis=1).any()):
            return None
        return values

    def _with_numpy(self, block: str, positions: Sequence[int]) -> Float64s:
        """NumPy reads plain numbers itself, and hands over other cells as they are."""
        table = self.table
        is_small = len(block) < SMALLEST_FOR_ARROW or table.width <= _FEW_COLUMNS
        types = []
        for i, column in enumerate(table.columns[: table.width]):
            is_plain = column.kind == "number" and table.decimals[i] != "," and i not in table.empty
            is_read = i in positions or (is_plain and is_small)
            types.append(("f8" if is_plain else "O") if is_read else "U1")
        try:
            found = (_loaded_once if is_small else _load)(block, self.delimiter, tuple(types))
        except ValueError:  # a blank cell, perhaps
            types = ["O" if i in positions else "U1" for i in range(table.width)]
            found = _load(block, self.delimiter, tuple(types))
        values = np.empty((len(found), len(positions)))
        for place, i in enumerate(positions):
            read = found[f"f{i}"]
            if types[i] == "O":
                read = table.column_numbers(read.tolist(), range(len(found)), i)
            values[:, place] = read
        return values


def _load(block: str, delimiter: str, types: tuple[str, ...]) -> NDArray[Any]:
    if block.isspace():
        raise ValueError
    return np.loadtxt(
        block.split("\n"),
        [(f"f{i}", kind) for i, kind in enumerate(types)],
        comments=None,
        delimiter=delimiter.strip(SPACES) or None,
        quotechar='"',
        ndmin=1,
    )


# A snapshot is parsed for its clock, and then again for its samples.
_loaded_once = lru_cache(maxsize=1)(_load)


def _is_worth_arrow(path: Path, block: str) -> bool:
    global _large_text_seen
    if len(block) < SMALLEST_FOR_ARROW:
        return False
    _large_text_seen += len(block)
    pays = max(_large_text_seen, path.stat().st_size) >= ARROW_PAYS_AFTER
    return pays and find_spec("pyarrow") is not None  # a gateway has none


def _count_lines(block: str) -> int:
    return int(np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord("\n")))
