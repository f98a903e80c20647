"""sd_notify(3), which is one datagram. Outside systemd nothing is sent."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

EXTEND_EVERY_SECONDS = 5.0
EXTEND_BY_SECONDS = 60


def notify(*assignments: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        abstract = address.startswith("@")
        message = "\n".join(assignments).encode()
        manager.sendto(message, socket.MSG_DONTWAIT, "\0" + address[1:] if abstract else address)


def watchdog_seconds() -> float | None:
    """How often to tell the watchdog, if there is one."""
    interval = os.environ.get("WATCHDOG_USEC", "")
    ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(interval) / 4e6 if interval.isdecimal() and ours else None


@contextmanager
def extending_start_timeout() -> Iterator[None]:
    """Ask for more time while the process computes, as in a first compile, but not if it hangs."""
    done = threading.Event()

    def extend() -> None:
        used = -1.0
        while True:
            earlier, used = used, time.process_time()
            if used - earlier > 0.01 * EXTEND_EVERY_SECONDS:
                notify(f"EXTEND_TIMEOUT_USEC={EXTEND_BY_SECONDS}000000", "STATUS=Loading kernels")
            if done.wait(EXTEND_EVERY_SECONDS):
                return

    threading.Thread(target=extend, name="start", daemon=True).start()
    try:
        yield
    finally:
        done.set()
