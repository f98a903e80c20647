"""A serial port, read in few and large pieces."""

import errno
import os
import select
import termios
import time
from contextlib import suppress

import serial

from gearwarden.firmware_bridge.source import READ_SECONDS, SourceError

# The kernel holds this much for us. When it is full, USB adapters are throttled and overflow.
TTY_BYTES = 4095
QUIET_SECONDS = 0.02
TARGET_BYTES = 0.85 * TTY_BYTES  # for each read
FIRST_NAP, LONGEST_NAP = 0.002, 0.02
MAX_BATCH_BYTES = 1 << 18
CAUSES: dict[object, str] = {
    errno.ENOENT: "no such port; is it plugged in? `gearwarden doctor` lists ports",
    errno.EACCES: "permission denied; add this user to the group `dialout`",
    errno.EAGAIN: "in use by another program; is the agent already running?",
    errno.EIO: "disconnected",
}


def open_port(path: str, baud: int) -> serial.Serial:
    try:
        return serial.Serial(path, baud, exclusive=True)
    except (OSError, termios.error, ValueError) as error:
        raise SourceError(f"{path}: {CAUSES.get(error.args[0], error)}") from error


class SerialPort:
    def __init__(self, path: str, baud: int) -> None:
        self._path, self._baud = path, baud
        self._port: serial.Serial | None = None
        self._nap = FIRST_NAP

    def open(self) -> None:
        self._port, self._nap = open_port(self._path, self._baud), FIRST_NAP

    def is_quiet(self) -> bool:
        """Whether the sender is between lines, or has not begun."""
        return not self._await_bytes(0.05)

    def read(self, wanted: int) -> bytes:
        """Until there are `wanted` bytes, the line falls quiet, or READ_SECONDS are up."""
        started = time.monotonic()
        data = self._gather(wanted, started + READ_SECONDS)
        size, seconds = len(data), time.monotonic() - started
        if not size:
            self._nap = FIRST_NAP
        elif size > 2 * TTY_BYTES or seconds > LONGEST_NAP:
            # It may shrink at once, but grows by steps: the sender may have been idle till now.
            self._nap = min(LONGEST_NAP, 2 * self._nap, TARGET_BYTES * seconds / size)
        return data

    def close(self) -> None:
        if self._port:
            with suppress(OSError):
                self._port.close()
        self._port = None

    def _gather(self, wanted: int, deadline: float) -> bytes:
        data = bytearray()
        while True:
            if not (received := self._take()):
                if not self._await_bytes(QUIET_SECONDS if data else READ_SECONDS):
                    break
                if not (received := self._take()):  # ready, yet empty: it has hung up
                    if data:
                        break  # the next call will say so
                    raise SourceError(f"{self._path}: disconnected")
            data += received
            if len(data) >= min(wanted, MAX_BATCH_BYTES) or time.monotonic() >= deadline:
                break
            # Waking for every USB packet would cost more than all the analysis.
            if len(received) < TTY_BYTES:
                time.sleep(self._nap)
        return bytes(data)

    def _take(self) -> bytes:
        assert self._port
        try:
            return os.read(self._port.fileno(), TTY_BYTES)
        except OSError:
            return b""

    def _await_bytes(self, seconds: float) -> bool:
        assert self._port
        poll = select.poll()
        poll.register(self._port, select.POLLIN)
        return bool(poll.poll(1000 * seconds))
