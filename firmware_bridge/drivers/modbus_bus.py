"""One Modbus line or connection, shared by all the machines whose sensors are on it."""

import logging
import os
import termios
import threading
from contextlib import suppress
from typing import ClassVar

from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ConnectionException, ModbusException
from pymodbus.framer import FramerRTU

from gearwarden.firmware_bridge.config import ModbusRtu, ModbusTcp
from gearwarden.firmware_bridge.drivers.serial_port import open_port
from gearwarden.firmware_bridge.source import SourceError

# It logs every unanswered request; we report a dead sensor once.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class NoReplyError(Exception):
    """One sensor failed; the line itself is sound."""


def place_of(config: ModbusRtu | ModbusTcp) -> str:
    return config.port if isinstance(config, ModbusRtu) else f"{config.host}:{config.port}"


def find_reply(request: bytes, received: bytes) -> bytes:
    """The whole RTU reply to a read request, wherever it lies among the bytes; or nothing.

    Many RS-485 adapters echo the request, and a line that is switched over often adds a zero.
    """
    device, function, count = request[0], request[1], int.from_bytes(request[4:6])
    reply, exception = bytes([device, function, 2 * count]), bytes([device, function | 0x80])
    for head, length in ((reply, 5 + 2 * count), (exception, 5)):
        start = -1
        while (start := received.find(head, start + 1)) >= 0:
            frame = received[start : start + length]
            if len(frame) == length and FramerRTU.check_CRC(frame[:-2], int.from_bytes(frame[-2:])):
                return frame
    return b""


class Bus:
    _open: ClassVar[dict[str, "Bus"]] = {}
    _open_lock = threading.Lock()

    def __init__(self, config: ModbusRtu | ModbusTcp, key: str) -> None:
        self._config, self._key = config, key
        self._users = 0
        self._request = self._unusable = b""
        self._lock = threading.Lock()
        self._client: ModbusSerialClient | ModbusTcpClient
        # No retries: by default one dead sensor would hold the line for twelve seconds.
        if isinstance(config, ModbusRtu):
            self._client = ModbusSerialClient(
                config.port,
                baudrate=config.baud,
                parity=config.parity,
                stopbits=config.stop_bits,
                timeout=config.timeout,
                retries=0,
                trace_packet=self._sift,
            )
        else:
            self._client = ModbusTcpClient(
                config.host, port=config.port, timeout=config.timeout, retries=0
            )

    @classmethod
    def join(cls, config: ModbusRtu | ModbusTcp) -> "Bus":
        key = os.path.realpath(config.port) if isinstance(config, ModbusRtu) else place_of(config)
        with cls._open_lock:
            bus = cls._open.get(key) or cls(config, key)
            for setting in ("baud", "parity", "stop_bits", "timeout"):
                if getattr(config, setting, None) != getattr(bus._config, setting, None):
                    raise SourceError(
                        f"{place_of(config)}: monitors that share it differ in `{setting}`", False
                    )
            cls._open[key] = bus
            bus._users += 1
        return bus

    def leave(self) -> None:
        with self._open_lock:
            self._users -= 1
            if not self._users:
                del self._open[self._key]
                with suppress(OSError):
                    self._client.close()  # type: ignore[no-untyped-call]

    def connect(self) -> None:
        with self._lock:
            if self._client.connect():
                return
            if isinstance(self._config, ModbusRtu):
                open_port(self._config.port, self._config.baud).close()  # pymodbus hides why
            raise SourceError(f"{place_of(self._config)}: cannot connect")

    def read(self, device: int, table: str, address: int, count: int) -> list[int]:
        client = self._client
        ask = client.read_input_registers if table == "input" else client.read_holding_registers
        with self._lock:
            try:
                reply = ask(address, count=count, device_id=device)
            except (ConnectionException, OSError, termios.error) as error:
                client.close()  # type: ignore[no-untyped-call]
                raise SourceError(f"{place_of(self._config)}: disconnected") from error
            except ModbusException as error:
                garbled = "answers with garbled bytes; check `baud`, `parity` and the wiring"
                raise NoReplyError(garbled if self._unusable else "does not answer") from error
        if reply.isError():
            raise NoReplyError(f"answers address {address} with exception {reply.exception_code}")
        if len(reply.registers) != count:
            raise NoReplyError(f"sends {len(reply.registers)} registers when asked for {count}")
        return list(reply.registers)

    def _sift(self, sending: bool, data: bytes) -> bytes:
        """pymodbus shows us all that has come so far, and parses what we give back."""
        if sending:
            self._request, self._unusable = data, b""
            return data
        self._unusable = data.replace(self._request, b"").strip(b"\0\xff")
        return find_reply(self._request, data)
