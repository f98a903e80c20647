"""The two serial sources: lines of text, and binary frames."""

import time
from abc import abstractmethod
from collections import deque
from dataclasses import replace

import numpy as np

from gearwarden.firmware_bridge.channels import for_each_channel, require_one_each
from gearwarden.firmware_bridge.config import SerialBinary, SerialTable, SerialText
from gearwarden.firmware_bridge.drivers.serial_port import SerialPort
from gearwarden.firmware_bridge.frames import FrameDecoder
from gearwarden.firmware_bridge.lines import LineDecoder
from gearwarden.firmware_bridge.source import Block, Source, SourceError, StreamInfo

BITS_PER_BYTE = 10  # with the start and stop bits
METER_SECONDS = 2.0


class SerialSource(Source):
    _decoder: LineDecoder | FrameDecoder
    _aim = 1.0

    def __init__(self, config: SerialTable, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(stream, config.port, telemetry)
        if config.columns:
            require_one_each("columns", config.columns, stream.names)
        self._config = config
        self._port = SerialPort(config.port, config.baud)
        self._blocks: deque[Block] = deque()
        self._bytes_per_sample = 0.0
        self._metered_since, self._metered_bytes, self._bits_per_second = 0.0, 0, 0.0

    def open(self) -> None:
        self._port.open()
        self._blocks.clear()
        self._restart()

    def read(self, wanted: int = 1) -> Block | None:
        if not self._blocks:
            data = self._port.read(int(wanted * self._bytes_per_sample * self._aim))
            try:
                self._blocks.extend(map(self._finish, self._decoder.feed(data)))
            except SourceError as error:
                raise SourceError(f"{self.place}: {error}", error.retry) from error
            self._meter(len(data))
        return self._blocks.popleft() if self._blocks else None

    def close(self) -> None:
        self._port.close()

    def hint(self) -> str:
        if self._decoder.problem:
            return self._decoder.problem
        # USB and pseudo-terminals ignore the baud rate, so only a line seen to be full counts.
        if 0.9 < self._bits_per_second / self._config.baud < 1.05:
            return f"the line is full: {self._config.baud:,} baud is too low for this stream"
        return ""

    def _meter(self, size: int) -> None:
        if samples := sum(len(block.samples) for block in self._blocks):
            weight = samples / (samples + 100)
            self._bytes_per_sample += weight * (size / samples - self._bytes_per_sample)
        self._metered_bytes += size
        now = time.monotonic()
        if now - self._metered_since >= METER_SECONDS:
            self._bits_per_second = (
                BITS_PER_BYTE * self._metered_bytes / (now - self._metered_since)
            )
            self._metered_since, self._metered_bytes = now, 0

    @abstractmethod
    def _restart(self) -> None: ...

    @abstractmethod
    def _finish(self, block: Block) -> Block: ...


class TextSource(SerialSource):
    _decoder: LineDecoder
    _aim = 0.97  # lines differ in length: better one more read than a late window

    def __init__(self, config: SerialText, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(config, stream, telemetry)
        if not telemetry:
            self.stated_rate()
        self._scales = np.array(for_each_channel("scale", config.scale, stream.names))
        self._offsets = np.array(for_each_channel("offset", config.offset, stream.names))
        self._calibrated = (config.scale, config.offset) != (1, 0)
        printed = replace(stream, units=("",) * len(stream.units)) if self._calibrated else stream
        self._decoder = LineDecoder(printed, config.columns)

    def _restart(self) -> None:
        self._decoder.restart(mid_line=not self._port.is_quiet())

    def _finish(self, block: Block) -> Block:
        if self._calibrated:
            block.samples = block.samples * self._scales + self._offsets
        return block


class FrameSource(SerialSource):
    def __init__(self, config: SerialBinary, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(config, stream, telemetry)
        self._decoder = FrameDecoder(stream, config.columns)

    def _restart(self) -> None:
        self._decoder = FrameDecoder(self.stream, self._config.columns)

    def _finish(self, block: Block) -> Block:
        if self.telemetry:
            block.sample_rate = None
        return block
