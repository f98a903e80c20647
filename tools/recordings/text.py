"""Delimited text. Clean blocks go through a fast parser, and the rest cell by cell."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gearwarden.agent.protocol.waveform_file import TELEMETRY_TITLE
from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import cells
from gearwarden.tools.recordings.contents import (
    ENCODING_CURE,
    Contents,
    DamagedRecording,
    note,
    reading,
)
from gearwarden.tools.recordings.grid import open_grid
from gearwarden.tools.recordings.table_search import (
    HEAD_ROWS,
    Layout,
    find_layout,
    is_filler,
    is_footer,
)

BLOCK_CHARACTERS = 1 << 22
MAX_LINE = 1 << 20
FOOTER_CHARACTERS = 10_000  # a last block this short joins the one before, so a footer stays whole
SPACES = " "

_WHAT = "delimited text"
_HEAD_CHARACTERS = 1 << 24
_SMALL_BLOCK = 1 << 18  # below this, NumPy is done before Arrow has started its threads
_DELIMITERS = "\t;|,"
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?: [(\[][^\s()\[\]]*[)\]])?')
_OPEN_CELL = re.compile(r'(^|[\t;|,]) *"([^"]|"")*$')
_CONTROL = re.compile(r"[\0-\x08]")
# Arduino's serial monitor notes when each line arrived, which is not when it was sampled.
_MONITOR_STAMP = re.compile(r"^\d\d:\d\d:\d\d\.\d{3} -> ", re.MULTILINE)
_TWO_NUMBERS = re.compile(r"\s*\d+\s+[+-]?\d+\s*")


def open_text(path: Path, settings: RecordingSettings) -> Contents:
    with reading(path, _WHAT), _open(path, settings) as file:
        head: list[str] = []
        size = 0
        while len(head) < HEAD_ROWS and size < _HEAD_CHARACTERS and (line := _line(file, path)):
            head.append(line)
            size += len(line)
        if not head:
            raise DamagedRecording(f"{path}: is empty")
        if len(_CONTROL.findall("".join(head[:20]))) > 2:
            raise DamagedRecording(
                f"{path}: is neither UTF-8 text nor a known kind of recording; if it is text, "
                + ENCODING_CURE
            )
        if head[0].startswith("LabVIEW Measurement") and path.suffix.lower() != ".gz":
            from gearwarden.tools.recordings.lvm import open_lvm

            return open_lvm(path, settings)
        is_stamped = any(map(_MONITOR_STAMP.match, head[-3:]))
        head = [_MONITOR_STAMP.sub("", line) for line in head] if is_stamped else head
        is_ours = head[0].startswith(TELEMETRY_TITLE.rstrip("0123456789"))
        if is_ours:
            if head[0].rstrip(",\n") != TELEMETRY_TITLE:
                raise InputError(f"{path}: was written by another version of gearwarden")
            settings = RecordingSettings()
        head = _with_cells_whole(head)
        delimiter = _find_delimiter(head, settings)
        rows = [_split(line, delimiter) for line in head]
        if len(head) < HEAD_ROWS and size < _HEAD_CHARACTERS and _has_channels_in_rows(rows):
            note(path, "is far wider than long, so each line is read as one channel")
            filled = [row for row in rows if not is_filler(row)]
            if len(set(map(len, filled))) > 1:
                raise DamagedRecording(f"{path}: its lines differ in length")
            return open_grid(path, _WHAT, list(zip(*filled, strict=True)), settings, "place")
        layout = find_layout(path, rows, settings, "," if delimiter == ";" else None)
        text = _Text(path, settings, delimiter, layout, layout.width, is_stamped)
        layout.settle_day_order(text.cells(), settings)
    return Contents(path, _WHAT, layout.columns, text.read, text.cells, is_ours)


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


def _open(path: Path, settings: RecordingSettings) -> io.TextIOWrapper:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=settings.encoding, errors="replace")
    return path.open(encoding=settings.encoding, errors="replace")


def _line(file: io.TextIOWrapper, path: Path) -> str:
    line = file.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise DamagedRecording(
            f"{path}: has a line of over {MAX_LINE:,} characters; a recording has a row for "
            "each sample and a column for each channel"
        )
    return line


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        line = re.sub(r"^\s*# +", "#", line) if "#" in line else line  # as NumPy heads a file
        plain = '"' not in line and "(" not in line and "[" not in line
        return line.split() if plain else [c.strip('"') for c in _SPACED_CELL.findall(line)]
    if '"' not in line:
        return line.rstrip("\n").split(delimiter)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_delimiter(head: list[str], settings: RecordingSettings) -> str:
    lines = list(islice((line for line in reversed(head) if re.search(r"\d", line)), 12))
    for delimiter in _DELIMITERS:
        rows = [_split(line, delimiter) for line in lines if delimiter in line]
        rows = [row for row in rows if len(row) > 1 and any(map(cells.is_measurement, row))]
        if not rows or 2 * len(rows) < len(lines):
            continue
        if delimiter == "," and _commas_mark_decimals(head, rows, settings):
            break
        return delimiter
    alone = sum(len(line.split()) == 1 or bool(cells.split_quantity(line)) for line in lines)
    is_one_column = 2 * alone > len(lines)
    return "\t" if is_one_column else SPACES


def _commas_mark_decimals(
    head: list[str], rows: list[list[str]], settings: RecordingSettings
) -> bool:
    """Whether lines such as "0,123" or "0,12 0,34" only look as if commas separate them."""
    if any(_TWO_NUMBERS.fullmatch(cell) for cell in rows[0]):
        return True
    if Counter(map(len, rows)).most_common(1)[0][0] != 2:
        return False
    if not all(re.fullmatch(r"\s*[+-]?\d+,\d+([eE][+-]?\d+)?\s*", ",".join(row)) for row in rows):
        return False
    words = [line for line in head[:50] if re.search(r"[^\W\deE]", line)]
    if words:
        return "," not in words[-1]
    return settings.decimal == "," or any(re.search(r",0\d|^-0,", line) for line in head)


@dataclass(frozen=True)
class _Text:
    path: Path
    settings: RecordingSettings
    delimiter: str
    layout: Layout
    width: int
    is_stamped: bool

    def read(self, positions: Sequence[int]) -> Iterator[Float64s]:
        with reading(self.path, _WHAT):
            for line_number, block in self._blocks():
                try:
                    yield self._parse_quickly(block, positions)
                except ValueError:
                    yield self._parse_slowly(block, line_number, positions)

    def cells(self) -> Iterator[list[str]]:
        with reading(self.path, _WHAT):
            for line_number, block in self._blocks():
                yield from (row for _, row in self._rows(block, line_number))

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """Whole lines of data, with the number of the first."""
        with _open(self.path, self.settings) as file:
            for _ in range(self.layout.first_row):
                _line(file, self.path)
            line_number = self.layout.first_row + 1
            block = self._next_block(file)
            while block:
                following = self._next_block(file)
                if len(following) < FOOTER_CHARACTERS:
                    block, following = self._without_footer(block + following), ""
                if block:
                    yield line_number, block
                if following:
                    line_number += int(np.count_nonzero(_bytes(block) == ord("\n")))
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
            row = _split(block[start:end], self.delimiter)
            if not is_footer(row, self.width):
                if block[end - 1] == "\n" or len(row) >= self._fewest_cells():
                    break
                note(self.path, "its last line was cut short, and is left out")
            end = start
        return block[:end]

    def _fewest_cells(self) -> int:
        """Remarks at the end of a row may be left off; its values may not."""
        columns = self.layout.columns[: self.width]
        return 1 + max(i for i, column in enumerate(columns) if column.kind != "text")

    def _rows(self, block: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        fewest, most = self._fewest_cells(), max(self.width, len(self.layout.columns))
        lines = io.StringIO(block)
        if self.delimiter == SPACES:
            numbered = ((i, _split(line, SPACES)) for i, line in enumerate(lines))
        else:
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
            numbered = ((reader.line_num - 1, row) for row in reader)
        for offset, row in numbered:
            if not self.layout.holds_data(row):
                continue
            if len(row) < fewest or (len(row) > most and "".join(row[most:]).strip()):
                raise DamagedRecording(
                    f"{self.path}, line {first_line + offset}: has {len(row)} cells where other "
                    f"lines have {self.width}"
                )
            yield first_line + offset, row

    def _parse_slowly(self, block: str, first_line: int, positions: Sequence[int]) -> Float64s:
        rows, decimals = list(self._rows(block, first_line)), self.layout.decimals
        for i in positions:  # a file may start with nothing but whole numbers
            decimals[i] = decimals[i] or cells.decimal_mark(r[i] for _, r in rows if i < len(r))
        values = [self.layout.numbers(row, number, positions) for number, row in rows]
        return np.array(values, dtype=np.float64).reshape(-1, len(positions))

    def _parse_quickly(self, block: str, positions: Sequence[int]) -> Float64s:
        """Raises ValueError at anything out of the ordinary."""
        columns = self.layout.columns
        marks = {self.layout.decimals[i] or "." for i in positions if columns[i].kind == "number"}
        if len(marks) > 1 or max(positions) >= self.width or "#" in block:
            raise ValueError
        decimal = marks.pop() if marks else "."
        values = None
        is_plain = decimal == "." and all(c.kind == "number" for c in columns[: self.width])
        if is_plain and (self.delimiter == SPACES or len(block) < _SMALL_BLOCK):
            with suppress(ValueError):
                values = _parse_with_numpy(block, self.delimiter, self.width)[:, positions]
        if values is None:
            if self.delimiter == SPACES:
                raise ValueError
            values = self._parse_with_arrow(block, positions, decimal)
        if np.isnan(values[:, 0]).any() and np.isnan(values).all(axis=1).any():
            raise ValueError  # perhaps a row of bare separators
        return values

    def _parse_with_arrow(self, block: str, positions: Sequence[int], decimal: str) -> Float64s:
        import pyarrow
        from pyarrow import csv as arrow_csv

        from gearwarden.tools.recordings.arrow import to_floats

        wanted = list(dict.fromkeys(positions))
        is_number = {i: self.layout.columns[i].kind == "number" for i in wanted}
        table = arrow_csv.read_csv(
            pyarrow.BufferReader(block.encode()),
            arrow_csv.ReadOptions(
                column_names=[str(i) for i in range(self.width)],
                use_threads=False,
                block_size=8 * BLOCK_CHARACTERS,
            ),
            arrow_csv.ParseOptions(delimiter=self.delimiter),
            arrow_csv.ConvertOptions(
                include_columns=[str(i) for i in wanted],
                column_types={str(i): "float64" if is_number[i] else "string" for i in wanted},
                decimal_point=decimal,
                null_values=cells.MISSING_SPELLINGS,
            ),
        )
        values = np.empty((table.num_rows, len(positions)))
        for place, position in enumerate(positions):
            column = table.column(str(position))
            values[:, place] = (
                to_floats(column) if is_number[position] else self._times(column, position)
            )
        return values

    def _times(self, column: Any, position: int) -> Any:
        from gearwarden.tools.recordings.arrow import iso_times

        times = iso_times(column) if len(column) > 5000 else None
        if times is None:
            return [self.layout.value(cell, position) for cell in column.to_pylist()]
        return times


@lru_cache(maxsize=1)  # a snapshot is parsed for its clock, and then again for its samples
def _parse_with_numpy(block: str, delimiter: str, width: int) -> Float64s:
    if block.isspace():
        raise ValueError
    values = np.loadtxt(io.StringIO(block), delimiter=delimiter.strip(SPACES) or None, ndmin=2)
    if values.shape[1] != width:
        raise ValueError
    return values


def _bytes(text: str) -> Any:
    return np.frombuffer(text.encode(), np.uint8)
