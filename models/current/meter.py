"""Measures the supply's line in a machine's currents and voltages, a step at a time."""

import cmath
import math
from collections.abc import Collection
from statistics import median

import numpy as np
from msgspec import Struct

from gearwarden.kernels.current import Complexes, block_means, phasors, strongest_line
from gearwarden.kernels.units import find_unit
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.current.baseline import Balance, Pair, Point
from gearwarden.models.machine.description import Channel, Machine

STOPPED_SHARE = 0.15  # of the running current; an idling motor still draws a fifth of its rated
_WORKING_RATE = 2000.0  # or a little more; enough for a supply of 500 Hz
_LOWEST_HZ = 3.0
_LEAST_CYCLES = 3.5
_FRAME_SECONDS, _FRAME_CYCLES = 0.2, 6  # at least; the first is what power-quality meters use
_LINE_SHARE = 0.6  # of a channel's variance
_STEADY = 1.6  # the largest current of a step over its smallest
_SHIFTED = 0.01  # of the three currents' sum, from one phase to another: 3% of unbalance
_MAINS_HZ = (50.0, 60.0)
_LOST = 0.1  # of the strongest phase
_THREE_PHASE = 0.75  # the positive sequence over the mean phase; three alike give 2/3 at most

THIRD = cmath.exp(2j * math.pi / 3)
# Positive, negative and zero sequence, as wired and with each clamp in turn facing the other way.
_SEQUENCES = np.array([[1, THIRD, THIRD**2], [1, THIRD**2, THIRD], [1, 1, 1]]) / 3
_WIRINGS = np.concatenate([_SEQUENCES * signs for signs in (1, *(1 - 2 * np.eye(3)))])


class Draw(Struct):
    """What the motor drew in one step."""

    current: Float64s  # the first that flows, in amperes at the meter's rate
    rms: list[float]  # of each current; NaN where values are missing
    carrying: list[str] = []  # the currents and voltages that show the supply's line
    point: Point | None = None  # None without such a line
    steady: bool = False
    moments: list[Point] = []  # one for each frame, where the balance changed within the step
    lost: list[int] = []  # the currents that are absent, while another flows
    phase_open: bool = False  # one is absent, and the other two are equal and opposite

    def is_ripple(self) -> bool:
        """Whether the line rides on a direct current. At the mains' frequency that is a bias."""
        point = self.point
        if not point or point.balance or any(abs(point.hz / hz - 1) < 0.02 for hz in _MAINS_HZ):
            return False
        return bool(abs(self.current.mean()) > 2 * point.amperes)


def current_rows(machine: Machine) -> list[int]:
    """Positions, among the waveforms, of those in amperes."""
    return _rows(machine, "current")


class CurrentMeter:
    """`length` samples are a window, or a divisor of all that will be reduced at a time."""

    def __init__(self, machine: Machine, rate: float, length: int | None = None) -> None:
        waveforms = [machine.channels[i] for i in machine.indices("waveform")]
        currents, voltages = current_rows(machine), _rows(machine, "voltage")
        self._rows = np.array(currents + voltages)
        self._names = [waveforms[row].name for row in self._rows]
        self.currents = self._names[: len(currents)]
        self._scales = np.array([[_scale(waveforms[row])] for row in self._rows])
        self._scaled = bool((self._scales != 1).any())
        most = max(1, int(rate / _WORKING_RATE))
        self._factor = next(n for n in range(most, 0, -1) if (length or n) % n == 0)
        self.rate = rate / self._factor

    def reduce(self, samples: Float32s, offsets: Float64s | None = None) -> Float64s:
        """From all waveforms to the currents and voltages, in A and V at the meter's rate."""
        added = np.zeros(len(self._rows)) if offsets is None else offsets[self._rows]
        signal = block_means(samples, self._rows, added, self._factor)
        return signal * self._scales if self._scaled else signal

    def measure(self, signal: Float64s, expected: Collection[str] = ()) -> Draw:
        """`expected` names the channels that have shown the supply's line before."""
        count, samples = len(self.currents), signal.shape[1]
        currents = signal[:count]
        cycles = strongest_line(currents) if samples >= 16 else 0.0
        if not max(_LEAST_CYCLES / max(samples, 1), _LOWEST_HZ / self.rate) <= cycles <= 0.3:
            return Draw(currents[0], currents.std(axis=1).tolist())
        frames = max(1, int(samples / max(_FRAME_SECONDS * self.rate, _FRAME_CYCLES / cycles)))
        lines, variances = phasors(signal, cycles, samples // frames, samples // frames)
        sizes = np.abs(lines)
        powers, totals = (sizes * sizes).sum(axis=1).tolist(), variances.sum(axis=1).tolist()
        draw = Draw(currents[0], [math.sqrt(abs(total) / frames) for total in totals[:count]])
        shown = [
            row
            for row, (power, total) in enumerate(zip(powers, totals, strict=True))
            if power > _LINE_SHARE * total > 1e-18
        ]
        if not shown or shown[0] >= count:
            return draw
        strongest = max((row for row in shown if row < count), key=powers.__getitem__)
        flowing = [r for r in shown if r < count and powers[r] > _LOST**2 * powers[strongest]]
        voltages = [row for row in shown if row >= count]
        draw.current = currents[flowing[0]]
        draw.carrying = [self._names[row] for row in flowing + voltages]
        draw.lost = [
            row
            for row, name in enumerate(self.currents)
            if row not in flowing and (count == 3 or name in expected)
        ]
        course = sizes[strongest].tolist()
        draw.steady = max(course) < _STEADY * min(course)
        amperes = sum(median(sizes[row].tolist()) for row in flowing) / len(flowing)
        if not amperes:
            return draw
        balance = None
        if count == len(flowing) == 3 and draw.steady:
            volts = lines[voltages] if len(voltages) == 3 else None
            balance = _balance(lines[:3], volts, amperes)
            if frames > 2 and np.ptp(sizes[:3] / sizes[:3].sum(axis=0), axis=1).max() > _SHIFTED:
                draw.moments = _moments(lines[:3], volts, cycles * self.rate)
        elif count == 3 and len(flowing) == 2:
            ratio = complex(np.vdot(*lines[flowing])) / powers[flowing[0]]
            draw.phase_open = abs(ratio.imag) < 0.25 * abs(ratio.real) and 0.7 < abs(ratio) < 1.4
        draw.point = Point(cycles * self.rate, amperes, balance)
        return draw


def _moments(currents: Complexes, voltages: Complexes | None, hz: float) -> list[Point]:
    points = []
    for j, amperes in enumerate(np.abs(currents).mean(axis=0).tolist()):
        volts = None if voltages is None else voltages[:, j : j + 1]
        points.append(Point(hz, amperes, _balance(currents[:, j : j + 1], volts, amperes)))
    return [point for point in points if point.balance]


def _balance(currents: Complexes, voltages: Complexes | None, amperes: float) -> Balance | None:
    positive, negative, zero, turned = _sequences(currents)
    if median(map(abs, positive)) < _THREE_PHASE * amperes or not all(positive):
        return None
    ratios = _ratio(negative, positive), _ratio(zero, positive)
    if voltages is not None:
        volts, unbalance, _, volts_turned = _sequences(voltages)
        if volts_turned == turned and all(volts):
            lag = cmath.phase(complex(*_ratio(volts, positive)))
            # Voltages that are listed from another phase on are brought into step.
            thirds, lag = divmod(lag, 2 * math.pi / 3)
            supply = complex(*_ratio(unbalance, volts)) * THIRD ** (2 * thirds)
            return Balance(*ratios, turned, (supply.real, supply.imag), lag)
    return Balance(*ratios, turned)


def _sequences(lines: Complexes) -> tuple[list[complex], list[complex], list[complex], bool]:
    """Each frame's, for the phase order and the clamps' directions that give a turning field."""
    sequences = _WIRINGS @ lines
    sizes = np.abs(sequences).sum(axis=1).tolist()
    wiring, turned = divmod(max((0, 1, 3, 4, 6, 7, 9, 10), key=sizes.__getitem__), 3)
    rows = sequences[3 * wiring : 3 * wiring + 3].tolist()
    return rows[turned], rows[1 - turned], rows[2], bool(turned)


def _ratio(above: list[complex], below: list[complex]) -> Pair:
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    return median(r.real for r in ratios), median(r.imag for r in ratios)


def _rows(machine: Machine, quantity: str) -> list[int]:
    waveforms = machine.indices("waveform") if machine.kind == "waveform" else []
    return [row for row, i in enumerate(waveforms) if machine.channels[i].quantity == quantity]


def _scale(channel: Channel) -> float:
    unit = find_unit(channel.unit)
    return unit.scale if unit else 1.0
