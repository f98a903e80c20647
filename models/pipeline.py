"""Samples in, readings and events out: the one pipeline of `score` and `run`.

It reads no clock and does no I/O. The same samples give the same events however they are cut
into blocks.
"""

from collections.abc import Callable, Collection, Iterable, Set

import numpy as np

from gearwarden.models.arrays import Float32s, Float64s, Floats
from gearwarden.models.bundle.model import Model
from gearwarden.models.decision import stop_watch
from gearwarden.models.decision.alarms import AlarmBook
from gearwarden.models.decision.policy import POLICY, Policy
from gearwarden.models.decision.rows import RowJudge
from gearwarden.models.decision.wording import word_scorer
from gearwarden.models.errors import InputError
from gearwarden.models.events import Condition, Event, Judged, Kind, Reading
from gearwarden.models.machine.description import Machine, check_machine
from gearwarden.models.measure.spectra import compute_spectra
from gearwarden.models.measure.windows import Windower
from gearwarden.models.spectra import Spectra
from gearwarden.models.state.operation import Operation
from gearwarden.models.vibration.judge import WaveformJudge

# Is lent each window's waveforms, as (channels, samples), and must copy what it keeps.
OnWindow = Callable[[Reading, Float32s], None]

_NO_MODEL = "There is no model, so only limits and sensors are checked."
_LONGEST_GAP = 86_400.0  # seconds that one reading can count for; more may be the clock's jump


class Pipeline:
    """One machine's history.

    `origin` prefixes the events' ids. `alarms` carries over the last event of each alarm that is
    still active. With no model, only sensors, limits and plain damage are checked. The model is
    not held against the waveforms named in `relearning`. Raises InputError if the model does not
    fit the machine or the rate, or if a limit cannot be measured at that rate.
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
        relearning: Collection[str] = (),
        policy: Policy = POLICY,
    ) -> None:
        if model:
            machine = model.fitted_to(machine, sample_rate)
        if machine.limits:
            check_machine(machine, machine.name, sample_rate)
        self._machine, self._model, self._policy = machine, model, policy
        self._on_window = on_window
        self._book = book = AlarmBook(machine.name, origin, alarms)
        limits = model.limits() if model else {}
        self._own_alarms = {name: limits[name] for name in machine.alarm.scorers if name in limits}
        self._rate = sample_rate or machine.sample_rate or 1.0
        self._samples = 0
        self._anchor: tuple[float, int] | None = None  # a time, and the sample taken then
        self._first_row_time: float | None = None
        self._last_time: float | None = None
        self._last_judged: Judged | None = None
        self._stops = stop_watch.StopWatch(policy, model.longest_stop() if model else None)
        telemetry = model.telemetry if model else None
        self._rows = RowJudge(machine, telemetry, book, policy) if machine.slow_indices() else None
        self._waveforms: WaveformJudge | None = None
        if machine.kind == "telemetry":
            return
        if sample_rate is None:
            raise InputError(
                f"{machine.name}: no sample rate; give sample_rate in the machine file"
            )
        rate = (model and model.sample_rate) or sample_rate
        self._waveforms = WaveformJudge(machine, model, rate, book, policy, relearning)
        self._windower = Windower(len(machine.channels), self._waveforms.measurer.plan.length)

    def feed(
        self, samples: Floats, time: float | Float64s | None = None, gap: bool = False
    ) -> list[Reading]:
        """Take (samples, channels), and give a reading for each window or row completed.

        `time` is that of the first sample in Unix seconds, or of each telemetry row; it labels
        readings, and tells how far apart rows and snapshots lie. `gap` says that samples were
        lost before.
        """
        if samples.ndim != 2 or samples.shape[1] != len(self._machine.channels):
            raise ValueError(
                f"expected (samples, {len(self._machine.channels)}), not {samples.shape}"
            )
        if gap:
            self._mark_gap()
        if time is not None and len(samples):
            self._anchor = float(np.ravel(time)[0]), self._samples
        first, self._samples = self._samples, self._samples + len(samples)
        if self._waveforms:
            return self._feed_waveforms(self._waveforms, samples, first)
        assert self._rows
        if gap:
            self._rows.mark_gap()
        readings = []
        times = time.tolist() if isinstance(time, np.ndarray) else None
        for i, row in enumerate(samples.astype(np.float64, copy=False)):
            reading = self._begin(first + i, times[i] if times else None)
            seconds = self._elapsed(reading, 1 / self._rate)
            self._rows.judge(row, reading, seconds)
            readings.append(self._finish(reading, self._rows.operation, seconds, True))
        return readings

    def _feed_waveforms(self, judge: WaveformJudge, samples: Floats, first: int) -> list[Reading]:
        readings = []
        for used, window in self._windower.feed(samples):
            reading = self._begin(first + used)
            length = window.samples.shape[1] / self._rate
            elapsed = self._elapsed(reading, length)
            seconds = elapsed if window.after_gap else length
            with np.errstate(all="ignore"):  # wild values are for the sensor checks to report
                counts = judge.judge(window, reading, seconds)
            assert judge.last
            if self._rows:
                self._rows.judge(judge.last.slow, reading, seconds, judge.operation, counts)
            readings.append(self._finish(reading, judge.operation, seconds, counts))
            if self._on_window:
                self._on_window(reading, judge.last.samples)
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
        if self._waveforms:
            self._waveforms.begin_recording()

    def report(
        self, alarm: str, kind: Kind, condition: Condition | None, time: float | None = None
    ) -> list[Event]:
        """Raise or clear, at once, an alarm that was judged outside, such as a silent sensor."""
        self._book.time = time
        self._book.set(alarm, kind, condition)
        return self._book.take()

    def excuse(self, channels: Set[str]) -> None:
        """One cause, one alarm: their source reports these as missing, so they raise none."""
        self._book.undelivered = channels

    def active(self) -> list[Event]:
        return self._book.active()

    def pending(self) -> Float64s:
        """The samples of the unfinished window, for a pipeline that takes over from this one."""
        if self._waveforms is None:
            return np.empty((0, len(self._machine.channels)))
        return self._windower.pending()

    def spectra(self) -> Spectra | None:
        """Spectra of the last whole window. This is costly."""
        if not (self._waveforms and (last := self._waveforms.last)):
            return None
        operation = self._waveforms.operation
        return compute_spectra(
            self._machine,
            last.samples,
            self._rate,
            operation.rpm,
            regime=operation.regime if operation.state == "running" else None,
            baselines=self._model.healthy_spectra() if self._model else (),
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

    def _elapsed(self, reading: Reading, usual: float) -> float:
        """Seconds since the reading before, for delays and for the length of a stop."""
        before, self._last_time = self._last_time, reading.time
        if before is None or reading.time is None:
            return usual
        elapsed = reading.time - before
        return min(elapsed, _LONGEST_GAP) if elapsed > 0 else usual

    def _finish(
        self, reading: Reading, operation: Operation, seconds: float, counts: bool
    ) -> Reading:
        book = self._book
        reading.state, reading.rpm = operation.state, operation.rpm
        reading.regime = operation.regime if operation.state == "running" else None
        no_model = _NO_MODEL * (self._model is None and operation.running)
        reading.doubt = reading.doubt or operation.reason or no_model
        if reading.health is not None and operation.judged:
            self._last_judged = Judged(reading.health, reading.time)
        long_stop = self._stops.update(operation, reading.time, seconds)
        if long_stop or operation.running:
            book.set(stop_watch.ALARM, "sensor", long_stop)
        reading.last_judged, reading.stopped_since = self._last_judged, self._stops.since
        for name, limit in self._own_alarms.items():
            if counts and (score := reading.scores.get(name)) is not None:
                condition = word_scorer(name, score, limit, operation) if score > limit else None
                book.observe(name, "machine", self._policy.scorer, condition)
        reading.events = book.take()
        return reading
