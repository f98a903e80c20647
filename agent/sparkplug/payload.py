"""The few fields of Sparkplug B's protobuf payload that an edge node needs."""

import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

REBIRTH = "Node Control/Rebirth"
MAX_COMMAND_BYTES = 65_536

Value = bool | int | float | str | None

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_PAYLOAD_TIME, _METRIC, _SEQ = 1, 2, 3
_NAME, _METRIC_TIME, _DATATYPE, _HISTORICAL, _NULL = 1, 3, 4, 5, 7
_LONG_VALUE, _DOUBLE_VALUE, _BOOLEAN_VALUE, _STRING_VALUE = 11, 13, 14, 15


class DataType(IntEnum):
    INT64 = 4
    DOUBLE = 10
    BOOLEAN = 11
    STRING = 12
    DATETIME = 13  # Unix milliseconds


class Metric(NamedTuple):
    name: str
    datatype: DataType
    value: Value
    time: int  # Unix milliseconds


def encode_payload(
    time: int,
    seq: int | None,
    metrics: Iterable[Metric],
    *,
    typed: bool = True,
    historical: bool = False,
) -> bytes:
    """Data is not `typed`: a host knows each metric's type from the birth."""
    parts = [_number(_PAYLOAD_TIME, time)]
    parts += [_block(_METRIC, _encode_metric(metric, typed, historical)) for metric in metrics]
    return b"".join(parts) + (b"" if seq is None else _number(_SEQ, seq))


def asks_for_rebirth(payload: bytes) -> bool:
    """Whether an NCMD sets the rebirth metric. What cannot be read asks for nothing."""
    if len(payload) > MAX_COMMAND_BYTES:
        return False
    try:
        metrics = [
            dict(_fields(value))
            for field, value in _fields(payload)
            if field == _METRIC and isinstance(value, bytes)
        ]
    except (ValueError, IndexError):
        return False
    return any(
        metric.get(_NAME) == REBIRTH.encode() and metric.get(_BOOLEAN_VALUE) == 1
        for metric in metrics
    )


def _encode_metric(metric: Metric, typed: bool, historical: bool) -> bytes:
    name, datatype, value, time = metric
    head = _block(_NAME, name.encode()) + _number(_METRIC_TIME, time)
    if typed:
        head += _number(_DATATYPE, datatype)
    if historical:
        head += _number(_HISTORICAL, 1)
    if value is None:
        return head + _number(_NULL, 1)
    if datatype is DataType.STRING:
        return head + _block(_STRING_VALUE, str(value).encode())
    if datatype is DataType.DOUBLE:
        return head + _varint(_DOUBLE_VALUE << 3 | _FIXED64) + struct.pack("<d", value)
    return head + _number(
        _BOOLEAN_VALUE if datatype is DataType.BOOLEAN else _LONG_VALUE, int(value)
    )


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3 | _VARINT) + _varint(value % 2**64)


def _block(field: int, data: bytes) -> bytes:
    return _varint(field << 3 | _BYTES) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    data = bytearray()
    while value > 0x7F:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*data, value])


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(data):
        key, at = _read_varint(data, at)
        field, wire = divmod(key, 8)
        if wire in (_VARINT, _BYTES):
            number, at = _read_varint(data, at)
        elif wire in (_FIXED64, _FIXED32):
            number = 8 if wire == _FIXED64 else 4
        else:
            raise ValueError("unknown wire type")
        if wire == _VARINT:
            yield field, number
            continue
        if at + number > len(data):
            raise ValueError("the payload is cut short")
        yield field, data[at : at + number]
        at += number


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        value |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return value, at + count + 1
    raise ValueError("a varint is too long")
