"""Is it stopped? Every rule that tells a stop from running by vibration is in this file."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.measure.steps import Step
from gearwarden.models.measure.tones import KnownTones, ToneScale, compare_tones
from gearwarden.models.state.matching import Match
from gearwarden.models.vibration.baseline import Baseline, Regime

STOP_DROP_DB = 12.0  # under the quietest running regime: a quarter of its amplitude
_SURE_DROP_DB = 20.0  # a gap that no change of speed or load between neighbouring regimes explains
_FALLEN_DB = 6.0
_NOISE_GONE_DB = 8.0  # more than a lighter load takes
_FAINT_DB = 12.0
_LOUDER_DB = 6.0
_OWN_NOISE_DB = 2.5
SHAKEN_MM_S = 0.5  # the most that a neighbour is taken to pass on
_EVEN_DB = 3.0
_PATH_DB = 8.0
_LEVEL_SPECTRUM_DB = 6.0
_HELD_STEPS = 300

# "faint" runs, but is measured far too small. "quiet" may be a stop or a lost sensor.
Motion = Literal["running", "stopped", "quiet", "faint"]


class TrainedStops:
    def __init__(self, baseline: Baseline, plan: BandPlan) -> None:
        self._baseline, self._even = baseline, plan.even
        self._quietest = baseline.typical[baseline.running(), :, 0].min(axis=0)

    def motion(
        self, step: Step, match: Match, signalled: bool | None, own_tones: Callable[[], bool]
    ) -> Motion:
        """`signalled` is what the run or speed signal says. `own_tones` is costly to ask."""
        if signalled is False:
            return "running" if self._belies_the_signal(step, match, own_tones) else "stopped"
        if signalled is None and match.like_a_stop:
            return "stopped"
        if match.fits:
            return "running"
        typical = self._baseline.typical[match.regime][step.alive, self._even]
        shifts = step.levels[step.alive, self._even] - typical
        ratio = match.ratio or 1
        fallen_db = _fallen(shifts, ratio, 3 / 4)
        over_quietest = (step.levels[:, 0] - self._quietest)[step.alive]
        weak = fallen_db > _FAINT_DB and over_quietest.max() < -_FALLEN_DB
        if signalled:
            return "faint" if weak else "running"
        # Impacts fill most bands, so then the few that they spare must show the fall.
        if match.impacts and _fallen(shifts, ratio, 1 / 4) > _FAINT_DB and own_tones():
            return "faint"
        if fallen_db > _NOISE_GONE_DB and _is_scaled(shifts, typical) and own_tones():
            return "faint" if weak else "running"
        if match.impacts and match.excess_db > 0:  # no stop adds impacts above the running level
            return "running"
        # A pump that runs dry loses its noise too, but still shakes at its own speed.
        loudest = float(over_quietest.max())
        if loudest > _FAINT_DB or (loudest > -_FALLEN_DB and (match.ratio == 1 or own_tones())):
            return "running"
        # By the median: one axis of a cheap sensor may be near its own noise even when running.
        silent = not match.ratio and np.median(over_quietest) < -STOP_DROP_DB
        # With its own noise gone, whatever tones still shake it are a neighbour's.
        return "quiet" if silent or fallen_db > _NOISE_GONE_DB else "running"

    def _belies_the_signal(self, step: Step, match: Match, own_tones: Callable[[], bool]) -> bool:
        """Only the machine's own spectrum at its full level does; a neighbour's hum does not."""
        over_quietest = float((step.levels[:, 0] - self._quietest)[step.alive].max())
        if match.like_a_stop or over_quietest < -_FALLEN_DB / 2:
            return False
        shifts = (step.levels - self._baseline.typical[match.regime])[step.alive, self._even]
        if float(np.median(shifts, axis=1).max()) < -_FALLEN_DB:
            return False
        # A gross fault buries the tones. A pick-up fails easily, and a drive's word does not.
        buried = step.last.run is None and over_quietest > _LOUDER_DB and match.impacts
        return match.fits or buried or own_tones()


def _fallen(shifts: Float64s, speed_ratio: float, share: float) -> float:
    """The dB by which this share of every channel's bands has fallen, beyond what speed explains.

    Vibration falls no faster than speed cubed, and rises at least as fast as speed.
    """
    fallen_db: float = -max(np.sort(shifts, axis=1)[:, int(share * shifts.shape[1])].tolist())
    return fallen_db + (60 if speed_ratio < 1 else 20) * math.log10(speed_ratio)


def _is_scaled(shifts: Float64s, typical: Float64s) -> bool:
    """Whether some channel's bands fell as a smaller gain would lower them.

    A stop leaves the sensor's own noise, so the quietest bands fall least. The path from a
    neighbour favours low frequencies, so the lowest bands fall least. A gain does neither.
    """
    count = shifts.shape[1]
    by_level = np.take_along_axis(shifts, np.argsort(typical, axis=1), axis=1)
    quietest = by_level[:, : 1 + count // 4].mean(axis=1)
    loudest = by_level[:, -1 - count // 16 :].mean(axis=1)
    lowest = shifts[:, : 1 + count // 4].max(axis=1)
    low, middle, highest = np.sort(shifts, axis=1)[:, [count // 10, count // 2, -1]].T
    # Damage makes the fall uneven too, but it adds most at high frequencies.
    even = (middle - low < _EVEN_DB) | (highest - lowest > _PATH_DB)
    return bool((even & (quietest - loudest < _OWN_NOISE_DB) & (lowest - middle < _PATH_DB)).any())


def stopped_regimes(
    typical: Float64s, tones: Float32s, regimes: Sequence[Regime], plan: BandPlan
) -> list[bool]:
    """Which of training's regimes, quietest first, are stops.

    A stop is far quieter than running. It is also featureless, or beyond a wide gap, or without
    the speed that running shows, or so much quieter that its speed must be a neighbour's.
    """
    speeds = [regime.rpm for regime in regimes]
    overall, running = typical[:, :, 0], [len(typical) - 1]
    for i in reversed(range(len(typical) - 1)):
        drops = (overall[running] - overall[i]).max(axis=1)
        louder = [speeds[k] for k in running]
        if (rpm := speeds[i]) and all(louder):
            fallen = (
                _fallen((typical[i] - typical[k])[:, plan.even], rpm / (speeds[k] or rpm), 3 / 4)
                for k in running
            )
            stopped = drops.min() >= STOP_DROP_DB and min(fallen) > _FAINT_DB
            # Beside a faulty regime, healthy running is quiet too. But it still shakes.
            stopped &= (regimes[i].mm_s or 0.0) < SHAKEN_MM_S
        else:
            featureless = is_bare_noise(typical[i, :, plan.even], tones[i])
            stopped = drops.min() >= (STOP_DROP_DB if all(louder) else _SURE_DROP_DB)
            stopped |= featureless and drops.max() >= STOP_DROP_DB
            # Where a louder regime's tones come back at lower frequencies, it is slow running.
            _, ratio = compare_tones([KnownTones(tones[k]) for k in running], tones[i])
            stopped &= (ratio or 1) >= 1
        if not stopped:
            running.append(i)
    return [i not in running for i in range(len(typical))]


class UntrainedStops:
    """With no baseline: a guess, so that commissioning spends its time on running."""

    def __init__(self, plan: BandPlan) -> None:
        self._even, self._scale = plan.even, ToneScale(plan.bins)
        self._steps_at: Counter[int] = Counter()  # by level, in whole dB

    def is_stopped(self, step: Step) -> bool:
        levels = step.levels[step.alive]
        level = float(levels[:, 0].max())
        self._steps_at[round(level)] += 1
        if step.last.rpm:
            return False
        if level < self._running_level() - STOP_DROP_DB:
            return True
        # As `is_bare_noise`, but a running machine is spared the costly profile.
        flat = _is_level(levels[:, self._even])
        return flat and _is_toneless(self._scale.profile(step.psd[step.alive]))

    def _running_level(self) -> float:
        """The loudest that was held for long. A passing disturbance is soon outweighed."""
        needed = min(max(self._steps_at.total() / 3, 30), _HELD_STEPS)
        for level in sorted(self._steps_at, reverse=True):
            needed -= self._steps_at[level]
            if needed <= 0:
                return level
        return -math.inf


def is_bare_noise(bands: Float64s, tones: Float32s) -> bool:
    """A level spectrum with no tone is a sensor's own noise; a running machine shapes it."""
    return _is_level(bands) and _is_toneless(tones)


def _is_level(bands: Float64s) -> bool:
    low, high = np.percentile(bands, [10, 90], axis=1)
    return bool((high - low).max() <= _LEVEL_SPECTRUM_DB)


def _is_toneless(tones: Float32s) -> bool:
    # Chance alone lifts a few points of a single spectrum, but not far.
    return bool(tones.max() < 4)
