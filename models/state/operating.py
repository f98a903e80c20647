"""Whether the machine stands, settles or runs, and which baseline applies to it now."""

import math
from collections import deque

import numpy as np
from msgspec import Struct, structs

from gearwarden.kernels.levels import regime_fits
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.events import OperatingState
from gearwarden.models.machine.description import OperatingPoint
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.measure.features import KURTOSIS
from gearwarden.models.measure.steps import Step
from gearwarden.models.measure.tones import KnownTones, ToneScale, compare_tones
from gearwarden.models.vibration.baseline import Baseline

STOP_DROP_DB = 12.0  # under the quietest running regime: a quarter of its amplitude
STOP_SPEED_SHARE = 0.05
STEADY_SPEED = 0.05  # change from one step to the next
NARROW_ALLOWANCE_DB = 3.0  # single lines and low octaves wander more than a wide band does
UNSEEN_ALLOWANCE_DB = 4.0
_STEADY_DB = 3.0
_SETTLE_STEPS = 5
_MOST_SETTLE_STEPS = 30  # a machine that never settles must still be judged
_EXCESS_WEIGHT = 0.1
_DOUBT_DB = 2.0
_MOST_LOAD_DB = 8.0  # a machine 2.5 times as loud is in trouble, whatever its load
_LOST_DB = 10.0
_FAINTEST_DB = 18.0
_RUNNING_MISFIT_DB = 4.0
_UNKNOWN_RATIO = 0.0
_TONE_CHECK_STEPS = 48


class Situation(Struct, frozen=True):
    state: OperatingState
    regime: int | None = None  # the nearest, where the state is "unseen"
    ceiling: Float64s | None = None
    rpm: float | None = None
    unseen_because: str = ""
    speed_signal_lost: bool = False


class Settler:
    """After a start or a change of speed, waits for level and speed to hold still."""

    def __init__(self) -> None:
        self._levels: deque[float] = deque(maxlen=_SETTLE_STEPS)
        self._waited: int | None = None
        self._rpm: float | None = None

    def stopped(self) -> None:
        self._levels.clear()
        # The wait adds up over runs that are too short to settle.
        self._waited, self._rpm = self._waited or 0, None

    def is_settling(self, level: float, rpm: float | None, after_gap: bool) -> bool:
        before, self._rpm = self._rpm, rpm
        if after_gap:
            self._waited = None  # a snapshot comes long after the start that it follows
        elif rpm and before and abs(rpm / before - 1) > STEADY_SPEED:
            self._levels.clear()
            self._waited = self._waited or 0
        if self._waited is None:
            return False
        self._waited += 1
        self._levels.append(level)
        full = len(self._levels) == _SETTLE_STEPS
        if full and max(self._levels) - min(self._levels) < _STEADY_DB:
            self._waited = None
            return False
        return self._waited <= _MOST_SETTLE_STEPS


class RegimeTracker:
    def __init__(self, baseline: Baseline, plan: BandPlan, point: OperatingPoint) -> None:
        self._baseline = baseline
        self._plan = plan
        self._settler = Settler()
        self._point = point
        self._scale = ToneScale(plan.bins)
        self._tones = [KnownTones(profile) for profile in baseline.tones]
        self._limits_hz = plan.band_limits_hz()
        regimes = baseline.regimes
        self._running = [i for i, regime in enumerate(regimes) if not regime.stopped]
        self._standing = [i for i, regime in enumerate(regimes) if regime.stopped]
        self._quietest = baseline.typical[self._running, :, 0].min(axis=0)
        slowest = min((regimes[i].rpm or np.inf) for i in self._running)
        self._stop_rpm = STOP_SPEED_SHARE * slowest if slowest < np.inf else 0.0
        self._ceilings = baseline.ceiling.copy()
        self._ceilings[:, :, plan.even.stop :] += NARROW_ALLOWANCE_DB
        self._ceilings_without_lines = self._ceilings.copy()
        self._ceilings_without_lines[:, :, plan.first_line :] = np.inf
        self._tone_picture: tuple[int, float, float] = (-1, 0.0, 0.0)
        self._tone_verdict: tuple[list[int], float | None] = (self._running, None)
        self._tone_age = 0
        self._widened: tuple[tuple[int, float], Float64s] | None = None

    def update(self, step: Step) -> Situation:
        if not step.alive.any():
            flat = np.isfinite(step.levels[:, 0]).all()
            at_rest = self._baseline.flat_at_rest or self._sensed_stop(step)
            situation = Situation("stopped" if flat and at_rest else "unknown")
        else:
            situation = self._locate(step)
        if situation.state == "stopped":
            self._settler.stopped()
        elif situation.ceiling is not None:
            sensed = step.last.rpm if step.last.rpm_is_sensed else None
            level = float(step.levels[step.alive, 0].max())
            if self._settler.is_settling(level, sensed, step.after_gap):
                return structs.replace(situation, state="settling")
            if not self._point.holds(situation.rpm, step.last.load):
                return Situation("unknown", rpm=situation.rpm)
        return situation

    def _sensed_stop(self, step: Step) -> bool:
        return step.last.rpm_is_sensed and (step.last.rpm or 0) <= self._stop_rpm

    def _locate(self, step: Step) -> Situation:
        baseline, last = self._baseline, step.last
        overall = np.where(step.alive, step.levels[:, 0], -np.inf)
        bands = self._plan.even.stop
        fits = regime_fits(step.levels, step.alive, bands, baseline.typical, baseline.ceiling)
        misfit, excess = fits.T.tolist()
        over_quietest = float((overall - self._quietest).max())
        sensed_stop = self._sensed_stop(step)
        sensed_rpm = last.rpm if last.rpm_is_sensed and not sensed_stop else None

        if sensed_rpm is None:
            best_running = min(misfit[i] for i in self._running)
            like_a_stop = any(
                misfit[i] < best_running and (overall - baseline.ceiling[i, :, 0]).max() < 6
                for i in self._standing
            )
            # A zero from the speed sensor is doubted only if the machine's spectrum is all there,
            # or something is far louder. A neighbour's hum is neither.
            shakes = over_quietest > 2 * _STEADY_DB or (
                over_quietest > -_STEADY_DB and best_running < _RUNNING_MISFIT_DB
            )
            if like_a_stop or (sensed_stop and not shakes):
                return Situation("stopped", rpm=last.rpm if sensed_stop else None)

        candidates = [i for i in self._running if self._covers(i, sensed_rpm, last.load)]
        if not candidates:
            return self._outside_ranges(sensed_rpm, last.load)
        index = _best_fit(candidates, misfit, excess)
        ratio: float | None = 1.0
        shift = float((overall - baseline.typical[index, :, 0]).max())
        doubtful = excess[index] > _DOUBT_DB or shift < -_STEADY_DB
        if doubtful and not sensed_rpm:
            matches, ratio = self._compare_tones(step, candidates, (index, excess[index], shift))
            index = _best_fit(matches, misfit, excess)
            shift = float((overall - baseline.typical[index, :, 0]).max())
            # Vibration falls no faster than speed cubed. Fainter tones are hum, or a neighbour's.
            if ratio and shift < 60 * math.log10(min(ratio, 1)) - _FAINTEST_DB:
                ratio = None
        regime = baseline.regimes[index]
        # A speed found near the nominal one means nothing in a regime far from it.
        tracked = bool(last.rpm) and not sensed_stop and regime.lines_tracked
        rpm = last.rpm if tracked or sensed_rpm else regime.rpm

        because = ""
        if ratio and ratio != 1:
            because = f"the machine's tones lie at {ratio:.2f} times their trained frequencies"
            rpm = regime.rpm and regime.rpm * ratio
        elif doubtful:
            if not ratio and self._has_stopped(step, index, over_quietest, excess[index]):
                return Situation("stopped")
            if not ratio and self._lost_a_tone(step, index):
                because, ratio = "its tones have left their trained frequencies", _UNKNOWN_RATIO
                rpm = None
            elif shift < -2 * _STEADY_DB:
                because = f"every channel is at least {-shift:.0f} dB quieter than trained"
            elif last.load is None and self._only_louder(step, index, excess[index]):
                because = f"the whole spectrum is {shift:.0f} dB louder, as under a higher load"
        if because:
            return self._unseen(index, 1.0 if ratio is None else ratio, rpm, because, sensed_stop)
        ceilings = self._ceilings if tracked else self._ceilings_without_lines
        return Situation("running", index, ceilings[index], rpm, speed_signal_lost=sensed_stop)

    def _covers(self, index: int, rpm: float | None, load: float | None) -> bool:
        regime = self._baseline.regimes[index]
        return not (_distance(rpm, regime.rpm_range) or _distance(load, regime.load_range))

    def _outside_ranges(self, rpm: float | None, load: float | None) -> Situation:
        regimes = self._baseline.regimes
        index = min(
            self._running,
            key=lambda i: (
                _distance(rpm, regimes[i].rpm_range),
                _distance(load, regimes[i].load_range),
            ),
        )
        usual = regimes[index].rpm
        point = [f"{rpm:.0f} rpm"] if rpm else []
        if load is not None:
            point.append(f"a load of {load:.3g}")
        ratio = rpm / usual if rpm and usual else 1.0
        return self._unseen(index, ratio, rpm or usual, f"it runs at {' and '.join(point)}", False)

    def _has_stopped(self, step: Step, index: int, over_quietest: float, excess: float) -> bool:
        # By the median: one axis of a cheap sensor may be near its own noise even when running.
        return (
            over_quietest < _DOUBT_DB
            and np.median((step.levels[:, 0] - self._quietest)[step.alive]) < -STOP_DROP_DB
            and (excess < _DOUBT_DB or not self._has_impacts(step, index))
        )

    def _lost_a_tone(self, step: Step, index: int) -> bool:
        """A few bands have emptied. A fault buries tones, or changes whole stretches."""
        if not self._tones[index].any:
            return False
        over_floor = (step.levels - self._baseline.floor[index])[step.alive, self._plan.even]
        if over_floor.min(axis=1).max() >= 0:
            return False  # as it mostly is, and the percentile is slow
        lost = over_floor < np.percentile(over_floor, 75, axis=1, keepdims=True) - _LOST_DB
        return bool(((lost & (over_floor < 0)).any(axis=1) & (lost.mean(axis=1) <= 1 / 8)).all())

    def _only_louder(self, step: Step, index: int, excess: float) -> bool:
        """The spectrum kept its shape, and the signal gained no impacts."""
        shifts = (step.levels - self._baseline.typical[index])[step.alive]
        overall = shifts[:, 0].tolist()
        if min(overall) < _STEADY_DB or max(overall) > _MOST_LOAD_DB:
            return False
        if self._has_impacts(step, index):
            return False
        common = float(np.median(shifts[:, self._plan.even]))
        return common > _STEADY_DB and excess - common < 2 * _STEADY_DB

    def _has_impacts(self, step: Step, index: int) -> bool:
        kurtosis = step.last.indicators[:, KURTOSIS] / self._baseline.kurtosis[index]
        return bool(kurtosis[step.alive].max() > 1.5)

    def _compare_tones(
        self, step: Step, candidates: list[int], picture: tuple[int, float, float]
    ) -> tuple[list[int], float | None]:
        """This is costly, so it is repeated only when the regime, excess or level changes."""
        self._tone_age += 1
        changed = any(
            abs(now - then) > enough
            for now, then, enough in zip(picture, self._tone_picture, (0, 3, 1.5), strict=True)
        )
        if changed or step.after_gap or self._tone_age >= _TONE_CHECK_STEPS:
            profile = self._scale.profile(step.psd[step.alive])
            matches, ratio = compare_tones([self._tones[i] for i in candidates], profile)
            # A speed that has just changed is likely to be changing still.
            steady = abs((ratio or 0) - (self._tone_verdict[1] or 0)) < 0.001
            self._tone_verdict = [candidates[i] for i in matches], ratio
            self._tone_picture, self._tone_age = picture, 0 if steady else _TONE_CHECK_STEPS
        return self._tone_verdict

    def _unseen(
        self, index: int, ratio: float, rpm: float | None, because: str, signal_lost: bool
    ) -> Situation:
        key = (index, round(ratio, 2))
        if self._widened is None or self._widened[0] != key:
            self._widened = key, self._widen(*key)
        return Situation("unseen", index, self._widened[1], rpm, because, signal_lost)

    def _widen(self, index: int, ratio: float) -> Float64s:
        """A ceiling for another speed: resonances stay, tones move, forces grow as speed²."""
        ceiling: Float64s = self._ceilings_without_lines[index].copy()
        if ratio != 1:
            low, high = self._limits_hz[1:].T
            slowest, fastest = (ratio / 1.05, ratio * 1.05) if ratio else (0.1, 1.5)
            moved_into = (low[:, None] < high * fastest) & (high[:, None] > low * slowest)
            bands = ceiling[:, 1 : self._plan.first_line]
            moved = np.where(moved_into, bands[:, None, :], -np.inf).max(axis=2)
            np.maximum(bands, moved, out=bands)
        return np.asarray(ceiling + UNSEEN_ALLOWANCE_DB + 40 * np.log10(max(ratio, 1.0)))


def _best_fit(candidates: list[int], misfit: list[float], excess: list[float]) -> int:
    """A band far over a regime's ceiling is also a sign that the regime is the wrong one."""
    return min(candidates, key=lambda i: misfit[i] + _EXCESS_WEIGHT * max(excess[i], 0.0))


def _distance(value: float | None, span: tuple[float, float] | None) -> float:
    if value is None or span is None:
        return 0.0
    return max(span[0] - value, value - span[1], 0.0)


class UntrainedTracker:
    """With no baseline: tells a stop from running, so that cold start learns only the latter."""

    def __init__(self, plan: BandPlan, nominal_rpm: float | None) -> None:
        self._plan = plan
        self._scale = ToneScale(plan.bins)
        self._stop_rpm = STOP_SPEED_SHARE * (nominal_rpm or 0)
        self._recent: deque[float] = deque(maxlen=_MOST_SETTLE_STEPS)
        self._loudest = -np.inf

    def update(self, step: Step) -> Situation:
        last = step.last
        if last.rpm_is_sensed and (last.rpm or 0) <= self._stop_rpm:
            return Situation("stopped", rpm=last.rpm)
        if not step.alive.any():
            return Situation("unknown")
        levels = step.levels[step.alive]
        self._recent.append(float(levels[:, 0].max()))
        if len(self._recent) == self._recent.maxlen:
            self._loudest = max(self._loudest, min(self._recent))
        stopped = not last.rpm and (
            self._recent[-1] < self._loudest - STOP_DROP_DB
            # As `is_bare_noise`, but a running machine is spared the costly profile.
            or (
                _is_level(levels[:, self._plan.even])
                and _is_toneless(self._scale.profile(step.psd[step.alive]))
            )
        )
        return Situation("stopped" if stopped else "running", rpm=last.rpm)


def is_bare_noise(bands: Float64s, tones: Float32s) -> bool:
    """A level spectrum with no tone is a sensor's own noise; a running machine shapes it."""
    return _is_level(bands) and _is_toneless(tones)


def _is_level(bands: Float64s) -> bool:
    low, high = np.percentile(bands, [10, 90], axis=1)
    return bool((high - low).max() <= 2 * _STEADY_DB)


def _is_toneless(tones: Float32s) -> bool:
    # Chance alone lifts a few points of a single spectrum, but not far.
    return bool(tones.max() < 4)
