"""Telemetry from Modbus RTU and TCP sensors: a row each interval, with NaN for a dead sensor."""

import struct
import time
from collections import deque
from dataclasses import dataclass

import numpy as np

from gearwarden.firmware_bridge.channels import unit_factors
from gearwarden.firmware_bridge.config import ModbusRtu, ModbusSensor, ModbusTcp, Register
from gearwarden.firmware_bridge.drivers.modbus_bus import Bus, NoReplyError, place_of
from gearwarden.firmware_bridge.drivers.modbus_presets import PRESETS
from gearwarden.firmware_bridge.source import READ_SECONDS, Block, Source, SourceError, StreamInfo

FORMATS = {"uint16": ">H", "int16": ">h", "uint32": ">I", "int32": ">i", "float32": ">f"}
MAX_REGISTERS = 125  # in one request
FAILURES_TO_DEAD = 2
DEAD_RETRY_SECONDS = 5.0


@dataclass
class _Request:
    """Registers that are read together, and the column that each one fills."""

    registers: dict[int, Register]

    def span(self) -> range:
        registers = self.registers.values()
        return range(min(each.address for each in registers), max(map(_end, registers)))


@dataclass
class _Sensor:
    id: int
    requests: list[_Request]
    problem: str = ""
    failures: int = 0
    asked: float = 0.0


class ModbusSource(Source):
    def __init__(self, config: ModbusRtu | ModbusTcp, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(stream, place_of(config), telemetry)
        self.require_telemetry("Modbus")
        self._config = config
        self.usual_wait = config.interval
        maps = [_register_map(sensor) for sensor in config.sensors]
        units = []
        for name in stream.names:
            holders = [known[name] for known in maps if name in known]
            if not holders:
                offered = ", ".join(sorted({name for known in maps for name in known}))
                raise SourceError(f"no register is named {name!r}; there are: {offered}", False)
            if len(holders) > 1:
                raise SourceError(f"several sensors have {name!r}; give each a `prefix`", False)
            units.append(holders[0].unit)
        self._scales, self._offsets = unit_factors(units, stream.units, stream.names)
        self._sensors = [
            _Sensor(sensor.id, requests)
            for sensor, known in zip(config.sensors, maps, strict=True)
            if (requests := _plan(known, stream.names))
        ]
        self._bus: Bus | None = None
        self._queue: deque[_Sensor] = deque()
        self._row = np.empty(len(stream.names))
        self._due = 0.0

    def open(self) -> None:
        self._bus = Bus.join(self._config)
        self._bus.connect()
        self._queue.clear()

    def read(self, wanted: int = 1) -> Block | None:
        deadline = time.monotonic() + READ_SECONDS
        if not self._queue:
            time.sleep(max(0.0, min(self._due, deadline) - time.monotonic()))
            if time.monotonic() < self._due:
                return None
            self._begin_row()
        while self._queue:
            self._ask(self._queue.popleft())
            if self._queue and time.monotonic() > deadline:
                return None
        if np.isnan(self._row).all():
            return None
        return Block((self._row * self._scales + self._offsets)[np.newaxis], None)

    def close(self) -> None:
        if self._bus:
            self._bus.leave()
        self._bus = None

    def absent_part(self) -> str:
        return "; ".join(
            f"sensor {each.id} {each.problem}" for each in self._sensors if each.problem
        )

    def hint(self) -> str:
        return self.absent_part()

    def _begin_row(self) -> None:
        now, interval = time.monotonic(), self._config.interval
        # Keep to the beat, but do not hurry to make up for rows that were missed.
        self._due = (self._due if now - self._due < interval else now) + interval
        self._row.fill(np.nan)
        self._queue.extend(each for each in self._sensors if each.failures < FAILURES_TO_DEAD)
        # Each try at a dead sensor costs a timeout: one at most in a row, and after the others.
        dead = [each for each in self._sensors if each.failures >= FAILURES_TO_DEAD]
        oldest = min(dead, key=lambda sensor: sensor.asked, default=None)
        if oldest and now - oldest.asked >= DEAD_RETRY_SECONDS:
            self._queue.append(oldest)

    def _ask(self, sensor: _Sensor) -> None:
        assert self._bus
        sensor.asked = time.monotonic()
        try:
            for request in sensor.requests:
                span, table = request.span(), next(iter(request.registers.values())).table
                words = self._bus.read(sensor.id, table, span.start, len(span))
                for column, register in request.registers.items():
                    own = words[register.address - span.start : _end(register) - span.start]
                    self._row[column] = _value(register, own)
        except NoReplyError as error:
            sensor.problem = str(error)
            sensor.failures += 1
        else:
            sensor.problem, sensor.failures = "", 0


def _register_map(sensor: ModbusSensor) -> dict[str, Register]:
    names = [register.name for register in sensor.registers]
    for register in sensor.registers:
        if names.count(register.name) > 1:
            raise SourceError(f"sensor {sensor.id} has two registers {register.name!r}", False)
        if _end(register) > 65_536:
            raise SourceError(f"register {register.name!r} ends past the last address", False)
    preset = PRESETS[sensor.preset] if sensor.preset else []
    return {sensor.prefix + each.name: each for each in (*preset, *sensor.registers)}


def _plan(known: dict[str, Register], names: tuple[str, ...]) -> list[_Request]:
    """As few requests as can be, none over an unlisted address, which a sensor may refuse."""
    requests: list[_Request] = []
    table, start, end = "", 0, 0
    for name, register in sorted(known.items(), key=lambda item: (item[1].table, item[1].address)):
        joins = register.table == table and register.address <= end
        if not joins or _end(register) - start > MAX_REGISTERS:
            requests.append(_Request({}))
            table, start, end = register.table, register.address, 0
        end = max(end, _end(register))
        if name in names:
            requests[-1].registers[names.index(name)] = register
    return [request for request in requests if request.registers]


def _end(register: Register) -> int:
    return register.address + struct.calcsize(FORMATS[register.format]) // 2


def _value(register: Register, words: list[int]) -> float:
    ordered = words if register.word_order == "big" else words[::-1]
    (number,) = struct.unpack(FORMATS[register.format], struct.pack(f">{len(words)}H", *ordered))
    return float(number * register.scale + register.offset)
