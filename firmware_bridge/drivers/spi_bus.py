"""Linux's SPI device files, by the calls of <linux/spi/spidev.h>. It needs no compiler."""

import fcntl
import os
import struct
from array import array

# struct spi_ioc_transfer: where to send from and receive to, the length, the clock, a delay and
# the bits in a word. The five bytes left at zero ask for one chip select and one wire each way.
TRANSFER = struct.Struct("=QQIIHB5x")


def _request(number: int, size: int) -> int:
    """The kernel's _IOW('k', number, size), as it is on Arm and x86."""
    return 1 << 30 | size << 16 | ord("k") << 8 | number


SEND_MESSAGE = _request(0, TRANSFER.size)
SET_MODE = _request(1, 1)


class SpiBus:
    """One chip select, which no other gearwarden can open meanwhile. Raises OSError."""

    def __init__(self, device: str, mode: int, clock_hz: int) -> None:
        self._clock_hz = clock_hz
        self._file = os.open(device, os.O_RDWR)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.ioctl(self._file, SET_MODE, bytes([mode]))
        except OSError:
            self.close()
            raise

    def transfer(self, sent: list[int]) -> list[int]:
        """The bytes that came in while these went out."""
        buffer = array("B", sent)  # the kernel copies it out before it copies the answer in
        address, length = buffer.buffer_info()
        message = TRANSFER.pack(address, address, length, self._clock_hz, 0, 8)
        fcntl.ioctl(self._file, SEND_MESSAGE, message)
        return buffer.tolist()

    def close(self) -> None:
        os.close(self._file)
