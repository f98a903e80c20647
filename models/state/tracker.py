"""The operating state of a waveform machine, step by step, and the levels to expect in it."""

import math
from functools import partial

import numpy as np
from msgspec import Struct

from gearwarden.models.arrays import Float64s
from gearwarden.models.measure.features import Measurer
from gearwarden.models.measure.steps import Step
from gearwarden.models.state.matching import Match, Matcher
from gearwarden.models.state.operation import Operation
from gearwarden.models.state.signals import Settler, signals_running
from gearwarden.models.state.stops import TrainedStops, UntrainedStops
from gearwarden.models.vibration.baseline import STILL_MM_S, Baseline
from gearwarden.models.vibration.references import Reference, References

_QUIETER_DB = 6.0
_LOUDER_DB = 3.0
_MOST_LOAD_DB = 8.0
_STATED_MARGIN = 1.1
_START_SECONDS, _COAST_SECONDS = 90.0, 25.0
_LOST_DB = 10.0
_NO_SENSOR = Operation("unknown", reason="No vibration sensor gives a usable signal.")
_BY_WEAKNESS = "Only the weak signal shows the stop; a sensor that has come off would look alike."


class Situation(Struct, frozen=True):
    operation: Operation
    reference: Reference | None = None
    faint: bool = False  # it runs, but every channel reads far too small
    signal_belied: bool = False  # it runs, but not as the run or speed signal says


class StateTracker:
    def __init__(self, measurer: Measurer, baseline: Baseline | None) -> None:
        machine = measurer.machine
        self._point, self._nominal_rpm = machine.operating_point, machine.rpm
        self._locator = _Trained(measurer, baseline) if baseline else _Untrained(measurer)
        speeds = [regime.rpm for regime in baseline.regimes if regime.rpm] if baseline else []
        self._working_rpm = min(speeds or machine.speed_span() or [0.0])
        self._flat_at_rest = bool(baseline and baseline.flat_at_rest)
        self._settler = Settler()
        self._faint_for, self._was_stopped = 0.0, False

    def update(self, step: Step) -> Situation:
        last = step.last
        signalled = signals_running(last, self._working_rpm)
        if np.count_nonzero(step.alive):
            situation = self._locator.locate(step, signalled)
        elif signalled is False or (
            self._flat_at_rest and not signalled and np.isfinite(step.levels[:, 0]).all()
        ):
            situation = Situation(Operation("stopped", signalled=signalled is False))
        else:
            return Situation(_NO_SENSOR)
        operation = situation.operation
        self._faint_for = self._faint_for + step.seconds if situation.faint else 0.0
        if operation.state == "stopped" or operation.judged:
            self._was_stopped = not operation.judged
        # A run signal leads the start and lags the stop, and a ramp takes its time.
        grace = _START_SECONDS if self._was_stopped else _COAST_SECONDS
        if situation.faint and last.run and not last.rpm_is_sensed and self._faint_for < grace:
            return Situation(Operation("settling", reason="It is starting or stopping."))
        if operation.state == "stopped":
            self._settler.stopped()
        if not operation.judged:
            return situation
        level = max(step.levels[:, 0][step.alive].tolist())
        sensed = last.rpm if last.rpm_is_sensed else None
        if self._settler.is_settling(level, sensed, step.after_gap):
            settling = Operation("settling", operation.regime, operation.rpm, "It is starting up.")
            return Situation(settling, situation.reference)
        if not self._point.holds(operation.rpm or self._nominal_rpm, last.load):
            return Situation(
                Operation.outside(operation.rpm), signal_belied=situation.signal_belied
            )
        return situation


class _Untrained:
    def __init__(self, measurer: Measurer) -> None:
        self._measurer = measurer
        self._stops = UntrainedStops(measurer.plan)

    def locate(self, step: Step, signalled: bool | None) -> Situation:
        last = step.last
        if signalled is False:
            # A speed pick-up that has failed must not switch off the ISO zones.
            doubted = last.run is None and self._measurer.speed_in(last) is not None
            return Situation(Operation("stopped", guessed=doubted, signalled=True))
        if signalled is None and self._stops.is_stopped(step):
            return Situation(Operation("stopped", reason=_BY_WEAKNESS, guessed=True))
        return Situation(Operation("running", rpm=last.rpm))


class _Trained:
    def __init__(self, measurer: Measurer, baseline: Baseline) -> None:
        self._measurer, self._baseline, self._even = measurer, baseline, measurer.plan.even
        self._matcher = Matcher(baseline, measurer.plan)
        self._stops = TrainedStops(baseline, measurer.plan)
        self._references = References(baseline, measurer.plan)
        low, high = measurer.machine.speed_span() or (0.0, 0.0)
        self._stated = low / _STATED_MARGIN, high * _STATED_MARGIN
        self._was_still = all(regime.is_barely_moving() for regime in baseline.regimes)
        self._was_at_speed = any(self._is_stated(regime.rpm) for regime in baseline.regimes)

    def locate(self, step: Step, signalled: bool | None) -> Situation:
        last = step.last
        rpm = None if signalled is False else last.rpm or None
        match = self._matcher.match(step, rpm)
        belied = signalled is False
        if (
            rpm
            and last.rpm_is_sensed
            and not match.fits
            and (true := self._true_speed(step, match))
        ):
            rpm, match, belied = true, self._matcher.match(step, true), True
        own_tones = partial(self._matcher.has_own_tones, step, match.regime)
        motion = self._stops.motion(step, match, signalled, own_tones)
        if motion == "faint":
            return Situation(_NO_SENSOR, faint=True)
        if motion == "quiet":
            return Situation(Operation("stopped", reason=_BY_WEAKNESS, guessed=True))
        if motion == "stopped":
            return Situation(Operation("stopped", signalled=signalled is False))
        operation, reference = self._place(step, match, None if match.wrong_speed else rpm)
        return Situation(operation, reference, signal_belied=belied)

    def _true_speed(self, step: Step, match: Match) -> float | None:
        """The speed that the waveforms show, if that belies a drive's word."""
        channel, stated = self._measurer.shaft.channel, step.last.rpm or 0.0
        if channel is None or channel.role != "speed":
            return None  # a tacho's pulses cannot freeze
        found = self._measurer.speed_in(step.last)
        if not found or 1 / _STATED_MARGIN < found / stated < _STATED_MARGIN:
            return None
        # A neighbour has a speed too. So the machine's own tones must have left the stated speed,
        # or stand at the one that was found.
        if match.ratio == 1:
            return None if self._matcher.has_own_tones(step, match.regime) else found
        there = self._matcher.match(step, found)
        return (
            found if there.ratio == 1 and self._matcher.has_own_tones(step, there.regime) else None
        )

    def _place(
        self, step: Step, match: Match, rpm: float | None
    ) -> tuple[Operation, Reference | None]:
        references, index, ratio = self._references, match.regime, match.ratio
        trained = references.trained(index, with_lines=bool(rpm))
        if match.fits:
            return Operation("running", index, rpm), trained
        if not rpm and ratio and ratio != 1 and (usual := self._baseline.regimes[index].rpm):
            rpm = usual * ratio

        def unseen(because: str, reference: Reference | None) -> tuple[Operation, Reference | None]:
            reason = f"Training never saw it run like this: {because}."
            return Operation("unseen", index, rpm, reason), reference

        shifts = (step.levels - trained.typical)[step.alive]
        if self._is_first_start(step, shifts, match, rpm):
            return unseen("it seems to have stood still in training", None)
        if (ratio and ratio != 1) or not match.covered:
            if between := references.between(rpm, step.last.load):
                return Operation("running", index, rpm), between
            if match.impacts and not (step.last.rpm_is_sensed or self._is_stated(rpm)):
                # A damaged bearing's lines can pass for the harmonics of another speed.
                slower = ratio if ratio and ratio < 1 and index == match.by_levels else None
                rpm, index = None, match.by_levels
                return unseen("its speed cannot be told", references.beyond(index, slower))
            return unseen(_point(rpm, ratio, step.last.load), references.beyond(index, ratio))
        guessed = self._measurer.machine.rpm_range and not step.last.rpm_is_sensed
        bands = np.sort(shifts[:, self._even], axis=1)
        fallen_db = -bands[:, bands.shape[1] // 4].min()  # of a quarter of some channel's bands
        if guessed and fallen_db > _QUIETER_DB / 2 and not self._matcher.has_own_tones(step, index):
            rpm = None  # a drive that has slowed looks like this, beside a neighbour's lines
            return unseen("its speed cannot be told", references.beyond(index, None))
        if match.tones_gone and self._lost_a_tone(step, trained):
            return unseen("its tones have left their places", references.beyond(index, None))
        quieter_db = (-shifts[:, 0]).tolist()
        if min(quieter_db) > _QUIETER_DB or max(quieter_db) > _MOST_LOAD_DB:
            return unseen(f"a channel is {max(quieter_db):.0f} dB quieter", trained)
        if fallen_db > _MOST_LOAD_DB:
            return unseen("much of its spectrum has fallen away, as with a loose sensor", trained)
        if step.last.load is None and not match.impacts and self._only_louder(shifts):
            return unseen("its whole spectrum is louder, as under a higher load", trained)
        return Operation("running", index, rpm), trained

    def _is_stated(self, rpm: float | None) -> bool:
        return rpm is not None and self._stated[0] <= rpm <= self._stated[1]

    def _is_first_start(
        self, step: Step, shifts: Float64s, match: Match, rpm: float | None
    ) -> bool:
        """Training saw no sign of running. Now a speed shows, with a noise to match."""
        new_speed = self._is_stated(rpm) and not self._was_at_speed
        moves = self._was_still and rpm and max(step.last.velocities) > STILL_MM_S
        if not (new_speed or moves) or match.impacts:
            return False
        if np.ptp(shifts[:, self._even], axis=1).max() < _MOST_LOAD_DB:
            return False  # the very same spectrum, only larger, is no other machine's
        louder_db = float(np.percentile(shifts[:, self._even], 25, axis=1).min())
        return louder_db > _MOST_LOAD_DB + 40 * math.log10(max(match.ratio or 1, 1))

    def _only_louder(self, shifts: Float64s) -> bool:
        """Every channel has risen a little, and its spectrum has kept its shape."""
        overall = shifts[:, 0].tolist()
        if min(overall) < _LOUDER_DB or max(overall) > _MOST_LOAD_DB:
            return False
        bands = shifts[:, self._even]
        return bool(_LOUDER_DB < np.median(bands) > bands.max() - _MOST_LOAD_DB)

    def _lost_a_tone(self, step: Step, trained: Reference) -> bool:
        """A few bands have emptied. A fault buries tones, or changes whole stretches."""
        assert trained.floor is not None
        over_floor = (step.levels - trained.floor)[step.alive, self._even]
        if over_floor.min(axis=1).max() >= 0:
            return False  # as it mostly is, and the percentile is slow
        lost = over_floor < np.percentile(over_floor, 75, axis=1, keepdims=True) - _LOST_DB
        return bool(((lost & (over_floor < 0)).any(axis=1) & (lost.mean(axis=1) <= 1 / 8)).all())


def _point(rpm: float | None, ratio: float | None, load: float | None) -> str:
    parts = [f"{rpm:.0f} rpm"] if rpm else []
    if not rpm and ratio and ratio != 1:
        parts.append(f"{ratio:.2f} times a trained speed")
    if load is not None:
        parts.append(f"a load of {load:.3g}")
    return f"it runs at {' and '.join(parts)}"
