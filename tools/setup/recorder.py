"""A source's samples into files: a new file after each gap, so that none hides one."""

import logging
import math
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from gearwarden.agent.config import MonitorConfig
from gearwarden.agent.monitoring.acquisition import Acquisition
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.protocol.waveform_file import TelemetryWriter, WaveformWriter
from gearwarden.firmware_bridge.source import StreamInfo
from gearwarden.firmware_bridge.supervisor import SILENCE, Notice
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.windows import window_length
from gearwarden.tools.progress import progress
from gearwarden.tools.setup.sensor_trial import last_items

log = logging.getLogger(__name__)

STEPS_A_SECOND = 10  # of slow values, that a file has room for; if more come, it ends early


@dataclass(frozen=True)
class Plan:
    seconds: float  # in all
    file_seconds: float = 600.0
    every: float | None = None  # from the start of one snapshot to the start of the next


def record(machine: Machine, monitor: MonitorConfig, folder: Path, plan: Plan) -> str:
    """Returns a line that says what was saved."""
    acquisition = Acquisition(machine, monitor.source, monitor.slow_sources)
    folder.mkdir(parents=True, exist_ok=True)
    files = _Rows(folder) if machine.kind == "telemetry" else _Waveforms(folder, machine, plan)
    # A source that is silent from the start is a mistake; a later silence is only a gap.
    silences, window = (
        {SILENCE, *(s.alarm(SILENCE) for s in acquisition.slow)},
        machine.window_seconds(),
    )
    acquisition.start()
    try:
        with (
            closing(files),
            progress(
                "recording", plan.seconds, bar_format="{l_bar}{bar}| {n:.0f} of {total:.0f} s"
            ) as bar,
            suppress(KeyboardInterrupt),
        ):
            while files.seconds < plan.seconds:
                match acquisition.get(timeout=0.5):
                    case StreamInfo() as stream:
                        files.stream = stream
                    case TimedBlock() as block:
                        files.write(block)
                    case Notice(alarm, severity, message) if severity:
                        if alarm in silences and not files.count and files.seconds < window:
                            raise InputError(message)
                        log.warning("%s", message)
                bar.update(min(files.seconds, plan.seconds) - bar.n)
    finally:
        list(last_items(acquisition))
    if not (files.stream and files.count):
        raise InputError(f"{folder}: nothing was saved; not one whole window or row came")
    rate = f" at {files.stream.sample_rate:g} Hz" if files.stream.sample_rate else ""
    return (
        f"{folder}: {files.seconds:.4g} s of {machine.name}{rate} in {files.count} "
        f"file{'s' * (files.count > 1)}; gaps: {acquisition.supervisor.counters.gaps}"
    )


def _new_path(folder: Path, start: float, suffix: str) -> Path:
    stamp = datetime.fromtimestamp(start, UTC).strftime("%Y-%m-%dT%H-%M-%SZ")
    paths = (folder / f"{stamp}_{number}{suffix}" for number in count(1))
    return next(path for path in paths if not path.exists())


class _Waveforms:
    def __init__(self, folder: Path, machine: Machine, plan: Plan) -> None:
        self.stream: StreamInfo | None = None
        self.count = 0
        self._folder, self._machine, self._plan = folder, machine, plan
        self._writer: WaveformWriter | None = None
        self._rate = 1.0
        self._closed_seconds = 0.0
        self._skip = 0
        self._next_time: float | None = None  # of the next sample, while the stream is unbroken

    @property
    def seconds(self) -> float:
        return self._closed_seconds + (self._writer.samples / self._rate if self._writer else 0)

    def write(self, block: TimedBlock) -> None:
        assert self.stream and self.stream.sample_rate
        if block.gap:
            self.close()
        # Time follows the count of samples, so that one file begins where the last one ended.
        if self._next_time is None or (block.gap and block.time > self._next_time):
            self._next_time = block.time
        self._rate = rate = self.stream.sample_rate
        plan, samples = self._plan, block.samples
        while len(samples) and self.seconds < plan.seconds:
            if self._skip:
                used = min(self._skip, len(samples))
                self._skip -= used
            else:
                writer = self._writer or self._open(self.stream, self._next_time, block.held)
                wanted = min(plan.file_seconds, plan.seconds - self._closed_seconds) * rate
                size = max(round(wanted), window_length(self._machine, rate))
                room = min(size - writer.samples, writer.room())
                used = min(room, len(samples))
                writer.write(samples[:used])
                if used == room:
                    self._skip = max(0, round((plan.every or 0) * rate) - writer.samples)
                    self.close()
            samples = samples[used:]
            self._next_time += used / rate

    def close(self) -> None:
        if not (writer := self._writer):
            return
        writer.close()
        self._writer = None
        if writer.samples < window_length(self._machine, self._rate):
            writer.path.unlink()
            return
        self.count += 1
        self._closed_seconds += writer.samples / self._rate
        if self._plan.seconds - self._closed_seconds < self.count / self._rate:  # only rounding
            self._closed_seconds = max(self._closed_seconds, self._plan.seconds)

    def _open(self, stream: StreamInfo, start: float, held: tuple[int, ...]) -> WaveformWriter:
        path = _new_path(self._folder, start, ".wav")
        steps = math.ceil(STEPS_A_SECOND * min(self._plan.file_seconds, self._plan.seconds)) + 64
        self._writer = WaveformWriter(
            path, stream.names, stream.units, self._rate, start, held=held, most_steps=steps
        )
        return self._writer


class _Rows:
    def __init__(self, folder: Path) -> None:
        self.stream: StreamInfo | None = None
        self.count = 0
        self._folder = folder
        self._writer: TelemetryWriter | None = None
        self._began: float | None = None

    @property
    def seconds(self) -> float:
        return 0.0 if self._began is None else time.monotonic() - self._began

    def write(self, block: TimedBlock) -> None:
        assert self.stream
        if not self._writer:
            path = _new_path(self._folder, block.time, ".csv")
            self._writer = TelemetryWriter(path, self.stream.names, self.stream.units)
            self.count, self._began = 1, time.monotonic()
        self._writer.write(block.samples, block.time)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
