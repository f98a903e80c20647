"""What `doctor` makes of a few seconds from each sensor."""

import time
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
from msgspec.structs import replace

from gearwarden.agent.monitoring.acquisition import Acquisition, Item, TimedBlock
from gearwarden.firmware_bridge.config import SerialText, SourceConfig
from gearwarden.firmware_bridge.source import StreamInfo
from gearwarden.firmware_bridge.supervisor import RATE_RAISE
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.progress import progress
from gearwarden.tools.setup.checks import Check

STAND_IN_RATE = 1000.0
LEAST_TIMED_SECONDS = 2.0
CLOSING_SECONDS = 5.0


class Listener:
    def __init__(
        self, machine: Machine, source: SourceConfig, model: Model | None, find_rate: bool
    ) -> None:
        waveform = machine.kind == "waveform"
        # Text tells no rate, but we can count its lines for someone who does not know it either.
        self._rate_unknown = (
            find_rate and waveform and isinstance(source, SerialText) and not machine.sample_rate
        )
        if self._rate_unknown:
            machine = replace(machine, sample_rate=STAND_IN_RATE)
        self.acquisition = Acquisition(machine, source)
        self._machine, self._model = machine, model
        self._pipeline: Pipeline | None = None
        self._rate: float | None = None
        self._misfit = ""
        self._arrivals: list[tuple[float, int]] = []
        self._judged = 0
        self._origin = np.zeros(len(machine.channels))  # keeps a large mean out of the squares
        self._counts, self._sums, self._squares = np.zeros((3, len(machine.channels)))
        self._lows, self._highs = np.full((2, len(machine.channels)), np.nan)

    def take(self, item: Item) -> None:
        if isinstance(item, StreamInfo):
            self._rate = item.sample_rate
            try:
                self._pipeline = Pipeline(self._machine, self._model, self._rate, origin="doctor")
            except InputError as error:
                self._misfit = str(error)
        elif isinstance(item, TimedBlock):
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
        if not counters.samples:
            silence = f"no samples from {source.place} in {seconds:g} s{hint}"
            yield Check("FAIL", name, str(supervisor.last_error or silence))
            return
        yield self._pace(hint)
        if counters.gaps or counters.failures:
            words = f"{counters.gaps} gaps, {counters.lost:,} samples known lost"
            cause = f"; {supervisor.last_error}" if supervisor.last_error else hint
            yield Check("warn" if self._judged else "FAIL", name, words + cause)
        for problem in filter(None, (self._misfit, source.absent_part())):
            yield Check("FAIL", name, problem)
        yield from self._levels()
        for event in self._pipeline.active() if self._pipeline else ():
            broken = event.kind == "sensor" and event.severity != "info"
            yield Check("FAIL" if broken else "warn", name, event.message)
        if self._rate and self._pipeline and self._judged < 5 and not counters.gaps:
            words = "too few windows to judge clipping; listen for longer with --seconds"
            yield Check("warn", name, words)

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
        if (asked := self._machine.sample_rate) and abs(self._rate / asked - 1) > 1e-3:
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


def last_items(acquisition: Acquisition) -> Iterator[Item]:
    """Stop it now. The iterator gives what is still queued, and ends once the device is closed."""
    acquisition.stop(then=lambda: None)
    items = iter(lambda: acquisition.get(CLOSING_SECONDS), None)
    return takewhile(lambda item: not callable(item), items)


def listen(listeners: list[Listener], seconds: float) -> Iterator[Check]:
    """All at once, as the agent would."""
    if not listeners:
        return
    sources = [listener.acquisition.supervisor.source for listener in listeners]
    seconds += max(
        0.0 if source.telemetry else source.usual_wait for source in sources
    )  # to settle
    for listener in listeners:
        listener.acquisition.start()
    began = time.monotonic()
    with progress("listening", seconds, bar_format="{l_bar}{bar}") as bar:
        while (elapsed := time.monotonic() - began) < seconds:
            bar.update(elapsed - bar.n)
            for listener in listeners:
                if item := listener.acquisition.get(0.05 / len(listeners)):
                    listener.take(item)
    remaining = [last_items(listener.acquisition) for listener in listeners]
    for listener, items in zip(listeners, remaining, strict=True):
        for item in items:
            listener.take(item)
        yield from listener.findings(seconds)
