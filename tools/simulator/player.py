"""A pseudo-terminal that behaves as a sensor's serial port.

with PtyPlayer(simulator.blocks(), names, units, simulator.rate, wire="frames") as player:
    ...                # open player.port as any serial port
    player.wait()      # until the reader has taken the last sample
"""

import fcntl
import os
import select
import termios
import threading
import time
import tty
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, Self

from gearwarden.firmware_bridge.frames import FrameEncoder, StreamDescription, WireChannel
from gearwarden.models.arrays import Floats
from gearwarden.models.errors import InputError

TICK = 0.02  # seconds between writes
MAX_ROWS_PER_WRITE = 4096
# Serial libraries empty the port just after opening it, so a sensor that spoke at once would
# lose its first samples.
BOOT_SECONDS = 0.3


class PtyPlayer:
    """Plays `blocks` of (samples, channels) from a thread, `speed` times faster than real time.

    It pauses while no program has the port open or the reader falls behind. None in `blocks`
    marks a break in the signal, which only frames can tell the reader. `link` gives the port a
    fixed path.
    """

    def __init__(
        self,
        blocks: Iterable[Floats | None],
        names: Sequence[str],
        units: Sequence[str],
        rate: float,
        *,
        wire: Literal["text", "frames"] = "text",
        speed: float = 1.0,
        link: Path | None = None,
    ) -> None:
        self.samples_sent = 0
        self._rows_per_second = rate * speed
        channels = tuple(WireChannel(*channel) for channel in zip(names, units, strict=True))
        self._frames = None
        if wire == "frames":
            self._frames = FrameEncoder(StreamDescription(rate, channels, "float32"))
        if link and (link.exists() or link.is_symlink()) and not _is_pty_link(link):
            raise InputError(f"{link}: exists, and is not a link to a pseudo-terminal")

        self._master, slave = os.openpty()
        tty.setraw(slave)
        self._device = os.ttyname(slave)
        os.close(slave)
        os.set_blocking(self._master, False)
        self._link = link
        if link:
            link.unlink(missing_ok=True)
            link.symlink_to(self._device)
        self.port = str(link or self._device)

        self._poll = select.poll()
        self._poll.register(self._master, select.POLLOUT)
        self._closing = threading.Event()
        self._thread = ThreadPoolExecutor(1, "player")
        self._playing = self._thread.submit(self._play, blocks)

    def wait(self, timeout: float | None = None) -> None:
        """Return once everything is read. Raises what the blocks raised, or TimeoutError."""
        self._playing.result(timeout)

    def close(self) -> None:
        """Unplug the sensor."""
        if self._closing.is_set():
            return
        self._closing.set()
        self._thread.shutdown()
        if self._link and self._link.is_symlink() and str(self._link.readlink()) == self._device:
            self._link.unlink()
        os.close(self._master)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _play(self, blocks: Iterable[Floats | None]) -> None:
        rows = max(1, int(min(self._rows_per_second * TICK, MAX_ROWS_PER_WRITE)))
        due = time.monotonic()
        for block in blocks:
            if block is None:
                if self._frames:
                    self._frames.counter += 1
                continue
            for first in range(0, len(block), rows):
                part = block[first : first + rows]
                if self._await_reader():
                    due = time.monotonic()
                self._write(
                    self._frames.encode(part) if self._frames else text_lines(part).encode()
                )
                self.samples_sent += len(part)
                due += len(part) / self._rows_per_second
                if self._closing.wait(max(due - time.monotonic(), 0)):
                    return
        # The kernel hands bytes over a moment after the write, hence the wait before each look.
        while not self._closing.wait(5 * TICK) and self._has_reader() and self._has_unread():
            pass

    def _has_reader(self) -> bool:
        return not any(events & select.POLLHUP for _, events in self._poll.poll(0))

    def _has_unread(self) -> bool:
        slave = os.open(self._device, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return any(fcntl.ioctl(slave, termios.FIONREAD, bytes(4)))
        finally:
            os.close(slave)

    def _await_reader(self) -> bool:
        """Whether it had to wait."""
        if self.samples_sent and self._has_reader():
            return False
        while not self._has_reader() and not self._closing.wait(TICK):
            pass
        self._closing.wait(BOOT_SECONDS)
        return True

    def _write(self, data: bytes) -> None:
        left = memoryview(data)
        while left and not self._closing.is_set() and self._has_reader():
            try:
                left = left[os.write(self._master, left) :]
            except BlockingIOError:
                self._poll.poll(100)


def text_lines(samples: Floats, first_format: str = "%.7g") -> str:
    """A line for each sample, its channels separated by commas."""
    line = first_format + ",%.7g" * int(samples.shape[1] - 1) + "\n"
    values: tuple[float, ...] = tuple(samples.ravel().tolist())
    return (line * len(samples)) % values


def _is_pty_link(path: Path) -> bool:
    return path.is_symlink() and str(path.readlink()).startswith(("/dev/pts/", "/dev/ttys"))
