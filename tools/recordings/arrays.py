"""NumPy and Parquet files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gearwarden.models.arrays import Floats
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import (
    BLOCK_VALUES,
    MAX_COLUMNS,
    Column,
    Contents,
    Kind,
    reading,
    side_by_side,
    spectrum_error,
)
from gearwarden.tools.recordings.dates import is_date
from gearwarden.tools.recordings.labels import clean_unit, rate_among, split_label

_NPY = "a NumPy array of numbers"
_PARQUET = "a Parquet file"


def _mapped(path: Path) -> Any:
    array: Any = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.names:
        return array.reshape(-1)
    array = array.reshape(-1, 1) if array.ndim < 2 else array
    return array.T if array.shape[0] < array.shape[1] else array  # time is the longer axis


@dataclass(frozen=True)
class _MappedColumn:
    """Maps the file anew for each block, so that pages once read do not stay resident."""

    path: Path
    key: str | int
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> Any:
        block = _mapped(self.path)[rows]
        return block[self.key] if isinstance(self.key, str) else block[:, self.key]


def open_npy(path: Path, settings: RecordingSettings) -> Contents:
    with reading(path, _NPY):
        array = _mapped(path)
    length = len(array)
    if array.dtype.kind == "c":
        raise spectrum_error(path, "its values are complex")
    keys: Sequence[str | int]
    if array.dtype.names:
        keys = array.dtype.names
        columns = [
            Column(*split_label(name), _numpy_kind(array.dtype[name]), name, length)
            for name in array.dtype.names
        ]
    elif array.ndim == 2 and array.shape[1] <= MAX_COLUMNS and array.dtype.kind in "fiub":
        keys = range(array.shape[1])
        columns = [Column(samples=length)] * len(keys)
    else:
        raise InputError(
            f"{path}: holds {array.dtype} in the shape {array.shape}; a recording is numbers "
            "in the shape (samples,) or (samples, channels)"
        )

    def read(positions: Sequence[int]) -> Iterator[Floats]:
        return side_by_side([_MappedColumn(path, keys[i], length) for i in positions], _NPY, path)

    return Contents(path, "NumPy array", columns, read)


def _numpy_kind(dtype: Any) -> Kind:
    return "number" if dtype.kind in "fiub" else "date" if dtype.kind == "M" else "text"


def open_parquet(path: Path, settings: RecordingSettings) -> Contents:
    from pyarrow import parquet

    from gearwarden.tools.recordings.arrow import iso_times, to_floats

    with reading(path, _PARQUET), parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        facts = (file.schema_arrow.metadata or {}).items()
        rate = rate_among({key.decode(errors="replace"): value for key, value in facts})
        columns = [_parquet_column(file, field, rate) for field in file.schema_arrow]
        if names == [str(i) for i in range(len(names))]:  # pandas' names for no names
            columns = [replace(column, name=None, label=None) for column in columns]

    def batches(wanted: list[str]) -> Iterator[Any]:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            rows = max(1, BLOCK_VALUES // len(wanted))
            yield from file.iter_batches(rows, columns=wanted, use_threads=False)

    def values(column: Any) -> Any:
        if "string" in str(column.type) and (times := iso_times(column)) is not None:
            return times
        return to_floats(column)

    def read(positions: Sequence[int]) -> Iterator[Floats]:
        with reading(path, _PARQUET):
            for batch in batches(list({names[i]: None for i in positions})):
                yield np.column_stack([values(batch.column(names[i])) for i in positions])

    def cells() -> Iterator[Sequence[str | float]]:
        with reading(path, _PARQUET):
            for batch in batches(names):
                parts = [
                    [str(cell or "") for cell in part.to_pylist()]
                    if column.kind == "text"
                    else values(part).tolist()
                    for column, part in zip(columns, batch.columns, strict=True)
                ]
                yield from zip(*parts, strict=True)

    if rate or all(column.kind != "text" for column in columns):
        return Contents(path, "Parquet", columns, read)
    return Contents(path, "Parquet", columns, read, cells, lambda cell, _: float(cell))


def _parquet_column(file: Any, field: Any, rate: float | None) -> Column:
    from pyarrow import types

    name, unit = split_label(field.name)
    facts = {
        key.decode(errors="replace"): value.decode(errors="replace")
        for key, value in (field.metadata or {}).items()
    }
    unit = clean_unit(facts.get("unit") or facts.get("units")) or unit
    numeric = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal)
    kind: Kind = "text"
    if types.is_timestamp(field.type):
        kind = "date"
    elif types.is_duration(field.type):
        kind, unit = "number", "s"
    elif any(test(field.type) for test in numeric) and not field.name.startswith("__index"):
        kind = "number"
    elif "string" in str(field.type) and file.metadata.num_rows:
        first = next(file.iter_batches(1, columns=[field.name])).column(0)[0].as_py()
        kind = "date" if is_date(str(first)) else "text"
    return Column(name, unit, kind, field.name, file.metadata.num_rows, rate_among(facts) or rate)
