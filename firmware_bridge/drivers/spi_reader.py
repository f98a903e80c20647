"""The small process that empties an SPI sensor's FIFO into a pipe.

A FIFO fills in 10 to 19 ms. A thread of the agent can wait longer than that for the interpreter
while a window is scored; a process of its own never does. It ends when its input is closed.
"""

import errno
import os
import select
import signal
import struct
import sys
from contextlib import closing, suppress

from gearwarden.firmware_bridge.drivers.spi_bus import SpiBus
from gearwarden.firmware_bridge.drivers.spi_chips import CHIPS, ChipError

HEADER = struct.Struct("<BH")  # a record's kind, and the length of what follows
READY, SAMPLES, SAMPLES_AFTER_OVERRUN, FAILURE = range(4)
CLOCK_IDLES_HIGH = 3  # the SPI mode of both chips
FIFO_SHARE = 0.25  # of the FIFO that may fill during one nap; the rest is room for delays
CAUSES = {
    errno.ENOENT: "no such device; on a Raspberry Pi, turn SPI on with raspi-config",
    errno.EACCES: "permission denied; add this user to the group `spi`",
    errno.ENOTTY: "not an SPI device; its name should be like /dev/spidev0.0",
    errno.EAGAIN: "in use by another program; is the agent already running?",
}


def main() -> None:
    name, device, rate, range_g, clock_hz = sys.argv[1:]
    # Ctrl-C and systemd signal the whole group. The agent closes us when it is ready to.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(BrokenPipeError):
        try:
            _relay(name, device, float(rate), int(range_g), int(clock_hz))
        except OSError as error:
            _send(FAILURE, CAUSES.get(error.errno or 0, str(error)).encode())
        except ChipError as error:
            _send(FAILURE, str(error).encode())


def _relay(name: str, device: str, rate: float, range_g: int, clock_hz: int) -> None:
    with closing(SpiBus(device, CLOCK_IDLES_HIGH, clock_hz)) as bus:
        chip = CHIPS[name](bus.transfer)
        chip.start(rate, range_g)
        try:
            _send(READY, b"")
            while not select.select([sys.stdin], [], [], FIFO_SHARE * chip.FIFO_SAMPLES / rate)[0]:
                samples, overrun = chip.empty_fifo()
                if samples or overrun:
                    _send(SAMPLES_AFTER_OVERRUN if overrun else SAMPLES, samples)
        finally:
            chip.stop()


def _send(kind: int, payload: bytes) -> None:
    # A record is shorter than PIPE_BUF, so it is written whole.
    os.write(sys.stdout.fileno(), HEADER.pack(kind, len(payload)) + payload)


if __name__ == "__main__":
    main()
