"""Plays the kernel's spidev, with an ADXL345 or an IIS3DWB on the bus, register by register.

Python loads this at its start when the folder is on PYTHONPATH. It answers the SPI ioctl calls.
The "device" is a JSON file: {"chip": ..., "pipe": ...}. The pipe brings rows of three float64 in
g, and a row of NaN is an overrun. With {"clock": 0.97, "tone": 100} in place of a pipe, the chip
runs by itself at that share of its nominal rate, and overruns when it is not emptied in time.
Once the file is gone, the bus floats high. At exit, the registers are saved beside the file.
"""

import atexit
import ctypes
import fcntl
import json
import math
import os
import random
import struct
import time
from collections import deque
from contextlib import suppress
from pathlib import Path


class Chip:
    def __init__(self, setup):
        self.setup, self.fifo, self.overrun = setup, deque(), False
        self.pipe = "pipe" in setup and os.open(setup["pipe"], os.O_RDONLY | os.O_NONBLOCK)
        self.began, self.made = None, 0
        self.reset()

    def fill(self):
        if not self.sampling():
            self.began = None
        elif self.pipe:
            with suppress(BlockingIOError):
                while len(self.fifo) < self.DEPTH and (row := os.read(self.pipe, 24)):
                    self.push(struct.unpack("3d", row))
        else:
            self.began = self.began or time.monotonic()
            rate = self.rate() * self.setup["clock"]
            due = int((time.monotonic() - self.began) * rate)
            for n in range(max(self.made, due - self.DEPTH - 1), due):
                tone = 0.2 * math.sin(2 * math.pi * self.setup["tone"] * n / rate)
                self.push([g + random.uniform(-0.03, 0.03) for g in (tone, 0, 1)])
            self.made = due

    def push(self, row):
        if math.isnan(row[0]):
            self.overrun = True
            return
        if len(self.fifo) == self.DEPTH:
            self.fifo.popleft()
            self.overrun = True
        top = self.top()
        counts = (max(-top, min(top - 1, round(g / self.g_per_count()))) for g in row)
        self.fifo.append(struct.pack("<3h", *counts))


class Adxl345(Chip):
    DEPTH, MODES, FASTEST = 32, (3,), 5e6

    def reset(self):
        self.registers = dict.fromkeys(range(0x1D, 0x3A), 0) | {0x00: 0xE5, 0x2C: 0x0A}

    def sampling(self):
        return self.registers[0x2D] & 8 and self.registers[0x38] >> 6 == 2

    def rate(self):
        return 3200 / 2 ** (15 - self.registers[0x2C])

    def top(self):
        return 512 << (self.registers[0x31] & 3) if self.registers[0x31] & 8 else 512

    def g_per_count(self):
        return 0.0039 * (512 << (self.registers[0x31] & 3)) / self.top()

    def transfer(self, command, data):
        first, step = command & 0x3F, command >> 6 & 1
        addresses = [first + step * i for i in range(len(data))]
        if not command & 0x80:
            self.registers.update(zip(addresses, data, strict=True))
            return [0] * len(data)
        if 0x39 in addresses:
            self.fill()
        now = self.registers | {0x30: int(self.overrun), 0x39: len(self.fifo)}
        if self.fifo and any(0x32 <= address <= 0x37 for address in addresses):
            now.update(enumerate(self.fifo.popleft(), 0x32))
            self.overrun = False
        return [now.get(address, 0) for address in addresses]


class Iis3dwb(Chip):
    DEPTH, MODES, FASTEST = 512, (0, 3), 10e6

    def reset(self):
        self.registers = dict.fromkeys(range(0x80), 0) | {0x0F: 0x7B, 0x12: 0x04}

    def sampling(self):
        registers = self.registers
        return registers[0x10] >> 5 == 5 and registers[0x09] == 10 and registers[0x0A] == 6

    def rate(self):
        return 26_667

    def top(self):
        return 32_768

    def g_per_count(self):
        return (0.061e-3, 0.488e-3, 0.122e-3, 0.244e-3)[self.registers[0x10] >> 2 & 3]

    def transfer(self, command, data):
        address = command & 0x7F
        if not command & 0x80:
            self.registers[address] = data[0]
            if address == 0x12 and data[0] & 1:
                self.reset()
            return [0] * len(data)
        assert len(data) == 1 or self.registers[0x12] & 4, "addresses do not advance"
        if address == 0x78:
            tags = (bytes([2 << 3 | word % 8]) for word in range(len(data) // 7))
            self.just_read = True
            return list(b"".join(tag + self.fifo.popleft() for tag in tags))
        if address == 0x3A:
            if not (self.pipe and vars(self).pop("just_read", False)):
                self.fill()
            overrun, self.overrun = self.overrun, False
            return [len(self.fifo) & 0xFF, len(self.fifo) >> 8 | overrun << 3]
        return [self.registers[address + i] for i in range(len(data))]


class Bus:
    def __init__(self, descriptor, mode):
        self.path, self.mode = Path(f"/proc/self/fd/{descriptor}").readlink(), mode
        setup = json.loads(os.pread(descriptor, 10_000, 0))
        self.chip = {"adxl345": Adxl345, "iis3dwb": Iis3dwb}[setup["chip"]](setup)
        atexit.register(self.save)

    def transfer(self, message):
        sent_at, received_at, length, clock_hz, _, bits = struct.unpack_from("=QQIIHB", message)
        assert length <= 4096, "the kernel's buffer is no larger"
        command, *data = ctypes.string_at(sent_at, length)
        suits = self.mode in self.chip.MODES and 0 < clock_hz <= self.chip.FASTEST and bits == 8
        answer = self.chip.transfer(command, data) if suits and self.path.exists() else None
        received = [0xFF] * length if answer is None else [0xFF, *answer]
        ctypes.memmove(received_at, bytes(received), length)

    def save(self):
        self.path.with_suffix(".registers").write_text(json.dumps(self.chip.registers))


def ioctl(descriptor, request, *arguments):
    if request == 0x40016B01:  # SPI_IOC_WR_MODE
        buses[descriptor] = Bus(descriptor, arguments[0][0])
    elif request == 0x40206B00:  # SPI_IOC_MESSAGE(1)
        buses[descriptor].transfer(arguments[0])
    else:
        return real_ioctl(descriptor, request, *arguments)


buses, real_ioctl, fcntl.ioctl = {}, fcntl.ioctl, ioctl
