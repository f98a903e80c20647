"""Buffered sensors of Linux's Industrial I/O subsystem."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gearwarden.firmware_bridge.channels import pick_columns, require_one_each
from gearwarden.firmware_bridge.config import Iio
from gearwarden.firmware_bridge.drivers.buffered import BUFFER_SECONDS, BufferedSource
from gearwarden.firmware_bridge.source import SourceError, StreamInfo
from gearwarden.kernels.units import STANDARD_GRAVITY

# The unit of (raw + offset) × scale for each kind of channel, and a factor to reach it.
UNITS = {
    "accel": ("m/s^2", 1.0),
    "anglvel": ("rad/s", 1.0),
    "voltage": ("mV", 1.0),
    "current": ("mA", 1.0),
    "temp": ("degC", 1e-3),
}
TIMESTAMP = "timestamp"
TIMESTAMP_JITTER = 0.005  # seconds; a sample is stamped when its interrupt is served
# The sensor's own FIFO is emptied when this full. The smallest hold 32, and need room to go on
# filling while the interrupt is served.
MOST_WATERMARK = 16
RANGE_ROUNDING = 1.05  # "16 g" is 15.98 g or 16.4 g once it is worked out from a scale
_TYPE = re.compile(r"([bl])e:([suf])(\d+)/(8|16|32|64)(?:X1)?(?:>>(\d+))?")


def list_devices() -> list[str]:
    return [
        f"device = {_names(folder)[-1]!r}  # {', '.join(_elements(folder)) or 'not buffered'}"
        for folder in sorted(Path(Iio(device="any").sysfs).glob("iio:device*"))
    ]


@dataclass
class _Element:
    """One channel's place and form in a record."""

    dtype: np.dtype[np.generic]
    signed: bool
    bits: int
    shift: int
    position: int = 0

    def largest(self) -> float:
        return math.inf if self.dtype.kind == "f" else 2.0 ** (self.bits - self.signed)

    def decode(self, records: NDArray[np.uint8]) -> NDArray[np.generic]:
        stored = records[:, self.position : self.position + self.dtype.itemsize]
        words = stored.copy().view(self.dtype)[:, 0]
        if self.dtype.kind == "f":
            return words
        # Up against the top and back down: that masks, and extends the sign.
        top = words.astype(np.uint64) << np.uint64(64 - self.bits - self.shift)
        return (top.view(np.int64) if self.signed else top) >> (64 - self.bits)


class IioSource(BufferedSource):
    def __init__(self, config: Iio, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(stream, f"IIO device {config.device!r}", telemetry)
        if config.columns:
            require_one_each("columns", config.columns, stream.names)
        self._config = config
        self._fd: int | None = None
        self._folder = Path()
        self._picked: list[_Element] = []
        self._clock: _Element | None = None
        self._raw_offsets: list[float] = []
        self._record_bytes = self._capacity = 0
        self._tail = b""
        self._last_stamp: int | None = None
        self._overflowed = False

    def failures(self) -> tuple[type[Exception], ...]:
        return OSError, ValueError

    def start(self) -> None:
        self._folder = folder = self._find()
        # First, as only one program can hold it: we must not reconfigure it under another.
        self._fd = os.open(Path(self._config.dev, folder.name), os.O_RDONLY | os.O_NONBLOCK)
        offered = _elements(folder)
        if not offered:
            raise SourceError(f"{self.place} has no buffer; is its interrupt wired?", retry=False)
        buffer = _buffer(folder)
        (buffer / "enable").write_text("0")
        names = self._choose([name for name in offered if name != TIMESTAMP])
        for name in offered:
            enabled = name in names or name == TIMESTAMP
            (_scan(folder) / f"in_{name}_en").write_text(str(int(enabled)))
        self._lay_out(names, TIMESTAMP in offered)
        self._set_range(names)
        self._read_calibration(names)
        self._set_rate(names[0])
        self._set_trigger()
        with suppress(OSError):  # older kernels offer no choice
            (folder / "current_timestamp_clock").write_text("monotonic\n")
        self._capacity = 2 ** math.ceil(math.log2(max(BUFFER_SECONDS * self.rate, 2)))
        (buffer / "length").write_text(str(self._capacity))
        if (buffer / "watermark").exists():
            (buffer / "watermark").write_text(str(min(math.ceil(self.rate / 100), MOST_WATERMARK)))
        self._tail, self._last_stamp, self._overflowed = b"", None, False
        (buffer / "enable").write_text("1")

    def close(self) -> None:
        if self._fd is not None:
            with suppress(OSError):
                (_buffer(self._folder) / "enable").write_text("0")
            os.close(self._fd)
        self._fd = None

    def take(self) -> None:
        assert self._fd is not None
        try:
            data = self._tail + os.read(self._fd, self._capacity * self._record_bytes)
        except BlockingIOError:
            return
        count = len(data) // self._record_bytes
        self._tail = data[count * self._record_bytes :]
        if not count:
            return
        records = np.frombuffer(data, np.uint8, count * self._record_bytes).reshape(count, -1)
        numbers = np.column_stack([element.decode(records) for element in self._picked])
        samples = numbers.astype(np.float64) + self._raw_offsets
        # A full buffer drops what comes next, and says nothing.
        gaps = np.zeros(count, bool)
        gaps[0], self._overflowed = self._overflowed, count >= self._capacity
        if self._clock:
            stamps = self._clock.decode(records).astype(np.int64)
            steps = np.diff(stamps, prepend=self._last_stamp or stamps[0]) / 1e9
            gaps |= np.abs(steps) > 1.5 / self.rate + TIMESTAMP_JITTER
            self._last_stamp = int(stamps[-1])
        starts = np.flatnonzero(gaps[1:]) + 1
        self.backlog.extend(
            zip(gaps[[0, *starts]].tolist(), np.split(samples, starts), strict=True)
        )

    def _find(self) -> Path:
        # Numbers change from boot to boot; names do not.
        folders = Path(self._config.sysfs).glob("iio:device*")
        found = [folder for folder in folders if self._config.device in _names(folder)]
        if not found:
            raise SourceError(f"{self.place}: not found; `gearwarden doctor` lists devices")
        if len(found) > 1:
            raise SourceError(
                f"{self.place}: {len(found)} have that name; give each a label in the device tree",
                retry=False,
            )
        return found[0]

    def _choose(self, offered: list[str]) -> list[str]:
        if not self._config.columns and not set(self.stream.names) <= set(offered):
            offered = [name for name in offered if name.startswith("accel")] or offered
        try:
            labels = offered if self._config.columns else [self._label(name) for name in offered]
            picks = pick_columns(labels, self.stream.names, self._config.columns)
        except SourceError as error:
            raise SourceError(f"{self.place}: {error}", retry=False) from error
        return [offered[pick] for pick in picks]

    def _label(self, element: str) -> str:
        """A machine's channel "x" is the element "accel_x"."""
        return element if element in self.stream.names else element.replace("_", " ")

    def _lay_out(self, names: list[str], stamped: bool) -> None:
        scan = _scan(self._folder)
        elements: dict[str, _Element] = {}
        position = 0
        for name in _elements(self._folder):
            if name not in names and name != TIMESTAMP:
                continue
            text = (scan / f"in_{name}_type").read_text().strip()
            if not (form := _TYPE.fullmatch(text)):
                raise SourceError(f"{self.place}: {name} has the odd type {text!r}", retry=False)
            order, kind, bits, storage, shift = form.groups("0")
            size = int(storage) // 8
            position += -position % size
            dtype = np.dtype(f"{'>' if order == 'b' else '<'}{'f' if kind == 'f' else 'u'}{size}")
            elements[name] = _Element(dtype, kind == "s", int(bits), int(shift), position)
            position += size
        largest = max(element.dtype.itemsize for element in elements.values())
        self._record_bytes = position + -position % largest
        self._picked = [elements[name] for name in names]
        self._clock = elements[TIMESTAMP] if stamped else None

    def _set_range(self, names: list[str]) -> None:
        """IIO sets a range by its scale. Many drivers start at 2 g, of which gravity takes 1."""
        wanted = self._config.range
        axes = [pair for pair in zip(names, self._picked, strict=True) if _kind(pair[0]) == "accel"]
        if wanted and not axes:
            raise SourceError(f"{self.place}: `range` is for acceleration", retry=False)
        for name, element in axes:
            setting, choices = (
                self._attribute(name, "scale"),
                self._attribute(name, "scale_available"),
            )
            now = setting.read_text().strip() if setting else "0"
            listed = choices.read_text() if choices else now
            scales = [now] if "[" in listed else listed.split()  # brackets hold a span of values
            ranges = {
                scale: float(scale) * element.largest() / STANDARD_GRAVITY for scale in scales
            }
            fitting = [
                scale
                for scale, g in ranges.items()
                if not wanted or 1 / RANGE_ROUNDING < g / wanted < RANGE_ROUNDING
            ]
            if not fitting:
                offered = ", ".join(f"{g:.3g}" for g in sorted(ranges.values()))
                raise SourceError(f"{self.place}: `range` can be {offered}, not {wanted:g}", False)
            chosen = max(fitting, key=float)
            if setting and float(chosen) != float(now):
                try:
                    setting.write_text(chosen)
                except PermissionError:
                    if wanted:  # else it runs as it is, and `doctor` tells of little headroom
                        raise

    def _read_calibration(self, names: list[str]) -> None:
        units, gains, self._raw_offsets = [], [], []
        for name in names:
            scale, offset = self._attribute(name, "scale"), self._attribute(name, "offset")
            unit, factor = UNITS.get(_kind(name), (_kind(name), 1.0)) if scale else ("counts", 1.0)
            units.append(unit)
            gains.append(factor * float(scale.read_text()) if scale else 1.0)
            self._raw_offsets.append(float(offset.read_text()) if offset else 0.0)
        offsets = zip(self._picked, self._raw_offsets, strict=True)
        largest = [each.largest() + (0 if each.signed else offset) for each, offset in offsets]
        self.calibrate(units, gains, largest=largest)

    def _set_rate(self, name: str) -> None:
        self.rate = self.stated_rate()
        if not (setting := self._attribute(name, "sampling_frequency")):
            return  # a trigger paces it; the supervisor measures what that gives
        wanted = f"{self.rate:g}"
        choices = self._attribute(name, "sampling_frequency_available")
        if choices and "[" not in (listed := choices.read_text()):  # brackets hold a range
            wanted = min(listed.split(), key=lambda choice: abs(float(choice) - self.rate))
        if float(setting.read_text()) != float(wanted):
            setting.write_text(wanted)
        self.rate = float(setting.read_text())

    def _set_trigger(self) -> None:
        current = self._folder / "trigger" / "current_trigger"
        if self._config.trigger:
            current.write_text(self._config.trigger)
        elif current.exists() and not current.read_text().strip():
            # A sensor's own data-ready trigger is named after its device's number.
            own = f"-dev{self._folder.name.removeprefix('iio:device')}"
            for trigger in Path(self._config.sysfs).glob("trigger*"):
                if (name := _names(trigger)[0]).endswith(own):
                    current.write_text(name)

    def _attribute(self, name: str, what: str) -> Path | None:
        """The channel's own file, else that of its kind, else the device's."""
        files = (f"in_{name}_{what}", f"in_{_kind(name)}_{what}", what)
        return next((self._folder / f for f in files if (self._folder / f).exists()), None)


def _names(folder: Path) -> list[str]:
    files = (folder / "name", folder / "label")
    return [file.read_text().strip() for file in files if file.exists()] or [folder.name]


def _kind(element: str) -> str:
    return re.split(r"[\d_]", element)[0]


def _buffer(folder: Path) -> Path:
    return folder / ("buffer0" if (folder / "buffer0").exists() else "buffer")


def _scan(folder: Path) -> Path:
    return folder / ("buffer0" if (folder / "buffer0").exists() else "scan_elements")


def _elements(folder: Path) -> list[str]:
    """The channels that can be buffered, in the order of a record."""
    indices = sorted(_scan(folder).glob("in_*_index"), key=lambda file: int(file.read_text()))
    return [file.name.removeprefix("in_").removesuffix("_index") for file in indices]
