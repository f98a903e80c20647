"""The files in which we save samples, with their names, units, rate and time inside.

A waveform is a 32-bit float WAV file that any audio tool opens, with one chunk of our own.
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

from gearwarden.models.spreadsheet import as_text

MAX_DATA_BYTES = 4_000_000_000  # WAV counts its bytes in 32 bits
TELEMETRY_TITLE = "# gearwarden telemetry, version 1"

_DESCRIPTION_CHUNK = b"gwdn"
_MAX_DESCRIPTION_BYTES = 1_000_000
_IEEE_FLOAT = 3
# RIFF, the fmt chunk, and the head of the chunk that follows it.
_HEAD = struct.Struct("<4sI4s4sIHHIIHH4sI")


class Description(msgspec.Struct, frozen=True):
    version: Literal[1]
    names: list[str]
    units: list[str]
    # WAV's own field holds only whole rates.
    sample_rate: Annotated[float, msgspec.Meta(gt=0)]
    start_time: float | None


class _Writer:
    _file: IO[Any]

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class WaveformWriter(_Writer):
    """Writes one unbroken stretch. Start a new file after a gap, or when `room()` runs out."""

    def __init__(
        self,
        path: Path,
        names: Sequence[str],
        units: Sequence[str],
        rate: float,
        start_time: float | None,
    ) -> None:
        self.path = path
        self.samples = 0
        self._channels = len(names)
        self._whole_rate = max(1, round(rate))
        start = None if start_time is None else float(start_time)
        text = msgspec.json.encode(Description(1, list(names), list(units), float(rate), start))
        self._description = text + b" " * (-len(text) % 4)
        self._file = path.open("wb")
        self._write_header()

    def room(self) -> int:
        """How many more samples the file can take."""
        return MAX_DATA_BYTES // (4 * self._channels) - self.samples

    def write(self, samples: ArrayLike) -> None:
        """Append a block of shape (samples, channels)."""
        block = np.ascontiguousarray(samples, dtype="<f4")
        if block.ndim != 2 or block.shape[1] != self._channels:
            raise ValueError(f"a block of shape {block.shape} has not {self._channels} channels")
        if len(block) > self.room():
            raise ValueError(f"{self.path} is full: a WAV file holds at most 4 GB")
        self._file.write(block.data)
        self.samples += len(block)
        self._write_header()

    def _write_header(self) -> None:
        frame = 4 * self._channels
        data = self.samples * frame
        rate, described = self._whole_rate, len(self._description)
        riff = (b"RIFF", _HEAD.size + described + data, b"WAVE")
        layout = (b"fmt ", 16, _IEEE_FLOAT, self._channels, rate, rate * frame, frame, 32)
        self._file.seek(0)
        self._file.write(_HEAD.pack(*riff, *layout, _DESCRIPTION_CHUNK, described))
        self._file.write(self._description + struct.pack("<4sI", b"data", data))
        self._file.seek(0, 2)
        self._file.flush()


def read_description(file: BinaryIO) -> Description | None:
    """What WaveformWriter put in the file; None for anyone else's WAV. Raises ValueError."""
    file.seek(0)
    head = file.read(_HEAD.size)
    if len(head) < _HEAD.size:
        return None
    *_, chunk, size = _HEAD.unpack(head)
    if chunk != _DESCRIPTION_CHUNK:
        return None
    try:
        return msgspec.json.decode(file.read(min(size, _MAX_DESCRIPTION_BYTES)), type=Description)
    except msgspec.DecodeError as error:
        raise ValueError(f"its description is not of version 1: {error}") from error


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
