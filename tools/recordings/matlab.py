"""MATLAB files: versions 4 to 7 through SciPy, and 7.3, which is HDF5, through h5py.

Structs and cells are flattened into paths such as `run(2).sensor.data`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from gearwarden.models.arrays import Floats
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.axes import is_time
from gearwarden.tools.recordings.contents import (
    MAX_COLUMNS,
    Column,
    Contents,
    reading,
    require_small,
    side_by_side,
    spectrum_error,
)
from gearwarden.tools.recordings.labels import RATE_NAMES, clean_unit, folded, split_label

MAX_DEPTH = 16
MAX_VARIABLES = 50_000

_WHAT = "a MATLAB file"
_NPZ = "a NumPy archive"
_SAMPLES_NAMES = ("data", "values", "value", "y", "signal", "samples")
_CHANNEL_NAMES = ("channelnames", "channels", "names", "columns", "labels", "colheaders")
_UNIT_NAMES = ("unit", "units")
_INTERVAL_NAMES = ("dt", "increment", "sampleinterval", "samplinginterval", "tinterval")
_NUMERIC_CLASSES = ("double", "single", "logical", "int", "uint")

Place = tuple[str, ...]


@dataclass(frozen=True)
class _Stored:
    """A matrix that stays in the HDF5 file until it is read."""

    name: str
    shape: tuple[int, ...]
    dtype: Any


@dataclass(frozen=True)
class _Series:
    """One row or column of a matrix."""

    matrix: Any
    index: int

    def __len__(self) -> int:
        return int(max(self.matrix.shape))

    def __getitem__(self, rows: slice) -> Any:
        if len(self.matrix.shape) == 1:
            return self.matrix[rows]
        is_tall = self.matrix.shape[0] >= self.matrix.shape[1]
        return self.matrix[rows, self.index] if is_tall else self.matrix[self.index, rows]


def open_matlab(path: Path, settings: RecordingSettings) -> Contents:
    with reading(path, _WHAT):
        with path.open("rb") as file:
            is_hdf5 = file.read(516)[512:] == b"\x89HDF"
        variables = dict(islice(_hdf5(path) if is_hdf5 else _classic(path), MAX_VARIABLES + 1))
    columns, series = _columns(path, variables)

    def read(positions: Sequence[int]) -> Iterator[Floats]:
        with reading(path, _WHAT), ExitStack() as stack:
            chosen = [series[position] for position in positions]
            if is_hdf5:
                import h5py

                file = stack.enter_context(h5py.File(path, "r"))
                chosen = [replace(one, matrix=file[one.matrix.name]) for one in chosen]
            yield from side_by_side(chosen, _WHAT, path)

    version = "MATLAB 7.3" if is_hdf5 else "MATLAB"
    return Contents(path, version, columns, read, names_variables=True)


def open_npz(path: Path, settings: RecordingSettings) -> Contents:
    """NumPy's archive is a set of named variables too."""
    with reading(path, _NPZ), np.load(path, allow_pickle=False) as archive:
        require_small(path, sum(member.file_size for member in archive.zip.infolist()))
        arrays = (_flattened((name,), np.atleast_2d(archive[name]), 0) for name in archive.files)
        columns, series = _columns(path, dict(chain.from_iterable(arrays)))

    def read(positions: Sequence[int]) -> Iterator[Floats]:
        return side_by_side([series[position] for position in positions], _NPZ, path)

    return Contents(path, "NumPy archive", columns, read, names_variables=True)


def _columns(path: Path, variables: dict[Place, Any]) -> tuple[list[Column], list[_Series]]:
    if len(variables) > MAX_VARIABLES:
        raise InputError(f"{path}: has over {MAX_VARIABLES:,} variables")
    facts = {
        (*place[:-1], folded(place[-1])): value
        for place, value in variables.items()
        if isinstance(value, str | float)
    }
    lists: dict[Place, list[str]] = defaultdict(list)  # cells of text, and matrices of characters
    for place, value in variables.items():
        if isinstance(value, str):
            lists[(*place[:-1], folded(place[-1].partition("(")[0]))].append(value)

    def one_for_each(place: Place, names: Sequence[str], width: int) -> Sequence[str | None]:
        found = (lists.get((*place[:-1], name), []) for name in names)
        return next((texts for texts in found if len(texts) == width > 1), [None] * width)

    def nearest(place: Place, names: Sequence[str], kind: type) -> Any:
        """From the same struct, or else from the closest one around it."""
        keys = ((*place[:depth], name) for depth in reversed(range(len(place))) for name in names)
        return next((facts[key] for key in keys if isinstance(facts.get(key), kind)), None)

    matrices = {p: v for p, v in variables.items() if len(getattr(v, "shape", ())) == 2}
    real = {place: value for place, value in matrices.items() if value.dtype.kind in "fiub"}
    if not real:
        if matrices:
            raise spectrum_error(path, "its values are complex")
        raise InputError(f"{path}: holds no vector or matrix of numbers (tables cannot be read)")
    if sum(min(value.shape) for value in real.values()) > MAX_COLUMNS:
        raise InputError(f"{path}: holds over {MAX_COLUMNS:,} signals")
    times = {place for place in real if is_time(Column(place[-1]))}
    stated_rates = {v for key, v in facts.items() if key[-1] in RATE_NAMES and type(v) is float}
    only_rate = stated_rates.pop() if len(stated_rates) == 1 else None
    field_counts = Counter(place[-1] for place in real)
    signal_counts = Counter(place[:-1] for place in real if place not in times)
    columns: list[Column] = []
    series: list[_Series] = []
    time_of_struct: dict[tuple[Place, int], int] = {}
    for place in sorted(real, key=lambda place: place not in times):
        matrix, name = real[place], place[-1]
        if folded(name) in _SAMPLES_NAMES and len(place) > 1:
            # Where several structs each hold a "data", the struct's name is the sensor's.
            is_shared = field_counts[name] > 1 and signal_counts[place[:-1]] == 1
            name = str(facts.get((*place[:-1], "name")) or (place[-2] if is_shared else name))
        interval = nearest(place, _INTERVAL_NAMES, float)
        rate = nearest(place, RATE_NAMES, float) or (1 / interval if interval else only_rate)
        own_unit = nearest(place, [folded(place[-1]) + word for word in _UNIT_NAMES], str)
        unit = own_unit or (None if place in times else nearest(place, _UNIT_NAMES, str))
        width, length = sorted(matrix.shape)
        titles = one_for_each(place, _CHANNEL_NAMES, width)
        units = one_for_each(place, _UNIT_NAMES, width)
        if place in times:
            time_of_struct[place[:-1], length] = len(columns)
        for index in range(width):
            part = f"({index + 1})" if width > 1 else ""
            is_all_there_is = width > 1 and len(real) - len(times) == 1
            title, unit_in_title = split_label(titles[index] or "")
            columns.append(
                Column(
                    title or (None if is_all_there_is else name + part),
                    clean_unit(units[index] or unit_in_title or unit),
                    label=".".join(place) + part,
                    samples=length,
                    sample_rate=rate if rate and 0 < rate < math.inf else None,
                    time_column=time_of_struct.get((place[:-1], length)),
                )
            )
            series.append(_Series(matrix, index))
    return columns, series


def _inside(place: Place, index: int, count: int) -> Place:
    return place if count == 1 else (*place[:-1], f"{place[-1]}({index + 1})")


def _flattened(place: Place, value: Any, depth: int) -> Iterator[tuple[Place, Any]]:
    if not isinstance(value, np.ndarray) or not value.size or depth > MAX_DEPTH:
        return
    if type(value).__name__ in ("MatlabOpaque", "MatlabFunction"):
        return
    if value.dtype.kind == "U":
        for index, text in enumerate(value.flat):
            yield _inside(place, index, value.size), str(text).strip()
    elif value.dtype.names or value.dtype.kind == "O":
        for index, item in enumerate(value.ravel("F")):
            inner = _inside(place, index, value.size)
            for name in value.dtype.names or ():
                yield from _flattened((*inner, name), item[name], depth + 1)
            if not value.dtype.names:
                yield from _flattened(inner, item, depth + 1)
    else:
        yield place, float(value.real.flat[0]) if value.size == 1 else value


def _classic(path: Path) -> Iterator[tuple[Place, Any]]:
    from scipy.io import loadmat

    require_small(path, path.stat().st_size)
    for name, value in loadmat(path).items():
        if not name.startswith("__"):
            yield from _flattened((name,), value, 0)


def _hdf5(path: Path) -> Iterator[tuple[Place, Any]]:
    import h5py

    def members(group: Any) -> Iterator[tuple[str, Any]]:
        for name in group:  # a link could lead into any other file
            if name[0] != "#" and isinstance(group.get(name, getlink=True), h5py.HardLink):
                yield name, group[name]

    def walk(place: Place, node: Any, depth: int) -> Iterator[tuple[Place, Any]]:
        kind = node.attrs.get("MATLAB_class", b"")
        kind = kind.decode() if isinstance(kind, bytes) else str(kind)
        if depth > MAX_DEPTH or "MATLAB_empty" in node.attrs or "MATLAB_sparse" in node.attrs:
            yield place, None  # counted, so that a loop of references ends at the limit
        elif isinstance(node, h5py.Group):
            for name, member in members(node):
                yield from walk((*place, name), member, depth + 1)
        elif h5py.check_ref_dtype(node.dtype):
            for index, reference in enumerate(node[()].ravel()):
                # A struct array keeps each field as references, with no class of their own.
                owner, field = (place, ()) if kind or len(place) < 2 else (place[:-1], place[-1:])
                inner = (*_inside(owner, index, node.size), *field)
                yield from walk(inner, node.file[reference], depth + 1)
        elif kind == "char" and node.size < 1000:
            lines = node[()].T if node.ndim == 2 and min(node.shape) > 1 else [node[()].ravel()]
            for index, line in enumerate(lines):
                yield _inside(place, index, len(lines)), "".join(map(chr, line)).strip()
        elif node.external or node.is_virtual:
            yield place, None
        elif not kind or kind.startswith(_NUMERIC_CLASSES):  # other writers state no class
            if node.size > 1:
                yield place, _Stored(node.name, (*node.shape, 1)[: max(2, node.ndim)], node.dtype)
            elif node.size and node.dtype.kind in "fiu":
                yield place, float(node[()].ravel()[0])

    with h5py.File(path, "r") as file:
        for name, member in members(file):
            yield from walk((name,), member, 0)
