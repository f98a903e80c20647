"""The rotor as the current shows it: its speed, and the sidebands of broken bars.

With supply frequency f, slip s and p pole pairs, the shaft turns at f (1 - s) / p. No air gap is
quite even, so the current has lines that far to either side of f. A broken bar adds a line at
f (1 - 2 s), and the ripple that it gives the speed adds one at f (1 + 2 s).
"""

import math
from functools import lru_cache

import numpy as np
from msgspec import Struct

from gearwarden.kernels.current import phasors
from gearwarden.models.arrays import Float64s
from gearwarden.models.current.baseline import NO_SIDEBAND_DB, Point
from gearwarden.models.machine.description import Machine
from gearwarden.models.machine.elements.motor import MAX_SLIP

BROKEN_BAR_DB = -42.0  # against the supply's line; sound rotors reach about -47
SHORTEST_SECONDS, LONGEST_SECONDS = 3.0, 12.0
_EVERY_SECONDS = 6.0
_SAME_CURRENT, _SAME_HZ = 0.15, 0.01
_UNBALANCED = 0.15  # of negative sequence
_LEAST_SLIP = 0.001
_NAMEPLATE_ERROR = 0.03
_USUAL_PAIRS = (1, 2, 3, 4)
_NEAREST_BINS = 3.0  # to the supply's line
_SPEED_LINE = 10 ** (9 / 10)  # over the noise, on both sides
_SIDEBAND = 10 ** (13 / 10)
_FAINTEST = 10 ** (-85 / 10)
_UPPER_EXCESS = 4.0  # the upper sideband's power over the lower's, from which it is no bar's
_DRIFT_DEGREE = 3


class Rotor(Struct, frozen=True):
    amperes: float
    rpm: float | None = None
    slip: float | None = None
    sideband_db: float | None = None  # NO_SIDEBAND_DB if there is none; None if one could hide
    pole_pass_hz: float | None = None
    confirmed: bool = False  # the slip was measured apart from the sidebands


class RotorWatch:
    """Gathers steady signal, and examines it every few seconds."""

    def __init__(self, machine: Machine, rate: float) -> None:
        self._machine, self._rate = machine, rate
        self._steps: list[tuple[Float64s, Point]] = []
        self._fresh = 0.0  # seconds that have not been examined
        self._due = SHORTEST_SECONDS + 1

    def interrupt(self, rpm: float | None = None) -> Rotor | None:
        """What follows does not continue it. What has not been examined yet is, if it is enough."""
        seconds = sum(len(part) for part, _ in self._steps) / self._rate
        found = self._examine(rpm) if self._fresh and seconds >= SHORTEST_SECONDS else None
        self._steps, self._fresh, self._due = [], 0.0, SHORTEST_SECONDS + 1
        return found

    def continues(self, point: Point) -> bool:
        first = self._steps[0][1] if self._steps else point
        return (
            abs(point.amperes / first.amperes - 1) < _SAME_CURRENT
            and abs(point.hz / first.hz - 1) < _SAME_HZ
        )

    def add(self, current: Float64s, point: Point, rpm: float | None = None) -> Rotor | None:
        """One phase's next samples. `rpm` is from a speed sensor."""
        found = None if self.continues(point) else self.interrupt()
        self._steps.append((current, point))
        self._fresh += len(current) / self._rate
        if self._fresh < self._due - 1e-6:
            return found
        self._fresh, self._due = 0.0, _EVERY_SECONDS
        while sum(len(part) for part, _ in self._steps[1:]) >= LONGEST_SECONDS * self._rate:
            del self._steps[0]
        return self._examine(rpm)

    def _examine(self, rpm: float | None) -> Rotor:
        current = np.concatenate([part for part, _ in self._steps])
        hz = sum(point.hz for _, point in self._steps) / len(self._steps)
        rotor = examine_rotor(self._machine, current, self._rate, hz, rpm)
        balances = (point.balance for _, point in self._steps if point.balance)
        unbalanced = any(math.hypot(*balance.negative) > _UNBALANCED for balance in balances)
        # Such a motor's current flutters by itself, so a sideband needs the slip's own word.
        if unbalanced and rotor.pole_pass_hz and not rotor.confirmed:
            return Rotor(rotor.amperes)
        return rotor


class _Sidebands:
    """Power to either side of the supply's line, as a share of the line's."""

    def __init__(self, current: Float64s, rate: float, hz: float) -> None:
        # A frame of one cycle passes all from zero to twice the supply frequency.
        length, hop = max(4, round(rate / hz)), max(1, int(rate / hz / 4))
        line = phasors(current[None], hz / rate, length, hop)[0][0]
        count = len(line)
        # The supply drifts, which would smear its line over its neighbours.
        basis, fit, window = _tables(count)
        cycle = np.add.reduceat(line, np.arange(0, count, 16))
        angles = np.unwrap(np.angle(cycle[:-1]))
        drift = fit @ angles
        line = line * np.exp(-1j * (basis @ drift))
        self.hz = hz + float(basis[-1] @ drift - basis[0] @ drift) * rate / (math.tau * count * hop)
        carrier = complex(window @ line)
        self.amperes = abs(carrier)
        size = 1 << (2 * count - 1).bit_length()
        self._swings, self._frame_seconds = line / carrier - 1, hop / rate
        spectrum = np.fft.fft(self._swings * window, size)
        power = spectrum.real**2 + spectrum.imag**2
        self.step_hz = rate / hop / size
        self.bin_hz = rate / hop / count
        self.upper, self.lower = power[: size // 2], np.append(power[0], power[: size // 2 : -1])

    def span(self, low_hz: float, high_hz: float) -> slice:
        start = math.ceil(max(low_hz, _NEAREST_BINS * self.bin_hz) / self.step_hz)
        return slice(start, max(start, min(int(high_hz / self.step_hz) + 1, len(self.upper) - 1)))

    def noise(self, side: Float64s, at: int) -> float:
        """The median beside a place, on the louder hand: the line's own skirt is no sideband."""
        lobe = math.ceil(2 * self.bin_hz / self.step_hz)
        hands = (
            side[max(lobe, at - 4 * lobe) : max(0, at - lobe + 1)],
            side[at + lobe :][: 4 * lobe],
        )
        return max(_median(hand) for hand in hands if len(hand))

    def lasts(self, hz: float, power: float) -> bool:
        """Whether a line so far below the supply's is in each third. A jolt's spectrum is not."""
        count = len(self._swings) // 3
        turning = np.exp(1j * math.tau * hz * self._frame_seconds * np.arange(count))
        thirds = self._swings[: 3 * count].reshape(3, count)
        thirds = thirds - thirds.mean(axis=1, keepdims=True)
        return bool(np.abs(thirds @ (turning * np.hanning(count))).min() > count * power**0.5 / 5)

    def peak_hz(self, side: Float64s, at: int) -> float:
        before, top, after = (math.log(power + 1e-30) for power in side[at - 1 : at + 2].tolist())
        bend = before - 2 * top + after
        shift = 0.5 * (before - after) / bend if bend < 0 else 0.0
        return (at + min(max(shift, -1), 1)) * self.step_hz


def examine_rotor(
    machine: Machine, current: Float64s, rate: float, hz: float, sensed_rpm: float | None = None
) -> Rotor:
    """From some seconds of one phase, at a steady load and a supply of about `hz`."""
    if len(current) * hz / rate < 30:
        return Rotor(float(current.std()))
    bands = _Sidebands(current, rate, hz)
    hz, candidates = bands.hz, _pole_pairs(machine, hz, sensed_rpm)
    turning, pairs = _shaft_lines(bands, candidates)
    if sensed_rpm and not turning and len(candidates) == 1:
        turning, pairs = sensed_rpm / 60, candidates[0]
        width = 0.01 * hz  # a speed signal's own error of half a percent
    else:
        width = bands.bin_hz
    most_slip = _most_slip(machine, hz, candidates)
    low, high = 2 * _LEAST_SLIP * hz, 2 * most_slip * hz
    slip = max(0.0, 1 - turning * pairs / hz) if turning else None
    if slip is not None:
        low, high = 2 * slip * hz - width, 2 * slip * hz + width
    level, pole_pass = _sideband(machine, bands, bands.span(low, high), turning, candidates)
    rpm = 60 * turning if turning else None
    if slip is None and pole_pass and level and level >= BROKEN_BAR_DB and len(candidates) == 1:
        found = pole_pass / (2 * hz)
        return Rotor(bands.amperes, 60 * hz * (1 - found) / candidates[0], found, level, pole_pass)
    return Rotor(bands.amperes, rpm, slip, level, pole_pass, slip is not None)


def _pole_pairs(machine: Machine, hz: float, sensed_rpm: float | None) -> list[int]:
    """Those that the machine file and the supply allow."""
    if machine.motor and machine.motor.poles:
        return [machine.motor.poles // 2]
    span = (sensed_rpm, sensed_rpm) if sensed_rpm else machine.speed_span()
    if not span:
        return list(_USUAL_PAIRS)
    low, high = span[0] * (1 - _NAMEPLATE_ERROR), span[1] * (1 + _NAMEPLATE_ERROR)
    fitting = [
        p for p in range(1, 13) if low <= 60 * hz / p and 60 * hz / p * (1 - MAX_SLIP) <= high
    ]
    return fitting or list(_USUAL_PAIRS)


def _most_slip(machine: Machine, hz: float, candidates: list[int]) -> float:
    rated = 1 - (machine.rpm or 0) * candidates[0] / (60 * hz)
    if len(candidates) == 1 and 0 <= rated <= MAX_SLIP:
        return min(MAX_SLIP, 1.5 * rated + _NAMEPLATE_ERROR)
    return _any_slip(hz)


def _any_slip(hz: float) -> float:
    """The slip's hertz depend on the torque alone, so a slow inverter's share is larger."""
    return min(0.2, MAX_SLIP * max(1.0, 40 / hz))


def _shaft_lines(bands: _Sidebands, candidates: list[int]) -> tuple[float | None, int]:
    """The shaft's turns a second, and the pole pairs, from the strongest pair of lines."""
    best, most_slip = _FAINTEST, _any_slip(bands.hz)
    result: tuple[float | None, int] = None, candidates[0]
    for pairs in candidates:
        field = bands.hz / pairs
        # A two-pole field's own speed leads to the current's mean and its second harmonic.
        fastest = field - bands.bin_hz if pairs == 1 else field + bands.bin_hz
        span = bands.span(field * (1 - most_slip), fastest)
        both = np.minimum(bands.lower[span], bands.upper[span])
        if len(both) < 3:
            continue
        top = int(both.argmax())
        at = span.start + top
        clear = all(s[at] > _SPEED_LINE * bands.noise(s, at) for s in (bands.lower, bands.upper))
        if clear and 0 < top < len(both) - 1 and both[top] > best:
            best, result = both[top], (bands.peak_hz(bands.lower + bands.upper, at), pairs)
    return result


def _sideband(
    machine: Machine, bands: _Sidebands, span: slice, turning: float | None, candidates: list[int]
) -> tuple[float | None, float | None]:
    """The lower sideband's level, and its distance from the supply's line."""
    lower = bands.lower
    inside = lower[span]
    if not len(inside):
        return None, None
    before, after = lower[span.start - 1 : span.stop - 1], lower[span.start + 1 : span.stop + 1]
    peaks = np.flatnonzero((inside >= before) & (inside > after)) + span.start
    hidden = False
    for at in sorted(peaks.tolist(), key=lambda at: -lower[at])[:3]:
        hz, power = bands.peak_hz(lower, at), float(lower[at])
        if power < max(_FAINTEST, _SIDEBAND * bands.noise(lower, at)):
            continue
        if power > 10 ** (BROKEN_BAR_DB / 10) and not bands.lasts(hz, power):
            hidden = True
        elif _is_the_load(machine, bands, hz, turning, candidates):
            hidden |= turning is not None
        elif bands.upper[at] < _UPPER_EXCESS * power:
            return 10 * math.log10(power), hz
    hidden |= _median(inside) > 10 ** (BROKEN_BAR_DB / 10)
    return None if hidden else NO_SIDEBAND_DB, None


def _is_the_load(
    machine: Machine, bands: _Sidebands, hz: float, turning: float | None, candidates: list[int]
) -> bool:
    """Whether a listed shaft, belt or blade beats at this rate, and so swings the current."""
    speeds = [turning] if turning else [(bands.hz - hz / 2) / pairs for pairs in candidates]
    doubt = 0.0 if turning else MAX_SLIP / 2
    for line in machine.lines():
        if line.kind in ("bearing", "supply"):
            continue
        for speed in speeds:
            rate = line.fixed_hz or (line.order or 0) * speed
            low, high = rate * (1 - line.below - doubt), rate * (1 + line.above + doubt)
            if any(k * low - bands.bin_hz / 2 <= hz <= k * high + bands.bin_hz / 2 for k in (1, 2)):
                return True
    return False


def _median(values: Float64s) -> float:
    return float(sorted(values.tolist())[len(values) // 2])


@lru_cache(maxsize=8)
def _tables(count: int) -> tuple[Float64s, Float64s, Float64s]:
    """A polynomial's terms at each frame, their fit to every 16th, and a Hann window of sum 1."""
    places = np.linspace(-1, 1, count)
    middles = places[: (count - 1) // 16 * 16].reshape(-1, 16).mean(axis=1)
    fit = np.linalg.pinv(np.vander(middles, _DRIFT_DEGREE + 1))
    window = np.hanning(count + 2)[1:-1]
    return np.vander(places, _DRIFT_DEGREE + 1), fit, window / window.sum()
