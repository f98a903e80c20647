"""Finding, checking and unpacking the binary frames of docs/protocol.md."""

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import borrowing_kernel, inline_kernel, kernel

SYNC_0, SYNC_1 = 0xB7, 0x47
HEADER_BYTES = 14
CHECK_BYTES = 4
MAX_PAYLOAD = 8192
INT16, INT24, INT32, FLOAT32 = 1, 2, 3, 4

Bytes = NDArray[np.uint8]


def _crc_tables() -> NDArray[np.uint32]:
    """Row k holds the CRC-32 of each byte followed by k zeros, to take eight bytes a step."""
    tables = np.empty((8, 256), np.uint32)
    crc = np.arange(256, dtype=np.uint32)
    for row in tables:
        for _ in range(8):
            crc = (crc >> 1) ^ ((crc & 1) * np.uint32(0xEDB88320))
        row[:] = crc
    return tables


CRC_TABLES = _crc_tables()


@inline_kernel
def _little_endian(data: Bytes, at: int, size: int) -> int:
    value = 0
    for i in range(size):
        value |= int(data[np.uint64(at + i)]) << (8 * i)
    return value


@inline_kernel
def _crc32(data: Bytes, start: int, stop: int) -> int:
    crc = 0xFFFFFFFF
    at = start
    while at + 8 <= stop:
        word = crc ^ _little_endian(data, at, 8)
        crc = 0
        for i in range(8):
            crc ^= CRC_TABLES[7 - i, (word >> (8 * i)) & 0xFF]
        at += 8
    for i in range(at, stop):
        crc = (crc >> 8) ^ CRC_TABLES[0, (crc ^ data[i]) & 0xFF]
    return crc ^ 0xFFFFFFFF


@kernel
def find_frames(data: Bytes) -> tuple[NDArray[np.int64], int]:
    """Sound frames, and the bytes dealt with; the rest may begin a frame.

    A row for each frame: version, kind, payload start, payload length, tag, counter.
    """
    frames = np.empty((len(data) // (HEADER_BYTES + CHECK_BYTES), 6), np.int64)
    count = at = 0
    while at + HEADER_BYTES <= len(data):
        length = _little_endian(data, at + 4, 2)
        # The header has its own check, so noise cannot make us wait for a frame that is none.
        if (
            data[at] != SYNC_0
            or data[at + 1] != SYNC_1
            or length > MAX_PAYLOAD
            or _crc32(data, at, at + 12) & 0xFFFF != _little_endian(data, at + 12, 2)
        ):
            at += 1
            continue
        stop = at + HEADER_BYTES + length
        if stop + CHECK_BYTES > len(data):
            break
        if _crc32(data, at, stop) != _little_endian(data, stop, 4):
            at += 1
            continue
        frames[count, 0] = data[at + 2]
        frames[count, 1] = data[at + 3]
        frames[count, 2] = at + HEADER_BYTES
        frames[count, 3] = length
        frames[count, 4] = _little_endian(data, at + 6, 2)
        frames[count, 5] = _little_endian(data, at + 8, 4)
        count += 1
        at = stop + CHECK_BYTES
    return frames[:count], at


@borrowing_kernel
def unpack_frames(
    data: Bytes,
    spans: NDArray[np.int64],
    encoding: int,
    row_bytes: int,
    positions: NDArray[np.int64],
    scales: NDArray[np.float64],
    offsets: NDArray[np.float64],
    out: NDArray[np.float32],
) -> None:
    """Fill `out` from the payloads (start, rows), taking each channel at its byte position."""
    first = 0
    for span in range(len(spans)):
        start, rows = spans[span, 0], spans[span, 1]
        for channel in range(len(positions)):
            scale, offset = scales[channel], offsets[channel]
            column = out[first : first + rows, channel]
            at = start + positions[channel]
            if encoding == INT16:
                for row in range(rows):
                    short = np.int16(_little_endian(data, at + row * row_bytes, 2))
                    column[row] = short * scale + offset
            elif encoding == FLOAT32:
                for row in range(rows):
                    bits = np.uint32(_little_endian(data, at + row * row_bytes, 4))
                    column[row] = np.uint32(bits).view(np.float32) * scale + offset
            elif encoding == INT24:
                for row in range(rows):
                    raw = _little_endian(data, at + row * row_bytes, 3)
                    column[row] = ((raw ^ 0x800000) - 0x800000) * scale + offset
            else:
                for row in range(rows):
                    wide = np.int32(_little_endian(data, at + row * row_bytes, 4))
                    column[row] = wide * scale + offset
        first += rows
