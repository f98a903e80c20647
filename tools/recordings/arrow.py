"""Arrow columns as NumPy arrays. Arrow's own conversion would import pandas, which is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow

from gearwarden.models.arrays import Float64s
from gearwarden.tools.recordings.cells import MISSING_SPELLINGS
from gearwarden.tools.recordings.table_cells import TableCells

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def parse_block(
    block: str, delimiter: str, table: TableCells, positions: Sequence[int]
) -> Float64s:
    """The chosen columns of whole lines of text. Raises ValueError at anything unusual."""
    from pyarrow import csv

    is_number = {i: table.columns[i].kind == "number" for i in positions}
    (decimal,) = {table.decimals[i] or "." for i in positions if is_number[i]} or {"."}
    parsed = csv.read_csv(
        pyarrow.BufferReader(block.encode()),
        csv.ReadOptions(
            column_names=[str(i) for i in range(table.width)],
            use_threads=False,
            block_size=1 << 25,
        ),
        csv.ParseOptions(delimiter=delimiter),
        csv.ConvertOptions(
            include_columns=[str(i) for i in is_number],
            column_types={str(i): "float64" if is_number[i] else "string" for i in is_number},
            decimal_point=decimal,
            null_values=MISSING_SPELLINGS,
        ),
    )
    values = np.empty((parsed.num_rows, len(positions)))
    for place, position in enumerate(positions):
        column = parsed.column(str(position))
        numbers = to_floats(column) if is_number[position] else iso_times(column)
        if numbers is None:
            numbers = np.array([table.value(cell, position) for cell in column.to_pylist()])
        values[:, place] = numbers
    return values


def to_floats(column: Any) -> Float64s:
    """Numbers as they are, times in seconds, and NaN for nulls."""
    divisor = _PER_SECOND.get(getattr(column.type, "unit", ""), 1.0)
    if pyarrow.types.is_temporal(column.type):
        column = column.cast(pyarrow.int64())
    if column.type != pyarrow.float64():
        column = column.cast(pyarrow.float64(), safe=False)
    parts = [_chunk_to_floats(chunk) for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    values = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])
    return values if divisor == 1 else values / divisor


def iso_times(column: Any) -> Float64s | None:
    """Unix seconds, if every cell of the text column is an ISO 8601 time."""
    for zone in (None, "UTC"):
        try:
            # A failing cast is slow, so try it on one cell first.
            column.slice(0, 1).cast(pyarrow.timestamp("ns", zone))
            return to_floats(column.cast(pyarrow.timestamp("ns", zone)))
        except pyarrow.ArrowInvalid:
            continue
    return None


def _chunk_to_floats(chunk: Any) -> Float64s:
    validity, data = chunk.buffers()
    rows = slice(chunk.offset, chunk.offset + len(chunk))
    values = np.frombuffer(data, np.float64, rows.stop)[rows]
    if not chunk.null_count:
        return values
    present = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return np.where(present, values, np.nan)
