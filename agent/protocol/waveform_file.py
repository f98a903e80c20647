"""The files in which we save samples, with their names, units, rate and time inside.

A waveform is a 32-bit float WAV file that any audio tool opens, with one chunk of our own.
In version 2, a second chunk has the values of slow channels, which would be wasteful at the full
rate: rows of little-endian float64, each the number of a sample and the values from there on.
Telemetry is a CSV file. Both are whole after every write, so a power cut loses only the end.
"""

import csv
import math
import struct
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Annotated, Any, BinaryIO, Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.spreadsheet import as_text

MAX_DATA_BYTES = 4_000_000_000  # WAV counts its bytes in 32 bits
TELEMETRY_TITLE = "# gearwarden telemetry, version 1"

_DESCRIPTION_CHUNK = b"gwdn"
_STEPS_CHUNK = b"gwst"
_CHUNK_HEAD = struct.Struct("<4sI")
_MAX_STEPS_BYTES = 100_000_000
_MAX_DESCRIPTION_BYTES = 1_000_000
_IEEE_FLOAT = 3
# RIFF, the fmt chunk, and the head of the chunk that follows it.
_HEAD = struct.Struct("<4sI4s4sIHHIIHH4sI")


class WaveformHeader(msgspec.Struct, frozen=True, omit_defaults=True):
    version: Literal[1, 2]
    names: list[str]  # of the WAV file's own channels
    units: list[str]
    # WAV's own field holds only whole rates.
    sample_rate: Annotated[float, msgspec.Meta(gt=0)]
    start_time: float | None
    held: list[tuple[str, str]] = []  # the name and unit of each slow channel


class _Writer:
    _file: IO[Any]

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class WaveformWriter(_Writer):
    """Writes one unbroken stretch. Start a new file after a gap, or when `room()` runs out.

    The columns in `held` have one value in each block, and may change `most_steps` times.
    """

    def __init__(
        self,
        path: Path,
        names: Sequence[str],
        units: Sequence[str],
        rate: float,
        start_time: float | None,
        *,
        held: Sequence[int] = (),
        most_steps: int = 0,
    ) -> None:
        self.path = path
        self.samples = 0
        self._held = list(held)
        self._sampled = [column for column in range(len(names)) if column not in held]
        self._channels = len(self._sampled)
        self._whole_rate = max(1, round(rate))
        description = WaveformHeader(
            2 if held else 1,
            [names[column] for column in self._sampled],
            [units[column] for column in self._sampled],
            float(rate),
            None if start_time is None else float(start_time),
            [(names[column], units[column]) for column in held],
        )
        text = msgspec.json.encode(description)
        self._description = text + b" " * (-len(text) % 4)
        # Their room is set aside before the samples, so that the file is whole after each write.
        self._steps = np.full((most_steps if held else 0, 1 + len(held)), np.nan, "<f8")
        self._steps_used = 0
        self._file = path.open("wb")
        self._write_header()

    def room(self) -> int:
        """How many more samples the file can take."""
        if self._held and self._steps_used == len(self._steps):
            return 0
        return MAX_DATA_BYTES // (4 * self._channels) - self.samples

    def write(self, samples: ArrayLike) -> None:
        """Append a block of shape (samples, channels)."""
        block, width = np.asarray(samples), self._channels + len(self._held)
        if block.ndim != 2 or block.shape[1] != width:
            raise ValueError(f"a block of shape {block.shape} has not {width} channels")
        if len(block) > self.room():
            raise ValueError(f"{self.path} is full: a WAV file holds at most 4 GB")
        if self._held:
            if len(block):
                self._note_step(block[0, self._held])
            block = block[:, self._sampled]
        self._file.write(np.ascontiguousarray(block, dtype="<f4").data)
        self.samples += len(block)
        self._write_header()

    def _note_step(self, values: Floats) -> None:
        used = self._steps_used
        if not used or not np.array_equal(values, self._steps[used - 1, 1:], equal_nan=True):
            self._steps[used] = self.samples, *values
            self._steps_used += 1

    def _write_header(self) -> None:
        frame = 4 * self._channels
        data = self.samples * frame
        rate, described = self._whole_rate, len(self._description)
        steps = _CHUNK_HEAD.pack(_STEPS_CHUNK, self._steps.nbytes) if self._held else b""
        steps += self._steps.tobytes()
        riff = (b"RIFF", _HEAD.size + described + len(steps) + data, b"WAVE")
        layout = (b"fmt ", 16, _IEEE_FLOAT, self._channels, rate, rate * frame, frame, 32)
        self._file.seek(0)
        self._file.write(_HEAD.pack(*riff, *layout, _DESCRIPTION_CHUNK, described))
        self._file.write(self._description + steps + _CHUNK_HEAD.pack(b"data", data))
        self._file.seek(0, 2)
        self._file.flush()


def read_description(file: BinaryIO) -> WaveformHeader | None:
    """What WaveformWriter put in the file; None for anyone else's WAV. Raises ValueError."""
    file.seek(0)
    head = file.read(_HEAD.size)
    if len(head) < _HEAD.size:
        return None
    *_, chunk, size = _HEAD.unpack(head)
    if chunk != _DESCRIPTION_CHUNK:
        return None
    try:
        return msgspec.json.decode(
            file.read(min(size, _MAX_DESCRIPTION_BYTES)), type=WaveformHeader
        )
    except msgspec.DecodeError as error:
        raise ValueError(f"its description is not of version 1 or 2: {error}") from error


def read_steps(file: BinaryIO, described: WaveformHeader) -> Float64s:
    """Rows of a sample's number and the held values from there on. Follows `read_description`."""
    chunk, size = _CHUNK_HEAD.unpack(file.read(_CHUNK_HEAD.size).ljust(_CHUNK_HEAD.size))
    width = 1 + len(described.held)
    data = file.read(min(size, _MAX_STEPS_BYTES)) if chunk == _STEPS_CHUNK else b""
    if len(data) != size or size % (8 * width):
        raise ValueError("the values of its slow channels are damaged")
    steps: Float64s = np.frombuffer(data, "<f8").reshape(-1, width)
    steps = steps[~np.isnan(steps[:, 0])]  # room that was not used
    if len(steps) and (steps[0, 0] != 0 or not (steps[1:, 0] > steps[:-1, 0]).all()):
        raise ValueError("the values of its slow channels are out of order")
    return steps


def with_held(block: Floats, first: int, steps: Float64s) -> Floats:
    """A block of the WAV file's channels from sample `first` on, with the held ones after them."""
    if not len(steps):
        raise ValueError("the values of its slow channels are missing")
    edges = np.clip(np.append(steps[:, 0], np.inf) - first, 0, len(block)).astype(np.int64)
    with np.errstate(over="ignore"):
        values = steps[:, 1:].astype(block.dtype)
    return np.hstack([block, np.repeat(values, np.diff(edges), axis=0)])


class TelemetryWriter(_Writer):
    """Writes rows of slow values. NaN is saved as an empty cell."""

    def __init__(self, path: Path, names: Sequence[str], units: Sequence[str]) -> None:
        self.path = path
        self.samples = 0
        self._file = path.open("w", encoding="utf-8", newline="")
        self._rows = csv.writer(self._file, lineterminator="\n")
        self._file.write(TELEMETRY_TITLE + "\n")
        labels = (as_text(f"{name} [{unit}]") for name, unit in zip(names, units, strict=True))
        self._rows.writerow(["time", *labels])
        self._file.flush()

    def write(self, samples: ArrayLike, times: ArrayLike | None = None) -> None:
        """Append rows of shape (rows, channels), taken at these Unix times (or all at one)."""
        rows = np.asarray(samples, dtype=np.float64)
        moments = np.broadcast_to(np.nan if times is None else times, len(rows))
        for moment, row in zip(moments.tolist(), rows.tolist(), strict=True):
            stamp = "" if math.isnan(moment) else datetime.fromtimestamp(moment, UTC).isoformat()
            self._rows.writerow([stamp, *("" if math.isnan(value) else value for value in row)])
        self.samples += len(rows)
        self._file.flush()
