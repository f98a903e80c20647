"""The MCC 172 IEPE HAT, through daqhats."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import daqhats

from gearwarden.firmware_bridge.channels import for_each_channel
from gearwarden.firmware_bridge.config import Mcc172
from gearwarden.firmware_bridge.drivers.buffered import BUFFER_SECONDS, BufferedSource
from gearwarden.firmware_bridge.source import Samples, SourceError, StreamInfo

SYNC_SECONDS = 3.0  # 128 samples at the lowest rate take 0.64 s
ALL_READY = -1
INPUT_MILLIVOLTS = 5000
LOCK_FILE = Path("/tmp/.mcc_spi_lockfile")


def list_devices() -> list[str]:
    return [f"address = {address}" for address in _addresses()]


def _addresses() -> list[int]:
    return [board.address for board in daqhats.hat_list(daqhats.HatIDs.MCC_172)]


class Mcc172Source(BufferedSource):
    def __init__(self, config: Mcc172, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(stream, f"MCC 172 at address {config.address}", telemetry)
        names = stream.names
        if len(names) > 2:
            raise SourceError(f"{self.place} has 2 inputs, not {len(names)}", retry=False)
        self._address = config.address
        self._inputs: list[int] = for_each_channel(
            "inputs", config.inputs or tuple(range(len(names))), names
        )
        if len(set(self._inputs)) < len(names):
            raise SourceError("`inputs` names one input twice", retry=False)
        self._sensitivities: list[float] = for_each_channel(
            "sensitivity", config.sensitivity, names
        )
        self._iepe: list[bool] = for_each_channel("iepe", config.iepe, names)
        largest = [INPUT_MILLIVOLTS / sensitivity for sensitivity in self._sensitivities]
        self.calibrate(for_each_channel("unit", config.unit, names), largest=largest)
        self.usual_wait = config.settle
        self._board: Any = None

    def failures(self) -> tuple[type[Exception], ...]:
        return daqhats.HatError, ValueError

    def start(self) -> None:
        # Asked first because, without its C library, the constructor raises a bare Exception.
        if self._address not in _addresses():
            raise SourceError(f"{self.place}: not found; is it fitted, and libdaqhats installed?")
        self._require_lock_file()
        self._board = board = daqhats.mcc172(self._address)
        for channel, iepe, sensitivity in zip(
            self._inputs, self._iepe, self._sensitivities, strict=True
        ):
            board.iepe_config_write(channel, int(iepe))
            board.a_in_sensitivity_write(channel, sensitivity)
        board.a_in_clock_config_write(daqhats.SourceType.LOCAL, self.stated_rate())
        deadline = time.monotonic() + SYNC_SECONDS
        while not (clock := board.a_in_clock_config_read()).synchronized:
            if time.monotonic() > deadline:
                raise SourceError(f"{self.place}: its converters do not synchronise")
            time.sleep(0.01)
        self.rate = clock.sample_rate_per_channel
        self._start_scan()

    def take(self) -> Samples | None:
        scan = self._board.a_in_scan_read_numpy(ALL_READY, 0)
        if scan.hardware_overrun or scan.buffer_overrun or not scan.running:
            self._end_scan()
            self._start_scan()
            self.gap = True
            return None
        # The board interleaves its inputs in ascending order.
        order = [sorted(self._inputs).index(channel) for channel in self._inputs]
        samples: Samples = scan.data.reshape(-1, len(order))[:, order]
        return samples

    def close(self) -> None:
        if self._board:
            with suppress(daqhats.HatError):
                self._end_scan()
        self._board = None

    def _require_lock_file(self) -> None:
        """libdaqhats opens it like this and ignores a failure; every later call then times out.

        Debian refuses O_CREAT on another user's file in /tmp, unless that user is root.
        """
        try:
            if LOCK_FILE.exists():
                os.close(os.open(LOCK_FILE, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW))
        except OSError as error:
            raise SourceError(
                f"{self.place}: this user cannot open {LOCK_FILE} ({error.strerror}); run "
                f"`sudo chown root {LOCK_FILE}`, and start again",
                retry=False,
            ) from error

    def _start_scan(self) -> None:
        mask = sum(1 << channel for channel in self._inputs)
        size = round(BUFFER_SECONDS * self.rate)
        self._board.a_in_scan_start(mask, size, daqhats.OptionFlags.CONTINUOUS)

    def _end_scan(self) -> None:
        try:
            self._board.a_in_scan_stop()
        finally:
            self._board.a_in_scan_cleanup()
