"""The registers of two accelerometers: how to start each one, and how to empty its FIFO.

Addresses and bits are those of the makers' drivers, Analog Devices' no-OS adxl345.h and
STMicroelectronics' iis3dwb_reg.h. Nothing here imports numpy: see spi_reader.py.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

Transfer = Callable[[list[int]], list[int]]  # bytes out and bytes in, under one chip select

READ = 0x80


class ChipError(Exception):
    """The answers on the bus are not those of a working chip."""


class Batch(NamedTuple):
    samples: bytes
    overrun: bool  # samples were lost before these


class Chip(ABC):
    NAME: ClassVar[str]
    RATES: ClassVar[dict[float, int]]  # the register's code for each nominal rate
    FIFO_SAMPLES: ClassVar[int]
    CLOCK_HZ: ClassVar[int]
    FASTEST_CLOCK_HZ: ClassVar[int]
    BUS_BITS_PER_SAMPLE: ClassVar[int]

    def __init__(self, transfer: Transfer) -> None:
        self._transfer = transfer

    @staticmethod
    @abstractmethod
    def g_per_count(range_g: int) -> float: ...

    @abstractmethod
    def start(self, rate: float, range_g: int) -> None: ...

    @abstractmethod
    def empty_fifo(self) -> Batch: ...

    @abstractmethod
    def stop(self) -> None: ...

    def _read(self, address: int, count: int = 1) -> list[int]:
        return self._transfer([READ | address] + [0] * count)[1:]

    def _write(self, address: int, value: int) -> None:
        self._transfer([address, value])

    def _set(self, address: int, value: int) -> None:
        self._write(address, value)
        if self._read(address) != [value]:
            raise ChipError("it does not keep its settings; check the wiring, or lower `clock_hz`")

    def _identify(self, address: int, expected: int) -> None:
        self._read(address)  # leaves the clock line idling high, which the first transfer may not
        (found,) = self._read(address)
        if found != expected:
            cause = "check the wiring and power" if found in (0, 0xFF) else "check `chip`"
            raise ChipError(
                f"no {self.NAME} answers: its identity reads {found:#04x}, not {expected:#04x}; "
                + cause
            )


class Adxl345(Chip):
    NAME = "ADXL345"
    RATES: ClassVar = {3200 / 2**step: 0x0F - step for step in range(6)}
    FIFO_SAMPLES = 32
    CLOCK_HZ, FASTEST_CLOCK_HZ = 2_000_000, 5_000_000
    BUS_BITS_PER_SAMPLE = 72

    DEVID, BW_RATE, POWER_CTL, INT_SOURCE, DATA_FORMAT = 0x00, 0x2C, 0x2D, 0x30, 0x31
    FIFO_CTL, FIFO_STATUS = 0x38, 0x39
    MULTIPLE_BYTES, MEASURE, FULL_RES, STREAM, OVERRUN, ENTRIES = 0x40, 0x08, 0x08, 0x80, 0x01, 0x3F

    @staticmethod
    def g_per_count(range_g: int) -> float:
        return 0.0039  # in every range, at full resolution

    def start(self, rate: float, range_g: int) -> None:
        self._identify(self.DEVID, 0xE5)
        self._format = self.FULL_RES | (2, 4, 8, 16).index(range_g)
        self._set(self.POWER_CTL, 0)
        self._set(self.DATA_FORMAT, self._format)
        self._set(self.BW_RATE, self.RATES[rate])
        self._set(self.FIFO_CTL, 0)  # bypass, which empties it
        self._set(self.FIFO_CTL, self.STREAM)
        self._set(self.POWER_CTL, self.MEASURE)

    def empty_fifo(self) -> Batch:
        samples: list[int] = []
        overrun = False
        # One transfer pops one sample. It starts two registers early, because popping clears
        # the overrun bit; that also gives the 5 µs that the chip needs between two pops.
        for _ in range(self._read(self.FIFO_STATUS)[0] & self.ENTRIES):
            flags, form, *sample = self._read(self.MULTIPLE_BYTES | self.INT_SOURCE, 8)
            if form != self._format:
                raise ChipError("it has lost its settings; check the wiring and power")
            if flags & self.OVERRUN:
                samples, overrun = [], True
            samples += sample
        return Batch(bytes(samples), overrun)

    def stop(self) -> None:
        self._write(self.POWER_CTL, 0)


class Iis3dwb(Chip):
    NAME = "IIS3DWB"
    RATES: ClassVar = {26_667.0: 0b101}
    FIFO_SAMPLES = 512
    CLOCK_HZ, FASTEST_CLOCK_HZ = 8_000_000, 10_000_000
    BUS_BITS_PER_SAMPLE = 56

    FIFO_CTRL3, FIFO_CTRL4, WHO_AM_I, CTRL1_XL, CTRL3_C, CTRL4_C = 9, 0x0A, 0x0F, 0x10, 0x12, 0x13
    FIFO_STATUS1, FIFO_DATA_OUT_TAG = 0x3A, 0x78
    SW_RESET, IF_INC, BDU, I2C_DISABLE, BATCH_ALL, STREAM = 0x01, 0x04, 0x40, 0x04, 0x0A, 0x06
    OVERRUN_NOW, OVERRUN_LATCHED = 0x40, 0x08
    ACCELERATION_TAG, WORD_BYTES = 2, 7
    RANGE_CODES: ClassVar = {2: 0, 16: 1, 4: 2, 8: 3}
    SETTLE_SECONDS = 0.02

    @staticmethod
    def g_per_count(range_g: int) -> float:
        return 0.061e-3 * range_g / 2

    def start(self, rate: float, range_g: int) -> None:
        self._identify(self.WHO_AM_I, 0x7B)
        self.stop()
        self._write(self.CTRL3_C, self.SW_RESET)
        time.sleep(self.SETTLE_SECONDS)
        self._set(self.CTRL3_C, self.BDU | self.IF_INC)
        self._set(self.CTRL4_C, self.I2C_DISABLE)
        self._set(self.FIFO_CTRL3, self.BATCH_ALL)
        self._set(self.CTRL1_XL, self.RATES[rate] << 5 | self.RANGE_CODES[range_g] << 2)
        time.sleep(self.SETTLE_SECONDS)  # the first samples, while its filter settles, stay out
        self._set(self.FIFO_CTRL4, self.STREAM)

    def empty_fifo(self) -> Batch:
        count, overrun = self._status()
        if not count:
            return Batch(b"", overrun)
        # Each word is a tag and a sample; the address wraps, so one transfer takes them all.
        words = bytearray(self._read(self.FIFO_DATA_OUT_TAG, count * self.WORD_BYTES))
        if any(tag >> 3 != self.ACCELERATION_TAG for tag in set(words[:: self.WORD_BYTES])):
            raise ChipError("its samples come garbled; shorten the wires, or lower `clock_hz`")
        if self._status()[1]:  # it overran as we read, so the hole may be anywhere in these
            return Batch(b"", True)
        del words[:: self.WORD_BYTES]
        return Batch(bytes(words), overrun)

    def stop(self) -> None:
        self._write(self.CTRL1_XL, 0)

    def _status(self) -> tuple[int, bool]:
        low, high = self._read(self.FIFO_STATUS1, 2)
        count = low | (high & 0b11) << 8
        if count > self.FIFO_SAMPLES:
            raise ChipError("it has stopped answering; check the wiring and power")
        return count, bool(high & (self.OVERRUN_NOW | self.OVERRUN_LATCHED))


CHIPS: dict[str, type[Chip]] = {"adxl345": Adxl345, "iis3dwb": Iis3dwb}
