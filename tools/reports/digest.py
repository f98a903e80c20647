"""What a report needs from any length of recordings, gathered in bounded memory."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gearwarden.agent.protocol.measurements import RESTING
from gearwarden.models.arrays import Float32s
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.events import Event, Reading
from gearwarden.models.measure.spectra import detailed_spectra
from gearwarden.models.spectra import Spectra
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.charts.runs import RunShares
from gearwarden.tools.charts.thinning import (
    ABNORMAL,
    HEALTH,
    SPEED,
    Batch,
    Quantity,
    Trends,
    state_label,
)
from gearwarden.tools.charts.wording import calls_out

BATCH = 2000
WATERFALL_ROWS = 80
MOST_EVENTS = 500
MOST_WAVEFORMS = 4


@dataclass(frozen=True)
class Moment:
    """Where a reading lies. Without a clock, the unit is seconds, or rows for telemetry."""

    time: float | None
    recording: Path
    in_recording: float
    in_all: float  # with the recordings end to end


@dataclass(frozen=True)
class KeptWaveform:
    moment: Moment
    samples: Float32s  # (waveform channels, samples) of one window
    rpm: float | None
    regime: int | None


class Digest:
    def __init__(self, model: Model, paths: Sequence[Path]) -> None:
        self.model = model
        self.damaged: list[InputError] = []
        self.runs = RunShares(model.limits())
        self.states: Counter[str] = Counter()
        self.events: deque[tuple[Moment, Event]] = deque(maxlen=MOST_EVENTS)
        self.active: dict[str, Event] = {}
        self.last_reading: Reading | None = None
        self.last_judged: Reading | None = None
        self.lowest_health: float | None = None
        self.latest_numbers: dict[Quantity, float] = {}
        self.last_running: KeptWaveform | None = None
        self.worst_event: Event | None = None
        self.at_alarms: deque[tuple[Event, KeptWaveform]] = deque(maxlen=MOST_WAVEFORMS)
        self.history: list[tuple[Moment, Spectra]] = []
        self.first = self.last = Moment(None, Path(), 0.0, 0.0)
        self.dated = True  # until a reading has no time, or time goes backwards
        self._by_time, self._by_signal = Trends(), Trends()
        self._batch: list[tuple[Moment, Reading]] = []
        self._waveforms: deque[tuple[Reading, Float32s]] = deque()  # of readings yet to come
        self._running = 0
        self._stride = 1
        self._read(paths)

    @property
    def trends(self) -> Trends:
        return self._by_time if self.dated else self._by_signal

    def position(self, moment: Moment) -> float:
        """On the time axis of `trends`."""
        return moment.time if self.dated and moment.time is not None else moment.in_all

    def spectra(self, kept: KeptWaveform) -> Spectra:
        rate, machine = self.model.sample_rate or 1.0, self.model.machine
        return detailed_spectra(machine, kept.samples, rate, kept.rpm, regime=kept.regime)

    def _read(self, paths: Sequence[Path]) -> None:
        readings = score_recordings(
            self.model,
            paths,
            on_damage=self.damaged.append,
            on_window=lambda reading, samples: self._waveforms.append((reading, samples.copy())),
        )
        for path, reading in readings:
            moment = self._moment(path, reading)
            self.dated &= reading.time is not None and reading.time >= (self.last.time or -np.inf)
            self.first, self.last = self.first if self.states else moment, moment
            self.runs.add(path, reading)
            self._add(moment, reading)
            if self._waveforms and self._waveforms[0][0] is reading:
                _, samples = self._waveforms.popleft()
                self._keep(reading, KeptWaveform(moment, samples, reading.rpm, reading.regime))
        self._flush()
        if not self.states:
            raise self.damaged[0] if self.damaged else InputError("the recordings hold no samples")

    def _moment(self, path: Path, reading: Reading) -> Moment:
        last = self.last
        before = last.in_recording if path == last.recording else 0.0
        inside = reading.seconds if self.model.sample_rate else before + 1
        step = inside - before if inside > before else inside  # the same file can be given twice
        return Moment(reading.time, path, inside, last.in_all + step)

    def _add(self, moment: Moment, reading: Reading) -> None:
        self.states[reading.state] += 1
        self.last_reading = reading
        self._batch.append((moment, reading))
        if len(self._batch) == BATCH:
            self._flush()
        if (health := reading.health) is not None:
            self.last_judged = reading
            if self.lowest_health is None or health < self.lowest_health:
                self.lowest_health = health
        for event in reading.events:
            self.events.append((moment, event))
            if calls_out(event) and _gravity(event) >= _gravity(self.worst_event or event):
                self.worst_event = event
            self.active[event.alarm] = event
            if event.event == "clear":
                del self.active[event.alarm]

    def _keep(self, reading: Reading, kept: KeptWaveform) -> None:
        self.at_alarms.extend((event, kept) for event in reading.events if calls_out(event))
        if reading.state in RESTING:
            return
        self.last_running = kept
        # Spectra at even steps, which double whenever there are too many.
        if self._running % self._stride == 0:
            self.history.append((kept.moment, self.spectra(kept)))
            if len(self.history) > WATERFALL_ROWS:
                self.history, self._stride = self.history[::2], 2 * self._stride
        self._running += 1

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        readings = [reading for _, reading in batch]
        columns = _columns(readings)
        for quantity, column in columns.items():
            if len(known := column[np.isfinite(column)]):
                self.latest_numbers[quantity] = float(known[-1])
        states = [state_label(reading.state, reading.regime) for reading in readings]
        running = np.array([reading.state not in RESTING for reading in readings], np.float32)
        axes = [(self._by_signal, [moment.in_all for moment, _ in batch])]
        if self.dated:
            axes.append((self._by_time, [moment.time or 0.0 for moment, _ in batch]))
        for trends, times in axes:
            rows = trends.place(columns)
            table = trends.blank(len(batch))
            for row, column in zip(rows, columns.values(), strict=True):
                if row is not None:
                    table[row] = np.where(np.isfinite(column), column, np.nan)
            trends.add(Batch(np.array(times), states, running, table, table, table))


def _gravity(event: Event) -> tuple[bool, int]:
    return event.kind == "machine", event.level


def _columns(readings: Sequence[Reading]) -> dict[Quantity, Float32s]:
    """Each quantity that any of the readings holds, with NaN where one does not."""
    found: dict[Quantity, Sequence[float | None]] = {
        HEALTH: [reading.health for reading in readings],
        ABNORMAL: [reading.anomalous for reading in readings],
        SPEED: [reading.rpm for reading in readings],
    }
    for name in dict.fromkeys(name for reading in readings for name in reading.values):
        found[Quantity("value", name)] = [reading.values.get(name) for reading in readings]
    for name in dict.fromkeys(name for reading in readings for name in reading.scores):
        found[Quantity("score", name)] = [reading.scores.get(name) for reading in readings]
    with np.errstate(over="ignore"):
        columns = {quantity: np.array(each, np.float32) for quantity, each in found.items()}
    return {quantity: column for quantity, column in columns.items() if np.isfinite(column).any()}
