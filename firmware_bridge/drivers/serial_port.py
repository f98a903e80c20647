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
TARGET_BYTES = 3300
LONGEST_NAP = 0.02
QUIET_MS = 20
MAX_BATCH_BYTES = 1 << 18


def port_error(port: str, error: Exception) -> SourceError:
    """Why a port cannot be used, and what to do about it."""
    number = error.args[0] if error.args and isinstance(error.args[0], int) else None
    causes: dict[int | None, str] = {
        errno.ENOENT: "no such port; is it plugged in? `gearwarden doctor` lists ports",
        errno.EACCES: "permission denied; add this user to the group `dialout`",
        errno.EAGAIN: "in use by another program; is the agent already running?",
        errno.EIO: "disconnected",
    }
    return SourceError(f"{port}: {causes.get(number, error)}")


class SerialPort:
    def __init__(self, path: str, baud: int) -> None:
        try:
            self._port = serial.Serial(path, baud, exclusive=True)
        except (OSError, termios.error, ValueError) as error:
            raise port_error(path, error) from error
        self._path, self._fd = path, self._port.fileno()
        self._poll = select.poll()
        self._poll.register(self._fd, select.POLLIN)
        self._nap = 0.002

    def is_quiet(self) -> bool:
        """Whether the sender is between lines, or has not begun."""
        return not self._poll.poll(50)

    def read(self, wanted_bytes: float) -> bytes:
        """Gather until there is enough, the line falls quiet, or READ_SECONDS are up."""
        wanted_bytes = min(wanted_bytes, MAX_BATCH_BYTES)
        started = time.monotonic()
        pieces: list[bytes] = []
        size = 0
        try:
            while self._poll.poll(QUIET_MS if pieces else 1000 * READ_SECONDS):
                piece = os.read(self._fd, TTY_BYTES)
                if not piece:
                    raise OSError(errno.EIO, "end of file")
                pieces.append(piece)
                size += len(piece)
                if size >= wanted_bytes or time.monotonic() - started >= READ_SECONDS:
                    break
                # Waking for every USB packet would cost more than all the analysis.
                if len(piece) < TTY_BYTES:
                    time.sleep(self._nap)
        except OSError as error:
            if not pieces:  # else the next read meets it again
                raise port_error(self._path, error) from error
        if len(pieces) > 2:
            self._nap = min(LONGEST_NAP, TARGET_BYTES * (time.monotonic() - started) / size)
        return b"".join(pieces)

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()
