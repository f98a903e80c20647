"""A poor link to the broker."""

import random
import socket
import threading
import time
from contextlib import suppress

from support.broker import Cable


class PoorLink(Cable):
    """It delays, breaks at random, and holds a direction back while its event is clear."""

    def __init__(self, broker, delay=0.0, breaks=0.0, seed=0):
        self.delay, self.breaks = delay, breaks  # seconds at most; the chance for each read
        self.up, self.down = threading.Event(), threading.Event()  # towards the broker, and back
        self.resume()
        self._chance = random.Random(seed)
        super().__init__(broker)

    def resume(self):
        self.up.set()
        self.down.set()

    def _carry(self, source, sink, counter):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65_536):
                (self.up if counter == "bytes_up" else self.down).wait()
                time.sleep(self._chance.uniform(0, self.delay))
                if self._chance.random() < self.breaks:
                    self.cut()
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
