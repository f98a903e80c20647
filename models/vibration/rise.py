"""The physical evidence: how far each channel has risen over its healthy ceiling."""

from collections import deque

import numpy as np

from gearwarden.kernels.levels import recent_median
from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.evidence import ChannelRise
from gearwarden.models.machine.channel import MOTIONS, Channel
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.measure.features import KURTOSIS, MEAN, Measurer
from gearwarden.models.measure.steps import Step
from gearwarden.models.measure.velocity import HIGH_HZ, velocity_gains
from gearwarden.models.state.stops import SHAKEN_MM_S
from gearwarden.models.vibration.growth import Growth
from gearwarden.models.vibration.references import Reference

SMOOTHING_STEPS = 5
UNJUDGED_DB = -100.0

_FALLEN_DB = 6.0
_HEAVY_CLIPPING = 0.1
_BURSTS, _BURST_STEPS = 10, 40  # loud steps among so many
_SLIDING = 0.2  # of the RMS, in one step
# Knocks and electrical spikes lift the kurtosis of some steps. Damage lifts it in all but a few.
_IMPACT_STEPS, _CALM_STEPS = 20, 2


class RiseMeter:
    def __init__(self, measurer: Measurer) -> None:
        plan = measurer.plan
        self._names = [channel.name for channel in measurer.channels]
        self._even = plan.even
        self._least_db = np.array([_least_levels(one, plan) for one in measurer.channels])
        self._lowest = [plan.even.start, plan.even.stop]
        # The extra column is the overall level against its typical value.
        self._history = np.empty((SMOOTHING_STEPS, len(self._names), plan.columns + 1))
        self._count = 0
        self._kurtosis = [deque[float](maxlen=_IMPACT_STEPS) for _ in self._names]
        self._bursts = [deque[tuple[int, float]](maxlen=_BURSTS) for _ in self._names]
        self._growth = Growth(self._history.shape[1:])
        self._means: list[float] = []
        self.excess = np.zeros((len(self._names), plan.columns))  # the last medians
        self.leap_db = 0.0  # any band's excess in the last step alone

    @property
    def steps(self) -> int:
        return min(self._count, SMOOTHING_STEPS)

    def update(
        self, step: Step, reference: Reference, clipped: Float64s, negligible: list[bool]
    ) -> list[ChannelRise]:
        now = self._history[self._count % SMOOTHING_STEPS]
        self._count += 1
        np.subtract(step.levels, reference.ceiling, out=now[:, :-1])
        now[:, -1] = step.levels[:, 0] - reference.typical[:, 0]
        if any(clipped.tolist()) or not all(step.alive.tolist()):
            # Clipping invents harmonics. It can only lower the overall level, so that still counts.
            now[clipped > 0, 1:-1] = UNJUDGED_DB
            now[~step.alive | (clipped > _HEAVY_CLIPPING)] = UNJUDGED_DB
        self._excuse_sliding_bias(step, now)
        lasting = recent_median(self._history, self.steps)
        self.excess, self.leap_db = lasting[:, :-1], float(now[:, :-1].max())
        if reference.known:
            self._growth.add(lasting, step.seconds)
        columns = self.excess.argmax(axis=1).tolist()
        bands_db = [lasting.item(i, column) for i, column in enumerate(columns)]
        # Most steps have no rise, and are spared these two.
        highest_db, none = max(bands_db), [0] * len(columns)
        mattering_db = self._mattering(step) if highest_db > _FALLEN_DB else none
        reshaped = self._reshaped(step, reference) if highest_db > 0 else none
        rises = []
        for i, (column, band_db) in enumerate(zip(columns, bands_db, strict=True)):
            if band_db < UNJUDGED_DB / 2:
                continue
            kurtosis = self._kurtosis[i]
            if step.alive.item(i):
                kurtosis.append(step.last.indicators.item(i, KURTOSIS) / reference.kurtosis.item(i))
            rise = ChannelRise(
                self._names[i],
                band_db,
                overall_db=self._overall(i, lasting.item(i, 0), now.item(i, 0)),
                slight_db=band_db - mattering_db[i] if band_db > _FALLEN_DB else 0.0,
                column=column,
                fallen_since_db=band_db - now.item(i, column),
                usual_db=lasting.item(i, -1),
                reshaped=band_db > 0 and bool(reshaped[i]),
                impacts=sorted(kurtosis)[_CALM_STEPS] if len(kurtosis) == _IMPACT_STEPS else 0.0,
                growing=self._growth.growing.item(i, column),
                mm_s=step.last.velocities[i],
                negligible=negligible[i],
            )
            rises.append(rise)
        return rises

    def _mattering(self, step: Step) -> list[float]:
        """Each channel's greatest excess among the bands that could matter with no other sign."""
        matters = step.levels > self._least_db
        return list(np.maximum.reduce(self.excess, 1, initial=0, where=matters).tolist())

    def _overall(self, channel: int, lasting_db: float, now_db: float) -> float:
        """The median hides a knock, but must not hide bursts that come all the time."""
        bursts = self._bursts[channel]
        if now_db > max(lasting_db, 0) + _FALLEN_DB:
            bursts.append((self._count, now_db))
        if len(bursts) < _BURSTS or self._count - bursts[0][0] > _BURST_STEPS:
            return lasting_db
        return max(lasting_db, min(level_db for _, level_db in bursts))

    def _reshaped(self, step: Step, reference: Reference) -> list[bool]:
        """Neither run-in nor load takes away a quarter of the spectrum: something has given way."""
        if reference.floor is None:
            return [False] * len(step.levels)
        fallen = (step.levels - reference.floor < -_FALLEN_DB)[:, self._even].tolist()
        return [4 * bands.count(True) > len(bands) for bands in fallen]

    def _excuse_sliding_bias(self, step: Step, now: Float64s) -> None:
        """A mean on the move leaks into the lowest bands, and a fast one into all."""
        means = step.last.indicators[:, MEAN].tolist()
        before, self._means = self._means, means
        if step.after_gap or not before:
            return
        for channel, level in enumerate(step.levels[:, 0].tolist()):
            slide = abs(means[channel] - before[channel]) / 10 ** (level / 20)
            if slide > _SLIDING:
                now[channel, slice(None) if slide > 10 * _SLIDING else self._lowest] = UNJUDGED_DB


def _least_levels(channel: Channel, plan: BandPlan) -> Float64s:
    """The level from which each column could matter with no other sign.

    A neighbour's line is low and small. A gear line is so narrow that any passing tone lifts it.
    """
    least = np.full(plan.columns, np.inf)
    least[: plan.first_line] = -np.inf
    if channel.quantity in MOTIONS:
        limits_hz = plan.band_limits_hz()
        low = np.flatnonzero(limits_hz[:, 1] <= HIGH_HZ)
        gains = velocity_gains(channel.unit, limits_hz[low].mean(axis=1))
        least[low] = 20 * np.log10(SHAKEN_MM_S / gains)
    return least
