"""One pass over the healthy recordings, keeping a bounded, even sample of what was measured."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.diagnosis.results import Diagnosis
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.features import KURTOSIS, MEAN, Measurer
from gearwarden.models.measure.steps import Step, Stepper
from gearwarden.models.measure.windows import Window, Windower, window_length
from gearwarden.models.state.signals import signals_running, speed_jumped
from gearwarden.models.vibration.investigation import Investigator
from gearwarden.tools.recordings.history import read_history

_MOST_VALUES = 15_000_000  # of levels and features; about ten hours of four channels
_MOST_SPECTRUM_VALUES = 25_000_000
_MOST_EXAMPLE_VALUES = 6_000_000
_MOST_DIAGNOSED_RECORDINGS = 64  # each of the first may be the only one of its duty
_MOST_SPECTRA = 1200
_BLOCK_STEPS = 64  # thinned by whole blocks, so that neighbours stay neighbours


@dataclass(slots=True)
class Observation:
    """One step of healthy signal."""

    number: int
    run: int  # changes where the rows stop following from one another
    after_gap: bool
    levels: Float32s
    rows: list[Float64s]
    slow_rows: list[Float64s]
    means: Float64s
    kurtosis: Float64s
    clipped: Float64s
    mm_s: float  # on the channel that shakes most; NaN if none gives a velocity
    rpm: float | None
    rpm_is_sensed: bool
    load: float | None
    signalled: bool | None  # whether the run or speed signal says that it runs
    psd: Float32s | None
    diagnosis: Diagnosis | None


@dataclass
class Observations:
    measurer: Measurer
    steps: list[Observation] = field(default_factory=list)
    windows: int = 0
    seconds: float = 0.0
    left_out: Counter[str] = field(default_factory=Counter)  # steps, by reason
    dead_steps: Counter[str] = field(default_factory=Counter)  # by channel
    # A few whole windows, by the number of their step, for the spectra that people look at.
    examples: dict[int, Float32s] = field(default_factory=dict)


@dataclass
class TrainingWindows:
    """The windows of some recordings, less the first `skip` seconds. None spans a gap or files."""

    machine: Machine
    rate: float
    paths: Sequence[Path]
    description: str
    skip: float
    # Of all that was read so far, skipped or not.
    count: int = 0
    seconds: float = 0.0

    def __iter__(self) -> Iterator[Window]:
        length = window_length(self.machine, self.rate)
        windower = Windower(len(self.machine.channels), length)
        for _, first, chunk in read_history(self.machine, self.rate, self.paths, self.description):
            if first or chunk.gap:
                windower.mark_gap()
            self.seconds += len(chunk.samples) / self.rate
            for _, window in windower.feed(chunk.samples):
                self.count += 1
                if self.count > self.skip * self.rate / length:
                    yield window


def observe(measurer: Measurer, paths: Sequence[Path]) -> Observations:
    machine, rate = measurer.machine, measurer.plan.rate
    collector = _Collector(measurer)
    windows = TrainingWindows(machine, rate, paths, "measuring", machine.training.skip)
    for window in windows:
        collector.add(window)
    collector.finish()
    collector.found.windows, collector.found.seconds = windows.count, windows.seconds
    return collector.found


class _Collector:
    def __init__(self, measurer: Measurer) -> None:
        self.found = Observations(measurer)
        self._measurer = measurer
        self._stepper = Stepper(measurer.plan)
        self._investigator = Investigator(measurer, None)
        plan = measurer.plan
        spectrum = plan.bins * len(measurer.channels)
        self._most_spectra = min(_MOST_SPECTRA, max(32, _MOST_SPECTRUM_VALUES // spectrum))
        self._most_examples = min(
            128, max(12, _MOST_EXAMPLE_VALUES // (plan.length * len(measurer.channels)))
        )
        self._rows: list[Float64s] = []
        self._slow_rows: list[Float64s] = []
        self._diagnosis: Diagnosis | None = None
        self._rpm: float | None = None
        self._working_rpm = min(measurer.machine.speed_span() or [0.0])
        self._count = self._run = self._spectra = self._values = 0
        self._block_stride = self._spectrum_stride = self._example_stride = 1
        self._offered = self._recordings = 0

    def add(self, window: Window) -> None:
        if window.after_gap:
            self._end_recording()
        measurement = self._measurer.measure(window)
        self._rows.append(self._measurer.row(measurement.indicators, measurement.powers))
        self._slow_rows.append(measurement.slow)
        if 0 < (power := measurement.powers[:, 0].sum()) < np.inf:
            # Each change of level may be a regime of its own, which wants its own diagnosis.
            self._investigator.notice(10 * math.log10(power))
        if window.after_gap and self._recordings < _MOST_DIAGNOSED_RECORDINGS:
            self._recordings += 1
            self._investigator.hurry()
        self._investigator.add(window, measurement, measurement.rpm)
        if self._investigator.catch_up():
            self._diagnosis = self._investigator.latest
        if step := self._stepper.add(measurement):
            if reason := self._unfit(step):
                self.found.left_out[reason] += 1
                self._investigator.interrupt()
                self._run += 1
            else:
                self._keep(step)
            self._rows, self._slow_rows, self._diagnosis = [], [], None

    def finish(self) -> None:
        """Recordings too short for a full diagnosis still get one."""
        self._end_recording()
        steps = self.found.steps
        undiagnosed = steps and not any(step.diagnosis for step in steps)
        if undiagnosed and self._investigator.catch_up(even_if_short=True):
            steps[-1].diagnosis = self._investigator.latest

    def _end_recording(self) -> None:
        if self._investigator.end_recording() and self.found.steps:
            self.found.steps[-1].diagnosis = self._investigator.latest

    def _unfit(self, step: Step) -> str | None:
        last, machine = step.last, self._measurer.machine
        before, self._rpm = self._rpm, last.rpm if last.rpm_is_sensed else None
        if not (step.alive.all() and np.isfinite(self._rows).all()):
            for channel, alive in zip(self._measurer.channels, step.alive, strict=True):
                self.found.dead_steps[channel.name] += not alive
            silent = np.isfinite(step.levels).all() and not step.alive.any()
            return "flat" if silent else "a sensor fault"
        running = signals_running(last, self._working_rpm)
        if running and not step.after_gap and speed_jumped(self._rpm, before):
            return "changing speed"
        if not machine.operating_point.holds(last.rpm or machine.rpm, last.load):
            return "outside the operating point"
        return None

    def _keep(self, step: Step) -> None:
        number, last, found = self._count, step.last, self.found
        self._count += 1
        if number // _BLOCK_STEPS % self._block_stride:
            return
        with_spectrum = self._offered % self._spectrum_stride == 0
        if self._offered % self._example_stride == 0:
            found.examples[number] = last.samples.copy()
        self._offered += 1
        found.steps.append(
            Observation(
                number,
                self._run,
                step.after_gap,
                step.levels.astype(np.float32),
                self._rows,
                self._slow_rows,
                last.indicators[:, MEAN].copy(),
                last.indicators[:, KURTOSIS].copy(),
                last.clipped,
                float(np.fmax.reduce(last.velocities)),
                last.rpm,
                last.rpm_is_sensed,
                last.load,
                signals_running(last, self._working_rpm),
                step.psd.astype(np.float32) if with_spectrum else None,
                self._diagnosis,
            )
        )
        self._spectra += with_spectrum
        self._values += step.levels.size + len(self._rows) * len(self._rows[0])
        self._thin()

    def _thin(self) -> None:
        found = self.found
        if self._values > _MOST_VALUES:
            self._block_stride *= 2
            self._values //= 2
            stride = self._block_stride
            found.steps = [s for s in found.steps if s.number // _BLOCK_STEPS % stride == 0]
            self._spectra = sum(step.psd is not None for step in found.steps)
        if self._spectra > self._most_spectra:
            self._spectrum_stride *= 2
            for step in [step for step in found.steps if step.psd is not None][1::2]:
                step.psd = None
                self._spectra -= 1
        if len(found.examples) > self._most_examples:
            self._example_stride *= 2
            found.examples = dict(list(found.examples.items())[::2])
