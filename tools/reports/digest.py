"""What a report needs from any length of recordings, gathered in bounded memory."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gearwarden.models.arrays import Float32s
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.events import Event, Reading
from gearwarden.models.measure.spectra import compute_spectra
from gearwarden.models.spectra import Spectra
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.charts.runs import RunShares
from gearwarden.tools.charts.thinning import Trends, band_label, reading_numbers
from gearwarden.tools.charts.wording import calls_out

BATCH = 2000
WATERFALL_ROWS = 80
MOST_EVENTS = 500
MOST_WAVEFORMS = 4


@dataclass(frozen=True)
class Moment:
    """Where a reading lies: by the clock if it has one, and by the signal so far."""

    time: float | None
    signal_seconds: float


@dataclass(frozen=True)
class Window:
    moment: Moment
    samples: Float32s  # (waveform channels, samples)
    rpm: float | None


class Survey:
    def __init__(self, model: Model, paths: Sequence[Path]) -> None:
        self.model = model
        self.damaged: list[InputError] = []
        self.runs = RunShares(model.limits())
        self.states: Counter[str] = Counter()
        self.events: deque[tuple[Moment, Event]] = deque(maxlen=MOST_EVENTS)
        self.active: dict[str, Event] = {}
        self.last_judged: Reading | None = None
        self.latest_numbers: dict[str, float] = {}
        self.last_window: Window | None = None
        self.worst_event: Event | None = None
        self.alarm_windows: deque[tuple[Event, Window]] = deque(maxlen=MOST_WAVEFORMS)
        self.history: list[tuple[Moment, Spectra]] = []
        self.first = self.last = Moment(None, 0.0)
        self.dated = True  # until a reading has no time, or time goes backwards
        self.by_time, self.by_signal = Trends(), Trends()
        self._batch: list[tuple[Moment, Reading]] = []
        self._step = model.machine.window_seconds() if model.sample_rate else 1.0
        self._windows = self._running = 0
        self._stride = 1
        self._read(paths)

    def position(self, moment: Moment) -> float:
        return moment.time if self.dated and moment.time is not None else moment.signal_seconds

    def spectra(self, window: Window) -> Spectra:
        rate, machine = self.model.sample_rate or 1.0, self.model.machine
        return compute_spectra(machine, window.samples, rate, window.rpm or machine.rpm)

    def _read(self, paths: Sequence[Path]) -> None:
        readings = score_recordings(
            self.model, paths, on_damage=self.damaged.append, on_window=self._see_window
        )
        for count, (path, reading) in enumerate(readings, 1):
            moment = Moment(reading.time, count * self._step)
            self.dated &= reading.time is not None and reading.time >= (self.last.time or -np.inf)
            self.first, self.last = self.first if count > 1 else moment, moment
            self.runs.add(path, reading)
            self._add(moment, reading)
        self._flush()
        if not self.states:
            raise self.damaged[0] if self.damaged else InputError("the recordings hold no samples")

    def _add(self, moment: Moment, reading: Reading) -> None:
        self.states[reading.state] += 1
        self._batch.append((moment, reading))
        if len(self._batch) == BATCH:
            self._flush()
        if reading.health is not None:
            self.last_judged = reading
        for event in reading.events:
            self.events.append((moment, event))
            if calls_out(event) and event.level >= (self.worst_event or event).level:
                self.worst_event = event
            self.active[event.alarm] = event
            if event.event == "clear":
                del self.active[event.alarm]

    def _see_window(self, reading: Reading, samples: Float32s) -> None:
        self._windows += 1
        window = Window(
            Moment(reading.time, self._windows * self._step), samples.copy(), reading.rpm
        )
        self.alarm_windows.extend((event, window) for event in reading.events if calls_out(event))
        if reading.state not in ("running", "unseen"):
            return
        if reading.state == "running" or self.last_window is None:
            self.last_window = window
        # Spectra at even steps, which double whenever there are too many.
        if self._running % self._stride == 0:
            self.history.append((window.moment, self.spectra(window)))
            if len(self.history) > WATERFALL_ROWS:
                self.history, self._stride = self.history[::2], 2 * self._stride
        self._running += 1

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        numbers = [reading_numbers(reading) for _, reading in batch]
        bands = [band_label(reading.state, reading.regime) for _, reading in batch]
        names = list(dict.fromkeys(name for row in numbers for name in row))
        values = np.array([[row.get(name, np.nan) for name in names] for row in numbers])
        self.latest_numbers |= {name: x for row in numbers for name, x in row.items()}
        for trends, times in (
            (self.by_time, [moment.time or 0.0 for moment, _ in batch]),
            (self.by_signal, [moment.signal_seconds for moment, _ in batch]),
        ):
            columns = trends.place(names)
            table = trends.blank(len(batch))
            with np.errstate(over="ignore"):
                table[:, columns] = values.reshape(len(batch), len(names))
            trends.add(times, bands, table)
