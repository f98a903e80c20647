"""The binary frames of docs/protocol.md, both ways, with no I/O."""

import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from gearwarden.firmware_bridge.channels import pick_columns, unit_factors
from gearwarden.firmware_bridge.source import Block, Samples, SourceError, StreamInfo
from gearwarden.kernels import frames as wire

VERSION = 1
DESCRIPTION, SAMPLES = 1, 2
COUNTER_RANGE = 2**32
MAX_SAMPLE_RATE = 2e6

Encoding = Literal["int16", "int24", "int32", "float32"]
CODES: dict[Encoding, int] = {
    "int16": wire.INT16,
    "int24": wire.INT24,
    "int32": wire.INT32,
    "float32": wire.FLOAT32,
}
SIZES: dict[Encoding, int] = {"int16": 2, "int24": 3, "int32": 4, "float32": 4}
_HEADER = struct.Struct("<4BHHI")
_STREAM = struct.Struct("<IIBB")
_CALIBRATION = struct.Struct("<ff")


@dataclass(frozen=True)
class WireChannel:
    name: str
    unit: str
    scale: float = 1.0  # value = number on the wire × scale + offset
    offset: float = 0.0


@dataclass(frozen=True)
class StreamDescription:
    """What a stream says about itself."""

    sample_rate: float
    channels: tuple[WireChannel, ...]
    encoding: Encoding = "int16"

    @property
    def row_bytes(self) -> int:
        return len(self.channels) * SIZES[self.encoding]

    def pack(self) -> bytes:
        rate = Fraction(self.sample_rate).limit_denominator(int(2**31 / max(self.sample_rate, 1)))
        head = _STREAM.pack(*rate.as_integer_ratio(), CODES[self.encoding], len(self.channels))
        return head + b"".join(
            _CALIBRATION.pack(channel.scale, channel.offset)
            + f"{channel.name}\0{channel.unit}\0".encode()
            for channel in self.channels
        )

    @classmethod
    def unpack(cls, payload: bytes) -> "StreamDescription":
        try:
            clock, divider, code, count = _STREAM.unpack_from(payload)
            rest, channels = payload[_STREAM.size :], []
            for _ in range(count):
                calibration = _CALIBRATION.unpack_from(rest)
                name, unit, rest = rest[_CALIBRATION.size :].split(b"\0", 2)
                if max(len(name), len(unit)) > 255 or not all(map(math.isfinite, calibration)):
                    raise ValueError("a channel's name, unit, scale or offset is out of range")
                channels.append(WireChannel(name.decode(), unit.decode(), *calibration))
            if not (count and divider and 0 < clock / divider <= MAX_SAMPLE_RATE):
                raise ValueError(f"{count} channels at {clock}/{divider} Hz")
            encodings = [name for name, known in CODES.items() if known == code]
            if not encodings:
                raise ValueError(f"unknown encoding {code}")
        except (ValueError, struct.error) as error:
            raise SourceError(f"the firmware's description is faulty: {error}", False) from error
        return cls(clock / divider, tuple(channels), encodings[0])


def frame(kind: int, tag: int, counter: int, payload: bytes) -> bytes:
    head = _HEADER.pack(wire.SYNC_0, wire.SYNC_1, VERSION, kind, len(payload), tag, counter)
    body = head + struct.pack("<H", zlib.crc32(head) & 0xFFFF) + payload
    return body + struct.pack("<I", zlib.crc32(body))


class FrameEncoder:
    """Values to bytes, as firmware sends them: with a description for each second of signal."""

    def __init__(self, description: StreamDescription, frame_bytes: int = 2048) -> None:
        self.description = description
        self.counter = 0  # of the next sample; add to it to leave a gap
        self._payload = description.pack()
        self._tag = zlib.crc32(self._payload) & 0xFFFF
        self._frame_rows = max(1, frame_bytes // description.row_bytes)
        self._undescribed = math.inf
        self._scales = np.array([channel.scale for channel in description.channels], np.float32)
        self._offsets = np.array([channel.offset for channel in description.channels], np.float32)

    def encode(self, samples: Samples) -> bytes:
        """Frames for (samples, channels) values. Integers saturate, as a converter's do."""
        numbers = (samples.astype(np.float64) - self._offsets) / self._scales
        size = SIZES[self.description.encoding]
        if self.description.encoding == "float32":
            words = np.ascontiguousarray(numbers, "<f4").view(np.uint8)
        else:
            top = 2 ** (8 * size - 1)
            counts = np.clip(np.rint(np.nan_to_num(numbers)), -top, top - 1)
            words = np.ascontiguousarray(counts, "<i4").view(np.uint8)
        rows = words.reshape(*samples.shape, 4)[:, :, :size]
        frames = []
        for first in range(0, len(rows), self._frame_rows):
            part = rows[first : first + self._frame_rows]
            counter = self.counter % COUNTER_RANGE
            if self._undescribed >= self.description.sample_rate:
                frames.append(frame(DESCRIPTION, self._tag, counter, self._payload))
                self._undescribed = 0
            frames.append(frame(SAMPLES, self._tag, counter, part.tobytes()))
            self.counter += len(part)
            self._undescribed += len(part)
        return b"".join(frames)


class FrameDecoder:
    """Bytes, cut anywhere, to blocks. Noise costs only the frames that it touches.

    Gives the channels of `stream` in its units, or with None all that the firmware sends.
    """

    def __init__(self, stream: StreamInfo | None = None, columns: Sequence[str | int] = ()) -> None:
        self.description: StreamDescription | None = None
        self.problem = ""  # why the latest bytes gave no samples
        self._stream, self._columns = stream, columns
        self._tail = b""
        self._tag = -1
        self._expected: int | None = None
        self._gap, self._lost = False, 0
        self._row_bytes = 1
        self._positions = np.zeros(0, np.int64)
        self._scales = self._offsets = np.zeros(0)
        self._unpack(np.frombuffer(b"", np.uint8), [(0, 0)])  # compile before the port is open
        self.feed(b"")

    def feed(self, received: bytes) -> list[Block]:
        data = self._tail + received
        array = np.frombuffer(data, np.uint8)
        frames, used = wire.find_frames(array)
        self._tail = data[used:]
        if used and not len(frames):
            self.problem = "bytes arrive but hold no frames; check `baud` and `type`"
        blocks: list[Block] = []
        spans: list[tuple[int, int]] = []
        for version, kind, start, length, tag, counter in frames.tolist():
            if version != VERSION:
                self.problem = f"the firmware speaks protocol {version}, not {VERSION}"
            elif kind == DESCRIPTION and tag != self._tag:
                blocks += self._unpack(array, spans)
                self._adopt(StreamDescription.unpack(data[start : start + length]), tag)
            elif kind == SAMPLES and (tag != self._tag or length % self._row_bytes):
                self.problem = "frames arrive, but no description that fits them"
            elif kind == SAMPLES and length:
                if counter != self._expected and self._expected is not None:
                    blocks += self._unpack(array, spans)
                    # A counter that went back is a restart, after which the loss is unknown.
                    ahead = (counter - self._expected) % COUNTER_RANGE
                    restarted = counter == 0 or ahead >= COUNTER_RANGE // 256
                    self._gap, self._lost = True, 0 if restarted else ahead
                rows = length // self._row_bytes
                spans.append((start, rows))
                self._expected = (counter + rows) % COUNTER_RANGE
        return blocks + self._unpack(array, spans)

    def _adopt(self, description: StreamDescription, tag: int) -> None:
        channels = description.channels
        picks = list(range(len(channels)))
        scales, offsets = np.ones(len(picks)), np.zeros(len(picks))
        if stream := self._stream:
            picks = pick_columns([each.name for each in channels], stream.names, self._columns)
            scales, offsets = unit_factors(
                [channels[i].unit for i in picks], stream.units, stream.names
            )
        self._offsets = offsets + scales * [channels[i].offset for i in picks]
        self._scales = scales * [channels[i].scale for i in picks]
        self._positions = np.array(picks, np.int64) * SIZES[description.encoding]
        self._gap, self._lost, self._expected = self.description is not None, 0, None
        self.description, self._tag, self._row_bytes = description, tag, description.row_bytes

    def _unpack(self, data: wire.Bytes, spans: list[tuple[int, int]]) -> list[Block]:
        """The block that these payloads make, if any. Empties `spans`."""
        if not spans:
            return []
        samples = np.empty((sum(rows for _, rows in spans), len(self._positions)), np.float32)
        wire.unpack_frames(
            data,
            np.array(spans, np.int64),
            CODES[self.description.encoding] if self.description else wire.INT16,
            self._row_bytes,
            self._positions,
            self._scales,
            self._offsets,
            samples,
        )
        rate = self.description.sample_rate if self.description else None
        block = Block(samples, rate, self._gap, self._lost)
        self._gap, self._lost, self.problem = False, 0, ""
        spans.clear()
        return [block]
