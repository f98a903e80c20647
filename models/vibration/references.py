"""The healthy levels to expect at any speed and load, trained or not."""

import math

import numpy as np
from msgspec import Struct

from gearwarden.models.arrays import Float64s
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.measure.tones import ToneScale
from gearwarden.models.vibration.baseline import SAME_SPEED, Baseline

NARROW_ALLOWANCE_DB = 3.0  # single lines and low octaves wander more than a wide band does
UNSEEN_ALLOWANCE_DB = 4.0
_ALLOWANCE_DB_PER_SHARE = 20.0  # between trained speeds: 2 dB at 10% from the nearest
_SLOWER = 0.9
_TONE_DB = 3.0  # in a tone profile, which has already lost what chance gives
_ANY_SPEED = (0.1, 1.5)  # ratios, where the tones have moved and nothing says where to
# An inverter's carrier stays put. Its sidebands lie up to five times the supply frequency from
# it, and so move by this much when the speed doubles.
_LOWEST_CARRIER_HZ = 900.0
_SIDEBAND_HZ = 300.0
_MOST_KEPT = 256


class Reference(Struct, frozen=True):
    """Levels in dB, shaped (waveform channel, column of the BandPlan)."""

    typical: Float64s
    ceiling: Float64s
    floor: Float64s | None  # known only in a trained regime
    kurtosis: Float64s
    known: bool = True  # trained, or between trained regimes; otherwise only a generous guess


class References:
    def __init__(self, baseline: Baseline, plan: BandPlan) -> None:
        self._baseline, self._plan = baseline, plan
        self._ceilings = baseline.ceiling.copy()
        self._ceilings[:, :, plan.even.stop :] += NARROW_ALLOWANCE_DB
        for ceiling, regime in zip(self._ceilings, baseline.regimes, strict=True):
            if not regime.lines_tracked:
                ceiling[:, plan.first_line :] = np.inf
        self._kurtosis = baseline.impacts_from()
        self._speeds = {i: rpm for i in baseline.running() if (rpm := baseline.regimes[i].rpm)}
        self._limits_hz = plan.band_limits_hz()[1:]
        self._tone_hz = ToneScale(plan.bins).bins() * plan.bin_hz
        self._made: dict[tuple[object, ...], Reference] = {}

    def trained(self, index: int, with_lines: bool) -> Reference:
        """A gear line's level means something only while the speed is known."""
        if (key := (index, with_lines)) not in self._made:
            baseline, ceiling = self._baseline, self._ceilings[index].copy()
            if not with_lines:
                ceiling[:, self._plan.first_line :] = np.inf
            self._made[key] = Reference(
                baseline.typical[index], ceiling, baseline.floor[index], self._kurtosis[index]
            )
        return self._made[key]

    def beyond(self, index: int, ratio: float | None) -> Reference:
        """From one regime, at `ratio` times its speed. Forces grow as the square of the speed."""
        ratio = ratio and round(ratio, 2)
        if (key := (index, "beyond", ratio)) not in self._made:
            typical, ceiling = self._carried(index, ratio)
            ceiling += UNSEEN_ALLOWANCE_DB + 40 * math.log10(max(ratio or 1, 1))
            if ratio and ratio < _SLOWER:
                ceiling[:, 0] -= UNSEEN_ALLOWANCE_DB  # single bands may gain, but not the whole
            ceiling[:, self._plan.first_line :] = np.inf
            typical += 40 * math.log10(ratio or 1)
            kurtosis = self._kurtosis[index]
            self._keep(key, Reference(typical, ceiling, None, kurtosis, known=False))
        return self._made[key]

    def between(self, rpm: float | None, load: float | None) -> Reference | None:
        """From the regimes on either side; None unless training went past it both ways."""
        loads = [
            end
            for i in self._baseline.running()
            for end in self._baseline.regimes[i].load_range or ()
        ]
        if not any(loads):
            load = None  # training learned nothing of it
        if load is not None and not min(loads) <= load <= max(loads):
            return None
        sides = (
            self._either_side(rpm) if rpm and self._speeds else [(1.0, self._baseline.running())]
        )
        if not sides or (rpm is None and load is None):
            return None
        place = rpm and round(100 * math.log(rpm)), load and round(50 * load / max(map(abs, loads)))
        if (key := ("between", *place)) not in self._made:
            self._keep(key, self._blend(sides, rpm, load))
        return self._made[key]

    def _either_side(self, rpm: float) -> list[tuple[float, list[int]]]:
        """The weight and the regimes of the next slower and the next faster trained speed."""
        speeds = self._speeds.values()
        slower = max((speed for speed in speeds if speed <= rpm * (1 + SAME_SPEED)), default=None)
        faster = min((speed for speed in speeds if speed >= rpm * (1 - SAME_SPEED)), default=None)
        if not (slower and faster):
            return []
        share = math.log(rpm / slower) / math.log(faster / slower) if faster > slower else 0.5
        share = min(max(share, 0.0), 1.0)
        return [
            (
                weight,
                [i for i, other in self._speeds.items() if abs(other / speed - 1) <= SAME_SPEED],
            )
            for weight, speed in ((1 - share, slower), (share, faster))
        ]

    def _blend(
        self, sides: list[tuple[float, list[int]]], rpm: float | None, load: float | None
    ) -> Reference:
        typical, ceiling = np.zeros((2, *self._ceilings.shape[1:]))
        nearest = math.inf
        for weight, group in sides:
            ratios = {i: rpm / self._speeds[i] if rpm and self._speeds else 1.0 for i in group}
            carried = np.array([self._carried(i, ratios[i]) for i in group])
            shares, allowance = self._load_shares(group, load)
            if shares is None:  # any of the loads that were trained at this speed
                at_load = carried.max(axis=0)
            else:
                at_load = (carried[shares > 0] * shares[shares > 0, None, None, None]).sum(axis=0)
            if weight:
                typical += weight * at_load[0]
                ceiling += weight * (at_load[1] + allowance)
            nearest = min(nearest, *(abs(math.log(ratio)) for ratio in ratios.values()))
        ceiling += min(UNSEEN_ALLOWANCE_DB, _ALLOWANCE_DB_PER_SHARE * nearest)
        # A resonance between the two speeds lifts whichever line meets it.
        ceiling[:, self._plan.even.stop :] += min(UNSEEN_ALLOWANCE_DB, 100 * nearest)
        kurtosis = self._kurtosis[[i for _, group in sides for i in group]].max(axis=0)
        return Reference(typical, ceiling, None, kurtosis)

    def _load_shares(self, group: list[int], load: float | None) -> tuple[Float64s | None, float]:
        """Each regime's share at this load, and the allowance if none was trained on both sides."""
        spans = [self._baseline.regimes[i].load_range for i in group]
        if load is None or not all(spans):
            return None, 0.0
        middles = np.array([sum(span) / 2 for span in spans if span])
        order = np.argsort(middles)
        shares = np.array([np.interp(load, middles[order], order == k) for k in range(len(group))])
        ends = [end for span in spans if span for end in span]
        return shares, 0.0 if min(ends) <= load <= max(ends) else UNSEEN_ALLOWANCE_DB

    def _carried(self, index: int, ratio: float | None) -> tuple[Float64s, Float64s]:
        """A regime's typical levels and ceilings at another speed.

        The floor stays, since resonances do. A band that holds a tone lifts each band into which
        the tone may move, and keeps its own level too, since mains hum does not move.
        """
        typical, ceiling = self._baseline.typical[index].copy(), self._ceilings[index].copy()
        if ratio is None or abs(ratio - 1) > SAME_SPEED:
            slowest, fastest = (ratio / 1.03, ratio * 1.03) if ratio else _ANY_SPEED
            low, high = self._limits_hz.T
            tones = self._tone_hz[self._baseline.tones[index] > _TONE_DB]
            tonal = ((low[:, None] <= tones) & (tones <= high[:, None])).any(axis=1)
            # Under a few bins no tone stands clear of the floor, but the shaft's lines lie there.
            tonal |= high < 32 * self._plan.bin_hz
            by_order = (low[:, None] < high * fastest) & (high[:, None] > low * slowest)
            reach = _SIDEBAND_HZ * max(1 - slowest, fastest - 1) * (high > _LOWEST_CARRIER_HZ)
            by_carrier = (low[:, None] < high + reach) & (high[:, None] > low - reach)
            lifts = (by_order & tonal) | (by_carrier & tonal & (reach > 0))
            bands = ceiling[:, 1 : self._plan.first_line]
            np.maximum(bands, np.where(lifts, bands[:, None, :], -np.inf).max(axis=2), out=bands)
        return typical, ceiling

    def _keep(self, key: tuple[object, ...], reference: Reference) -> None:
        if len(self._made) > _MOST_KEPT:
            self._made.clear()
        self._made[key] = reference
