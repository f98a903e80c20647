"""What `doctor` makes of a few seconds from each sensor."""

import time
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
from msgspec.structs import replace

from gearwarden.agent.config import MonitorConfig
from gearwarden.agent.monitoring.acquisition import (
    FIRST_VALUES_SECONDS,
    LATE,
    Acquisition,
    Item,
)
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.firmware_bridge.config import SerialText
from gearwarden.firmware_bridge.source import StreamInfo
from gearwarden.firmware_bridge.supervisor import RATE_RAISE, Notice, Supervisor
from gearwarden.firmware_bridge.timed_source import FIRST_SECONDS, TimedSource
from gearwarden.models.arrays import Floats
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.progress import progress
from gearwarden.tools.setup.checks import Check
from gearwarden.tools.setup.signal_checks import (
    check_bandwidth,
    check_gravity,
    check_headroom,
    g_per_unit,
)

STAND_IN_RATE = 1000.0
LEAST_TIMED_SECONDS = 2.0
CLOSING_SECONDS = 5.0
MOST_KEPT_VALUES = 4_000_000  # for spectra
NOMINAL_RATE_ERROR = 0.1  # a sensor's own clock may be this far off, and nothing is amiss


class SensorTrial:
    def __init__(
        self, machine: Machine, monitor: MonitorConfig, model: Model | None, find_rate: bool
    ) -> None:
        waveform = machine.kind == "waveform"
        # Text tells no rate, but we can count its lines for someone who does not know it either.
        self._rate_unknown = (
            find_rate
            and waveform
            and isinstance(monitor.source, SerialText)
            and not machine.sample_rate
        )
        if self._rate_unknown:
            machine = replace(machine, sample_rate=STAND_IN_RATE)
            monitor = replace(monitor, source=replace(monitor.source, measure_rate=False))
        self.acquisition = Acquisition(machine, monitor.source, monitor.slow_sources)
        self._machine, self._model = machine, model
        self._pipeline: Pipeline | None = None
        self._rate: float | None = None
        self._misfit = ""
        self._arrivals: list[tuple[float, int]] = []
        self._judged = 0
        self._stretches: list[list[Floats]] = []  # of blocks with no gap between them
        self._kept = 0
        self._notices: dict[str, Notice] = {}
        self._origin = np.zeros(len(machine.channels))  # keeps a large mean out of the squares
        self._counts, self._sums, self._squares = np.zeros((3, len(machine.channels)))
        self._lows, self._highs = np.full((2, len(machine.channels)), np.nan)

    def starting_seconds(self) -> float:
        """How long its first sample may take, with nothing wrong."""
        source = self.acquisition.supervisor.source
        timing = FIRST_SECONDS if isinstance(source, TimedSource) else 0.0
        waiting = FIRST_VALUES_SECONDS if self.acquisition.slow else 0.0
        return waiting + timing + (0.0 if source.telemetry else source.usual_wait)

    def take(self, item: Item) -> None:
        if isinstance(item, StreamInfo):
            self._rate = item.sample_rate
            try:
                self._pipeline = Pipeline(self._machine, self._model, self._rate, origin="doctor")
            except InputError as error:
                self._misfit = str(error)
        elif isinstance(item, Notice):
            self._notices[item.alarm] = item
        elif isinstance(item, TimedBlock):
            if self._rate and self._kept < MOST_KEPT_VALUES:
                if item.gap or not self._stretches:
                    self._stretches.append([])
                self._stretches[-1].append(item.samples)
                self._kept += item.samples.size
            if not self._arrivals:
                self._origin = np.nan_to_num(item.samples[0].astype(np.float64), posinf=0, neginf=0)
            count = len(item.samples)
            self._arrivals.append((item.time + (count / self._rate if self._rate else 0), count))
            samples = np.where(np.isfinite(item.samples), item.samples, np.nan)
            self._counts += np.isfinite(samples).sum(axis=0)
            self._sums += np.nansum(samples - self._origin, axis=0)
            self._squares += np.nansum((samples - self._origin) ** 2, axis=0)
            self._lows = np.fmin(self._lows, np.fmin.reduce(samples))
            self._highs = np.fmax(self._highs, np.fmax.reduce(samples))
            if self._pipeline:
                self._judged += len(self._pipeline.feed(item.samples, gap=item.gap))

    def findings(self, seconds: float) -> Iterator[Check]:
        supervisor, name = self.acquisition.supervisor, self._machine.name
        source, counters = supervisor.source, supervisor.counters
        hint = f": {source.hint()}" if source.hint() else ""
        yield from self._slow_sources(seconds)
        if not self._arrivals or (supervisor.last_error and not supervisor.last_error.retry):
            yield Check("FAIL", name, _why_silent(supervisor, seconds))
            return
        yield self._pace(hint)
        if counters.gaps or counters.failures:
            words = f"{counters.gaps} gaps, {counters.lost:,} samples known lost"
            cause = f"; {supervisor.last_error}" if supervisor.last_error else hint
            yield Check("warn" if self._judged else "FAIL", name, words + cause)
        for problem in filter(None, (self._misfit, source.absent_part())):
            yield Check("FAIL", name, problem)
        yield from self._levels()
        if self._rate:
            yield from self._installation(self._rate)
        for event in self._pipeline.active() if self._pipeline else ():
            broken = event.kind == "sensor" and event.severity != "info"
            yield Check("FAIL" if broken else "warn", name, event.message)
        if self._rate and self._pipeline and self._judged < 5 and not counters.gaps:
            words = "too few windows to judge clipping; listen for longer with --seconds"
            yield Check("warn", name, words)

    def _slow_sources(self, seconds: float) -> Iterator[Check]:
        name = self._machine.name
        for slow in self.acquisition.slow:
            source, rows = slow.supervisor.source, slow.supervisor.counters.samples
            late = self._notices.get(slow.alarm(LATE))
            if not rows or slow.supervisor.last_error:
                yield Check("FAIL", name, _why_silent(slow.supervisor, seconds))
            elif absent := source.absent_part():
                yield Check("FAIL", name, f"{source.place}: {absent}")
            elif late and late.severity:
                yield Check("FAIL", name, late.message)
            else:
                channels = ", ".join(source.stream.names)
                yield Check("ok", name, f"{rows} rows of {channels} from {source.place}")

    def _installation(self, rate: float) -> Iterator[Check]:
        channels, name = self._machine.channels, self._machine.name
        means = self._origin + self._sums / np.maximum(self._counts, 1)
        swings = np.fmax(self._highs - means, means - self._lows)
        full_scale = self.acquisition.supervisor.source.full_scale
        stretches = [np.concatenate(blocks) for blocks in self._stretches]
        yield from check_gravity(name, channels, means)
        for own, i in enumerate(self.acquisition.held.main_columns):
            channel, subject = channels[i], f"{name}, {channels[i].name}"
            if channel.role != "waveform" or not swings[i] > 0:
                continue
            if full_scale is not None and np.isfinite(full := full_scale[own]):
                yield check_headroom(subject, channel.unit, means[i], swings[i], full)
            if g_per_unit(channel):
                yield from check_bandwidth(subject, [each[:, i] for each in stretches], rate)

    def _pace(self, hint: str) -> Check:
        name, place = self._machine.name, self.acquisition.supervisor.source.place
        times, counts = zip(*self._arrivals, strict=True)
        if not self._rate:
            return Check("ok", name, f"{sum(counts)} rows from {place}")
        span = times[-1] - times[0]
        if span < LEAST_TIMED_SECONDS and not self._rate_unknown:
            return Check("warn", name, f"{sum(counts):,} samples from {place}; too brief to time")
        measured = sum(counts[1:]) / max(span, 1e-3)
        words = f"{measured:,.0f} samples a second from {place}"
        if self._rate_unknown:
            return Check("FAIL", name, f"about {words}; set sample_rate in the machine file")
        if abs(measured / self._rate - 1) > RATE_RAISE:
            return Check("warn", name, f"{words}, not the {self._rate:,.6g} stated{hint}")
        words += f", which runs at {self._rate:,.6g} Hz"
        asked = self._machine.sample_rate or self._rate
        error = abs(self._rate / asked - 1)
        timed = isinstance(self.acquisition.supervisor.source, TimedSource)
        if timed and 0 < error <= NOMINAL_RATE_ERROR:
            return Check("ok", name, f"{words}; that is used, not the nominal {asked:,.6g}")
        if error > 1e-3:
            return Check("warn", name, f"{words}; the machine file says {asked:,.6g}")
        return Check("ok", name, words)

    def _levels(self) -> Iterator[Check]:
        for i, channel in enumerate(self._machine.channels):
            subject = f"{self._machine.name}, {channel.name}"
            if not self._counts[i]:
                yield Check("FAIL", subject, "no value is a number")
                continue
            mean = self._sums[i] / self._counts[i]
            rms = np.sqrt(max(self._squares[i] / self._counts[i] - mean**2, 0))
            words = f"mean {self._origin[i] + mean:.4g}, RMS about it {rms:.3g}, "
            words += f"from {self._lows[i]:.4g} to {self._highs[i]:.4g} {channel.unit}".rstrip()
            flat = self._rate and channel.role == "waveform" and self._lows[i] == self._highs[i]
            yield Check("FAIL" if flat else "ok", subject, words + ("; it is flat" if flat else ""))


def _why_silent(supervisor: Supervisor, seconds: float) -> str:
    source = supervisor.source
    hint = f": {source.hint()}" if source.hint() else ""
    if source.telemetry and not source.usual_wait:
        hint += "; if it sends seldom, listen for longer with --seconds"
    return str(supervisor.last_error or f"no samples from {source.place} in {seconds:g} s{hint}")


def last_items(acquisition: Acquisition) -> Iterator[Item]:
    """Stop it now. The iterator gives what is still queued, and ends once the device is closed."""
    acquisition.stop(then=lambda: None)
    items = iter(lambda: acquisition.get(CLOSING_SECONDS), None)
    return takewhile(lambda item: not callable(item), items)


def listen(trials: list[SensorTrial], seconds: float) -> Iterator[Check]:
    """All at once, as the agent would."""
    if not trials:
        return
    seconds += max(trial.starting_seconds() for trial in trials)
    for trial in trials:
        trial.acquisition.start()
    began = time.monotonic()
    with progress("listening", seconds, bar_format="{l_bar}{bar}") as bar:
        while (elapsed := time.monotonic() - began) < seconds:
            bar.update(elapsed - bar.n)
            for trial in trials:
                if item := trial.acquisition.get(0.05 / len(trials)):
                    trial.take(item)
    remaining = [last_items(trial.acquisition) for trial in trials]
    for trial, items in zip(trials, remaining, strict=True):
        for item in items:
            trial.take(item)
        yield from trial.findings(seconds)
