"""A serial port, read in few and large pieces."""

import errno
import select
import termios
import time
from contextlib import suppress

import numpy as np
import serial

from gearwarden.firmware_bridge.drivers.tty_gather import HUNG_UP, TTY_BYTES, gather
from gearwarden.firmware_bridge.source import READ_SECONDS, SourceError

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
        self._buffer, self._scratch = np.empty(MAX_BATCH_BYTES, np.uint8), np.empty(3, np.int64)
        self._nap = FIRST_NAP
        gather(-1, self._buffer[:0], self._scratch, 0, 0.0, 0.0)  # compile before it is open

    def open(self) -> None:
        self._port, self._nap = open_port(self._path, self._baud), FIRST_NAP

    def is_quiet(self) -> bool:
        """Whether the sender is between lines, or has not begun."""
        assert self._port
        poll = select.poll()
        poll.register(self._port, select.POLLIN)
        return not poll.poll(50)

    def read(self, wanted: int) -> bytes:
        assert self._port
        started = time.monotonic()
        fd = self._port.fileno()
        size = gather(fd, self._buffer, self._scratch, wanted, self._nap, READ_SECONDS)
        if size == HUNG_UP:
            raise SourceError(f"{self._path}: disconnected")
        seconds = time.monotonic() - started
        if not size:
            self._nap = FIRST_NAP
        elif size > 2 * TTY_BYTES or seconds > LONGEST_NAP:
            # It may shrink at once, but grows by steps: the sender may have been idle till now.
            self._nap = min(LONGEST_NAP, 2 * self._nap, TARGET_BYTES * seconds / size)
        return self._buffer[:size].tobytes()

    def close(self) -> None:
        if self._port:
            with suppress(OSError):
                self._port.close()
        self._port = None
