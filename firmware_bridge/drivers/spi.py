"""An ADXL345 or IIS3DWB accelerometer on the computer's own SPI bus."""

import fcntl
import os
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from gearwarden.firmware_bridge.channels import pick_columns, require_one_each
from gearwarden.firmware_bridge.config import Spi
from gearwarden.firmware_bridge.drivers import spi_reader
from gearwarden.firmware_bridge.drivers.buffered import BufferedSource
from gearwarden.firmware_bridge.drivers.spi_chips import CHIPS
from gearwarden.firmware_bridge.source import SourceError, StreamInfo

AXES = ("x", "y", "z")
PIPE_BYTES = 1 << 20  # five seconds of the faster chip
START_SECONDS, STOP_SECONDS = 20.0, 2.0
MOST_BUS_SHARE = 0.5  # a busier bus cannot catch up after a delay


def list_devices() -> list[str]:
    return [f'device = "{path}"' for path in sorted(Path("/dev").glob("spidev*"))]


class SpiSource(BufferedSource):
    def __init__(self, config: Spi, stream: StreamInfo, telemetry: bool) -> None:
        chip = CHIPS[config.chip]
        super().__init__(stream, f"{chip.NAME} on {config.device}", telemetry)
        if config.columns:
            require_one_each("columns", config.columns, stream.names)
        self._axes = pick_columns(AXES, stream.names, config.columns)
        self.rate = min(chip.RATES, key=lambda rate: abs(rate - self.stated_rate()))
        clock_hz = config.clock_hz or chip.CLOCK_HZ
        slowest = self.rate * chip.BUS_BITS_PER_SAMPLE / MOST_BUS_SHARE
        if not slowest <= clock_hz <= chip.FASTEST_CLOCK_HZ:
            raise SourceError(
                f"{self.place}: `clock_hz` must be from {slowest:,.0f} to "
                f"{chip.FASTEST_CLOCK_HZ:,} at {self.rate:g} Hz",
                retry=False,
            )
        gain = chip.g_per_count(config.range)
        self.calibrate(["g"] * len(self._axes), gain, largest=config.range / gain)
        self._arguments = [config.chip, config.device, self.rate, config.range, clock_hz]
        self._reader: subprocess.Popen[bytes] | None = None
        self._pipe = -1
        self._overran = False
        self.overruns = 0

    def failures(self) -> tuple[type[Exception], ...]:
        return (OSError,)

    def start(self) -> None:
        command = [sys.executable, "-P", "-m", spi_reader.__name__, *map(str, self._arguments)]
        self._reader = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._reader.stdout
        self._pipe, self._overran = self._reader.stdout.fileno(), False
        os.set_blocking(self._pipe, False)
        with suppress(PermissionError):  # a smaller pipe only overruns sooner
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        select.select([self._pipe], [], [], START_SECONDS)
        if next(self._records(spi_reader.HEADER.size), None) is None:
            raise SourceError(f"{self.place}: its reader did not start")

    def take(self) -> None:
        stretches: list[tuple[bool, bytearray]] = []
        for kind, payload in self._records(PIPE_BYTES):
            if kind == spi_reader.SAMPLES_AFTER_OVERRUN:
                self.overruns += 1
                self._overran = True
            if payload:
                if self._overran or not stretches:
                    stretches.append((self._overran, bytearray()))
                stretches[-1][1].extend(payload)
                self._overran = False
        for gap, data in stretches:
            self.backlog.append((gap, np.frombuffer(data, "<i2").reshape(-1, 3)[:, self._axes]))

    def close(self) -> None:
        if reader := self._reader:
            try:
                reader.communicate(timeout=STOP_SECONDS)
            except subprocess.TimeoutExpired:
                reader.kill()
                reader.communicate()
        self._reader = None

    def hint(self) -> str:
        if not self.overruns:
            return ""
        return (
            f"its FIFO overran {self.overruns:,} times, since this computer did not empty it in "
            "time; give it less other work"
        )

    def _records(self, most_bytes: int) -> Iterator[tuple[int, bytes]]:
        """Records are written whole and the pipe is emptied whole, so none is ever cut."""
        try:
            data = os.read(self._pipe, most_bytes)
        except BlockingIOError:
            return
        if not data:
            raise SourceError(f"{self.place}: its reader has ended")
        end = 0
        while end < len(data):
            kind, length = spi_reader.HEADER.unpack_from(data, end)
            start = end + spi_reader.HEADER.size
            end = start + length
            if kind == spi_reader.FAILURE:
                cause = data[start:] + os.read(self._pipe, PIPE_BYTES if end > len(data) else 0)
                raise SourceError(f"{self.place}: {cause.decode()}")
            yield kind, data[start:end]
