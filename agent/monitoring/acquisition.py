"""The threads that read one machine's sources, merged into one stream of all its channels.

They never wait: what scoring cannot take is counted.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import NamedTuple

from gearwarden.agent.monitoring.held_values import HeldValues
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.firmware_bridge.config import SerialTable, SourceConfig, exclusive_device
from gearwarden.firmware_bridge.factory import make_source
from gearwarden.firmware_bridge.source import Block, SourceError, StreamInfo
from gearwarden.firmware_bridge.supervisor import (
    ALARMS,
    PARTIAL,
    SILENCE,
    Notice,
    Supervisor,
    unknown_meanwhile,
)
from gearwarden.firmware_bridge.unit_check import UnitCheck
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine

log = logging.getLogger(__name__)

MOST_WAITING_BYTES = 32_000_000  # 40 s of four channels at 48 kHz
BLOCK_OVERHEAD_BYTES = 400
RESTART_SECONDS = 5.0
FIRST_VALUES_SECONDS = 5.0  # the main source waits this long for the slow ones, at most
CLOSING_SECONDS = 2.0
DRIVER, LATE = "driver", "late"
SLOW_ALARMS = (SILENCE, PARTIAL, LATE, DRIVER)


Task = Callable[[], object]
Item = StreamInfo | TimedBlock | Notice | Task


class SlowSource(NamedTuple):
    supervisor: Supervisor
    columns: list[int]  # of the machine's channels

    def alarm(self, kind: str) -> str:
        """Named after its first channel, so that it is never taken for the main source's."""
        return f"{kind}.{self.supervisor.source.stream.names[0]}"


class Acquisition:
    def __init__(
        self, machine: Machine, config: SourceConfig, slow: Sequence[SourceConfig] = ()
    ) -> None:
        shares = _share_channels(machine, config, slow)
        self.held = HeldValues(len(machine.channels), [i for share in shares for i in share])
        self.slow = [
            SlowSource(_supervise(machine, each, share, telemetry=True), share)
            for each, share in zip(slow, shares, strict=True)
        ]
        self.supervisor = _supervise(
            machine, config, self.held.main_columns, telemetry=machine.kind == "telemetry"
        )
        # Every alarm that these sources can raise, and so can clear.
        self.alarms = {*ALARMS, DRIVER, *(s.alarm(kind) for s in self.slow for kind in SLOW_ALARMS)}
        self.dropped_samples = 0
        self._machine = machine
        self._items: SimpleQueue[Item] = SimpleQueue()
        # Each counter has one writer, so neither needs a lock.
        self._bytes_put = self._bytes_taken = 0
        self._stop = threading.Event()
        self._last_task: Task = lambda: None
        self._thread = threading.Thread(target=self._work, name=f"read {machine.name}", daemon=True)

    @property
    def lost_samples(self) -> int:
        return self.supervisor.counters.lost + self.dropped_samples

    def start(self) -> None:
        self._thread.start()

    def stop(self, then: Task) -> None:
        """`then` is queued behind the last block."""
        self._last_task = then
        self._stop.set()

    def put(self, task: Task) -> None:
        """Have the reader of this queue do something between two blocks."""
        self._items.put(task)

    def get(self, timeout: float) -> Item | None:
        try:
            item = self._items.get(timeout=timeout)
        except Empty:
            return None
        if isinstance(item, TimedBlock):
            self._bytes_taken += item.samples.nbytes + BLOCK_OVERHEAD_BYTES
        return item

    def _work(self) -> None:
        threads = [
            threading.Thread(target=self._hold, args=(slow,), name=slow.alarm("read"), daemon=True)
            for slow in self.slow
        ]
        for thread in threads:
            thread.start()
        self._await_first_values()
        channels = self._machine.channels
        names, units = tuple(c.name for c in channels), tuple(c.unit for c in channels)
        for item in self._read(self.supervisor):
            if isinstance(item, Block):
                self._hand_over(item)
            elif isinstance(item, StreamInfo):
                self._items.put(StreamInfo(item.sample_rate, names, units))
            else:
                self._items.put(item)
        deadline = time.monotonic() + CLOSING_SECONDS
        for thread in threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        self._items.put(self._last_task)

    def _await_first_values(self) -> None:
        """Or every start would begin with windows that have no speed."""
        deadline = time.monotonic() + FIRST_VALUES_SECONDS
        while not self.held.all_known(now := time.monotonic()) and now < deadline:
            if self._stop.wait(0.02):
                return

    def _read(self, supervisor: Supervisor) -> Iterator[StreamInfo | Block | Notice]:
        """Until the stop, whatever the driver does."""
        while not self._stop.is_set():
            began, proven = time.monotonic(), False
            try:
                for item in supervisor.run(self._stop):
                    yield item
                    if not proven and time.monotonic() - began > 10 * RESTART_SECONDS:
                        yield Notice(DRIVER, None)
                        proven = True
            except Exception as error:
                log.exception("%s: the driver failed", supervisor.source.place)
                words = f"The driver of {supervisor.source.place} failed: {error!r}."
                yield Notice(DRIVER, "warning", words)
                supervisor.mark_gap()
                supervisor.heartbeat = time.monotonic()
                self._stop.wait(RESTART_SECONDS)

    def _hold(self, slow: SlowSource) -> None:
        source, was_late = slow.supervisor.source, None
        unknown = unknown_meanwhile(source.stream.names)
        for item in self._read(slow.supervisor):
            if isinstance(item, Block):
                # A row that tells its own time may be old already when it comes.
                age = max(0.0, time.time() - item.time) if item.time else 0.0
                now, left = time.monotonic(), slow.supervisor.patience() - age
                row, unanswered = item.samples[-1], slow.supervisor.unanswered
                self.held.update(slow.columns, row, now, now + left, unanswered)
                if (late := left <= 0) != was_late:
                    words = f"Values from {source.place} come {age:,.0f} s old; check both clocks."
                    raised = Notice(slow.alarm(LATE), "warning", words + unknown)
                    self._items.put(raised if late else Notice(slow.alarm(LATE), None))
                    was_late = late
            elif isinstance(item, Notice) and item.alarm in SLOW_ALARMS:
                if item.severity and item.alarm != PARTIAL:
                    self.held.forget(slow.columns)
                    item = replace(item, message=item.message + unknown)
                self._items.put(replace(item, alarm=slow.alarm(item.alarm)))

    def _hand_over(self, block: Block) -> None:
        if self._bytes_put - self._bytes_taken > MOST_WAITING_BYTES:
            self.dropped_samples += len(block.samples)
            self.supervisor.mark_gap()
            return
        held, now = self.held, time.monotonic()
        # Asked first, so that a source which returns just now leaves no gap unexplained.
        lacking = held.undelivered(now) + [held.main_columns[i] for i in self.supervisor.unanswered]
        undelivered = frozenset(self._machine.channels[i].name for i in lacking)
        samples = held.beside(block.samples, now)
        self._bytes_put += samples.nbytes + BLOCK_OVERHEAD_BYTES
        duration = len(samples) / block.sample_rate if block.sample_rate else 0.0
        began = block.time or time.time() - duration
        self._items.put(TimedBlock(samples, began, block.gap, held.columns, undelivered))


def _supervise(
    machine: Machine, config: SourceConfig, columns: Sequence[int], *, telemetry: bool
) -> Supervisor:
    names, units = zip(
        *((machine.channels[i].name, machine.channels[i].unit) for i in columns), strict=True
    )
    try:
        source = make_source(config, names, units, machine.sample_rate, telemetry=telemetry)
    except SourceError as error:
        raise InputError(f"source of {machine.name!r}: {error}") from error
    check = None
    # Only a serial stream's unit rests on what someone typed. An IEPE sensor that is still
    # settling can show any steady level.
    if isinstance(config, SerialTable) and not telemetry:
        waveforms = machine.indices("waveform")
        check = UnitCheck(source, [own for own, i in enumerate(columns) if i in waveforms])
    return Supervisor(source, window=machine.window_seconds(), silence=config.silence, check=check)


def _share_channels(
    machine: Machine, main: SourceConfig, slow: Sequence[SourceConfig]
) -> list[list[int]]:
    """The columns of each slow source. The main source gives all the others."""
    names = [channel.name for channel in machine.channels]
    fast = machine.indices("waveform", "tacho") if machine.kind == "waveform" else []
    claimed = [name for each in slow for name in each.channels]
    devices = [device for each in (main, *slow) if (device := exclusive_device(each))]

    def refusal(words: str) -> InputError:
        return InputError(f"sources of {machine.name!r}: {words}")

    if main.channels:
        raise refusal("`channels` is for a slow_source; [monitor.source] gives all the others")
    if not all(each.channels for each in slow):
        raise refusal('each slow_source needs `channels`, such as channels = ["speed"]')
    for name in claimed:
        if name not in names:
            raise refusal(f"the machine file has no channel {name!r}, only {', '.join(names)}")
        if claimed.count(name) > 1:
            raise refusal(f"channel {name!r} is listed more than once")
        if names.index(name) in fast:
            raise refusal(
                f"a slow_source cannot give the waveform {name!r}; in the machine file, give it "
                'the role "speed", "load", "run" or "mean"'
            )
    if len(claimed) == len(names):
        raise refusal("the slow sources leave no channel for [monitor.source]")
    if len(set(devices)) < len(devices):
        raise refusal("two of them name the same port")
    return [[names.index(name) for name in each.channels] for each in slow]
