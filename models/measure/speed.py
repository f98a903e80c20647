"""Shaft speed and angle: from tacho pulses, from an rpm channel, or from the spectrum."""

import numpy as np

from gearwarden.kernels.orders import rising_edges
from gearwarden.kernels.tones import fit_comb, prominence
from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.machine.description import Machine

# A nameplate may be 3% off, and load moves an induction motor by another 1.5%.
NOMINAL_TOLERANCE = 0.045
SHAFT_HARMONICS = 10
MESH_HARMONICS = 3
# Amplitudes over the floor. In one unaveraged spectrum, noise passes the first in one bin of
# a thousand, and the second practically never.
VISIBLE = 3.0
TALL = 6.0
MAINS_HZ = (50.0, 60.0)
FLOOR_BINS = 48
HANN_LOBE_BINS = 4
# Successive pulse intervals of a turning shaft differ by less; those of noise, by about half.
IRREGULAR = 0.2


def tacho_pulses(x: Floats) -> Float64s:
    """The rising edges, in samples. There are none where the channel holds only noise."""
    low, high = float(x.min()), float(x.max())
    span = high - low
    edges = rising_edges(np.ascontiguousarray(x), low + 0.3 * span, high - 0.3 * span)
    intervals = np.diff(edges)
    if len(intervals) > 1 and np.median(np.abs(np.diff(np.log(intervals)))) > IRREGULAR:
        return edges[:0]
    return edges


def turns_from_pulses(pulses: Float64s, pulses_per_rev: int, samples: int) -> Float64s | None:
    """The shaft's angle at each sample, or None without two pulses.

    A missed or doubled pulse is put right from the intervals around it.
    """
    if len(pulses) < 2:
        return None
    intervals = np.diff(pulses)
    neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(intervals, 3, "reflect"), 7)
    steps = intervals / np.median(neighbours, axis=1)
    flawless = np.abs(steps - 1).max() <= 0.3
    numbers = np.arange(len(pulses), dtype=np.float64) if flawless else _count_pulses(steps)
    counts, first = np.unique(numbers, return_index=True)
    pulses = pulses[first]
    # Uneven marks and the timing of edges add error, so one mark a turn is better than all.
    whole = counts % pulses_per_rev == 0
    if whole.sum() > 2:
        counts, pulses = counts[whole], pulses[whole]
    if len(pulses) < 2:
        return None
    return extend_line(np.arange(samples, dtype=np.float64), pulses, counts / pulses_per_rev)


def _count_pulses(steps: Float64s) -> Float64s:
    """The number of each pulse; a stray one repeats the number before it."""
    counts, since = [0], 0.0
    for step in steps.tolist():
        since += step
        whole = round(since)
        fits = whole > 0 and abs(since - whole) <= 0.3 * whole
        counts.append(counts[-1] + whole * fits)
        since *= not fits
    return np.array(counts, np.float64)


def turns_from_rpm(rpm: Floats, rate: float) -> Float64s:
    """The shaft's angle at each sample of a speed channel, whichever way it turns."""
    return np.cumsum(np.abs(rpm), dtype=np.float64) / (60 * rate)


def extend_line(at: Float64s, places: Floats, values: Floats) -> Float64s:
    """Straight lines through the points, the first and last carried on to the ends of `at`."""
    first, last = min(at[0], places[0]) - 1, max(at[-1], places[-1]) + 1
    before = values[0] + (first - places[0]) * (values[1] - values[0]) / (places[1] - places[0])
    after = values[-1] + (last - places[-1]) * (values[-1] - values[-2]) / (places[-1] - places[-2])
    return np.interp(at, np.r_[first, places, last], np.r_[before, values, after])


def speed_lines(machine: Machine, turns: float, bins: int) -> tuple[Float64s, int]:
    """The orders that show the speed in a spectrum of `turns` turns, and how many are meshes.

    Mesh lines come first. Lines that the spectrum cannot hold or tell apart are left out.
    """
    fundamentals = [machine.mesh_order(pair) for pair in machine.gear_pairs]
    meshes = [k * order for k in range(1, MESH_HARMONICS + 1) for order in fundamentals]
    meshes = [order for order in meshes if 2 * HANN_LOBE_BINS <= order * turns < bins - 3]
    shafts = range(1, SHAFT_HARMONICS + 1) if turns >= HANN_LOBE_BINS else ()
    orders = list(dict.fromkeys(meshes))[:12]
    count = len(orders)
    orders += [k for k in shafts if k * turns < bins - 3 and k not in orders]
    return np.array(orders, np.float64), count


class SpeedSearch:
    """Finds the speed near a nominal one, from the mesh lines and the shaft's harmonics."""

    def __init__(
        self, machine: Machine, bin_hz: float, bins: int, tolerance: float = NOMINAL_TOLERANCE
    ) -> None:
        self._machine, self._bin_hz, self._bins, self._tolerance = machine, bin_hz, bins, tolerance
        self._nominal_rpm = 0.0

    def refine(self, psd: Floats, nominal_rpm: float) -> float | None:
        """The speed in rpm, or None where the spectra (channels, bins) do not show it."""
        if nominal_rpm != self._nominal_rpm:
            self._prepare(nominal_rpm)
        if not len(self._orders):
            return None
        ratios = prominence(np.sqrt(psd[:, : self._top], dtype=np.float32), FLOOR_BINS)
        speed = fit_comb(ratios, self._orders, self._speeds, self._heights)
        rpm = 60 * self._bin_hz * speed
        inside = abs(rpm / nominal_rpm - 1) <= self._tolerance
        return rpm if inside and self._convincing(self._heights.tolist(), rpm) else None

    def _prepare(self, nominal_rpm: float) -> None:
        turns = nominal_rpm / 60 / self._bin_hz
        self._orders, self._meshes = speed_lines(self._machine, turns, self._bins)
        highest = turns * self._orders.max(initial=0)
        steps = int(2 * self._tolerance * highest) + 2  # half a bin each, at the highest line
        self._speeds = turns * (1 + self._tolerance * np.linspace(-1, 1, 2 * steps + 1))
        self._top = int(highest * (1 + self._tolerance)) + FLOOR_BINS
        self._heights = np.zeros(len(self._orders))
        self._nominal_rpm = nominal_rpm

    def _convincing(self, heights: list[float], rpm: float) -> bool:
        if max(heights[: self._meshes], default=0) >= TALL:
            return True
        seen = {
            order
            for order, height in zip(self._orders.tolist(), heights, strict=True)
            if height >= VISIBLE
        }
        mains = any(abs(rpm / 60 - hz) < 0.002 * hz for hz in MAINS_HZ)
        if {1.0, 2.0} <= seen and max(heights) >= TALL and not mains:
            return True
        # Harmonics of the mains or of a bearing line can fall on every second or third order,
        # but not on two neighbours; a bearing line's sidebands can, but not on the lowest.
        return len(seen) >= 3 and min(seen) <= 2 and any(order + 1 in seen for order in seen)
