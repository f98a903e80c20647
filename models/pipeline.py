"""Samples in, readings and events out: the one pipeline of `score` and `run`.

It reads no clock and does no I/O. The same samples give the same events however they are cut
into blocks.
"""

from collections.abc import Callable, Iterable

import numpy as np

from gearwarden.models.arrays import Float32s, Float64s, Floats
from gearwarden.models.bundle.model import Model
from gearwarden.models.decision.alarms import AlarmBook, Rule
from gearwarden.models.errors import InputError
from gearwarden.models.events import Condition, Event, Kind, Reading
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.spectra import compute_spectra
from gearwarden.models.measure.windows import Windower
from gearwarden.models.spectra import Spectra
from gearwarden.models.telemetry.judge import SlowValueJudge
from gearwarden.models.vibration.judge import WaveformJudge

# Is lent each window's waveforms, as (channels, samples), and must copy what it keeps.
OnWindow = Callable[[Reading, Float32s], None]

_SCORER_ALARM = Rule("machine", raise_after=5, clear_after=20)


class Pipeline:
    """One machine's history.

    `origin` prefixes the events' ids. `alarms` carries over the last event of each alarm that is
    still active. With no model, only sensors and absolute limits are checked. Raises InputError
    if the model does not fit the machine or the rate.
    """

    def __init__(
        self,
        machine: Machine,
        model: Model | None,
        sample_rate: float | None,
        *,
        origin: str,
        alarms: Iterable[Event] = (),
        on_window: OnWindow | None = None,
    ) -> None:
        if model:
            machine = model.fitted_to(machine, sample_rate)
        self._machine = machine
        self._on_window = on_window
        self._book = AlarmBook(machine.name, origin, alarms)
        limits = model.limits() if model else {}
        self._own_alarms = {name: limits[name] for name in machine.alarm.scorers if name in limits}
        self._rate = sample_rate or machine.sample_rate or 1.0
        self._samples = 0
        self._anchor: tuple[float, int] | None = None  # a time, and the sample taken then
        self._first_row_time: float | None = None
        self._waveforms: WaveformJudge | None = None
        if machine.kind == "telemetry":
            self._rows = SlowValueJudge(machine, model.telemetry if model else None, self._book)
            return
        if sample_rate is None:
            raise InputError(
                f"{machine.name}: no sample rate; give sample_rate in the machine file"
            )
        layout_rate = (model and model.sample_rate) or sample_rate
        self._waveforms = WaveformJudge(machine, model, layout_rate, self._book)
        self._windower = Windower(len(machine.channels), self._waveforms.measurer.plan.length)

    def feed(
        self, samples: Floats, time: float | Float64s | None = None, gap: bool = False
    ) -> list[Reading]:
        """Take (samples, channels), and give a reading for each window or row completed.

        `time` is that of the first sample in Unix seconds, or of each telemetry row; it labels
        readings, and no alarm's timing depends on it. `gap` says that samples were lost before.
        """
        if samples.ndim != 2 or samples.shape[1] != len(self._machine.channels):
            raise ValueError(
                f"expected (samples, {len(self._machine.channels)}), not {samples.shape}"
            )
        if gap:
            self._mark_gap()
            if self._waveforms is None:
                self._rows.mark_gap()
        if time is not None and len(samples):
            self._anchor = float(np.ravel(time)[0]), self._samples
        first, self._samples = self._samples, self._samples + len(samples)
        readings = []
        if self._waveforms is None:
            times = time.tolist() if isinstance(time, np.ndarray) else None
            for i, row in enumerate(samples.astype(np.float64, copy=False)):
                reading = self._begin(first + i, times[i] if times else None)
                self._rows.judge(row, reading)
                readings.append(self._finish(reading, True))
            return readings
        for used, window in self._windower.feed(samples):
            reading = self._begin(first + used)
            with np.errstate(all="ignore"):  # wild values are for the sensor checks to report
                counts = self._waveforms.judge(window, reading)
            readings.append(self._finish(reading, counts))
            if self._on_window and self._waveforms.last:
                self._on_window(reading, self._waveforms.last.samples)
        return readings

    def catch_up(self) -> None:
        """Run a diagnosis that is due. Call it once events are sent, or the next window does."""
        if self._waveforms:
            with np.errstate(all="ignore"):
                self._waveforms.catch_up()

    def begin_recording(self) -> None:
        """Count seconds from zero again. Alarm state carries on; the unfinished window does not."""
        self._mark_gap()
        self._samples, self._first_row_time = 0, None

    def report(
        self, alarm: str, kind: Kind, condition: Condition | None, time: float | None = None
    ) -> list[Event]:
        """Raise or clear, at once, an alarm that was judged outside, such as a silent sensor."""
        self._book.time = time
        self._book.set(alarm, kind, condition)
        return self._book.take()

    def active(self) -> list[Event]:
        return self._book.active()

    def pending(self) -> Float64s:
        """The samples of the unfinished window, for a pipeline that takes over from this one."""
        if self._waveforms is None:
            return np.empty((0, len(self._machine.channels)))
        return self._windower.pending()

    def spectra(self) -> Spectra | None:
        """Spectra of the last whole window. This is costly."""
        last = self._waveforms and self._waveforms.last
        if not last:
            return None
        return compute_spectra(
            self._machine, last.samples, self._rate, last.rpm or self._machine.rpm
        )

    def _mark_gap(self) -> None:
        self._anchor = None
        if self._waveforms:
            self._windower.mark_gap()

    def _begin(self, sample: int, row_time: float | None = None) -> Reading:
        time, seconds = row_time, sample / self._rate
        if row_time is not None:
            if self._first_row_time is None:
                self._first_row_time = row_time
            seconds = row_time - self._first_row_time
        elif self._anchor:
            time = self._anchor[0] + (sample - self._anchor[1]) / self._rate
        self._book.time, self._book.seconds = time, seconds
        return Reading(time=time, seconds=seconds, state="unknown")

    def _finish(self, reading: Reading, counts: bool) -> Reading:
        for name, limit in self._own_alarms.items():
            if counts and (score := reading.scores.get(name)) is not None:
                condition = _over_limit(name, score, limit, reading) if score > limit else None
                self._book.observe(name, _SCORER_ALARM, condition)
        reading.events = self._book.take()
        return reading


def _over_limit(name: str, score: float, limit: float, reading: Reading) -> Condition:
    speed = f" at {reading.rpm:.0f} rpm" if reading.rpm else ""
    meaning = "resembles the faulty recordings" if name == "lstm" else "is not as in training"
    return Condition(
        "warning",
        f"The {name} score is {score:.4g}, over its limit of {limit:.4g}{speed}. The signal "
        f"{meaning}: check the machine, its load and its sensors.",
        {"scorer": name, "score": score, "limit": limit, "rpm": reading.rpm},
    )
